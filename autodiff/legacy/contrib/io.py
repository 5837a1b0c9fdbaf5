"""`contrib.io`: a Gluon loader for a Module."""

from __future__ import annotations

from typing import Any

from autodiff import ndarray as nd
from autodiff.core.errors import ArgumentError
from autodiff.legacy.io.base import BatchSource, DataBatch, DataDesc

__all__ = ["DataLoaderIter"]


class DataLoaderIter(BatchSource):
    """The (data, label) batches of a `DataLoader`, as `dtype`. A short one is filled up with zeros."""

    def __init__(
        self, loader: Any, data_name: str = "data", label_name: str = "softmax_label", dtype: Any = "float32"
    ) -> None:
        first = next(iter(loader), None)
        if not isinstance(first, list | tuple) or len(first) != 2:
            raise ArgumentError("DataLoaderIter: the loader must give at least one batch, of data and labels.")
        super().__init__(len(first[0]))
        self._loader = loader
        self.dtype = dtype
        self.provide_data = [DataDesc(data_name, first[0].shape, dtype)]
        self.provide_label = [DataDesc(label_name, first[1].shape, dtype)]
        self.reset()

    def reset(self) -> None:
        """Start the next epoch."""
        self._batches = iter(self._loader)

    def _filled(self, array: Any) -> Any:
        array = array.as_nd_ndarray().astype(self.dtype)
        missing = self.batch_size - len(array)
        if missing <= 0:
            return array
        return nd.concat(array, nd.zeros((missing, *array.shape[1:]), array.context, self.dtype), dim=0)

    def _advance(self) -> DataBatch | None:
        for data, label in self._batches:
            return DataBatch([self._filled(data)], [self._filled(label)], max(self.batch_size - len(data), 0))
        return None
