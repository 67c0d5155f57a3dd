"""The loops that only some calls take, against the plain estimators on the same draws.

The contract's rows ask for every derivative, or have few paths, and so pass most of these by.
"""

import pytest
import torch

from . import mc_references
from .contract.samples import uniform
from .contract.table import FUNCTIONS, bind
from .contract.tools import assert_near, moved, values_and_gradients

ROWS = {row.name: row for row in FUNCTIONS}
COMMON = {"seed": torch.tensor(7), "is_call": 1, "style": 0, "parts": 1, "allow_biased_greeks": 0}


def assert_matches(name, arguments, wanted, device, dtype):
    row, arguments = ROWS[name], moved(moved(COMMON | arguments, dtype=dtype))
    expected = values_and_gradients(*bind(row.expected, arguments, wanted))
    function, values = bind(row.call, moved(arguments, device, dtype), wanted)
    tolerance = 1e-10 if dtype is torch.float64 else 5e-5
    assert_near(values_and_gradients(function, values), expected, tolerance)
    assert_near(function(*values), expected[:1], tolerance)


def market(steps, *assets):
    return {
        "spot": uniform(95, 105, *assets),
        "rate": uniform(0.01, 0.05),
        "dividend": uniform(0, 0.02, *assets),
        "maturity": uniform(0.8, 1.2),
        "strike": uniform(90, 100, 2),
        "dates": steps,
        "steps": steps,
    }


@pytest.mark.sanitizer
@pytest.mark.parametrize("is_even", [True, False], ids=["even", "uneven"])
@pytest.mark.parametrize(
    ("steps", "times", "spots", "more"),
    [
        (1, 1, 1, {}),
        (6, 3, 5, {"antithetic": 1}),
        (7, 30, 9, {"payoff": mc_references.DIGITAL}),  # steps skip rows
        (25, 4, 47, {"is_call": 0, "parts": 3, "part": torch.tensor([2, 0])}),
        (13, 2, 48, {}),  # too wide for shared memory
        (14, 5, 12, {"interest": torch.linspace(0.01, 0.04, 14, dtype=torch.float64)}),
    ],
)
def test_local_vol_on_the_last_spot(steps, times, spots, more, is_even, device, dtype):
    gaps = torch.ones(spots, dtype=torch.float64) if is_even else uniform(0.3, 1.7, spots)
    surface = {
        "surface_times": uniform(0.5, 1.5, times).cumsum(0) / (times + 1),
        "surface_spots": 80 * torch.exp(0.4 * gaps.cumsum(0) / spots),
        "vols": uniform(0.15, 0.3, times, 1) + uniform(0, 0.3 / (spots + 3), times, spots),
    }
    arguments = market(steps) | surface | {"paths": 202, "antithetic": 0, "payoff": 0} | more
    wanted = ["vols", "spot", "strike", *(() if "interest" in more else ("rate", "dividend"))]
    assert_matches("_mc_local_vol_price", arguments, wanted, device, dtype)
    assert_matches("_mc_local_vol_price", arguments, ["spot"], device, dtype)


@pytest.mark.sanitizer
@pytest.mark.parametrize(
    ("assets", "more"),
    [
        (2, {"payoff": mc_references.WORST}),
        (3, {"is_call": 0}),
        (4, {"parts": 2, "part": torch.tensor(1)}),
        (5, {}),
        (6, {"payoff": mc_references.BEST}),
        (7, {"antithetic": 1}),
    ],
)
def test_runs_of_paths_on_several_assets(assets, more, device, dtype):
    arguments = market(1, assets) | {"loadings": uniform(0.1, 0.3, assets, assets) / assets**0.5}
    arguments |= {"paths": 300_002, "antithetic": 0, "payoff": mc_references.BASKET} | more
    if arguments["payoff"] == mc_references.BASKET:
        arguments["weights"] = uniform(0.5, 1.5, assets) / assets
    assert_matches("_mc_multi_gbm_price", arguments, None, device, dtype)


@pytest.mark.parametrize("payoff", [mc_references.EUROPEAN, mc_references.DIGITAL])
def test_one_step_of_gbm(payoff, device, dtype):
    own = {"vol": uniform(0.2, 0.3), "paths": 999, "antithetic": 0, "payoff": payoff}
    assert_matches("_mc_gbm_price", market(1) | own, None, device, dtype)


@pytest.mark.sanitizer
@pytest.mark.parametrize("paths", [3, 49, 1000])
def test_parts_of_an_asian(paths, device, dtype):
    own = {"vol": uniform(0.2, 0.3), "paths": paths, "antithetic": 0, "strike": uniform(60, 70, 2)}
    own |= {"payoff": mc_references.ARITHMETIC, "parts": 3, "part": torch.tensor([2, 0])}
    assert_matches("_mc_gbm_price", market(8) | own, None, device, dtype)
