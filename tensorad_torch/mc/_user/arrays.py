"""PyTorch's functions that index, reduce, convert or fill, on traced values."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor

from .elementwise import both, either, extreme, flag, logaddexp, multiply
from .errors import Untraceable
from .traced import NO_SUCH_AXIS, Traced, apply, axis_of, lift

_Dims = int | Sequence[int] | None


def _moved(x: Any, move: Callable[..., Any], *arguments: Any) -> Traced:
    x = lift(x)
    try:
        return Traced(move(x.nodes, *arguments), x.is_flag)
    except (IndexError, ValueError) as error:
        raise Untraceable(f"{error}, in a value of shape {list(x.shape)}: {NO_SUCH_AXIS}") from None


def _index(x: Any, index: Any) -> Traced:
    def plain(part: Any) -> Any:
        if isinstance(part, Traced):
            return operator.index(part)
        if isinstance(part, list | tuple):
            return type(part)(map(plain, part))
        return part.tolist() if isinstance(part, Tensor) else part

    return _moved(x, operator.getitem, plain(index))


def _joined(join: Callable[..., Any], tensors: Sequence[Any], dim: int = 0) -> Traced:
    parts = [lift(x) for x in tensors]
    nodes = _moved(parts[0], lambda _: join([x.nodes for x in parts], dim)).nodes
    return Traced(nodes, all(x.is_flag for x in parts))


def _unbind(x: Any, dim: int = 0) -> tuple[Traced, ...]:
    return tuple(_moved(x, np.moveaxis, axis_of(lift(x), dim), 0))


def _sizes(sizes: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(
        map(operator.index, sizes[0] if sizes and isinstance(sizes[0], Sequence) else sizes)
    )


def _expand(x: Any, *sizes: Any) -> Traced:
    wanted = _sizes(sizes)
    own = (1,) * (len(wanted) - lift(x).ndim) + lift(x).nodes.shape
    return _moved(
        x, np.broadcast_to, [a if b == -1 else b for a, b in zip(own, wanted, strict=False)]
    )


def _squeeze(x: Any, dim: int | None = None) -> Traced:
    if dim is None:
        return _moved(x, np.squeeze)
    is_one = lift(x).ndim > 0 and lift(x).shape[axis_of(lift(x), dim)] == 1
    return _moved(x, np.squeeze, dim) if is_one else lift(x)


def _reduction(combine: Callable[[list[Traced]], Traced]) -> Callable[..., Traced]:
    def function(x: Any, dim: _Dims = None, keepdim: bool = False) -> Traced:
        x = lift(x)
        dims = range(x.ndim or 1) if dim is None or dim == () else np.ravel(dim).tolist()
        axes = sorted(axis_of(x, each) for each in dims)
        front = np.moveaxis(x.nodes, axes, range(len(axes)))
        if front.size == 0:
            raise Untraceable("there is nothing to reduce: the value is empty")
        result = combine(list(Traced(front.reshape(-1, *front.shape[len(axes) :]), x.is_flag)))
        return _moved(result, np.expand_dims, axes) if keepdim else result

    return function


def _total(parts: list[Traced]) -> Traced:
    return reduce(partial(apply, "add"), parts, lift(0))


_sum = _reduction(_total)
_mean = _reduction(lambda parts: apply("divide", _total(parts), len(parts)))
_logsumexp = _reduction(partial(reduce, logaddexp))
_EXTREME = {
    name: _reduction(lambda parts, name=name: extreme(name, *parts))  # type: ignore[misc]
    for name in ("minimum", "maximum")
}


def _variance(
    x: Any,
    dim: _Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float = 1,
) -> Traced:
    if isinstance(dim, bool):  # the form var(x, unbiased)
        return _variance(x, None, dim)

    def combine(parts: list[Traced]) -> Traced:
        mean = _total(parts) / len(parts)
        return apply(
            "divide",
            _total([(each - mean) ** 2 for each in parts]),
            len(parts) - correction * unbiased,
        )

    return _reduction(combine)(x, dim, keepdim)


class _Indices:
    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Untraceable("the index of an asset jumps; weigh the assets with torch.softmax")

    __getattr__ = __index__ = __eq__ = __ne__ = __bool__ = __hash__ = _refuse


class _Ranked(NamedTuple):
    values: Traced
    indices: _Indices = _Indices()


def _min_or_max(name: str) -> Callable[..., Any]:
    def function(x: Any, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
        if isinstance(dim, int):
            return _Ranked(_EXTREME[name](x, dim, keepdim))
        other = dim if other is None else other
        if isinstance(other, Traced) and other.ndim == 0 and _is_python_number(other):
            operator.index(other)  # it is an axis, so it must be known
        return _EXTREME[name](x) if other is None else extreme(name, x, other)

    return function


def _is_python_number(x: Traced) -> bool:
    node = x.recording.graph[x.nodes.item()]
    return node.operation == "term" and node.label in x.recording.number_terms


def _sort(x: Any, dim: int = -1, descending: bool = False, *, stable: bool = False) -> _Ranked:
    """By a network of insertions."""
    parts = list(_unbind(x, dim))
    for end in range(1, len(parts)):
        for i in range(end, 0, -1):
            pair = parts[i - 1 : i + 1]
            parts[i - 1 : i + 1] = extreme("minimum", *pair), extreme("maximum", *pair)
    return _Ranked(_joined(np.stack, parts[::-1] if descending else parts, dim))


def _topk(x: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> _Ranked:
    return _Ranked(_moved(_sort(x, dim, largest).values, np.take, list(range(k)), dim))


def _matmul(a: Any, other: Any) -> Traced:
    a, b = lift(a), lift(other)
    if a.shape[axis_of(a, -1)] != b.shape[axis_of(b, -min(b.ndim, 2))]:
        raise Untraceable(f"the shapes {list(a.shape)} and {list(b.shape)} cannot be multiplied")
    if b.ndim == 1:
        return _sum(multiply(a, b), -1)
    return _sum(a[..., None] * (b if a.ndim == 1 else b[..., None, :, :]), -2)


def _to(value: Any, *args: Any, **kwargs: Any) -> Traced:
    """All real numbers have the simulation's dtype, and a payoff has no device of its own."""
    x = lift(value)
    for target in (*args, *kwargs.values()):
        dtype = target.dtype if isinstance(target, Traced | Tensor) else target
        if dtype is torch.bool:
            return flag(x)
        if isinstance(dtype, torch.dtype):
            if dtype.itemsize < 4 if dtype.is_floating_point else not x.is_flag:
                raise Untraceable(f"rounding to {dtype} is not supported in a payoff")
            return Traced(x.nodes)
    return x


