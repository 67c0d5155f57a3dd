"""The pricing formulas in plain PyTorch, written from their definitions and not from the kernels.

Arguments are named as in the raw ops, and have any leading batch axes.
"""

import torch


def _take(values, index):
    batch = torch.broadcast_shapes(values.shape[:-1], index.shape[:-1])
    return values.expand(*batch, -1).gather(-1, index.expand(*batch, -1))


def _newton(residual_and_slope, start, steps=25):
    """Converges without derivatives; two more steps then make them exact to the third order."""
    x = start
    for step in range(steps + 2):
        residual, slope = residual_and_slope(x)
        x = x - residual / slope
        if step < steps:
            x = x.detach()
    return x


def zero_coupon_price(face, maturity, rate, spread):
    return face * torch.exp(-(rate + spread) * maturity)


def zero_coupon_portfolio(face, maturity, rate, spread):
    pv = zero_coupon_price(face, maturity, rate, spread)
    means = ((pv * x).sum(-1) / pv.sum(-1) for x in (rate + spread, maturity, maturity**2))
    return pv.sum(-1), *means


def curve_zero_rate(knots, zero_rates, t, interpolation):
    count = knots.shape[-1]
    if count == 1:
        return zero_rates + 0 * (t + knots)
    left = ((t[..., None] >= knots[..., None, :]).sum(-1) - 1).clamp(0, count - 2)
    t0, t1 = _take(knots, left), _take(knots, left + 1)
    z0, z1 = _take(zero_rates, left), _take(zero_rates, left + 1)
    weight = (t - t0) / (t1 - t0)
    if interpolation == 0:
        return z0 + weight.clamp(0, 1) * (z1 - z0)
    log_discount = z0 * t0 + weight * (z1 * t1 - z0 * t0)
    return torch.where(t < t0, z0, log_discount / torch.maximum(t, t0))


def bootstrap_par_yields(tenors, par_yields, interpolation, frequency, longest=31):
    """`longest` bounds the tenors, so that the number of coupons does not depend on data."""
    tenors, par_yields = torch.broadcast_tensors(tenors, par_yields)
    back = torch.arange(longest * frequency, dtype=tenors.dtype, device=tenors.device) / frequency
    rates = par_yields[..., :0]
    for k in range(tenors.shape[-1]):
        knots, quote = tenors[..., : k + 1], par_yields[..., k : k + 1]
        t = (knots[..., -1:] - back).relu()
        amounts = quote * t.clamp(max=1 / frequency) + (back == 0)
        zero, one = torch.zeros_like(quote), torch.ones_like(quote)
        known = curve_zero_rate(knots, torch.cat([rates, zero], -1), t, interpolation)
        share = curve_zero_rate(knots, torch.cat([0 * rates, one], -1), t, interpolation)

        def par_error(x, t=t, amounts=amounts, known=known, share=share):
            pv = amounts * torch.exp(-(known + share * x) * t)
            return pv.sum(-1, keepdim=True) - 1, -(pv * share * t).sum(-1, keepdim=True)

        rates = torch.cat([rates, _newton(par_error, quote.detach(), steps=6)], -1)
    return rates


class Flows:
    """Flat flows, each with the index of its bond. Index `bonds` marks a slot that has none."""

    def __init__(self, times, amounts, owner, bonds):
        self.times, self.amounts, self.owner, self.bonds = times, amounts, owner, bonds

    @classmethod
    def ragged(cls, times, amounts, offsets):
        return cls(times, amounts, torch.repeat_interleave(offsets.diff()), len(offsets) - 1)

    @classmethod
    def sliced(cls, times, amounts, slices, order):
        lanes = torch.cat([order, order.new_full((-len(order) % 32,), len(order))]).view(-1, 32)
        owner = lanes.repeat_interleave(slices[::2].diff(), dim=0).flatten()
        return cls(times, amounts, owner, len(order))

    def spread_out(self, per_bond):
        per_bond = per_bond + per_bond.new_zeros(self.bonds)
        return torch.nn.functional.pad(per_bond, (0, 1))[..., self.owner]

    def total(self, per_flow):
        start = per_flow.new_zeros(*per_flow.shape[:-1], self.bonds + 1)
        return start.index_add(-1, self.owner, per_flow)[..., :-1]


