"""Parses the command line, and turns bad input into one line and a non-zero exit."""

import argparse
import importlib.metadata
import io
import os
import platform
import sys
from collections.abc import Sequence
from typing import NoReturn

import torch

from .. import _library
from . import bonds_command, demo
from .devices import describe, gpu_obstacle, pick_device


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _demo(options: argparse.Namespace) -> None:
    demo.run(pick_device(options.device))


def _info(_: argparse.Namespace) -> None:
    try:
        version = importlib.metadata.version("tensorad")
    except importlib.metadata.PackageNotFoundError:
        version = "not installed"
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "none"
    print(f"TensorAD    {version}")
    print(f"Python      {platform.python_version()}")
    print(f"PyTorch     {torch.__version__} (built for {_library.BUILD.torch})")
    print(f"CPU         {describe(torch.device('cpu'))}")
    print(f"CUDA build  {_library.BUILD.gpu_names() or 'none'}")
    print(f"GPU         {gpu}")
    if torch.cuda.is_available() and (obstacle := gpu_obstacle()):
        print(obstacle)


def _parser() -> _Parser:
    parser = _Parser(prog="tensorad", description="Differentiable bond and option pricing.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    bonds = commands.add_parser("bonds", help="yields, spreads and risk of a file of bonds")
    bonds.set_defaults(run=bonds_command.run)
    bonds_command.add_arguments(bonds)
    shown = commands.add_parser("demo", help="bond risk and Monte Carlo Greeks on synthetic data")
    shown.set_defaults(run=_demo)
    for command in (bonds, shown):
        command.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    commands.add_parser("info", help="versions and devices").set_defaults(run=_info)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # ids may be in any script, whatever the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough; keep Python's exit from flushing again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(f"tensorad: {error.filename}: {error.strerror}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        print(f"tensorad: this needs a missing package: pip install {package}", file=sys.stderr)
        return 1
    except ValueError as error:
        print(f"tensorad: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    return 0
