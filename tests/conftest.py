import os
from pathlib import Path

import pytest
import torch

torch.backends.cudnn.allow_tf32 = False  # which conv2d follows; its own tests turn it on


def pytest_collection_modifyitems(items):
    if not torch.cuda.is_available():
        for item in items:
            if item.get_closest_marker("cuda"):
                item.add_marker(pytest.mark.skip(reason="needs a GPU"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("huge") and torch.cuda.is_available():
        torch.cuda.empty_cache()
        if torch.cuda.mem_get_info()[0] < 70 * 2**30:
            pytest.skip("needs 70 GiB of free GPU memory")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return request.param


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def dtype(request):
    return request.param


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def market_file():
    """Finds a file in $TENSORAD_TEST_DATA. With that unset the test skips; a missing file fails."""
    folder = os.environ.get("TENSORAD_TEST_DATA")
    if not folder:
        pytest.skip("TENSORAD_TEST_DATA does not name a folder of market data")

    root = Path(folder).resolve()

    def find(name):
        path = root / name
        assert path.is_file(), f"{path} is missing"
        return path

    return find
