"""Python's operators, for objects that stand in for a tensor."""

from collections.abc import Callable
from typing import Any


def _operator(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Operators", *others: Any) -> Any:
        return self._call(name, *others, self) if is_reflected else self._call(name, self, *others)

    return method


def _pair(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(name), _operator(name, is_reflected=True)


class Operators:
    __array_ufunc__ = None  # NumPy's operators then defer to these

    def _call(self, name: str, *arguments: Any) -> Any:
        """`name` is that of the function in the `operator` module."""
        raise NotImplementedError

    __add__, __radd__ = _pair("add")
    __sub__, __rsub__ = _pair("sub")
    __mul__, __rmul__ = _pair("mul")
    __truediv__, __rtruediv__ = _pair("truediv")
    __floordiv__, __rfloordiv__ = _pair("floordiv")
    __mod__, __rmod__ = _pair("mod")
    __pow__, __rpow__ = _pair("pow")
    __matmul__, __rmatmul__ = _pair("matmul")
    __and__, __rand__ = _pair("and_")
    __or__, __ror__ = _pair("or_")
    __xor__, __rxor__ = _pair("xor")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = map(_operator, ("eq", "ne"))
    __neg__, __pos__, __abs__, __invert__ = map(_operator, ("neg", "pos", "abs", "invert"))
    __getitem__ = _operator("getitem")

    def __hash__(self) -> int:
        return id(self)
