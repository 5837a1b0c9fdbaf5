"""Replacing Python state and putting it back, without running any of the user's code."""

from __future__ import annotations

import contextlib
import functools
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autodiff.tracing.guards import MISSING


def contents_of(cell: types.CellType) -> object:
    """What a variable of a closure holds, or `MISSING`."""
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return MISSING


def put_entry(table: dict[str, object], name: str, value: object) -> None:
    """Give an entry this value, or remove it for `MISSING`."""
    if value is MISSING:
        table.pop(name, None)
    else:
        table[name] = value


def put_slot(owner: object, name: str, value: object) -> None:
    """The same for a slot, or for the contents of a cell."""
    if value is MISSING:
        with contextlib.suppress(AttributeError):
            object.__delattr__(owner, name)
    else:
        object.__setattr__(owner, name, value)


def put_attribute(owner: object, name: str, value: object) -> None:
    """The same for an attribute of an instance, a module or a class."""
    if not isinstance(owner, type):
        put_entry(vars(owner), name, value)
    elif vars(owner).get(name, MISSING) is value:
        return
    elif value is MISSING:
        type.__delattr__(owner, name)
    else:
        type.__setattr__(owner, name, value)


def put_setting(owner: object, name: str, value: object) -> None:
    """Put back an attribute of something of our own, which may be a property."""
    if getattr(owner, name, MISSING) is not value:
        setattr(owner, name, value)


def put_numbers(array: np.ndarray[Any, Any], contents: bytes) -> None:
    """Give a NumPy array the elements that it had."""
    if array.tobytes() != contents:
        array[...] = np.frombuffer(contents, array.dtype).reshape(array.shape)


class Slot(NamedTuple):
    """One place in Python state."""

    get: Callable[[], object]
    put: Callable[[object], object]


def entry_slot(table: dict[str, object], name: str) -> Slot:
    """A global variable."""
    return Slot(functools.partial(table.get, name, MISSING), functools.partial(put_entry, table, name))


def attribute_slot(owner: object, name: str) -> Slot:
    """An attribute that lies in a `__dict__`."""
    return Slot(lambda: vars(owner).get(name, MISSING), functools.partial(put_attribute, owner, name))


def member_slot(owner: object, name: str) -> Slot:
    """An attribute that a class declares in `__slots__`."""
    return Slot(functools.partial(getattr, owner, name, MISSING), functools.partial(put_slot, owner, name))


def cell_slot(cell: types.CellType) -> Slot:
    """A variable of a closure."""
    return Slot(functools.partial(contents_of, cell), functools.partial(put_slot, cell, "cell_contents"))


def item_slot(container: Any, key: object) -> Slot:
    """An item of a list or a dict."""

    def get() -> object:
        try:
            return container[key]
        except LookupError:
            return MISSING

    return Slot(get, functools.partial(container.__setitem__, key))
