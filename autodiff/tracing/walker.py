"""The one walk over Python objects, by which we find what a user's code can read or change."""

from __future__ import annotations

import collections
import functools
import random
import types
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from autodiff.core.sources import is_users
from autodiff.tracing.state import Stateful

GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
CONTAINERS = (list, tuple, dict, set, collections.deque)

Named = tuple[str, object]  # an object, and how the user would write it

_LONGEST_CONTAINER = 1000  # items; a longer one is taken for data, and not searched
_NOT_PLAIN = (*CONTAINERS, *GENERATORS, type, types.ModuleType, types.FunctionType, np.ndarray)


class Scope(NamedTuple):
    """Which objects a walk looks into, and how many references it follows from a root or a `Stateful`."""

    enters: Callable[[object], bool]
    depth: int


def is_plain_object(item: object) -> bool:
    """Whether it is an instance with attributes, such as a scheduler, and nothing of this package's."""
    if isinstance(item, _NOT_PLAIN):
        return False
    return all(map(is_users, type(item).__mro__)) and hasattr(item, "__dict__")


DATA = Scope(lambda item: isinstance(item, CONTAINERS) or is_plain_object(item), depth=3)
DATA_AND_CODE = Scope(lambda item: True, depth=6)


def walk(roots: Iterable[Named], scope: Scope) -> Iterator[Named]:
    """The roots and what they refer to, nearest first, each once."""
    seen: dict[int, object] = {}  # which keeps each object, so that its id stays its own
    pending = collections.deque((name, item, 0) for name, item in roots)
    while pending:
        name, item, depth = pending.popleft()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        yield name, item
        if isinstance(item, Stateful):
            depth = 0
        if depth < scope.depth and scope.enters(item):
            pending.extend((*reference, depth + 1) for reference in references(name, item))


def references(name: str, item: object) -> list[Named]:
    """What `item` refers to directly. Containers are copied first, since another thread may change them."""
    if isinstance(item, Stateful):
        members = [(f"{name}.{key}".lstrip("."), value) for key, value in item._members().items()]
        return members + _class_attributes(item)
    if isinstance(item, CONTAINERS):
        return _items(name, item) if len(item) <= _LONGEST_CONTAINER else []
    if isinstance(item, types.MethodType):
        return [(name, item.__func__), (name, item.__self__)]
    if isinstance(item, functools.partial):
        return [(name, item.func), (name, item.args), (name, item.keywords), *_attributes(name, item)]
    if isinstance(item, types.FunctionType):
        return list(_variables(item))
    if is_plain_object(item):
        return _attributes(name, item)
    return []


def _items(name: str, container: Iterable[object]) -> list[Named]:
    pairs = list(container.items() if isinstance(container, dict) else enumerate(container))
    return [(f"{name}[{key!r}]", value) for key, value in pairs]


def _attributes(name: str, item: object) -> list[Named]:
    return [(f"{name}.{key}", value) for key, value in list(vars(item).items())]


def _class_attributes(item: object) -> list[Named]:
    users_classes = filter(is_users, type(item).__mro__[:-1])
    return [attribute for kind in users_classes for attribute in vars(kind).items()]


def _variables(function: types.FunctionType) -> Iterator[Named]:
    """What a function has in its closure and its defaults, and for a user's function the globals that it names."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    yield f"{function.__name__}'s default", function.__defaults__
    if not is_users(function):
        return
    codes = [function.__code__]
    for code in codes:  # which grows meanwhile
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
        yield from [(name, function.__globals__[name]) for name in code.co_names if name in function.__globals__]
