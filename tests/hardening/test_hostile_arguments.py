"""Every op on seeded hostile arguments: an error or a right answer, and never a crash or a hang.

TENSORAD_FUZZ_ROUNDS makes the search longer.
"""

import math
import os
from random import Random

import pytest
import torch
from torch.utils._pytree import tree_leaves

import tensorad_torch as tad

from ..contract.samples import Case
from ..contract.table import INDEX_OPS, ROWS, every_function, is_real
from ..contract.tools import moved, poisoned_outputs
from ..tensor_ops import table
from ..tensor_ops.namesakes import plain
from ..tensor_ops.test_runtime import RAW_CALLS, raw_call
from ..test_mc_bermudan import exercise_arguments
from . import hostile

ROUNDS = int(os.environ.get("TENSORAD_FUZZ_ROUNDS", "40"))
PRICING = {row.name: row for row in ROWS}
CHANGES = [hostile.with_hostile_values] * 3 + [
    hostile.with_hostile_shape,
    hostile.with_repeated_memory,
]
REFUSALS = (ValueError, TypeError, IndexError, NotImplementedError)


def valid_call(name, random, device):
    if name in RAW_CALLS:
        return raw_call(name, device)
    op = getattr(torch.ops.tensorad, name).default
    if name in INDEX_OPS:
        spots, *market, payoff, is_call = exercise_arguments(random.choice([1, 3]), device)
        if name == "_mc_exercise":
            return op, [spots[..., :70], *market, payoff, is_call]
        later = spots[0, 0, :70], spots.new_ones(65)
        return op, [spots[..., :70], *market, *later, payoff, is_call, 2]
    row = PRICING[name]
    case = Case(random.choice([3, 35]), random.choice([(), (2,)]), random.randrange(4), 3, 3)
    dtype = random.choice([torch.float32, torch.float64])
    return op, list(row.raw_arguments(moved(row.sample(case), device, dtype)))


def changed(op, arguments, random):
    arguments = list(arguments)
    if random.random() < 0.2:
        arguments = hostile.with_one_size_changed(arguments, random)
    for i in random.choices(range(len(arguments)), k=random.randint(1, 3)):
        x, parameter = arguments[i], op._schema.arguments[i]
        if torch.is_tensor(x):
            is_left_out = "Optional" in str(parameter.type) and random.random() < 0.2
            arguments[i] = None if is_left_out else random.choice(CHANGES)(x, random)
        elif isinstance(x, str):  # a payoff's program
            words = x.split(" ")
            words[random.randrange(len(words))] = random.choice([*words, "-1", "999999", "", "x"])
            arguments[i] = " ".join(words) if arguments[0].is_cpu else x  # or each would compile
        elif isinstance(x, float):
            arguments[i] = random.choice(hostile.REALS)
        elif isinstance(x, int):
            largest = 5000 if parameter.name == "l" else 2**63 - 1  # l is a result's length
            arguments[i] = random.choice([-(2**63), -1, 0, 1, 2, 3, 7, 33, largest])
    return arguments


def outcome(op, arguments):
    try:
        return tree_leaves(op(*arguments))
    except REFUSALS as error:
        return type(error)


def mapped(function, arguments):
    return [function(x) if torch.is_tensor(x) else x for x in arguments]


