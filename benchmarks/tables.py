"""The manual's tables of GPU figures, each from the records of its suites."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from .measure import Result
from .records import Record

BACKWARD = ", backward"
PEERS = ("torch eager", "torch.compile", "JAX")
HEADLINES = {
    "asian": "Asian option, 2^20 paths x 252 steps",
    "heston": "Heston, the same size",
    "local-vol": "Local volatility, with 672 vegas",
    "autocallable": "An autocallable written in PyTorch, 2^22 paths",
    "z-spread": "Z-spreads of 2^20 bonds",
    "key-rates": "Key rates of 2^20 bonds, no gradients",
    "scenarios-gradients": "1,000 scenarios x 100,000 bonds",
    "zero-coupon": "2^26 zero-coupon bonds",
}


class Table(NamedTuple):
    suites: Sequence[str]
    write: Callable[[list[Record]], str]


def _figure(value: float, digits: int = 3) -> str:
    text = f"{value:#.{digits}g}"
    return f"{value:,.0f}" if "e+" in text else text.rstrip(".")


def ratio(value: float | None) -> str:
    return "" if value is None else _figure(value, 3 if 1 <= round(value, 2) < 2 else 2) + "x"


def _ms(result: Result | None, unit: float = 1e3) -> str:
    return "" if result is None else _figure(unit * result.seconds)


def _mib(result: Result | None) -> str:
    peak = None if result is None else result.peak_bytes
    return "" if peak is None else _figure(peak / 2**20, 2) if peak else "0"


def _share(record: Record) -> str:
    if not record.bytes_moved:
        return "a view" if record.bytes_moved == 0 else ""
    return f"{record.bytes_moved / record.ours.seconds / record.machine.bandwidth:.0%}"


def _markdown(header: str, rows: Iterable[tuple[Record, Sequence[str]]], labels: int = 1) -> str:
    """The first `labels` columns are text. If the cards differ, each row names its own."""
    rows = list(rows)
    machines = dict.fromkeys((x.machine.name, x.machine.versions) for x, _ in rows)
    is_mixed = len({name for name, _ in machines}) > 1
    names = header.split("|") + ["Card"] * is_mixed
    lines = [names, *([*cells, *[x.machine.name] * is_mixed] for x, cells in rows)]
    text = [f"| {' | '.join(line)} |" for line in lines]
    text.insert(1, "|" + "---|" * labels + "--:|" * (len(names) - labels))
    caption = "; ".join(f"{name} with {versions}" for name, versions in machines)
    return "\n".join([*text, "", f"Measured on {caption}."])


def _with_backward(records: list[Record]) -> list[tuple[Record, Record | None]]:
    named = {(x.suite, x.name): x for x in records}
    return [
        (x, named.get((x.suite, x.name + BACKWARD)))
        for x in records
        if not x.name.endswith(BACKWARD)
    ]


def headline_records(records: list[Record]) -> dict[str, Record]:
    raced = {x.suite: x for x in records if x.best()}
    return {label: raced[suite] for suite, label in HEADLINES.items()}


def _headlines(records: list[Record]) -> str:
    rows = (
        (
            x,
            [
                label,
                _ms(x.ours),
                _ms(x.best()),
                ratio(x.gain()),
                _mib(x.ours),
                _mib(x.best("torch")),
            ],
        )
        for label, x in headline_records(records).items()
    )
    chart = "![How many times as fast as the best peer each workload is](docs/speed.svg)\n\n"
    return chart + _markdown("Workload|TensorAD, ms|Best peer, ms|Gain|MiB|PyTorch's MiB", rows)


def _pricing(records: list[Record]) -> str:
    def cells(x: Record) -> list[str]:
        times = [_ms(x.best(name)) for name in PEERS]
        memory = [_mib(x.ours), _mib(x.best("torch"))]
        return [f"`{x.suite}`", x.description, _ms(x.ours), *times, ratio(x.gain(PEERS)), *memory]

    header = "Workload|Work|TensorAD|Eager|torch.compile|JAX|Gain|MiB|PyTorch's MiB"
    return _markdown(header, ((x, cells(x)) for x in records), labels=2)


def _tensor(records: list[Record]) -> str:
    def cell(x: Record | None) -> str:
        gains = (
            [] if x is None else [ratio(x.gain(name)) for name in ("torch eager", "torch.compile")]
        )
        return "" if x is None else ", ".join([_ms(x.ours), _share(x), *gains])

    pairs = {(x.suite, x.name): (x, y) for x, y in _with_backward(records)}

    def shares(suite: str, name: str) -> str:
        return " / ".join(_share(x) for x in pairs.get((suite, name), ()) if x and x.bytes_moved)

    rows = [
        (x, [name, cell(x), cell(y), shares("tensor-narrow", name), shares("tensor-wide", name)])
        for (suite, name), (x, y) in pairs.items()
        if suite == "tensor"
    ]
    gains: dict[str, list[float]] = {}
    for x in records:
        gains.setdefault(x.suite, []).append(x.gain("torch eager") or 0)
    means = (f"{ratio(statistics.geometric_mean(x))} for `{suite}`" for suite, x in gains.items())
    return (
        _markdown("Op|Forward|Backward|Narrow|Wide", rows)
        + f" A copy moves {rows[0][0].machine.bandwidth / 1e9:,.0f} GB/s.\n"
        + f"The geometric mean against eager is {', '.join(means)}."
    )


def _timed(record: Record | None) -> str:
    return "" if record is None else f"{_ms(record.ours)}, {ratio(record.gain())}"


def _products(records: list[Record]) -> str:
    by_size: dict[str, dict[str, Record]] = {}
    for x in records:
        size, kind = x.description.split(", ")
        by_size.setdefault(size, {})[kind] = x
    kinds = list(dict.fromkeys(kind for row in by_size.values() for kind in row))
    rows = (
        (next(iter(row.values())), [size, *(_timed(row.get(kind)) for kind in kinds)])
        for size, row in by_size.items()
    )
    return _markdown("|".join(["`matmul`: rows x columns x depth", *kinds]), rows)


def _layers(records: list[Record]) -> str:
    rows = ((x, [f"`{x.suite}`", x.name, _timed(x), _timed(y)]) for x, y in _with_backward(records))
    return _markdown("Op|Size|Forward|Backward", rows, labels=2)


def _small(records: list[Record]) -> str:
    rows = (
        (x, [f"`{x.name.removeprefix('small ')}`", _ms(x.ours, 1e6), _ms(x.best(), 1e6)])
        for x in records
    )
    return _markdown("Function|TensorAD|Plain PyTorch", rows)


def _engine(records: list[Record]) -> str:
    def cells(x: Record) -> list[str]:
        peers = (f"{_ms(y)}, {ratio(y.seconds / x.ours.seconds)}" for y in x.results[1:])
        return [x.name, _ms(x.ours), *peers]

    return _markdown("Work|Engine|LibTorch|LibTorch, tuned", ((x, cells(x)) for x in records))


def _scaling(records: list[Record]) -> str:
    rows = (
        (x, [f"`{x.name}`", *map(_ms, x.results), ratio(x.gain()), *map(_mib, x.results)])
        for x in records
    )
    return _markdown("Workload|ms|ms, tenfold|Growth|MiB|MiB, tenfold", rows)


TABLES = {
    "headlines": Table(list(HEADLINES), _headlines),
    "options": Table(
        [
            "asian",
            "asian-long",
            "barrier",
            "bermudan",
            "basket",
            "heston",
            "local-vol",
            "user-asian",
            "autocallable",
            "implied-vol",
        ],
        _pricing,
    ),
    "bonds": Table(
        [
            "z-spread",
            "z-spread-dated",
            "key-rates",
            "scenarios",
            "scenarios-gradients",
            "scenarios-dated",
            "bootstrap",
            "zero-coupon",
        ],
        _pricing,
    ),
    "tensor": Table(["tensor", "tensor-narrow", "tensor-wide", "tensor-tiny"], _tensor),
    "matmul": Table(["matmul"], _products),
    "layers": Table(
        ["attention", "conv2d", "layer-norm-linear", "solve-triangular", "structured"], _layers
    ),
    "small": Table(["small"], _small),
    "engine": Table(["engine"], _engine),
    "scaling": Table(["scaling"], _scaling),
}
