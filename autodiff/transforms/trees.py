"""Nested lists, tuples, dicts and dataclasses. None is an empty one, and anything else is a leaf."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.engine.flattening import contents_of, refill


def children(tree: Any) -> dict[Any, Any] | None:
    """What a container holds, by index, key or field; None for a leaf."""
    if tree is None:
        return {}
    if isinstance(tree, list | tuple):
        return dict(enumerate(tree))
    if isinstance(tree, dict):
        return dict(tree)
    return contents_of(tree) if dataclasses.is_dataclass(type(tree)) else None


def _title(title: str, tree: Any, key: object) -> str:
    return f"{title}[{key!r}]" if isinstance(tree, list | tuple | dict) else f"{title}.{key}"


def named_leaves(tree: Any, title: str) -> Iterator[tuple[str, Any]]:
    """Each leaf, with words for its place."""
    parts = children(tree)
    if parts is None:
        yield title, tree
    for key, part in (parts or {}).items():
        yield from named_leaves(part, _title(title, tree, key))


def leaves(tree: Any) -> list[Any]:
    """Its leaves, in order."""
    return [leaf for _, leaf in named_leaves(tree, "")]


def mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree of the same structure, with `function` of each leaf."""
    parts = children(tree)
    if parts is None or tree is None:
        return tree if tree is None else function(tree)
    parts = {key: mapped(function, part) for key, part in parts.items()}
    if isinstance(tree, list | tuple):
        return getattr(tree, "_make", type(tree))(parts.values())
    rebuilt = copy.copy(tree)
    if isinstance(tree, dict):
        rebuilt.update(parts)
    else:
        refill(rebuilt, parts)
    return rebuilt


def with_leaves(tree: Any, new: Iterable[Any]) -> Any:
    """A tree of the same structure, with other leaves."""
    remaining = iter(new)
    return mapped(lambda _: next(remaining), tree)


def spread(prefix: Any, tree: Any, title: str, role: str, is_whole: Callable[[Any], bool]) -> list[Any]:
    """For each leaf of `tree`, the part of `prefix` above it: one that `is_whole` serves all that lies below."""
    if is_whole(prefix):
        return [prefix] * len(leaves(tree))
    given, parts = children(prefix), children(tree)
    if given is None or parts is None or given.keys() != parts.keys():
        raise ArgumentError(
            f"{role} has {_outline(prefix)} for {title}, which is {_outline(tree)}. Give it the same structure."
        )
    return [x for key in parts for x in spread(given[key], parts[key], _title(title, tree, key), role, is_whole)]


def paired(given: Any, tree: Any, title: str, role: str) -> list[Any]:
    """The leaves of `given`, which must have the structure of `tree`, in that one's order."""
    own, parts = children(given), children(tree)
    if own is None and parts is None:
        return [given]
    if own is None or parts is None or own.keys() != parts.keys():
        raise ArgumentTypeError(
            f"{role} has {_outline(given)} for {title}, which is {_outline(tree)}. Give it the same structure."
        )
    return [x for key in parts for x in paired(own[key], parts[key], _title(title, tree, key), role)]


def _outline(tree: Any) -> str:
    parts = children(tree)
    if not parts:
        return repr(tree) if parts is not None else f"one {type(tree).__name__}"
    return f"a {type(tree).__name__} of {len(parts) if isinstance(tree, list | tuple) else list(parts)}"
