"""`MNISTIter`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import as_dtype, is_float
from autodiff.core.errors import ArgumentError, FormatError, ShapeError
from autodiff.engine.array import default_dialect, from_data
from autodiff.formats.atomic import Path
from autodiff.formats.idx import read_idx
from autodiff.legacy.io.base import DataBatch, DataDesc, MXDataIter

__all__ = ["MNISTIter"]


class MNISTIter(MXDataIter):
    """Batches from a pair of IDX files, packed or not. Pixels are divided by 256, and a short last batch is left out.

    As in MXNet, `shuffle` chooses one order, by `seed`, for every epoch. `input_shape`, if given, is only checked.
    `silent`, `prefetch_buffer` and `ctx` change nothing, since it prints nothing and holds the images in memory.
    """

    def __init__(
        self,
        image: Path = "./train-images-idx3-ubyte",
        label: Path = "./train-labels-idx1-ubyte",
        batch_size: int = 128,
        shuffle: bool = True,
        flat: bool = False,
        seed: int = 0,
        silent: bool = False,
        num_parts: int = 1,
        part_index: int = 0,
        prefetch_buffer: int = 4,
        ctx: Any = None,
        dtype: Any = None,
        *,
        input_shape: Sequence[int] | None = None,
        data_shape: Sequence[int] | None = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
    ) -> None:
        super().__init__(batch_size)
        self._dtype = as_dtype(dtype or "float32")
        if not is_float(self._dtype):
            raise ArgumentError(f"MNISTIter: pixels lie between 0 and 1, so dtype must be a float, got {self._dtype}.")
        pixels, self._labels = read_idx(image), read_idx(label)
        if pixels.ndim != 3 or self._labels.shape != pixels.shape[:1]:
            raise FormatError(
                f"MNISTIter: {image} has shape {pixels.shape} and {label} has {self._labels.shape}. "
                "Give a file of images, and one with a label for each."
            )
        count, area = len(pixels), math.prod(pixels.shape[1:])
        for claimed in filter(None, (input_shape, data_shape)):
            if math.prod(claimed) != area:
                raise ShapeError(f"MNISTIter: images of {pixels.shape[1:]} cannot have the shape {claimed}.")
        self._pixels = pixels.reshape(count, area) if flat else pixels[:, None]
        if not 0 <= part_index < num_parts or not 0 < batch_size <= count // num_parts:
            raise ArgumentError(
                f"MNISTIter: part {part_index}/{num_parts} of {count} images has no batch of {batch_size}. "
                "Give a part_index below num_parts, and a smaller batch_size."
            )
        self._order = np.arange(count * part_index // num_parts, count * (part_index + 1) // num_parts)
        if shuffle:
            np.random.default_rng(seed).shuffle(self._order)
        self.provide_data = [DataDesc(data_name, (batch_size, *self._pixels.shape[1:]), self._dtype.type)]
        self.provide_label = [DataDesc(label_name, (batch_size,), self._dtype.type)]
        self.reset()

    def reset(self) -> None:
        """Start the next epoch."""
        self._position = 0

    def _advance(self) -> DataBatch | None:
        rows = self._order[self._position : self._position + self.batch_size]
        if len(rows) < self.batch_size:
            return None
        self._position += self.batch_size
        data, label = (
            from_data(x, self._dtype, default_dialect()) for x in (self._pixels[rows] / 256, self._labels[rows])
        )
        return DataBatch([data], [label], 0, rows.astype(np.uint64))
