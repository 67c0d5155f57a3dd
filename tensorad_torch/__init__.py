"""TensorAD: fast, differentiable bond and option pricing for PyTorch."""

from . import bonds, io, mc, nn, ops, options
from ._curve import Curve
from ._validate import validate

__all__ = ["Curve", "bonds", "io", "mc", "nn", "ops", "options", "validate"]
