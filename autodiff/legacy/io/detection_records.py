"""`ImageDetRecordIter`."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import FLOAT32, Data
from autodiff.core.errors import MXNetError, ShapeError, UnsupportedError
from autodiff.formats import image_lists
from autodiff.formats.atomic import Path
from autodiff.image.geometry import new_generator
from autodiff.legacy.io.detection_augmentation import DetectionAugmentation
from autodiff.legacy.io.image_records import TUNING, RecordBatches
from autodiff.legacy.io.image_sources import Images

__all__ = ["ImageDetRecordIter"]

_AUGMENTING = {field.name for field in dataclasses.fields(DetectionAugmentation)}
# The options that are not offered, each with the value that switches it off.
_NOT_OFFERED = {"aug_seq": "det_aug_default", "mean_img": "", "mean_a": 0, "std_a": 0}
_PREAMBLE = 4  # numbers before each label: its image's channels, height and width, and its own length


def _augmentation(options: dict[str, Any]) -> DetectionAugmentation:
    others = {name: value for name, value in options.items() if name not in _AUGMENTING | TUNING}
    if refused := [name for name, value in others.items() if _NOT_OFFERED.get(name, ()) != value]:
        raise UnsupportedError(
            f"ImageDetRecordIter: {', '.join(refused)} is not supported. Use image.ImageDetIter with your own aug_list."
        )
    try:
        return DetectionAugmentation(**{name: value for name, value in options.items() if name in _AUGMENTING})
    except MXNetError as error:
        raise error.within("ImageDetRecordIter") from None


class ImageDetRecordIter(RecordBatches):
    """`ImageRecordIter` for detection, with the `options` of `DetectionAugmentation`. Records are `ImageDetIter`'s.

    Each label is the image's channels, height and width, the count of the numbers that follow, and those: the stored
    header and the objects that are left. It is padded with `label_pad_value`, to `label_pad_width` or the longest.
    An image that `resize_mode` leaves smaller than `data_shape` lies at the top left, among zeros.
    """

    def __init__(
        self,
        *,
        data_shape: Sequence[int],
        batch_size: int,
        path_imgrec: Path = "./data/imgrec.rec",
        path_imglist: Path | None = None,
        label_width: int = -1,
        label_pad_width: int = 0,
        label_pad_value: float = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = None,
        num_parts: int = 1,
        part_index: int = 0,
        shuffle: bool = False,
        seed: int = 0,
        round_batch: bool = True,
        preprocess_threads: int = 4,
        **options: Any,
    ) -> None:
        self._augmentation = _augmentation(options)
        listed = None
        if path_imglist and label_width > 0:
            listed = image_lists.read_label_list(path_imglist, label_width)
        elif path_imglist:
            listed = image_lists.read_image_list(path_imglist)
        images = Images(path_imgrec, None, listed)
        widths = {np.size(images.label(key)) for key in images.keys}
        longest = max(widths, default=0)
        if (label_width > 0 and widths - {label_width}) or 0 < label_pad_width < longest:
            raise ShapeError(
                f"ImageDetRecordIter: labels of up to {longest} numbers do not fit label_width={label_width} and "
                f"label_pad_width={label_pad_width}. Leave both out."
            )
        width, names = _PREAMBLE + max(longest, label_pad_width), (data_name, label_name)
        super().__init__(images, (batch_size, *data_shape), width, names, (part_index, num_parts), shuffle)
        self.provide_data[0].dtype = np.dtype(dtype or "float32").type
        self._label_pad_value = label_pad_value
        self._round_batch = round_batch
        self._threads = max(preprocess_threads, 1)
        self._generator = random.Random(seed)
        self._augmentation_generator = new_generator()
        self.reset()

    def _augmented(self, pictures: Iterable[Any], labels: Sequence[Any]) -> tuple[list[Data], Sequence[Any]]:
        channels, height, width = self.data_shape
        canvases = np.zeros((len(labels), height, width, channels), FLOAT32)
        targets = np.full((len(labels), self.label_width), self._label_pad_value, FLOAT32)
        for picture, label, canvas, target in zip(pictures, labels, canvases, targets, strict=True):
            header, objects = image_lists.header_and_objects(label, "ImageDetRecordIter")
            pixels, objects = self._augmentation.apply(picture, objects, (width, height), self._augmentation_generator)
            canvas[: pixels.shape[0], : pixels.shape[1]] = pixels
            numbers = [channels, *pixels.shape[:2], header.size + objects.size, *header, *objects.flat]
            target[: len(numbers)] = numbers
        return list(canvases), list(targets)
