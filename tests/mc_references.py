"""The Monte Carlo estimators in plain PyTorch, written from their papers and not from the kernels.

Arguments are named as in the raw ops, and have any leading batch axes. Inside, paths are the last
axis.
"""

import math
from types import SimpleNamespace

import numpy as np
import torch
from torch.special import ndtr, ndtri

EUROPEAN, DIGITAL, ARITHMETIC, GEOMETRIC, BARRIER, FIXED, FLOATING, BASKET, BEST, WORST = range(10)
UP, KNOCK_IN, DISCRETE = 1, 2, 4


def philox(counter, key):
    """Philox4x32-10 on arrays of 32-bit words held in uint64."""
    low_word, half = np.uint64(0xFFFFFFFF), np.uint64(32)
    c0, c1, c2, c3 = (np.asarray(word, np.uint64) for word in counter)
    k0, k1 = key
    for _ in range(10):
        p0, p1 = c0 * np.uint64(0xD2511F53), c2 * np.uint64(0xCD9E8D57)
        c0, c2 = (p1 >> half) ^ c1 ^ np.uint64(k0), (p0 >> half) ^ c3 ^ np.uint64(k1)
        c1, c3 = p1 & low_word, p0 & low_word
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return c0, c1, c2, c3


def _words(seed, samples, blocks, stream):
    numbers = np.arange(samples) if isinstance(samples, int) else np.array(samples)
    sample, block = np.meshgrid(numbers, blocks, indexing="ij")
    key = (seed % 2**32, seed >> 32 & 2**32 - 1)
    return np.array(philox((sample % 2**32, block, sample >> 32, 0 * sample + stream), key)).astype(
        np.int64
    )


