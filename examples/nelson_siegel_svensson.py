"""Calibration by gradient: fits a Nelson-Siegel-Svensson curve to synthetic bond prices."""

import numpy as np
import torch
from torch import Tensor

import tensorad_torch as tad

device = "cuda" if torch.cuda.is_available() else "cpu"
# The formula is read at weekly knots, and interpolated between them.
knots = torch.arange(1, 30 * 52 + 1, dtype=torch.float64, device=device) / 52


def svensson(parameters: Tensor) -> tad.Curve:
    """A level, a slope and two humps in percent, then the logarithms of the two decay times."""
    level, slope, near_hump, far_hump = parameters[:4] / 100
    scaled = knots / parameters[4:, None].exp()
    decay = -torch.expm1(-scaled) / scaled
    humps = decay - torch.exp(-scaled)
    return tad.Curve(knots, level + slope * decay[0] + near_hump * humps[0] + far_hump * humps[1])


# The market: 200 bonds on a known curve, each with a basis point of noise.
rng = np.random.default_rng(0)
today = np.datetime64("2026-03-24")
maturities = today + np.geomspace(90, 29.5 * 365, 200).astype(int)
book = tad.bonds.Book.from_terms(today, maturities, rng.uniform(0.01, 0.06, 200), device=device)
truth = svensson(knots.new_tensor([4.2, -0.5, -1.5, 3.0, 0.5, 2.6]))
prices = tad.bonds.price(book, truth, rng.normal(0, 1e-4, 200))

parameters = knots.new_tensor([4.0, 0.0, 0.0, 0.0, 0.0, 2.3]).requires_grad_()
optimiser = torch.optim.LBFGS([parameters], max_iter=200, line_search_fn="strong_wolfe")
dv01 = tad.bonds.yield_risk(book, tad.bonds.yield_from_price(book, prices)).dv01


def mean_square_error() -> Tensor:
    """Over each bond's DV01, a price error is a yield error in basis points."""
    optimiser.zero_grad()
    loss = ((tad.bonds.price(book, svensson(parameters)) - prices) / dv01).square().mean()
    loss.backward()
    return loss


print(f"error before {mean_square_error().sqrt().item():6.2f} bp")
optimiser.step(mean_square_error)
error = mean_square_error().sqrt().item()
print(f"error after  {error:6.2f} bp")
fitted = svensson(parameters.detach())
for years in (1, 2, 5, 10, 20, 30):
    found, true = (curve.zero_rate(years).item() for curve in (fitted, truth))
    print(f"{years:2d} years  fitted {found:.3%}  true {true:.3%}")
