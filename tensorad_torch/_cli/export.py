"""One row per bond as CSV, and files that are replaced whole or not at all."""

import contextlib
import csv
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import torch
from torch import Tensor

from ..bonds import Status
from .analysis import Analysis

_BONDS_PER_CHUNK = 50_000
_FORMULA_STARTS = ("=", "+", "-", "@")


def _status_name(status: int, is_callable: bool) -> str:
    if is_callable and status == Status.SOLVED:
        return "callable_valued_to_maturity"
    return Status(status).name.lower()


def columns_of(analysis: Analysis, bonds: Tensor) -> dict[str, list[Any]]:
    """The columns of `--out`, for the bonds at these indices."""
    holdings, risk, indices = analysis.holdings, analysis.risk, bonds.tolist()

    def picked(values: Tensor) -> list[Any]:
        return values[bonds].tolist()

    return {
        "id": [holdings.ids[i] for i in indices],
        "maturity": [holdings.maturity[i] for i in indices],
        "coupon": picked(holdings.coupon),
        "price": picked(holdings.price),
        "accrued": picked(holdings.book.accrued),
        "yield": picked(analysis.ytm),
        "z_spread": picked(analysis.z_spread),
        "duration": picked(risk.duration),
        "convexity": picked(risk.convexity),
        "dv01": picked(risk.dv01),
        "status": [*map(_status_name, picked(analysis.status), picked(holdings.is_callable))],
    }


def _as_text(name: str) -> str:
    """A spreadsheet would run it as a formula, and would end the row at a bare carriage return."""
    name = name.replace("\r\n", "\n").replace("\r", "\n")
    return "'" + name if name.lstrip().startswith(_FORMULA_STARTS) else name


def write_csv(analysis: Analysis, file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    for number, bonds in enumerate(
        torch.split(torch.arange(len(analysis.status)), _BONDS_PER_CHUNK)
    ):
        columns = columns_of(analysis, bonds)
        if number == 0:
            writer.writerow(columns)
        columns["id"] = [*map(_as_text, columns["id"])]
        writer.writerows(zip(*columns.values(), strict=True))


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which then takes the file's place. A device or a pipe has none."""
    target = path.resolve()
    draft = target.with_name(f".tensorad-{os.urandom(8).hex()}.tmp")
    try:
        if path.exists() and not path.is_file():
            yield path
            return
        draft.touch(exist_ok=False)
        try:
            if target.exists():
                shutil.copymode(target, draft)
            yield draft
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def save_csv(analysis: Analysis, path: Path) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        write_csv(analysis, file)