@pytest.mark.sanitizer
@pytest.mark.parametrize("name", [*PRICING, *sorted(INDEX_OPS), *sorted(RAW_CALLS)])
def test_a_raw_op_reads_only_its_arguments_and_writes_all_its_results(name, device):
    """Its answer may not depend on the layout, or on what was in memory around the arguments."""
    random, answers = Random(name), 0
    op, valid = valid_call(name, random, device)
    for attempt in range(ROUNDS):
        if attempt % 10 == 9:
            op, valid = valid_call(name, random, device)
        arguments = changed(op, valid, random) if attempt else valid
        copies = mapped(lambda x: hostile.with_hostile_strides(x, random), arguments)
        found = outcome(op, arguments)
        with poisoned_outputs():
            again = outcome(op, copies)
        torch.testing.assert_close(
            *([x for x in each if torch.is_tensor(x)] for each in (arguments, copies)),
            rtol=0,
            atol=0,
            equal_nan=True,
        )
        # A GPU cannot refuse what only a tensor's values show. Surviving it is enough.
        if device != "cpu" and not isinstance(
            outcome(op, mapped(torch.Tensor.cpu, arguments)), list
        ):
            continue
        if not isinstance(found, list) or not isinstance(again, list):
            assert found is again, arguments
            continue
        answers += 1
        for x, y in zip(found, again, strict=True):
            if x is not None:
                assert_agree(x, y, (attempt, arguments), magnitude(arguments))
    assert answers > 0


def magnitude(arguments):
    """A sum of such numbers may cancel, and then its order matters."""
    reals = [x.double().abs().nan_to_num(0, 0) for x in arguments if is_real(x) and x.numel()]
    return max((x.max().item() for x in reals), default=1)


def assert_agree(actual, expected, context, least_scale=1, tolerance=None):
    assert actual.shape == expected.shape, context
    if not actual.is_floating_point():
        assert actual.equal(expected), context
        return
    finite = expected.isfinite()
    assert actual.isfinite().equal(finite), context
    if finite.any():
        scale = expected[finite].abs().max().double().clamp(min=max(least_scale, 1))
        error = (actual[finite].double() - expected[finite].double()).abs().max()
        assert error <= (tolerance or torch.finfo(actual.dtype).eps ** 0.5) * scale, context


@every_function
def test_a_finite_price_is_the_plain_formula_s(row, device):
    """The slips are moderate: at extremes the plain formulas cancel, or do not converge."""
    random, compared = Random(row.name), 0
    for _ in range(ROUNDS):
        arguments = row.sample(Case(3, (), random.randrange(row.variants), 3, 3))
        # They also lack the rule for a barrier that is crossed at the start.
        fixed = ("spot", "barrier") if "barrier" in arguments else ()
        name = random.choice([k for k, x in arguments.items() if is_real(x) and k not in fixed])
        factor = random.choice([math.nan, math.inf, -math.inf, 0, -1, 0.5])
        arguments[name] = x = arguments[name].clone()
        x.view(-1)[random.randrange(x.numel())] *= factor
        try:
            found = row.call(**moved(arguments, device))
            expected = row.expected(**arguments)
        except (*REFUSALS, torch.linalg.LinAlgError):
            continue
        for ours, theirs in zip(found, expected, strict=True):
            both = ours.cpu().isfinite() & theirs.isfinite()
            compared += int(both.sum())
            assert_agree(ours.cpu()[both], theirs[both], (name, factor, arguments), tolerance=1e-6)
    assert compared > 0


@table.every_row
def test_a_tensor_op_follows_its_namesake(row, device):
    random = Random(row.name)
    for attempt in range(ROUNDS // 4):
        tensors = row.tensors([random.choice([1, 2, 3, 8, 17, 33]) for _ in range(2)])
        i = random.choice([i for i, x in enumerate(tensors) if x.is_floating_point()] or [None])
        if i is not None:
            change = random.choice([hostile.with_hostile_values, hostile.with_repeated_memory])
            tensors[i] = change(tensors[i], random)
        copies = [hostile.with_hostile_strides(x.to(device), random) for x in tensors]
        try:
            expected = tree_leaves(row.call(plain, *tensors))
        except (RuntimeError, ValueError):
            outcome(row.call, [tad.ops, *copies])
            continue
        for ours, theirs in zip(tree_leaves(row.call(tad.ops, *copies)), expected, strict=True):
            both = ours.cpu().isfinite() & theirs.isfinite()
            assert_agree(ours.cpu()[both], theirs[both], (attempt, tensors), magnitude(tensors))
