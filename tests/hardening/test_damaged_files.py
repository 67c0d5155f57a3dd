"""The readers on seeded damage: a ValueError that names the file, or rows that are as written."""

import datetime
import io
import os
import zipfile
from random import Random

import numpy as np
import pytest

from tensorad_torch.io import read_par_yield_history

from ..files import RESAVINGS, write_workbook
from ..test_curve_files import ROWS
from ..test_file_layouts import HEADER, bonds_in

ROUNDS = 2 * int(os.environ.get("TENSORAD_FUZZ_ROUNDS", "40"))
BONDS = [
    [
        f"B{i}",
        (25 + 5 * i) / 800,
        datetime.date(2027 + 3 * i, 1 + i, 15),
        97.25 + i,
        1000.5 * (i + 1),
    ]
    for i in range(6)
]
TEXT = [HEADER, *([str(x) for x in bond] for bond in BONDS)]
INSERTS = [
    b"\0",
    b'"',
    b"\n",
    b"\r",
    b",",
    b";",
    b"\xff\xfe",
    b"-",
    b"e999",
    b"9" * 400,
    b"nan",
    b"<",
]


def damaged(content, random):
    at = random.randrange(len(content))
    end = at + random.choice([1, 1, 2, 20])
    middle = random.choice(
        [b"", random.randbytes(end - at), random.choice(INSERTS), 2 * content[at:end]]
    )
    return content[:at] if random.random() < 0.1 else content[:at] + middle + content[end:]


def damaged_inside(content, random):
    """A sound archive around a damaged part, which its checksums would otherwise give away."""
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(result, "w") as new:
        victim = random.choice(old.namelist())
        for name in old.namelist():
            new.writestr(
                name, damaged(old.read(name), random) if name == victim else old.read(name)
            )
    return result.getvalue()


def readings(path, read, seed):
    """What `read` makes of each damaged copy that it accepts."""
    content, random = path.read_bytes(), Random(seed)
    for attempt in range(ROUNDS):
        is_inside = path.suffix == ".xlsx" and attempt % 2
        path.write_bytes(
            (damaged_inside if is_inside else damaged)(content, random) if attempt else content
        )
        try:
            yield read(path)
        except ValueError as error:
            assert path.name in str(error)  # noqa: PT017


SAVINGS = RESAVINGS | {
    "workbook": lambda folder, _: write_workbook(folder, {"A": [HEADER, *BONDS]})
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("saving", SAVINGS)
def test_damage_in_one_place_changes_at_most_one_bond(saving, tmp_path):
    found = list(readings(SAVINGS[saving](tmp_path, TEXT), bonds_in, saving))
    assert found[0] == BONDS
    for bonds in found:
        # Damage to a header can hide the optional ids and faces.
        terms = [bond[1:4] for bond in bonds]
        assert sum(x not in [bond[1:4] for bond in BONDS] for x in terms) <= 1, bonds
        assert all(np.isfinite([bond[1], bond[3], bond[4]]).all() for bond in bonds)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("saving", RESAVINGS)
def test_a_damaged_curve_is_still_a_curve(saving, tmp_path):
    found = list(readings(RESAVINGS[saving](tmp_path, ROWS), read_par_yield_history, saving))
    assert found[0][2][-1].tolist() == [0.037, 0.038, 0.044]
    for dates, tenors, yields in found:
        assert yields.shape == (len(dates), len(tenors))
        assert (tenors.diff() > 0).all()
        assert not (yields.abs() > 1).any()
