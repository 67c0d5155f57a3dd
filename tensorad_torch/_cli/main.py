"""Parses the command line, and turns bad input into one line and a non-zero exit."""

import argparse
import datetime
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import torch

from .. import _library, io
from . import demo, report
from .analysis import analyse, next_business_day
from .devices import describe, pick_device


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _date(text: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date like 2026-03-24") from None


def _bonds(options: argparse.Namespace) -> None:
    device = pick_device(options.device)
    inputs = (options.file.resolve(), options.curve.resolve())
    if options.out not in (None, "-") and Path(options.out).resolve() in inputs:
        raise ValueError(f"--out {options.out} would overwrite an input file")
    settlement = options.settle or next_business_day(options.date)
    holdings = io.read_bonds(
        options.file,
        settlement,
        price_column=options.price_column,
        face_column=options.face_column,
        coupon_units=options.coupon_units,
        date_order=options.date_order,
        device=device,
    )
    if not holdings.ids:
        why = "".join(f"; line {row.line}: {row.reason}" for row in holdings.skipped[:1])
        raise ValueError(f"{options.file}: no row can be priced{why}")
    tenors, par_yields = io.read_par_yields(
        options.curve, options.date, units=options.curve_units, date_order=options.date_order
    )
    analysis = analyse(holdings, tenors, par_yields)
    if options.out == "-":
        report.write_csv(analysis, sys.stdout)
        for line in (*holdings.assumptions, *report.skipped_lines(holdings)):
            print(line, file=sys.stderr)
        return
    if options.out is not None:
        report.save_csv(analysis, Path(options.out))
    print(f"Bonds       {options.file}")
    print(f"Curve       {options.curve}, par yields of {options.date}")
    print(report.text(analysis, settlement))


def _demo(options: argparse.Namespace) -> None:
    demo.run(pick_device(options.device))


def _info(_: argparse.Namespace) -> None:
    architectures = ", ".join(f"sm_{name.split('-')[0]}" for name in _library.CUDA_ARCHITECTURES)
    print(f"PyTorch     {torch.__version__} (built for {_library.TORCH_VERSION})")
    print(f"CPU         {describe(torch.device('cpu'))}")
    print(f"CUDA build  {architectures or 'none'}")
    print(f"GPU         {torch.cuda.get_device_name() if torch.cuda.is_available() else 'none'}")


def _parser() -> _Parser:
    parser = _Parser(prog="tensorad", description="Differentiable bond and option pricing.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    bonds = commands.add_parser("bonds", help="yields, spreads and risk of a file of bonds")
    bonds.set_defaults(run=_bonds)
    bonds.add_argument("file", type=Path, help="CSV with coupon, maturity and price columns")
    bonds.add_argument("--curve", type=Path, required=True, help="CSV of par yields by date")
    bonds.add_argument("--date", type=_date, required=True, help="the curve's row, as 2026-03-24")
    bonds.add_argument("--settle", type=_date, help="default: the business day after --date")
    bonds.add_argument("--price-column", metavar="NAME", help="if several columns hold prices")
    bonds.add_argument("--face-column", metavar="NAME", help="if several columns hold amounts")
    units = ("percent", "decimal")
    bonds.add_argument("--coupon-units", choices=units, help="if the bond file leaves it open")
    bonds.add_argument("--curve-units", choices=units, help="if the curve file leaves it open")
    bonds.add_argument(
        "--date-order", choices=("month-first", "day-first"), help="of dates like 01/02/2027"
    )
    bonds.add_argument("--out", metavar="FILE.csv", help="one row per bond; - for standard output")
    shown = commands.add_parser("demo", help="bond risk and Monte Carlo Greeks on synthetic data")
    shown.set_defaults(run=_demo)
    for command in (bonds, shown):
        command.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    commands.add_parser("info", help="versions and devices").set_defaults(run=_info)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough; keep Python's exit from flushing again
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        print(f"tensorad: {error.filename}: {error.strerror}", file=sys.stderr)
        return 1
    except ValueError as error:
        print(f"tensorad: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    return 0
