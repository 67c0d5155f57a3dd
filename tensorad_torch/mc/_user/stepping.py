"""A user's payoff, run by PyTorch itself on paths that are stored."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from . import attributes
from .payoff import Payoff


def cash_flows(payoff: Payoff, spot: Tensor, times: Tensor) -> Tensor:
    """What one contract pays on each date of each path, as `[paths, dates]`, without discounting.

    `spot` is that of `simulate`, and `times` has the dates, without time 0. The methods run
    eagerly, under vmap, so this suits debugging and hedging studies; `price` is far quicker.
    """
    if spot.dim() not in (2, 3) or spot.shape[1] < 2 or times.shape != (spot.shape[1] - 1,):
        raise ValueError(
            "mc.cash_flows: spot must be [paths, dates + 1] or [paths, dates + 1, assets], and "
            f"times [dates], but they are {list(spot.shape)} and {list(times.shape)}"
        )
    layout, leaves = attributes.take_apart(payoff)
    contract = attributes.Copy(layout, [_as_used(x, spot) for x in leaves]).whole

    def one_path(path: Tensor) -> Tensor:
        state, cash = contract.start(path[0]), []
        for date, time in enumerate(times.to(path)):
            time._read_schedule = lambda values, date=date: values[date]
            state, paid = contract.step(state, path[date + 1], time)
            cash.append((path.new_zeros(()) + paid).reshape(()))
        cash[-1] = (cash[-1] + contract.finish(state, path[-1])).reshape(())
        return torch.stack(cash)

    flows: Tensor = torch.vmap(one_path)(spot)
    return flows


def _as_used(leaf: attributes.Leaf, spot: Tensor) -> Any:
    if leaf.kind == attributes.NUMBER:
        return leaf.value
    value = leaf.value if isinstance(leaf.value, Tensor) else torch.tensor(np.asarray(leaf.value))
    value = value.to(spot.device, torch.bool if leaf.is_flag else spot.dtype)
    if value.dim() != leaf.core_rank():
        raise ValueError(
            f"mc.cash_flows: it takes one contract, but {leaf.name} has shape {list(value.shape)}"
        )
    return value
