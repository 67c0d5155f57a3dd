"""Models and payoffs. Their parameters broadcast to a batch of contracts."""

from dataclasses import dataclass
from typing import ClassVar

from .. import _checks as checks
from .._curve import Curve
from .._promotion import Numeric

IS_CALL = {"call": 1, "put": 0}
AVERAGES = {"arithmetic": 0, "geometric": 1}


class _Parameters:
    _rules: ClassVar[dict[str, checks.Rule]]

    def __post_init__(self) -> None:
        label = self._label
        for name, rule in self._rules.items():
            checks.check_unless_tensor(label, name, getattr(self, name), rule)

    @property
    def _label(self) -> str:
        return f"mc.{type(self).__name__}"

    def _validate(self) -> None:
        for name, rule in self._rules.items():
            checks.check_values(self._label, name, getattr(self, name), rule)


@dataclass(eq=False)
class GBM(_Parameters):
    """Geometric Brownian motion with a continuous rate and dividend yield."""

    spot: Numeric
    rate: Numeric
    vol: Numeric
    dividend: Numeric = 0.0

    _rules: ClassVar = {
        "spot": checks.NON_NEGATIVE,
        "rate": checks.FINITE,
        "vol": checks.NON_NEGATIVE,
        "dividend": checks.FINITE,
    }

    def __post_init__(self) -> None:
        rate: object = self.rate
        if isinstance(rate, Curve):
            raise NotImplementedError("mc.GBM: rate must be a number or a tensor, not a Curve")
        super().__post_init__()


@dataclass(eq=False)
class _Struck(_Parameters):
    strike: Numeric
    kind: str = "call"

    _rules: ClassVar = {"strike": checks.NON_NEGATIVE}

    def __post_init__(self) -> None:
        checks.choose(self._label, "kind", self.kind, IS_CALL)
        super().__post_init__()


@dataclass(eq=False)
class European(_Struck):
    """A `"call"` or `"put"` on the spot at maturity."""


@dataclass(eq=False)
class Asian(_Struck):
    """A `"call"` or `"put"` on the average of the spot at each step's end; time 0 is no fixing."""

    average: str = "arithmetic"

    def __post_init__(self) -> None:
        checks.choose(self._label, "average", self.average, AVERAGES)
        super().__post_init__()
