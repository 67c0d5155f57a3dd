"""The built-in payoffs. Each is a `"call"` or a `"put"`."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeAlias

from .. import _checks as checks
from .._promotion import Numeric
from ._parameters import Field, Parameters
from ._user.payoff import Payoff

# These mirror csrc/kernels/montecarlo/operands.h.
EUROPEAN, DIGITAL, _ARITHMETIC, _GEOMETRIC, _BARRIER, _FIXED, _FLOATING, BASKET, _BEST, _WORST = (
    range(10)
)
_IS_CALL = {"call": 1, "put": 0}
_AVERAGES = {"arithmetic": _ARITHMETIC, "geometric": _GEOMETRIC}
_STYLES = {"down-and-out": 0, "up-and-out": 1, "down-and-in": 2, "up-and-in": 3}
_MONITORING = {"continuous": 0, "discrete": 4}
_STRIKE = {"strike": Field(checks.NON_NEGATIVE)}


class Code(NamedTuple):
    """How the kernels know a payoff."""

    payoff: int
    is_call: int
    style: int = 0
    needs_dates: bool = False

    def is_unbounded(self) -> bool:
        """Whether the cash grows without bound with the spot."""
        is_capped = self.payoff == _BARRIER and self.style % 4 == _STYLES["up-and-out"]
        grows = bool(self.is_call) and self.payoff != DIGITAL and not is_capped
        return grows or self.payoff == _FLOATING


class _Payoff(Parameters):
    kind: str
    _fields: ClassVar = _STRIKE
    _number: ClassVar[int]

    def __post_init__(self) -> None:
        self._code()
        super().__post_init__()

    def _option(self, name: str, choices: dict[str, int]) -> int:
        return checks.choose(self._label, name, getattr(self, name), choices)

    def _code(self) -> Code:
        return Code(self._number, self._option("kind", _IS_CALL))


@dataclass(eq=False)
class European(_Payoff):
    """On the spot at maturity."""

    strike: Numeric
    kind: str = "call"
    _number: ClassVar = EUROPEAN


@dataclass(eq=False)
class Digital(_Payoff):
    """Pays 1 at maturity if the spot is then above the strike, or for a put below it."""

    strike: Numeric
    kind: str = "call"
    _number: ClassVar = DIGITAL


@dataclass(eq=False)
class Asian(_Payoff):
    """On the `"arithmetic"` or `"geometric"` average of the spots on the dates, without time 0."""

    strike: Numeric
    kind: str = "call"
    average: str = "arithmetic"

    def _code(self) -> Code:
        return Code(self._option("average", _AVERAGES), self._option("kind", _IS_CALL), 0, True)


@dataclass(eq=False)
class Barrier(_Payoff):
    """`style` is `"down-and-out"`, `"up-and-out"`, `"down-and-in"` or `"up-and-in"`.

    A knock-out's rebate is paid at the hit, and a knock-in's at maturity. `monitoring` is
    `"continuous"`, or `"discrete"` for time 0 and the dates alone.
    """

    strike: Numeric
    barrier: Numeric
    style: str
    kind: str = "call"
    rebate: Numeric = 0.0
    monitoring: str = "continuous"

    _fields: ClassVar = _STRIKE | {
        "barrier": Field(checks.POSITIVE),
        "rebate": Field(checks.FINITE),
    }

    def _code(self) -> Code:
        discrete = self._option("monitoring", _MONITORING)
        style = self._option("style", _STYLES) + discrete
        return Code(_BARRIER, self._option("kind", _IS_CALL), style, discrete != 0)


@dataclass(eq=False)
class Lookback(_Payoff):
    """A call is on the highest spot and a put on the lowest; time 0 counts.

    Without a strike, a call pays the last spot less the lowest, and a put the highest less
    the last.
    """

    strike: Numeric | None = None
    kind: str = "call"
    monitoring: str = "continuous"

    def _code(self) -> Code:
        discrete = self._option("monitoring", _MONITORING)
        payoff = _FLOATING if self.strike is None else _FIXED
        return Code(payoff, self._option("kind", _IS_CALL), discrete, discrete != 0)

    def _values(self) -> dict[str, object]:
        return {} if self.strike is None else {"strike": self.strike}


@dataclass(eq=False)
class Basket(_Payoff):
    """On the weighted sum of the assets at maturity. Weights and strike may be negative."""

    strike: Numeric
    weights: Numeric
    kind: str = "call"

    _fields: ClassVar = {"strike": Field(checks.FINITE), "weights": Field(checks.FINITE, 1)}
    _number: ClassVar = BASKET


@dataclass(eq=False)
class BestOf(_Payoff):
    """On the highest of the assets at maturity."""

    strike: Numeric
    kind: str = "call"
    _number: ClassVar = _BEST


@dataclass(eq=False)
class WorstOf(_Payoff):
    """On the lowest of the assets at maturity."""

    strike: Numeric
    kind: str = "call"
    _number: ClassVar = _WORST


_FINAL = (European, Digital, Basket, BestOf, WorstOf)
AT_MATURITY = (*_FINAL, Asian, Barrier, Lookback)


@dataclass(eq=False)
class Bermudan:
    """A payoff on the last spots, which may instead be exercised on any date after time 0."""

    payoff: European | Digital | Basket | BestOf | WorstOf

    def __post_init__(self) -> None:
        if type(self.payoff) not in _FINAL:
            names = ", ".join(each.__name__ for each in _FINAL)
            raise TypeError(
                f"mc.Bermudan: payoff must be one of {names}, but is {type(self.payoff).__name__}"
            )

    def _validate(self) -> None:
        self.payoff._validate()


PayoffAtMaturity: TypeAlias = (
    European | Digital | Asian | Barrier | Lookback | Basket | BestOf | WorstOf
)
AnyPayoff: TypeAlias = PayoffAtMaturity | Bermudan | Payoff
