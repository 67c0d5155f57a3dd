"""What the compiled library was built for, and whether that suits this machine."""

import json
import re
from pathlib import Path
from typing import NamedTuple

REBUILD = (
    "run `pip install --force-reinstall --no-deps --no-cache-dir SOURCE`, where SOURCE is "
    "tensorad's folder, sdist or git URL; or in a checkout, `make build`"
)


class Build(NamedTuple):
    torch: str
    cuda_architectures: list[str]  # as CMake spells them: "90a-real", or with PTX "86"

    @classmethod
    def read(cls, folder: Path) -> "Build":
        try:
            return cls(**json.loads((folder / "build.json").read_text()))
        except FileNotFoundError:
            source, remedy = folder.parent.parent, REBUILD
            if (source / "setup.py").is_file():
                remedy = (
                    f"Python found the source folder, {source}. Run `make build` there; or after "
                    "`pip install .`, start Python in another folder"
                )
            raise ImportError(f"tensorad's kernels have not been built: {remedy}") from None

    def check_torch(self, version: str, has_cuda: bool) -> None:
        """Loading the library into another PyTorch would end in an undefined symbol, or worse."""
        lacks_cuda = bool(self.cuda_architectures) and not has_cuda
        if self.torch.split(".")[:2] != version.split(".")[:2] or lacks_cuda:
            ours, theirs = (" with CUDA", " without") if lacks_cuda else ("", "")
            raise ImportError(
                f"tensorad was built for PyTorch {self.torch}{ours}, but this is "
                f"{version}{theirs}. To rebuild it, {REBUILD}"
            )

    def obstacle_on(self, capability: tuple[int, int]) -> str | None:
        """Why the kernels cannot run on such a GPU."""
        if any(_runs_on(name, capability) for name in self.cuda_architectures):
            return None
        wanted = ".".join(map(str, capability))
        if capability < (8, 0):
            return f"tensorad needs a GPU of compute capability 8.0 or later, but this is {wanted}"
        return (
            f"tensorad was built for {self.gpu_names() or 'the CPU alone'}. For this GPU, put nvcc "
            f"on PATH, set TORCH_CUDA_ARCH_LIST={wanted} and {REBUILD}"
        )

    def gpu_names(self) -> str:
        return ", ".join(f"sm_{name.removesuffix('-real')}" for name in self.cuda_architectures)


def _runs_on(architecture: str, capability: tuple[int, int]) -> bool:
    """Machine code also runs on later minor versions, and PTX on all later ones."""
    match = re.fullmatch(r"(\d+)(\d)([af]?)(-real)?", architecture)
    assert match is not None
    built = int(match[1]), int(match[2])
    if match[3] == "a":
        return capability == built
    return capability >= built and (capability[0] == built[0] or not (match[3] or match[4]))
