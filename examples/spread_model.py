"""Trains a small network to predict credit spreads from prices alone, under torch.compile."""

import numpy as np
import torch
from torch import Tensor, nn

import tensorad_torch as tad

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
rng = np.random.default_rng(0)
curve = tad.Curve.from_par_yields([2, 5, 10, 30], [0.039, 0.040, 0.044, 0.049], device=device)


def market(bonds: int) -> tuple[tad.bonds.Book, Tensor, Tensor]:
    """A synthetic book, its features (maturity, rating, leverage) and its true spreads."""
    today, features = np.datetime64("2026-03-24"), rng.uniform(0, 1, (bonds, 3))
    maturities = today + (365 * (1 + 19 * features[:, 0])).astype(int)
    coupons = rng.uniform(0.02, 0.08, bonds)
    book = tad.bonds.Book.from_terms(today, maturities, coupons, device=device)
    inputs = torch.tensor(features, dtype=torch.float32, device=device)
    maturity, rating, leverage = inputs.T
    return book, 2 * inputs - 1, 0.003 + 0.03 * rating**2 * (1 + leverage) + 0.005 * maturity.sqrt()


class SpreadModel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 32), nn.Tanh(), nn.Linear(32, 1), nn.Softplus())

    def forward(self, features: Tensor) -> Tensor:
        return 0.01 * self.layers(features).squeeze(-1)  # [bonds], not [bonds, 1]


book, features, true_spreads = market(2000)
prices = tad.bonds.price(book, curve, true_spreads)
dv01 = tad.bonds.risk(book, curve).dv01
model = SpreadModel().to(device)
optimiser = torch.optim.Adam(model.parameters(), lr=0.02)


@torch.compile(fullgraph=True)
def pricing_error(features: Tensor) -> Tensor:
    """In basis points. The network is float32, and the pricing stays float64."""
    return ((tad.bonds.price(book, curve, model(features)) - prices) / dv01).square().mean().sqrt()


for step in range(601):
    optimiser.zero_grad()
    loss = pricing_error(features)
    loss.backward()
    optimiser.step()
    optimiser.param_groups[0]["lr"] *= 0.997
    if step % 150 == 0:
        print(f"step {step:3d}  pricing error {loss.item():6.1f} bp")

_, unseen_features, unseen_spreads = market(500)
error = 1e4 * (model(unseen_features) - unseen_spreads).square().mean().sqrt().item()
print(f"spread error on unseen bonds {error:.1f} bp")
