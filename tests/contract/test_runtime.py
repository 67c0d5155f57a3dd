"""Every op under the compiler, the dispatcher's modes, threads, streams and CUDA graphs."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.fx.experimental import _config as shape_config
from torch.utils.checkpoint import checkpoint

from ..streams import never_synchronising
from .samples import Case
from .table import as_tuple, bind, every_function, every_row, rows_of_order
from .tools import SMALL, assert_near, assert_same_bits, moved, scalar, values_and_gradients


def wide_case(row):
    return Case(min(5000, row.largest // 8), (2,))


def runner(row, device, dtype=torch.float64):
    """The op forward and backward, as a call without arguments; and the tensors that it reads."""
    function, values = bind(row.call, moved(row.sample(wide_case(row)), device, dtype))
    return lambda: values_and_gradients(function, values, row.order > 0), values


def raw_arguments(row, case, device):
    arguments = moved(row.sample(case), device, requires_grad=row.order > 0)
    return row.raw_arguments(arguments)


@every_row
def test_opcheck(row, device):
    report = torch.library.opcheck(row.op, raw_arguments(row, SMALL._replace(batch=(2,)), device))
    assert set(report.values()) == {"SUCCESS"}


@every_row
@torch._dynamo.config.patch(error_on_recompile=True)
@shape_config.patch(use_duck_shape=False)  # or sizes that are equal by chance must stay so
def test_compiles_to_one_graph_for_three_sizes(row, device):
    torch.compiler.reset()
    op = row.op
    backend = "aot_eager" if row.function else "inductor"
    compiled = torch.compile(lambda *x: op(*x), backend=backend, fullgraph=True, dynamic=True)
    for size, batch, knots in ((67, 7, 9), (70, 8, 10), (99, 6, 13)):
        case = Case(size if row.largest > 111 else size // 4, (batch,), knots=knots)
        if row.is_random:  # the number of paths is an option, not a size
            case = case._replace(size=67)
        if "multi_gbm_user" in row.name:  # and the number of assets is part of a payoff's program
            case = case._replace(knots=9)
        arguments = raw_arguments(row, case, device)
        actual, expected = as_tuple(compiled(*arguments)), as_tuple(op(*arguments))
        assert_same_bits(actual, expected)
        if row.order > 0:
            leaves = [x for x in arguments if isinstance(x, torch.Tensor) and x.requires_grad]
            losses = (scalar(x for x in each if x.requires_grad) for each in (actual, expected))
            assert_near(*(torch.autograd.grad(loss, leaves) for loss in losses), 1e-12)


@every_row
def test_export(row, device):
    class Wrapper(torch.nn.Module):
        def forward(self, *arguments):
            return row.op(*arguments)

    traced, fresh = (row.raw_arguments(moved(row.sample(SMALL), device)) for _ in range(2))
    exported = torch.export.export(Wrapper(), traced)
    assert row.op in [node.target for node in exported.graph.nodes]
    assert_same_bits(exported.module()(*fresh), row.op(*fresh))


@every_row
def test_autocast_and_inference_mode_change_nothing(row, device):
    arguments = moved(row.sample(SMALL), device, torch.float32)
    expected = row.call(**arguments)
    with torch.autocast(device, torch.bfloat16):
        assert_same_bits(row.call(**arguments), expected)
    with torch.inference_mode():
        assert_same_bits(row.call(**moved(arguments, device, torch.float32)), expected)


@rows_of_order(1)
@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(row, reentrant, device):
    function, values = bind(row.call, moved(row.sample(SMALL), device, requires_grad=True))
    expected = torch.autograd.grad(scalar(function(*values)), values)
    scalar(checkpoint(function, *values, use_reentrant=reentrant)).backward()
    assert_same_bits([x.grad for x in values], list(expected))


@every_function
def test_compiled_autograd(row):
    torch.compiler.reset()
    function, values = bind(row.call, moved(row.sample(SMALL), requires_grad=True))
    expected = torch.autograd.grad(scalar(function(*values)), values)
    loss = scalar(function(*values))
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="aot_eager")):
        loss.backward()
    assert_near([x.grad for x in values], expected, 1e-13)


@every_function
def test_changing_a_saved_input_raises(row):
    function, values = bind(row.call, moved(row.sample(SMALL), requires_grad=True))
    loss = scalar(function(*values))
    values[0].detach().mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@every_row
def test_thread_count_and_concurrent_callers_do_not_change_the_bits(row):
    arguments = row.raw_arguments(row.sample(wide_case(row)))
    threads = torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        expected = row.op(*arguments)
        torch.set_num_threads(3)
        assert_same_bits(row.op(*arguments), expected)
        with ThreadPoolExecutor(4) as pool:
            assert_same_bits(list(pool.map(lambda _: row.op(*arguments), range(4))), [expected] * 4)
    finally:
        torch.set_num_threads(threads)


@pytest.mark.cuda
@every_row
def test_uses_the_current_stream(row):
    run, values = runner(row, "cuda")
    expected = run()
    originals = [x.clone() for x in values]
    for x in values:
        x.fill_(torch.nan)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)  # a kernel on any other stream would still see NaN
        for x, original in zip(values, originals, strict=True):
            x.copy_(original)
        actual = run()
    torch.cuda.synchronize()
    assert_same_bits(actual, expected)


@pytest.mark.cuda
@every_row
def test_never_synchronises(row):
    run, _ = runner(row, "cuda")
    with never_synchronising():
        results = run()
    assert all(x.isfinite().all() for x in results)


@pytest.mark.cuda
@every_row
def test_forward_and_backward_replay_in_a_cuda_graph(row):
    run, values = runner(row, "cuda", torch.float32)
    run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = run()
    values[1].mul_(1.01)
    graph.replay()
    assert_same_bits(captured, run())
