"""Iterators over examples that are all in memory."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from autodiff import ndarray as nd
from autodiff.core.dtypes import Data, as_dtype
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import Array
from autodiff.engine.storage_types import sparse_array
from autodiff.formats.atomic import Path
from autodiff.formats.libsvm import load_libsvm
from autodiff.formats.number_table import load_table
from autodiff.gluon.data.sampler import shuffler
from autodiff.legacy.io.base import BatchSource, DataBatch, DataDesc, MXDataIter

__all__ = ["CSVIter", "LibSVMIter", "NDArrayIter"]


def _named(given: Any, name: str) -> list[tuple[str, Any]]:
    if not isinstance(given, Mapping):
        listed = [] if given is None else given if isinstance(given, list | tuple) else [given]
        given = {name: listed[0]} if len(listed) == 1 else {f"_{at}_{name}": x for at, x in enumerate(listed)}
    return [(key, given[key] if isinstance(given[key], Array) else nd.array(given[key])) for key in sorted(given)]


class NDArrayIter(BatchSource):
    """Batches from arrays, or lists or dicts of them, whose first axis counts the examples.

    The batches of a sparse array, ours or SciPy's, are sparse.

    `last_batch_handle` says what becomes of examples too few for a batch: "pad" fills it up with the
    first ones, "discard" drops them, and "roll_over" starts the next epoch with them.
    Shuffling follows `numpy.random.seed` once that has been called, and until then `random.seed`.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        super().__init__(batch_size)
        self.data, self.label = _named(data, data_name), _named(label, label_name)
        lengths = {name: array.shape[:1] for name, array in self.data + self.label}
        if not self.data or len(set(lengths.values())) != 1 or not all(lengths.values()):
            raise ShapeError(f"{type(self).__name__}: every array needs the same number of examples, got {lengths}.")
        if batch_size < 1 or last_batch_handle not in ("pad", "discard", "roll_over"):
            raise ArgumentError(
                f"{type(self).__name__}: batch_size must be positive and last_batch_handle 'pad', 'discard' or "
                f"'roll_over', got {batch_size} and {last_batch_handle!r}."
            )
        self.shuffle, self.last_batch_handle, self.layout = shuffle, last_batch_handle, layout
        self.num_data = len(self.data[0][1])
        self.idx = np.arange(self.num_data)
        self.provide_data, self.provide_label = self._descriptions(self.data), self._descriptions(self.label)
        self.hard_reset()

    def _descriptions(self, arrays: list[tuple[str, Any]]) -> list[DataDesc]:
        return [DataDesc(name, (self.batch_size, *x.shape[1:]), x.dtype, self.layout) for name, x in arrays]

    def hard_reset(self) -> None:
        """Start the next epoch, without the examples that were rolled over."""
        self._pending: Data = self.idx[:0]
        self.reset()

    def reset(self) -> None:
        """Start the next epoch."""
        rolls = self.last_batch_handle == "roll_over" and len(self._pending) < self.batch_size
        carried = self._pending if rolls else self._pending[:0]
        if self.shuffle:
            shuffler().shuffle(self.idx)
        self._pending, self._carried = np.concatenate([carried, self.idx]), len(carried)

    def _advance(self) -> DataBatch | None:
        rows = self._pending[: self.batch_size]
        missing = self.batch_size - len(rows)
        if not len(rows) or (missing and self.last_batch_handle != "pad"):
            return None
        pad, self._carried, self._pending = missing or self._carried, 0, self._pending[self.batch_size :]
        return self._batch(np.concatenate([rows, np.resize(self.idx[:missing], missing)]), pad)

    def _batch(self, rows: Data, pad: int) -> DataBatch:
        data, label = ([x._rows(rows) for _, x in part] for part in (self.data, self.label))
        return DataBatch(data, label, pad)


