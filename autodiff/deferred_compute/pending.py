"""Calls that are put off until a result is read. They give what they would have given at once."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from autodiff.core import storage
from autodiff.core.devices import Device
from autodiff.core.dtypes import Data
from autodiff.core.modes import modes, switched
from autodiff.engine.array import Array, Dialect, StandIn
from autodiff.ir.value import Spec


class Pending(StandIn):
    """The values that an array has, or will have, for the calls that wait to read them.

    Once they are there it is a `storage.Reader`, so a write to the array first gives it a copy.
    """

    def __init__(self, spec: Spec, dialect: Dialect, device: Device, call: PendingCall | None) -> None:
        self.shape, self.dtype = spec
        self.saved: Sequence[Any] = ()
        self.call = call  # that is still to run
        self.views: weakref.WeakSet[PendingCall] = weakref.WeakSet()  # which must share its memory from the start
        self._kind = dialect.array_type
        self._device = device
        self._array: Callable[[], Array | None] = lambda: None

    @classmethod
    def of(cls, array: Array) -> Pending:
        """What `array` holds now."""
        data = array._data
        if isinstance(data, Pending):
            return data
        data = array._buffer()
        pending = cls(array._spec, array.dialect, array._device, None)
        pending.fill(data.copy() if storage.is_exposed(data) else data)
        return pending

    def is_held_by(self, array: Array) -> bool:
        """Whether `array` still has these values. A write to it would have left a copy of them here."""
        data: object = array._data
        return data is self or any(data is x for x in self.saved)

    def stand_in_for(self, array: Array) -> None:
        """Become the data of `array`, until the real data takes its place."""
        array._data = self  # type: ignore[assignment]
        self._array = weakref.ref(array)

    def new_array(self) -> Array:
        """An array that it stands in for."""
        array = self._kind(self, self._device)
        self.stand_in_for(array)
        return array

    def fill(self, data: Data) -> None:
        """Take the values."""
        self.saved = [data]
        self.call = None
        storage.new_readers.add(weakref.ref(self, storage.new_readers.discard))
        array: Any = self._array()
        if array is not None and array._data is self:
            array._data = data

    def filled(self) -> Array:
        """An array of the values, which are there."""
        return self._kind(self.saved[0], self._device)

    def compute(self) -> Data:
        """Run the calls that it waits for, oldest first."""
        waiting = [self.call] if self.call else []
        while waiting:  # no recursion, since a loop's chain is long
            earlier = [x.call for x in waiting[-1].inputs if x is not None and x.call]
            waiting += earlier[:1] or waiting.pop().run()
        return self.saved[0]


class PendingCall:
    """A function of arrays, with the modes that it was called in."""

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Array | None]) -> None:
        self.inputs = [None if x is None else Pending.of(x) for x in inputs]
        self._function: Callable[..., Any] | None = function
        self._switches = {"training": modes.training, "np_shape": modes.np_shape, "autocast": modes.autocast}
        self._results: list[weakref.ref[Pending]] = []

    def result(self, spec: Spec, dialect: Dialect, device: Device) -> Pending:
        """Its next result."""
        pending = Pending(spec, dialect, device, self)
        self._results.append(weakref.ref(pending))
        return pending

    def run(self) -> list[PendingCall]:
        """Make the call, whose inputs are there, and let go of them. Gives the calls that view its results."""
        if self._function is None:
            return []
        with switched(tracer=None, recording=False, **self._switches):
            made = self._function(*[x and x.filled() for x in self.inputs])
        views: list[PendingCall] = []
        for reference, array in zip(self._results, made if isinstance(made, list) else [made], strict=True):
            if pending := reference():
                pending.fill(array._data)
                views += pending.views
        self._function = None
        self.inputs = []
        return views
