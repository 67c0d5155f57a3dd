"""Trains a network to hedge a sold call under transaction costs, and compares it with the delta."""

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn
from tqdm import trange

import tensorad_torch as tad

SPOT, STRIKE, VOL, MATURITY, DATES = 100.0, 100.0, 0.2, 0.25, 30
COST = 0.005  # of each trade's value
AVERSION = 0.5  # to risk, per unit of money
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
market = tad.mc.GBM(SPOT, 0.0, VOL)
time_left = MATURITY * torch.arange(DATES, 0, -1, device=device) / DATES
premium = tad.options.black_scholes(SPOT, STRIKE, MATURITY, 0.0, VOL).item()


def scenario(paths: int) -> tuple[Tensor, Tensor]:
    """Fresh spots, and the Black-Scholes delta on each date before maturity."""
    spots = tad.mc.simulate(market, MATURITY, paths=paths, steps=DATES, device=device).spot
    known = spots[:, :-1].clone().requires_grad_()
    values = tad.options.black_scholes(known, STRIKE, time_left, 0.0, VOL)
    return spots, torch.autograd.grad(values.sum(), known)[0]


def profit(spots: Tensor, holdings: Tensor) -> Tensor:
    trades = holdings.diff(prepend=torch.zeros_like(holdings[:, :1])).abs()
    gains = (holdings * spots.diff() - COST * trades * spots[:, :-1]).sum(1)
    return premium + gains - (spots[:, -1] - STRIKE).relu()


def risk(profits: Tensor) -> Tensor:
    """The sure payment that would make up for these profits, under exponential utility."""
    return (-AVERSION * profits).exp().mean().log() / AVERSION


class BandHedger(nn.Module):
    """It trades only to stay within a band around the delta, whose edges it learns."""

    def __init__(self) -> None:
        super().__init__()
        self.edges = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2), nn.Softplus())

    def forward(self, deltas: Tensor) -> Tensor:
        features = torch.stack([2 * deltas - 1, (time_left / MATURITY).expand_as(deltas)], -1)
        below, above = (0.1 * self.edges(features)).unbind(-1)
        holdings = [torch.zeros_like(deltas[:, 0])]
        for low, high in zip((deltas - below).T, (deltas + above).T, strict=True):
            holdings.append(holdings[-1].clamp(low, high))
        return torch.stack(holdings[1:], 1)


hedger = BandHedger().to(device)
optimiser = torch.optim.Adam(hedger.parameters(), lr=0.02)
for _ in trange(200, desc="training"):
    spots, deltas = scenario(2048)
    optimiser.zero_grad()
    risk(profit(spots, hedger(deltas))).backward()
    optimiser.step()

spots, deltas = scenario(50_000)
profits = {"delta": profit(spots, deltas), "network": profit(spots, hedger(deltas).detach())}
risks = {name: risk(x).item() for name, x in profits.items()}
figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots()
for name, x in profits.items():
    print(f"{name:8} mean profit {x.mean().item():6.3f}, risk {risks[name]:.3f}")
    axes.hist(x.cpu(), bins=100, range=(-5, 3), alpha=0.6, label=f"{name}, risk {risks[name]:.2f}")
axes.set(title=f"Hedging a sold call at a cost of {COST:.1%}", xlabel="profit", ylabel="paths")
axes.legend()
figure.savefig("deep_hedging.png")
print("saved deep_hedging.png")
