"""`np.ndarray`."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as onp

from autodiff.core.device_arrays import HOST
from autodiff.core.devices import Device
from autodiff.core.dtypes import BOOL, FLOAT32
from autodiff.core.errors import UnsupportedError
from autodiff.engine.array import NUMPY
from autodiff.engine.methods import MovableArray
from autodiff.numpy import creation, dispatch, manipulation, products
from autodiff.numpy.indexing import INDEXING
from autodiff.numpy.methods import NumpyMethods

__all__ = ["ndarray"]


class ndarray(NumpyMethods, MovableArray):
    """An array with NumPy's semantics that can record gradients. Make one with `np.array`."""

    __slots__ = ()
    _indexing, _copy = INDEXING, creation.copy
    writable = True

    def reshape_view(self, *shape: Any) -> Any:
        """The same memory in another shape, given as a tuple or as separate sizes."""
        return manipulation.reshape_view(self, shape[0] if len(shape) == 1 else shape)

    def slice_assign(self, rhs: Any, begin: Any, end: Any, step: Any) -> Any:
        """Write `rhs` to the slice with these bounds on the first axes, and return this array."""
        self[tuple(itertools.starmap(slice, itertools.zip_longest(begin, end, step)))] = rhs
        return self

    def slice_assign_scalar(self, value: Any, begin: Any, end: Any, step: Any) -> Any:
        """`slice_assign` with one number."""
        return self.slice_assign(value, begin, end, step)

    def __imatmul__(self, other: Any) -> Any:  # type: ignore[misc]
        return products.matmul(self, other, out=self)

    def __contains__(self, value: Any) -> bool:
        found = self == value
        return found is not False and bool(found.any())

    def __round__(self, ndigits: int | None = None) -> Any:
        return self.round(ndigits or 0)

    def __floor__(self) -> int:
        return math.floor(self._only("floor").item())

    def __ceil__(self) -> int:
        return math.ceil(self._only("ceil").item())

    def __trunc__(self) -> int:
        return int(self)

    def __array_ufunc__(self, ufunc: onp.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return dispatch.call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return dispatch.call_function(function, args, kwargs)

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return dispatch.array_namespace(api_version)

    def __complex__(self) -> complex:
        return complex(self._only("complex"))

    def to_device(self, device: Device, *, stream: None = None) -> Any:
        """This array if it is on `device` already, else a copy there."""
        if stream is not None:
            raise UnsupportedError("to_device: there are no streams to choose from. Leave stream out.")
        return super().to_device(device)

    def __repr__(self) -> str:
        data = self._read()
        notes = [f"shape={data.shape}"] if not data.size and data.ndim > 1 else []
        notes += [] if data.dtype in (FLOAT32, BOOL) else [f"dtype={data.dtype}"]
        notes += [f"ctx={self._device}"] if self._device._backend is not HOST else []
        return f"array({', '.join([onp.array2string(data, separator=', ', prefix='array(', suffix=')'), *notes])})"

    def __str__(self) -> str:
        return str(self._read())


NUMPY.array_type = ndarray
