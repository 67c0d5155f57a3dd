"""Raw ops given bad arguments: an error that names them, or NaN, but never a crash."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

from .samples import Case
from .table import ROWS, every_row, is_real
from .tools import SMALL, assert_near, moved, poisoned_outputs

book_rows = pytest.mark.parametrize("row", [row for row in ROWS if "_bond_" in row.name], ids=str)


def named_arguments(row, case=SMALL, device="cpu"):
    values = row.raw_arguments(moved(row.sample(case), device))
    return {each.name: x for each, x in zip(row.op._schema.arguments, values, strict=True)}


def tensors(arguments):
    return [(name, x) for name, x in arguments.items() if isinstance(x, torch.Tensor)]


@every_row
def test_wrong_dtype(row, device):
    arguments = named_arguments(row, device=device)
    for name, x in tensors(arguments):
        with pytest.raises(TypeError, match=rf"{name} must be .*, but is float16"):
            row.op(**arguments | {name: x.half()})


@every_row
def test_mismatched_sizes(row, device):
    arguments = named_arguments(row, SMALL._replace(batch=(2,)), device)
    if sum(x.dim() > 0 for _, x in tensors(arguments)) == 1:  # a size needs another to differ from
        arguments["spot"] = arguments["spot"].expand(2)
    for name, x in tensors(arguments):
        if x.dim() == 0 or (name in ("t", "terms") and not row.function):
            continue  # these may have any length
        with pytest.raises(ValueError, match=r"has (size )?\d+"):
            row.op(**arguments | {name: torch.cat([x, x[..., :1], x], -1)})


@every_row
def test_option_out_of_range(row):
    arguments = named_arguments(row)
    for name, value in arguments.items():
        if isinstance(value, int) and name != "wanted":
            with pytest.raises(ValueError, match=rf"{name} must be from \d+ to \d+, but is -1"):
                row.op(**arguments | {name: -1})


@pytest.mark.cuda
@every_row
def test_mixed_devices(row):
    arguments = named_arguments(row, SMALL._replace(batch=(2,)), "cuda")
    for name, x in tensors(arguments):
        if x.dim() > 0:
            with pytest.raises(ValueError, match=rf"one device.*{name} is on cpu"):
                row.op(**arguments | {name: x.cpu()})


@pytest.mark.parametrize("row", [row for row in ROWS if "curve_zero_rate" in row.name], ids=str)
def test_curve_without_knots(row, device):
    arguments = named_arguments(row, device=device)
    empty = {name: x[:0] for name, x in tensors(arguments) if name.endswith(("knots", "rates"))}
    with pytest.raises(ValueError, match="knots, but has 0"):
        row.op(**arguments | empty)


BAD_INDICES = {
    "falling": ("slices", 2, 10**6),
    "level": ("slices", 1, 10**6),
    "negative": ("slices", 0, -5),
    "overrun": ("slices", -1, 2**62),
    "order-high": ("order", 0, 2**40),
    "order-negative": ("order", 0, -7),
}


@pytest.mark.sanitizer
@book_rows
@pytest.mark.parametrize(("name", "index", "value"), BAD_INDICES.values(), ids=BAD_INDICES)
def test_bad_indices(row, name, index, value, device):
    arguments = named_arguments(row, Case(70, flows=3), device)
    arguments[name][index] = value
    if device == "cpu":
        with pytest.raises(ValueError, match=rf"{name} must .*, but {name}\[\d+\] is"):
            row.op(**arguments)
    else:
        assert any(x.isnan().any() for x in tree_leaves(row.op(**arguments)) if is_real(x))


@pytest.mark.cuda
@pytest.mark.sanitizer
@book_rows
@pytest.mark.parametrize("index", [-7, 2**40, "repeated"])
def test_a_bond_that_no_index_names_keeps_nothing_from_old_memory(row, index):
    arguments = named_arguments(row, Case(70, flows=3), "cuda")
    order = arguments["order"].clone()
    order[0] = order[1] if index == "repeated" else index

    def where_bad():
        results = tree_leaves(row.op(**arguments | {"order": order}))
        return [x.isnan() if is_real(x) else x != 0 for x in results if x is not None]

    row.op(**arguments)  # which leaves good numbers where the next results will be
    found = where_bad()
    with poisoned_outputs():
        torch.testing.assert_close(found, where_bad())


@pytest.mark.cuda
@pytest.mark.sanitizer
@pytest.mark.parametrize("index", [-7, -(2**63), 2**30 - 2**62, 2**62])
def test_a_bad_index_spares_the_risk_of_other_slices(index):
    """Times the table's width, -2^63 wraps to bond 0's row, and 2^30 - 2^62 to beyond the table."""
    (row,) = (x for x in ROWS if x.name == "_bond_risk")
    arguments = named_arguments(row, Case(70, flows=3))
    expected, order = row.op(**arguments), arguments["order"]
    lane = (order.argmin().item() + 32) % 70  # in another slice than bond 0
    lost, spared = order[lane].item(), order[torch.arange(70) // 32 != lane // 32]
    order[lane] = index
    found = row.op(**moved(arguments, "cuda")).cpu()
    assert found[lost].isnan().all()
    assert_near(found[spared], expected[spared])


@book_rows
def test_repeated_bond(row):
    arguments = named_arguments(row)
    arguments["order"][0] = arguments["order"][1]
    with pytest.raises(ValueError, match="order must name each of 3 bonds once"):
        row.op(**arguments)
