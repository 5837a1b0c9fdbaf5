"""What a function's code can name, read from its instructions."""

from __future__ import annotations

import dis
import re
import types
import weakref
from typing import NamedTuple

from autodiff.core.sources import Source

_GLOBAL = {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_OF_FUNCTIONS = ("__code__", "__defaults__", "__kwdefaults__", "cell_contents")
_ORDERS = ("<", "<=", ">", ">=")
_SHOWING = ("count", "format", "index", "repr", "str")
_LOAD = r"LOAD_(?:FAST|FAST_BORROW|DEREF|GLOBAL) "
_CONSTANT = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")
_PLAIN_LOOKUP = rf"({_LOAD}(?:LOAD_ATTR )*)LOAD_CONST (?:{_LOAD}|(?:{'|'.join(_CONSTANT)}) )?(?:PRECALL|CALL) "


class Mentions(NamedTuple):
    """Names, each with the line that assigns it, or else with the first that has it."""

    globals: dict[str, Source]
    attributes: dict[str, Source]
    cells: dict[str, Source]
    imports: list[str]
    compares_identities: bool  # by `id`, or with `is` to something other than a constant
    rewires_functions: bool
    compares_or_shows: bool  # whether it may test some object for equality, or make text of one


_known: dict[int, tuple[Mentions, object]] = {}  # by id, since equal code may lie in another file


def mentions(code: types.CodeType) -> Mentions:
    """Those of `code` itself, without the functions that it defines."""
    if id(code) not in _known:
        _known[id(code)] = (_read(code), weakref.finalize(code, _known.pop, id(code), None))
    return _known[id(code)][0]


def _read(code: types.CodeType) -> Mentions:
    found = Mentions({}, {}, {}, [], False, False, False)
    previous = ""
    instructions = list(dis.get_instructions(code))
    for position, instruction in enumerate(instructions):
        action, name = instruction.opname, instruction.argval
        line = instruction.positions and instruction.positions.lineno
        source = Source(code.co_filename, line or code.co_firstlineno)
        table = None
        if action == "IMPORT_NAME":
            found.imports.append(name)
        elif action in _GLOBAL and name in ("getattr", "hasattr") and (spelled := _spelled(instructions, position)):
            table, name = found.attributes, spelled
        elif action in _GLOBAL:
            table = found.globals
        elif instruction.opcode in dis.hasname:
            table = found.attributes
        elif instruction.opcode in dis.hasfree:
            table = found.cells
        elif isinstance(name, str) and instruction.opcode in dis.hasconst:  # a template, as in "{0.name}".format(x)
            found.attributes.update(dict.fromkeys(fields_in(name), source))
        elif action == "MATCH_CLASS":  # which reads attributes that its names do not show
            found.attributes["__match_args__"] = source
        elif action == "IS_OP" and previous not in _CONSTANT:
            found = found._replace(compares_identities=True)
        is_equality = action in ("COMPARE_OP", "CONTAINS_OP") and name not in _ORDERS and previous not in _CONSTANT
        if is_equality or action.startswith("FORMAT_") or (table is not None and name in _SHOWING):
            found = found._replace(compares_or_shows=True)
        if action == "STORE_ATTR" and name in _OF_FUNCTIONS:
            found = found._replace(rewires_functions=True)
        if table is found.globals and name == "id":
            found = found._replace(compares_identities=True)
        if table is not None and (name not in table or action.startswith(("STORE", "DELETE"))):
            table[name] = source
        previous = action
    return found


def fields_in(template: str) -> list[str]:
    """The attributes that `template.format` reads."""
    return [name for field in re.findall(r"\{[^{}]*\}", template) for name in re.findall(r"\.([A-Za-z_]\w*)", field)]


def _spelled(instructions: list[dis.Instruction], start: int) -> str | None:
    """The name in `getattr(a.b, "name")` or `getattr(a.b, "name", c)`, if the call at `start` is as plain as that."""
    rest = instructions[start + 1 : start + 12]
    call = re.match(_PLAIN_LOOKUP, "".join(f"{x.opname} " for x in rest))
    name = rest[call[1].count(" ")].argval if call else None
    return name if isinstance(name, str) else None


def nested_code(code: types.CodeType) -> list[types.CodeType]:
    """`code`, and that of the functions and comprehensions in it, at any depth."""
    found = [code]
    for outer in found:  # which grows meanwhile
        found += [inner for inner in outer.co_consts if isinstance(inner, types.CodeType)]
    return found
