"""Datasets: anything with a length whose samples can be fetched by index."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autodiff.core.errors import ArgumentError, ArgumentTypeError, FormatError, ShapeError
from autodiff.engine.array import Array
from autodiff.formats import recordio
from autodiff.formats.atomic import Path
from autodiff.gluon.data.sampler import FilterSampler, Sampler

__all__ = ["ArrayDataset", "Dataset", "RecordFileDataset", "SimpleDataset"]


class Dataset:
    """The base class. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def filter(self, fn: Callable[[Any], Any]) -> Dataset:
        """The samples for which `fn` is true."""
        return self.sample(FilterSampler(fn, self))

    def shard(self, num_shards: int, index: int) -> Dataset:
        """Part number `index` of `num_shards` consecutive ones; the first parts may be one longer."""
        if not 0 <= index < num_shards:
            raise ArgumentError(f"Dataset.shard: index must be from 0 to {num_shards - 1}, got {index}.")
        size, extra = divmod(len(self), num_shards)
        return _Selection(self, range(*(part * size + min(part, extra) for part in (index, index + 1))))

    def take(self, count: int | None) -> Dataset:
        """The first `count` samples; all for None."""
        if count is not None and count < 0:
            raise ArgumentError(f"Dataset.take: count must not be negative, got {count}.")
        return _Selection(self, range(len(self))[:count])

    def sample(self, sampler: Sampler) -> Dataset:
        """The samples that one pass of `sampler` picks."""
        if not isinstance(sampler, Sampler):
            raise ArgumentTypeError(f"Dataset.sample: expected a Sampler, got {type(sampler).__name__}.")
        return _Selection(self, list(iter(sampler)))

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> Dataset:
        """What `fn` makes of each sample, whose fields are its arguments: at each access, or without `lazy` now."""
        transformed = _Transformed(self, fn)
        return transformed if lazy else SimpleDataset(list(transformed))

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> Dataset:
        """As `transform`, for the first field alone, which leaves labels as they are."""
        return self.transform(_OnFirst(fn), lazy)


class _Selection(Dataset):
    def __init__(self, dataset: Dataset, indices: Sequence[int]) -> None:
        self._dataset, self._indices = dataset, indices

    def __getitem__(self, idx: int) -> Any:
        return self._dataset[self._indices[idx]]

    def __len__(self) -> int:
        return len(self._indices)


class SimpleDataset(Dataset):
    """A list, or anything else with a length and indexes, as a dataset."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx]

    def __len__(self) -> int:
        return len(self._data)


class _Transformed(SimpleDataset):
    def __init__(self, dataset: Dataset, fn: Callable[..., Any]) -> None:
        super().__init__(dataset)
        self._fn = fn

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx]
        return self._fn(*sample) if isinstance(sample, tuple) else self._fn(sample)


class _OnFirst:
    """A class rather than a closure, so that it can be pickled."""

    def __init__(self, fn: Callable[[Any], Any]) -> None:
        self._fn = fn

    def __call__(self, first: Any, *others: Any) -> Any:
        return (self._fn(first), *others) if others else self._fn(first)


class ArrayDataset(Dataset):
    """Arrays, lists or datasets of one length side by side: a sample has one field from each."""

    def __init__(self, *args: Any) -> None:
        lengths = [len(column) for column in args]
        if len(set(lengths)) != 1:
            raise ShapeError(f"ArrayDataset: give one or more arrays of the same length, got lengths {lengths}.")
        self._length = lengths[0]
        # A legacy vector's elements have shape (1,), which would give labels an extra axis.
        self._data = [column.asnumpy() if isinstance(column, Array) and column.ndim == 1 else column for column in args]

    def __getitem__(self, idx: Any) -> Any:
        return self._data[0][idx] if len(self._data) == 1 else tuple(column[idx] for column in self._data)

    def __len__(self) -> int:
        return self._length


class RecordFileDataset(Dataset):
    """The records of a RecordIO file as bytes, in the order of the `.idx` file beside it if there is one."""

    def __init__(self, filename: Path) -> None:
        self.filename = os.path.abspath(filename)
        self.idx_file = os.path.splitext(self.filename)[0] + ".idx"
        if os.path.exists(self.idx_file) and os.path.exists(self.filename):
            self._offsets = [offset for _, offset in recordio.read_index(self.idx_file)]
            if not self._offsets and os.path.getsize(self.filename):
                raise FormatError(f"{self.idx_file} is empty, and {self.filename} is not. Delete the index.")
        else:
            self._offsets = list(recordio.scan_offsets(filename))

    def __getitem__(self, idx: int) -> Any:
        return recordio.read_indexed(self.filename, self._offsets[idx])[0]

    def __len__(self) -> int:
        return len(self._offsets)
