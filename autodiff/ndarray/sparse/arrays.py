"""`CSRNDArray` and `RowSparseNDArray`."""

from __future__ import annotations

import numbers
from typing import Any, Self

import numpy as np

from autodiff.core.devices import Device, usable_or_cpu
from autodiff.core.dtypes import INT64, Data, Shape, as_dtype
from autodiff.core.errors import ArgumentTypeError, MXNetError, OutOfRangeError
from autodiff.core.modes import modes, switched
from autodiff.core.sparse_checks import checked_csr, checked_rows
from autodiff.core.sparse_data import CSR, DENSE, RowSparse, as_stored, distinct, is_scipy_sparse
from autodiff.core.storage import overwrite
from autodiff.engine.array import LEGACY, SPARSE_TYPES, Array, Dialect, from_data
from autodiff.engine.operator import Operator, write_out
from autodiff.engine.signature import Attrs
from autodiff.engine.storage_types import COMPUTES_SPARSELY, in_storage, restored
from autodiff.engine.tape import Link
from autodiff.ndarray import creation, elementwise, selection, slicing
from autodiff.ndarray.ndarray import NDArray
from autodiff.ndarray.sparse.dispatch import apply_sparsely
from autodiff.ndarray.sparse.operators import retain

__all__ = ["BaseSparseNDArray", "CSRNDArray", "RowSparseNDArray", "add", "divide", "multiply", "subtract"]

_ALL = slice(None)


def _arithmetic(same_shapes: Operator, general: Any, symbol: str) -> Any:
    def function(lhs: Any, rhs: Any) -> Any:
        if isinstance(lhs, NDArray) and isinstance(rhs, NDArray) and lhs.shape == rhs.shape:
            return same_shapes(lhs, rhs)
        return general(lhs, rhs)

    function.__name__ = function.__qualname__ = general.__name__
    function.__doc__ = f"`lhs {symbol} rhs`, in the storage that `{same_shapes.name}` gives if the shapes are equal."
    return function


add = _arithmetic(elementwise.elemwise_add, elementwise.add, "+")
subtract = _arithmetic(elementwise.elemwise_sub, elementwise.subtract, "-")
multiply = _arithmetic(elementwise.elemwise_mul, elementwise.multiply, "*")
divide = _arithmetic(elementwise.elemwise_div, elementwise.divide, "/")


class BaseSparseNDArray(NDArray):
    """An array that stores only some of its elements; the others are zeros.

    It has the methods of `NDArray`. Those without a sparse form work on a dense copy.
    """

    __slots__ = ()
    _storage: type[CSR | RowSparse]
    _data: Any

    def __init__(self, data: Any, device: Device, link: Link | None = None) -> None:
        if type(self) is BaseSparseNDArray:
            raise ArgumentTypeError("BaseSparseNDArray: use sparse.csr_matrix or sparse.row_sparse_array instead.")
        super().__init__(as_stored(data, self.stype), device, link)

    @property
    def stype(self) -> str:
        """The storage type, "csr" or "row_sparse"."""
        return self._storage.stype

    @property
    def data(self) -> Any:
        """A copy of the stored values."""
        return self._part(self._buffer().values)

    @property
    def indices(self) -> Any:
        """A copy of the column of each stored value for "csr", or of the stored rows for "row_sparse"."""
        return self._part(self._buffer().indices)

    def _part(self, part: Data) -> Any:
        return NDArray(part.copy(), self._device)

    def _buffer(self, action: str = COMPUTES_SPARSELY) -> Any:
        return super()._buffer(action)

    def _read(self, action: str = COMPUTES_SPARSELY) -> Data:
        dense: Data = self._buffer(action).dense()
        dense.flags.writeable = False  # it is a copy, so a write would be lost
        return dense

    def asnumpy(self) -> Data:
        """A dense copy, as a NumPy array."""
        dense: Data = self._buffer().dense()
        return dense

    def check_format(self, full_check: bool = True) -> None:
        """Check the indexes. Every way of making a sparse array has done so already."""
        _restore(type(self), self.shape, self._data.values, self._data.index_arrays, self._device)

    def _apply_sparsely(self, operator: Operator, inputs: list[Any], attrs: Attrs, device: Device | None) -> Any:
        return apply_sparsely(operator, inputs, attrs, device)

    def _beside(self, device: Device) -> Self:
        if self._device._backend is device._backend:
            return self
        moved: Self = restored(self, self._buffer().copy())
        moved._device = device
        return moved

    def _alias(self, dialect: Dialect, linked: bool) -> Any:
        if dialect is not LEGACY:
            with switched(recording=linked):
                return restored(self, self._buffer().dense(), dialect)
        alias = type(self)(self._buffer(), self._device, self._link if linked else None)
        alias._aliased = self._aliased = True
        return alias

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        """The elements in `dtype` and in the same storage; without `copy`, this array if it has that dtype."""
        if not copy and self._data.dtype == as_dtype(dtype):
            return self
        return apply_sparsely(creation.Cast, [self], {"dtype": as_dtype(dtype)}, None, self.stype)

    def __add__(self, other: Any) -> Any:
        return add(self, other) if isinstance(other, NDArray) else super().__add__(other)

    def __sub__(self, other: Any) -> Any:
        return subtract(self, other) if isinstance(other, NDArray) else super().__sub__(other)

    def __mul__(self, other: Any) -> Any:
        return multiply(self, other) if isinstance(other, NDArray) else super().__mul__(other)

    def __iadd__(self, other: Any) -> Any:
        return write_out(self, self + other)

    def __isub__(self, other: Any) -> Any:
        return write_out(self, self - other)

    def __imul__(self, other: Any) -> Any:
        return write_out(self, self * other)

    def __getitem__(self, key: Any) -> Any:
        return self if _is_everything(key) else super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        try:
            if not _is_everything(key):
                self._set_part(key, value)
            elif isinstance(value, numbers.Real) and not modes.recording:
                overwrite(self._buffer(), value)
            else:
                self._assign(self._whole(value))
        except MXNetError as error:
            raise error.within(f"{type(self).__name__}[...]") from None

    def _whole(self, value: Any) -> Any:
        """`value` as an array of this one's shape and dtype."""
        if is_scipy_sparse(value):
            value = creation.array(value, self._device)
        elif not isinstance(value, Array):
            value = from_data(value, self._data.dtype, LEGACY, self._device)
        if value.shape == self.shape:
            return value.astype(self.dtype, copy=False)
        whole = creation.zeros(self.shape, self._device, self.dtype)
        whole[...] = value
        return whole

    def _set_part(self, key: Any, value: Any) -> None:
        whole = in_storage(self, DENSE)
        whole[key] = value
        self._assign(whole)

    def _rows(self, rows: Data) -> Any:
        return type(self)(self._taken(rows), self._device)

    def _taken(self, rows: Data) -> Any:
        return self._buffer().values_at(rows)

    def __dlpack__(self, **options: Any) -> Any:
        raise ArgumentTypeError(f"DLPack has no {self.stype} arrays. Share tostype('default') instead.")

    def __reduce__(self) -> tuple[Any, ...]:
        data = self._buffer()
        return _restore, (type(self), self.shape, data.values, data.index_arrays, self._device)

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self._device}>"


