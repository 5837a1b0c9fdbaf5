"""The guards of objects that are known by what they hold: containers, NumPy's arrays, wrappers and instances."""

from __future__ import annotations

import collections
import functools
import io
import types
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from autodiff.engine.flattening import refill
from autodiff.tracing import purity
from autodiff.tracing.generators import NUMPY_GENERATORS
from autodiff.tracing.guards import MISSING, Place
from autodiff.tracing.object_kinds import (
    remembered,
)
from autodiff.tracing.undo import (
    Slot,
    item_slot,
    member_slot,
    put_numbers,
    put_slot,
)

if TYPE_CHECKING:
    from autodiff.tracing.state_recorder import StateRecorder

_MOST_ITEMS = 2**16  # in one container
_FEW_ITEMS = 16
_MOST_BYTES = 2**24  # in one NumPy array
_CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque, types.MappingProxyType)
_STREAMS = (io.TextIOWrapper, io.BufferedWriter)
_MEMOIZED = type(functools.cache(len))
# Objects that only wrap others, and the attributes that hold those.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    functools.partial: ("func", "args", "keywords"),
    slice: ("start", "stop", "step"),
}


def read_contents(recorder: StateRecorder, variable: str, item: Any, place: Place) -> None:
    """Guard an object that is known by what it holds."""
    kind = type(item)
    if kind in _WRAPPERS:
        _read_wrapped(recorder, variable, item, place)
    elif isinstance(item, np.ndarray):
        _read_numbers(recorder, variable, item, place)
    elif isinstance(item, NUMPY_GENERATORS):
        recorder.generators.add(item, place)
    elif kind is weakref.ref:
        recorder.expect(f"{variable}()", item(), place)
    elif kind is _MEMOIZED:
        recorder.expect(f"{recorder.writer.constant(remembered)}({variable})", remembered(item), place)
    elif kind in _STREAMS and not item.closed and not item.readable():  # a write to it is seen as a call
        recorder.writer.require(f"id({variable}) == {id(item)}", place)
    elif kind is not types.MappingProxyType and purity.has_hidden_state(kind):
        if not (callable(item) and purity.is_pure(item)):
            recorder.doubt(f"uses {place.title}, a {kind.__name__}, whose state cannot be guarded", place.source)
    else:
        if isinstance(item, _CONTAINERS):
            _read_items(recorder, variable, item, place)
        if not purity.is_written_in_c(kind) or not isinstance(item, _CONTAINERS):
            _read_instance(recorder, variable, item, place)


def _read_wrapped(recorder: StateRecorder, variable: str, item: Any, place: Place) -> None:
    called = getattr(item, "func", None)  # by C code, which shows no call
    if isinstance(called, types.BuiltinFunctionType) and not purity.is_pure(called):
        recorder.doubt(f"uses {place.title}, which calls {called.__name__}", place.source)
    for name in _WRAPPERS[type(item)]:
        recorder.expect(f"{variable}.{name}", getattr(item, name), place)


def _read_numbers(recorder: StateRecorder, variable: str, array: np.ndarray[Any, Any], place: Place) -> None:
    if array.nbytes > _MOST_BYTES or array.dtype.hasobject or isinstance(array, np.ma.MaskedArray):
        recorder.doubt(f"uses {place.title}, a NumPy array that cannot be checked at each call", place.source)
        return
    contents = array.tobytes()
    form = recorder.writer.constant((array.shape, array.dtype))
    recorder.writer.require(f"({variable}.shape, {variable}.dtype) == {form}", place)
    recorder.writer.require(f"{variable}.tobytes() == {recorder.writer.constant(contents)}", place)
    recorder.undo_steps.append(functools.partial(put_numbers, array, contents))


def _read_items(recorder: StateRecorder, variable: str, container: Any, place: Place) -> None:
    if len(container) > _MOST_ITEMS:
        recorder.doubt(f"uses {place.title}, which has too many items to check at each call", place.source)
        return
    if isinstance(container, dict | types.MappingProxyType):
        items = dict(container.items())  # a copy, since another thread may change it
        _read_sequence(recorder, variable, list(items), place, [""] * len(items))
        slots = [item_slot(container, key) for key in items] if _has_slots(container) else None
        _read_sequence(recorder, f"{variable}.values()", list(items.values()), place, [*map(_subscript, items)], slots)
        if isinstance(container, dict):
            recorder.undo_steps.append(functools.partial(refill, container, items))
        return
    values = list(container)
    slots = [item_slot(container, at) for at in range(len(values))] if _has_slots(container) else None
    _read_sequence(recorder, variable, values, place, map(_subscript, range(len(values))), slots)
    if isinstance(container, list | set | collections.deque):
        recorder.undo_steps.append(functools.partial(refill, container, values))


def _read_sequence(
    recorder: StateRecorder,
    expression: str,
    items: list[object],
    place: Place,
    suffixes: Iterable[str],
    slots: list[Slot] | None = None,
) -> None:
    writer = recorder.writer
    has_numbers = slots and any(type(item) in (int, float) for item in items)
    if all(map(purity.is_value, items)) and not has_numbers:
        writer.require(f"all_same({expression}, {writer.constant(items)})", place)
        return
    variable = writer.variable(f"[*{expression}]")
    writer.require(f"len({variable}) == {len(items)}", place)
    for position, (item, suffix) in enumerate(zip(items, suffixes, strict=True)):
        recorder.expect(f"{variable}[{position}]", item, place.within(suffix), slots[position] if slots else None)


def _read_instance(recorder: StateRecorder, variable: str, item: object, place: Place) -> None:
    kind = type(item)
    recorder.visit_later(kind, place)
    if not isinstance(item, tuple):
        recorder.writer.require(f"id({variable}) == {id(item)}", place)
    if issubclass(kind, functools.partial):
        for name in _WRAPPERS[functools.partial]:
            recorder.expect(f"{variable}.{name}", getattr(item, name), place)
    if isinstance(getattr(item, "__dict__", None), dict):
        recorder.add_namespace(item, variable, place)
    for base in kind.__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(slot, types.MemberDescriptorType):
                value = getattr(item, name, MISSING)
                recorder.undo_steps.append(functools.partial(put_slot, item, name, value))
                expression = f"getattr({variable}, {recorder.writer.constant(name)}, missing)"
                recorder.expect(
                    expression, value, place.within(f".{name}", recorder.line_of(name)), member_slot(item, name)
                )


def _has_slots(container: Any) -> bool:
    """Whether it is worth a guard for each item, by which a number in it can become free."""
    return type(container) in (list, dict, collections.OrderedDict) and len(container) <= _FEW_ITEMS


def _subscript(key: object) -> str:
    return f"[{key!r}]" if isinstance(key, int | str) else "[...]"
