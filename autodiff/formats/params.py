"""MXNet's binary list of arrays, in all four versions of its records.

    file   = u64 0x112, u64 0, u64 count, arrays, u64 (0 or count), each name as (u64 length, bytes)
    array  = version 0:  u32 ndim, u32 sizes, tail, elements
             version 1:  magic, shape, tail, elements
             2 and 3:    magic, i32 storage, [shape of the stored values], shape, tail,
                         [dtype and shape of each index], elements, [each index]      [] if sparse
    shape  = i32 ndim, i64 sizes
    tail   = i32 device type, i32 device id, i32 dtype

Version 3 has 0-d and empty arrays. MXNet reads it only in NumPy mode, and the others only outside that mode.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from autodiff.core.dtypes import Data, DType, Shape, as_dtype, bfloat16, is_bfloat16
from autodiff.core.errors import FormatError
from autodiff.core.sparse_data import STYPES, SparseData
from autodiff.formats.raw_arrays import MOST_AXES, RAW_BFLOAT16, Cursor, sparse_data

# By the number that MXNet's files give them.
_DTYPES = [
    *map(np.dtype, ("<f4", "<f8", "<f2", "u1", "<i4", "i1", "<i8", "?", "<i2", "<u2", "<u4", "<u8")),
    RAW_BFLOAT16,
]

_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_DENSE, _ROW_SPARSE, _CSR = range(3)  # also how many index arrays each has
_SHORTEST_RECORD = 4
_ON_CPU = struct.pack("<2i", 1, 0)


def dtype_code(dtype: DType) -> int:
    """The number that MXNet's files give a dtype."""
    return _DTYPES.index(RAW_BFLOAT16 if is_bfloat16(dtype) else dtype.newbyteorder("<"))


def coded_dtype(code: str) -> DType | None:
    """The dtype that a graph's file names by its number, if there is one."""
    found = {str(number): dtype for number, dtype in enumerate(_DTYPES)}.get(code)
    if found is None:
        return None
    return bfloat16() if found is RAW_BFLOAT16 else as_dtype(found)


def read_params(cursor: Cursor) -> tuple[list[Data | SparseData], list[str]]:
    """The arrays, and their names if they have any."""
    _, _, count = cursor.unpack("3Q", "the header")
    cursor.require(count * _SHORTEST_RECORD, f"{count:,} arrays")
    arrays = [_read_array(cursor) for _ in range(count)]
    (named,) = cursor.unpack("Q", "the list of names")
    if named not in (0, count):
        raise FormatError(f"it is damaged: it has {count:,} arrays and {named:,} names.")
    names = [cursor.take(cursor.unpack("Q", "a name")[0], "a name") for _ in range(named)]
    try:
        return arrays, [name.decode() for name in names]
    except UnicodeDecodeError as error:
        raise FormatError(f"it is damaged: the name {error.object[:40]!r} is not UTF-8.") from None


def _sizes(cursor: Cursor, ndim: int, layout: str = "q") -> Shape:
    if not -1 <= ndim <= MOST_AXES:
        raise FormatError(f"its header is damaged: an array has {ndim:,} axes.")
    return (-1,) if ndim == -1 else cursor.unpack(f"{ndim}{layout}", "a shape")


def _shape(cursor: Cursor) -> Shape:
    return _sizes(cursor, *cursor.unpack("i", "a shape"))


def _dtype(cursor: Cursor) -> DType:
    (code,) = cursor.unpack("i", "a dtype")
    if not 0 <= code < len(_DTYPES):
        raise FormatError(f"its header is damaged: {code} is not the number of a dtype.")
    return _DTYPES[code]


def _read_array(cursor: Cursor) -> Data | SparseData:
    (magic,) = cursor.unpack("I", "an array's header")
    (storage,) = cursor.unpack("i", "an array's header") if magic in (_V2, _V3) else (_DENSE,)
    if storage not in (-1, _DENSE, _ROW_SPARSE, _CSR):
        raise FormatError(f"its header is damaged: {storage} is not the number of a storage type.")
    if storage > _DENSE:
        _shape(cursor)  # of the stored values; MXNet may write it before it is known, so the indexes decide
    shape = _shape(cursor) if magic in (_V1, _V2, _V3) else _sizes(cursor, magic, "I")
    if -1 in shape if magic == _V3 else not shape:
        return np.empty(0, np.float32)  # a slot with no array in it
    cursor.take(8, "a device")
    dtype = _dtype(cursor)
    if storage <= _DENSE:
        return cursor.array(shape, dtype)
    headers = [(_dtype(cursor), _shape(cursor)) for _ in range(storage)]
    values = cursor.array((headers[-1][1] or (0,))[:1] + (shape[1:] if storage == _ROW_SPARSE else ()), dtype)
    indexes = [cursor.array(sizes or (0,), index_dtype) for index_dtype, sizes in headers]
    return sparse_data(shape, values, *reversed(indexes))


def write_params(file: BinaryIO, arrays: Sequence[Data | SparseData], names: Sequence[str], numpy_mode: bool) -> None:
    """Write version 2, or version 3 for `numpy_mode` and for shapes that only it can hold."""
    magic = _V3 if numpy_mode or not all(data.ndim and data.size for data in arrays) else _V2
    file.write(struct.pack("<3Q", 0x112, 0, len(arrays)))
    for data in arrays:
        if isinstance(data, SparseData):
            _write_sparse(file, data)
        else:
            file.write(struct.pack("<Ii", magic, _DENSE) + _packed_shape(data) + _ON_CPU + _packed_dtype(data))
            _write_elements(file, data)
    file.write(struct.pack("<Q", len(names)))
    for name in map(str.encode, names):
        file.write(struct.pack("<Q", len(name)) + name)


def _write_sparse(file: BinaryIO, data: SparseData) -> None:
    """In version 2, since MXNet has no sparse arrays in NumPy mode."""
    file.write(struct.pack("<Ii", _V2, STYPES.index(data.stype)) + _packed_shape(data.values))
    file.write(_packed_shape(data) + _ON_CPU + _packed_dtype(data))
    for indexes in data.index_arrays:
        file.write(_packed_dtype(indexes) + _packed_shape(indexes))
    for part in (data.values, *data.index_arrays):
        _write_elements(file, part)


def _packed_shape(data: Data | SparseData) -> bytes:
    return struct.pack(f"<i{data.ndim}q", data.ndim, *data.shape)


def _packed_dtype(data: Data | SparseData) -> bytes:
    return struct.pack("<i", dtype_code(data.dtype))


def _write_elements(file: BinaryIO, data: Data) -> None:
    file.write(np.ascontiguousarray(data, data.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data)
