"""The pools and their statistics, streams, and captured graphs."""

import gc

import pytest
import torch

from tensorad_torch import engine

from .tapes import assert_equal, to_engine
from .test_training import network, points, trainer, twins

MIB = 2**20


@pytest.fixture(autouse=True)
def _collected():
    gc.collect()


def test_statistics(device):
    before = engine.memory_statistics(device).live_bytes
    engine.reset_memory_statistics(device)
    for _ in range(10):
        view = engine.empty(MIB // 8, device=device)[3:5]
        assert engine.memory_statistics(device).live_bytes == before + MIB
        del view
    found = engine.memory_statistics(device)
    assert (found.live_bytes, found.peak_bytes, found.requests) == (before, before + MIB, 10)
    assert found.hit_rate >= 0.9


@pytest.mark.parametrize("size", [1, 7, 100, 100_001])
def test_allocations_are_aligned(size, device):
    tensors = [engine.empty(size, dtype="bool", device=device) for _ in range(4)]
    assert all(torch.from_dlpack(x).data_ptr() % 64 == 0 for x in tensors)


def test_only_what_a_rule_needs_is_saved(device):
    def kept_by(function):
        x = engine.ones(MIB // 8, device=device, requires_grad=True)
        before = engine.memory_statistics(device).live_bytes
        total = function(x).sum()
        kept = engine.memory_statistics(device).live_bytes - before
        total.backward()
        assert engine.memory_statistics(device).live_bytes - before < 1.1 * MIB  # x.grad
        return kept // MIB

    assert kept_by(lambda x: engine.cumsum(2 * (x + 1) - x, 0)) == 0
    assert kept_by(lambda x: engine.exp(x + 1)) == 1
    assert kept_by(lambda x: engine.sin(engine.tanh(x + 1))) == 1


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_training_allocates_nothing_after_its_first_step(name, device):
    model = network(engine.nn, device=device)
    data = [to_engine(x, device) for x in points()]
    engine.release_cached_memory(device)
    step = trainer(engine, model, getattr(engine.optim, name)(model.parameters()), *data)
    step()
    engine.reset_memory_statistics(device)
    for _ in range(20):
        step()
    found = engine.memory_statistics(device)
    assert found.requests > 200
    assert found.system_allocations == 0 or (device == "cpu" and found.hit_rate > 0.99)


@pytest.mark.parametrize("size", [2**44, 2**62])
def test_out_of_memory_leaves_the_engine_usable(size, device):
    x = engine.ones(3, device=device)
    before = engine.memory_statistics(device).live_bytes
    with pytest.raises(MemoryError, match=f"out of memory on {device}"):
        engine.empty(size, device=device)
    assert engine.memory_statistics(device).live_bytes == before
    assert (x + x).tolist() == [2, 2, 2]


def test_a_backward_pass_that_runs_out_changes_no_gradient(device):
    small = engine.ones((), device=device, requires_grad=True)
    large = engine.zeros(MIB, device=device, requires_grad=True)
    loss = 3 * small + engine.exp(large).sum()
    engine.set_memory_limit(device, engine.memory_statistics(device).live_bytes + MIB)
    try:
        with pytest.raises(MemoryError, match="a limit of"):
            loss.backward(retain_graph=True)
    finally:
        engine.set_memory_limit(device, None)
    assert small.grad is None
    loss.backward()
    assert (small.grad.item(), large.grad.sum().item()) == (3, MIB)


@pytest.mark.cuda
def test_cached_memory_goes_back_to_the_driver():
    engine.release_cached_memory("cuda")
    before = engine.memory_statistics("cuda").reserved_bytes
    engine.empty(16 * MIB, device="cuda")
    assert engine.memory_statistics("cuda").reserved_bytes == before + 128 * MIB
    engine.release_cached_memory("cuda")
    assert engine.memory_statistics("cuda").reserved_bytes == before


def keep_busy(stream):
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.handle)):
        torch.cuda._sleep(10**8)


