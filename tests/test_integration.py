"""The public functions inside models: compiled, exported, transformed and captured."""

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import tensorad_torch as tad

from .books import KNOTS, RATES, assert_close, f64, ragged
from .streams import never_synchronising


def job(book, tenors, par_yields, spreads):
    """Every public op, with Python numbers among the arguments."""
    curve = tad.Curve.from_par_yields(tenors, par_yields)
    shifts = 1e-3 * torch.arange(9, dtype=tenors.dtype, device=tenors.device)
    scenarios = tad.Curve(tenors, curve.zero_rates + shifts[:, None])
    prices = tad.bonds.price(book, curve, spreads)
    ytm = tad.bonds.yield_from_price(book, prices)
    model = tad.mc.GBM(100.0, curve.forward_rate(1.0, 2.0), 0.2 + spreads)
    terms = (
        tad.bonds.z_spread(book, curve, prices + 1, compounding=2),
        tad.bonds.price_from_yield(book, ytm + 0.01, convention="treasury"),
        tad.bonds.risk(book, curve, 0.01).duration,
        tad.bonds.par_key_rate_dv01(book, curve, spreads),
        tad.bonds.yield_risk(book, ytm).modified,
        tad.bonds.portfolio_risk(book, curve, prices).duration,
        tad.bonds.portfolio_value(book, curve, 2.0, spreads),
        tad.bonds.portfolio_value(book, scenarios, prices, spreads),
        tad.bonds.zero_coupon_price(100, 2.5, ytm),
        tad.bonds.zero_coupon_portfolio(prices, 2.5, ytm).mean_yield,
        tad.mc.price(model, tad.mc.Asian(100.0), 1.0, paths=64, steps=4, seed=1).value,
    )
    return sum(term.sum() for term in terms)


def inputs(bonds, device):
    book = tad.bonds.Book.from_cashflows(*ragged(bonds, device))
    spreads = 0.02 * torch.rand(bonds, dtype=torch.float64, device=device)
    return book, f64(KNOTS, device), f64(RATES, device, True), spreads.requires_grad_()


def with_gradients(function, arguments):
    value = function(*arguments)
    return value.detach(), *torch.autograd.grad(value, arguments[2:])


def test_one_compiled_graph_serves_three_books(device):
    torch.compiler.reset()
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(job, backend=counter, fullgraph=True, dynamic=True)
    counts = set()
    for bonds in (70, 101, 300):
        arguments = inputs(bonds, device)
        torch.testing.assert_close(*(with_gradients(f, arguments) for f in (compiled, job)))
        counts.add(counter.frame_count)
    may_restart = torch.__version__ >= "2.12"  # 2.16 starts the first compilation over, once
    assert counts == {1} or (may_restart and counts == {2})


@pytest.mark.parametrize("knots", [[1.0, 3.0], np.array([1.0, 3.0])], ids=["list", "array"])
def test_curves_from_host_knots_compile(knots, device):
    def discount(rates):
        return tad.Curve(knots, rates).discount(2.0)

    torch.compiler.reset()
    compiled = torch.compile(discount, backend="aot_eager", fullgraph=True)
    assert_close(compiled(f64([0.02, 0.04], device)), torch.exp(f64(-0.06)))


def test_export(device):
    book, tenors, *leaves = inputs(40, device)

    class Model(torch.nn.Module):
        def forward(self, par_yields, spreads):
            return job(book, tenors, par_yields, spreads)

    exported = torch.export.export(Model(), tuple(leaves)).module()
    moved = [1.1 * x for x in leaves]
    assert_close(exported(*moved), job(book, tenors, *moved))


def test_func_transforms(device):
    book, tenors, par_yields, spreads = arguments = inputs(9, device)
    scales = f64([1.0, 1.2], device)
    mapped = torch.func.vmap(torch.func.grad(lambda y: job(book, tenors, y, spreads.detach())))
    gradients = mapped(scales[:, None] * par_yields.detach())
    assert_close(gradients[0], with_gradients(job, arguments)[1], 1e-7)


def test_books_can_be_built_under_transforms(device):
    times, amounts, offsets = ragged(3, device, longest=3)

    def undiscounted(amounts):
        return tad.bonds.price_from_yield(tad.bonds.Book.from_cashflows(times, amounts, offsets), 0)

    owners = torch.nn.functional.one_hot(torch.repeat_interleave(offsets.diff())).T
    for transform in (torch.func.jacrev, torch.func.jacfwd):
        assert_close(transform(undiscounted)(amounts), owners)
    assert_close(torch.func.vmap(undiscounted)(torch.eye(len(times)).to(times)), owners.T)


def unseeded(spot):
    return tad.mc.price(tad.mc.GBM(spot, 0.03, 0.2), tad.mc.European(100), 1, paths=100).value


def test_two_unseeded_calls_differ_when_compiled(device):
    torch.compiler.reset()
    compiled = torch.compile(lambda spot: (unseeded(spot), unseeded(spot)), fullgraph=True)
    spot = f64(100.0, device, requires_grad=True)
    assert len({x.item() for x in (*compiled(spot), *compiled(spot))}) == 4


@pytest.mark.cuda
def test_the_whole_job_never_synchronises_and_replays_in_a_graph():
    arguments = inputs(200, "cuda")
    spot = f64(100.0, "cuda")
    with never_synchronising():
        with_gradients(job, arguments)
        unseeded(spot)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured, random = with_gradients(job, arguments), unseeded(spot)
    arguments[2].detach().mul_(1.1)
    graph.replay()
    first = random.item()
    graph.replay()
    assert random.item() != first
    torch.testing.assert_close(captured, with_gradients(job, arguments), rtol=0, atol=0)


@pytest.mark.cuda
def test_host_knots_beside_gpu_rates_never_synchronise():
    rates = f64(RATES, "cuda")
    with never_synchronising():
        curves = tad.Curve(KNOTS, rates), tad.Curve.from_par_yields(KNOTS, rates)
    assert [curve.times.tolist() for curve in curves] == [KNOTS, KNOTS]
