"""Arguments and results as a flat list of arrays and a hashable description of everything else."""

from __future__ import annotations

import dataclasses
import enum
import types
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from autodiff.core.devices import Device
from autodiff.core.formulas import Formula, example
from autodiff.engine.array import ARRAY_TYPES, Array
from autodiff.engine.pending_numbers import PendingNumber

# None for an array; (None, value, what tells it from equal values) for a constant; (type, keys, *items) otherwise.
Description: TypeAlias = tuple[Any, ...] | None

_IMMUTABLE = (int, str, bytes, types.NoneType, types.EllipsisType, enum.Enum, type, np.dtype, Device)
_TOLD_BY_REPR = (float, complex, np.generic, range)  # equal ones may differ, as 0.0 and -0.0 do


class Opaque(Exception):
    """A value that is neither an array, immutable, nor a plain container of those."""


def is_immutable(value: object) -> bool:
    """Whether `value` can be told from any other by its description."""
    arrays: list[Array] = []
    try:
        flatten(value, arrays)
    except Opaque:
        return False
    return not arrays and not any(True for _ in mutable_containers(value))


def flatten(value: Any, arrays: list[Array]) -> Description:
    """Append the arrays in `value` to `arrays`, and describe the rest."""
    kind = type(value)
    if kind is list or kind is tuple:
        if ARRAY_TYPES.issuperset(map(type, value)):  # as the weights that a transform takes are
            arrays += value
            return (kind, None) + (None,) * len(value)
        return (kind, None, *[flatten(item, arrays) for item in value])
    if isinstance(value, Array):
        arrays.append(value)
        return None
    if kind is dict and not value:  # as a call's keywords mostly are
        return (dict, ())
    if kind is PendingNumber:
        return flatten(value.array if value.is_pending else value.value(), arrays)
    if kind is Formula:
        return (None, value, repr(example(value)) if isinstance(value, float) else int)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return (kind, None, *[flatten(item, arrays) for item in value])
    if isinstance(value, dict) and kind.__module__ in ("builtins", "collections") and not hasattr(kind, "__missing__"):
        keys = tuple([(key, type(key)) for key in value])  # 1, 1.0 and True are equal
        return (kind, keys, *[flatten(item, arrays) for item in value.values()])
    if _is_dataclass(value):
        fields = _fields(value)
        return (kind, tuple([(name, str) for name in fields]), *[flatten(item, arrays) for item in fields.values()])
    if isinstance(value, _TOLD_BY_REPR):
        return (None, value if value == value else np.nan, repr(value))
    if isinstance(value, _IMMUTABLE):
        return (None, value, kind)
    raise Opaque(kind.__name__)


def unflatten(description: Description, arrays: Iterator[object]) -> Any:
    """The value that `flatten` described, around other arrays."""
    if description is None:
        return next(arrays)
    kind, extra, *items = description
    if kind is None:
        return extra
    values = [unflatten(item, arrays) for item in items]
    build: Any = getattr(kind, "_make", kind)
    if extra is None:
        return build(values)
    pairs = zip([key for key, _ in extra], values, strict=True)
    if not dataclasses.is_dataclass(kind):
        return build(pairs)
    instance = object.__new__(build)  # its `__post_init__` has had its effect already
    refill(instance, dict(pairs))
    return instance


def constants_in(description: Description) -> Iterator[object]:
    """The classes and the constants that `flatten` found."""
    if description is not None:
        kind, extra, *items = description
        yield kind or extra
        for item in items if kind else ():
            yield from constants_in(item)


def _is_dataclass(value: object) -> bool:
    return dataclasses.is_dataclass(type(value)) and not isinstance(value, list | tuple | dict)


def _fields(instance: Any) -> dict[str, object]:
    declared = [field.name for field in dataclasses.fields(instance) if hasattr(instance, field.name)]
    return {name: getattr(instance, name) for name in declared} | getattr(instance, "__dict__", {})


def contents_of(container: Any) -> Any:
    """What a list, a dict or a dataclass holds now."""
    return _fields(container) if _is_dataclass(container) else container.copy()


def refill(container: Any, contents: Any) -> None:
    """Make a container or a dataclass hold these `contents`."""
    if _is_dataclass(container):
        for name, value in contents.items():
            object.__setattr__(container, name, value)
    elif not same_items(container, contents):
        container.clear()
        if isinstance(container, dict | set):
            container.update(contents)
        else:
            container.extend(contents)


def _items(value: Any) -> Iterable[object] | None:
    """Those of a list, a tuple, a dict or a dataclass; None for anything else."""
    if isinstance(value, list | tuple):
        return value
    if _is_dataclass(value):
        value = _fields(value)
    return value.values() if isinstance(value, dict) else None


def mutable_containers(value: object) -> Iterator[Any]:
    """Every list, dict and dataclass in `value`, outermost first."""
    items = _items(value)
    if items is not None and not isinstance(value, tuple):
        yield value
    for item in items or ():
        yield from mutable_containers(item)


def replaced(value: object, originals: dict[int, Array], anew: bool = False) -> object:
    """`value` with the array that `originals` has for the id of each of its arrays; else itself, unless `anew`."""
    arrays: list[Array] = []
    try:
        description = flatten(value, arrays)
    except Opaque:
        return value
    if not anew and originals.keys().isdisjoint(map(id, arrays)):
        return value
    return unflatten(description, (originals.get(id(array), array) for array in arrays))


def same_items(first: Any, second: Any) -> bool:
    """Whether two lists or dicts hold the very same objects."""
    if isinstance(first, dict):
        return list(first) == list(second) and same_items(list(first.values()), list(second.values()))
    return len(first) == len(second) and all(a is b for a, b in zip(first, second, strict=True))


def leaves(result: object) -> Iterator[Any]:
    """What a nested result holds, in order and without its Nones."""
    if (items := _items(result)) is not None:
        for item in items:
            yield from leaves(item)
    elif result is not None:
        yield result
