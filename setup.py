"""Builds the ops library and the engine with CMake and Ninja, for the PyTorch that is installed.

TORCH_CUDA_ARCH_LIST picks the GPU architectures, TENSORAD_CUDA=0 builds for the CPU alone, and
MAX_JOBS caps the number of compiler processes.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
OLDEST_TORCH = (2, 10)
OLDEST_GPU = (8, 0)
HOPPER = "9.0a"  # without the a, its warpgroup instructions are left out
WITHOUT_ISOLATION = (
    'run `pip install torch "setuptools>=77" cmake ninja nanobind nlohmann-json`, and then '
    "install tensorad with `--no-build-isolation`"
)
FIND_TORCH = "import importlib.util, sys; sys.exit(importlib.util.find_spec('torch') is None)"
DESCRIBE_TORCH = """
import json, torch
print(json.dumps({
    "version": torch.__version__, "folder": torch.__path__[0], "cuda": torch.version.cuda,
    "cxx11_abi": torch.compiled_with_cxx11_abi(),
    "gpus": [torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())],
}))
"""


def is_isolated_by_pip() -> bool:
    """pip runs the user's own interpreter, and hides its packages by two variables."""
    return "pip-build-env" in os.environ.get("PYTHONPATH", "")


def environment_with_torch() -> Mapping[str, str] | None:
    """The user's PyTorch comes before one that was fetched for the build."""
    hiding = ("PYTHONPATH", "PYTHONNOUSERSITE") if is_isolated_by_pip() else ()
    for environment in ({k: x for k, x in os.environ.items() if k not in hiding}, os.environ):
        if subprocess.run([sys.executable, "-c", FIND_TORCH], env=environment).returncode == 0:
            return environment
    return None


def describe_torch() -> dict[str, Any]:
    environment = environment_with_torch()
    if environment is None:
        sys.exit(f"tensorad is built for your PyTorch, but cannot see one: {WITHOUT_ISOLATION}")
    output = subprocess.check_output([sys.executable, "-c", DESCRIBE_TORCH], env=environment)
    torch: dict[str, Any] = json.loads(output.splitlines()[-1])
    if tuple(map(int, torch["version"].split(".")[:2])) < OLDEST_TORCH:
        sys.exit(
            f"tensorad needs PyTorch {OLDEST_TORCH[0]}.{OLDEST_TORCH[1]} or later, but this is "
            f"{torch['version']}: run `pip install --upgrade torch` first"
        )
    return torch


def find_program(name: str, folder: Path) -> str | None:
    return shutil.which(name, path=f"{folder}{os.pathsep}{os.environ.get('PATH', '')}")


def find_nvcc() -> str | None:
    home = os.environ.get("CUDA_HOME")
    if home is None and (on_path := shutil.which("nvcc")):
        return on_path
    return find_program("nvcc", Path(home or "/usr/local/cuda") / "bin")


def cuda_architectures(gpus: list[list[int]]) -> list[str]:
    """TORCH_CUDA_ARCH_LIST, else this machine's GPUs, else Hopper; in CMake's spelling."""
    names = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    if not names:
        names = sorted(f"{a}.{b}" for a, b in gpus if (a, b) >= OLDEST_GPU) if gpus else [HOPPER]
    architectures = []
    for name in names:
        match = re.fullmatch(r"(\d+)\.(\d)([af]?)(\+PTX)?", HOPPER if name == "9.0" else name)
        if match is None or (int(match[1]), int(match[2])) < OLDEST_GPU:
            sys.exit(f"TORCH_CUDA_ARCH_LIST: '{name}' is not 8.0 or later, as in 9.0a or 8.6+PTX")
        architectures.append("".join(match.group(1, 2, 3)) + ("" if match[4] else "-real"))
    return list(dict.fromkeys(architectures))


class BuildWithCMake(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def run(self) -> None:
        torch = describe_torch()
        try:
            import nanobind
            import nlohmann_json
        except ImportError as error:
            sys.exit(f"tensorad needs {error.name} to build: {WITHOUT_ISOLATION}")
        tools = Path(sys.executable).parent
        cmake, ninja = find_program("cmake", tools), find_program("ninja", tools)
        if cmake is None or ninja is None:
            sys.exit("tensorad needs CMake and Ninja to build: run `pip install cmake ninja`")

        nvcc = find_nvcc() if torch["cuda"] and os.environ.get("TENSORAD_CUDA") != "0" else None
        architectures = cuda_architectures(torch["gpus"]) if nvcc else []
        tree = ROOT / "build" / ("cuda" if architectures else "cpu")
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_MAKE_PROGRAM": ninja,
            "TENSORAD_TORCH_DIR": torch["folder"],
            "TENSORAD_TORCH_CXX11_ABI": int(torch["cxx11_abi"]),
            "TENSORAD_CUDA_ARCHITECTURES": ";".join(architectures),
            "TENSORAD_JSON_INCLUDE_DIR": Path(next(iter(nlohmann_json.__path__))) / "include",
            "TENSORAD_NANOBIND_DIR": nanobind.cmake_dir(),
            "Python_EXECUTABLE": sys.executable,
            "TENSORAD_TESTS": int(bool(self.inplace) and (ROOT / "tests" / "engine").is_dir()),
            "TENSORAD_VERSION": self.distribution.get_version(),
            "TENSORAD_WERROR": os.environ.get("TENSORAD_WERROR", "0"),
        }
        if architectures:
            options["CMAKE_CUDA_COMPILER"] = nvcc
        definitions = [f"-D{name}={value}" for name, value in options.items()]
        jobs = os.environ.get("MAX_JOBS", str(os.cpu_count() or 1))
        destination = Path(self.get_ext_fullpath(self.extensions[0].name)).resolve().parent
        for arguments in (
            ["-S", ROOT, "-B", tree, "-G", "Ninja", "--log-level=WARNING", *definitions],
            ["--build", tree, "--parallel", jobs],
            ["--install", tree, "--strip", "--component", "python", "--prefix", destination],
        ):
            subprocess.run([cmake, *arguments], check=True)
        built_for = {"torch": torch["version"], "cuda_architectures": architectures}
        (destination / "build.json").write_text(json.dumps(built_for))


if __name__ == "__main__":
    setup(
        ext_modules=[Extension("tensorad_torch._lib.libtensorad_torch", sources=[])],
        cmdclass={"build_ext": BuildWithCMake},
        # Where the user has no PyTorch, pip will install the release that it fetches here.
        setup_requires=["torch"] if is_isolated_by_pip() and not environment_with_torch() else [],
    )
