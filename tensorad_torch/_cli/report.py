"""The bond report, as text for people and as CSV for programs."""

import csv
import datetime
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from ..bonds import Status
from ..io import Holdings
from .analysis import Analysis
from .devices import describe


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The first column is aligned left and the others right."""
    lines = [header, *rows]
    widths = [max(len(line[i]) for line in lines) for i in range(len(header))]
    return [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in lines
    ]


def _records(analysis: Analysis) -> Iterator[dict[str, Any]]:
    holdings, risk = analysis.holdings, analysis.risk
    columns: dict[str, list[Any]] = {
        "id": holdings.ids,
        "maturity": holdings.maturity,
        "coupon": holdings.coupon.tolist(),
        "price": holdings.price.tolist(),
        "accrued": holdings.book.accrued.tolist(),
        "yield": analysis.ytm.tolist(),
        "z_spread": analysis.z_spread.tolist(),
        "duration": risk.duration.tolist(),
        "convexity": risk.convexity.tolist(),
        "dv01": risk.dv01.tolist(),
        "status": [status.name.lower() for status in analysis.status],
    }
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def write_csv(analysis: Analysis, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    for number, record in enumerate(_records(analysis)):
        if number == 0:
            writer.writerow(record)
        if record["id"].startswith(("=", "+", "-", "@")):  # a spreadsheet would run it as a formula
            record["id"] = "'" + record["id"]
        writer.writerow(record.values())


def save_csv(analysis: Analysis, path: Path) -> None:
    """Replaces a file whole or not at all. A device or a pipe is written in place."""
    target = path.resolve()
    in_place = path.exists() and not path.is_file()
    draft = path if in_place else target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        with draft.open("w", newline="", encoding="utf-8") as file:
            write_csv(analysis, file)
        if not in_place:
            draft.replace(target)
    except OSError as error:
        if not in_place and draft.exists():
            draft.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None


def _bond_lines(analysis: Analysis) -> list[str]:
    header = ("Bond", "Maturity", "Coupon %", "Price", "Yield %", "Z-spread bp", "Duration", "DV01")
    rows = (
        (
            bond["id"],
            str(bond["maturity"]),
            f"{100 * bond['coupon']:.3f}",
            f"{bond['price']:.4f}",
            f"{100 * bond['yield']:.4f}",
            f"{1e4 * bond['z_spread']:.2f}",
            f"{bond['duration']:.3f}",
            f"{bond['dv01']:.5f}",
            "" if status is Status.SOLVED else bond["status"].replace("_", " "),
        )
        for bond, status in zip(_records(analysis), analysis.status, strict=True)
    )
    return ["By bond, per 100 face", *table((*header, ""), rows)]


def skipped_lines(holdings: Holdings) -> list[str]:
    if not holdings.skipped:
        return []
    rows = (f"  line {row.line}  {row.id}  {row.reason}" for row in holdings.skipped)
    return [f"Skipped: {len(holdings.skipped)}", *rows]


def _total_lines(analysis: Analysis) -> list[str]:
    unsolved = int(analysis.z_spread.isnan().sum())
    duration = 1e4 * analysis.dv01 / analysis.value if analysis.value else math.nan
    rows = [
        ("Bonds", f"{len(analysis.status) - unsolved:,}"),
        ("Skipped", f"{len(analysis.holdings.skipped):,}"),
        *([("Unsolved, left out", f"{unsolved:,}")] if unsolved else []),
        ("Face", f"{analysis.face:,.2f}"),
        ("Dirty value", f"{analysis.value:,.2f}"),
        ("Duration", f"{duration:.4f}"),
        ("DV01 (zero rates)", f"{analysis.dv01:,.4f}"),
    ]
    return table(("Totals", ""), rows)


def _tenor_lines(analysis: Analysis) -> list[str]:
    figures = (analysis.tenors.tolist(), analysis.par_yields.tolist(), analysis.par_dv01.tolist())
    rows = [
        (f"{12 * tenor:g} Mo" if tenor < 1 else f"{tenor:g} Yr", f"{100 * y:.3f}", f"{dv01:z,.4f}")
        for tenor, y, dv01 in zip(*figures, strict=True)
    ]
    rows.append(("All", "", f"{analysis.par_dv01.sum().item():,.4f}"))
    title = "DV01 by par-curve tenor, from backward() through the bootstrap"
    return [title, *table(("Tenor", "Par yield %", "DV01"), rows)]


def text(analysis: Analysis, settlement: datetime.date) -> str:
    holdings = analysis.holdings
    preamble = [
        f"Settlement  {settlement}",
        f"Device      {describe(holdings.book.device)}",
        "Read as     " + "\n            ".join(holdings.assumptions),
        "Measures    street yield; continuous z-spread; duration and DV01 against the zero curve",
    ]
    sections = (
        preamble,
        _bond_lines(analysis),
        skipped_lines(holdings),
        _total_lines(analysis),
        _tenor_lines(analysis),
    )
    return "\n\n".join("\n".join(section) for section in sections if section)
