"""Lists the public interface, a line for each thing that a program may rely on.

After adding to it, run `python -m tests.interface.listing`, which adds the new lines to pinned.txt.
"""

import argparse
import ast
import inspect
from pathlib import Path

import torch

import tensorad_torch as tad
from tensorad_torch._cli.main import _parser

PINNED = Path(__file__).with_name("pinned.txt")


def _signature(function):
    """Annotations are left out: Python's releases spell them differently."""
    signature = inspect.signature(function)
    parameters = [x.replace(annotation=x.empty) for x in signature.parameters.values()]
    return str(signature.replace(parameters=parameters, return_annotation=signature.empty))


def _members(name, cls):
    ours = [x for x in cls.__mro__ if x.__module__.startswith("tensorad_torch")]
    attributes = {key for x in ours for key in (*vars(x), *inspect.get_annotations(x))}
    for key in sorted(attributes):
        if not key.startswith("_") or key in ("__len__", "__getitem__"):
            member = getattr(cls, key, None)
            yield f"{name}.{key}{_signature(member) if inspect.isroutine(member) else ''}"


def _inherits_constructor(cls):
    """Asks the class that defines it: torch.compile replaces the function Module.__init__."""
    owner = next(x for x in cls.__mro__ if "__init__" in vars(x))
    return owner.__module__.startswith("torch.nn")


def python_names(module, prefix):
    for key in module.__all__:
        name, member = f"{prefix}.{key}", getattr(module, key)
        if inspect.ismodule(member):
            yield from python_names(member, name)
            continue
        # An inherited constructor changes with PyTorch's release.
        is_inherited = inspect.isclass(member) and _inherits_constructor(member)
        yield name + ("(as in torch.nn)" if is_inherited else _signature(member))
        if inspect.isclass(member):
            yield from _members(name, member)


def _declared(nodes, prefix):
    for node in nodes:
        if isinstance(node, ast.ClassDef):
            yield f"{prefix}.{node.name}"
            yield from _declared(node.body, f"{prefix}.{node.name}")
        elif isinstance(node, ast.FunctionDef):
            for parameter in ast.walk(node.args):
                if isinstance(parameter, ast.arg):
                    parameter.annotation = None
            yield f"{prefix}.{node.name}({ast.unparse(node.args)})"


def engine_names():
    """From the stubs that the build writes."""
    for path in sorted((Path(tad.__file__).parent / "engine").rglob("*.pyi")):
        prefix = "engine" if path.stem == "__init__" else f"engine.{path.stem}"
        yield from _declared(ast.parse(path.read_text()).body, prefix)


def op_schemas():
    for name in sorted(torch._C._dispatch_get_all_op_names()):
        if name.startswith("tensorad::") and not name.startswith("tensorad::_"):
            yield str(getattr(torch.ops.tensorad, name.removeprefix("tensorad::")).default._schema)


def flags(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield command.prog
                yield from flags(command)
        elif action.dest != "help":
            for name in action.option_strings or [action.dest.upper()]:
                yield f"{parser.prog} {name}"
                yield from (f"{parser.prog} {name} {x}" for x in action.choices or ())


def listing():
    return {*python_names(tad, "tad"), *engine_names(), *op_schemas(), *flags(_parser())}


if __name__ == "__main__":
    lines = listing() | set(PINNED.read_text().splitlines())
    PINNED.write_text("".join(f"{x}\n" for x in sorted(lines)))
