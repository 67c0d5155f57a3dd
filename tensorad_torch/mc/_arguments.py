"""The public arguments of a simulation, checked and made into tensors on one device."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .. import _checks as checks
from .._curve import Curve
from .._library import ops
from .._promotion import DeviceLike, Numeric, check_dtype, common_device, common_dtype, to_tensor
from ._models import GBM, Heston, LocalVol, Model, MultiGBM
from ._payoffs import AT_MATURITY, BASKET, DIGITAL, EUROPEAN, AnyPayoff, Bermudan, Code
from ._sampling import SAMPLERS, seed_tensor
from ._user.attributes import Leaf
from ._user.binding import Binding
from ._user.payoff import Payoff


class _Kernels(NamedTuple):
    price: Any
    user_price: Any
    simulate: Any
    inputs: tuple[str, ...]
    is_exact: bool  # a step of any length has no bias


def _kernels(model: str, inputs: tuple[str, ...], is_exact: bool) -> _Kernels:
    names = ("price", "user_price", "simulate")
    price, user_price, simulate = (getattr(ops, f"_mc_{model}_{x}").default for x in names)
    return _Kernels(price, user_price, simulate, inputs, is_exact)


_KERNELS = {
    GBM: _kernels("gbm", ("vol",), True),
    Heston: _kernels("heston", ("v0", "kappa", "theta", "xi", "rho"), False),
    LocalVol: _kernels("local_vol", ("times", "spots", "vols"), False),
    MultiGBM: _kernels("multi_gbm", (), True),
}
# The contract's own `times`, apart from those of a surface.
DATES = "dates"
_LEAST_WATCHED_STEPS = 64


class Sampling(NamedTuple):
    paths: int
    steps: int | None
    times: Numeric | None
    substeps: int
    seed: int | Tensor | None
    sampler: str
    antithetic: bool
    dtype: torch.dtype | None
    device: DeviceLike | None


def _is_zero(value: object) -> bool:
    return isinstance(value, float | int) and not torch.compiler.is_compiling() and value == 0


class Arguments:
    """`values` holds each real argument by name, as a tensor; a curve as its zero rates."""

    values: dict[str, Tensor]
    seed: Tensor
    knots: Tensor  # of a curve

    def __init__(
        self,
        label: str,
        model: Model,
        payoff: AnyPayoff | None,
        maturity: Numeric,
        sampling: Sampling,
        for_greeks: bool = False,
    ) -> None:
        if type(model) not in _KERNELS:  # a subclass's own methods would be ignored
            raise TypeError(
                f"{label}: model must be GBM, Heston, LocalVol or MultiGBM, "
                f"but is {type(model).__name__}"
            )
        self.label, self.kernels = label, _KERNELS[type(model)]
        self.has_assets, self.has_variance = type(model) is MultiGBM, type(model) is Heston
        self.early = type(payoff) is Bermudan
        named: dict[str, Any] = model._values()
        self.core_ranks = {name: field.core_rank for name, field in model._fields.items()}
        self.code = Code(EUROPEAN, 0, 0, True)
        self.attributes: dict[str, Leaf] = {}  # those of a user's payoff that it reads
        self.user = Binding(label, payoff) if isinstance(payoff, Payoff) else None
        if self.user is not None:
            has_dates = sampling.steps is not None or sampling.times is not None
            self.code = Code(EUROPEAN, 1, 0, self.user.has_step or has_dates)
        elif payoff is not None:
            named.update(self._take_payoff(payoff.payoff if type(payoff) is Bermudan else payoff))
        checks.check_unless_tensor(label, "maturity", maturity, checks.NON_NEGATIVE)
        named["maturity"] = maturity
        self.curve = named["rate"] if isinstance(named["rate"], Curve) else None
        if self.curve is not None:
            named["rate"], self.core_ranks["rate"] = self.curve.zero_rates, 1
        if sampling.times is not None:
            named[DATES], self.core_ranks[DATES] = sampling.times, 1
        self._take_sampling(sampling)
        if type(model) is GBM and self.code.is_unbounded():
            self._check_reach(model.vol, maturity)
        for name in ("dividend", "rebate"):
            if not for_greeks and _is_zero(named.get(name)):
                del named[name]
        while True:
            self._place(named, sampling)
            self._take_dates(sampling, maturity)
            if self.user is None:
                break
            self._take_attributes(self.user, type(model) is GBM, for_greeks, sampling.device)
            # Only the trace shows which attributes are read, and the others have no say.
            dtype = common_dtype([*named.values(), *(x.value for x in self.attributes.values())])
            if sampling.dtype is not None or dtype is self.dtype:
                break
            sampling = sampling._replace(dtype=dtype, seed=self.seed)

    def copy_tensors(self) -> None:
        """Autograd cannot save tensors that were made in inference mode."""
        self.values = {name: x.detach().clone() for name, x in self.values.items()}
        self.seed = self.seed.clone()
        if self.curve is not None:
            self.knots = self.knots.detach().clone()

    def has_greek(self, name: str) -> bool:
        return name != DATES and not (name in self.attributes and self.attributes[name].is_flag)

    def core_shape(self, name: str) -> tuple[int, ...]:
        rank, shape = self.core_ranks.get(name, 0), self.values[name].shape
        if self.has_assets and rank == 1 and name not in ("rate", DATES, *self.attributes):
            return (self.assets,)
        return tuple(shape[len(shape) - rank :])

    def batch_shape(self) -> torch.Size:
        ranks = self.core_ranks
        shapes = [
            x.shape[: max(x.dim() - ranks.get(name, 0), 0)] for name, x in self.values.items()
        ]
        try:
            shape: torch.Size = torch.broadcast_shapes(self.seed.shape, *shapes)  # type: ignore[no-untyped-call]
        except RuntimeError:
            named = ", ".join(
                f"{name} {list(x)}" for name, x in zip(self.values, shapes, strict=True) if x
            )
            raise ValueError(f"{self.label}: the batch shapes do not broadcast: {named}") from None
        return shape

    def _take_payoff(self, payoff: Any) -> dict[str, object]:
        if type(payoff) not in AT_MATURITY:
            raise TypeError(
                f"{self.label}: payoff must be one of tad.mc's or a tad.mc.Payoff, "
                f"but is {type(payoff).__name__}"
            )
        self.code = payoff._code()
        if (self.code.payoff >= BASKET) != self.has_assets:
            needed = "a single-asset model" if self.has_assets else "MultiGBM"
            raise TypeError(f"{self.label}: {type(payoff).__name__} needs {needed}")
        self.core_ranks.update({name: field.core_rank for name, field in payoff._fields.items()})
        values: dict[str, object] = payoff._values()
        return values

    def _take_attributes(
        self, user: Binding, is_gbm: bool, for_greeks: bool, device: DeviceLike | None
    ) -> None:
        taken = (*self.values, "dividend", DATES)
        user.trace(self.assets if self.has_assets else 0, self.dtype, for_greeks, is_gbm, taken)
        self.attributes = user.read
        self.values.update(self._moved(user.tensors(self.dtype, self.device), device))
        self.core_ranks.update({name: leaf.core_rank() for name, leaf in user.read.items()})
        user.check_axes(self.values, self.dates)
        if any(
            x.dim() > self.core_ranks[name] for name, x in self.values.items() if name in user.read
        ):
            self.batch_shape()  # for its error, which has their names

    def _moved(self, values: dict[str, Tensor], device: DeviceLike | None) -> dict[str, Tensor]:
        """To the device that was asked for, if any. A 0-d tensor on the host goes by value."""
        if device is None:
            return values
        return {k: x if x.is_cpu and x.dim() == 0 else x.to(device) for k, x in values.items()}

    def _take_sampling(self, sampling: Sampling) -> None:
        self.paths = checks.check_count(self.label, "paths", sampling.paths)
        self.is_sobol = checks.choose(self.label, "sampler", sampling.sampler, SAMPLERS)
        if not isinstance(sampling.antithetic, bool | np.bool_):
            raise TypeError(
                f"{self.label}: antithetic must be True or False, but is {sampling.antithetic!r}"
            )
        self.antithetic = int(sampling.antithetic)
        if self.antithetic and self.paths % 2:
            raise ValueError(
                f"{self.label}: antithetic paths come in pairs, but paths is {self.paths}"
            )
        self.samples = self.paths // (1 + self.antithetic)

    def _check_reach(self, vol: Numeric, maturity: Numeric) -> None:
        """The kernels give NaN by the same rule, for values that are not Python numbers."""
        if not isinstance(vol, float | int) or not isinstance(maturity, float | int):
            return
        if vol * vol * maturity > 2 * math.log(max(self.paths, 100)):
            raise ValueError(
                f"{self.label}: {self.paths} paths cannot reach the tail that holds a call's value "
                f"at vol {vol:g} and maturity {maturity:g}; vol is a decimal, as in 0.2 for 20%"
            )

    def _place(self, named: dict[str, Any], sampling: Sampling) -> None:
        label, dtype, device = self.label, sampling.dtype, sampling.device
        given = [
            *named.values(),
            *([] if self.user is None else [x.value for x in self.user.leaves]),
        ]
        self.dtype = common_dtype(given) if dtype is None else check_dtype(label, dtype)
        self.device = (
            common_device((*given, sampling.seed)) if device is None else torch.device(device)
        )
        values = {
            name: to_tensor(label, "times" if name == DATES else name, x, self.dtype, self.device)
            for name, x in named.items()
        }
        self.values = values = self._moved(values, device)
        if self.curve is not None:
            self.knots = self.curve._operands(self.dtype)[0].to(self.device)
        on_host = device is not None or all(x.is_cpu for x in values.values())
        self.seed = seed_tensor(label, sampling.seed, self.device, on_host)
        self.assets = 1
        if self.has_assets:
            shape = values["correlation"].shape
            if len(shape) < 2:
                raise ValueError(
                    f"{label}: correlation must be [assets, assets], but has shape {list(shape)}"
                )
            self.assets = shape[-1]

    def _take_dates(self, sampling: Sampling, maturity: Numeric) -> None:
        label, steps = self.label, sampling.steps
        self.substeps = checks.check_count(label, "substeps", sampling.substeps)
        if steps is not None:
            steps = checks.check_count(label, "steps", steps)
        if sampling.times is not None:
            shape = self.values[DATES].shape
            if len(shape) == 0 or shape[-1] == 0 or steps not in (None, shape[-1]):
                count = "one or more" if steps is None else f"steps={steps}"
                raise ValueError(
                    f"{label}: times must have {count} dates, but has shape {list(shape)}"
                )
            steps = int(shape[-1])
            _check_times(label, sampling.times, maturity)
        needs_dates = self.code.needs_dates or self.early
        if steps is None and (needs_dates or not self.kernels.is_exact):
            what = "the contract's dates" if needs_dates else "the model's time steps"
            raise ValueError(f"{label}: steps or times must give {what}")
        self.dates = steps or 1
        # The time of a hit needs steps, as does a curve's drift between the dates.
        if (
            self.kernels.is_exact
            and DIGITAL < self.code.payoff < BASKET
            and (self.curve is not None or "rebate" in self.values)
        ):
            self.substeps = max(self.substeps, -(-_LEAST_WATCHED_STEPS // self.dates))
        on_last_spots = not needs_dates and (self.code.payoff <= DIGITAL or self.has_assets)
        if self.kernels.is_exact and on_last_spots:
            self.dates = 1
            self.values.pop(DATES, None)
        if self.kernels.is_exact and (needs_dates or on_last_spots):
            self.substeps = 1


def _check_times(label: str, times: Numeric, maturity: Numeric) -> None:
    if isinstance(times, Tensor) or torch.compiler.is_compiling():
        return
    checks.check_values(label, "times", times, checks.POSITIVE)
    checks.check_rising(label, "times", times)
    if isinstance(maturity, Tensor):
        return
    last = checks.host_array(label, "times", times)[..., -1]
    if not np.allclose(last, checks.host_array(label, "maturity", maturity), rtol=1e-6, atol=0):
        raise ValueError(f"{label}: times must end at the maturity, {maturity}, but end at {last}")
