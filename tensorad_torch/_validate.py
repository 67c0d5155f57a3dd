"""Names the cause of a NaN that came from a bad value inside a tensor."""

from typing import Protocol

from .mc._user.binding import validate_attributes
from .mc._user.payoff import Payoff


class _Validatable(Protocol):
    def _validate(self) -> None: ...


def validate(subject: _Validatable | Payoff) -> None:
    """Raises ValueError for the first bad value in a curve, book, model or payoff.

    Pricing never reads a tensor's values on the host, so a bad one gives NaN. This call reads them,
    and so synchronises with the GPU.
    """
    if isinstance(subject, Payoff):
        return validate_attributes(subject)
    if not hasattr(subject, "_validate"):
        raise TypeError(
            f"validate: expected a curve, book, model or payoff, but got {type(subject).__name__}"
        )
    subject._validate()
