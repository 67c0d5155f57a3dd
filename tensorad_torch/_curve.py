"""Zero curves, and their bootstrap from par yields."""

import copy
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from . import _checks as checks
from ._library import ops
from ._promotion import (
    DeviceLike,
    Numeric,
    check_dtype,
    common_device,
    common_dtype,
    target_of,
    to_tensor,
)

_INTERPOLATIONS = {"linear_zero": 0, "log_discount": 1}
_TENOR = checks.Rule("above 0 and at most 1000 years", lambda x: (x > 0) & (x <= 1000))


class _ParQuotes(NamedTuple):
    """What a curve was bootstrapped from."""

    tenors: Tensor
    yields: Tensor
    frequency: int
    versions: tuple[int, ...] | None  # of the tenors and yields at the time


def _versions(*tensors: Tensor) -> tuple[int, ...] | None:
    if torch.compiler.is_compiling():
        return None
    return tuple(0 if x.is_inference() else x._version for x in tensors)


def _check_knots(label: str, name: str, knots: Numeric, rule: checks.Rule) -> None:
    if torch.compiler.is_compiling():  # as for a tensor, bad knots then give NaN
        return
    checks.check_values(label, name, knots, rule)
    checks.check_rising(label, name, knots)


def _moved(tensor: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """`Tensor.to` takes microseconds to do nothing."""
    return tensor if tensor.dtype is dtype and tensor.device == device else tensor.to(device, dtype)


def _settled(tensor: Tensor, device: torch.device) -> Tensor:
    """A tensor that is trained is kept itself: a copy would miss the optimiser's steps."""
    return tensor if tensor.requires_grad else tensor.to(device)


def _place(
    label: str, named: dict[str, Numeric], dtype: torch.dtype | None, device: DeviceLike | None
) -> tuple[Tensor, Tensor, torch.dtype, torch.device]:
    """Knots and quotes, uncast, with the curve's dtype and device. Host values stay in float64."""
    dtype = check_dtype(label, dtype) if dtype else common_dtype(named.values(), torch.float64)
    home = common_device(named.values()) if device is None else torch.empty(0, device=device).device
    tensors = []
    for name, value in named.items():
        own = value.dtype if isinstance(value, Tensor) and value.is_floating_point() else None
        tensor = to_tensor(label, name, value, own or torch.float64, home)
        if tensor.device != home:
            if device is None and tensor.dim() > 0:
                raise ValueError(f"{label}: {name} is on {tensor.device} but the rest is on {home}")
            tensor = _settled(tensor, home)
        tensors.append(tensor)
    (knots_name, quotes_name), (knots, quotes) = named, tensors
    if knots.dim() != 1 or knots.shape[0] == 0:
        raise ValueError(
            f"{label}: {knots_name} must be 1-D and not empty, but has shape {list(knots.shape)}"
        )
    if quotes.dim() == 0:
        quotes = quotes.expand(knots.shape)
    if quotes.shape[-1] != knots.shape[0]:
        raise ValueError(
            f"{label}: {quotes_name} has {quotes.shape[-1]} values on its last axis "
            f"but there are {knots.shape[0]} {knots_name}"
        )
    return knots, quotes, dtype, home


class Curve:
    """Continuously compounded zero rates at rising knot times, in years.

    `zero_rates` is `[knots]`, or `[scenarios, knots]`, which puts a leading axis on results.
    `"linear_zero"` is linear in the rate and flat beyond both ends. `"log_discount"` is linear in
    log discount from (0, 1), and continues the last forward rate. Without a floating tensor or a
    `dtype`, the curve is float64. It follows the tensors that it was given, so an optimiser's
    steps on them are seen.
    """

    def __init__(
        self,
        times: Numeric,
        zero_rates: Numeric,
        interpolation: str = "linear_zero",
        *,
        dtype: torch.dtype | None = None,
        device: DeviceLike | None = None,
    ) -> None:
        self._method = checks.choose("Curve", "interpolation", interpolation, _INTERPOLATIONS)
        self._interpolation = interpolation
        if not isinstance(times, Tensor):
            _check_knots("Curve", "times", times, self._knot_rule)
        named = {"times": times, "zero_rates": zero_rates}
        placed = _place("Curve", named, dtype, device)
        self._times, self._zero_rates, self._dtype, self._device = placed
        self._par: _ParQuotes | None = None

    @classmethod
    def from_par_yields(
        cls,
        tenors: Numeric,
        par_yields: Numeric,
        frequency: int = 2,
        interpolation: str = "linear_zero",
        *,
        dtype: torch.dtype | None = None,
        device: DeviceLike | None = None,
    ) -> Self:
        """The curve, with a knot at each tenor, on which every par bond is worth par.

        A tenor up to `1 / frequency` is one payment at simple interest. A longer one pays
        `yield / frequency` each period back from the tenor, and in proportion for a short first.
        """
        label = "Curve.from_par_yields"
        method = checks.choose(label, "interpolation", interpolation, _INTERPOLATIONS)
        frequency = checks.check_count(label, "frequency", frequency, high=12)
        if not isinstance(tenors, Tensor):
            _check_knots(label, "tenors", tenors, _TENOR)
        checks.check_unless_tensor(label, "par_yields", par_yields, checks.DECIMAL_RATE)
        named = {"tenors": tenors, "par_yields": par_yields}
        knots, quotes, dtype, home = _place(label, named, dtype, device)
        curve = cls.__new__(cls)  # the constructor's checks would take as long as the kernel
        curve._method, curve._interpolation = method, interpolation
        curve._times, curve._dtype, curve._device = knots, dtype, home
        curve._par = _ParQuotes(knots, quotes, frequency, _versions(knots, quotes))
        curve._zero_rates = ops.bootstrap_par_yields.default(
            _moved(knots, home, dtype), _moved(quotes, home, dtype), method, frequency
        )
        from_host = not isinstance(tenors, Tensor) and not isinstance(par_yields, Tensor)
        if from_host and not torch.compiler.is_compiling():
            curve._validate()
        return curve

    @property
    def times(self) -> Tensor:
        return _moved(self._times, self._device, self._dtype)

    @property
    def zero_rates(self) -> Tensor:
        return _moved(self._zero_rates, self._device, self._dtype)

    @property
    def interpolation(self) -> str:
        return self._interpolation

    @property
    def dtype(self) -> torch.dtype:
        return self._dtype

    @property
    def device(self) -> torch.device:
        return self._device

    def zero_rate(self, t: Numeric) -> Tensor:
        """The continuously compounded rate to `t`, with shape `[*scenarios, *t.shape]`."""
        (times,) = self._promote("Curve.zero_rate", t=t)
        return self._interpolate(times)

    def discount(self, t: Numeric) -> Tensor:
        (times,) = self._promote("Curve.discount", t=t)
        rates = self._interpolate(times)
        factors: Tensor = ops.zero_coupon_price(rates.new_ones(()), times, rates, None)
        return factors

    def forward_rate(self, t1: Numeric, t2: Numeric) -> Tensor:
        """The continuously compounded rate from `t1` to `t2`, which must differ."""
        label = "Curve.forward_rate"
        start, end = self._promote(label, t1=t1, t2=t2)
        length = end - start
        start, end = start.expand_as(length), end.expand_as(length)
        if not isinstance(t1, Tensor) and not isinstance(t2, Tensor):
            numbers = isinstance(t1, float | int) and isinstance(t2, float | int)
            gap = t2 - t1 if numbers else np.subtract(t2, t1)  # type: ignore[operator]
            checks.check_values(label, "t2 - t1", gap, _NOT_ZERO)
        near, far = self._interpolate(start), self._interpolate(end)
        # Bad elements are replaced first, so that masking them out of a loss leaves no NaN behind.
        good = (near + far).isfinite() & (length != 0)
        near, far, start, length = (x.where(good, 1) for x in (near, far, start, length))
        return (far + (far - near) * start / length).where(good, torch.nan)

    def par_jacobian(self) -> Tensor:
        """`[*scenarios, knots, tenors]`: each zero rate's slope by each par yield.

        `sensitivities @ curve.par_jacobian()` restates sensitivities to zero rates on the quotes.
        """
        return self._par_jacobian("Curve.par_jacobian")

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """The curve with another dtype or device. Takes the arguments of `Tensor.to`."""
        moved = copy.copy(self)
        dtype, device = target_of("Curve.to", self._dtype, self._device, *args, **kwargs)
        moved._dtype, moved._device = dtype, device
        moved._times = _settled(self._times, device)
        moved._zero_rates = _settled(self._zero_rates, device)
        return moved

    def __repr__(self) -> str:
        return (
            f"Curve(zero_rates of shape {list(self._zero_rates.shape)}, {self._interpolation!r}, "
            f"{self._dtype}, {self.device})"
        )

    @property
    def _knot_rule(self) -> checks.Rule:
        return checks.POSITIVE if self._interpolation == "log_discount" else checks.NON_NEGATIVE

    def _operands(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        device = self._device
        return _moved(self._times, device, dtype), _moved(self._zero_rates, device, dtype)

    def _par_jacobian(self, label: str) -> Tensor:
        par = self._par
        if par is None:
            raise ValueError(f"{label}: the curve must come from Curve.from_par_yields")
        now = _versions(par.tenors, par.yields)
        if now and par.versions and now != par.versions:
            raise ValueError(f"{label}: the curve's quotes have changed in place; build it again")
        tenors, rates = self._operands(self._dtype)
        quotes = _moved(par.yields, self._device, self._dtype).unsqueeze(-2)
        bumps = torch.eye(tenors.shape[0], dtype=self._dtype, device=self._device)
        saved, directions = rates.detach().unsqueeze(-2), (None, bumps, None, None)
        by_quote: Tensor = ops._bootstrap_par_yields_tangent.default(
            tenors, quotes, saved, *directions, self._method, par.frequency
        )
        return by_quote.mT

    def _promote(self, label: str, **named: Numeric) -> list[Tensor]:
        dtype = self._dtype
        if dtype is not torch.float64:
            dtype = common_dtype((self.zero_rates, *named.values()))
        tensors = []
        for name, value in named.items():
            if isinstance(value, float | int):  # filled on the device: a copy would synchronise
                checks.check_values(label, name, value, checks.FINITE)
                tensor = torch.full((), value, dtype=dtype, device=self.device)
            else:
                tensor = to_tensor(label, name, value, dtype, self.device)
            tensors.append(tensor.to(self.device) if tensor.dim() == 0 else tensor)
        return tensors

    def _interpolate(self, times: Tensor) -> Tensor:
        rates: Tensor = ops.curve_zero_rate(
            *self._operands(times.dtype), times.reshape(-1), self._method
        )
        return rates.reshape(self._zero_rates.shape[:-1] + times.shape)

    def _validate(self) -> None:
        if self._par is None:
            _check_knots("Curve", "times", self._times, self._knot_rule)
            checks.check_values("Curve", "zero_rates", self._zero_rates, checks.FINITE)
            return
        label = "Curve.from_par_yields"
        _check_knots(label, "tenors", self._times, _TENOR)
        checks.check_values(label, "par_yields", self._par.yields, checks.DECIMAL_RATE)
        unsolved = self._zero_rates.isnan().any(-1).cpu().numpy()
        if unsolved.any():
            quotes = checks.element("par_yields", checks.first_true(unsolved))
            raise ValueError(f"{label}: no curve with positive discount factors fits {quotes}")


_NOT_ZERO = checks.Rule("other than 0", lambda x: x != 0)
