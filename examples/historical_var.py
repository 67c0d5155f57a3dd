"""One-day historical VaR and expected shortfall of a book, by full revaluation.

Pass a file of daily par yields, such as the US Treasury's. Without one, the history is synthetic.
"""

import math
import sys

import numpy as np
import torch

import tensorad_torch as tad

CONFIDENCE = 0.975
device = "cuda" if torch.cuda.is_available() else "cpu"
rng = np.random.default_rng(0)

if len(sys.argv) > 1:
    dates, tenors, history = tad.io.read_par_yield_history(sys.argv[1])
    always_quoted = history.isfinite().all(0)
    today, tenors, history = dates[-1], tenors[always_quoted], history[:, always_quoted]
else:
    print("synthetic history")
    today, tenors = np.datetime64("2026-03-24"), torch.tensor([0.5, 2, 5, 10, 30]).double()
    moves = rng.normal(0, 5e-4, (500, 1)) + rng.normal(0, 1e-4, (500, 5))
    history = 0.038 + 0.01 * torch.tanh(tenors / 10) + torch.from_numpy(moves.cumsum(0))
tenors, history = tenors.to(device), history.to(device)

bonds = 10_000
maturities = today + rng.integers(30, 30 * 365, bonds)
book = tad.bonds.Book.from_terms(today, maturities, rng.uniform(0.01, 0.06, bonds), device=device)
face = torch.tensor(rng.uniform(1e4, 1e5, bonds), device=device, requires_grad=True)

# Each past day's move is applied to the latest quotes, and all the curves are bootstrapped at once.
value = tad.bonds.portfolio_value(book, tad.Curve.from_par_yields(tenors, history[-1]), face)
scenarios = tad.Curve.from_par_yields(tenors, history[-1] + history.diff(dim=0))
losses = value - tad.bonds.portfolio_value(book, scenarios, face)
worst = losses.topk(math.ceil((1 - CONFIDENCE) * len(losses) - 1e-9)).values
value_at_risk, shortfall = worst[-1], worst.mean()
print(f"value {value.item():,.0f} on {today}, under {len(losses)} scenarios")
print(f"{CONFIDENCE:.1%} VaR {value_at_risk.item():,.0f}, shortfall {shortfall.item():,.0f}")

# The shortfall is proportional to the holdings, so holding times gradient shares it out exactly.
shortfall.backward()
shares = (face * face.grad).detach().cpu().numpy()
years = (maturities - today).astype(int) / 365
for start, end in ((0, 5), (5, 10), (10, 20), (20, 30)):
    part = shares[(years >= start) & (years < end)].sum()
    print(f"  from bonds of {start:2d} to {end} years: {part:12,.0f}")
