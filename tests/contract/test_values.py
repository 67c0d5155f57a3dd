"""Every op against its reference, over sizes, layouts and special values."""

import functools

import numpy as np
import pytest
import torch

from ..tensor_ops.table import raw_calls
from .samples import Case
from .table import INDEX_OPS, ROWS, bind, every_function, every_row, is_real
from .tools import (
    MEDIUM,
    SMALL,
    assert_near,
    assert_same_bits,
    error,
    moved,
    poisoned_outputs,
    values_and_gradients,
)

EPSILON = torch.finfo(torch.float32).eps
FLOAT64_TOLERANCE = 2e-11

# Small, and between them they reach every kernel, second-stage reduction and pass over bins.
SANITIZED = [
    Case(7, (2,), 0),
    Case(33, (), 3, knots=33),
    Case(1025, (), 1, flows=4),
    Case(40, knots=28, flows=23),
]
# Either side of a packet, a warp, a block, a block of packets and a sorting window.
WIDTHS = [1, 3, 4, 5, 7, 31, 32, 33, 111, 127, 128, 129, 511, 512, 513, 3584, 8191, 8193]
CASES = [
    *(Case(size, variant=i % 4) for i, size in enumerate(WIDTHS)),
    *(Case(9, (2, 3), variant) for variant in range(4)),
    *(Case(7, (), i % 4, knots=knots) for i, knots in enumerate([1, 1, 2, 15, 16, 29, 32, 111])),
    Case(2, variant=1, knots=3584, flows=1),
    Case(2, flows=3584),
    Case(2, (70_000,), knots=2, flows=1),
    Case(70_000, flows=2),
]


# Equal elements would not be valid.
NOT_CONSTANT = {"knots", "tenors", "times", "surface_times", "surface_spots", "correlation"}


def cases():
    for row in ROWS:
        extra = [Case(70, (2,), variant, flows=7) for variant in range(4, row.variants)]
        for case in dict.fromkeys(SANITIZED + CASES + extra):
            if case.size <= row.largest:
                marks = [pytest.mark.sanitizer] * (case in SANITIZED + extra)
                yield pytest.param(row, case, id=f"{row}-{case}", marks=marks)


def rounded(arguments, scale=1.0):
    """Values that float32 holds exactly, so that both dtypes have the same true answer."""
    scaled = {name: x * scale if is_real(x) else x for name, x in arguments.items()}
    return moved(moved(scaled, dtype=torch.float32))


def pytorch_errors(row, arguments):
    own = row.expected(**moved(arguments, dtype=torch.float32))
    return np.array([error(*pair) for pair in zip(own, row.expected(**arguments), strict=True)])


def test_every_registered_op_has_a_row():
    names = torch._C._dispatch_get_all_op_names()
    registered = {name.partition("::")[2] for name in names if name.startswith("tensorad::")}
    assert registered == {row.name for row in ROWS} | INDEX_OPS | set(raw_calls())


@pytest.mark.parametrize(("row", "case"), list(cases()))
def test_matches_reference(row, case, device):
    arguments = rounded(row.sample(case))
    expected = row.expected(**arguments)
    with poisoned_outputs():
        double = row.call(**moved(arguments, device))
        single = row.call(**moved(arguments, device, torch.float32))
    assert_near(double, expected, FLOAT64_TOLERANCE)

    assert all(x.dtype == torch.float32 for x in single)
    errors = np.array([error(*pair) for pair in zip(single, expected, strict=True)])
    excess = (errors - row.floor * EPSILON) / (3 if row.function else 2)
    # When a few elements set the error, PyTorch's own is luck. So take its worst over the sample
    # and seven close neighbours, which round differently but are as hard.
    own = np.zeros_like(errors)
    for neighbour in range(8):
        if (excess <= own).all():
            break
        own = np.maximum(own, pytorch_errors(row, rounded(arguments, 1 + 1e-4 * neighbour)))
    assert (own < 0.1).all(), "the reference itself is broken in float32"
    assert (excess <= own).all(), f"errors {errors} against PyTorch's {own}"


