"""Processes in a group on loopback, which run the functions that a test sends them."""

import multiprocessing
import os
import pickle
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.utils._pytree import tree_map_only

_PATIENCE = 240  # seconds, for a test that would otherwise hang


def _serve(pipe, rank, size, backend, store):
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group(backend, f"file://{store}", timedelta(seconds=120), size, rank)
    while True:
        function, arguments = pickle.loads(pipe.recv_bytes())
        try:
            result = function(dist.group.WORLD, *arguments)
        except Exception as error:
            result = error
        pipe.send_bytes(
            pickle.dumps(tree_map_only(torch.Tensor, lambda x: x.detach().cpu(), result))
        )


class Pool:
    def __init__(self, backend, size, device, folder):
        self.size, self.device = size, device
        context = multiprocessing.get_context("spawn")
        self.pipes, self.processes = [], []
        for rank in range(size):
            ours, theirs = context.Pipe()
            arguments = theirs, rank, size, backend, folder / "store"
            self.processes.append(context.Process(target=_serve, args=arguments, daemon=True))
            self.processes[-1].start()
            theirs.close()
            self.pipes.append(ours)

    def outcomes(self, function, *arguments):
        """For each rank, `function(group, *arguments)`, its exception, or None if it died."""
        for pipe in self.pipes:
            pipe.send_bytes(pickle.dumps((function, arguments)))
        return [self._answer(pipe) for pipe in self.pipes]

    def run(self, function, *arguments):
        results = self.outcomes(function, *arguments)
        for result in results:
            if isinstance(result, Exception):
                raise result
        assert all(x is not None for x in results)
        return results

    def close(self):
        for process in self.processes:
            process.kill()
            process.join()

    def _answer(self, pipe):
        if not pipe.poll(_PATIENCE):
            self.close()
            raise TimeoutError("a rank hangs")
        try:
            return pickle.loads(pipe.recv_bytes())
        except EOFError:
            return None


def rank_of(group):
    return 0 if group is None else dist.get_rank(group)


def assert_same(actual, expected, tolerance=1e-10):
    expected = tree_map_only(torch.Tensor, lambda x: x.detach().cpu(), expected)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


def assert_all_raise(outcomes, kind, text):
    for outcome in outcomes:
        assert isinstance(outcome, kind), outcome
        assert text in str(outcome)
