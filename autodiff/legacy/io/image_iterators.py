"""`ImageIter` and `ImageDetIter`: iterators over images that go through a list of augmenters."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from autodiff import image
from autodiff.core.dtypes import FLOAT32, Data
from autodiff.core.errors import ArgumentError, FormatError, ShapeError
from autodiff.formats import image_lists
from autodiff.formats.atomic import Path
from autodiff.legacy.io.base import DataBatch, DataDesc
from autodiff.legacy.io.image_sources import ImageBatches, Images


class ImageIter(ImageBatches):
    """Batches of images from `path_imgrec`, or from the files under `path_root` in `path_imglist` or `imglist`.

    Each goes through `aug_list`, or through `CreateAugmenter(data_shape, **kwargs)`. `dtype` is the labels'.
    A short last batch is filled from the start ("pad"), dropped ("discard"), or begins the next epoch ("roll_over").
    A subclass may replace any step from `next_sample` to `postprocess_data`.
    """

    _usual_augmenters: Any = staticmethod(image.CreateAugmenter)

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
        path_imgrec: Path | None = None,
        path_imglist: Path | None = None,
        path_root: Path | None = None,
        path_imgidx: Path | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Any] | None = None,
        imglist: Sequence[Any] | None = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: str = "float32",
        last_batch_handle: Literal["pad", "discard", "roll_over"] = "pad",
        **kwargs: Any,
    ) -> None:
        if last_batch_handle not in ("pad", "discard", "roll_over"):
            raise ArgumentError(f"ImageIter: use 'pad', 'discard' or 'roll_over', not {last_batch_handle!r}.")
        if aug_list is not None and kwargs:
            raise ArgumentError(f"ImageIter: aug_list takes the place of {list(kwargs)}. Leave one or the other out.")
        listed = (
            image_lists.read_image_list(path_imglist) if path_imglist else image_lists.parse_image_rows(imglist or ())
        )
        images, part = Images(path_imgrec, path_imgidx, listed, self.read_image), (part_index, num_parts)
        self.path_root = path_root or ""
        super().__init__(images, (batch_size, *data_shape), label_width, (data_name, label_name), part, shuffle)
        self.provide_label[0].dtype, self.last_batch_handle = dtype, last_batch_handle
        self.auglist = self._usual_augmenters(data_shape, **kwargs) if aug_list is None else aug_list
        self.hard_reset()

    def hard_reset(self) -> None:
        """Start the next epoch with nothing rolled over."""
        self._rolled: list[tuple[Any, bytes]] = []
        self._unused: list[tuple[Any, bytes]] = []
        self.reset()

    def reset(self) -> None:
        """Start the next epoch."""
        self._start_epoch()
        self._rolled, self._unused = self._unused, []

    def next_sample(self) -> tuple[Any, bytes]:
        """The next label, and the bytes of its image file. At the end of an epoch it raises StopIteration."""
        if not self._waiting:
            raise StopIteration
        return self._images[self._waiting.pop()][:2]

    def read_image(self, fname: Path) -> bytes:
        """The bytes of a file under `path_root`."""
        with open(os.path.join(self.path_root, fname), "rb") as file:
            return file.read()

    def imdecode(self, s: bytes) -> Any:
        """The pixels of an image file, in colour or in grey as `data_shape` says."""
        return image.imdecode(s, int(self.data_shape[0] == 3))

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        """Raise unless images can have this shape."""
        if len(data_shape) != 3 or data_shape[0] not in (1, 3) or min(data_shape) < 1:
            raise ShapeError(f"{type(self).__name__}: data_shape is (1 or 3, height, width), not {tuple(data_shape)}.")

    def check_valid_image(self, data: Any) -> None:
        """Raise unless this is an image with pixels, or a list that starts with one."""
        image.geometry.size_of(data[0] if isinstance(data, list) else data)

    def augmentation_transform(self, data: Any) -> Any:
        """One image after the augmenters."""
        return image.SequentialAug(self.auglist)(data)

    def postprocess_data(self, datum: Any) -> Any:
        """One image with its channels first."""
        return image.geometry.like(datum._read().transpose(2, 0, 1), datum)

    def _augmented(self, picture: Any, label: Any) -> tuple[Any, Any]:
        return self.augmentation_transform(picture), label

    def _advance(self) -> DataBatch | None:
        samples, self._rolled = self._rolled, []
        with contextlib.suppress(StopIteration):
            while len(samples) < self.batch_size:
                samples.append(self.next_sample())
        pad = self.batch_size - len(samples)
        if samples and pad and self.last_batch_handle == "roll_over":
            self._unused = samples
        if not samples or (pad and self.last_batch_handle != "pad"):
            return None
        pictures, labels = [], []
        for label, content in samples + [self._images[key][:2] for key in self._filling(pad)]:
            self.check_valid_image(picture := self.imdecode(content))
            picture, label = self._augmented(picture, label)
            pictures.append(self.postprocess_data(picture)._read())
            labels.append(label)
        return self._batch(pictures, labels, pad)


def _objects(label: Any) -> Data:
    """A row for each object of a stored label, without those whose box is empty."""
    _, rows = image_lists.header_and_objects(label, "ImageDetIter")
    return rows[(rows[:, 3] > rows[:, 1]) & (rows[:, 4] > rows[:, 2])]


class ImageDetIter(ImageIter):
    """`ImageIter` for detection, with `CreateDetAugmenter`. Labels have `label_shape`, and -1 in unused rows.

    A stored label is the header's length, an object's length, any more header, and then for each object its class,
    its left, top, right and bottom as shares of the image, and anything else.
    """

    _usual_augmenters = staticmethod(image.CreateDetAugmenter)

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: Path | None = None,
        path_imglist: Path | None = None,
        path_root: Path | None = None,
        path_imgidx: Path | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Any] | None = None,
        imglist: Sequence[Any] | None = None,
        data_name: str = "data",
        label_name: str = "label",
        last_batch_handle: Literal["pad", "discard", "roll_over"] = "pad",
        **kwargs: Any,
    ) -> None:
        files = path_imgrec, path_imglist, path_root, path_imgidx
        order = shuffle, part_index, num_parts
        names = data_name, label_name
        super().__init__(
            batch_size, data_shape, 1, *files, *order, aug_list, imglist, *names, "float32", last_batch_handle, **kwargs
        )
        counts, widths = zip(*{_objects(self._images.label(key)).shape for key in self.seq}, strict=True)
        if len(set(widths)) > 1:
            raise FormatError(f"ImageDetIter: objects have lengths {sorted(set(widths))}. Give them all one length.")
        self.label_shape = (max(*counts, 1), widths[0])
        self.reshape(label_shape=self.label_shape)

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        """Raise unless every label fits in this shape."""
        if len(label_shape) != 2 or label_shape[0] < self.label_shape[0] or label_shape[1] != self.label_shape[1]:
            raise ShapeError(f"ImageDetIter: labels of {self.label_shape} do not fit {label_shape}. Only add rows.")

    def reshape(self, data_shape: Sequence[int] | None = None, label_shape: Sequence[int] | None = None) -> None:
        """Give labels more rows, or images another shape, which the augmenters must then make."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
            self.provide_data = [DataDesc(self.provide_data[0].name, (self.batch_size, *data_shape))]
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = (label_shape[0], label_shape[1])
            self.provide_label = [DataDesc(self.provide_label[0].name, (self.batch_size, *label_shape))]

    def sync_label_shape(self, it: Self, verbose: bool = False) -> Self:
        """Give this iterator and `it` the larger of their label shapes, and return `it`."""
        shape = max(self.label_shape, it.label_shape)
        for iterator in self, it:
            iterator.reshape(label_shape=shape)
        if verbose:
            print(f"ImageDetIter: labels now have shape {shape}.")
        return it

    def augmentation_transform(self, data: Any, label: Data) -> tuple[Any, Data]:
        """One image and its objects after the augmenters."""
        for augmenter in self.auglist:
            data, label = augmenter(data, label)
        return data, label

    def _augmented(self, picture: Any, label: Any) -> tuple[Any, Any]:
        return self.augmentation_transform(picture, _objects(label).copy())

    def _targets(self, labels: Sequence[Any]) -> Data:
        targets = np.full((len(labels), *self.label_shape), -1, FLOAT32)
        for target, rows in zip(targets, labels, strict=True):
            if len(rows) > len(target):
                raise ShapeError(f"ImageDetIter: {len(rows)} objects do not fit {self.label_shape}. Call reshape.")
            target[: len(rows)] = rows
        return targets
