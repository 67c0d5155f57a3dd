import pytest

from .pool import Pool

GROUPS = [
    pytest.param(("gloo", 2, "cpu"), id="gloo-2"),
    pytest.param(("gloo", 3, "cpu"), id="gloo-3"),
    pytest.param(("nccl", 1, "cuda"), id="nccl-1", marks=pytest.mark.cuda),
    pytest.param(("gloo", 2, "cuda"), id="gloo-2-cuda", marks=pytest.mark.cuda),
]


@pytest.fixture(scope="package", params=GROUPS)
def pool(request, tmp_path_factory):
    pool = Pool(*request.param, tmp_path_factory.mktemp("group"))
    yield pool
    pool.close()


@pytest.fixture
def several(pool):
    if pool.size == 1:
        pytest.skip("needs more than one rank")
    return pool
