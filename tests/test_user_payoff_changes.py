"""When a payoff is traced again."""

import enum
import sys
import types
from typing import NamedTuple

import numpy as np
import pytest

from tensorad_torch import mc

from . import user_payoffs as own
from .books import assert_close, f64
from .test_mc_integration import compiled
from .test_user_payoff_tracing import Written, price, stepped, with_methods


@pytest.fixture
def traces(monkeypatch):
    """Holds an entry for each trace."""
    calls, trace = [], mc._user.plans.trace
    monkeypatch.setattr(mc._user.plans, "trace", lambda *x: calls.append(x) or trace(*x))
    return calls


def test_new_values_are_not_traced_again(traces):
    class Note(own.Cliquet):
        pass

    for floor, cap in [(0, f64(0.1)), (-0.1, f64(0.2)), (np.float32(-1), f64([0.1, 0.3]))]:
        assert_close(price(Note(floor, cap)).flatten()[0], stepped(Note(floor, cap.flatten()[0])))
    assert len(traces) == 1


def test_a_number_that_python_needs_is_traced_by_value(traces):
    def cash(spot, p):
        return spot**p.n + p.k if p.n > 1 else spot

    for n, k in [(1, 0.5), (2, 0.5), (2, 0.7), (1, 0.1)]:
        assert_close(price(Written(cash, n=n, k=k)), stepped(Written(cash, n=n, k=k)))
    assert len(traces) == 3


SCALE, SIZES, SETTINGS = 1.0, [1.0], types.ModuleType("settings")
SETTINGS.size = 1.0


def scaled(x):
    return x * SCALE


@pytest.mark.parametrize(
    "what", ["global", "closure", "class", "module", "list", "tensor", "method", "helper"]
)
def test_a_change_outside_the_payoff_is_seen(what, monkeypatch):
    size, tensor = 1.0, f64(1.0)

    class Base(mc.Payoff):
        notional = 1.0

        def finish(self, state, spot):
            return scaled(spot) * self.notional * size * SETTINGS.size

    class Note(Base):
        def finish(self, state, spot):
            return super().finish(state, spot)

    class Mutable(mc.Payoff):
        def finish(self, state, spot):
            return spot * SIZES[0] * tensor

    payoff = Mutable() if what in ("list", "tensor") else Note()
    SIZES[0] = 1.0
    before = price(payoff)
    match what:
        case "global":
            monkeypatch.setitem(globals(), "SCALE", 2.0)
        case "helper":
            monkeypatch.setitem(globals(), "scaled", lambda x: 2 * x)
        case "closure":
            size = 2.0
        case "class":
            Note.notional = 2.0
        case "module":
            monkeypatch.setattr(SETTINGS, "size", 2.0)
        case "list":
            SIZES[0] = 2.0
        case "tensor":
            tensor.mul_(2)
        case "method":
            Base.finish = lambda self, state, spot: 2 * spot
    assert_close(price(payoff), 2 * before)


class Side(enum.Enum):
    LONG = 1
    DOUBLE = 2

    def size(self):
        return SCALE


class Terms(NamedTuple):
    unit: float

    def size(self):
        return self.unit * SCALE


class Table:
    def __getitem__(self, key):
        return SCALE


class Made:
    def __init__(self):
        self.size = SCALE


SIDE, TERMS, COUNT = Side.LONG, Terms(1.0), np.int64(1)


def imported(spot, p):
    import own_settings

    return spot * own_settings.size


def value_of(payoff):
    return mc.price(mc.GBM(f64(1.0), 0.0, 0.2), payoff, 1.0, paths=64, steps=2, seed=1).value


@pytest.mark.parametrize("mode", [lambda x: x, compiled], ids=["eager", "compiled"])
@pytest.mark.parametrize(
    ("cash", "name", "value"),
    [
        (lambda s, p: s * p.side.size(), "SCALE", 2.0),
        (lambda s, p: s * SIDE.size(), "SCALE", 2.0),
        (lambda s, p: s * TERMS.size(), "SCALE", 2.0),
        (lambda s, p: s * p.table[0], "SCALE", 2.0),
        (lambda s, p: s * Made().size, "SCALE", 2.0),
        (lambda s, p: s * SIDE.value, "SIDE", Side.DOUBLE),
        (lambda s, p: scaled(s), "scaled", lambda x: 2 * x),
    ],
)
def test_a_global_is_followed_through_other_code(cash, name, value, mode, monkeypatch):
    payoff, function = Written(cash, side=Side.LONG, table=Table()), mode(value_of)
    before = function(payoff)
    monkeypatch.setitem(globals(), name, value)
    assert_close(function(payoff), 2 * before)


@pytest.mark.parametrize("mode", [lambda x: x, compiled], ids=["eager", "compiled"])
@pytest.mark.parametrize("name", ["scale", "finish"])
def test_a_member_that_a_class_gains_is_seen(name, mode):
    payoff = with_methods(step=lambda p, state, s, t: (state, getattr(p, "scale", 1.0)))
    function = mode(value_of)
    assert_close(function(payoff), 2.0)
    setattr(type(payoff), name, 2.0 if name == "scale" else lambda p, state, s: 2.0)
    assert_close(function(payoff), 4.0)


@pytest.mark.parametrize(
    "cash",
    [
        imported,
        lambda s, p: s * scaled.size,
        lambda s, p: s * p.get("size"),
        lambda s, p: s * COUNT,
    ],
)
def test_other_holders_are_followed(cash, monkeypatch):
    module, table = types.ModuleType("own_settings"), {}
    monkeypatch.setitem(sys.modules, "own_settings", module)
    payoff, found = Written(cash, get=table.get), []
    for size in (1, 2):
        module.size = scaled.size = table["size"] = size
        monkeypatch.setitem(globals(), "COUNT", np.int64(size))
        found.append(value_of(payoff))
    assert_close(found[1], 2 * found[0])


@pytest.mark.parametrize(
    ("cash", "message"),
    [
        (lambda s, p: s * COUNT, "reads COUNT from outside itself"),
        (lambda s, p: s * getattr(p, f"c{p.n}", 0.0), "names that it computes"),
    ],
)
def test_what_compile_cannot_follow_is_refused(cash, message):
    with pytest.raises(Exception, match=message):
        compiled(value_of)(Written(cash, n=1, c1=1.0))


def test_a_global_may_have_the_name_of_an_attribute(traces):
    payoff = Written(lambda s, p: s * p.SIZES * p.terms.unit, SIZES=2.0, terms=TERMS)
    assert_close(compiled(value_of)(payoff), value_of(payoff))
    count = len(traces)
    value_of(payoff)
    assert len(traces) == count