def _is_everything(key: Any) -> bool:
    return key is ... or (type(key) is slice and key == _ALL)


def _restore(kind: type[BaseSparseNDArray], shape: Shape, values: Data, indexes: list[Data], device: Device) -> Any:
    check: Any = checked_csr if kind._storage is CSR else checked_rows
    return kind(check(shape, np.array(values, order="C"), *reversed(indexes)), usable_or_cpu(device))


class CSRNDArray(BaseSparseNDArray):
    """A matrix of compressed sparse rows. Make one with `sparse.csr_matrix` or `tostype("csr")`.

    A row, a slice or a vector of rows is a new CSR matrix.
    """

    __slots__ = ()
    _storage = CSR

    @property
    def indptr(self) -> Any:
        """A copy of where each row starts in `data` and `indices`, and of where the last one ends."""
        return self._part(self._buffer().indptr)

    def asscipy(self) -> Any:
        """A copy, as a `scipy.sparse.csr_matrix`. SciPy has no 16-bit floats, so they become float32."""
        from scipy.sparse import csr_matrix

        return csr_matrix(self._buffer().to_scipy(), copy=True)

    def __getitem__(self, key: Any) -> Any:
        if _is_everything(key):
            return self
        items = key if type(key) is tuple else (key,)
        if 0 < len(items) <= 2 and all(map(_is_range, items)):
            return self._block(items)
        rows = np.arange(len(self))[key] if type(key) is slice else _row_vector(key)
        if rows is None:
            return super().__getitem__(key)
        if len(outside := rows[(rows < -len(self)) | (rows >= len(self))]):
            raise _out_of_range(outside[0], len(self))
        return selection.take(self, from_data(rows, INT64, LEGACY, self._device), mode="wrap")

    def _block(self, items: tuple[Any, ...]) -> Any:
        """What integers and slices select. As in SciPy, an integer keeps its axis, unless both are integers."""
        begin, end = [], []
        for item, size in zip(items, self.shape, strict=False):
            if type(item) is slice:
                start, stop, _ = item.indices(size)
            elif -size <= item < size:
                start, stop = item % size, item % size + 1
            else:
                raise _out_of_range(item, size)
            begin.append(start)
            end.append(max(start, stop))
        block = slicing.slice(self, begin, end)
        is_element = len(items) == 2 and not any(type(item) is slice for item in items)
        return in_storage(block, DENSE)[0, 0] if is_element else block

    def _taken(self, rows: Data) -> Any:
        return self._buffer().take_rows(rows)


def _is_range(item: Any) -> bool:
    if type(item) is slice:
        return item.step in (None, 1) and all(x is None or _is_integer(x) for x in (item.start, item.stop))
    return _is_integer(item)


def _is_integer(item: Any) -> bool:
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def _row_vector(key: Any) -> Data | None:
    """The rows that a list or a vector of numbers names."""
    if isinstance(key, list) and all(map(_is_integer, key)):
        return np.array(key, INT64)
    if isinstance(key, np.ndarray | Array) and key.ndim == 1 and np.dtype(key.dtype).kind in "iuf":
        return np.asarray(key)
    return None


def _out_of_range(index: Any, size: int) -> MXNetError:
    return OutOfRangeError(f"CSRNDArray[...]: index {index} is out of range for an axis of size {size}.")


class RowSparseNDArray(BaseSparseNDArray):
    """An array that stores only some of its rows. Make one with `sparse.row_sparse_array` or `tostype`."""

    __slots__ = ()
    _storage = RowSparse

    retain = retain

    def _set_part(self, key: Any, value: Any) -> None:
        """Write as to a dense array. The rows that were stored stay so, since a lazy update goes by them."""
        before = self._buffer().indices
        super()._set_part(key, value)
        data = self._data
        rows = distinct(np.concatenate([before, data.indices]))
        overwrite(data, RowSparse(self.shape, data.values_at(rows), rows))


SPARSE_TYPES.update({CSR.stype: CSRNDArray, RowSparse.stype: RowSparseNDArray})