def _on_curve(flows, spread, knots, zero_rates, interpolation, compounding):
    """Each flow's value, and its first two derivatives by the zero rate and first by the spread."""
    t, s = flows.times, flows.spread_out(spread)
    z = curve_zero_rate(knots, zero_rates, t, interpolation)
    if compounding == 0:
        pv = flows.amounts * torch.exp(-(z + s) * t)
        return pv, -t * pv, t * t * pv, -t * pv
    m = compounding
    growth = torch.exp(z / m)
    base = 1 + (m * (growth - 1) + s) / m
    pv = flows.amounts * base ** (-m * t)
    by_spread = -t * pv / base
    twice_by_spread = t * (t + 1 / m) * pv / base**2
    return pv, by_spread * growth, (twice_by_spread * growth + by_spread / m) * growth, by_spread


def _at_yield(flows, ytm, stub, frequency):
    t, y, simple = flows.times, flows.spread_out(ytm), flows.spread_out(stub)
    f = flows.spread_out(frequency).to(t.dtype)
    base = 1 + y / f.clamp(min=1)
    pv = flows.amounts * base ** (-f * (t - simple)) / (1 + y * simple)
    return pv, -pv * ((t - simple) * (f > 0) / base + simple / (1 + y * simple))


def _solve(flows, value_and_slope, target):
    def log_error(x):
        *_, slope = terms = value_and_slope(x)
        value = flows.total(terms[0])
        return torch.log(value / target), flows.total(slope) / value

    return _newton(log_error, torch.zeros_like(target), steps=8)


def price(flows, spread, accrued=0, **curve):
    return flows.total(_on_curve(flows, spread, **curve)[0]) - accrued


def z_spread(flows, price, accrued=0, **curve):
    return _solve(flows, lambda x: _on_curve(flows, x, **curve), price + accrued)


def price_from_yield(flows, ytm, stub, frequency, accrued=0):
    return flows.total(_at_yield(flows, ytm, stub, frequency)[0]) - accrued


def yield_from_price(flows, price, stub, frequency, accrued=0):
    return _solve(flows, lambda x: _at_yield(flows, x, stub, frequency), price + accrued)


def risk(flows, spread, knots, zero_rates, interpolation, compounding):
    pv, first, second, _ = _on_curve(flows, spread, knots, zero_rates, interpolation, compounding)
    bumps = torch.eye(knots.shape[-1], dtype=pv.dtype, device=pv.device)
    shares = curve_zero_rate(knots[..., None, :], bumps, flows.times[..., None, :], interpolation)
    key_rates = flows.total(-1e-4 * first[..., None, :] * shares).mT
    value, loss = flows.total(pv), -flows.total(first)
    measures = torch.stack([value, 1e-4 * loss, loss / value, flows.total(second) / value], -1)
    table = torch.cat([measures, key_rates], -1)
    return torch.nn.functional.pad(table, (0, -table.shape[-1] % 4))


def yield_risk(flows, ytm, stub, frequency):
    pv, slope = _at_yield(flows, ytm, stub, frequency)
    y, simple, f = (flows.spread_out(x).to(pv.dtype) for x in (ytm, stub, frequency))
    # pv = a b^-n / g, with b = 1 + y / f, n = f (t - stub) and g = 1 + y stub.
    n = f * (flows.times - simple)
    per_base, per_growth = 1 / (f + y + (f == 0)), simple / (1 + y * simple)
    bend = n * (n + 1) * per_base**2 + 2 * n * per_base * per_growth + 2 * per_growth**2
    value, loss = flows.total(pv), -flows.total(slope)
    means = (x / value for x in (flows.total(pv * flows.times), loss, flows.total(pv * bend)))
    return *means, 1e-4 * loss


def portfolio_value(flows, spread, knots, zero_rates, holdings, **options):
    def per_scenario(x):
        return torch.atleast_1d(x)[..., None, :]

    flows = Flows(per_scenario(flows.times), per_scenario(flows.amounts), flows.owner, flows.bonds)
    curves = {"knots": per_scenario(knots), "zero_rates": zero_rates}
    prices = price(flows, per_scenario(spread), **curves, **options)
    return (prices * per_scenario(holdings)).sum(-1) / 100
