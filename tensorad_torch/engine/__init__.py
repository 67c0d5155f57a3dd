"""The standalone engine: its own tensors and tape on the same kernels. The build adds stubs."""

from .._lib._engine import *  # noqa: F403
