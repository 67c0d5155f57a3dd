"""Loads the compiled ops, after checking that they were built for this PyTorch."""

import ctypes
import json
import os
from pathlib import Path
from typing import Any

import torch

from ._vmap import register_shaped_vmap_rules, register_vmap_rules

_FOLDER = Path(__file__).parent / "_lib"
_PATH = _FOLDER / "libtensorad_torch.so"
_REBUILD = "run `make build`, or `pip install --no-build-isolation .`, in the source tree"


def _minor(version: str) -> list[str]:
    return version.split(".")[:2]


def _load() -> dict[str, Any]:
    try:
        built_for: dict[str, Any] = json.loads((_FOLDER / "build.json").read_text())
    except FileNotFoundError:
        raise ImportError(f"tensorad's kernels have not been built: {_REBUILD}") from None
    needs_cuda = bool(built_for["cuda_architectures"]) and torch.version.cuda is None
    if _minor(built_for["torch"]) != _minor(torch.__version__) or needs_cuda:
        raise ImportError(
            f"tensorad was built for PyTorch {built_for['torch']}, but this is "
            f"{torch.__version__}: {_REBUILD}"
        )
    torch.ops.load_library(str(_PATH))  # type: ignore[no-untyped-call]
    return built_for


def _query(name: str) -> str | None:
    function = getattr(c_functions, name)
    function.restype = ctypes.c_char_p
    text: bytes | None = function()
    return None if text is None else text.decode()


def _allow_interrupts() -> None:
    """Fills the PythonHooks of csrc/torch/interrupts.h, so that Ctrl-C ends a long CPU kernel."""
    names = "PyGILState_Ensure PyGILState_Release PyErr_CheckSignals PyErr_Fetch PyErr_Restore"
    functions = [ctypes.pythonapi[name] for name in (*names.split(), "Py_AddPendingCall")]
    hooks = (ctypes.c_void_p * 6)(*(ctypes.cast(each, ctypes.c_void_p) for each in functions))
    c_functions.tensorad_set_python_hooks(hooks)


_built_for = _load()
c_functions = ctypes.CDLL(str(_PATH))
TORCH_VERSION: str = _built_for["torch"]
CUDA_ARCHITECTURES: list[str] = _built_for["cuda_architectures"]
SIMD_LEVEL = _query("tensorad_simd_level")
if SIMD_LEVEL is None:
    _cap = os.environ["TENSORAD_SIMD"]
    raise ImportError(f"TENSORAD_SIMD must be portable, avx2 or avx512, but is {_cap!r}")
register_vmap_rules(json.loads(_query("tensorad_describe_ops") or "{}"))
register_shaped_vmap_rules(_query("tensorad_describe_shaped_ops") or "")
_allow_interrupts()
ops = torch.ops.tensorad
