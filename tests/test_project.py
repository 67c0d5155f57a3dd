"""The layering, the CPU targets that this machine would not pick, and the documented code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_INCLUDE = {
    "core": {"core"},
    "kernels": {"core", "kernels"},
    "rules": {"core", "kernels", "rules"},
    "torch": {"core", "kernels", "rules", "torch", "ATen", "c10"},
    "engine": {"core", "kernels", "rules", "engine", "tensorad", "nanobind", "nlohmann"},
}


def test_includes_point_one_way():
    sources = [x for x in (ROOT / "csrc").glob("*/**/*") if x.suffix in (".h", ".cuh", ".cpp")]
    assert len(sources) > 20
    for source in sources:
        folders = set(re.findall(r'#include [<"](\w+)/', source.read_text()))
        folders -= {"sys", "cub", "cuda"}
        assert folders <= MAY_INCLUDE[source.relative_to(ROOT / "csrc").parts[0]], source


def python(*arguments, simd):
    environment = os.environ | {"TENSORAD_SIMD": simd}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("simd", ["portable", "avx2"])
def test_narrower_cpu_kernels(simd):
    chosen = "(matches_reference and (size33- or size1025- or size9-)) or special or failed_row"
    chosen += " or random_graphs or pytorchs or a_small_size or every_half or relative_accuracy"
    names = (
        "contract/test_values",
        "tensor_ops/test_values",
        "test_zero_coupon",
        "test_bonds",
        "test_user_payoffs",
        "test_user_payoff_tracing",
    )
    files = [f"tests/{name}.py" for name in names]
    process = python("-m", "pytest", "-q", *files, "-m", "not cuda", "-k", chosen, simd=simd)
    assert process.returncode == 0, process.stdout[-3000:]
    assert re.search(
        rf"({simd}|portable) kernels", python("-m", "tensorad_torch", "info", simd=simd).stdout
    )


def test_an_unknown_simd_level_is_named():
    assert "but is 'neon'" in python("-c", "import tensorad_torch", simd="neon").stderr


PAGES = [
    x for x in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in x.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda x: x.name)
def test_documented_code_runs(page, capsys):
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(block, namespace)
    out = capsys.readouterr().out
    assert re.search(r"\d", out)
    assert "nan" not in out
