"""The models. `rate` is continuously compounded, or a `Curve`; `dividend` is a continuous yield."""

from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np
import torch
from torch import Tensor

from .. import _checks as checks
from .._curve import Curve
from .._promotion import Numeric
from ._parameters import Field, Parameters

_CORRELATION = checks.Rule("from -1 to 1", lambda x: abs(x) <= 1)
_POSITIVE, _NOT_NEGATIVE = Field(checks.POSITIVE), Field(checks.NON_NEGATIVE)
_FINITE = Field(checks.FINITE)


def _is_on_host(value: object) -> bool:
    return not isinstance(value, Tensor) and not torch.compiler.is_compiling()


@dataclass(eq=False)
class GBM(Parameters):
    """Geometric Brownian motion."""

    spot: Numeric
    rate: Numeric | Curve
    vol: Numeric
    dividend: Numeric = 0.0

    _fields: ClassVar = {
        "spot": _POSITIVE,
        "rate": _FINITE,
        "vol": _NOT_NEGATIVE,
        "dividend": _FINITE,
    }


@dataclass(eq=False)
class Heston(Parameters):
    """The variance starts at `v0` and reverts to `theta` at speed `kappa`.

    Its own volatility is `xi`, and `rho` is its correlation with the spot.
    """

    spot: Numeric
    rate: Numeric | Curve
    v0: Numeric
    kappa: Numeric
    theta: Numeric
    xi: Numeric
    rho: Numeric
    dividend: Numeric = 0.0

    _fields: ClassVar = {
        "spot": _POSITIVE,
        "rate": _FINITE,
        **dict.fromkeys(("v0", "kappa", "theta", "xi"), _NOT_NEGATIVE),
        "rho": Field(_CORRELATION),
        "dividend": _FINITE,
    }


@dataclass(eq=False)
class LocalVol(Parameters):
    """`vols` is `[times, spots]`: bilinear in time and log spot, and flat outside."""

    spot: Numeric
    rate: Numeric | Curve
    times: Numeric
    spots: Numeric
    vols: Numeric
    dividend: Numeric = 0.0

    _fields: ClassVar = {
        "spot": _POSITIVE,
        "rate": _FINITE,
        "times": Field(checks.NON_NEGATIVE, 1),
        "spots": Field(checks.POSITIVE, 1),
        "vols": Field(checks.NON_NEGATIVE, 2),
        "dividend": _FINITE,
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("times", "spots"):
            if _is_on_host(getattr(self, name)):
                checks.check_rising(self._label, name, getattr(self, name))

    def _validate(self) -> None:
        super()._validate()
        for name in ("times", "spots"):
            checks.check_rising(self._label, name, getattr(self, name))


@dataclass(eq=False)
class MultiGBM(Parameters):
    """Up to 16 correlated assets. They are the last axis of `spot`, `vol` and `dividend`.

    `correlation` is `[assets, assets]`. It is symmetrised, and its diagonal has no gradient.
    """

    spot: Numeric
    rate: Numeric | Curve
    vol: Numeric
    correlation: Numeric
    dividend: Numeric = 0.0

    _fields: ClassVar = {
        "spot": Field(checks.POSITIVE, 1),
        "rate": _FINITE,
        "vol": Field(checks.NON_NEGATIVE, 1),
        "correlation": Field(checks.FINITE, 2),
        "dividend": Field(checks.FINITE, 1),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if _is_on_host(self.correlation):
            self._check_correlation()

    def _validate(self) -> None:
        super()._validate()
        self._check_correlation()

    def _check_correlation(self) -> None:
        matrix = checks.host_array(self._label, "correlation", self.correlation)
        if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2] or matrix.shape[-1] == 0:
            raise ValueError(
                f"{self._label}: correlation must be [assets, assets], "
                f"but has shape {list(matrix.shape)}"
            )
        one = checks.Rule("1", lambda x: abs(x - 1) <= 0.05)
        checks.check_values(self._label, "correlation's diagonal", matrix.diagonal(0, -2, -1), one)
        used = np.where(np.eye(matrix.shape[-1]), 1, (matrix + matrix.swapaxes(-1, -2)) / 2)
        least = np.linalg.eigvalsh(used)[..., 0]
        if (least <= 1e-14).any():
            index = checks.first_true(least <= 1e-14)
            raise ValueError(
                f"{self._label}: {checks.element('correlation', index)} must be positive definite, "
                f"but has the eigenvalue {least[index]:.3g}"
            )


Model: TypeAlias = GBM | Heston | LocalVol | MultiGBM