def normal_draws(seed, samples, count, stream=0):
    """The documented draws, `[samples, count]`, for a number of samples or a range of them."""
    *radii, angles = _words(seed, samples, np.arange(-(-count // 6)), stream)
    draws = []
    for i, word in enumerate(radii):
        radius = np.sqrt(-2 * np.log((word + 0.5) / 2**32))
        turn = ((angles >> 8 * i) % 256 * 256 + word % 256 + 0.5) / 2**16 - 0.5
        draws += [radius * np.cos(2 * np.pi * turn), radius * np.sin(2 * np.pi * turn)]
    return torch.from_numpy(np.stack(draws, -1).reshape(len(angles), -1)[:, :count])


class _Run:
    """The draws and the time steps."""

    def __init__(
        self,
        seed,
        paths,
        dates,
        steps,
        antithetic,
        maturity,
        rate=0.0,
        times=None,
        interest=None,
        first_sample=0,
    ):
        with torch._C._DisableFuncTorch():
            self.seed = int(seed)
        self.samples, self.antithetic, self.like = paths >> antithetic, antithetic, maturity
        self.numbers = range(first_sample, first_sample + self.samples)
        self.dates, self.steps, self.substeps = dates, steps, steps // dates
        ends = [maturity * d / dates for d in range(dates + 1)]
        if times is not None:
            ends[1:-1] = times.unbind(-1)[:-1]
        self.dt = [
            (ends[i // self.substeps + 1] - ends[i // self.substeps])[..., None] / self.substeps
            for i in range(steps)
        ]
        self.interest = [torch.as_tensor(rate).to(maturity)[..., None] * dt for dt in self.dt]
        if interest is not None:
            extra = torch.nn.functional.pad(interest, (1, 0)).diff()
            self.interest = [x + extra[..., i, None] for i, x in enumerate(self.interest)]

    def _paired(self, draws, sign):
        return torch.cat([draws, sign * draws] if self.antithetic else [draws]).to(self.like).T

    def normals(self, stream, count=None):
        with torch._C._DisableFuncTorch():  # NumPy makes the draws, outside any transform
            draws = normal_draws(self.seed, self.numbers, count or self.steps, stream)
        return self._paired(draws, -1)

    def uniforms(self):
        with torch._C._DisableFuncTorch():
            words = _words(self.seed, self.numbers, np.arange(self.steps), 2**30)[:3]
            cells = np.moveaxis(words, 0, -1).reshape(self.samples, -1)[:, : self.steps]
            draws = torch.from_numpy((cells + 0.5) / 2**32)
        return self._paired(draws, 1)

    def ends_date(self, step):
        return (step + 1) % self.substeps == 0


class Gbm:
    """A model's step gives the log spot's mean move, its variance given the model's state, and the
    variance of the whole step."""

    def __init__(self, run, vol):
        self.run, self.vol = run, vol[..., None]

    def step(self, i, log_spot):
        variance = self.vol**2 * self.run.dt[i]
        return -variance / 2, variance, variance


class Heston:
    """Andersen (2008), with his K0* to K4."""

    def __init__(self, run, v0, kappa, theta, xi, rho):
        self.run, self.draws, self.lifts = run, run.normals(1), False
        self.variance, *self.parameters = (x[..., None] for x in (v0, kappa, theta, xi, rho))

    def step(self, i, log_spot):
        (kappa, theta, xi, rho), v, dt, z = (
            self.parameters,
            self.variance,
            self.run.dt[i],
            self.draws[i],
        )
        e = torch.exp(-kappa * dt)
        m = theta + (v - theta) * e
        psi = xi**2 * (1 - e) / kappa * (v * e + theta * (1 - e) / 2) / m**2
        k1, k2 = (dt / 2 * (kappa * rho / xi - 0.5) + sign * rho / xi for sign in (-1, 1))
        k3 = dt / 2 * (1 - rho**2)
        big_a = k2 + k3 / 2

        t = 2 / psi.clamp(max=1.5)
        b2 = t - 1 + (t * (t - 1)).sqrt()
        a = m / (1 + b2)
        quadratic = a * (b2.sqrt() + z) ** 2
        log_quadratic = big_a * b2 * a / (1 - 2 * big_a * a) - torch.log(1 - 2 * big_a * a) / 2
        p = 1 - 2 / (psi.clamp(min=1.5) + 1)
        beta = (1 - p) / m
        exponential = torch.log((1 - p) / ndtr(-z)).relu() / beta
        log_exponential = torch.log(p + beta * (1 - p) / (beta - big_a))

        self.variance = w = torch.where(psi <= 1.5, quadratic, exponential)
        k0 = -torch.where(psi <= 1.5, log_quadratic, log_exponential) - (k1 + k3 / 2) * v
        lift = theta * (1 - e) * (1 - w / m) / 3 if self.lifts else 0  # docs/estimators.md
        least = 1e-12 if v.dtype is torch.float32 else 1e-40  # for its root
        total = (v + w + lift).clamp(min=least)
        return k0 + k1 * v + k2 * w - k3 * lift / 2, k3 * total, dt / 2 * total


def _hats(x, nodes):
    """Each node's weight in linear interpolation, on a new last axis."""
    nodes = nodes[..., None, :]
    ramps = ((x[..., None] - nodes[..., :-1]) / nodes.diff()).clamp(0, 1)
    pad = torch.nn.functional.pad
    return pad(ramps, (1, 0), value=1.0) - pad(ramps, (0, 1))


class LocalVol:
    def __init__(self, run, surface_times, surface_spots, vols):
        self.run, self.surface = run, (surface_times, surface_spots.log(), vols)

    def step(self, i, log_spot):
        (times, log_spots, vols), dt = self.surface, self.run.dt
        row = _hats(sum(dt[:i]) + dt[i] / 2, times) @ vols
        variance = (_hats(log_spot, log_spots) * row).sum(-1) ** 2 * dt[i]
        return -variance / 2, variance, variance


def _split(arguments):
    names = (
        "seed",
        "paths",
        "dates",
        "steps",
        "antithetic",
        "maturity",
        "rate",
        "times",
        "interest",
        "first_sample",
    )
    return _Run(**{name: arguments.pop(name) for name in names if name in arguments})


def simulate(model_type, spot, dividend, **arguments):
    run = _split(arguments)
    model, draws, x = model_type(run, **arguments), run.normals(0), spot[..., None].log()
    points = [(x.exp(), getattr(model, "variance", x))]
    for i in range(run.steps):
        mean, variance, _ = model.step(i, x)
        x = (
            x
            + run.interest[i]
            - dividend[..., None] * run.dt[i]
            + mean
            + variance.sqrt() * draws[i]
        )
        if run.ends_date(i):
            points.append((x.exp(), getattr(model, "variance", x)))
    columns = list(zip(*points, strict=True))[: 1 + (model_type is Heston)]
    return tuple(torch.stack([p.expand_as(x) for p in column], -2) for column in columns)


def _black(level, hidden, terms):
    """The mean payoff on `level` times exp(N(0, hidden))."""
    sign, strike = terms.sign, terms.strike
    if hidden is None:
        gain = (sign * (level - strike)).relu()
        return gain.sign() if terms.payoff == DIGITAL else gain
    d2 = torch.log(level / strike) / hidden.sqrt()
    if terms.payoff == DIGITAL:
        return ndtr(sign * d2)
    forward = level * torch.exp(hidden / 2)
    return sign * (forward * ndtr(sign * (d2 + hidden.sqrt())) - strike * ndtr(sign * d2))


def _hidden_share(model, run, terms, step):
    if terms.payoff <= DIGITAL and terms.exercise is None:
        return 1.0 if isinstance(model, Heston) else 0.5 * (step == run.steps - 1)
    is_asian = terms.payoff in (ARITHMETIC, GEOMETRIC)
    return 0.5 * (is_asian and step == 0 and not isinstance(model, LocalVol))


def _walk(model, run, spot, dividend, terms, conditioned=False):
    """Each step's log spots, interest so far, bridge variance and probability of no hit."""
    x, interest, hidden, steps, draws = (
        spot[..., None].log(),
        0 * run.dt[0],
        None,
        [],
        run.normals(0),
    )
    is_heston_barrier = isinstance(model, Heston) and terms.payoff == BARRIER
    model.lifts, gathers, undrawn = (
        is_heston_barrier,
        is_heston_barrier and terms.style & DISCRETE,
        0,
    )
    for i in range(run.steps):
        mean, variance, spread = model.step(i, x)
        if gathers:
            variance, undrawn = variance + undrawn, (variance + undrawn) * (not run.ends_date(i))
        share, z, miss = _hidden_share(model, run, terms, i), draws[i], 1.0
        centre = x + run.interest[i] - dividend[..., None] * run.dt[i] + mean
        if share:
            hidden = share * variance + (0 if hidden is None else hidden)
        if conditioned and run.ends_date(i):
            distance = terms.side * (centre - terms.barrier.log()) / variance.sqrt()
            miss = ndtr(distance)
            z = -terms.side * ndtri(miss.where(distance > -8, 1) * ndtr(-terms.side * z))
        if gathers and not run.ends_date(i):
            share = 1.0
        after = centre + variance.sqrt() * math.sqrt(1 - share) * z
        steps.append(
            SimpleNamespace(
                start=x,
                end=after,
                before=interest,
                interest=run.interest[i],
                spread=spread,
                miss=miss,
            )
        )
        x, interest = after, interest + run.interest[i]
    return steps, hidden


def _barrier_cash(walk, terms, discount):
    discrete, level = terms.style & DISCRETE, terms.barrier.log()
    steps, _ = walk(conditioned=bool(discrete))
    survival, at_hit = 1.0, 0.0
    for step in steps:
        miss, share = step.miss, 1.0
        if not discrete:
            d0, d1 = (terms.side * (x - level) for x in (step.start, step.end))
            miss = 1 - torch.exp(-2 * d0.relu() * d1.relu() / step.spread)
            span = d0.relu() + d1.abs()
            share = 2 * d0.relu() / (span + (span**2 + 8 / math.pi * step.spread).sqrt())
        at_hit = at_hit + survival * (1 - miss) * torch.exp(-step.before - share * step.interest)
        survival = survival * miss
    knock_out = survival * discount * _black(steps[-1].end.exp(), None, terms)
    if not terms.style & KNOCK_IN:
        return knock_out + terms.rebate * at_hit
    option = discount * _black(walk()[0][-1].end.exp(), None, terms)
    return option - knock_out + survival * discount * terms.rebate


def _lookback_cash(steps, run, terms):
    side = terms.sign if terms.payoff == FIXED else -terms.sign
    extreme = side * steps[0].start
    for i, (step, u) in enumerate(zip(steps, run.uniforms(), strict=True)):
        if not terms.style & DISCRETE:
            reach = ((step.end - step.start) ** 2 - 2 * step.spread * u.log()).sqrt()
            extreme = torch.maximum(extreme, (side * (step.start + step.end) + reach) / 2)
        elif run.ends_date(i):
            extreme = torch.maximum(extreme, side * step.end)
    extreme = torch.exp(side * extreme)
    gain = extreme - terms.strike if terms.payoff == FIXED else steps[-1].end.exp() - extreme
    return (terms.sign * gain).relu()


def _terms(arguments):
    given = {name: arguments.pop(name, None) for name in ("strike", "barrier", "rebate")}
    numbers = {name: 0.0 if x is None else x[..., None] for name, x in given.items()}
    rest = ("payoff", "style", "exercise", "parts", "part", "weights", "allow_biased_greeks")
    terms = SimpleNamespace(**numbers, **{name: arguments.pop(name, None) for name in rest})
    terms.sign, terms.side = 2 * arguments.pop("is_call") - 1, -1 if terms.style & UP else 1
    return terms


def _mean(cash, run, terms):
    if run.antithetic:
        cash = (cash[..., : run.samples] + cash[..., run.samples :]) / 2
    if terms.part is None:
        return cash.mean(-1)
    own = torch.arange(run.samples, device=cash.device) % terms.parts == terms.part[..., None]
    return (cash * own).sum(-1) / own.sum(-1)


def price(model_type, spot, dividend, **arguments):
    run, terms = _split(arguments), _terms(arguments)

    def walk(conditioned=False):
        return _walk(model_type(run, **arguments), run, spot, dividend, terms, conditioned)

    discount = torch.exp(-sum(run.interest))
    if terms.payoff == BARRIER:
        return _mean(_barrier_cash(walk, terms, discount), run, terms)
    steps, hidden = walk()
    dates = steps[run.substeps - 1 :: run.substeps]
    if terms.exercise is not None:
        cash = sum(
            (terms.exercise == d)
            * torch.exp(-x.before - x.interest)
            * _black(x.end.exp(), None, terms)
            for d, x in enumerate(dates)
        )
    elif terms.payoff in (FIXED, FLOATING):
        cash = discount * _lookback_cash(steps, run, terms)
    elif terms.payoff == ARITHMETIC:
        cash = discount * _black(sum(x.end.exp() for x in dates) / run.dates, hidden, terms)
    elif terms.payoff == GEOMETRIC:
        cash = discount * _black((sum(x.end for x in dates) / run.dates).exp(), hidden, terms)
    else:
        cash = discount * _black(dates[-1].end.exp(), hidden, terms)
    return _mean(cash, run, terms)


def _multi_paths(run, spot, dividend, loadings):
    assets, loadings = loadings.shape[-1], loadings.tril()
    blocks = [run.normals(b, 6 * run.steps).unflatten(0, (-1, 6)) for b in range(-(-assets // 6))]
    draws = torch.cat(blocks, 1)[:, :assets]
    x, carry = spot[..., None].log(), (dividend + (loadings**2).sum(-1) / 2)[..., None]
    points = [x]
    for i, (dt, interest) in enumerate(zip(run.dt, run.interest, strict=True)):
        dt = dt[..., None]
        x = x + interest[..., None] - carry * dt + dt.sqrt() * (loadings @ draws[i])
        points += [x] * run.ends_date(i)
    return torch.stack([p.expand_as(x) for p in points], -3).exp()


def multi_simulate(spot, dividend, loadings, **arguments):
    return _multi_paths(_split(arguments), spot, dividend, loadings)


def underlying(spots, payoff, weights=None):
    """Of `[..., points, assets, paths]`."""
    if payoff == BASKET:
        return (spots * weights[..., None, :, None]).sum(-2)
    return spots.amin(-2) if payoff == WORST else spots.amax(-2)


def multi_price(spot, dividend, loadings, **arguments):
    run, terms = _split(arguments), _terms(arguments)
    levels = underlying(_multi_paths(run, spot, dividend, loadings), terms.payoff, terms.weights)
    exercise = run.dates - 1 if terms.exercise is None else terms.exercise
    cash = sum(
        (exercise == d)
        * torch.exp(-sum(run.interest[: (d + 1) * run.substeps]))
        * _black(levels[..., d + 1, :], None, terms)
        for d in range(run.dates)
    )
    return _mean(cash, run, terms)


def user_price(simulate_paths, terms, schedules, **arguments):
    """Of contract.mc_samples.Note. `simulate_paths` gives `[..., points, assets, paths]`."""
    own = {name: arguments.pop(name, None) for name in ("part", "parts", "sound_order", "program")}
    run, levels = _split(dict(arguments)), simulate_paths(**arguments).mean(-2) / 100
    trigger, coupon = terms[..., None].unbind(-2)
    alive, cash = 1.0, 0.0
    for d in range(run.dates):
        steps, level = (d + 1) * run.substeps, levels[..., d + 1, :]
        ends = torch.sigmoid(3 * (level - trigger * schedules[..., 0, d, None]))
        discount = torch.exp(-sum(run.interest[:steps]))
        cash = cash + discount * alive * ends * (1 + coupon * sum(run.dt[:steps]))
        alive = alive * (1 - ends / 4)
    return _mean(
        cash + discount * alive * level / levels[..., 0, :].sqrt(), run, SimpleNamespace(**own)
    )


def loadings(vol, correlation):
    unit = torch.eye(correlation.shape[-1], dtype=vol.dtype, device=vol.device)
    matrix = (correlation + correlation.mT) / 2 * (1 - unit) + unit
    return vol[..., None] * torch.linalg.cholesky(matrix)


def geometric_asian(spot, rate, vol, dividend, strike, maturity, steps, kind):
    """The closed form: the average is lognormal. One step gives Black-Scholes."""
    mean = spot.log() + (rate - dividend - vol**2 / 2) * maturity * (steps + 1) / (2 * steps)
    deviation = vol * (maturity * (steps + 1) * (2 * steps + 1) / (6 * steps**2)).sqrt()
    sign, d2 = 1 if kind == "call" else -1, (mean - strike.log()) / deviation
    asset = torch.exp(mean + deviation**2 / 2) * torch.special.ndtr(sign * (d2 + deviation))
    return sign * torch.exp(-rate * maturity) * (asset - strike * torch.special.ndtr(sign * d2))