@pytest.mark.cuda
def test_a_block_is_not_reused_while_another_stream_reads_it():
    home, other = engine.Stream(), engine.Stream()
    with engine.use_stream(home):
        x = engine.ones(1000, device="cuda")
        (2 * x).sum().item()  # a kernel's first launch waits for the device
    keep_busy(other)
    with engine.use_stream(other):
        doubled = 2 * x
    del x
    with engine.use_stream(home):
        later = [engine.zeros(1000, device="cuda") for _ in range(4)]
    engine.synchronize()
    assert (doubled.sum().item(), later[0].sum().item()) == (2000, 0)


@pytest.mark.cuda
def test_dlpack_orders_streams():
    stream = engine.Stream()
    x = engine.zeros(1000, device="cuda").add_(1)
    engine.synchronize()
    keep_busy(stream)
    with engine.use_stream(stream):
        assert torch.from_dlpack(x.add_(1)).sum().item() == 2000


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_a_captured_step_trains_as_pytorch_does(name):
    (ours, theirs), (x, y) = twins("cuda"), points()
    optimiser = getattr(engine.optim, name)(ours.parameters(), 0.01)
    twin_optimiser = getattr(torch.optim, name)(theirs.parameters(), 0.01)
    inputs = to_engine(x, "cuda")
    step = trainer(engine, ours, optimiser, inputs, to_engine(y, "cuda"))
    twin_step = trainer(torch.nn.functional, theirs, twin_optimiser, x, y)
    losses = []
    graph = engine.CapturedGraph(lambda: losses.append(step()))
    for epoch in range(20):
        inputs.copy_(to_engine(x.mul_(0.99)))
        optimiser.lr = twin_optimiser.param_groups[0]["lr"] = 0.01 / (1 + epoch)
        graph.replay()
        engine.full(500 * 24, torch.nan, device="cuda")  # it must not take the graph's memory
        assert_equal(losses[0], twin_step().detach(), rtol=1e-9, atol=0)


@pytest.mark.cuda
def test_each_replay_has_fresh_draws():
    draws = []
    graph = engine.CapturedGraph(lambda: draws.append(engine.uniform(4, device="cuda")))
    seen = set()
    for _ in range(5):
        graph.replay()
        seen |= set(draws[0].tolist())
    assert len(seen) == 20


@pytest.mark.cuda
@pytest.mark.parametrize(
    "use",
    [
        engine.mul,
        lambda x, number: x.copy_(number),
        lambda x, number: engine.bonds.zero_coupon_price(x, 0.0, 0.0) * (2 * number - number),
        lambda x, number: engine.bonds.zero_coupon_price(number, x, 0.0),
    ],
)
def test_a_replay_refuses_a_host_number_that_has_changed(use):
    x, number, results = engine.ones(3, device="cuda"), engine.tensor(2.0), []
    graph = engine.CapturedGraph(lambda: results.append(use(x, number)))
    graph.replay()
    assert results[0].tolist() == [2, 2, 2]
    number.copy_(3)
    with pytest.raises(ValueError, match="keep that tensor on the GPU"):
        graph.replay()


@pytest.mark.cuda
def test_a_replay_counts_as_a_change_to_its_results():
    x, results = engine.ones(3, device="cuda", requires_grad=True), []
    graph = engine.CapturedGraph(lambda: results.append(engine.uniform(3, device="cuda")))
    graph.replay()
    loss = (x * results[0]).sum()
    assert engine.grad(loss, [x], retain_graph=True)[0].tolist() == results[0].tolist()
    graph.replay()
    with pytest.raises(ValueError, match="changed in place"):
        loss.backward()


@pytest.mark.cuda
def test_a_capture_that_reads_a_result_raises_and_leaves_the_engine_usable():
    x = engine.ones(3, device="cuda")
    with pytest.raises(NotImplementedError, match="cannot be captured"):
        engine.CapturedGraph(lambda: x.add_(1).sum().item())
    assert x.sum().item() == 3


def test_streams_and_graphs_need_a_gpu():
    for make in (engine.Stream, lambda device: engine.CapturedGraph(list, device)):
        with pytest.raises(ValueError, match="must be a GPU"):
            make("cpu")
    with pytest.raises(RuntimeError, match=r"no cuda:15|without CUDA"):
        engine.ones(1, device="cuda:15")
