"""What a function's bytecode shows of the names that it reads, and of its tests of types."""

import dis
import functools
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NamedTuple

_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
_CALLS = ("CALL", "PRECALL")


class Reads(NamedTuple):
    """Of a function, with those that it defines."""

    globals: set[str]
    names: set[str]  # of attributes, with strings that getattr might take
    imports: set[str]
    computes_names: bool  # so that `names` may lack some
    inspects: bool  # with type() or hasattr(), which would tell a number from its stand-in
    tensor_test: int | None  # the line of something like `type(x) is Tensor`


@functools.lru_cache(maxsize=1024)
def find_reads(code: CodeType) -> Reads:
    listing = [x for each in _nested(code) for x in _listing(each)]
    loads = [(i, x) for i, x in enumerate(listing) if x.opname in _GLOBAL_LOADS]
    names = {
        x.argval
        for x in listing
        if (x.opcode in dis.hasname or x.opname == "LOAD_CONST")
        and x.opname not in _GLOBAL_LOADS
        and isinstance(x.argval, str)
    }
    computes_names = "__dict__" in names or any(
        x.argval == "vars"
        or (x.argval in ("getattr", "hasattr") and not _has_literal_name(listing[i + 1 :]))
        for i, x in loads
    )
    inspections = [
        x
        for i, x in loads
        if x.argval in ("type", "hasattr")
        and (listing[i + 1].argval != "self" or listing[i + 2].opname == "LOAD_ATTR")
    ]
    tensor_lines = {_start(x)[0] for x in listing if x.argval == "Tensor"}
    tests = [_start(x)[0] for x in inspections if x.argval == "type"]
    return Reads(
        {x.argval for _, x in loads},
        names,
        {x.argval for x in listing if x.opname == "IMPORT_NAME"},
        computes_names,
        bool(inspections),
        next((x for x in tests if x in tensor_lines), None),
    )


def is_testing_a_class(frame: FrameType) -> bool:
    """Whether it is in a call of isinstance, at a `case Class():`, or reading `__class__`."""
    done = [x for x in _listing(frame.f_code) if x.offset <= frame.f_lasti]
    if done[-1].opname not in _CALLS:
        return done[-1].opname == "MATCH_CLASS" or done[-1].argval == "__class__"
    # A call starts in the source where its function does.
    start = _start(done[-1])
    parts = [x for x in done[:-1] if _start(x) == start and x.opname != "PRECALL"]
    return None not in start and len(parts) > 0 and parts[-1].argval == "isinstance"


def _has_literal_name(arguments: list[dis.Instruction]) -> bool:
    """As in getattr(a.b, "name") and getattr(a, "name", 0)."""
    rest = [x.opname for x in arguments[1:]]
    while rest[0] == "LOAD_ATTR":
        del rest[0]
    return rest[0] == "LOAD_CONST" and rest[1 + (rest[1] == "LOAD_CONST")] in _CALLS


@functools.lru_cache(maxsize=1024)
def _listing(code: CodeType) -> list[dis.Instruction]:
    return [x for x in dis.get_instructions(code) if x.opname not in ("EXTENDED_ARG", "PUSH_NULL")]


def _start(instruction: dis.Instruction) -> tuple[int | None, int | None]:
    place = instruction.positions or dis.Positions()
    return place.lineno, place.col_offset


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
