"""A rank that dies or stalls gives the others an error."""

import os
import time
from datetime import timedelta

import pytest
import torch.distributed as dist

from tensorad_torch import mc

from .pool import Pool


def without_the_last_rank(world, how):
    group = dist.new_group(timeout=timedelta(seconds=3))
    if dist.get_rank(world) == 2:
        return os._exit(1) if how == "dies" else time.sleep(5)
    return mc.price(mc.GBM(1.0, 0.03, 0.2), mc.European(1.0), 1.0, paths=99, group=group)


@pytest.mark.parametrize("how", ["dies", "stalls"])
def test_a_missing_rank(how, tmp_path):
    pool = Pool("gloo", 3, "cpu", tmp_path)
    try:
        *others, last = pool.outcomes(without_the_last_rank, how)
    finally:
        pool.close()
    assert last is None
    for error in others:
        assert isinstance(error, RuntimeError)
        assert error.__notes__ == ["mc.price: a rank has died, or has not made this call in time"]
