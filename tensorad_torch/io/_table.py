"""Finds the header in a file, and holds the rows below it as columns of text."""

import collections
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._source import BrokenRowsError, Grid, Rows, open_grids

PathLike: TypeAlias = str | os.PathLike[str]
Mask: TypeAlias = NDArray[np.bool_]

MOST_CELLS = 50_000_000
_MOST_TITLE_ROWS = 100
_CELLS_PER_CHUNK = 20_000
_MOST_SHARED_TEXTS = 2**16  # a column with more, like ids, is not worth searching for repeats
_INVISIBLE = "\0\ufeff\u200b"
_BLANKS = frozenset(
    (
        "",
        "-",
        "--",
        "\u2013",
        "\u2014",
        ".",
        "n/a",
        "na",
        "n.a.",
        "<na>",
        "nd",
        "nan",
        "nat",
        "null",
    )
)
CURRENCIES = r"[$€£¥]|US\$|USD|EUR|GBP|CHF|JPY|CAD|AUD"
# Only those that leave the scale alone: "Par (000s)" is not "Par".
_UNIT_SUFFIX = re.compile(
    rf"[\s_(\[]+(in )?({CURRENCIES}|%|pct|percent|decimal|per 100|32nds|[dmy]+[/.-][dmy/.-]+)\W*$",
    re.IGNORECASE,
)


@functools.lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Case, punctuation and a unit at the end do not count in a column's name."""
    return re.sub(r"[\W_]", "", without_unit(name).casefold())


def without_unit(name: str) -> str:
    return _UNIT_SUFFIX.sub("", name[:200])


def is_blank(text: str) -> bool:
    """Data vendors follow #N/A with a reason."""
    return text.lower() in _BLANKS or text[:4].lower() == "#n/a"


def spelled(option: str, flag: str | None = None) -> str:
    """An option as Python and the command line spell it."""
    return f"{option}= (--{flag or option.replace('_', '-')})"


def _advice(option: str | None) -> str:
    return f"; name the column with {spelled(option)}" if option else ""


def _bare(cell: str) -> str:
    """Exports write ="00123" to keep a spreadsheet from reading a number."""
    text = cell.strip().strip(_INVISIBLE)
    return text[2:-1].strip() if text.startswith('="') and text.endswith('"') else text


@dataclass(frozen=True, eq=False)
class Column:
    """A text that many rows repeat is stored, and read, once."""

    name: str
    texts: list[str]
    codes: NDArray[np.int32]  # for each row, an index into `texts`

    def __getitem__(self, row: int) -> str:
        return self.texts[int(self.codes[row])]

    def map(self, read: Callable[[str], Any], dtype: DTypeLike) -> NDArray[Any]:
        return np.fromiter(map(read, self.texts), dtype, len(self.texts))[self.codes]

    def filled(self) -> Mask:
        return ~self.map(is_blank, bool)


class Layout(NamedTuple):
    """How to know one kind of file."""

    likeness: Callable[[list[str]], float]  # of a row to the header, from 0 to 1
    sheet_flag: str
    implied_header: Callable[[list[str]], list[str] | None] = lambda _: None  # of a row of data


@dataclass(frozen=True)
class Table:
    path: Path
    layout: Layout
    separator: str | None
    description: str
    titles: list[tuple[int, list[str]]]  # the rows above the header, each with its line
    columns: list[Column]
    lines: NDArray[np.int64]
    widths: NDArray[np.int32]  # each row's number of cells

    @property
    def overflows(self) -> Mask:
        """Cells beyond the header mean that a row's columns cannot be trusted."""
        return self.widths > len(self.columns)

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.path}: {message}")

    def row(self, row: int) -> list[str]:
        return [column[row] for column in self.columns]

    def ends_before(self, columns: Iterable[Column]) -> Mask:
        """The rows that stop short of one of these. The missing cell may have been any."""
        return self.widths <= max(map(self.columns.index, columns))

    def named(self, names: Iterable[str]) -> list[Column]:
        """Those with any of the names, in the names' order."""
        keys = dict.fromkeys(filter(None, map(name_key, names)))
        return [column for key in keys for column in self.columns if name_key(column.name) == key]

    def optional_column(self, *names: str, option: str | None = None) -> Column | None:
        found = self.named(names)
        if found and len(self.named([found[0].name])) > 1:
            raise self.error(f"more than one column is named {found[0].name!r}{_advice(option)}")
        return found[0] if found else None

    def column(self, *names: str, option: str | None = None) -> Column:
        found = self.optional_column(*names, option=option)
        if found is None:
            present = repr(", ".join(column.name for column in self.columns if column.name))[1:-1]
            raise self.error(
                f"no column is named {names[0]!r}; the header has: {present:.400}{_advice(option)}"
            )
        return found

    def chosen_column(self, name: str) -> Column:
        """The exact spelling tells "Price (USD)" from "Price (EUR)"."""
        exact = [column for column in self.columns if column.name.casefold() == name.casefold()]
        return exact[0] if len(exact) == 1 else self.column(name)

    def repeats_header(self, row: int) -> bool:
        """Raises for a header that differs, since the rows below it would be misread."""
        cells = self.row(row)
        if self.layout.likeness(cells) < 1:
            return False
        if [*map(name_key, cells)] != [name_key(column.name) for column in self.columns]:
            raise self.error(
                f"line {self.lines[row]} starts a second table with other columns; "
                "save each table in a file of its own"
            )
        return True

    def unused(self, used: Iterable[Column | None]) -> list[str]:
        taken = set(used)
        names = [column.name for column in self.columns if column.name and column not in taken]
        return [f"no figures taken from: {', '.join(names):.400}"] if names else []


