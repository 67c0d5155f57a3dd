"""What models and payoffs share: numeric fields that broadcast to a batch of contracts."""

from typing import ClassVar, NamedTuple

from .. import _checks as checks
from .._curve import Curve


class Field(NamedTuple):
    rule: checks.Rule
    core_rank: int = 0  # its last axes, which are not the batch's


class Parameters:
    _fields: ClassVar[dict[str, Field]]

    def __post_init__(self) -> None:
        for name, value in self._values().items():
            if not isinstance(value, Curve) or name != "rate":
                checks.check_unless_tensor(self._label, name, value, self._fields[name].rule)

    @property
    def _label(self) -> str:
        return f"mc.{type(self).__name__}"

    def _values(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self._fields}

    def _validate(self) -> None:
        for name, value in self._values().items():
            if isinstance(value, Curve):
                value._validate()
            else:
                checks.check_values(self._label, name, value, self._fields[name].rule)
