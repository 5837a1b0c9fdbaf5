"""The methods that are written the same way for the arrays of both dialects."""

from __future__ import annotations

import warnings
import weakref
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from autodiff.core import dlpack
from autodiff.core.device_arrays import HOST, DeviceArray
from autodiff.core.devices import Device, usable
from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentTypeError, ShapeError
from autodiff.core.modes import modes
from autodiff.core.storage import expose
from autodiff.engine.array import Array
from autodiff.engine.indexing import Indexing, is_basic
from autodiff.engine.lost_writes import note_write
from autodiff.engine.operator import Operator

_DEEPEST = 64
_ALL = slice(None)


class _Displaced(NamedTuple):
    """The latest assignment to an array, if that was `x[target] = x[source]`, and the row that it overwrote."""

    target: int
    source: int
    row: Array


@dataclass(slots=True)
class _Part:
    """Where the result of a basic index came from."""

    whole: weakref.ref[MovableArray]
    key: Any
    after: _Displaced | None
    depth: int  # how many items of legacy `(1,)` arrays led to it


class MovableArray(Array):
    """An array that can be indexed, copied and moved with its dialect's operators."""

    __slots__ = ("_displaced", "_part_of")
    _displaced: _Displaced | None
    _part_of: _Part
    _indexing: ClassVar[Indexing]
    _copy: ClassVar[Operator]

    def __getitem__(self, key: Any) -> Any:
        if type(key) is type(self):
            return self._indexing.taken(self, key)
        if type(key) is not int and not is_basic(key):
            return self._indexing.getitem(self, key)
        part = self._indexing.sliced(self, key)
        if not isinstance(part, MovableArray):
            return part
        if type(key) is int:
            depth = self._depth() + 1 if part._held.shape == (1,) == self._held.shape else 0
            if depth > _DEEPEST:  # C code that unnests sequences would overflow its stack
                raise ArgumentTypeError(
                    "an NDArray of shape (1,) contains itself, so unnesting it never ends. "
                    "Pass asscalar() or asnumpy() instead."
                )
            part._part_of = _Part(weakref.ref(self), key, getattr(self, "_displaced", None), depth)
        else:
            part._part_of = _Part(weakref.ref(self), key, None, 0)
        return part

    def _depth(self) -> int:
        return self._part_of.depth if hasattr(self, "_part_of") else 0

    def _is_copied_slice(self) -> bool:
        return hasattr(self, "_part_of") and not self._aliased and self.size > 1 and self._part_of.whole() is not None

    def __setitem__(self, key: Any, value: Any) -> None:
        is_reported = (key is ... or (type(key) is slice and key == _ALL)) and self._is_copied_slice()
        if is_reported:
            warnings.warn(
                "this slice is not contiguous, so it is a copy, and writing to it leaves its array as it was. "
                "Assign to the slice itself, as in `x[:, 0] = y`, or take its copy() first.",
                stacklevel=2,
            )
        displaced = None
        part = getattr(value, "_part_of", None)
        if type(key) is int and part and part.whole() is self and type(part.key) is int and part.key != key:
            value, displaced = self._moving(key, part, value)
        self._indexing.setitem(self, key, value)
        self._displaced = displaced
        if self._origin is not None and not is_reported:
            note_write(self)

    def _moving(self, target: int, source: _Part, row: Array) -> tuple[Array, _Displaced | None]:
        """What to write for one of its own rows, and the row that is lost by it.

        `x[i], x[j] = x[j], x[i]` is how Python's and NumPy's `shuffle` swap. Its second view was overwritten by then.
        """
        last = getattr(self, "_displaced", None)
        if last and (last.target, last.source) == (source.key, target) and source.after is not last:
            return last.row, None
        if modes.recording or not -len(self) <= target < len(self):
            return row, None
        return row, _Displaced(target, source.key, self._indexing.sliced(self, target).copy())

    def __copy__(self) -> Any:
        return self.copyto(self._device)

    def _rows(self, rows: Data) -> Any:
        """A new, unrecorded array of these rows, which are gathered where this one lies."""
        if self._device._backend is HOST:
            return type(self)(self._read()[rows], self._device)
        return self.detach()[rows]

    def to_numpy(self) -> Data:
        """`asnumpy`, by the name that matplotlib looks for. Without it, `hist` and `boxplot` take rows for columns."""
        return self.asnumpy()

    def __dlpack__(self, **options: Any) -> Any:
        data = self._buffer("shares an array's memory")
        if not options.get("copy"):
            expose(data)
        if isinstance(data, DeviceArray):
            return data.backend.to_dlpack(data, **options)
        return dlpack.exported(data, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        self._buffer("shares an array's memory")
        return (dlpack.HOST, 0) if self._device._backend is HOST else (dlpack.CUDA, self._device.device_id)

    def to_dlpack_for_write(self) -> Any:
        """A DLPack capsule over this array's memory."""
        return self.__dlpack__()

    to_dlpack_for_read = to_dlpack_for_write

    def drop_grad(self) -> None:
        """Undo `attach_grad`, freeing the gradient buffer."""
        if self._leaf:
            self._link = None

    def copyto(self, other: Array | Device) -> Any:
        """Copy into the array `other`, converting the dtype, or to a new array on the device `other`."""
        if isinstance(other, Device):
            if usable(other)._backend is not self._device._backend:
                return self._beside(other)
            return type(self)._copy(self, ctx=other)
        if not isinstance(other, MovableArray):
            raise ArgumentTypeError(f"copyto: expected an array or a device, got {type(other).__name__}.")
        if other.shape != self.shape and not other.size == self.size == 1:
            raise ShapeError(f"copyto: cannot copy shape {self.shape} into {other.shape}. They must be equal.")
        other[...] = self
        return other

    def to_device(self, device: Device) -> Any:
        """This array if it is on `device` already, else a copy there."""
        return self if usable(device) is self._device else self.copyto(usable(device))

    def as_in_context(self, context: Device) -> Any:
        """The same as `to_device`."""
        return self.to_device(context)

    def as_in_ctx(self, ctx: Device) -> Any:
        """The same as `to_device`."""
        return self.to_device(ctx)
