"""What every data iterator has in common."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from autodiff.core.errors import ArgumentTypeError

__all__ = ["DataBatch", "DataDesc", "DataIter", "MXDataIter"]


class DataDesc(collections.namedtuple("DataDesc", ["name", "shape"])):
    """The name and shape of one input, as a pair, with its dtype and its layout, in which N is the batch axis."""

    dtype: Any
    layout: str | None

    def __new__(cls, name: str, shape: Any, dtype: Any = np.float32, layout: str | None = "NCHW") -> Self:
        """Keep `dtype` and `layout` out of the tuple, so that it unpacks as a pair."""
        desc = super().__new__(cls, name, shape)
        desc.dtype, desc.layout = dtype, layout
        return desc

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """The position of N in `layout`, or -1."""
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(shapes: Iterable[Any], types: Iterable[Any] | None) -> list[DataDesc]:
        """Descriptions from (name, shape) pairs and (name, dtype) pairs."""
        dtypes = dict(types or ())
        return [DataDesc(name, shape, dtypes.get(name, np.float32)) for name, shape in shapes]


@dataclass(eq=False)
class DataBatch:
    """Lists of arrays for one step. The last `pad` examples only fill the batch up."""

    data: Any
    label: Any = None
    pad: int | None = None
    index: Any = None
    bucket_key: Any = None
    provide_data: Any = None
    provide_label: Any = None

    def __post_init__(self) -> None:
        for role, given in (("data", self.data), ("label", self.label)):
            if not isinstance(given, list | tuple | None):
                raise ArgumentTypeError(f"DataBatch: {role} must be a list of arrays, got {type(given).__name__}.")

    def __str__(self) -> str:
        labels = [x.shape for x in self.label] if self.label else None
        return f"{type(self).__name__}: data shapes: {[x.shape for x in self.data]} label shapes: {labels}"


class DataIter:
    """The base class. A subclass has `provide_data` and `provide_label`, and defines `reset` and `next`.

    Instead of `next`, it may define `iter_next` and the `get` methods.
    """

    provide_data: Any
    provide_label: Any

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> DataBatch:
        return self.next()

    def reset(self) -> None:
        """Start the next epoch."""

    def next(self) -> DataBatch:
        """The next batch."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether there is one."""
        raise NotImplementedError(f"{type(self).__name__} must define next or iter_next.")

    def getdata(self) -> Any:
        """The current batch's data."""

    def getlabel(self) -> Any:
        """The current batch's labels."""

    def getindex(self) -> Any:
        """The positions of the current batch's examples."""

    def getpad(self) -> Any:
        """How many of the current batch's examples are filling."""


class BatchSource(DataIter):
    """An iterator that makes whole batches in `_advance`, which gives None at the end of an epoch."""

    current_batch: Any = None

    def _advance(self) -> DataBatch | None:
        raise NotImplementedError

    def iter_next(self) -> bool:
        """Move to the next batch, and say whether there is one."""
        batch = self._advance()
        self.current_batch = batch or self.current_batch
        return batch is not None

    def getdata(self) -> Any:
        """The current batch's data."""
        return self.current_batch.data

    def getlabel(self) -> Any:
        """The current batch's labels."""
        return self.current_batch.label

    def getindex(self) -> Any:
        """The positions of the current batch's examples."""
        return self.current_batch.index

    def getpad(self) -> Any:
        """How many of the current batch's examples are filling."""
        return self.current_batch.pad


class MXDataIter(BatchSource):
    """The iterators over files, which MXNet has in C++. Each has one array of data and one of labels."""

    def next(self) -> DataBatch:
        """The next batch."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch([self.getdata()], [self.getlabel()], self.getpad(), self.getindex())

    def getdata(self) -> Any:
        """The current batch's data, as an array."""
        return self.current_batch.data[0]

    def getlabel(self) -> Any:
        """The current batch's labels, as an array."""
        return self.current_batch.label[0]
