"""`Snapshot`: the state that a call can change, kept so that it can be put back."""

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
from autodiff.engine.flattening import refill
from autodiff.engine.tape import Leaf
from autodiff.engine.tape_walks import leaves_behind
from autodiff.tracing.reachable_state import ReachableState
from autodiff.tracing.trace_cache import TraceCache
from autodiff.tracing.walker import DATA, is_plain_object, walk


class Snapshot:
    """Attributes, traces, parameters, gradients and generators. As a `with` block, it restores them at the end.

    Work that computes no gradient and writes to no variable can spare their copies, with `variables=False`.
    """

    def __init__(self, state: ReachableState, variables: bool = True) -> None:
        self._undo: list[Callable[[], object]] = []
        self._leaves: set[Leaf] = set()
        attributes = [("", vars(owner)) for owner in [*state.owners, *state.variables]]
        found = [item for _, item in walk(attributes, DATA)]
        for item in found:
            self._keep_contents(item)
        for array in state.arrays().values():
            self._keep_attributes(array, "__class__", "_data", "_link", "_aliased")
            if variables or not array._leaf:
                self._keep_values(array)
        for generator in [random, np.random, *state.generators]:
            self._keep_generator(generator)
        self._keep_attributes(keys, "state")
        # These come last, since putting an owner's children back drops its traces.
        for cache in found:
            if isinstance(cache, TraceCache):
                for table in cache.tables():
                    self._keep_contents(table)

    def restore(self) -> None:
        """Put everything back. It may be called any number of times."""
        for undo in self._undo:
            undo()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.restore()

    def keep_gradients_behind(self, heads: Iterable[Array]) -> None:
        """Keep the buffers that a backward pass from `heads` will write to, even those that were not reachable."""
        for leaf in leaves_behind(heads):
            self._keep_leaf(leaf)

    def _keep_attributes(self, owner: object, *names: str) -> None:
        self._undo += [functools.partial(setattr, owner, name, getattr(owner, name)) for name in names]

    def _keep_contents(self, item: object) -> None:
        if is_plain_object(item):
            item = vars(item)
        if isinstance(item, np.ndarray):
            self._keep_data(item)
        elif isinstance(item, dict):
            self._undo.append(functools.partial(refill, item, dict(item)))
        elif isinstance(item, list | set | collections.deque):
            self._undo.append(functools.partial(refill, item, list(item)))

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
