"""A curve from the US Treasury's 14 tenors, with the gradient of its rates' sum to the quotes."""

import numpy as np
import torch
from torch import Tensor

import tensorad_torch as tad

from .entrants import torch_entrant
from .measure import OURS, Workload

TENORS = np.array([1 / 12, 1.5 / 12, 2 / 12, 0.25, 4 / 12, 0.5, 1, 2, 3, 5, 7, 10, 20, 30])
NEWTON_STEPS = 4  # and one more that carries the gradient


def _par_bonds(device: torch.device) -> list[Tensor]:
    """Each par bond's coupon times, accruals and principal, and the knots' weights at the times."""
    times = np.maximum(TENORS[:, None] - np.arange(60) / 2, 0)
    weights = np.stack([np.interp(times, TENORS, bump) for bump in np.eye(len(TENORS))], -1)
    arrays = (times, np.minimum(times, 0.5), 1.0 * (np.arange(60) == 0), weights)
    return [torch.tensor(x, device=device) for x in arrays]


def workload(device: torch.device) -> Workload:
    tenors = torch.tensor(TENORS, device=device)
    quotes = (0.037 + 0.012 * torch.tanh(tenors / 10)).requires_grad_()
    times, accruals, principal, weights = _par_bonds(device)

    def fused(quotes: Tensor) -> tuple[Tensor, Tensor]:
        rates = tad.Curve.from_par_yields(tenors, quotes).zero_rates
        return rates, rates.sum()

    def plain(quotes: Tensor) -> tuple[Tensor, Tensor]:
        """Newton's method on all knots at once. The Jacobian is triangular."""
        amounts, rates = quotes[:, None] * accruals + principal, quotes
        for _ in range(NEWTON_STEPS + 1):
            rates = rates.detach()
            pv = amounts * torch.exp(-(weights @ rates) * times)
            losses = torch.einsum("bj,bjk->bk", pv.detach() * times, weights)
            errors = pv.sum(1, keepdim=True) - 1
            rates = rates + torch.linalg.solve_triangular(losses, errors, upper=False)[:, 0]
        return rates, rates.sum()

    entrants = [torch_entrant(OURS, fused, [quotes]), torch_entrant("torch eager", plain, [quotes])]
    description = f"{len(TENORS)} par yields, float64, gradient to the quotes"
    return Workload("bootstrap", description, entrants, 1e-10)
