"""The seed and the Sobol direction numbers, as the ops take them."""

import torch
from torch import Tensor
from torch.quasirandom import SobolEngine
from torch.utils._python_dispatch import _disable_current_modes

from .. import _checks as checks
from .._promotion import CPU

PARTS = 32  # independent shares of the paths, whose spread gives a standard error
SAMPLERS = {"pseudo": False, "sobol": True}
_direction_tables: dict[torch.device, Tensor] = {}


def seed_tensor(
    label: str, seed: int | Tensor | None, device: torch.device, must_be_there: bool
) -> Tensor:
    """The ops take a tensor, so that the compiler never merges two calls that should differ."""
    if seed is None:
        return torch.randint(2**62, (), device=device)
    if isinstance(seed, Tensor):
        return seed.to(device) if must_be_there or seed.dim() > 0 else seed
    seed = checks.check_count(label, "seed", seed, -(2**63), 2**64 - 1)
    home = device if must_be_there or torch.compiler.is_compiling() else CPU
    return torch.full((), seed - 2**64 if seed >= 2**63 else seed, dtype=torch.int64, device=home)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _direction_table(device: torch.device) -> Tensor:
    """PyTorch's, by Joe and Kuo. It outlives any tracing or mode under which it is first needed."""
    if device not in _direction_tables:
        with (
            _disable_current_modes(),
            torch._C._DisableFuncTorch(),
            torch.inference_mode(False),
            CPU,
        ):
            engine = SobolEngine(SobolEngine.MAXDIM)  # type: ignore[no-untyped-call]
            _direction_tables[device] = engine.sobolstate.to(device)
    return _direction_tables[device]


def sobol_directions(label: str, steps: int, factors: int, device: torch.device) -> Tensor:
    if steps * factors > SobolEngine.MAXDIM:
        raise ValueError(
            f"{label}: Sobol sampling has {SobolEngine.MAXDIM} dimensions, but {steps} steps of "
            f"{factors} draw(s) need {steps * factors}"
        )
    table: Tensor = _direction_table(device)
    return table[: steps * factors]
