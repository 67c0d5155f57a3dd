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
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
DEFAULT_ARCHITECTURE = "9.0a"


def find_program(name: str, folder: Path) -> str | None:
    return shutil.which(name, path=f"{folder}{os.pathsep}{os.environ.get('PATH', '')}")


def find_nvcc() -> str | None:
    """The CUDA compiler, if this build should use one. No GPU is needed."""
    import torch

    if os.environ.get("TENSORAD_CUDA") == "0" or torch.version.cuda is None:
        return None
    home = os.environ.get("CUDA_HOME")
    if home is None and (on_path := shutil.which("nvcc")):
        return on_path
    return find_program("nvcc", Path(home or "/usr/local/cuda") / "bin")


def cuda_architectures() -> list[str]:
    """TORCH_CUDA_ARCH_LIST, else this machine's GPUs, else Hopper; in CMake's spelling."""
    import torch

    names = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    if not names:
        capabilities = map(torch.cuda.get_device_capability, range(torch.cuda.device_count()))
        names = sorted({f"{major}.{minor}" for major, minor in capabilities})
    architectures = []
    for name in names or [DEFAULT_ARCHITECTURE]:
        match = re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", name)
        if match is None:
            sys.exit(f"TORCH_CUDA_ARCH_LIST: '{name}' is not like 8.0, 9.0a or 8.6+PTX")
        architectures.append(match[1] + match[2] + ("" if match[3] else "-real"))
    return architectures


class BuildWithCMake(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def run(self) -> None:
        try:
            import nanobind
            import nlohmann_json
            import torch
        except ImportError:
            sys.exit(
                "tensorad builds against your PyTorch: install torch, cmake, ninja, nanobind and "
                "nlohmann-json, then run `pip install --no-build-isolation .`"
            )
        tools = Path(sys.executable).parent
        cmake, ninja = find_program("cmake", tools), find_program("ninja", tools)
        if cmake is None or ninja is None:
            sys.exit("tensorad needs CMake and Ninja to build: run `pip install cmake ninja`")

        nvcc = find_nvcc()
        architectures = cuda_architectures() if nvcc else []
        tree = ROOT / "build" / ("cuda" if nvcc else "cpu")
        options = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_MAKE_PROGRAM": ninja,
            "TENSORAD_TORCH_DIR": Path(torch.__file__).parent,
            "TENSORAD_TORCH_CXX11_ABI": int(torch.compiled_with_cxx11_abi()),
            "TENSORAD_CUDA_ARCHITECTURES": ";".join(architectures),
            "TENSORAD_JSON_INCLUDE_DIR": Path(next(iter(nlohmann_json.__path__))) / "include",
            "TENSORAD_NANOBIND_DIR": nanobind.cmake_dir(),
            "Python_EXECUTABLE": sys.executable,
            "TENSORAD_TESTS": int(bool(self.inplace) and (ROOT / "tests").is_dir()),
            "TENSORAD_VERSION": self.distribution.get_version(),
            "TENSORAD_WERROR": os.environ.get("TENSORAD_WERROR", "0"),
        }
        if nvcc:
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
        built_for = {"torch": torch.__version__, "cuda_architectures": architectures}
        (destination / "build.json").write_text(json.dumps(built_for))


setup(
    ext_modules=[Extension("tensorad_torch._lib.libtensorad_torch", sources=[])],
    cmdclass={"build_ext": BuildWithCMake},
)
