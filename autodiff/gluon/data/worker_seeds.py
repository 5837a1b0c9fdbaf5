"""Seeds for worker processes, whose copies of a generator would all give the same numbers, in every epoch."""

from __future__ import annotations

import gc
import random
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from autodiff.core.random_keys import keys
from autodiff.core.sources import is_users
from autodiff.engine.array import Array

_GENERATORS = (random.Random, np.random.RandomState, np.random.BitGenerator)  # a Generator's state is in the last
_OPAQUE = (Array, types.ModuleType, types.FrameType)
_MOST_SEEDED_PER_TASK = 64  # more, such as one for each sample, are seeded once in each worker


class WorkerSeeds:
    """One epoch's seeds, for the global generators and for those that `function` can reach.

    Each generator's seeds are drawn from that generator, in the parent, so a program need only seed those it uses.
    """

    def __init__(self, function: object) -> None:
        self._python = random.getrandbits(62)
        self._numpy = int(np.random.randint(2**31))
        self._keys = int(keys.draw(1)[0])
        self._own = [(generator, _draw(generator)) for generator in _reachable_generators(function)]
        self._has_seeded = False

    def adopt_imported(self, function: object) -> None:
        """In a spawned worker, add the generators that its imports made anew."""
        known = {id(generator) for generator, _ in self._own}
        epoch_seed = sum(seed for _, seed in self._own)
        imported = [generator for generator in _reachable_generators(function) if id(generator) not in known]
        self._own += [(generator, epoch_seed + _draw(generator)) for generator in imported]

    def start_task(self, number: int) -> None:
        """In a worker, seed the generators for the task with this number."""
        random.seed(self._python + number)
        np.random.seed([self._numpy, number])
        keys.seed(self._keys + number)
        if len(self._own) <= _MOST_SEEDED_PER_TASK or not self._has_seeded:
            for generator, seed in self._own:
                _seed(generator, seed + number)
        self._has_seeded = True


def _draw(generator: Any) -> int:
    if isinstance(generator, random.Random):
        return generator.getrandbits(62)
    if isinstance(generator, np.random.RandomState):
        return int.from_bytes(generator.bytes(8))
    return int(np.random.Generator(generator).integers(2**62))


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, random.Random):
        generator.seed(seed)
    elif isinstance(generator, np.random.RandomState):
        fresh = type(generator._bit_generator)(seed)
        generator.set_state(dict(fresh.state))  # which also drops a normal that it kept
    else:
        generator.state = type(generator)(seed).state


def _reachable_generators(root: object) -> list[Any]:
    """The generators that `root` refers to, at any depth, but for the global ones.

    Unlike the tracer's walk, this has no limits, since a generator that it missed would repeat itself unnoticed.
    It asks the garbage collector, which knows every kind of container and skips plain data quickly.
    """
    overall: list[Any] = [random.random, np.random.rand]
    seen = {id(method.__self__): method.__self__ for method in overall}
    found, level = [], [root]
    while level:
        holders: list[object] = []
        named: list[object] = []
        for item in level:
            kind = type(item)  # `isinstance` would run a proxy's code
            if id(item) in seen or issubclass(kind, _OPAQUE):
                continue
            seen[id(item)] = item
            if issubclass(kind, _GENERATORS):
                found.append(item)
            elif kind is types.FunctionType:
                named += _variables(item)
            elif issubclass(kind, type):
                named += _class_attributes(item)
            elif not _is_namespace(item):
                holders.append(item)
        level = list(filter(gc.is_tracked, gc.get_referents(*holders) + named))
    return found


def _is_namespace(item: object) -> bool:
    """Whether it holds a module's globals, of which only those that a function names are of use to it."""
    return type(item) is dict and "__spec__" in item


def _class_attributes(kind: Any) -> list[object]:
    return [*vars(kind).values(), *kind.__bases__] if is_users(kind) else []


def _variables(function: Any) -> Iterator[object]:
    """A function's closure and defaults, the globals that it names, and what it names in the modules among those."""
    yield from (function.__closure__, function.__defaults__, function.__kwdefaults__, vars(function))
    if not is_users(function):
        return
    codes = [function.__code__]
    for code in codes:  # which grows meanwhile
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
    names = {name for code in codes for name in code.co_names}
    namespaces = [function.__globals__]
    for namespace in namespaces:  # as does this
        for value in [namespace[name] for name in names if name in namespace]:
            yield value
            if type(value) is types.ModuleType and not any(vars(value) is known for known in namespaces):
                namespaces.append(vars(value))
