"""`tensorad bonds`: its flags, and the way from two files to the report."""

import argparse
import datetime
import io
import sys
from pathlib import Path
from typing import Any

from ..bonds._terms import DAY_COUNTS
from ..io import read_bonds
from ..io._date_cells import ORDERS
from ..io._par_yields import CurveFile
from . import export, report
from .analysis import analyse
from .devices import pick_device
from .settlement import next_business_day

_UNITS = ("percent", "decimal")


def _date(text: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a date like 2026-03-24") from None


def _png(text: str) -> Path:
    if Path(text).suffix.lower() != ".png":
        raise argparse.ArgumentTypeError(f"{text!r} does not end in .png")
    return Path(text)


# Keywords of read_bonds, each with its flag's settings.
_READING: dict[str, dict[str, Any]] = {
    "price_column": {"metavar": "NAME", "help": "the column of prices"},
    "face_column": {"metavar": "NAME", "help": "the column of face amounts held"},
    "coupon_column": {"metavar": "NAME", "help": "the column of coupon rates"},
    "maturity_column": {"metavar": "NAME", "help": "the column of maturity dates"},
    "id_column": {"metavar": "NAME", "help": "the column that names each bond"},
    "coupon_units": {"choices": _UNITS},
    "date_order": {"choices": ORDERS, "help": "of dates like 01/02/2027, in both files"},
    "decimal_mark": {"choices": (".", ","), "metavar": ".|,", "help": "of amounts like 1.250"},
    "sheet": {"metavar": "NAME", "help": "of the bond workbook"},
}
_CONVENTIONS: dict[str, dict[str, Any]] = {
    "frequency": {"type": int, "metavar": "N", "help": "coupons a year; default: 2"},
    "day_count": {
        "type": str.upper,
        "choices": DAY_COUNTS,
        "metavar": "NAME",
        "help": f"{', '.join(DAY_COUNTS)}; default: the first, and ACT/365F for bills",
    },
    "dated": {"type": _date, "metavar": "DATE", "help": "when interest starts"},
    "first_coupon": {"type": _date, "metavar": "DATE", "help": "when it is first paid"},
    "redemption": {"type": float, "metavar": "PRICE", "help": "per 100 face; default: 100"},
    "end_of_month": {
        "action": argparse.BooleanOptionalAction,
        "help": "a maturity at a month's end puts every coupon at one; default: it does",
    },
    "ex_coupon_days": {"type": int, "metavar": "N", "help": "calendar days; default: 0"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="CSV or .xlsx with coupons, maturities and prices")
    parser.add_argument("--curve", type=Path, required=True, help="the same, of par yields by date")
    parser.add_argument("--date", type=_date, required=True, help="the curve's row, as 2026-03-24")
    parser.add_argument("--settle", type=_date, help="default: the business day after --date")
    parser.add_argument("--out", metavar="FILE.csv", help="one row per bond; - for standard output")
    parser.add_argument("--plot", type=_png, metavar="FILE.png", help="curve, spreads, key rates")
    reading = parser.add_argument_group("if a file leaves it open")
    conventions = parser.add_argument_group("for the bonds whose rows do not say")
    for group, keywords in ((reading, _READING), (conventions, _CONVENTIONS)):
        for keyword, settings in keywords.items():
            flag = "--" + keyword.replace("_", "-")
            group.add_argument(flag, default=argparse.SUPPRESS, **settings)
    reading.add_argument("--curve-units", choices=_UNITS)
    reading.add_argument("--curve-sheet", metavar="NAME", help="of the curve workbook")


def _check_outputs(options: argparse.Namespace) -> None:
    taken = dict.fromkeys((options.file.resolve(), options.curve.resolve()), "an input file")
    for flag, name in (("--out", options.out), ("--plot", options.plot)):
        if name not in (None, "-"):
            path = Path(name).resolve()
            if path in taken:
                raise ValueError(f"{flag} {name} would overwrite {taken[path]}")
            taken[path] = f"the file of {flag}"
    if Path(options.out or "").suffix.lower() in (".xlsx", ".xls"):
        raise ValueError(f"--out {options.out}: the output is CSV, so name it .csv")


def run(options: argparse.Namespace) -> None:
    device = pick_device(options.device)
    _check_outputs(options)
    settlement = options.settle or next_business_day(options.date)
    given = {name: x for name, x in vars(options).items() if name in _READING | _CONVENTIONS}
    curves = CurveFile(
        options.curve, options.curve_units, given.get("date_order"), options.curve_sheet
    )
    tenors, par_yields = curves.curve(options.date)
    holdings = read_bonds(options.file, settlement, **given, device=device)
    if not holdings.ids:
        why = "".join(f"; line {row.line}: {row.reason}" for row in holdings.skipped[:3])
        raise ValueError(f"{options.file}: no row can be priced{why or '; it has only a header'}")
    analysis = analyse(holdings, tenors, par_yields)

    if options.plot is not None:
        from . import plot  # matplotlib is slow to import

        plot.save_png(analysis, settlement, options.plot)
    sources = [
        *report.labelled("Bonds", [str(options.file), *holdings.assumptions]),
        *report.labelled("Curve", [f"{options.curve}, on {options.date}", *curves.assumptions]),
    ]
    if options.out == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        export.write_csv(analysis, sys.stdout)
        notes = [*sources, f"Settlement  {settlement}", *report.skipped_lines(holdings)]
        print("\n".join(notes), file=sys.stderr)
        return
    if options.out is not None:
        export.save_csv(analysis, Path(options.out))
    print("\n".join([*sources, report.text(analysis, settlement)]))
