"""Writes tables as people and their programs save them."""

import csv
import io
from pathlib import Path

import pytest


def write_lines(folder, *lines):
    path = Path(folder) / "input.csv"
    path.write_bytes("\r\n".join(lines).encode())
    return path


def write_csv(folder, rows, *, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    path = Path(folder) / "saved.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    return path


def write_workbook(folder, sheets, formats=None):
    """`formats` maps a column's letter to its number format."""
    book = pytest.importorskip("openpyxl").Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(list(row))
        for letter, number_format in (formats or {}).items():
            for cell in sheet[letter]:
                cell.number_format = number_format
    path = Path(folder) / "saved.xlsx"
    book.save(path)
    return path


def titled(rows):
    return [["Société Générale, as of", "Mar 24, 2026"], [], [" "], *rows, [], ["Notes:\nnone"]]


# Each changes how a table is saved, and nothing that it says.
RESAVINGS = {
    "semicolons": lambda folder, rows: write_csv(folder, rows, delimiter=";"),
    "bars": lambda folder, rows: write_csv(folder, rows, delimiter="|"),
    "utf-16 tabs": lambda folder, rows: write_csv(folder, rows, delimiter="\t", encoding="utf-16"),
    "utf-8 with BOM": lambda folder, rows: write_csv(folder, rows, encoding="utf-8-sig"),
    "cp1252": lambda folder, rows: write_csv(folder, titled(rows), encoding="cp1252"),
    "old Mac": lambda folder, rows: write_csv(folder, rows, lineterminator="\r"),
    "all quoted": lambda folder, rows: write_csv(folder, rows, quoting=csv.QUOTE_ALL),
    "sep line": lambda folder, rows: write_csv(folder, [["sep=", ""], *rows], delimiter=";"),
    "titles": lambda folder, rows: write_csv(folder, titled(rows), delimiter=";"),
    "reversed": lambda folder, rows: write_csv(folder, [row[::-1] for row in rows]),
    "padded": lambda folder, rows: write_csv(folder, [["", *(f" {x} " for x in r)] for r in rows]),
    "capitals": lambda folder, rows: write_csv(folder, [map(str.upper, rows[0]), *rows[1:]]),
    "empty rows": lambda folder, rows: write_csv(folder, [x for r in rows for x in (r, [""] * 9)]),
    "header twice": lambda folder, rows: write_csv(folder, [*rows[:2], rows[0], *rows[2:]]),
    "decimal commas": lambda folder, rows: write_csv(
        folder, [[x.replace(".", ",") for x in row] for row in rows], delimiter=";"
    ),
    "quoted decimal commas": lambda folder, rows: write_csv(
        folder, [[x.replace(".", ",") for x in row] for row in rows]
    ),
    "workbook of text": lambda folder, rows: write_workbook(
        folder, {"About": [["An example"]], "Data": titled(rows)}
    ),
}
