"""Loads the compiled ops, after checking that they were built for this PyTorch."""

import ctypes
import json
import os
from pathlib import Path

import torch

from ._build import Build
from ._vmap import register_shaped_vmap_rules, register_vmap_rules

_FOLDER = Path(__file__).parent / "_lib"
_PATH = _FOLDER / "libtensorad_torch.so"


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


BUILD = Build.read(_FOLDER)
BUILD.check_torch(torch.__version__, has_cuda=torch.version.cuda is not None)
torch.ops.load_library(str(_PATH))  # type: ignore[no-untyped-call]
c_functions = ctypes.CDLL(str(_PATH))
SIMD_LEVEL = _query("tensorad_simd_level")
if SIMD_LEVEL is None:
    _cap = os.environ["TENSORAD_SIMD"]
    raise ImportError(f"TENSORAD_SIMD must be portable, avx2 or avx512, but is {_cap!r}")
register_vmap_rules(json.loads(_query("tensorad_describe_ops") or "{}"))
register_shaped_vmap_rules(_query("tensorad_describe_shaped_ops") or "")
_allow_interrupts()
ops = torch.ops.tensorad
