"""The sizes of the messages are those that docs/many-ranks.md states."""

from unittest import mock

import pytest
import torch.distributed as dist

import tensorad_torch as tad
from tensorad_torch import mc

from ..books import KNOTS, RATES, f64
from .test_portfolio import book_of

PATHS, DATES = 1000, 4


def option(group, device, function, payoff, sampler="pseudo"):
    spot, rate, vol, strike, maturity = (
        f64(x, device).requires_grad_() for x in (1.0, 0.03, 0.2, 1.0, 1.0)
    )
    contract = mc.GBM(spot, rate, vol), payoff(strike), maturity
    found = function(*contract, paths=PATHS, steps=DATES, sampler=sampler, group=group)
    if function is mc.price:
        found.value.backward()


def bermudan(strike):
    return mc.Bermudan(mc.European(strike, "put"))


def portfolio(group, device, ddp):
    book, curve = book_of(group, device), tad.Curve(KNOTS, f64(RATES, device).requires_grad_())
    holdings = f64([1.0] * len(book), device).requires_grad_()
    tad.bonds.portfolio_value(book, curve, holdings, group=group, ddp=ddp).backward()


def message_bytes(group, call, *arguments):
    with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as spy:
        call(group, *arguments)
    return [each.args[0].nbytes for each in spy.call_args_list]


def check(numbers):
    return 16 * numbers


@pytest.mark.parametrize(
    ("call", "arguments", "expected"),
    [
        (option, (mc.price, mc.Asian), [check(5), 8 * (3 + 5)]),
        (option, (mc.price, mc.Asian, "sobol"), [check(5), 8 * (33 + 5)]),
        (option, (mc.greeks, mc.Asian), [check(6), 256 * 6]),  # the dividend has one too
        (option, (mc.price, bermudan), [check(5), *[520] * (DATES - 1), 4 * PATHS, 8 * (3 + 5)]),
        (portfolio, (False,), [check(2 * len(KNOTS)), 8 * (1 + len(KNOTS))]),
        (portfolio, (True,), [check(2 * len(KNOTS)), 8 * (1 + len(KNOTS)), 8]),
    ],
)
def test_bytes_exchanged(call, arguments, expected, pool):
    with_headers = [size for message in expected for size in (32, message)]
    assert pool.run(message_bytes, call, pool.device, *arguments) == [with_headers] * pool.size
