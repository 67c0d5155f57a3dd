"""The calls of a model's ops, from a simulation's checked arguments."""

import torch
from torch import Tensor

from .._library import ops
from ._arguments import DATES, Arguments
from ._sampling import sobol_directions


class Simulation(Arguments):
    def price(
        self,
        values: dict[str, Tensor],
        allow_bias: bool,
        parts: int = 1,
        exercise: Tensor | None = None,
        own: range | None = None,
    ) -> tuple[Tensor, Tensor]:
        """The estimate and its error. Several parts, or those in `own`, are a new leading axis."""
        part = None
        if parts > 1 or own is not None:
            first, end = (0, parts) if own is None else (own.start, own.stop)
            part = torch.arange(first, end, device=self.device)
            part = part.view(end - first, *[1] * len(self.batch_shape()))
        tensors: tuple[Tensor | None, ...]
        options: tuple[int | str, ...]
        if self.user is None:
            op, options = self.kernels.price, (*self.code[:3], int(allow_bias))
            strike = (
                values["strike"] if "strike" in values else torch.zeros_like(values["maturity"])
            )
            tensors = (
                strike,
                values.get("weights", values.get("barrier")),
                values.get("rebate"),
                exercise,
            )
        else:
            if (
                not allow_bias
                and torch.is_grad_enabled()
                and any(x.requires_grad for x in values.values())
            ):
                self.user.refuse_jump()
            op, options = self.kernels.user_price, self.user.options(allow_bias)
            tensors = self.user.operands(values, self.device)
        # The last argument, the Greeks to compute, is filled in by autograd.
        value, stderr, _ = op(
            *self._path_inputs(values), part, *tensors, *self._path_options(), parts, *options, 0
        )
        return value, stderr

    def simulate(
        self, values: dict[str, Tensor], samples: range | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Spots as `[points, (assets), paths]`, and variances, of all samples or of a stretch."""
        paths, *steps = self._path_options()
        first = 0
        if samples is not None:
            paths, first = len(samples) << self.antithetic, samples.start
        results = self.kernels.simulate(*self._path_inputs(values), paths, *steps, first)
        return (results[0], results[1]) if self.has_variance else (results, None)

    def exercise(self) -> Tensor | None:
        """The date on which each path of a Bermudan pays. It has no derivative."""
        if not self.early:
            return None
        dates: Tensor = ops._mc_exercise.default(*self.regression_operands(), *self.code[:2])
        return dates

    def regression_operands(self, samples: range | None = None) -> tuple[Tensor | None, ...]:
        values = {name: x.detach() for name, x in self.values.items()}
        spots, variances = self.simulate(values, samples)
        times = torch.nn.functional.pad(self._step_ends(values, 1), (1, 0))
        rates = values["rate"]
        if self.curve is not None:
            rates = self._zero_rates(values, times)
        elif rates.dim() > 0:  # a 0-d rate may be on the host, and a copy would synchronise
            rates = rates[..., None]
        return (
            spots if self.has_assets else spots.unsqueeze(-2),
            variances,
            torch.exp(-rates * times),
            values["strike"],
            values.get("weights"),
            self._dividend_discounts(values.get("dividend"), times),
        )

    def description(self) -> dict[str, object]:
        """All that decides the result, but for `values`, a curve's times and the seed."""
        return {
            "model": str(self.kernels.price),
            "paths, dates, steps, antithetic": self._path_options(),
            "sobol": self.is_sobol,
            "curve": None if self.curve is None else self.curve._method,
            "early": self.early,
            "payoff": self.code if self.user is None else self.user.plan.programs,
        }

    def _step_ends(self, values: dict[str, Tensor], substeps: int) -> Tensor:
        """The times of `Contract::time`, in csrc/kernels/montecarlo/parameters.h."""
        maturity = values["maturity"][..., None]
        if maturity.device != self.device:  # a copy would synchronise
            maturity = values["maturity"] * torch.ones(1, dtype=self.dtype, device=self.device)

        def shares(count: int) -> Tensor:
            return torch.arange(1, count + 1, dtype=self.dtype, device=self.device) / count

        if DATES not in values:
            return maturity * shares(self.dates * substeps)
        ends = torch.where(shares(self.dates) < 1, values[DATES], maturity)
        starts = torch.nn.functional.pad(ends[..., :-1], (1, 0))
        return torch.lerp(starts[..., None], ends[..., None], shares(substeps)).flatten(-2)

    def _dividend_discounts(self, dividend: Tensor | None, times: Tensor) -> Tensor | None:
        """As `[points, assets]`."""
        if dividend is None:
            return None
        if dividend.dim() > 0:
            dividend = dividend[..., None, :] if self.has_assets else dividend[..., None, None]
        discounts = torch.exp(-dividend * times[..., None])
        return discounts.expand(*discounts.shape[:-1], self.assets)

    def _zero_rates(self, values: dict[str, Tensor], times: Tensor) -> Tensor:
        assert self.curve is not None
        rates: Tensor = ops.curve_zero_rate.default(
            self.knots, values["rate"], times, self.curve._method
        )
        return rates

    def _path_inputs(self, values: dict[str, Tensor]) -> tuple[Tensor | None, ...]:
        rate: Tensor | None = values["rate"]
        interest = sobol = None
        if self.curve is not None:
            ends = self._step_ends(values, self.substeps)
            rate, interest = None, self._zero_rates(values, ends) * ends
        if self.is_sobol:
            factors = self.assets + self.has_variance
            sobol = sobol_directions(self.label, self.dates * self.substeps, factors, self.device)
        own = [values[name] for name in self.kernels.inputs]
        if self.has_assets:
            own = [ops._mc_loadings.default(values["vol"], values["correlation"])]
        common = (
            values["spot"],
            rate,
            values.get("dividend"),
            values["maturity"],
            values.get(DATES),
        )
        return *common, interest, self.seed, sobol, *own

    def _path_options(self) -> tuple[int, ...]:
        return self.paths, self.dates, self.dates * self.substeps, self.antithetic
