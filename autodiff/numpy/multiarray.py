"""`np.ndarray`."""

from __future__ import annotations

import numpy as onp

from autodiff.core.devices import CPU
from autodiff.core.dtypes import BOOL, FLOAT32
from autodiff.engine.array import NUMPY
from autodiff.engine.methods import MovableArray
from autodiff.numpy import creation
from autodiff.numpy.methods import INDEXING, NumpyMethods

__all__ = ["ndarray"]


class ndarray(NumpyMethods, MovableArray):
    """An array with NumPy's semantics that can record gradients. Make one with `np.array`."""

    __slots__ = ()
    _indexing, _copy = INDEXING, creation.copy

    def __repr__(self) -> str:
        data = self._read()
        notes = [f"shape={data.shape}"] if not data.size and data.ndim > 1 else []
        notes += [] if data.dtype in (FLOAT32, BOOL) else [f"dtype={data.dtype}"]
        notes += [] if self._device is CPU else [f"ctx={self._device}"]
        return f"array({', '.join([onp.array2string(data, separator=', ', prefix='array('), *notes])})"

    def __str__(self) -> str:
        return str(self._read()) + ("" if self._device is CPU else f" @{self._device}")


NUMPY.array_type = ndarray
