"""Black-Scholes prices and Greeks, and the arguments that all of tad.options shares."""

import math

import numpy as np
import pytest
import torch
from scipy import integrate, special

import tensorad_torch as tad

from .books import assert_close, f64
from .option_samples import gradients, leaves, out_of_the_money, uniform

black_scholes = tad.options.black_scholes
TERMS = {"spot": 100.0, "strike": 105.0, "maturity": 1.0, "rate": 0.03, "dividend": 0.01}
HESTON = {"v0": 0.04, "kappa": 1.5, "theta": 0.05, "xi": 0.6, "rho": -0.7}
every_function = pytest.mark.parametrize(
    ("function", "arguments"),
    [
        pytest.param(black_scholes, TERMS | {"vol": 0.2}, id="black_scholes"),
        pytest.param(tad.options.implied_vol, TERMS | {"price": 9.0}, id="implied_vol"),
        pytest.param(tad.options.heston, TERMS | HESTON, id="heston"),
    ],
)
BAD_VALUES = dict.fromkeys(("spot", "strike", "maturity", "vol", "v0", "kappa", "theta", "xi"), -1)
BAD_VALUES |= {"rate": math.inf, "dividend": math.inf, "price": math.nan, "rho": 1.01}


def test_reference_values(device):
    spot, strike = leaves([100.0, 100.0], device)
    price = black_scholes(spot, strike, 1, 0.05, 0.2)
    delta, by_strike = gradients(price, [spot, strike], create_graph=True)
    assert_close(-by_strike, 0.5323248, 5e-8)  # the cash digital
    assert_close(gradients(-by_strike, spot, retain_graph=True), [0.0187620], 5e-8)
    assert_close(gradients(delta, spot), [0.0187620], 5e-8)


def test_against_quantlib(device):
    ql = pytest.importorskip("QuantLib")
    ranges = [(50, 150), (50, 150), (0.01, 10), (-0.02, 0.1), (0.02, 1.5), (0, 0.05)]
    columns = [uniform(*each, 300).tolist() for each in ranges]
    is_call = [i % 2 == 0 for i in range(300)]
    expected = []
    for call, s, k, t, r, vol, q in zip(is_call, *columns, strict=True):
        payoff = ql.PlainVanillaPayoff(ql.Option.Call if call else ql.Option.Put, k)
        x = ql.BlackCalculator(payoff, s * math.exp((r - q) * t), vol * t**0.5, math.exp(-r * t))
        greeks = x.delta(s), x.strikeSensitivity(), -x.theta(s, t), x.rho(t), x.vega(t)
        expected.append([x.value(), *greeks, x.dividendRho(t), x.gamma(s)])
    inputs = leaves(columns, device)
    price = black_scholes(*inputs, kind=is_call)
    first = gradients(price, inputs, create_graph=True)
    assert_close(torch.cat([price[None], first, gradients(first[0], inputs[0])]).T, expected, 1e-9)


def test_relative_accuracy_far_from_the_money(device, dtype):
    """Against the payoff's integral, in a form that has no cancellation."""

    def price(strike, vol):
        start = abs(math.log(strike)) / vol + vol / 2
        integral, _ = integrate.quad(
            lambda z: math.expm1(vol * z) * math.exp(-z * (start + z / 2)),
            *(0, 40 / max(1, start - vol)),
            epsabs=0,
            epsrel=2e-14,
        )
        density = math.exp(-start * start / 2) / math.sqrt(2 * math.pi)
        return max(strike, 1) * density * integral

    strike, vol, distance = out_of_the_money(400, dtype, largest_vol=8)
    expected = f64([price(*each) for each in zip(strike.tolist(), vol.tolist(), strict=True)])
    spot = torch.ones_like(strike, device=device, requires_grad=True)
    actual = black_scholes(
        spot, strike.to(device), 1, 0, vol.to(device), kind=spot <= strike.to(device)
    )
    # Rounding the distance to the strike moves a tail by its square.
    allowed = 16 * torch.finfo(dtype).eps * (1 + (distance + vol / 2) ** 2)
    assert ((actual.cpu() / expected - 1).abs() <= allowed).all()
    delta = gradients(actual, spot)[0].cpu().abs()
    d1 = torch.where(strike >= 1, vol / 2, -vol / 2) - distance
    assert ((delta / f64(special.ndtr(d1.numpy())) - 1).abs() <= allowed).all()


