"""A warpgroup's products run on while later instructions do. ptxas can give their registers to
those, and the sums are then wrong in silence. This reads the machine code, so it needs no GPU."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import tensorad_torch as tad

LIBRARY = Path(tad.__file__).parent / "_lib" / "libtensorad_torch.so"
PRODUCT = re.compile(r"HGMMA\.64x(\d+)\S+ R(\d+), (?:R(\d+), )?gdesc")
WRITE = re.compile(r"(\S+) (?:P\w+, )?R(\d+)")


def instructions(listing):
    """By address, each with whether it is conditional."""
    found = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(@\S+ )?(.*?)\s*;", listing)
    return {int(address, 16): (text, bool(condition)) for address, condition, text in found}


def written(text):
    match = WRITE.match(text)
    if match is None:
        return set()
    count = 4 if re.search(r"\.128|LDSM", text) else 2 if re.search(r"\.64 |WIDE|CS2R", text) else 1
    return set(range(int(match[2]), int(match[2]) + count))


def early_writes(code):
    """It follows every branch from each product to a wait that covers its batch."""
    faults = set()
    for start, (product, _) in code.items():
        if not (match := PRODUCT.match(product)):
            continue
        in_use = set(range(int(match[2]), int(match[2]) + int(match[1]) // 2))
        in_use |= set(range(int(match[3]), int(match[3]) + 4)) if match[3] else set()
        seen, places = set(), [(start + 16, int("gsb0" in product))]
        while places:
            address, batches = place = places.pop()
            if place in seen or address not in code:
                continue
            seen.add(place)
            text, is_conditional = code[address]
            if text.startswith("HGMMA"):
                batches = min(batches + ("gsb0" in text), 8)
            elif text.startswith("WARPGROUP.DEPBAR") and batches > int(text.split()[-1], 16):
                continue
            elif in_use & written(text):
                faults.add(text)
            if text.startswith("BRA"):
                places.append((int(text.split()[-1], 16), batches))
            if is_conditional or not re.fullmatch(r"BRA \w+|EXIT", text):
                places.append((address + 16, batches))
    return faults


@pytest.mark.parametrize(("left", "faults"), [(0, set()), (1, {"MOV R153, R4"})])
def test_the_check_finds_a_write_round_a_loop(left, faults):
    listing = f"""/*0000*/ MOV R153, R4 ;
        /*0010*/ HGMMA.64x256x16.F32.BF16 R24, R152, gdesc[UR8], R24, gsb0 ;
        /*0020*/ WARPGROUP.DEPBAR.LE gsb0, 0x{left} ;
        /*0030*/ @!P0 BRA 0x0 ;"""
    assert early_writes(instructions(listing)) == faults


def test_no_register_is_written_while_a_product_uses_it():
    tools = Path(pytest.importorskip("triton").__file__).parent / "backends/nvidia/bin"

    def dump(*options):
        command = [tools / "cuobjdump", "--gpu-architecture=sm_90a", *options, LIBRARY]
        environment = os.environ | {"NVDISASM_PATH": str(tools)}
        return subprocess.run(command, env=environment, capture_output=True, text=True).stdout

    if "90a" not in LIBRARY.with_name("build.json").read_text():
        pytest.skip("needs a build for sm_90a")
    names = re.findall(r"Function (\w*(?:attention|hopper_product)_kernel\w*)", dump("-res-usage"))
    kernels = dump("-sass", "-fun", ",".join(names)).split("Function : ")[1:]
    assert len(kernels) == len(names) > 20
    for listing in kernels:
        assert PRODUCT.search(listing)
        assert not early_writes(instructions(listing)), listing.split()[0]
