"""The Monte Carlo functions inside models: compiled, exported, transformed and captured."""

import pytest
import torch

import tensorad_torch as tad
from tensorad_torch import mc

from .books import assert_close, f64
from .streams import assert_replays_without_synchronising


def job(spot, rates, vols, correlation):
    """Every model, a curve, both samplers, a Bermudan and paths."""
    curve, own = tad.Curve(rates.new_ones(2).cumsum(0), rates), {"paths": 96, "steps": 3, "seed": 1}
    heston = mc.Heston(spot, curve, 0.04, 1.5, vols[0, 0] ** 2, 0.4, -0.6)
    nodes = torch.arange(2, dtype=vols.dtype, device=vols.device)
    surface = mc.LocalVol(spot, 0.02, nodes, 90 + 20 * nodes, vols)
    assets = mc.MultiGBM(spot, 0.03, vols[0], correlation)
    terms = (
        mc.price(heston, mc.Barrier(100.0, 80.0, "down-and-in"), 2.0, sampler="sobol", **own).value,
        mc.price(surface, mc.Lookback(), 1.0, antithetic=True, **own).value,
        mc.price(assets, mc.Bermudan(mc.WorstOf(100.0, "put")), 1.0, **own).value,
        mc.simulate(heston, 1.0, **own).variance,
    )
    return sum(term.sum() for term in terms)


def inputs(device):
    values = 100.0, [0.02, 0.04], [[0.2, 0.3], [0.25, 0.2]], [[1, 0.3], [0.3, 1]]
    return tuple(f64(x, device, requires_grad=True) for x in values)


def with_gradients(function, arguments):
    value = function(*arguments)
    return value.detach(), *torch.autograd.grad(value, arguments)


def test_compile(device):
    torch.compiler.reset()
    compiled, arguments = torch.compile(job, fullgraph=True), inputs(device)
    torch.testing.assert_close(*(with_gradients(f, arguments) for f in (compiled, job)))


def test_export(device):
    class Model(torch.nn.Module):
        def forward(self, spot, rates, vols, correlation):
            return job(spot, rates, vols, correlation)

    mc._sampling._direction_tables.clear()  # so that export is the first to need them
    spot, *rest = inputs(device)
    exported = torch.export.export(Model(), (spot, *rest)).module()
    assert_close(exported(1.1 * spot, *rest), job(1.1 * spot, *rest))


def test_func_transforms(device):
    spot, *rest = arguments = inputs(device)
    delta = with_gradients(job, arguments)[1]
    for transform in (torch.func.grad, torch.func.jacfwd):
        mapped = torch.func.vmap(transform(lambda x: job(x, *rest)))
        assert_close(mapped(spot * f64([1.0, 1.1], device))[0], delta)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


@pytest.mark.parametrize(
    "mode",
    [lambda f: f, torch.no_grad(), torch.inference_mode(), compiled],
    ids=["plain", "no_grad", "inference", "compiled"],
)
def test_greeks_are_each_contracts_gradient(mode, device):
    own = {"paths": 640, "steps": 3, "seed": 1}
    spot, strikes = f64(100.0, device, True), f64([90, 100, 110], device)
    found = mode(lambda: mc.greeks(mc.GBM(spot, 0.03, 0.2), mc.Asian(strikes), 1.0, **own))()
    assert list(found) == ["spot", "rate", "vol", "dividend", "strike", "maturity"]
    values = mc.price(mc.GBM(spot, 0.03, 0.2), mc.Asian(strikes), 1.0, **own).value
    deltas = [torch.autograd.grad(x, spot, retain_graph=True)[0].item() for x in values]
    assert_close(found["spot"].value, deltas)


@pytest.mark.cuda
def test_the_job_never_synchronises_and_replays_in_a_graph():
    arguments = inputs("cuda")
    job(*arguments)  # copies the direction numbers
    assert_replays_without_synchronising(lambda: with_gradients(job, arguments), arguments[0])


@pytest.mark.cuda
def test_cpu_and_gpu_agree():
    results = (with_gradients(job, inputs(device)) for device in ("cpu", "cuda"))
    torch.testing.assert_close(*results, rtol=1e-10, atol=1e-12, check_device=False)
