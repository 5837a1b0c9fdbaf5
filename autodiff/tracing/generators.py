"""`Generators`: whether traced code drew from one of NumPy's generators, whose calls Python does not report."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np

from autodiff.tracing.guards import Place

NUMPY_GENERATORS = (np.random.RandomState, np.random.Generator, np.random.BitGenerator)


class Generators:
    """Those that the code can get at, each with its state and its place."""

    def __init__(self) -> None:
        self._states: dict[int, tuple[Any, bytes, Place]] = {}
        self._used: Place | None = None

    def __bool__(self) -> bool:
        return bool(self._states)

    def add(self, generator: Any, place: Place) -> None:
        """Watch a generator, or the module `numpy.random`."""
        self._states.setdefault(id(generator), (generator, _state_of(generator), place))

    def used(self) -> Place | None:
        """Where the first one lies that has moved."""
        for generator, state, place in self._states.values():
            if self._used is None and _state_of(generator) != state:
                self._used = place
        return self._used

    @contextlib.contextmanager
    def unwatched(self) -> Iterator[None]:
        """A `with` block in which the code cannot draw, so that any draw is another thread's."""
        if self.used():
            yield
            return
        try:
            yield
        finally:
            self._states = {key: (x, _state_of(x), place) for key, (x, _, place) in self._states.items()}

    def rewind(self) -> None:
        """Take back the draws."""
        for generator, state, _ in self._states.values() if self.used() else ():
            saved = pickle.loads(state)  # our own bytes, from a moment ago
            if hasattr(generator, "set_state"):
                generator.set_state(saved)
            else:
                getattr(generator, "bit_generator", generator).state = saved


def _state_of(generator: Any) -> bytes:
    if hasattr(generator, "get_state"):
        return pickle.dumps(generator.get_state(legacy=False))
    return pickle.dumps(getattr(generator, "bit_generator", generator).state)
