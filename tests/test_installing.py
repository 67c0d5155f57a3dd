"""The build finds the user's PyTorch, and a build that does not suit the machine says so."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tensorad_torch._build import Build

ROOT = Path(__file__).parent.parent


@pytest.fixture
def setup():
    pytest.importorskip("setuptools")
    return runpy.run_path(str(ROOT / "setup.py"))


def with_site(folder, monkeypatch, code):
    """As pip isolates a build: Python finds this `sitecustomize` first."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(folder))


HIDING = "import sys; sys.path[:] = [x for x in sys.path if '-packages' not in x]"


def test_the_user_s_pytorch_is_found_from_pip_s_isolation(setup, tmp_path, monkeypatch):
    with_site(tmp_path / "pip-build-env-x", monkeypatch, HIDING)
    assert setup["describe_torch"]()["folder"] == torch.__path__[0]


def test_another_isolation_is_told_what_to_run(setup, tmp_path, monkeypatch):
    with_site(tmp_path / "elsewhere", monkeypatch, HIDING)
    with pytest.raises(SystemExit, match=r"cannot see one: run .*--no-build-isolation"):
        setup["describe_torch"]()


def test_an_old_pytorch_stops_the_build(setup, tmp_path, monkeypatch):
    with_site(tmp_path / "old", monkeypatch, "import torch; torch.__version__ = '2.9.1'")
    with pytest.raises(SystemExit, match=r"needs PyTorch 2\.10 or later, but this is 2\.9\.1"):
        setup["describe_torch"]()


@pytest.mark.parametrize(
    ("listed", "gpus", "expected"),
    [
        ("", [], ["90a-real"]),
        ("", [[9, 0], [8, 6], [9, 0]], ["86-real", "90a-real"]),
        ("", [[7, 5]], []),
        ("8.0;12.0+PTX", [[9, 0]], ["80-real", "120"]),
    ],
)
def test_architectures(listed, gpus, expected, setup, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed)
    assert setup["cuda_architectures"](gpus) == expected


@pytest.mark.parametrize("listed", ["Hopper", "7.5"])
def test_bad_architectures(listed, setup, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed)
    with pytest.raises(SystemExit, match=f"'{listed}' is not 8.0 or later"):
        setup["cuda_architectures"]([])


def test_a_build_for_another_pytorch_is_not_loaded(tmp_path):
    copy = tmp_path / "tensorad_torch"
    shutil.copytree(ROOT / "tensorad_torch", copy, ignore=shutil.ignore_patterns("*.so"))
    (copy / "_lib" / "build.json").write_text('{"torch": "2.1.0", "cuda_architectures": []}')
    command = [sys.executable, "-c", "import tensorad_torch"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    error = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True
    ).stderr
    assert f"built for PyTorch 2.1.0, but this is {torch.__version__}. To rebuild it, run" in error


def test_a_cuda_build_needs_a_cuda_pytorch():
    Build("2.11.0+cu130", []).check_torch("2.11.1+cpu", has_cuda=False)
    with pytest.raises(ImportError, match=r"with CUDA, but this is 2\.11\.0\+cpu without"):
        Build("2.11.0", ["90a-real"]).check_torch("2.11.0+cpu", has_cuda=False)


@pytest.mark.parametrize(
    ("architecture", "suits"),
    [
        ("80-real", [(8, 0), (8, 9)]),
        ("86", [(8, 9), (9, 0), (10, 3), (12, 0)]),
        ("90a-real", [(9, 0)]),
        ("100f", [(10, 3)]),
    ],
)
def test_which_gpus_a_build_runs_on(architecture, suits):
    build = Build("2.11.0", [architecture])
    for gpu in [(8, 0), (8, 9), (9, 0), (10, 3), (12, 0)]:
        if gpu in suits:
            assert build.obstacle_on(gpu) is None
        else:
            assert f"set TORCH_CUDA_ARCH_LIST={gpu[0]}.{gpu[1]} and run" in build.obstacle_on(gpu)
    assert "8.0 or later, but this is 7.5" in build.obstacle_on((7, 5))


def test_an_unbuilt_source_folder_says_that_it_hides_an_install(tmp_path):
    library = tmp_path / "tensorad_torch" / "_lib"
    with pytest.raises(ImportError, match=r"not been built.*--force-reinstall"):
        Build.read(library)
    (tmp_path / "setup.py").touch()
    with pytest.raises(ImportError, match="start Python in another folder"):
        Build.read(library)
