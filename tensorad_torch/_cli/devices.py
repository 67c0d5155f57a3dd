"""Which device runs, and how to say so."""

import torch

from .. import _library


def gpu_obstacle() -> str | None:
    if not torch.cuda.is_available():
        return "PyTorch sees no GPU"
    return _library.BUILD.obstacle_on(torch.cuda.get_device_capability())


def pick_device(name: str) -> torch.device:
    obstacle = None if name == "cpu" else gpu_obstacle()
    if name == "cuda" and obstacle:
        raise ValueError(f"--device cuda: {obstacle}")
    return torch.device("cpu" if name == "cpu" or obstacle else "cuda")


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return f"cuda ({torch.cuda.get_device_name(device)})"
    return f"cpu ({_library.SIMD_LEVEL} kernels, {torch.get_num_threads()} threads)"
