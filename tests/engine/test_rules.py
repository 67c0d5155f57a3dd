"""Every gradient rule of the engine against torch.autograd over native ops."""

from functools import partial

import pytest

from tensorad_torch import engine

from ..contract.table import FUNCTIONS
from .cases import CASES, PRICING_RULES
from .tapes import assert_same_derivatives, derivatives, to_engine


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_pytorch(case, device):
    assert_same_derivatives(*case.make(device), case.order, device)


def test_every_rule_has_a_case(device):
    applied = set()
    for case in CASES:
        ours, _, values = case.make(device)
        run = partial(derivatives, ours, [to_engine(x, device) for x in values], case.order)
        applied |= engine.rules_applied_by(run)
    listed = {rule.name for rule in engine.rules()}
    assert listed - applied == ({"transfer"} if device == "cpu" else set())


def test_the_registry_has_the_built_in_pricing_ops_and_74_functions():
    built_in = {row.name: row.order for row in FUNCTIONS if "user" not in row.name}
    built_in["_mc_heston_price"] = 2  # by some arguments
    orders = {rule.name: rule.order for rule in engine.rules()}
    assert built_in.items() <= orders.items()
    assert len([x for x in orders if not x.endswith(("_backward", "_tangent"))]) >= 74


@pytest.mark.parametrize(
    "case", [x for x in CASES if x.name.removesuffix("-1") in PRICING_RULES], ids=str
)
def test_one_order_more_raises(case, device):
    ours, _, values = case.make(device)
    with pytest.raises(NotImplementedError, match="derivatives go to order"):
        derivatives(ours, [to_engine(x, device) for x in values], case.order + 1)
