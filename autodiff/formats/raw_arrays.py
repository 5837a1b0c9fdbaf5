"""What the containers of arrays need: reads that check a length before they allocate, and sparse storage."""

from __future__ import annotations

import math
import struct
from typing import IO, Any

import numpy as np

from autodiff.core.dtypes import INT64, Data, DType, Shape, bfloat16
from autodiff.core.errors import ArgumentError, ArgumentTypeError, FormatError
from autodiff.core.sparse_checks import checked_csr, checked_rows
from autodiff.core.sparse_data import CSR, SparseData

RAW_BFLOAT16 = np.dtype("V2")  # until `native` has seen it
MOST_AXES = 32
BEST_DEFLATION = 1032  # no deflated stream expands by more
MOST_EXPANDED_BYTES = 2**32  # a tiny sparse array can describe any size, so the file's length is no bound

_CHUNK = 2**20


class Cursor:
    """A stream with `left` bytes still to read. Unless it `keeps_bfloat16`, its arrays of that become float32."""

    def __init__(self, stream: IO[bytes], left: int, keeps_bfloat16: bool = False) -> None:
        self._stream, self.left = stream, left
        self._keeps_bfloat16 = keeps_bfloat16

    def require(self, count: int, what: str) -> None:
        """Refuse a length that the rest of the stream cannot hold."""
        if count > self.left:
            raise FormatError(
                f"it is truncated or its header is damaged: {what} would take {count:,} bytes, "
                f"and {self.left:,} are left. Copy or download it again."
            )

    def take(self, count: int, what: str) -> bytes:
        """The next bytes."""
        self.require(count, what)
        found = self._stream.read(count)
        self.left = self.left - count if len(found) == count else len(found)
        if len(found) < count:
            self.require(count, what)
        return found

    def unpack(self, layout: str, what: str) -> tuple[Any, ...]:
        """The next little-endian numbers."""
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}"), what))

    def array(self, shape: Shape, dtype: DType) -> Data:
        """The next elements, in native byte order."""
        check_shape(shape)
        what = f"an array of shape {shape}"
        self.require(math.prod(shape) * dtype.itemsize, what)
        data = np.empty(shape, dtype)
        raw = data.reshape(-1).view(np.uint8)
        for start in range(0, raw.size, _CHUNK):
            part = raw[start : start + _CHUNK]
            part[:] = np.frombuffer(self.take(part.size, what), np.uint8)
        return native(data, self._keeps_bfloat16)


def native(data: Data, keeps_bfloat16: bool) -> Data:
    """Writable elements as a file had them, in a dtype that arrays can have."""
    if data.dtype == RAW_BFLOAT16 and keeps_bfloat16:
        return data.view("<u2").astype(np.uint16, copy=False).view(bfloat16())
    if data.dtype == RAW_BFLOAT16:
        return np.asarray(np.left_shift(data.view("<u2"), 16, dtype=np.uint32)).view(np.float32)
    if data.dtype.kind == "b":
        raw = data.view(np.uint8)
        np.minimum(raw, 1, out=raw)
    return data.astype(data.dtype.newbyteorder("="), copy=False)


def check_shape(shape: Shape) -> None:
    """Refuse sizes that no array has."""
    if len(shape) > MOST_AXES or min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**59:
        raise FormatError(f"its header is damaged: no array has the shape {shape}.")


def sparse_data(shape: Shape, values: Data, indices: Data, indptr: Data | None = None) -> SparseData:
    """A CSR matrix, or without `indptr` a row-sparse array, from the parts that a file has."""
    check_shape(shape)
    try:
        if indptr is None:
            return checked_rows(shape, values, indices)
        if indptr.size or indices.size:
            return checked_csr(shape, values, indices, indptr)
        CSR.check_shape(shape)
        _require_small(shape[0] * INT64.itemsize, f"an empty csr array of shape {shape}")  # MXNet writes no indptr
        return CSR.zeros(shape, values.dtype)
    except (ArgumentError, ArgumentTypeError) as cause:
        raise FormatError(f"a sparse array of shape {shape} is damaged: {cause}") from None
    except MemoryError:
        raise FormatError(f"a sparse array of shape {shape} does not fit in memory.") from None


def _require_small(size: int, what: str) -> None:
    if size > MOST_EXPANDED_BYTES:
        raise FormatError(
            f"{what} would take {size:,} bytes, which is past the limit of {MOST_EXPANDED_BYTES >> 30} GiB."
        )


def densified(data: Data | SparseData) -> Data:
    """What a file held, as a dense array."""
    if not isinstance(data, SparseData):
        return data
    _require_small(data.size * data.dtype.itemsize, f"as a dense one, a sparse array of shape {data.shape}")
    try:
        return data.dense()
    except MemoryError:
        raise FormatError(f"a sparse array of shape {data.shape} does not fit in memory as a dense one.") from None
