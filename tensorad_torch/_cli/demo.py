"""The main job on a small synthetic sample: bond risk, and Monte Carlo Greeks."""

import datetime
from pathlib import Path

import torch

from .. import io, mc
from . import report
from .analysis import analyse
from .devices import describe

_SAMPLES = Path(__file__).parent
_DATE = datetime.date(2026, 1, 15)
_CONTRACT = {"spot": 100.0, "rate": 0.03, "vol": 0.2, "strike": 100.0, "maturity": 1.0}
_PATHS, _STEPS = 2**20, 252


def _greeks(
    name: str, payoff: type[mc.European | mc.Asian], device: torch.device
) -> tuple[str, ...]:
    spot, rate, vol, strike, maturity = (
        torch.tensor(value, device=device, requires_grad=True) for value in _CONTRACT.values()
    )
    model = mc.GBM(spot, rate, vol)
    estimate = mc.price(model, payoff(strike), maturity, paths=_PATHS, steps=_STEPS, seed=1)
    delta, vega, rho, by_maturity = torch.autograd.grad(estimate.value, (spot, vol, rate, maturity))
    return (name, *(f"{x.item():.4f}" for x in (*estimate, delta, vega, rho, -by_maturity)))


def run(device: torch.device) -> None:
    print("SYNTHETIC SAMPLE: the bonds, prices and curve below are invented, not market data.\n")
    holdings = io.read_bonds(_SAMPLES / "synthetic_bonds.csv", _DATE, device=device)
    tenors, par_yields = io.read_par_yields(_SAMPLES / "synthetic_par_yields.csv", _DATE)
    print("\n".join(report.labelled("Bonds", holdings.assumptions)))
    print(report.text(analyse(holdings, tenors, par_yields), _DATE))

    print(f"\nMonte Carlo Greeks from autograd, on {describe(device)}")
    terms = ", ".join(f"{name} {value:g}" for name, value in _CONTRACT.items())
    print(f"GBM calls: {terms}; {_PATHS:,} paths, {_STEPS} fixings")
    rows = [_greeks("European", mc.European, device), _greeks("Asian", mc.Asian, device)]
    header = ("Payoff", "Value", "Std error", "Delta", "Vega", "Rho", "Theta")
    print("\n".join(report.table(header, rows)))
