"""The standalone engine: its own tensors and tape, on the same kernels. The build writes its stubs."""

from .._lib._engine import *  # noqa: F403
