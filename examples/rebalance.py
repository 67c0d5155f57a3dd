"""Moves a long-only book to a target duration and key-rate profile, trading as little as it can."""

import numpy as np
import torch
from torch import Tensor

import tensorad_torch as tad

device = "cuda" if torch.cuda.is_available() else "cpu"
curve = tad.Curve.from_par_yields([2, 5, 10, 30], [0.039, 0.040, 0.044, 0.049], device=device)
rng = np.random.default_rng(0)
today = np.datetime64("2026-03-24")
maturities = today + np.geomspace(180, 30 * 365, 60).astype(int)
book = tad.bonds.Book.from_terms(today, maturities, rng.uniform(0.01, 0.06, 60), device=device)

prices = tad.bonds.price(book, curve, dirty=True)
start = tad.bonds.portfolio_risk(book, curve, 1e6)
target = prices.new_tensor([0.5, 1.5, 3.5, 2.0])  # key-rate durations, which sum to the duration

# Weights from a softmax are positive and sum to 1: the book stays long, and keeps its value.
logits = start.weights.log().requires_grad_()
optimiser = torch.optim.LBFGS([logits], max_iter=300, line_search_fn="strong_wolfe")


def holdings() -> Tensor:
    return 100 * start.value * logits.softmax(0) / prices


def profile(totals: tad.bonds.PortfolioRisk) -> Tensor:
    return 1e4 * totals.key_rate_dv01 / totals.value


def objective() -> Tensor:
    optimiser.zero_grad()
    totals = tad.bonds.portfolio_risk(book, curve, holdings())
    miss = (totals.duration - target.sum()).square() + (profile(totals) - target).square().sum()
    loss = 1e3 * miss + ((totals.weights - start.weights).square() / start.weights).sum()
    loss.backward()
    return loss


optimiser.step(objective)
end = tad.bonds.portfolio_risk(book, curve, holdings().detach())
print(f"{'':8}duration" + "".join(f"{knot:7g}y" for knot in curve.times.tolist()))
for name, durations in (("before", profile(start)), ("after", profile(end)), ("target", target)):
    print(f"{name:8}{durations.sum():8.2f}" + "".join(f"{x:8.2f}" for x in durations.tolist()))
print(f"value {end.value:,.0f}, turnover {(end.weights - start.weights).abs().sum() / 2:.0%}")
