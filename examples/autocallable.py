"""A worst-of autocallable with memory coupons on three shares: its Greeks, and its fair coupon."""

from dataclasses import dataclass

import torch
from torch import Tensor

import tensorad_torch as tad

State = tuple[Tensor, Tensor]


@dataclass
class Autocallable(tad.mc.Payoff):
    """A note of 1. Its levels are shares of the fixings, and apply to the worst performer.

    Above `coupon_level` it pays the coupon, and all that were missed. Above `call_level` it ends,
    at par. If it ends below `protection`, the holder bears the worst share's loss.
    """

    fixings: tad.mc.PerAsset
    coupon: Tensor | float
    coupon_level: Tensor | float
    call_level: tad.mc.Schedule
    is_callable: tad.mc.Schedule
    protection: Tensor | float
    width: float = 0.005  # of the smooth steps that stand for the three conditions

    def start(self, spot: Tensor) -> State:
        return spot.new_ones(()), spot.new_zeros(())

    def step(self, state: State, spot: Tensor, time: Tensor) -> tuple[State, Tensor]:
        alive, missed = state
        worst = (spot / self.fixings).amin(-1)
        pays = tad.mc.above(worst, self.coupon_level, self.width)
        ends = tad.mc.above(worst, self.call_level.at(time), self.width) * self.is_callable.at(time)
        due = missed + self.coupon
        return (alive * (1 - ends), (1 - pays) * due), alive * (pays * due + ends)

    def finish(self, state: State, spot: Tensor) -> Tensor:
        worst = (spot / self.fixings).amin(-1)
        is_protected = tad.mc.above(worst, self.protection, self.width)
        return state[0] * (is_protected + (1 - is_protected) * worst)


if __name__ == "__main__":
    quarters, device = 20, "cuda" if torch.cuda.is_available() else "cpu"
    spots = [100.0, 50.0, 80.0]
    correlation = [[1.0, 0.6, 0.5], [0.6, 1.0, 0.4], [0.5, 0.4, 1.0]]
    model = tad.mc.MultiGBM(spots, 0.03, [0.25, 0.3, 0.2], correlation, dividend=0.02)
    note = Autocallable(
        fixings=tad.mc.PerAsset(spots),
        coupon=0.02,
        coupon_level=0.7,
        call_level=tad.mc.Schedule(torch.linspace(1.0, 0.81, quarters, device=device)),
        is_callable=tad.mc.Schedule([quarter >= 4 for quarter in range(1, quarters + 1)]),
        protection=0.6,
    )
    options = {"maturity": 5.0, "paths": 200_000, "steps": quarters, "seed": 0}
    estimate, greeks = tad.mc.price(model, note, **options), tad.mc.greeks(model, note, **options)

    print(f"value {estimate.value:.4f} +- {estimate.stderr:.4f}")
    print("share    delta     vega  by its correlations")
    for i in range(len(spots)):
        delta, vega, row = (greeks[name].value[i] for name in ("spot", "vol", "correlation"))
        print(f"{i:5} {delta:8.5f} {vega:8.4f} ", *(f"{x:7.4f}" for x in row))
    # The value is linear in the coupon, so one Newton step finds the coupon that makes it par.
    note.coupon += ((1 - estimate.value) / greeks["coupon"].value).item()
    at_fair_coupon = tad.mc.price(model, note, **options).value
    print(f"fair coupon {4 * note.coupon:.2%} a year, for a value of {at_fair_coupon:.4f}")
