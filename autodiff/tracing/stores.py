"""Attributes that `forward` sets on every call, as a cell does its last output. A replay sets them too.

That is sound if the old value always has the same outline, and the trace uses none of its arrays: whatever the code
could read of it is then as it was.
"""

from __future__ import annotations

import collections
import types
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

from autodiff.core.devices import CPU
from autodiff.core.errors import HybridizeError, MXNetError
from autodiff.core.sources import is_users
from autodiff.engine.array import ARRAY_TYPES, Array, StandIn
from autodiff.engine.flattening import Opaque
from autodiff.tracing import purity
from autodiff.tracing.guards import MISSING
from autodiff.tracing.state import Stateful, Variable

Outline: TypeAlias = tuple[Any, ...]  # a tag, and what `rebuilt` needs for it

_ARRAY, _VALUE, _SAME, _AGAIN, _ITEMS, _ENTRIES, _OBJECT = range(7)
_MOST_PARTS = 1000


class Attribute(NamedTuple):
    """An attribute of a block."""

    owner: weakref.ref[Stateful]
    name: str

    def value(self) -> object:
        """What it holds, or `MISSING`."""
        return getattr(self.owner(), "__dict__", {}).get(self.name, MISSING)

    def put(self, value: object) -> None:
        """Set it, and drop no trace: those that read it have guards."""
        if (owner := self.owner()) is not None:
            vars(owner)[self.name] = value


class _Same:
    """An object that is equal only to itself, whatever its `==` says."""

    def __init__(self, item: object) -> None:
        self.item = item

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.item is self.item


def outline_of(value: object, arrays: list[Array], older: set[int]) -> Outline:
    """Describe `value`, and append its arrays. The ids of its mutable parts join the `older` ones, and must be new."""
    numbers: dict[int, int] = {}

    def describe(item: Any) -> Outline:
        kind = type(item)
        if isinstance(item, Array):
            arrays.append(item)
            return (_ARRAY, kind)
        if purity.is_value(item):
            return (_VALUE, kind, repr(item), item if item == item else None)
        if isinstance(item, type | types.ModuleType | types.FunctionType) or purity.is_fixed(item):
            return (_SAME, _Same(item))
        if kind is tuple:
            return (_ITEMS, kind, *map(describe, item))
        if id(item) in numbers:
            return (_AGAIN, numbers[id(item)])
        if id(item) in older or len(numbers) > _MOST_PARTS or isinstance(item, Stateful | Variable):
            raise Opaque(kind.__name__)
        numbers[id(item)] = len(numbers)
        if kind is list:
            return (_ITEMS, kind, *map(describe, item))
        if kind in (dict, collections.OrderedDict):
            return (_ENTRIES, kind, *[(describe(key), describe(part)) for key, part in item.items()])
        if _has_only_attributes(kind):
            return (_OBJECT, kind, *[(name, describe(part)) for name, part in vars(item).items()])
        raise Opaque(kind.__name__)

    outline = describe(value)
    older.update(numbers)
    return outline


def _has_only_attributes(kind: type) -> bool:
    def is_plain(base: type) -> bool:
        written_in_c = purity.is_written_in_c(base) and base.__module__ != "typing"
        return is_users(base) and not written_in_c and not vars(base).get("__slots__") and "__del__" not in vars(base)

    return kind is types.SimpleNamespace or all(map(is_plain, kind.__mro__[:-1]))


def rebuilt(outline: Outline, arrays: Iterator[Array]) -> object:
    """A new value of this outline, round other arrays."""
    made: list[Any] = []

    def build(part: Outline) -> object:
        tag, kind, *rest = part
        if tag == _ARRAY:
            return next(arrays)
        if tag == _VALUE:
            return kind("nan") if rest[1] is None and kind is not types.NoneType else rest[1]
        if tag == _SAME:
            return kind.item
        if tag == _AGAIN:
            return made[kind]
        if kind is tuple:
            return tuple(map(build, rest))
        item = object.__new__(kind) if tag == _OBJECT and kind is not types.SimpleNamespace else kind()
        made.append(item)
        if tag == _ITEMS:
            item.extend(map(build, rest))
        elif tag == _ENTRIES:
            item.update([(build(key), build(value)) for key, value in rest])
        else:
            vars(item).update([(name, build(value)) for name, value in rest])
        return item

    return build(outline)


class _Unknown(StandIn):
    """The data of an array of which nothing may be asked."""

    def unavailable(self) -> MXNetError:
        return HybridizeError("it reads an array that an earlier call stored")

    def __getattr__(self, name: str) -> NoReturn:
        raise self.unavailable()


def without_arrays(outline: Outline) -> object:
    """A new value of this outline, whose arrays raise when they are looked at."""
    kinds = [kind for kind in classes_in(outline) if kind in ARRAY_TYPES]
    return rebuilt(outline, (kind(_Unknown(), CPU) for kind in kinds))


def classes_in(outline: Outline) -> Iterator[object]:
    """The classes and the other lasting objects that an outline names."""
    for part in outline:
        if isinstance(part, _Same):
            yield part.item
        elif isinstance(part, type):
            yield part
        elif isinstance(part, tuple):
            yield from classes_in(part)


def facts_of(value: object) -> object:
    """All that code can learn of `value` without using its arrays; None if that cannot be said."""
    arrays: list[Array] = []
    try:
        outline = outline_of(value, arrays, set())
    except Opaque:
        return None
    return outline, [(x._spec, x._device) for x in arrays]


class Store(NamedTuple):
    """What a replay puts in an attribute."""

    attribute: Attribute
    outline: Outline


def make(stores: Sequence[Store], arrays: Iterable[Array]) -> None:
    """Set the attributes, to values round these arrays."""
    remaining = iter(arrays)
    for attribute, outline in stores:
        attribute.put(rebuilt(outline, remaining))
