"""Checks an option's arguments, and turns them into those of a raw op."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .._checks import NON_NEGATIVE, Rule, check_unless_tensor, choose
from .._promotion import CPU, Numeric, common_device, promote

Kind: TypeAlias = str | Tensor | NDArray[np.bool_] | Sequence[Any]

_IS_PUT = {"call": False, "put": True}
_SIZES = ("spot", "strike", "maturity", "vol", "v0", "kappa", "theta", "xi")
# Promotion itself refuses what is not finite.
_RULES = dict.fromkeys(_SIZES, NON_NEGATIVE) | {"rho": Rule("from -1 to 1", lambda x: abs(x) <= 1)}


def _bools(label: str, kind: Kind, device: torch.device) -> Tensor:
    if isinstance(kind, Tensor):
        flags = kind
    elif torch.compiler.is_compiling():
        flags = torch.as_tensor(kind, device=device)
    else:
        array = np.array(kind, order="C")
        if array.dtype != np.bool_ and array.size > 0:
            raise TypeError(f"{label}: kind must be 'call', 'put' or bools, but is {kind!r:.60}")
        # A CUDA graph would replay a queued copy from freed memory; a blocking one raises instead.
        queued = device.type == "cuda" and not torch.cuda.is_current_stream_capturing()
        flags = torch.from_numpy(array.astype(np.bool_)).to(device, non_blocking=queued)
    if flags.dtype is not torch.bool:
        raise TypeError(f"{label}: kind must be 'call', 'put' or bools, but is {flags.dtype}")
    return flags


def operands(label: str, named: Mapping[str, Numeric], kind: Kind) -> list[Tensor | None]:
    """The real arguments in the order given, then `is_put`, which is absent for calls."""
    for name, value in named.items():
        if name in _RULES:
            check_unless_tensor(label, name, value, _RULES[name])
    tensors = promote(label, named)
    if not isinstance(kind, str):
        is_call = _bools(label, kind, common_device(tensors))
        if not is_call.is_cpu:  # it may be the only tensor, and then it decides where arrays go
            given = zip(tensors, named.values(), strict=True)
            tensors = [
                x.to(is_call.device) if x.dim() and not isinstance(value, Tensor) else x
                for x, value in given
            ]
        return [*tensors, (~is_call).long()]
    if not choose(label, "kind", kind, _IS_PUT):
        return [*tensors, None]
    device = common_device(tensors) if torch.compiler.is_compiling() else CPU
    return [*tensors, torch.ones((), dtype=torch.int64, device=device)]