class _Header(NamedTuple):
    likeness: float
    names: list[str]
    grid: Grid
    position: int  # among the rows that are not empty
    line: int
    is_implied: bool


def _filled(rows: Rows) -> Rows:
    return (row for row in rows if "".join(row[1]).strip())


def _possible_headers(grid: Grid, layout: Layout) -> Iterator[_Header]:
    may_be_headerless = True
    rows = itertools.islice(_filled(grid.rows()), _MOST_TITLE_ROWS + 1)
    for position, (line, cells) in enumerate(rows):
        texts = [_bare(cell) for cell in cells]
        implied = layout.implied_header(texts) if may_be_headerless else None
        names = implied or texts
        likeness = layout.likeness(names)
        may_be_headerless &= likeness == 0
        yield _Header(likeness, names, grid, position, line, implied is not None)


def _find_header(path: Path, grids: list[Grid], layout: Layout) -> _Header:
    """The first row with all that a header needs, or else the closest, for the error to quote."""
    found: list[_Header] = []
    obstacles = []
    for grid in grids:
        try:
            for header in _possible_headers(grid, layout):
                found.append(header)
                if header.likeness == 1:
                    break
        except BrokenRowsError as error:  # to be expected of the wrong separators
            obstacles.append(str(error))
    sheets = [repr(x.grid.sheet) for x in found if x.likeness == 1 and x.grid.sheet is not None]
    if len(sheets) > 1:
        raise ValueError(
            f"{path}: sheets {' and '.join(sheets)} each hold such a table; "
            f"name one with {spelled('sheet', layout.sheet_flag)}"
        )
    if not found:
        raise ValueError(f"{path}: {obstacles[0] if obstacles else 'the file is empty'}")
    return max(found, key=lambda header: (header.likeness, -header.position, len(header.names)))


class _ColumnBuilder:
    def __init__(self) -> None:
        self._known: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        self._later: list[str] = []
        self._codes = [np.empty(0, np.int32)]

    def extend(self, cells: tuple[str, ...]) -> None:
        if len(self._known) < _MOST_SHARED_TEXTS:
            self._codes.append(np.fromiter(map(self._known.__getitem__, cells), np.int32))
            return
        start = len(self._known) + len(self._later)
        self._codes.append(np.arange(start, start + len(cells), dtype=np.int32))
        self._later += cells

    def build(self, name: str) -> Column:
        texts = [*self._known, *self._later]
        everything = "".join(texts)
        clean = _bare if any(x in everything for x in '"' + _INVISIBLE) else str.strip
        return Column(name, [*map(clean, texts)], np.concatenate(self._codes))


def _collect(
    rows: Rows, names: list[str]
) -> tuple[list[Column], NDArray[np.int64], NDArray[np.int32]]:
    """The columns, and each row's line and cells. Empty cells beyond the header do not count."""
    width = len(names)
    builders = [_ColumnBuilder() for _ in names]
    lines: list[int] = []
    uneven: dict[int, int] = {}
    while chunk := list(itertools.islice(rows, _CELLS_PER_CHUNK // width + 1)):
        for line, cells in chunk:
            if len(cells) != width:
                if len(cells) < width or "".join(cells[width:]).strip():
                    uneven[len(lines)] = len(cells)
                cells[width:] = [""] * (width - len(cells))
            lines.append(line)
        if len(lines) * width > MOST_CELLS:
            raise BrokenRowsError(f"the table is larger than the limit of {MOST_CELLS:,} cells")
        by_column = zip(*(cells for _, cells in chunk), strict=True)
        for builder, texts in zip(builders, by_column, strict=True):
            builder.extend(texts)
    widths = np.full(len(lines), width, np.int32)
    widths[list(uneven)] = list(uneven.values())
    columns = [*map(_ColumnBuilder.build, builders, names)]
    return columns, np.array(lines, np.int64), widths


def _describe(header: _Header) -> str:
    where = f"the header on line {header.line}"
    if header.is_implied:
        where = f"no header, taken as {', '.join(filter(None, header.names))}"
    titles = f"; {header.position} title row(s) passed over" if header.position else ""
    return f"{header.grid.description}, with {where}{titles}"


def read_table(path: PathLike, layout: Layout, sheet: str | None) -> Table:
    source = Path(path)
    with open_grids(source) as grids:
        if sheet is not None:
            present = ", ".join(repr(grid.sheet) for grid in grids if grid.sheet) or "no sheets"
            grids = [grid for grid in grids if grid.sheet == sheet]
            if not grids:
                raise ValueError(f"{source}: no sheet is named {sheet!r}; the file has {present}")
        header = _find_header(source, grids, layout)
        rows = _filled(header.grid.rows())
        titles = list(itertools.islice(rows, header.position))
        if not header.is_implied:
            next(rows)
        try:
            columns, lines, widths = _collect(rows, header.names)
        except BrokenRowsError as error:
            raise ValueError(f"{source}: {error}") from None
    separator = header.grid.separator
    if separator is None:  # a workbook's cells cannot slip into the next column
        widths[:] = len(columns)
    return Table(source, layout, separator, _describe(header), titles, columns, lines, widths)