def _full(
    like: Any,
    shape: Sequence[int],
    value: Any,
    dtype: torch.dtype | None = None,
    device: Any = None,
) -> Traced:
    filled = _moved(as_traced(value, dtype), np.broadcast_to, tuple(shape))
    return flag(filled) if (dtype or lift(like).dtype) is torch.bool else Traced(filled.nodes)


def _full_like(x: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Traced:
    return _full(x, lift(x).shape, fill_value, dtype)


def _new(value: float) -> Callable[..., Traced]:
    return lambda x, *sizes, dtype=None, device=None: _full(x, _sizes(sizes), value, dtype)


def as_traced(data: Any, dtype: torch.dtype | None = None, device: Any = None) -> Traced:
    if isinstance(data, list | tuple):
        return _joined(np.stack, [as_traced(x, dtype) for x in data])
    if isinstance(data, Traced) or dtype is None or dtype.is_floating_point:
        return _to(data, dtype)
    return lift(torch.as_tensor(data).to(dtype))


ARRAYS: dict[str, Callable[..., Any]] = {
    "__getitem__": _index,
    "select": lambda x, dim, index: _unbind(x, dim)[index],
    "unbind": _unbind,
    "stack": partial(_joined, np.stack),
    "cat concat concatenate": partial(_joined, np.concatenate),
    "unsqueeze": lambda x, dim: _moved(x, np.expand_dims, dim),
    "squeeze": _squeeze,
    "expand broadcast_to": _expand,
    "expand_as": lambda x, other: _expand(x, lift(other).shape),
    "flip": lambda x, dims: _moved(x, np.flip, dims),
    "size": lambda x, dim=None: x.shape if dim is None else x.shape[axis_of(x, dim)],
    "dim": lambda x: x.ndim,
    "numel": lambda x: x.nodes.size,
    "sum": _sum,
    "mean": _mean,
    "prod": _reduction(lambda parts: reduce(multiply, parts, lift(1))),
    "amin": _EXTREME["minimum"],
    "amax": _EXTREME["maximum"],
    "min": _min_or_max("minimum"),
    "max": _min_or_max("maximum"),
    "all": _reduction(lambda parts: reduce(both, parts, lift(True))),
    "any": _reduction(lambda parts: reduce(either, parts, lift(False))),
    "var": _variance,
    "std": lambda x, dim=None, unbiased=True, keepdim=False, *, correction=1: apply(
        "root", _variance(x, dim, unbiased, keepdim, correction=correction)
    ),
    "logsumexp": _logsumexp,
    "softmax": lambda x, dim, _stacklevel=0, dtype=None: apply(
        "exponential", lift(x) - _logsumexp(x, dim, True)
    ),
    "sort": _sort,
    "topk": _topk,
    "matmul dot __matmul__": _matmul,
    "__rmatmul__": lambda b, a: _matmul(a, b),
    "contiguous positive __pos__": lambda x: lift(x),
    "clone": lambda x: lift(x).copy(),
    "to type_as": _to,
    "float double": lambda x: _to(x, torch.float64),
    "int long": lambda x: _to(x, torch.int64),
    "bool": lambda x: flag(x),
    "item": lambda x: float(x),
    "full_like": _full_like,
    "zeros_like": partial(_full_like, fill_value=0),
    "ones_like": partial(_full_like, fill_value=1),
    "new_full": lambda x, size, fill_value, *, dtype=None, device=None: _full(
        x, size, fill_value, dtype
    ),
    "new_zeros": _new(0),
    "new_ones": _new(1),
    "new_tensor": lambda x, data, *, dtype=None, device=None: as_traced(data, dtype or x.dtype),
    "tensor as_tensor": as_traced,
}
