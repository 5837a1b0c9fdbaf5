"""Strided arrays of a GPU as NumPy arrays, by way of a copy of all the memory that they span."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autodiff.core.device_arrays import DeviceArray, DeviceBackend
from autodiff.core.dtypes import Data, DType, Shape


class Staged:
    """The array whose first element lies at `address`, with `strides` in bytes."""

    def __init__(
        self, backend: DeviceBackend, address: int, shape: Shape, strides: Sequence[int], dtype: DType
    ) -> None:
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        self._lead = -sum(reach for reach in reaches if reach < 0)  # bytes before the first element
        count = 0 if 0 in shape else sum(map(abs, reaches)) // dtype.itemsize + 1
        self._span = DeviceArray(backend, address - self._lead, (count,), dtype)
        self._shape = shape
        self._strides = tuple(strides)

    def _viewed(self, span: Data) -> Data:
        if not span.size:
            return span.reshape(self._shape)
        return np.ndarray(self._shape, span.dtype, span, self._lead, self._strides)

    def read(self) -> Data:
        """Its elements."""
        return self._viewed(self._span.backend.download(self._span))

    def write(self, values: Data) -> None:
        """Overwrite its elements, and leave what lies between them."""
        span, backend = self._span, self._span.backend
        copy = np.empty(span.shape, span.dtype) if span.size == values.size else backend.download(span)
        self._viewed(copy)[...] = values
        backend.copy(span, copy)
