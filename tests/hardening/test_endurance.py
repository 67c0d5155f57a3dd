"""Long runs, and many threads."""

import contextlib
import ctypes
import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import torch

import tensorad_torch as tad
from tensorad_torch import engine, mc

from ..books import KNOTS, RATES, f64, ragged
from ..contract.tools import assert_same_bits
from ..engine.tapes import to_engine
from ..engine.test_training import network, points, trainer
from ..user_payoffs import Cliquet


class Desk(torch.nn.Module):
    """It calls every family of kernels."""

    def __init__(self, device):
        super().__init__()
        self.book = tad.bonds.Book.from_cashflows(*ragged(8, device, longest=6))
        self.features = torch.randn(1, 8, 4, dtype=torch.float64, device=device)
        self.layer = tad.nn.LayerNormLinear(4, 4, device=device, dtype=torch.float64)
        self.rates = torch.nn.Parameter(f64(RATES, device))
        self.knots, self.payoff = f64(KNOTS, device), Cliquet(-0.04, 0.06)

    def forward(self, seed):
        x = self.layer(self.features)
        x = tad.ops.sigmoid(tad.ops.mean(tad.ops.scaled_dot_product_attention(x, x, x), (0, 2)))
        prices = tad.bonds.price(self.book, tad.Curve(self.knots, self.rates), 0.01 * x)
        vol = 0.1 + 0.2 * x[0]
        payoff = (mc.Asian(1.0), self.payoff, mc.Bermudan(mc.European(1.0, "put")))[seed % 3]
        option = mc.price(mc.GBM(1.0, 0.03, vol), payoff, 1.0, paths=64, steps=3, seed=seed).value
        return 1e-4 * prices.sum() + (option - tad.options.black_scholes(1, 1, 1, 0.03, vol)) ** 2


class _HeapStatistics(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = [(name, ctypes.c_size_t) for name in "abcd"] + [
        (name, ctypes.c_size_t) for name in ("mapped", "e", "f", "in_use", "g", "h")
    ]


def bytes_in_use(device):
    """On the C heap, in Python's objects, and on the device."""
    gc.collect()
    statistics = ctypes.CDLL(None).mallinfo2
    statistics.restype = _HeapStatistics
    heap = statistics()
    on_device = engine.memory_statistics(device).live_bytes
    if device == "cuda":
        on_device += torch.cuda.memory_allocated() + torch.cuda.memory_reserved()
    return heap.mapped + heap.in_use, sys.getallocatedblocks(), on_device


def assert_flat(step, device):
    """The smallest leak, of one allocation a step, would be 320,000 bytes or 10,000 objects."""
    for i in range(300):
        step(i)
    before = bytes_in_use(device)
    for i in range(10_000):
        step(i)
    heap, objects, on_device = (y - x for x, y in zip(before, bytes_in_use(device), strict=True))
    assert heap < 200_000
    assert objects < 2000
    assert on_device <= 0


def test_training_leaves_memory_flat(device):
    desk = Desk(device)
    optimiser = torch.optim.SGD(desk.parameters(), lr=1e-6)

    def step(seed):
        optimiser.zero_grad()
        desk(seed).backward()
        optimiser.step()

    assert_flat(step, device)
    assert all(x.grad.isfinite().all() for x in desk.parameters())


def test_the_engine_s_training_leaves_memory_flat(device):
    model, data = network(engine.nn, device=device), [to_engine(x, device) for x in points()]
    step = trainer(engine, model, engine.optim.AdamW(model.parameters()), *data)
    assert_flat(lambda _: step(), device)


@pytest.mark.filterwarnings("ignore:.*AccumulateGrad")
def test_eight_threads_on_their_own_streams_get_the_results_of_one(device):
    desk, start = Desk(device), Barrier(8)

    def results(thread):
        losses = [desk(30 * thread + i) for i in range(30)]
        return [(x, *torch.autograd.grad(x, list(desk.parameters()))) for x in losses]

    def on_own_stream(thread):
        stream = torch.cuda.Stream() if device == "cuda" else None
        start.wait()
        with contextlib.nullcontext() if stream is None else torch.cuda.stream(stream):
            return results(thread)

    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(on_own_stream, range(8)))
    wait()
    assert_same_bits(found, [results(thread) for thread in range(8)])
