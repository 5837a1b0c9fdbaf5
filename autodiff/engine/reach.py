"""`Reach`: the blocks, parameters, arrays and generators that a block's `forward` can get at."""

from __future__ import annotations

import collections
import functools
import random
import types
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from autodiff.core.device_arrays import COMPUTED
from autodiff.engine.array import Array
from autodiff.engine.python_state import GENERATORS, LONGEST_CONTAINER, is_plain_object, is_users, variables_of

_DEEPEST = 6  # references followed from the nearest block


def is_block(item: Any) -> bool:
    """Whether it is one of Gluon's blocks, whose class lies above the engine."""
    return hasattr(type(item), "_descendants")


def is_parameter(item: Any) -> bool:
    """Whether it is one of Gluon's parameters."""
    return hasattr(type(item), "list_data")


class Reach:
    """Follows children, attributes, containers, closures and the globals that the user's functions name."""

    def __init__(self, root: Any) -> None:
        self.blocks: list[Any] = []
        self.parameters: dict[Any, str] = {}
        self.generators: list[Any] = []
        self._captured: list[tuple[str, Array]] = []
        for name, parameter in root._collect_params_with_prefix().items():
            self.parameters.setdefault(parameter, name)
        seen: dict[int, Any] = {}
        pending: collections.deque[tuple[str, Any, int]] = collections.deque([("", root, 0)])
        while pending:
            name, item, depth = pending.popleft()
            if id(item) in seen or depth > _DEEPEST:
                continue
            seen[id(item)] = item
            self._note(name, item)
            below = 1 if is_block(item) else depth + 1
            pending += [(inner_name, inner, below) for inner_name, inner in _references(name, item)]

    def _note(self, name: str, item: Any) -> None:
        if is_block(item):
            self.blocks.append(item)
        elif is_parameter(item):
            self.parameters.setdefault(item, name)
        elif isinstance(item, Array) and type(item._data) in COMPUTED:
            self._captured.append((name, item))
        elif isinstance(item, GENERATORS) and not isinstance(item, random.SystemRandom):
            self.generators.append(item)

    def arrays(self) -> dict[str, Array]:
        """The arrays that the parameters have by now, then the captured ones, each under one name."""
        of_parameters = [(name, x) for parameter, name in self.parameters.items() for x in parameter._data or ()]
        found: dict[str, Array] = {}
        seen: set[int] = set()
        for name, array in of_parameters + self._captured:
            if id(array) not in seen:
                seen.add(id(array))
                found[f"{name} #{len(found)}" if name in found else name] = array
        return found


def _references(name: str, item: Any) -> Iterator[tuple[str, Any]]:
    """What `item` refers to, named as the user would write it."""
    if is_block(item):
        attributes = {**item._children, **item._reg_params, **item._scope.params, **vars(item)}
        yield from [(f"{name}.{key}".lstrip("."), value) for key, value in attributes.items()]
        yield from _class_attributes(item)
    elif isinstance(item, dict) and len(item) <= LONGEST_CONTAINER:
        yield from [(f"{name}[{key!r}]", value) for key, value in item.items()]
    elif isinstance(item, list | tuple | collections.deque) and len(item) <= LONGEST_CONTAINER:
        yield from [(f"{name}[{at}]", value) for at, value in enumerate(item)]
    elif isinstance(item, types.MethodType):
        yield from [(name, item.__func__), (name, item.__self__)]
    elif isinstance(item, functools.partial):
        yield from [(name, item.func), (name, item.args), (name, item.keywords)]
    elif isinstance(item, types.FunctionType):
        yield from variables_of(item)
    elif is_plain_object(item):
        yield from [(f"{name}.{key}", value) for key, value in vars(item).items()]


def _class_attributes(block: Any) -> Iterator[tuple[str, Any]]:
    for kind in filter(is_users, type(block).__mro__[:-1]):
        yield from vars(kind).items()


@contextmanager
def eagerly(reach: Reach) -> Iterator[None]:
    """Make every block in reach eager for a while. `hybridize(False)` would drop its traces."""
    caches = [(block, block._trace_cache) for block in reach.blocks if vars(block).get("_trace_cache")]
    for block, _ in caches:
        vars(block)["_trace_cache"] = None
    try:
        yield
    finally:
        for block, cache in caches:
            vars(block)["_trace_cache"] = cache
