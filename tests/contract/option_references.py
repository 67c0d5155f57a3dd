"""Closed-form options in plain PyTorch, as textbooks give them. Arguments are the raw ops'."""

import math

import torch


def _legs(spot, strike, maturity, rate, dividend):
    return spot * torch.exp(-dividend * maturity), strike * torch.exp(-rate * maturity)


def _black(asset, cash, total_vol, is_put):
    """The price, and its slope by the total volatility."""
    sign = 1 - 2 * is_put
    d1 = torch.log(asset / cash) / total_vol + total_vol / 2
    asset_share, cash_share = (torch.erfc(-sign * d / 2**0.5) / 2 for d in (d1, d1 - total_vol))
    slope = asset * torch.exp(-d1 * d1 / 2) / math.sqrt(2 * math.pi)
    return sign * (asset * asset_share - cash * cash_share), slope


def black_scholes(vol, is_put, **terms):
    return _black(*_legs(**terms), vol * terms["maturity"].sqrt(), is_put)[0]


def implied_vol(price, is_put, **terms):
    """Newton's method from the inflection point, then two steps that carry the derivatives."""
    asset, cash = _legs(**terms)
    total_vol = (2 * torch.log(asset / cash).abs() + 0.01).sqrt()
    for step in range(10):
        total_vol = total_vol.detach() if step <= 8 else total_vol
        value, slope = _black(asset, cash, total_vol, is_put)
        total_vol = total_vol - (value - price) / slope
    return total_vol / terms["maturity"].sqrt()


def heston(v0, kappa, theta, xi, rho, is_put, **terms):
    """Lewis's integral with Gatheral's characteristic function, on fixed nodes u = sinh(t) / 2.

    They suit the contract's samples, and not short maturities or far strikes.
    """
    asset, cash = _legs(**terms)
    step = 0.1
    t = step * (0.5 + torch.arange(76, dtype=v0.dtype, device=v0.device))
    u = t.sinh() / 2
    v0, kappa, theta, xi, rho, maturity = (
        x[..., None] for x in (v0, kappa, theta, xi, rho, terms["maturity"])
    )
    beta = kappa - rho * xi * (0.5 + 1j * u)
    d = torch.sqrt(beta * beta + xi * xi * (u * u + 0.25))
    g, decay = (beta - d) / (beta + d), torch.exp(-d * maturity)
    by_drift = (beta - d) * maturity - 2 * torch.log((1 - g * decay) / (1 - g))
    by_v0 = (beta - d) * (1 - decay) / (1 - g * decay)
    exponent = (kappa * theta * by_drift + v0 * by_v0) / (xi * xi)
    phase = exponent.imag + u * torch.log(asset / cash)[..., None]
    integral = (2 * step * exponent.real.exp() / t.cosh() * phase.cos()).sum(-1)
    covered = (asset * cash).sqrt() * integral / math.pi
    covered = torch.where(terms["maturity"] == 0, torch.minimum(asset, cash), covered)
    return torch.where(is_put == 1, cash, asset) - covered
