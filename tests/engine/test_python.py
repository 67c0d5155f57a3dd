"""The engine's tensors as Python objects: identity, operators, and conversions of numbers."""

import copy
import operator

import numpy as np
import pytest
import torch

from tensorad_torch import engine

from .test_tape import leaf


def test_a_tensor_is_one_object():
    layer = engine.nn.Linear(2, 2)
    state = {x: None for _ in range(3) for x in layer.parameters()}
    assert len(state) == 2
    assert layer.weight in state


def test_an_object_that_has_gone_is_not_mistaken_for_another():
    layer = engine.nn.Linear(2, 3)
    for _ in range(100):
        assert layer.weight.shape == (3, 2)
        other = engine.zeros(5)  # it may take that object's place
        assert (layer.weight.shape, other.shape) == ((3, 2), (5,))


@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "ipow"])
def test_a_recorded_assignment_reaches_every_name(name):
    def gradient(w):
        before = 1.5 * w
        after = getattr(operator, name)(before, w * w)
        assert after is before
        before.sum().backward()
        return w.grad.tolist()

    w = torch.tensor([1.0, 2.0], dtype=torch.float64, requires_grad=True)
    assert gradient(leaf(1, 2)) == pytest.approx(gradient(w), rel=1e-14)


def test_an_assignment_that_cannot_be_recorded_raises():
    w, rows, array = leaf(1, 2), engine.zeros((2, 2)), np.zeros(2)
    for target in (rows[0], engine.from_dlpack(array), w):
        with pytest.raises(NotImplementedError, match="in place"):
            target += w
    with pytest.raises(ValueError, match="shape"):
        operator.iadd(engine.zeros(2), rows * w)
    assert operator.iadd(engine.zeros(2, dtype="float32"), w).dtype == "float32"


def test_plain_assignments_write_in_place():
    layer, flags = engine.nn.Linear(2, 2), engine.tensor([False, True, True])
    with engine.no_grad():
        layer.bias -= 3
        layer.bias **= 2
    flags[:1] |= True
    flags[1:] &= flags[:2] != flags[1:]
    assert (layer.bias.tolist(), flags.tolist()) == ([9, 9], [True, False, False])
    with pytest.raises(NotImplementedError, match="cannot be replaced"):
        layer.bias = engine.zeros(2)


@pytest.mark.parametrize("other", [np.ones(1), torch.ones(1), [1], 2**53 + 1])
def test_equality_never_falls_back_on_identity(other):
    x = engine.ones(1)
    for compare in (operator.eq, operator.ne):
        with pytest.raises(TypeError, match=r"convert it with engine\.tensor"):
            compare(x, other)
    assert x not in (None, "text")


@pytest.mark.parametrize(
    "call",
    [
        lambda number: engine.add(engine.ones(1), 1, alpha=number),
        lambda number: engine.full(1, number),
        lambda number: engine.normal(1, number),
        lambda number: engine.stencil1d(engine.ones(3), [number] * 3),
    ],
)
def test_a_tensor_with_a_gradient_is_no_number(call):
    assert call(engine.tensor(2.0)).dtype == "float64"
    for library in (engine, torch):
        with pytest.raises(TypeError):
            call(library.tensor(2.0, requires_grad=True))


@pytest.mark.parametrize(
    "call",
    [
        lambda: engine.tensor([2**40 + 7], "int32"),
        lambda: engine.tensor([np.nan], "int64"),
        lambda: engine.tensor([1e30], "int64"),
        lambda: engine.zeros(1, dtype="int32").copy_(2**32 + 5),
        lambda: engine.zeros(1, dtype="int32") + 2**32,
        lambda: engine.full(1, 2**53 + 1, dtype="int64"),
        lambda: engine.tensor([True]) - engine.tensor([True]),
    ],
)
def test_an_integer_that_would_change_is_refused(call):
    with pytest.raises((ValueError, TypeError), match=r"cannot|incompatible"):
        call()


def test_formats_and_copies():
    x = leaf(0.126)
    x.backward()
    twin = copy.deepcopy({"x": x})["x"]
    x.detach().copy_(5)
    assert (f"{twin:.2f}", twin.grad.item(), f"{twin}") == ("0.13", 1, repr(twin))
    assert not engine.from_dlpack(torch.ones(1, requires_grad=True)).requires_grad
