"""`Block.save` and `load`: the parameters, with an outline of the blocks by which they are matched up again."""

from __future__ import annotations

import itertools
import json
import os
from collections.abc import Iterator
from typing import Any

from autodiff.core.errors import ArgumentError, FormatError
from autodiff.formats import kinds
from autodiff.formats.array_files import load_named_arrays
from autodiff.formats.atomic import Path, atomic_write

_NOT_BLOCKS = ("children", "params")  # the other tables in an entry


def _outline(block: Any, numbers: Iterator[int]) -> dict[str, Any]:
    """As MXNet 1.9 writes it: each block under its class's name and its number in the tree."""
    key = f"{type(block).__name__.lower()}{next(numbers)}"
    children = {child.name: name for name, child in block._children.items()}
    # "hybridized" would promise a graph. Tracing again is cheap, and serves every shape.
    entry = {"orig_name": block.name, "hybridized": False, "active": getattr(block, "_active", False)}
    entry |= {"children": children, "child_keys": list(block._children)}
    for child in block._children.values():
        entry |= _outline(child, numbers)
    return {key: entry}


def _blocks_in(entry: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    return [(key, part) for key, part in entry.items() if isinstance(part, dict) and key not in _NOT_BLOCKS]


def _child_keys(entry: dict[str, Any], block: Any) -> list[Any]:
    """What the saved block called its children, if the file says so."""
    children = entry.get("children")
    keys = entry.get("child_keys") or list(children.values() if isinstance(children, dict) else ())
    return keys if isinstance(keys, list) and len(keys) == len(block._children) else list(block._children)


def _matched(block: Any, key: str, entry: dict[str, Any], saved: str, own: str) -> Iterator[tuple[str, str, Any, bool]]:
    """For each block: its path in the file, its path here, itself, and whether it was hybridized."""
    kind, parts = type(block).__name__, _blocks_in(entry)
    if not key.removeprefix(kind.lower()).isdigit() or len(parts) != len(block._children):
        raise ArgumentError(
            f"it has {key!r} with {len(parts)} children where this network has {kind} with {len(block._children)}"
            f"{own and f', at {own[:-1]!r}'}. Build the network that was saved."
        )
    yield saved, own, block, bool(entry.get("active") or entry.get("hybridized"))
    for saved_key, (name, child), part in zip(_child_keys(entry, block), block._children.items(), parts, strict=True):
        yield from _matched(child, *part, f"{saved}{saved_key}.", f"{own}{name}.")


def _read_outline(path: Path) -> tuple[str, dict[str, Any]]:
    with kinds.reading(path) as file:
        try:
            outline = json.load(file)
        except (ValueError, RecursionError) as cause:
            raise FormatError(f"it is not JSON ({cause}). Give the prefix that save was given.") from None
        blocks = _blocks_in(outline) if isinstance(outline, dict) else []
        if len(blocks) != 1:
            raise FormatError("it does not outline a block. Give the prefix that save was given.")
        return blocks[0]


def _renamed(name: str, paths: dict[str, str]) -> str:
    """A saved parameter's name, with this network's path to its block."""
    path = max((path for path in paths if name.startswith(path)), key=len)
    return paths[path] + name.removeprefix(path)


class ModelFiles:
    """The methods of `Block` that save and load it with its structure."""

    def save(self: Any, prefix: Path) -> None:
        """Write `prefix-model.params`, and `prefix-model.json` with its tree of blocks and which are hybridized."""
        text = json.dumps(_outline(self, itertools.count()))
        self.save_parameters(f"{os.fspath(prefix)}-model.params")
        with atomic_write(f"{os.fspath(prefix)}-model.json") as file:
            file.write(text.encode())

    def load(self: Any, prefix: Path) -> None:
        """Load what `save` wrote into a network of the same classes, whatever its children are called."""
        outline, values = (f"{os.fspath(prefix)}-model.{suffix}" for suffix in ("json", "params"))
        root = _read_outline(outline)
        with kinds.naming(outline):
            matches = list(_matched(self, *root, "", ""))
        paths = {saved: own for saved, own, *_ in matches}
        stored = {_renamed(name, paths): array for name, array in load_named_arrays(values).items()}
        with kinds.naming(values):
            self.load_dict(stored)
        for *_, block, was_hybridized in matches:
            if was_hybridized and not getattr(block, "_active", True):
                block.hybridize()
