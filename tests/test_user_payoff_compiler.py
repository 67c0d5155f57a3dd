"""A payoff's program: its checks, its CUDA source through NVRTC, and the cache on disk."""

import ctypes
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tensorad_torch import _library, mc

from . import user_payoffs as own
from .contract.mc_samples import Note, program_of
from .contract.table import FUNCTIONS
from .contract.tools import SMALL
from .user_payoffs import MODELS, Leaves

FLOAT, DOUBLE, DUAL = range(3)
needs_cuda_build = pytest.mark.skipif(
    not _library.BUILD.cuda_architectures, reason="built without CUDA"
)
SIMPLE = "value finish spot 0 0 pay 0 0 reverse finish spot 0 0 pay 0 0"


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("", "needs a value pass and a reverse pass"),
        (SIMPLE + " system 1 0", "'system' is no instruction"),
        (SIMPLE + " add 1 0", "'' is not a number in range"),
        (SIMPLE + " constant 1 0);exit(0", "is not a number in range"),
        (SIMPLE + " copy 70000 0", "'70000' is not a number in range"),
        (SIMPLE + " copy 1 9", "register 9 is read before it is set"),
        (SIMPLE + " schedule 1 0", "schedule needs a date, and finish has none"),
        (SIMPLE + " term 1 2", "reads 3 terms, but the call has 2"),
        (SIMPLE + " by_log_spot 0 1", "reads 2 assets, but the call has 1"),
        (SIMPLE + " step by_schedule 0 1", "register 0 is read before it is set"),
        (SIMPLE + " value step spot 1 0 by_schedule 1 0", "the value pass has no bins"),
        (SIMPLE + " step schedule 0 1", "reads 2 schedules, but the call has 1"),
    ],
)
def test_a_damaged_program_is_refused(program, message, device):
    (row,) = (x for x in FUNCTIONS if x.name == "_mc_gbm_user_price")
    arguments = {k: x.to(device) if torch.is_tensor(x) else x for k, x in row.sample(SMALL).items()}
    with pytest.raises(ValueError, match=message):
        row.call(**arguments | {"program": program})


def test_a_program_holds_no_text_of_the_users_and_no_value_of_an_attribute():
    class Renamed(own.Cliquet):
        def __init__(self):
            self.floor, self.cap, self.label = -0.0123, 0.0456, '"); evil'

    assert program_of(Renamed(), 0) == program_of(own.Cliquet(-1, 1), 0)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORAD_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def compile_loop(program, model="gbm", number=FLOAT, gradients=False, quick=True, architecture=90):
    function = _library.c_functions.tensorad_compile_payoff
    function.restype = ctypes.c_char_p
    choices = MODELS.index(model), number, gradients, quick, architecture
    error = function(program.encode(), *map(int, choices))
    assert error is None, error.decode()


@needs_cuda_build
@pytest.mark.parametrize(
    ("make", "model", "number", "gradients", "quick"),
    [
        (own.cliquet, "gbm", FLOAT, True, True),
        (own.cliquet, "gbm", DOUBLE, False, True),
        (own.cliquet, "local_vol", FLOAT, True, False),
        (own.forward, "heston", FLOAT, True, False),
        (own.forward, "heston", DOUBLE, False, False),
        (own.autocallable, "multi", FLOAT, True, True),
        (own.autocallable, "multi", DOUBLE, True, True),
        (own.autocallable, "multi", FLOAT, False, True),
        (own.autocallable, "multi", FLOAT, False, False),
        (lambda _: Note(), "multi", DUAL, True, False),
        *(
            (lambda leaf, seed=seed: own.RandomPayoff(seed, leaf), model, seed % 3, True, False)
            for seed, model in enumerate(["local_vol", "multi", "gbm", "gbm", "heston", "multi"])
        ),
    ],
)
def test_nvrtc_compiles(make, model, number, gradients, quick, cache):
    payoff = make(Leaves())
    compile_loop(program_of(payoff, 3 * (model == "multi")), model, number, gradients, quick)
    (file,) = cache.iterdir()
    assert b"\x7fELF" in file.read_bytes()


@needs_cuda_build
def test_nvrtc_compiles_every_instruction(cache):
    class Everything(mc.Payoff):
        def finish(self, state, spot):
            x = torch.nn.functional.softplus(spot.log().abs().sqrt() ** spot).tanh().exp()
            x = x.log1p().logaddexp(spot)
            return torch.where(x <= spot, x.sigmoid() / spot, -x).clamp(-1, 1) * (x < 2) * (x == 3)

    for number in (FLOAT, DOUBLE, DUAL):
        compile_loop(program_of(Everything(), 0), "gbm", number, True, False, architecture=80)
    assert len(list(cache.iterdir())) == 3


@needs_cuda_build
def test_the_cache_is_private_and_keyed(cache):
    compile_loop(SIMPLE)
    (file,) = cache.iterdir()
    assert (stat.S_IMODE(cache.stat().st_mode), stat.S_IMODE(file.stat().st_mode)) == (0o700, 0o600)
    inode = file.stat().st_ino
    compile_loop(SIMPLE.replace(" ", "  "))
    assert [x.stat().st_ino for x in cache.iterdir()] == [inode]
    compile_loop(SIMPLE, number=DOUBLE)
    compile_loop(SIMPLE, architecture=80)
    compile_loop(SIMPLE.replace("pay", "negate 0 0 pay", 1))
    assert len(list(cache.iterdir())) == 4


@needs_cuda_build
def test_a_damaged_file_is_rebuilt(cache):
    compile_loop(SIMPLE, number=DOUBLE)
    (file,) = cache.iterdir()
    of_another = file.read_bytes()
    file.unlink()
    compile_loop(SIMPLE)
    (file,) = cache.iterdir()
    whole = file.read_bytes()
    flipped = whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:]
    for damaged in (b"", whole[:-1], flipped, of_another):
        file.write_bytes(damaged)
        compile_loop(SIMPLE)
        assert file.read_bytes() == whole


@needs_cuda_build
def test_a_folder_that_others_can_write_to_is_not_used(cache):
    cache.mkdir()
    cache.chmod(0o777)
    compile_loop(SIMPLE)
    assert not list(cache.iterdir())


def in_a_process(code):
    root = os.path.dirname(os.path.dirname(__file__))
    done = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@needs_cuda_build
def test_processes_may_fill_the_cache_at_once(cache):
    code = (
        "from tensorad_torch._library import c_functions as c; import sys; "
        f"sys.exit(any(c.tensorad_compile_payoff({SIMPLE.encode()}, 0, n, 0, 1, 90) "
        "for n in (0, 1, 0, 1)))"
    )
    with ThreadPoolExecutor() as pool:
        list(pool.map(in_a_process, [code] * 3))
    files = {x: x.stat().st_ino for x in cache.iterdir()}
    compile_loop(SIMPLE)
    compile_loop(SIMPLE, number=DOUBLE)
    assert len(files) == 2
    assert files == {x: x.stat().st_ino for x in cache.iterdir()}


@pytest.mark.cuda
def test_a_kernel_from_the_disk_gives_the_same_price(cache):
    code = (
        "from examples.cliquet import Cliquet; from tensorad_torch import mc; "
        "print(mc.price(mc.GBM(1.0, 0.0, 0.2), Cliquet(0.0, 0.1), 1.0, "
        "paths=99, steps=5, seed=1, device='cuda'))"
    )
    first = in_a_process(code)
    (file,) = cache.iterdir()
    inode = file.stat().st_ino
    assert in_a_process(code) == first
    assert file.stat().st_ino == inode
