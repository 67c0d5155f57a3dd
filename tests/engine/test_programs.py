"""The C++ tests, and programs that use the installed engine or LibTorch. They need a build tree."""

import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import NormalDist

import pytest

import tensorad_torch

ROOT = Path(__file__).parents[2]


def run(*command, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | variables
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert process.returncode == 0, (process.stdout + process.stderr)[-6000:]
    return process.stdout


@pytest.fixture(scope="module")
def tree():
    trees = list(ROOT.glob("build/c*/build.ninja"))
    if not trees:
        pytest.skip("there is no build tree; run `make build`")
    return max(trees, key=lambda x: x.stat().st_mtime).parent


def build(tree, *targets):
    run("cmake", "--build", tree, "--parallel", str(os.cpu_count()), "--target", *targets)


def numbers_after(word, text):
    line = re.search(rf"^{word} (.*)", text, re.MULTILINE)[1]
    return [float(x) for x in re.findall(r"(?<!\w)-?\d[\d.e-]*", line)]


def test_the_cpp_tests_pass_under_the_sanitizers(tree):
    if "build engine_tests:" not in (tree / "build.ninja").read_text():
        assert not os.environ.get("CI"), "CI needs GoogleTest"
        pytest.skip("GoogleTest is not installed")
    build(tree, "engine_tests")
    output = run(tree / "tests/engine/cpp/engine_tests")
    assert "OK ] Engine.AChainOfAMillionNodes" in output


@pytest.fixture(scope="module")
def examples(tree, tmp_path_factory):
    """Built outside the checkout, against an installation."""
    folder = tmp_path_factory.mktemp("consumer")
    prefix, source, binaries = (folder / x for x in ("prefix", "source", "build"))
    shutil.copytree(ROOT / "examples/engine", source)
    (block,) = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/engine.md").read_text(), re.DOTALL)
    (source / "manual.cpp").write_text(block)
    with (source / "CMakeLists.txt").open("a") as project:
        print("add_executable(manual manual.cpp)", file=project)
        print("target_link_libraries(manual PRIVATE tensorad::engine)", file=project)
    run("cmake", "--install", tree, "--component", "engine", "--prefix", prefix)
    run("cmake", "-S", source, "-B", binaries, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    build(binaries, "all")
    return binaries


def test_a_consumer_links_neither_pytorch_nor_python(examples):
    libraries = dict(re.findall(r"(\S+) => (\S+)", run("ldd", examples / "network")))
    assert libraries["libtensorad_engine.so"].startswith(str(examples.parent / "prefix"))
    assert not [x for x in libraries if re.search("torch|c10|python|cuda", x)]


def test_the_manuals_program(examples):
    d1 = (math.log(100 / 105) + 0.03 + 0.2**2 / 2) / 0.2
    greeks = [NormalDist().cdf(d1), NormalDist().pdf(d1) / (100 * 0.2)]
    assert [float(x) for x in run(examples / "manual").split()] == pytest.approx(greeks, rel=1e-5)


def test_the_network_example(examples):
    output = run(examples / "network")
    assert numbers_after("epoch 2000: loss", output)[0] < 0.01
    assert min(numbers_after("unseen", output)) > 0.95


def test_the_portfolio_example(examples):
    output = run(examples / "portfolio")
    totals = {
        "value": 2831177.1661,
        "yield": 0.04815494,
        "duration": 11.18907316,
        "convexity": 188.602119,
    }
    for name, total in (totals | {"DV01": 1e-4 * totals["value"] * totals["duration"]}).items():
        assert numbers_after(name, output)[0] == pytest.approx(total, rel=1e-7)


def test_the_z_spread_example(examples):
    output = run(examples / "z_spread")
    assert numbers_after("spread", output) == pytest.approx([0.0104605249], abs=1e-10)
    assert numbers_after("by price", output) == pytest.approx([-0.00529118], abs=1e-8)


def test_the_greeks_example(examples):
    output = run(examples / "greeks")
    for name in ("value", "delta", "vega"):
        estimate, error, exact = numbers_after(name, output)
        assert abs(estimate - exact) < 4 * error < 0.2 * abs(exact)


def test_a_libtorch_program_calls_the_ops(tree):
    build(tree, "libtorch_example")
    library = Path(tensorad_torch.__file__).parent / "_lib/libtensorad_torch.so"
    output = run(tree / "libtorch_example", library)
    price = 1000 * math.exp(-0.25)
    assert numbers_after("price", output) == pytest.approx([price])
    assert numbers_after("by rate", output) == pytest.approx([-5 * price])
