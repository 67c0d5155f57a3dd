"""Calibration by gradient descent: fits Heston's model to a synthetic volatility smile."""

import matplotlib.pyplot as plt
import torch
from torch import Tensor
from tqdm import trange

import tensorad_torch as tad

device = "cuda" if torch.cuda.is_available() else "cpu"
NAMES = ("v0", "kappa", "theta", "xi", "rho")
SPOT, RATE, STEPS = 100.0, 0.03, 600
maturities = torch.tensor([[0.1], [0.25], [0.5], [1.0], [2.0]], dtype=torch.float64, device=device)
strikes = SPOT * torch.exp(maturities.sqrt() * torch.linspace(-0.4, 0.3, 15, device=device))


def smile(parameters: Tensor) -> Tensor:
    """The implied volatilities of out-of-the-money options, `[maturities, strikes]`."""
    terms, is_call = (SPOT, strikes, maturities, RATE), strikes > SPOT
    prices = tad.options.heston(*terms, *parameters, kind=is_call)
    return tad.options.implied_vol(prices, *terms, kind=is_call)


def constrained(free: Tensor) -> Tensor:
    """Four positive parameters and a correlation."""
    return torch.cat([free[:4].exp(), free[4:].tanh()])


# The market: a known model, with 0.05 volatility points of noise on each quote.
torch.manual_seed(0)
truth = maturities.new_tensor([0.03, 2.0, 0.06, 0.7, -0.65])
quotes = smile(truth) + 5e-4 * torch.randn(strikes.shape).to(device)

free = maturities.new_tensor([-2.5, 0.0, -2.5, -1.2, 0.0]).requires_grad_()
optimiser = torch.optim.Adam([free], lr=0.1, betas=(0.9, 0.95))
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, STEPS)
for _ in (progress := trange(STEPS, desc="calibrating")):
    optimiser.zero_grad()
    loss = (smile(constrained(free)) - quotes).square().mean().sqrt()
    loss.backward()
    optimiser.step()
    schedule.step()
    progress.set_postfix_str(f"error {100 * loss.item():.3f} points", refresh=False)

fitted = constrained(free.detach())
vols = smile(fitted)
error = (vols - quotes).square().mean().sqrt().item()
print(f"error {100 * error:.3f} volatility points")
for name, found, true in zip(NAMES, fitted.tolist(), truth.tolist(), strict=True):
    print(f"{name:5}  fitted {found:7.4f}  true {true:7.4f}")

figure, axes = plt.subplots(layout="constrained")
for maturity, x, quoted, model in zip(maturities, strikes, quotes, vols, strict=True):
    (line,) = axes.plot(x.cpu(), 100 * model.cpu(), label=f"{maturity.item():g}")
    axes.plot(x.cpu(), 100 * quoted.cpu(), ".", color=line.get_color())
axes.set(
    xlabel="Strike", ylabel="Implied volatility, %", title="Quotes and the fitted Heston model"
)
axes.legend(title="Years")
figure.savefig("heston_calibration.png", dpi=150)
plt.close(figure)
print("saved heston_calibration.png")
