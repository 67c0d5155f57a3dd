"""The manual's tables are rewritten from saved results, and nothing else is."""

import re
import shutil
from pathlib import Path

import pytest

from benchmarks import publish, records
from benchmarks.measure import Result
from benchmarks.records import Machine, Record
from benchmarks.tables import TABLES

ROOT = Path(__file__).parent.parent
CARD = Machine("A card", "torch 2.11.0", 4e12)


@pytest.fixture
def manual(tmp_path):
    (tmp_path / "docs").mkdir()
    for page in publish.PAGES:
        shutil.copy(ROOT / page, tmp_path / page)
    return tmp_path


def record(suite, name="op", milliseconds=0.5, machine=CARD):
    times = {
        "TensorAD": milliseconds,
        "torch eager": 1234.5,
        "torch.compile, a": 3,
        "torch.compile, b": 2,
    }
    results = [Result(key, 1e-3 * x, 3 * 2**20) for key, x in times.items()]
    return Record(suite, name, "8 x 8, float32", 10**9, machine, results)


def text_of(manual):
    return "".join((manual / page).read_text() for page in publish.PAGES)


def test_every_table_and_the_chart(manual):
    pytest.importorskip("matplotlib")
    prose = re.sub(r"<!-- (\w+) -->.*?<!-- /\1 -->", "", text_of(manual), flags=re.DOTALL)
    suites = {suite for table in TABLES.values() for suite in table.suites}
    measured = [*map(record, suites), record("tensor", "op, backward", 1.0)]
    assert sorted(publish.publish(measured, manual)) == sorted(TABLES)
    text = text_of(manual)
    assert re.sub(r"<!-- (\w+) -->.*?<!-- /\1 -->", "", text, flags=re.DOTALL) == prose
    assert "| `heston` | 8 x 8, float32 | 0.500 | 1,234 | 2.00 |  | 4.0x | 3.0 | 3.0 |" in text
    assert "| op | 0.500, 50%, 2,469x, 4.0x | 1.00, 25%, 1,234x, 2.0x | 50% | 50% |" in text
    assert (manual / "docs/speed.svg").read_text().count(">4.0x<") == 8


def test_a_table_needs_all_its_suites_and_takes_their_latest_results(manual):
    saved = manual / "results.jsonl"
    for each in (record("asian"), record("matmul"), record("matmul", milliseconds=0.25)):
        each.append_to(saved)
    assert publish.publish(records.read([saved]), manual) == ["matmul"]
    assert "| 8 x 8 | 0.250, 8.0x |\n\nMeasured on A card with torch 2.11.0." in text_of(manual)


def test_a_gain_is_against_the_peers_in_the_table(manual):
    measured = [*map(record, TABLES["options"].suites)]
    for each in measured:
        each.results.append(Result("the built-in Asian", 1e-4, None))
    assert publish.publish(measured, manual) == ["options"]
    assert "| `user-asian` | 8 x 8, float32 | 0.500 | 1,234 | 2.00 |  | 4.0x |" in text_of(manual)


def test_results_of_a_cpu_are_refused(manual):
    with pytest.raises(ValueError, match="matmul was run on a CPU"):
        publish.publish([record("matmul", machine=Machine("cpu (avx2)", "", 1e10))], manual)
