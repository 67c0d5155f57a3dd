"""Rewrites the manual's GPU tables and chart from the files that `--save` wrote.

A table stands between two comments that name it, and is rewritten if all its suites were run.
"""

import argparse
import re
from pathlib import Path

from . import records
from .records import Record
from .tables import TABLES, headline_records, ratio

ROOT = Path(__file__).resolve().parent.parent
PAGES = ("README.md", "docs/performance.md")


def draw_chart(measured: list[Record], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    gains = {label: x.gain() or 0 for label, x in headline_records(measured).items()}
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(
        axes.barh(list(gains), list(gains.values())), list(map(ratio, gains.values())), padding=3
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("times as fast as the best of eager, torch.compile and JAX")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tensorad"}):
        figure.savefig(path, metadata={"Date": None})


def publish(measured: list[Record], root: Path = ROOT) -> list[str]:
    """Gives the names of the tables that were rewritten."""
    if on_cpu := [x for x in measured if x.machine.name.startswith("cpu")]:
        raise ValueError(f"the tables are of a GPU, but {on_cpu[0].suite} was run on a CPU")
    done = []

    def rewritten(match: re.Match[str]) -> str:
        name, (suites, write) = match[1], TABLES[match[1]]
        if not set(suites) <= {x.suite for x in measured}:
            return match[0]
        done.append(name)
        table = write([x for suite in suites for x in measured if x.suite == suite])
        return f"<!-- {name} -->\n{table}\n<!-- /{name} -->"

    region = re.compile(r"<!-- (\w+) -->\n.*?<!-- /\1 -->", re.DOTALL)
    for path, text in [(root / x, region.sub(rewritten, (root / x).read_text())) for x in PAGES]:
        path.write_text(text)
    if "headlines" in done:
        draw_chart(measured, root / "docs" / "speed.svg")
    return done


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    try:
        done = publish(records.read(parser.parse_args().files))
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print("Rewritten:", ", ".join(done) or "none")
    print("Left as they were:", ", ".join(x for x in TABLES if x not in done) or "none")


if __name__ == "__main__":
    main()
