"""`Snapshot`: the state that calling a block can change, kept so that it can be put back."""

from __future__ import annotations

import collections
import functools
import random
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from autodiff.core.device_arrays import DeviceArray
from autodiff.core.random_keys import keys
from autodiff.core.storage import put_back
from autodiff.engine.array import Array
from autodiff.engine.nesting import same_items
from autodiff.engine.python_state import is_plain_object
from autodiff.engine.reach import Reach
from autodiff.engine.tape import Leaf
from autodiff.engine.tape_walks import leaves_behind
from autodiff.engine.trace_cache import TraceCache

_DEEPEST = 3  # containers within containers, in an attribute


class Snapshot:
    """Attributes, traces, parameters, gradients and generators. As a `with` block, it restores them at the end.

    Work that computes no gradient and writes to no variable can spare their copies, with `variables=False`.
    """

    def __init__(self, reach: Reach, variables: bool = True) -> None:
        self._undo: list[Callable[[], Any]] = []
        self._leaves: set[Leaf] = set()
        for owner in [*reach.blocks, *reach.parameters]:
            self._keep_contents(vars(owner), _DEEPEST)
        for array in reach.arrays().values():
            self._keep_attributes(array, "__class__", "_data", "_link", "_aliased")
            if variables or not array._leaf:
                self._keep_values(array)
        for generator in [random, np.random, *reach.generators]:
            self._keep_generator(generator)
        self._keep_attributes(keys, "state")
        # These come last, since putting a block's children back drops its traces.
        for block in reach.blocks:
            if isinstance(cache := getattr(block, "_trace_cache", None), TraceCache):
                self._keep_contents(vars(cache), 1)
                self._keep_contents(vars(cache.history), 1)

    def restore(self) -> None:
        """Put everything back. It may be called any number of times."""
        for undo in self._undo:
            undo()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.restore()

    def keep_gradients_behind(self, heads: Iterable[Array]) -> None:
        """Keep the buffers that a backward pass from `heads` will write to, even those that `Reach` missed."""
        for leaf in leaves_behind(heads):
            self._keep_leaf(leaf)

    def _keep_attributes(self, owner: Any, *names: str) -> None:
        self._undo += [functools.partial(setattr, owner, name, getattr(owner, name)) for name in names]

    def _keep_contents(self, value: Any, depth: int) -> None:
        value = vars(value) if is_plain_object(value) else value
        if isinstance(value, np.ndarray):
            self._keep_data(value)
        elif isinstance(value, dict | list | set | collections.deque):
            items = dict(value) if isinstance(value, dict) else list(value)
            self._undo.append(functools.partial(_refill, value, items))
        if depth and isinstance(value, dict | list | tuple):
            for item in value.values() if isinstance(value, dict) else value:
                self._keep_contents(item, depth - 1)

    def _keep_data(self, data: Any) -> None:
        if isinstance(data, DeviceArray) or (data.flags.writeable and not data.dtype.hasobject):
            self._undo.append(functools.partial(put_back, data, data.copy()))

    def _keep_values(self, array: Array) -> None:
        self._keep_data(array._data)
        if array._leaf:
            self._keep_leaf(array._leaf)

    def _keep_leaf(self, leaf: Leaf) -> None:
        if leaf not in self._leaves:
            self._leaves.add(leaf)
            self._keep_attributes(leaf, "fresh")
            self._keep_data(leaf.grad._data)

    def _keep_generator(self, generator: Any) -> None:
        if isinstance(generator, np.random.Generator):
            self._keep_attributes(generator.bit_generator, "state")
        elif hasattr(generator, "getstate"):
            self._undo.append(functools.partial(generator.setstate, generator.getstate()))
        else:
            self._undo.append(functools.partial(generator.set_state, generator.get_state()))


def _refill(container: Any, items: Any) -> None:
    if not same_items(container, items):
        container.clear()
        (container.extend if hasattr(container, "extend") else container.update)(items)
