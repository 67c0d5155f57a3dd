"""A file's bytes as rows of text: CSV with any usual separator and encoding, or a workbook."""

import contextlib
import csv
import functools
import io
import json
import os
import warnings
import zipfile
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

MOST_BYTES = 512 * 2**20
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_ZIP_SIGNATURE, _OLD_WORKBOOK_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

Rows: TypeAlias = Iterator[tuple[int, list[str]]]  # each with its line number


class BrokenRowsError(ValueError):
    """From some line on, the rows cannot be told apart."""


class Grid(NamedTuple):
    """One way to see a file as rows: a sheet, or its text split at one separator."""

    description: str
    rows: Callable[[], Rows]
    sheet: str | None = None
    separator: str | None = None


def _refuse_if_large(path: Path, size: int, what: str = "the file") -> None:
    if size > MOST_BYTES:
        raise ValueError(f"{path}: {what} is larger than the limit of {MOST_BYTES >> 20} MiB")


def _read_bytes(path: Path) -> bytes:
    with path.open("rb") as file, io.BytesIO() as content:
        _refuse_if_large(path, os.fstat(file.fileno()).st_size)
        while block := file.read(2**20):  # a pipe has no size to ask for
            content.write(block)
            _refuse_if_large(path, content.tell())
        return content.getvalue()


def _encoding(content: bytes) -> str:
    encoding = json.detect_encoding(content)  # UTF-8, -16 or -32, with or without a BOM
    try:
        content.decode(encoding)
    except UnicodeDecodeError:
        return "cp1252" if encoding == "utf-8" else encoding
    return encoding


def _text_rows(content: bytes, encoding: str, separator: str) -> Rows:
    last_line = ""

    def lines() -> Iterator[str]:
        nonlocal last_line
        for text in io.TextIOWrapper(io.BytesIO(content), encoding, "replace", newline=""):
            yield (last_line := text)

    split = functools.partial(csv.reader, delimiter=separator, skipinitialspace=True)
    reader, line = split(lines(), strict=True), 1
    while True:
        try:
            for cells in reader:
                yield line, cells
                line = reader.line_num + 1
            return
        except csv.Error as error:
            # Stray quotes within a line are harmless, but one left open swallows rows.
            is_open = reader.line_num > line or last_line.count('"') % 2 == 1
            if is_open or len(last_line) > csv.field_size_limit():
                raise BrokenRowsError(
                    f"line {line} is not valid CSV ({error}); is a quote left open?"
                ) from None
            yield line, next(split([last_line]))
            line += 1


def _cell_text(cell: Any) -> str:
    value = cell.value
    if type(value) not in (int, float):
        return "" if value is None else str(value)
    text, sign = str(value), ""
    if "%" in cell.number_format and _scales_to_percent(cell.number_format):
        text, sign = f"{Decimal(text).scaleb(2):f}", "%"
    # A fourth decimal keeps 97.125 from looking as if the point marked thousands.
    return text + ("0" if text[-4:-3] == "." and "e" not in text else "") + sign


@functools.lru_cache
def _scales_to_percent(number_format: str) -> bool:
    """A percent sign that is quoted or escaped is only decoration."""
    return "%" in "".join(number_format.replace("\\%", "").split('"')[::2])


def _sheet_rows(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # some writers state them wrongly, which would cut rows off
    try:
        for line, cells in enumerate(sheet.iter_rows(), 1):
            texts = [_cell_text(cell) for cell in cells]
            while texts and not texts[-1]:  # formatting can reach to the sheet's last column
                texts.pop()
            yield line, texts
    except Exception as error:  # openpyxl passes on whatever its XML and zip readers raise
        raise BrokenRowsError(f"sheet {sheet.title!r} is damaged ({error})") from None


def _sheets(path: Path, content: bytes) -> list[Grid]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            unzipped_size = sum(member.file_size for member in archive.infolist())
        if unzipped_size <= MOST_BYTES:
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except Exception as error:  # as in _sheet_rows
        raise ValueError(f"{path}: this is not a readable .xlsx workbook ({error})") from None
    _refuse_if_large(path, unzipped_size, "the unzipped workbook")
    return [
        Grid(f"sheet {sheet.title!r}", functools.partial(_sheet_rows, sheet), sheet=sheet.title)
        for sheet in book.worksheets
    ]


def _splittings(content: bytes) -> list[Grid]:
    encoding = _encoding(content)
    return [
        Grid(
            f"{encoding.removesuffix('-sig').upper()} text split at {name}",
            functools.partial(_text_rows, content, encoding, separator),
            separator=separator,
        )
        for separator, name in _SEPARATORS.items()
    ]


@contextlib.contextmanager
def open_grids(path: Path) -> Iterator[list[Grid]]:
    """The content tells the format; the file's name does not count."""
    content = _read_bytes(path)
    if content.startswith(_OLD_WORKBOOK_SIGNATURE):
        raise ValueError(f"{path}: this is an .xls or encrypted workbook; save it as .xlsx or CSV")
    if not content.startswith(_ZIP_SIGNATURE):
        yield _splittings(content)
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles that it would not save
        yield _sheets(path, content)
