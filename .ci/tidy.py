"""Runs clang-tidy on the sources given, or on all of the latest build. It cannot parse CUDA."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"


def main() -> int:
    database = max(BUILD.glob("c*/compile_commands.json"), key=lambda path: path.stat().st_mtime)
    # A source may be built several times. Of a kernel's targets, the portable one has every
    # instantiation.
    commands = {
        command["file"]: command
        for command in reversed(json.loads(database.read_text()))
        if command["file"].endswith(".cpp")
        and "site-packages" not in command["file"]
        and "TENSORAD_TARGET=avx" not in command["command"]
    }
    folder = BUILD / "tidy"
    folder.mkdir(exist_ok=True)
    (folder / "compile_commands.json").write_text(json.dumps(list(commands.values())))

    def check(source: str) -> int:
        tidy = Path(sys.executable).parent / "clang-tidy"
        # Clang has no omp.h of its own here, and warns of other things than the build's compiler.
        flags = ("--extra-arg=-fno-openmp", "--extra-arg=-w")
        return subprocess.run([tidy, "--quiet", "-p", folder, *flags, source]).returncode

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return int(any(list(pool.map(check, sys.argv[1:] or commands))))


if __name__ == "__main__":
    sys.exit(main())
