"""A cliquet under local volatility: a batch of caps in one kernel, and its vega by date."""

from dataclasses import dataclass

import torch
from torch import Tensor

import tensorad_torch as tad

State = tuple[Tensor, Tensor]


@dataclass
class Cliquet(tad.mc.Payoff):
    """Pays the sum of the periods' returns, each between `floor` and `cap`, if that is positive."""

    floor: Tensor | float
    cap: Tensor | float

    def start(self, spot: Tensor) -> State:
        return spot, torch.zeros_like(spot)

    def step(self, state: State, spot: Tensor, time: Tensor) -> tuple[State, float]:
        last, total = state
        return (spot, total + (spot / last - 1).clamp(min=self.floor).clamp(max=self.cap)), 0.0

    def finish(self, state: State, spot: Tensor) -> Tensor:
        return torch.relu(state[1])


if __name__ == "__main__":
    device = "cuda" if torch.cuda.is_available() else "cpu"
    times = torch.linspace(0, 2, 5, device=device)
    spots = torch.linspace(50, 170, 13, device=device)
    vols = (0.2 - 0.1 * torch.log(spots / 100)).repeat(len(times), 1).requires_grad_()
    caps = torch.tensor([0.02, 0.04, 0.08, torch.inf], device=device)

    model = tad.mc.LocalVol(100.0, 0.03, times, spots, vols)
    options = {"maturity": 2.0, "paths": 100_000, "steps": 8, "substeps": 8, "seed": 0}
    values, stderrs = tad.mc.price(model, Cliquet(-0.04, caps), **options)
    print("  cap    value  std error   vega by the surface's time")
    for cap, value, stderr in zip(caps, values, stderrs, strict=True):
        vegas = torch.autograd.grad(value, vols, retain_graph=True)[0].sum(1)
        print(f"{cap:5.2f} {value.item():8.4f} {stderr:10.4f} ", *(f"{x:7.4f}" for x in vegas))
