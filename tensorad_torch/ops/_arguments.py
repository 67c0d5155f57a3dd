"""From the arguments that PyTorch's functions take to those of the raw ops."""

import math
import numbers
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import has_static_value

from ._settings import unwrapped

Operand: TypeAlias = Tensor | float
Dims: TypeAlias = int | Sequence[int] | None

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (torch.float32, torch.float64, *HALVES)
_SYMBOLIC: tuple[type[Any], ...] = (float, int, torch.SymInt, torch.SymFloat)
_NUMBERS: tuple[type[Any], ...] = (*_SYMBOLIC, numbers.Real)
_INTEGERS: tuple[type[Any], ...] = (int, torch.SymInt, numbers.Integral)
_UNSAFE_VIEW = torch.ops.aten._unsafe_view.default


def _refuse(label: str, found: object) -> TypeError:
    return TypeError(
        f"ops.{label}: it needs a float16, bfloat16, float32 or float64 tensor, but got {found}"
    )


def floating(label: str, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    if not isinstance(x, Tensor):
        raise _refuse(label, type(x).__name__)
    if (dtype or x.dtype) not in FLOATS or x.is_complex():
        raise _refuse(label, x.dtype if x.is_complex() else dtype or x.dtype)
    return x if dtype is None else x.to(dtype)


def check_shapes(label: str, shape: Sequence[int], **tensors: Tensor | None) -> None:
    for name, x in tensors.items():
        if x is None or (isinstance(x, Tensor) and x.shape == tuple(shape)):
            continue
        found = f"has {list(x.shape)}" if isinstance(x, Tensor) else f"is {type(x).__name__}"
        raise ValueError(f"ops.{label}: {name} must have shape {list(shape)}, but {found}")


def is_fraction(x: object) -> bool:
    """Whether it is a number of a type that makes a result floating."""
    return isinstance(x, _NUMBERS) and not isinstance(x, _INTEGERS)


def common_dtype(label: str, values: Sequence[Operand], makes_float: bool) -> torch.dtype:
    """PyTorch's rule: floating tensors with axes decide, and failing those the 0-d ones."""
    tensors = [x for x in values if isinstance(x, Tensor)]
    if not tensors or any(x.is_complex() for x in tensors):
        raise _refuse(label, "a complex one" if tensors else "none")
    floats = [x for x in tensors if x.is_floating_point()]
    if not floats:
        if makes_float or any(is_fraction(x) for x in values):
            return torch.get_default_dtype()
        raise _refuse(label, tensors[0].dtype)
    dtypes = {x.dtype for x in floats if x.dim() > 0} or {x.dtype for x in floats}
    if len(dtypes) == 1:
        return dtypes.pop()
    return torch.float64 if torch.float64 in dtypes else torch.float32


def _traced(label: str, values: Sequence[Any], makes_float: bool) -> tuple[Operand, ...]:
    """Numbers that can vary become 0-d tensors: as constants, they would tie the graph to their
    values. The compiler shows a NumPy number as an array."""

    def is_numpy(x: Any) -> bool:
        return isinstance(x, np.ndarray) and x.ndim == 0

    def varies(x: Any) -> bool:
        return is_numpy(x) or (isinstance(x, _SYMBOLIC) and not has_static_value(x))

    if not any(varies(x) for x in values):
        return tuple(values)
    makes_float = makes_float or any(
        is_numpy(x) and torch.as_tensor(x).is_floating_point() for x in values
    )
    dtype = common_dtype(label, values, makes_float)
    tensors = [x for x in values if isinstance(x, Tensor)]
    has_axes = any(x.is_floating_point() and x.dim() > 0 for x in tensors)
    if dtype in HALVES and not has_axes:  # a float32 would change the result's dtype
        return tuple(x.item() if is_numpy(x) else x for x in values)
    one = tensors[0].new_ones((), dtype=torch.promote_types(dtype, torch.float32))
    # A product is what the compiler can turn into arithmetic on an input.
    return tuple(
        one * (torch.as_tensor(x).to(one) if is_numpy(x) else x) if varies(x) else x for x in values
    )


def promoted(
    label: str, *values: Operand, makes_float: bool = False, rounds: bool = False
) -> tuple[list[Tensor | None], list[float], torch.dtype | None]:
    """A formula's inputs in one dtype, the constants that stand for those that are numbers, and the
    dtype that its result must still be cast to, if any.

    A half may not hold a 0-d tensor of another dtype, so both become float32, unless it `rounds`.
    """
    if torch.compiler.is_compiling():
        values = _traced(label, values, makes_float)
    tensors: list[Any] = []
    constants, dtypes = [], set()
    for x in values:
        if isinstance(x, Tensor):
            tensors.append(x)
            constants.append(0.0)
            dtypes.add(x.dtype)
        elif isinstance(x, _NUMBERS):
            tensors.append(None)
            constants.append(float(x))
        else:
            raise TypeError(f"ops.{label}: it takes tensors and real numbers, but got {x!r:.60}")
    if len(dtypes) == 1 and dtypes.pop() in FLOATS:
        return tensors, constants, None
    dtype = common_dtype(label, values, makes_float)
    is_widened = (
        dtype in HALVES
        and not rounds
        and any(
            x is not None and x.dim() == 0 and x.dtype not in (dtype, torch.bool) for x in tensors
        )
    )
    common = torch.float32 if is_widened else dtype
    tensors = [None if x is None else floating(label, x, common) for x in tensors]
    return tensors, constants, dtype if is_widened else None


def narrowed(result: Tensor, dtype: torch.dtype | None) -> Tensor:
    return result if dtype is None else result.to(dtype)


def widened(x: Any, also_on_cpu: bool = False) -> Any:
    """Under autocast, halves become float32 where they do for the namesake."""
    if not isinstance(x, Tensor) or x.dtype not in HALVES or not (also_on_cpu or x.is_cuda):
        return x
    return x.float() if torch.is_autocast_enabled("cuda" if x.is_cuda else "cpu") else x


def factor_dtype(x: Tensor) -> torch.dtype:
    """Under autocast, the factors of a product take its dtype."""
    kind = "cuda" if x.is_cuda else "cpu"
    is_lowered = x.dtype is not torch.float64 and torch.is_autocast_enabled(kind)
    return torch.get_autocast_dtype(kind) if is_lowered else x.dtype


def lowered(x: Tensor) -> Tensor:
    dtype = factor_dtype(x)
    return x if dtype is x.dtype else x.to(dtype)


def factors(label: str, a: Tensor, b: Tensor, lowers: bool = True) -> tuple[Tensor, Tensor]:
    a, b = floating(label, a), floating(label, b)
    if lowers:
        a, b = lowered(a), lowered(b)
    if a.dtype is not b.dtype:
        raise TypeError(
            f"ops.{label}: the factors must have one dtype, but have {a.dtype} and {b.dtype}"
        )
    return a, b


def mismatch(label: str, rule: str, *tensors: Tensor) -> ValueError:
    *first, last = (str(list(x.shape)) for x in tensors)
    return ValueError(f"ops.{label}: {rule}, but the shapes are {', '.join(first)} and {last}")


def broadcast(*shapes: Sequence[int]) -> tuple[int, ...]:
    """It raises a RuntimeError if they do not. Equal shapes, the usual case, skip a slow call."""
    if all(shape == shapes[0] for shape in shapes[1:]):
        return tuple(shapes[0])
    return tuple(torch.broadcast_shapes(*shapes))  # type: ignore[no-untyped-call]


def common_batch(label: str, a: Tensor, own: int, b: Tensor) -> tuple[int, ...]:
    """Of `a`, which has `own` axes after its batch, and of the vector or matrices `b`."""
    try:
        return broadcast(a.shape[:-own], b.shape[:-2])
    except RuntimeError:
        raise mismatch(label, "the batches must broadcast", a, b) from None


def stacked(x: Tensor, batch: Sequence[int], own: int) -> Tensor:
    """Broadcast to the batch, which becomes one axis before the last `own`."""
    last = x.shape[-own:]
    return x.expand(*batch, *last).reshape(math.prod(batch), *last)


def shaped(result: Tensor, shape: Sequence[int]) -> Tensor:
    """A new result in another shape. Autograd would refuse some in-place changes to a view.

    It does not see changes to this as changes to `result`, so no rule may have saved that.
    """
    own: Tensor = _UNSAFE_VIEW(result, shape)
    return own


def checked_dim(label: str, dim: int, rank: int) -> int:
    """Counted from the first. A 0-d tensor takes 0 and -1."""
    dim = unwrapped(dim)
    if isinstance(dim, bool) or not isinstance(dim, int | numbers.Integral):
        raise TypeError(f"ops.{label}: dim must be an integer, but is {dim!r}")
    rank = max(rank, 1)
    if not -rank <= dim < rank:
        raise IndexError(f"ops.{label}: dim must be from {-rank} to {rank - 1}, but is {dim}")
    return operator.index(dim) % rank  # under the compiler, this fixes a symbolic one


def axis_bit(label: str, dim: int, rank: int) -> int:
    """The raw ops take a mask of axes, in which the last is bit 0."""
    return 1 << (max(rank, 1) - 1 - checked_dim(label, dim, rank))


def axes_mask(label: str, dim: Dims, rank: int) -> int:
    """Those that a reduction is over. None, or an empty sequence, means all."""
    mask = 0
    for each in dim if isinstance(dim, tuple | list) else () if dim is None else (dim,):
        bit = axis_bit(label, each, rank)
        if mask & bit:
            raise ValueError(f"ops.{label}: dim names an axis twice: {dim}")
        mask |= bit
    return mask if mask and rank else (1 << rank) - 1
