"""Writes the type stubs of the built module: write_stubs.py MODULE FOLDER."""

import importlib.util
import sys
from pathlib import Path

from nanobind.stubgen import StubGen

PREAMBLE = """# mypy: disable-error-code="override,no-untyped-def,type-arg"
from numpy.typing import NDArray
"""


def main() -> None:
    spec = importlib.util.spec_from_file_location("_engine", sys.argv[1])
    assert spec is not None
    assert spec.loader is not None
    engine = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(engine)
    sys.modules[engine.__name__] = engine
    output = Path(sys.argv[2]) / "__init__.pyi"
    output.parent.mkdir(exist_ok=True)
    stubs = StubGen(engine, recursive=True, output_file=output)
    stubs.put(engine)
    # In Tensor, `numpy` is a method. Comparisons give tensors, which `object` does not allow for.
    text = stubs.get().replace("numpy.typing.NDArray", "NDArray")
    output.write_text(PREAMBLE + text)


if __name__ == "__main__":
    main()
