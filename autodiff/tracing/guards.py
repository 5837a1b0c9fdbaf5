"""`Guards`: what a traced function may change besides arrays. A replay would drop such a change."""

from __future__ import annotations

import collections
import pickle
import random
import types
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.modes import modes
from autodiff.core.sources import is_users
from autodiff.engine.flattening import is_immutable
from autodiff.tracing.state import Stateful
from autodiff.tracing.walker import DATA, GENERATORS, is_plain_object, references, walk

_LARGEST_ARRAY = 2**20  # elements of a NumPy array that is watched


class _Watched(NamedTuple):
    title: str
    item: object
    contents: list[object]


class Guards:
    """The modes, the global generators, and the generators and mutable attributes of each object that is watched."""

    def __init__(self) -> None:
        self._modes = _switches()
        self._generators: dict[object, object] = {generator: _state_of(generator) for generator in (random, np.random)}
        self._watched: list[_Watched] = []
        self._owners: dict[int, Stateful] = {}

    def watch(self, owner: Stateful) -> None:
        """Note what the user's own attributes of `owner` hold, and the generators that its code names."""
        if id(owner) in self._owners:
            return
        self._owners[id(owner)] = owner
        attributes = dict(vars(owner))  # a copy, since another thread may add one
        own = {name: value for name, value in attributes.items() if not _is_bookkeeping(type(owner), name)}
        for name, value in own.items():
            self._watch_contents(f"the attribute {name!r} of {type(owner).__name__}", value)
        roots = list(own.items())
        for function in [*owner._entry_points(), *own.values()]:
            if isinstance(function, types.FunctionType) and is_users(function):
                roots += references("", function)
        for _, item in walk(roots, DATA):
            if isinstance(item, GENERATORS) and item not in self._generators:
                self._generators[item] = _state_of(item)

    def _watch_contents(self, title: str, value: object) -> None:
        for _, item in walk([(title, value)], DATA):
            contents = _contents(item)
            if contents is not None:
                self._watched.append(_Watched(title, item, contents))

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
        for title, item, before in self._watched:
            if not _same(_contents(item), before):
                return title
        return None


def _is_bookkeeping(kind: type, name: str) -> bool:
    """Whether one of this package's classes declares the attribute, as it does its tables and caches."""
    ours = [vars(base) for base in kind.__mro__ if not is_users(base)]
    return any(name in declared or name in declared.get("__annotations__", ()) for declared in ours)


def _contents(item: object) -> list[object] | None:
    """What a mutable object holds directly; None for any other."""
    if isinstance(item, np.ndarray) and item.size <= _LARGEST_ARRAY:
        return [item.tobytes()]
    if is_plain_object(item):
        item = vars(item)
    if isinstance(item, dict):
        return [*item, *item.values()]
    if isinstance(item, list | set | collections.deque):
        return list(item)
    return None


def _same(now: list[object] | None, before: list[object]) -> bool:
    return now is not None and len(now) == len(before) and all(map(_is_same_value, now, before))


def _is_same_value(a: object, b: object) -> bool:
    return a is b or (type(a) is type(b) and is_immutable(a) and is_immutable(b) and a == b)


def _switches() -> tuple[bool, ...]:
    return modes.recording, modes.training, modes.np_shape, modes.np_array


def _state_of(generator: Any) -> object:
    if isinstance(generator, random.SystemRandom):
        return object()  # it has none, so it always counts as used
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    if hasattr(generator, "getstate"):
        return generator.getstate()
    return pickle.dumps(generator.get_state())