class _FileIter(NDArrayIter, MXDataIter):
    """The last batch is filled up with the first examples. If it `rounds`, the next epoch starts after those."""

    def __init__(self, data: Any, label: Any, batch_size: int, rounds: bool, data_name: str, label_name: str) -> None:
        self._rounds, self._skipped = rounds, 0
        super().__init__(data, label, batch_size, data_name=data_name, label_name=label_name)

    def reset(self) -> None:
        """Start the next epoch."""
        super().reset()
        self._pending, self._skipped = self._pending[self._skipped :], 0

    def _batch(self, rows: Data, pad: int) -> DataBatch:
        batch = super()._batch(rows, pad)
        batch.index, self._skipped = rows.astype(np.uint64), pad % self.num_data if self._rounds else 0
        return batch


class CSVIter(_FileIter):
    """Batches from CSV files of numbers with one example a line. Without `label_csv`, the labels are zeros.

    The last batch is filled up with the first examples. With `round_batch`, the next epoch starts after those.
    """

    def __init__(
        self,
        *,
        data_csv: Path,
        data_shape: Any,
        batch_size: int,
        label_csv: Path | None = None,
        label_shape: Any = (1,),
        round_batch: bool = True,
        dtype: Any = "float32",
        data_name: str = "data",
        label_name: str = "softmax_label",
    ) -> None:
        def read(path: Path | None, sizes: Any) -> Any:
            shape = tuple(np.atleast_1d(sizes).tolist())
            if min(shape, default=0) < 1:
                raise ShapeError(f"CSVIter: the shape of an example needs positive sizes, got {sizes}.")
            if path is None:
                return nd.zeros((len(data), *shape), dtype=dtype)
            return nd.array(load_table(path, math.prod(shape), as_dtype(dtype)).reshape(-1, *shape), dtype=dtype)

        data = read(data_csv, data_shape)
        label = read(label_csv, label_shape)
        label = label.reshape(-1) if label.shape[1:] == (1,) else label
        super().__init__(data, label, batch_size, round_batch, data_name, label_name)


class LibSVMIter(_FileIter):
    """Batches of CSR matrices from LibSVM files, whose lines are `label column:value ...` with columns from 0.

    With `label_libsvm`, the labels are that file's matrix. `num_parts` and `part_index` choose a share of the examples.
    The last batch is filled up as by `CSVIter`.
    """

    def __init__(
        self,
        *,
        data_libsvm: Path,
        data_shape: Any,
        batch_size: int,
        label_libsvm: Path | None = None,
        label_shape: Any = (1,),
        num_parts: int = 1,
        part_index: int = 0,
        round_batch: bool = True,
        data_name: str = "data",
        label_name: str = "softmax_label",
    ) -> None:
        if not 0 <= part_index < num_parts:
            raise ArgumentError(f"LibSVMIter: part_index must be from 0 to {num_parts - 1}, got {part_index}.")
        width, label_width = _width(data_shape, "data_shape"), _width(label_shape, "label_shape")
        if label_libsvm is None and label_width != 1:
            raise ShapeError(f"LibSVMIter: a line has one label, and label_shape is {label_shape}. Give label_libsvm.")
        matrix, labels = load_libsvm(data_libsvm, width)
        data, label = sparse_array(matrix, None), nd.array(labels)
        if label_libsvm is not None:
            label = sparse_array(load_libsvm(label_libsvm, label_width)[0], None)
        if num_parts > 1 and len(data) == len(label):
            rows = np.array_split(np.arange(len(data)), num_parts)[part_index]
            data, label = data._rows(rows), label._rows(rows)
        super().__init__(data, label, batch_size, round_batch, data_name, label_name)


def _width(shape: Any, role: str) -> int:
    sizes = np.atleast_1d(shape).tolist()
    if len(sizes) != 1 or not isinstance(sizes[0], int) or sizes[0] < 1:
        raise ShapeError(f"LibSVMIter: {role} must be one positive size, such as (100,), got {shape}.")
    return sizes[0]
