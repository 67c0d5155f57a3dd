"""Judging estimates in units of their own error."""

import pytest
import torch

from tensorad_torch.mc import GBM, Heston, LocalVol

from .books import f64

every_model = pytest.mark.parametrize("model", ["gbm", "heston", "local_vol"])


def assert_within(estimate, truth, bias=0.0, precision=None):
    """Within four standard errors plus `bias`. An error above `precision` would prove nothing."""
    value, stderr = (x.detach().cpu().double() for x in estimate)
    truth = torch.as_tensor(truth, dtype=torch.float64).detach().cpu()
    assert ((value - truth).abs() <= 4 * stderr + bias + 1e-5 * truth.abs()).all(), (
        value,
        stderr,
        truth,
    )
    if precision is not None:
        assert (stderr <= precision).all(), stderr


def slopes(function, point, step=1e-4):
    """Central differences of a closed form, by each of its named arguments."""
    return {
        name: (function(**point | {name: x + step}) - function(**point | {name: x - step}))
        / (2 * step)
        for name, x in point.items()
    }


def black_scholes_models(spot, rate, vol, dividend):
    """The same lognormal dynamics, in each single-asset model."""
    return {
        "gbm": GBM(spot, rate, vol, dividend),
        "heston": Heston(spot, rate, vol**2, 1.0, vol**2, 0.0, -0.5, dividend),
        "local_vol": LocalVol(spot, rate, [0.0, 1.0], [80.0, 120.0], [[vol] * 2] * 2, dividend),
    }


def leaves(values, device):
    return {name: f64(x, device, requires_grad=True) for name, x in values.items()}


def digital(spot, rate, vol, dividend, strike, maturity):
    d2 = (torch.log(spot / strike) + (rate - dividend - vol**2 / 2) * maturity) / (
        vol * maturity.sqrt()
    )
    return torch.exp(-rate * maturity) * torch.special.ndtr(d2)


def options(device, paths=2**17, **more):
    return {"paths": paths, "seed": 1, "device": device, **more}
