"""Where an Asian call depends on local volatility: the vega of every node, from one simulation."""

import torch
from matplotlib.figure import Figure

import tensorad_torch as tad

device = "cuda" if torch.cuda.is_available() else "cpu"
times = torch.linspace(0, 1, 11, device=device)
log_spots = torch.linspace(-0.5, 0.5, 25, device=device)
spots = 100 * log_spots.exp()
vols = (0.2 - 0.1 * log_spots + 0.2 * log_spots**2 / (1 + times[:, None])).requires_grad_()

model = tad.mc.LocalVol(100.0, 0.03, times, spots, vols)
estimate = tad.mc.price(model, tad.mc.Asian(105.0), 1.0, paths=2**16, steps=12, substeps=5, seed=1)
estimate.value.backward()
vegas = vols.grad / 100  # for one point of volatility
print(f"value {estimate.value.item():.4f} +- {estimate.stderr.item():.4f}")
print(f"vega {vegas.sum().item():.4f} over {vegas.numel()} nodes")

figure = Figure(figsize=(7, 4), layout="constrained")
axes = figure.subplots()
mesh = axes.pcolormesh(times.cpu(), spots.cpu(), vegas.T.cpu(), shading="nearest")
axes.set(title="Asian call, strike 105", xlabel="years", ylabel="spot")
figure.colorbar(mesh, label="value per point of local volatility")
figure.savefig("vega_map.png")
print("saved vega_map.png")
