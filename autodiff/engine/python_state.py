"""`PythonState`: what a traced function may change besides arrays. A replay would drop such a change."""

from __future__ import annotations

import collections
import pickle
import random
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from autodiff.core.modes import modes
from autodiff.engine.nesting import is_immutable

GENERATORS = (random.Random, np.random.RandomState, np.random.Generator)
LONGEST_CONTAINER = 1000  # items; a longer one is taken for data, and not searched

_CONTAINERS = (list, tuple, dict, set, collections.deque)
_DEEPEST = 2  # containers within containers
_LARGEST_ARRAY = 2**20  # elements of a NumPy array that is watched


class PythonState:
    """The modes, the global generators, and the generators and mutable attributes of each block that is watched."""

    def __init__(self) -> None:
        self._modes = _switches()
        self._generators: dict[Any, Any] = {generator: _state_of(generator) for generator in (random, np.random)}
        self._contents: list[tuple[str, Any, Any]] = []
        self._blocks: dict[int, Any] = {}

    def watch(self, block: Any) -> None:
        """Note what the user's own attributes of `block` hold, and the generators that its code names."""
        if id(block) in self._blocks:
            return
        self._blocks[id(block)] = block
        attributes = dict(vars(block))  # a copy, since another thread may add one
        for name, value in attributes.items():
            if not _is_bookkeeping(type(block), name):
                title = f"the attribute {name!r} of {type(block).__name__}"
                self._contents += [(title, x, held) for x in _nested([value]) if (held := _contents(x)) is not None]
        methods = [getattr(type(block), name, None) for name in ("forward", "hybrid_forward")]
        functions = [x for x in [*methods, *attributes.values()] if isinstance(x, types.FunctionType) and is_users(x)]
        named = [value for function in functions for _, value in variables_of(function)]
        for item in _nested([*attributes.values(), *named]):
            if isinstance(item, GENERATORS) and item not in self._generators:
                self._generators[item] = _state_of(item)

    def generators_moved(self) -> bool:
        """Whether one of the generators was used."""
        return any(_state_of(generator) != state for generator, state in self._generators.items())

    def forgive_draws(self) -> None:
        """Take the generators as they are now."""
        self._generators = {generator: _state_of(generator) for generator in self._generators}

    def modes_changed(self) -> bool:
        """Whether a mode was switched, and not switched back."""
        return _switches() != self._modes

    def changed_contents(self) -> str | None:
        """The first attribute whose container, NumPy array or plain object was changed in place."""
        return next((title for title, x, held in self._contents if not _same(_contents(x), held)), None)


def is_users(definition: Any) -> bool:
    """Whether a class or function was defined outside this package."""
    return str(definition.__module__).partition(".")[0] != "autodiff"


def variables_of(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    """What a function has in its closure and its defaults, and for a user's function the globals that it names."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    yield f"{function.__name__}'s default", function.__defaults__
    codes = [function.__code__] if is_users(function) else []
    for code in codes:  # which grows meanwhile
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
        yield from [(name, function.__globals__[name]) for name in code.co_names if name in function.__globals__]


def _is_bookkeeping(kind: type, name: str) -> bool:
    """Whether one of this package's classes declares the attribute, as it does its tables and caches."""
    ours = [vars(base) for base in kind.__mro__ if not is_users(base)]
    return any(name in declared or name in declared.get("__annotations__", ()) for declared in ours)


def _nested(items: Iterable[Any], depth: int = _DEEPEST) -> Iterator[Any]:
    for item in items:
        yield item
        if is_plain_object(item):
            yield (item := vars(item))
        if depth and isinstance(item, _CONTAINERS) and len(item) <= LONGEST_CONTAINER:
            yield from _nested(list(item.values() if isinstance(item, dict) else item), depth - 1)


def is_plain_object(item: Any) -> bool:
    """Whether it is an instance with attributes, such as a scheduler, and nothing of this package's."""
    special = isinstance(item, (*_CONTAINERS, *GENERATORS, type, types.ModuleType, types.FunctionType, np.ndarray))
    return not special and bool(type(item).__dictoffset__) and all(map(is_users, type(item).__mro__))


def _contents(value: Any) -> list[Any] | None:
    if isinstance(value, np.ndarray):
        return [value.tobytes()] if value.size <= _LARGEST_ARRAY else None
    if isinstance(value, dict):
        return [*value, *value.values()]
    return list(value) if isinstance(value, list | set | collections.deque) else None


def _same(now: list[Any] | None, before: list[Any]) -> bool:
    if now is None or len(now) != len(before):
        return False
    pairs = zip(now, before, strict=True)
    return all(a is b or (type(a) is type(b) and is_immutable(a) and is_immutable(b) and a == b) for a, b in pairs)


def _switches() -> tuple[bool, ...]:
    return modes.recording, modes.training, modes.np_shape, modes.np_array


def _state_of(generator: Any) -> Any:
    if isinstance(generator, random.SystemRandom):
        return object()  # it has none, so it always counts as used
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    return generator.getstate() if hasattr(generator, "getstate") else pickle.dumps(generator.get_state())
