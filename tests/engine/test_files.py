"""safetensors files: other programs' too, damaged ones, and writes that fail."""

import json
import random
import resource
import signal
import struct
import zlib

import pytest
import torch

from tensorad_torch import engine

from .tapes import assert_equal, to_engine

DTYPES = [
    torch.float64,
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.int64,
    torch.int32,
    torch.bool,
]


@pytest.fixture
def tensors():
    found = {str(dtype): (9 * torch.randn(3, 5)).relu().to(dtype) for dtype in DTYPES}
    return found | {"scalar": torch.tensor(torch.nan), 'empty "é"\n': torch.ones(0, 2)}


@pytest.fixture
def path(tmp_path, tensors):
    own = {name: to_engine(x) for name, x in tensors.items()}
    engine.save(tmp_path / "model", own, {"note": "first"})
    return tmp_path / "model"


def assert_holds(loaded, tensors):
    assert loaded.keys() == tensors.keys()
    for name, x in tensors.items():
        assert_equal(loaded[name], x)


def parts(path):
    data = path.read_bytes()
    end = 8 + int.from_bytes(data[:8], "little")
    return json.loads(data[8:end]), data[end:]


def write(path, header, data):
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def test_round_trip(path, tensors, device):
    loaded, metadata = engine.load_with_metadata(path, device)
    assert metadata == {"note": "first"}
    assert all(x.device.startswith(device) for x in loaded.values())
    assert_holds(loaded, tensors)
    engine.save(path, {"view": loaded["torch.float32"].T[::-2]})
    assert_holds(engine.load(path), {"view": tensors["torch.float32"].T.flip(0)[::2]})


def test_the_safetensors_package_reads_and_writes_them(path, tensors):
    package = pytest.importorskip("safetensors.torch")
    assert_holds(package.load_file(path), tensors)
    for metadata in (parts(path)[0]["__metadata__"], None):  # the checksum survives its layout
        package.save_file(tensors, path, metadata)
        assert_holds(engine.load(path), tensors)


def test_format_version_1(tmp_path):
    """Written here from its description, with zlib's checksum. Every release must load it."""
    data = struct.pack("<2d", 1.5, -2)
    fields = [b"note", b"first", b"w", b"F64", struct.pack("<2q", 1, 2), data]
    checksum = zlib.crc32(b"".join(struct.pack("<Q", len(x)) + x for x in fields))
    metadata = {
        "note": "first",
        "tensorad.format_version": "1",
        "tensorad.crc32": f"{checksum:08x}",
    }
    header = {
        "__metadata__": metadata,
        "w": {"dtype": "F64", "shape": [1, 2], "data_offsets": [0, 16]},
    }
    write(tmp_path / "old", header, data)
    assert engine.load(tmp_path / "old")["w"].tolist() == [[1.5, -2]]
    engine.save(tmp_path / "new", {"w": engine.tensor([[1.5, -2]])}, {"note": "first"})
    assert parts(tmp_path / "new") == (header, data)


def test_every_truncation_is_named(path):
    data = path.read_bytes()
    for size in range(len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match=r"model: it is truncated"):
            engine.load(path)


def test_a_damaged_byte_never_changes_what_is_loaded(path, tensors):
    data, rng = path.read_bytes(), random.Random(0)
    refused = 0
    for place in [*range(len(data))] * 3:
        value = data[place] ^ rng.choice([1, 2, 16, 128, rng.randrange(1, 256)])
        path.write_bytes(data[:place] + bytes([value]) + data[place + 1 :])
        try:
            assert_holds(engine.load(path), tensors)
        except ValueError:
            refused += 1
    assert refused > 2.9 * len(data)


@pytest.mark.parametrize(
    ("entry", "change", "message"),
    [
        ("__metadata__", {"tensorad.format_version": "2"}, "format version 2"),
        ("__metadata__", {"note": "second"}, "checksum"),
        ("__metadata__", {"note": 1}, "strings to strings"),
        ("torch.int32", {"shape": [5, 3]}, "checksum"),
        ("torch.int32", {"dtype": "F32"}, "checksum"),
        ("torch.int32", {"dtype": "F8_E4M3"}, "does not have"),
        ("torch.int32", {"shape": [2**40, 2**40]}, "oversized"),
        ("torch.int32", {"shape": [-3, -5]}, "list of sizes"),
        ("torch.int32", {"shape": [1] * 9}, "8 is the limit"),
        ("torch.int32", {"data_offsets": [0, 60]}, "starts at"),
        ("torch.int32", {"data_offsets": [60]}, "offsets"),
    ],
)
def test_a_bad_header_is_named(path, entry, change, message):
    header, data = parts(path)
    header[entry] |= change
    write(path, header, data)
    with pytest.raises(ValueError, match=message):
        engine.load(path)


def test_oversized_files(path):
    with pytest.raises(ValueError, match="max_bytes is 100"):
        engine.load(path, max_bytes=100)
    nested = b"[" * 10**6 + b"]" * 10**6
    for data, message in [
        (path.read_bytes() + b"\0", "oversized"),
        (b"\xff" * 16, "oversized"),
        (struct.pack("<Q", len(nested) + 6) + b'{"w":' + nested + b"}", "corrupt"),
    ]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match=message):
            engine.load(path)


def test_a_write_that_fails_leaves_the_old_file(path, tensors):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            engine.save(path, {"w": engine.ones(10_000)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert list(path.parent.iterdir()) == [path]
    assert_holds(engine.load(path), tensors)


def test_a_link_to_a_new_file_stays_a_link(tmp_path):
    (tmp_path / "link").symlink_to("target")
    engine.save(tmp_path / "link", {"x": engine.ones(1)})
    assert (tmp_path / "link").is_symlink()
    assert engine.load(tmp_path / "target")["x"].item() == 1


def test_bad_paths_and_names(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        engine.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="absent"):
        engine.save(tmp_path / "absent" / "model", {})
    with pytest.raises(IsADirectoryError):
        engine.load(tmp_path)
    with pytest.raises(ValueError, match="kept for the engine"):
        engine.save(tmp_path / "model", {}, {"tensorad.crc32": "0"})
    with pytest.raises(ValueError, match="__metadata__"):
        engine.save(tmp_path / "model", {"__metadata__": engine.ones(1)})
    assert not list(tmp_path.iterdir())