@every_row
def test_repeats_bit_for_bit_and_leaves_inputs_alone(row, device, dtype):
    arguments = moved(row.sample(Case(min(20_000, row.largest // 8))), device, dtype)
    function, values = bind(row.call, arguments)
    before = [x.clone() for x in values]
    first, second = (values_and_gradients(function, values, row.order > 0) for _ in range(2))
    assert_same_bits(second, first)
    assert_same_bits(list(values), before)


def transposed(x):
    reverse = list(range(x.dim()))[::-1]
    return x.permute(reverse).contiguous().permute(reverse)


def stepped(x):
    return torch.stack([x, torch.zeros_like(x), torch.zeros_like(x)], -1)[..., 0]


def misaligned(offset, x):
    return torch.cat([x.new_zeros(offset), x.flatten()])[offset:].view(x.shape)


LAYOUTS = {"transposed": transposed, "stepped": stepped} | {
    f"offset{offset}": functools.partial(misaligned, offset) for offset in range(1, 8)
}


@pytest.mark.sanitizer
@every_row
def test_layout_does_not_change_the_bits(row, device, dtype):
    arguments = moved(row.sample(Case(min(37, row.largest // 8), (2, 3))), device, dtype)
    expected = row.call(**arguments)
    for name, layout in LAYOUTS.items():
        laid_out = {
            k: layout(x) if isinstance(x, torch.Tensor) else x for k, x in arguments.items()
        }
        torch.testing.assert_close(row.call(**laid_out), expected, rtol=0, atol=0, msg=name)


@every_row
def test_expanded_arguments(row, device):
    arguments = moved(row.sample(Case(7, (3,))), device)
    for name, x in arguments.items():
        if not is_real(x) or x.dim() == 0 or name in NOT_CONSTANT:
            continue
        for dim in {0, -1}:
            expanded = x.narrow(dim, 0, 1).expand(x.shape)
            actual = row.call(**arguments | {name: expanded})
            expected = row.call(**arguments | {name: expanded.contiguous()})
            torch.testing.assert_close(actual, expected, rtol=1e-13, atol=0, equal_nan=True)
            assert all(x.isfinite().any() for x in actual), name


@pytest.mark.sanitizer
@every_row
@pytest.mark.parametrize("case", [Case(0), Case(0, (2,)), Case(3, (0,))], ids=str)
def test_empty(row, case, device):
    arguments = row.sample(case._replace(size=max(case.size, row.smallest)))
    with poisoned_outputs():
        actual = row.call(**moved(arguments, device))
    assert_near(actual, row.expected(**arguments))


@every_function
def test_scalars_broadcast_and_may_stay_on_the_host(row, device):
    arguments = row.sample(Case(7))
    scalars = {"spread", "accrued", "stub", "face", "holdings", "vol", "strike"} & set(arguments)
    arguments |= {name: arguments[name].flatten()[0].clone() for name in scalars}
    placed = moved(arguments, device) | {name: arguments[name] for name in scalars}
    actual = values_and_gradients(*bind(row.call, placed))
    assert_near(actual, values_and_gradients(*bind(row.expected, arguments)))


@pytest.mark.sanitizer
@every_function
@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -torch.inf])
def test_a_bad_value_stays_in_its_own_scenario(row, bad, device):
    arguments = moved(row.sample(SMALL), device)
    good = row.call(**arguments)
    for name, x in arguments.items():
        if not is_real(x):
            continue
        results = row.call(**arguments | {name: torch.stack([x, torch.full_like(x, bad), x])})
        for result, expected in zip(results, good, strict=True):
            assert_near(result[::2], torch.stack([expected, expected]), 1e-14)
        if bad != bad:
            assert results[0][1].isnan().all(), name


@every_function
def test_reference_and_op_depend_on_every_real_argument(row):
    """Guards the harness: a sample with a zero gradient would let a silent zero pass."""
    function, values = bind(row.call, row.sample(MEDIUM._replace(size=7)))
    assert all(x.abs().max() > 0 for x in values_and_gradients(function, values))
