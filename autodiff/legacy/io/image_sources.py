"""What the image iterators share: labelled image files, and batches of them."""

from __future__ import annotations

import os
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data, as_dtype
from autodiff.core.errors import ArgumentError, FormatError, ShapeError
from autodiff.engine.array import default_dialect, from_data
from autodiff.formats.atomic import Path
from autodiff.formats.recordio import read_index, read_indexed, scan_offsets
from autodiff.image import recordio
from autodiff.image.geometry import new_generator
from autodiff.legacy.io.base import BatchSource, DataBatch, DataDesc


def _offsets_by_key(index: Path) -> dict[int, int]:
    """If a key repeats, the records are numbered anew, so that none hides another."""
    entries = read_index(index)
    offsets = dict(entries)
    return offsets if len(offsets) == len(entries) else dict(enumerate(offset for _, offset in entries))


class Images:
    """Labelled image files, by key: the records of a RecordIO file, or the files in a list."""

    def __init__(
        self, records: Path | None, index: Path | None, listed: dict[int, Any] | None, read_file: Any = None
    ) -> None:
        self._records, self._listed, self._read_file = records and os.path.abspath(records), listed, read_file
        if records:
            self._offsets = _offsets_by_key(index) if index else dict(enumerate(scan_offsets(records)))
        self.keys = list(self._offsets if records else listed or ())

    def label(self, key: int) -> Any:
        """The labels alone."""
        return self._listed[key][0] if self._listed and not self._records else self[key][0]

    def __getitem__(self, key: int) -> tuple[Any, bytes, int]:
        """The labels, the bytes of the image file, and its id."""
        listed = self._listed or {}
        if not self._records:
            return listed[key][0], self._read_file(listed[key][1]), key
        header, content = recordio.unpack(read_indexed(self._records, self._offsets[key])[0])
        if listed and header.id not in listed:
            raise FormatError(f"the list of labels has no line for image {header.id} of {self._records}.")
        return listed[header.id][0] if listed else header.label, content, header.id


class ImageBatches(BatchSource):
    """Batches of one part of some images. A last batch that is short is filled up from the start."""

    _generator: random.Random | None = None  # for shuffling

    def __init__(
        self,
        images: Images,
        shape: Sequence[int],
        label_width: int,
        names: tuple[str, str],
        part: tuple[int, int],
        shuffle: bool,
    ) -> None:
        size = len(images.keys)
        index, parts = part
        self.seq = images.keys[size * index // parts : size * (index + 1) // parts] if parts > 0 else []
        is_of_images = len(shape) == 4 and min(shape) >= 1 and shape[1] in (1, 3)
        if not is_of_images or index < 0 or not self.seq:
            raise ArgumentError(
                f"{type(self).__name__}: got batches of shape {tuple(shape)} from part {index}/{parts} of {size} "
                "images. Give a batch_size, a data_shape of (1 or 3, height, width), and a part that has images."
            )
        super().__init__(shape[0])
        self._images, self.data_shape, self.label_width, self.shuffle = images, tuple(shape[1:]), label_width, shuffle
        self.provide_data = [DataDesc(names[0], tuple(shape))]
        self.provide_label = [DataDesc(names[1], (shape[0], label_width) if label_width > 1 else (shape[0],))]
        self._waiting: list[int] = []  # the keys that this epoch has left, last first

    def _start_epoch(self) -> None:
        if self.shuffle:
            (self._generator or new_generator()).shuffle(self.seq)
        self._waiting = self.seq[::-1]

    def _filling(self, count: int) -> list[int]:
        return [self.seq[position % len(self.seq)] for position in range(count)]

    def _targets(self, labels: Sequence[Any]) -> Data:
        if (widths := {np.size(item) for item in labels}) != {self.label_width}:
            raise ShapeError(
                f"{type(self).__name__}: images with {widths} labels do not fit label_width={self.label_width}."
            )
        return np.reshape([np.ravel(item) for item in labels], self.provide_label[0].shape)

    def _batch(self, pictures: list[Data], labels: Sequence[Any], pad: int, index: Data | None = None) -> DataBatch:
        """A batch of pictures that have their channels first."""
        (data,), (label,) = self.provide_data, self.provide_label
        if (shapes := {picture.shape for picture in pictures}) != {self.data_shape}:
            raise ShapeError(
                f"{type(self).__name__}: images of shapes {shapes} do not fit data_shape={self.data_shape}."
            )
        pixels = np.array(pictures)
        if (dtype := as_dtype(data.dtype)).kind in "iu":
            pixels = np.clip(np.rint(pixels), np.iinfo(dtype).min, np.iinfo(dtype).max)
        pairs = (pixels, data), (self._targets(labels), label)
        arrays = [[from_data(x, desc.dtype, default_dialect())] for x, desc in pairs]
        return DataBatch(arrays[0], arrays[1], pad, index)
