"""A target redemption forward on an exchange rate under Heston: the strike that makes it free."""

from dataclasses import dataclass

import torch
from torch import Tensor

import tensorad_torch as tad


@dataclass
class TargetRedemptionForward(tad.mc.Payoff):
    """On each date the holder buys 1 at the strike, or `leverage` if the spot is below it.

    The contract ends once the gains sum to the target, and the last gain is cut to meet it.
    """

    strike: Tensor | float
    target: Tensor | float
    leverage: Tensor | float = 2.0
    width: float = 0.002  # of the smooth step that ends it

    def start(self, spot: Tensor) -> tuple[Tensor]:
        return (torch.zeros_like(spot),)

    def step(
        self, state: tuple[Tensor], spot: Tensor, time: Tensor
    ) -> tuple[tuple[Tensor], Tensor]:
        (gained,) = state
        gain, loss = torch.relu(spot - self.strike), torch.relu(self.strike - spot)
        paid = torch.minimum(gain, torch.relu(self.target - gained))
        alive = tad.mc.above(self.target, gained, self.width)
        return (gained + gain,), paid - alive * self.leverage * loss


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = tad.mc.Heston(1.10, 0.04, 0.0064, 2.0, 0.0081, 0.15, -0.2, dividend=0.025)
    options = {"maturity": 1.0, "paths": 100_000, "steps": 12, "substeps": 4, "seed": 0}
    strike = torch.tensor(1.10, device=device, requires_grad=True)
    print("  strike     value  std error")
    for _ in range(5):  # Newton's method. A new strike compiles nothing.
        value, stderr = tad.mc.price(model, TargetRedemptionForward(strike, 0.2), **options)
        print(f"{strike.item():8.5f} {value.item():9.5f} {stderr.item():10.5f}")
        (slope,) = torch.autograd.grad(value, strike)
        strike = (strike - value / slope).detach().requires_grad_()