@pytest.mark.parametrize(("maturity", "vol"), [(0.0, 0.2), (2.0, 0.0), (0.0, 0.0), (2.0, 1e-30)])
@pytest.mark.parametrize("kind", ["call", "put"])
def test_no_time_or_no_volatility(maturity, vol, kind, device, dtype):
    def intrinsic(x):
        spot, strike, maturity, rate, _, dividend = x
        forward = spot * torch.exp(-dividend * maturity) - strike * torch.exp(-rate * maturity)
        return torch.relu(forward if kind == "call" else -forward)

    def price(x):
        return black_scholes(*x, kind=kind)

    for strike in (0.0, 80.0, 130.0):
        x = torch.tensor([100, strike, maturity, 0.05, vol, 0.01], dtype=dtype, device=device)
        for transform in (lambda f: f, torch.func.grad, torch.func.hessian):
            torch.testing.assert_close(transform(price)(x), transform(intrinsic)(x))

    x = torch.tensor([100, 100, maturity, 0, vol, 0], dtype=dtype, device=device)
    delta, *_, vega, _ = gradient = torch.func.grad(price)(x)
    assert_close(price(x), 0)
    assert_close(delta, 0.5 if kind == "call" else -0.5)
    assert_close(vega, 100 * math.sqrt(maturity / 2 / math.pi), 1e-4)
    assert gradient.isfinite().all()
    assert vol == 1e-30 or torch.func.hessian(price)(x).isfinite().all()


def test_limits(device):
    assert_close(black_scholes(100, 90, 1, 0, f64([80, 1e30], device)), [100, 100])
    assert_close(black_scholes(f64([0, 0], device), [90, 0], 1, 0, 0.2, kind="put"), [90, 0])


@every_function
def test_a_bad_value_is_nan_in_its_row_and_can_be_masked(function, arguments, device, dtype):
    def on_device(name, *values):
        tensors = dict(zip(arguments, leaves(arguments.values(), device, dtype), strict=True))
        return tensors | {name: leaves([values], device, dtype)[0]}

    for name, good in arguments.items():
        alone, mixed = on_device(name, good), on_device(name, good, BAD_VALUES[name])
        expected, actual = function(**alone), function(**mixed)
        assert actual[1].isnan(), name
        torch.testing.assert_close(actual[0], expected[0])
        shared = [key for key in arguments if key != name]
        torch.testing.assert_close(
            gradients(actual[0], [mixed[key] for key in shared], retain_graph=True),
            gradients(expected, [alone[key] for key in shared]),
        )
        if function is not tad.options.implied_vol:
            assert gradients(actual, [mixed[key] for key in shared]).isnan().all(), name


@every_function
def test_bad_numbers_raise(function, arguments):
    for name, good in arguments.items():
        with pytest.raises(ValueError, match=rf"options.{function.__name__}: {name} must be"):
            function(**arguments | {name: BAD_VALUES[name]})
        with pytest.raises(ValueError, match=rf"{name}\[1\] must be"):
            function(**arguments | {name: np.array([good, BAD_VALUES[name]])})


@every_function
def test_kinds(function, arguments, device):
    arguments = arguments | {"spot": f64(100.0, device)}
    call, put = function(**arguments), function(**arguments, kind="put")
    assert abs(call - put) > 0.01
    flags = [True, False, False] * 7
    for kind in (flags, np.array(flags), torch.tensor(flags, device=device)):
        assert_close(function(**arguments, kind=kind), torch.stack([call, put, put] * 7), 1e-13)
    assert_close(function(**arguments, kind=torch.tensor(False)), put, 1e-13)
    with pytest.raises(ValueError, match="kind must be one of 'call', 'put', but is 'Put'"):
        function(**arguments, kind="Put")
    for kind in ([1, -1], ["call", "put"], torch.ones(2), None):
        with pytest.raises(TypeError, match="kind must be 'call', 'put' or bools"):
            function(**arguments, kind=kind)


@every_function
@pytest.mark.parametrize("kind", ["put", [True, False]], ids=["put", "list"])
def test_compiles_whole(function, arguments, kind, device):
    def of_spot(spot):
        return function(**arguments | {"spot": spot}, kind=kind)

    torch.compiler.reset()
    spot = f64([99.0, 101.0], device)
    assert_close(torch.compile(of_spot, fullgraph=True, backend="aot_eager")(spot), of_spot(spot))
