"""A strip of Asian calls in one kernel, each with its own delta and vega."""

import torch

import tensorad_torch as tad

device = "cuda" if torch.cuda.is_available() else "cpu"
strikes = torch.linspace(80, 120, 5, device=device)
# One spot and volatility per contract, so that backward() keeps their Greeks apart.
spot = torch.full_like(strikes, 100.0, requires_grad=True)
vol = torch.full_like(strikes, 0.2, requires_grad=True)

model, payoff = tad.mc.GBM(spot, 0.03, vol), tad.mc.Asian(strikes)
estimate = tad.mc.price(model, payoff, maturity=1.0, paths=200_000, steps=52, seed=0)
estimate.value.sum().backward()

print("strike    value  std error   delta     vega")
for row in torch.stack([strikes, *estimate, spot.grad, vol.grad], 1).tolist():
    print("{:6.0f} {:8.4f} {:10.4f} {:7.4f} {:8.4f}".format(*row))
