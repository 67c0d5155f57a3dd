"""Fits a volatility to the price of an Asian option, with the paths shared among processes.

    torchrun --standalone --nproc-per-node 2 examples/many_ranks.py

Each process takes a GPU if there are enough. The result is the same for any number of them.
"""

import os

import torch
import torch.distributed as dist

import tensorad_torch as tad

QUOTE = 6.5


class Pricer(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.vol = torch.nn.Parameter(torch.tensor([0.15], dtype=torch.float64))

    def forward(self) -> torch.Tensor:
        model, payoff = tad.mc.GBM(100.0, 0.03, self.vol), tad.mc.Asian(100.0)
        group = dist.group.WORLD  # None without torchrun
        return tad.mc.price(model, payoff, 1.0, paths=2**16, steps=52, seed=1, group=group).value


device = torch.device("cpu")
if torch.cuda.device_count() >= int(os.environ.get("LOCAL_WORLD_SIZE", "1")):
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
    torch.cuda.set_device(device)
pricer = Pricer().to(device)
model: torch.nn.Module = pricer
if dist.is_torchelastic_launched():
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    model = torch.nn.parallel.DistributedDataParallel(pricer)

optimiser = torch.optim.SGD(model.parameters(), lr=7e-4)
for _ in range(20):
    optimiser.zero_grad()
    error = model() - QUOTE
    error.square().sum().backward()
    optimiser.step()

if not dist.is_initialized() or dist.get_rank() == 0:
    print(f"volatility {pricer.vol.item():.10f}, price error {error.item():.1e}")
if dist.is_initialized():
    dist.destroy_process_group()
