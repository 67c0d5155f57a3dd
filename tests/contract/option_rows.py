"""The closed-form options' samples, and the fields of their rows in the table."""

import math

import torch

from . import option_references as references
from .samples import uniform

TERMS = {
    "spot": (95, 105),
    "strike": (92, 108),
    "maturity": (1, 2),
    "rate": (0.005, 0.04),
    "dividend": (0.005, 0.02),
}
HESTON = {
    "v0": (0.06, 0.12),
    "kappa": (0.5, 3),
    "theta": (0.06, 0.12),
    "xi": (0.3, 0.6),
    "rho": (-0.7, -0.2),
}


def _sample(ranges):
    def sample(case):
        shape = (*case.batch, case.size)
        shapes = dict.fromkeys(ranges, shape)
        if case.variant % 2:  # an outer product of scenarios and options, and a scalar
            shapes |= {"spot": (*case.batch, 1), "strike": shape[-1:], "dividend": ()}
        if math.prod(case.batch) > 100:  # or the reference's integrand would fill the memory
            shapes |= {name: shape[-1:] for name in ranges if name in ("maturity", *HESTON)}
        is_put = torch.randint(2, shape) if case.variant < 3 else torch.tensor(1)
        return {name: uniform(*ranges[name], *shapes[name]) for name in ranges} | {"is_put": is_put}

    return sample


OPTION_ROWS = [
    {
        "name": "_black_scholes",
        "sample": _sample(TERMS | {"strike": (60, 160), "vol": (0.15, 0.9)}),
        "reference": references.black_scholes,
    },
    # Any of these prices has a solution on any of the terms, however a test mixes them.
    {
        "name": "_implied_vol",
        "sample": _sample(TERMS | {"price": (24, 65)}),
        "reference": references.implied_vol,
    },
    {
        "name": "_heston_fourier",
        "sample": _sample(TERMS | HESTON),
        "reference": references.heston,
        "largest": 8193,
    },
]
