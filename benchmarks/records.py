"""Measurements as lines of JSON, so that runs can be made apart and published together."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from .measure import Result


@dataclass(frozen=True)
class Machine:
    name: str
    versions: str
    bandwidth: float  # of a copy, in bytes a second


@dataclass
class Record:
    suite: str
    name: str
    description: str
    bytes_moved: int | None
    machine: Machine
    results: list[Result]  # TensorAD first

    @property
    def ours(self) -> Result:
        return self.results[0]

    def best(self, prefix: str | tuple[str, ...] = "") -> Result | None:
        """The fastest of the peers whose names start so."""
        peers = [x for x in self.results[1:] if x.name.startswith(prefix)]
        return min(peers, key=lambda x: x.seconds, default=None)

    def gain(self, prefix: str | tuple[str, ...] = "") -> float | None:
        peer = self.best(prefix)
        return None if peer is None else peer.seconds / self.ours.seconds

    def append_to(self, path: Path) -> None:
        with path.open("a") as file:
            print(json.dumps(asdict(self)), file=file)


def read(paths: Iterable[Path]) -> list[Record]:
    """A later measurement of a workload replaces an earlier one."""
    latest = {}
    for line in (line for path in paths for line in path.read_text().splitlines()):
        fields = json.loads(line)
        fields["machine"] = Machine(**fields["machine"])
        fields["results"] = [Result(**x) for x in fields["results"]]
        record = Record(**fields)
        latest[record.suite, record.name, record.description] = record
    return list(latest.values())
