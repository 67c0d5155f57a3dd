"""Checks on how work reaches the GPU."""

from contextlib import contextmanager

import torch


@contextmanager
def never_synchronising():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def assert_replays_without_synchronising(run, leaf):
    """A graph of `run` must follow a change to `leaf`, bit for bit."""
    with never_synchronising():
        run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = run()
    leaf.detach().mul_(1.1)
    graph.replay()
    torch.testing.assert_close(captured, run(), rtol=0, atol=0)
