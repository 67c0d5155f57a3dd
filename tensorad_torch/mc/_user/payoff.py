"""What users write their own payoffs with."""

import math
import operator
from collections.abc import Iterator
from typing import Any, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..._promotion import Numeric
from .errors import Untraceable
from .operators import Operators


class Payoff:
    """A contract, as PyTorch code about one path. Override the methods that it needs.

    They are traced once, and then run inside the simulation's kernel. Attributes that are numbers
    or tensors may change from call to call; tensors are differentiable, and broadcast to a batch of
    contracts. With several assets, those are the last axis of `spot`. Cash is discounted for you.
    """

    def start(self, spot: Tensor) -> Any:
        """The state at time 0: a tuple of all that the contract remembers."""
        return ()

    def step(self, state: Any, spot: Tensor, time: Tensor) -> tuple[Any, Tensor | float]:
        """On each date, the last one too: the new state, and the cash that is paid then."""
        return state, 0.0

    def finish(self, state: Any, spot: Tensor) -> Tensor | float:
        """The cash that is paid at maturity, after the last `step`."""
        return 0.0


class Schedule:
    """An attribute of a payoff that has one value for each date, on the last axis of `values`."""

    def __init__(self, values: Numeric) -> None:
        self.values = values

    def at(self, time: Tensor) -> Tensor:
        """The value on the date of `time`, which must be the argument of `step` itself."""
        read = getattr(time, "_read_schedule", None)
        if read is None:
            raise Untraceable(
                "Schedule.at() takes the `time` that mc.price or mc.cash_flows gives to step()"
            )
        value: Tensor = read(self.values)
        return value


class PerAsset(Operators):
    """An attribute of a payoff whose last axis is the assets. It computes as its `values` do."""

    def __init__(self, values: Numeric) -> None:
        self.values: Any = values

    def _call(self, name: str, *arguments: Any) -> Any:
        return getattr(operator, name)(*_unwrapped(arguments))

    def __iter__(self) -> Iterator[Any]:
        yield from self.values

    def __len__(self) -> int:
        return len(self.values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "values":
            raise AttributeError(name)
        return getattr(self.values, name)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return function(*_unwrapped(args), **_unwrapped(kwargs or {}))


def _unwrapped(arguments: Any) -> Any:
    return tree_map_only(PerAsset, lambda x: x.values, arguments)


def above(x: Tensor | float, level: Tensor | float, width: Tensor | float) -> Tensor:
    """`sigmoid((x - level) / width)`: a smooth `x > level`, whose derivatives are right."""
    if isinstance(width, float | int) and not 0 < width < math.inf:
        raise ValueError(f"mc.above: width must be finite and positive, but is {width:g}")
    is_tensor = hasattr(width, "__torch_function__")  # then a negative one gives NaN
    distance = (x - level) * (cast(Tensor, width).log().neg().exp() if is_tensor else 1 / width)
    return torch.sigmoid(
        torch.tensor(distance, dtype=torch.float64) if isinstance(distance, float) else distance
    )
