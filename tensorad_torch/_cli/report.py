"""The bond report, as text for people."""

import datetime
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..bonds import Status
from ..io import Holdings
from .analysis import Analysis
from .devices import describe
from .export import columns_of

_MOST_BONDS_SHOWN = 1000


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """The first column is aligned left and the others right."""
    lines = [header, *rows]
    widths = [max(len(line[i]) for line in lines) for i in range(len(header))]
    return [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in lines
    ]


def printable(text: str) -> str:
    """A file's line breaks and control codes must not reach the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]


def labelled(label: str, lines: Iterable[str]) -> list[str]:
    return [f"{'' if i else label:12}{printable(line)}" for i, line in enumerate(lines)]


def tenor_name(years: float) -> str:
    return f"{12 * years:.3g} Mo" if years < 1 else f"{years:g} Yr"


def _bond_lines(analysis: Analysis) -> list[str]:
    header = ("Bond", "Maturity", "Coupon %", "Price", "Yield %", "Z-spread bp", "Duration", "DV01")
    shown = analysis.status.cpu() != Status.SOLVED
    shown[:_MOST_BONDS_SHOWN] = True
    figures = columns_of(analysis, shown.nonzero()[:, 0])
    formats: dict[str, Callable[[Any], str]] = {
        "id": printable,
        "maturity": str,
        "coupon": lambda x: f"{100 * x:.3f}",
        "price": "{:.4f}".format,
        "yield": lambda x: f"{100 * x:.4f}",
        "z_spread": lambda x: f"{1e4 * x:.2f}",
        "duration": "{:.3f}".format,
        "dv01": "{:.5f}".format,
        "status": lambda x: "" if x == "solved" else x.replace("_", " "),
    }
    rows = zip(*(map(form, figures[name]) for name, form in formats.items()), strict=True)
    hidden = int((~shown).sum())
    rest = [f"... and {hidden:,} more, all solved; --out writes every bond"] if hidden else []
    return ["By bond, per 100 face", *table((*header, ""), rows), *rest]


def _skipped_line(line: int, name: str, reason: str) -> str:
    place = f"line {line}"
    return printable(
        f"  {place}  {reason}" if name == place else f"  {place}  {name:.40}  {reason}"
    )


def skipped_lines(holdings: Holdings) -> list[str]:
    if not holdings.skipped:
        return []
    rows = (_skipped_line(*row) for row in holdings.skipped)
    return [f"Skipped: {len(holdings.skipped):,}", *rows]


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
        (tenor_name(tenor), f"{100 * y:.3f}", f"{dv01:z,.4f}")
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
