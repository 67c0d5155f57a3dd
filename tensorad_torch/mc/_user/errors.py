"""What stops a trace."""


class Untraceable(TypeError):
    """Tracing adds the user's line to its message."""


class NeedsValues(BaseException):
    """Python itself needs these leaves, so they must be constants. `except Exception` misses it."""

    def __init__(self, leaves: set[int]) -> None:
        self.leaves = leaves
