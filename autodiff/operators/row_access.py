"""Reading and overwriting some rows of a dense or row-sparse array, for updates that leave the other rows alone."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.device_arrays import HOST, DeviceArray, moved_to
from autodiff.core.dtypes import Data
from autodiff.core.modes import switched
from autodiff.core.sparse_data import RowSparse, dense_rows
from autodiff.core.storage import overwrite, write
from autodiff.engine.array import Array


def read_rows(array: Array, rows: Data) -> Any:
    """A new dense array of these rows, which are in range. It is no part of the tape."""
    data: Any = array._buffer()
    if isinstance(data, DeviceArray):
        with switched(recording=False):
            return array[rows]
    taken = dense_rows(data, rows)
    return array.dialect.array_type(taken, array._device)


def copy_rows(array: Array, rows: Data, target: Any) -> None:
    """Overwrite the data `target` with these rows, which are in range."""
    data: Any = array._buffer()
    if isinstance(data, np.ndarray) and isinstance(target, np.ndarray):
        write(target, data.take, rows, 0, target, "clip")  # to raise, NumPy would go through a buffer
    else:
        overwrite(target, read_rows(array, rows)._data)


def write_rows(array: Array, rows: Data, values: Any) -> None:
    """Overwrite these rows, which are in range and distinct. A row-sparse array stores every row from then on."""
    data: Any = array._buffer()
    if isinstance(data, DeviceArray):
        with switched(recording=False):
            array[rows] = array.dialect.array_type(values, array._device)  # type: ignore[index]
        return
    whole = data.store_every_row() if isinstance(data, RowSparse) else data
    write(whole, whole.__setitem__, rows, moved_to(HOST, values))
