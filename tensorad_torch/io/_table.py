"""A CSV file as named columns of text, with the line number of each row."""

import csv
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


class Row(NamedTuple):
    line: int
    cells: list[str]  # at least one for each column


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[Row]

    def error(self, message: str) -> ValueError:
        return ValueError(f"{self.path}: {message}")

    def columns(self, names: Iterable[str]) -> list[int]:
        """Those with any of the names, in the names' order. Case and punctuation do not count."""
        keys = [_key(name) for name in self.header]
        return [i for name in names for i, key in enumerate(keys) if key and key == _key(name)]

    def optional_column(self, names: Iterable[str]) -> int | None:
        found = self.columns(names)
        if found and len(self.columns([self.header[found[0]]])) > 1:
            raise self.error(f"more than one column is named {self.header[found[0]]!r}")
        return found[0] if found else None

    def column(self, *names: str) -> int:
        found = self.optional_column(names)
        if found is None:
            present = ", ".join(name for name in self.header if name)
            raise self.error(f"no column is named {names[0]!r}; the header has: {present:.400}")
        return found

    def cells(self, column: int) -> list[str]:
        return [row.cells[column] for row in self.rows]

    def overflows(self, row: Row) -> bool:
        """Cells beyond the header mean that the row's columns cannot be trusted."""
        return any(row.cells[len(self.header) :])


def read_table(path: PathLike) -> Table:
    """The first row that is not empty is the header."""
    source = Path(path)
    rows = []
    with source.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.reader(file, strict=True)
        try:
            line = 1
            for cells in reader:
                stripped = [cell.strip() for cell in cells]
                if any(stripped):
                    rows.append(Row(line, stripped))
                line = reader.line_num + 1
        except UnicodeDecodeError:
            raise ValueError(f"{source}: this is not UTF-8 text; save it as CSV UTF-8") from None
        except csv.Error as error:
            raise ValueError(f"{source}: line {line} is not valid CSV ({error})") from None
    if not rows:
        raise ValueError(f"{source}: the file is empty")
    header = rows.pop(0).cells
    for row in rows:
        row.cells.extend([""] * (len(header) - len(row.cells)))
    return Table(source, header, rows)
