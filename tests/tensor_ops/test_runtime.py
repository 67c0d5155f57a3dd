"""The compiler, autocast, threads, streams and graphs."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.fx.experimental import _config as shape_config
from torch.utils.checkpoint import checkpoint

import tensorad_torch as tad

from ..contract.tools import assert_same_bits, values_and_gradients
from ..streams import assert_replays_without_synchronising
from .namesakes import plain
from .table import evaluate, every_differentiable_row, every_row, raw_calls

RAW_CALLS = raw_calls()
every_raw_op = pytest.mark.parametrize("name", sorted(RAW_CALLS))


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True, **options)


def raw_call(name, device):
    op, arguments = RAW_CALLS[name]
    return op, [x.detach().to(device, copy=True) if torch.is_tensor(x) else x for x in arguments]


@every_raw_op
def test_opcheck(name, device):
    op, arguments = raw_call(name, device)
    for x in arguments:
        if torch.is_tensor(x) and x.is_floating_point():
            x.requires_grad_()
    assert set(torch.library.opcheck(op, tuple(arguments)).values()) == {"SUCCESS"}


@pytest.mark.sanitizer
@every_raw_op
def test_a_raw_op_refuses_or_survives_any_one_bad_argument(name, device):
    op, arguments = raw_call(name, device)
    refusals = 0
    for i, x in enumerate(arguments):
        if torch.is_tensor(x):
            shapes = [(), (0,), (7,), (2, 1, 1), (4, 9), [1] * 9]
            others = [None, x.int(), x.half(), x * 99, *(x.new_ones(shape) for shape in shapes)]
        elif op._schema.arguments[i].name == "l":  # a result's length, which is only allocated
            others = [-1, 0, 1, 5000]
        else:
            others = [-1, 0, 5, 2**40] if x is not None else [torch.ones(11, device=device)]
        for other in others:
            try:
                op(*arguments[:i], other, *arguments[i + 1 :])
            except (ValueError, TypeError, IndexError) as error:
                assert "ops." in str(error)  # noqa: PT017
                refusals += 1
            except RuntimeError:
                assert other is None  # the dispatcher's own refusal
    assert refusals > 0


@every_row
@torch._dynamo.config.patch(error_on_recompile=True)
@shape_config.patch(use_duck_shape=False)
def test_compiles_to_one_graph_for_three_sizes(row, device):
    function = compiled(lambda *x: row.call(tad.ops, *x), dynamic=True)
    traced = row._replace(call=lambda _, *x: function(*x))
    for size in [(5, 7), (6, 70), (33, 9)]:
        tensors = row.tensors(size, device)
        torch.testing.assert_close(evaluate(traced, None, tensors), evaluate(row, tad.ops, tensors))


@every_row
def test_traces_with_fixed_sizes(row):
    torch.compiler.reset()
    function = torch.compile(
        lambda *x: row.call(tad.ops, *x), backend="eager", fullgraph=True, dynamic=False
    )
    tensors = row.tensors((5, 7))
    torch.testing.assert_close(function(*tensors), row.call(plain, *tensors))


@pytest.mark.parametrize("kind", [torch.float16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("number", [float, int, np.float64], ids=lambda x: x.__name__)
@torch._dynamo.config.patch(recompile_limit=3)
def test_a_number_that_varies_does_not_compile_again(number, kind, device):
    def scaled(library, x, c):
        return library.add(library.div(x, c), library.mul(x, x.shape[0]))

    function = compiled(lambda x, c: scaled(tad.ops, x, c))
    for size in range(2, 9):
        x, c = torch.randn(size, dtype=kind, device=device), number(7.1**size)
        torch.testing.assert_close(
            function(x, c), scaled(plain, x, c), rtol=2 * torch.finfo(kind).eps, atol=0
        )


@torch._dynamo.config.patch(recompile_limit=1)
def test_each_op_has_the_compilers_limit_to_itself():
    x = torch.rand(3)
    torch.compiler.reset()
    for name in ("exp", "log", "sum"):
        function = torch.compile(getattr(tad.ops, name), backend="aot_eager", fullgraph=True)
        torch.testing.assert_close(function(x), getattr(torch, name)(x))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "call",
    [
        lambda library, x: library.amax(x[x > 0]),
        lambda library, x: library.mse_loss(x, x[0]),
        lambda library, x: library.div(x, np.sqrt(4)),
        lambda library, x: library.mean(x, axis=1, keepdims=True),
    ],
    ids=["size from the data", "broadcast loss", "NumPy number", "NumPy spelling"],
)
def test_compiles_whole(call, device):
    x = torch.linspace(-1, 2, 12, device=device).view(3, 4)
    torch.testing.assert_close(compiled(lambda y: call(tad.ops, y))(x), call(plain, x))


@every_row
def test_export_and_inference_mode(row, device):
    class Model(torch.nn.Module):
        def forward(self, *x):
            return row.call(tad.ops, *x)

    program = torch.export.export(Model(), tuple(row.tensors((3, 5), device)))
    tensors = row.tensors((3, 5), device)
    with torch.inference_mode():
        torch.testing.assert_close(program.module()(*tensors), row.call(plain, *tensors))
        torch.testing.assert_close(Model()(*tensors), row.call(plain, *tensors))


@every_differentiable_row
def test_checkpointing(row, device):
    function, values = row.bind(tad.ops, row.tensors((3, 5), device))
    again = values_and_gradients(lambda *x: checkpoint(function, *x, use_reentrant=False), values)
    assert_same_bits(again, values_and_gradients(function, values))


@every_row
def test_autocast_gives_the_namesakes_dtypes(row, device):
    tensors = row.tensors((3, 5), device, torch.bfloat16)
    with torch.autocast(device, torch.bfloat16):
        ours, theirs = (evaluate(row, library, tensors)[0] for library in (tad.ops, plain))
    assert [x.dtype for x in ours] == [x.dtype for x in theirs]


@every_row
def test_thread_count_and_concurrent_callers_do_not_change_the_bits(row):
    tensors, threads = row.tensors((1100, 70), dtype=torch.float32), torch.get_num_threads()
    try:
        torch.set_num_threads(1)
        expected = evaluate(row, tad.ops, tensors)
        torch.set_num_threads(3)
        with ThreadPoolExecutor(3) as pool:
            assert_same_bits(
                list(pool.map(lambda _: evaluate(row, tad.ops, tensors), range(3))), [expected] * 3
            )
    finally:
        torch.set_num_threads(threads)


@pytest.mark.cuda
@every_row
def test_never_synchronises_and_replays_in_a_graph(row):
    """A capture is on a stream of its own, so a launch on any other would fail it."""
    tensors = row.tensors((1100, 70), "cuda", torch.float32)
    function, values = row.bind(tad.ops, tensors)
    assert_replays_without_synchronising(
        lambda: values_and_gradients(function, values, row.has_gradient), (values or tensors)[0]
    )


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["cumsum", "softmax"])
def test_rows_that_several_blocks_share_replay_in_a_graph(name):
    values = [torch.randn(3, 2**18, device="cuda")]
    assert_replays_without_synchronising(
        lambda: values_and_gradients(lambda x: (getattr(tad.ops, name)(x, 1),), values), values[0]
    )


@pytest.mark.cuda
def test_a_host_scalar_mixes_with_cuda_and_other_host_tensors_do_not():
    x, scale = torch.randn(5, device="cuda"), torch.tensor(3.0, requires_grad=True)
    y = tad.ops.mul(scale, x)
    torch.testing.assert_close(y, 3 * x)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), scale)[0], x.sum().cpu())
    with pytest.raises(ValueError, match="all tensors must be on one device"):
        tad.ops.mul(x, x.cpu())
