"""The methods that are written the same way for the arrays of both dialects."""

from __future__ import annotations

from typing import Any, ClassVar

from autodiff.core import dlpack
from autodiff.core.device_arrays import HOST, DeviceArray
from autodiff.core.devices import Device, usable
from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentTypeError, ShapeError
from autodiff.core.storage import expose
from autodiff.engine.array import Array
from autodiff.engine.indexing import Indexing
from autodiff.engine.operator import Operator


class MovableArray(Array):
    """An array that can be indexed, copied and moved with its dialect's operators."""

    # Set on the item of a legacy `(1,)` array: how many such iterations led to it. Both classes have the slot,
    # since a parameter's array changes from one to the other.
    __slots__ = ("_depth",)
    _indexing: ClassVar[Indexing]
    _copy: ClassVar[Operator]

    def __getitem__(self, key: Any) -> Any:
        return self._indexing.getitem(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._indexing.setitem(self, key, value)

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
        return data.__dlpack__(**options)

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
