"""Runs clang-tidy once on each C++ source of the latest build. It cannot parse the CUDA target."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path(__file__).resolve().parent.parent / "build"


def main() -> int:
    database = max(BUILD.glob("c*/compile_commands.json"), key=lambda path: path.stat().st_mtime)
    # A kernel source is built for several targets; the portable one has every instantiation.
    commands = [
        command
        for command in json.loads(database.read_text())
        if command["file"].endswith(".cpp") and "TENSORAD_TARGET=avx" not in command["command"]
    ]
    folder = BUILD / "tidy"
    folder.mkdir(exist_ok=True)
    (folder / "compile_commands.json").write_text(json.dumps(commands))

    def check(command: dict[str, str]) -> int:
        tidy = Path(sys.executable).parent / "clang-tidy"
        # Clang has no omp.h of its own here, and warns of other things than the build's compiler.
        flags = ("--extra-arg=-fno-openmp", "--extra-arg=-w")
        return subprocess.run([tidy, "--quiet", "-p", folder, *flags, command["file"]]).returncode

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return int(any(list(pool.map(check, commands))))


if __name__ == "__main__":
    sys.exit(main())
