"""`ImageRecordIter`, whose augmentation is given by keywords."""

from __future__ import annotations

import concurrent.futures
import dataclasses
import os
import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from autodiff import ndarray
from autodiff.core.dtypes import FLOAT32, UINT8, Data
from autodiff.core.errors import ArgumentError, MXNetError, ShapeError, UnsupportedError
from autodiff.engine.array import default_dialect, from_data
from autodiff.formats import image_lists
from autodiff.formats.array_files import load_named_arrays
from autodiff.formats.atomic import Path
from autodiff.formats.images import decode
from autodiff.image.geometry import new_generator
from autodiff.image.record_augmentation import RecordAugmentation
from autodiff.legacy.io.base import DataBatch, MXDataIter
from autodiff.legacy.io.image_sources import ImageBatches, Images

__all__ = [
    "ImageRecordInt8Iter",
    "ImageRecordIter",
    "ImageRecordIter_v1",
    "ImageRecordUInt8Iter",
    "ImageRecordUInt8Iter_v1",
]

# Options of MXNet's ImageRecordIter that only tune its speed or its messages.
TUNING = {"verbose", "ctx", "device_id", "prefetch_buffer", "shuffle_chunk_size", "shuffle_chunk_seed"}
# The options that are not offered, each with the value that switches it off.
_NOT_OFFERED = {"aug_seq": "aug_default", "mean_a": 0, "std_a": 1}
_AUGMENTING = {field.name for field in dataclasses.fields(RecordAugmentation)}


def _augmentation(options: dict[str, Any]) -> RecordAugmentation:
    others = {name: value for name, value in options.items() if name not in _AUGMENTING | TUNING}
    if refused := [name for name, value in others.items() if _NOT_OFFERED.get(name, ()) != value]:
        raise UnsupportedError(
            f"ImageRecordIter: {', '.join(refused)} is not supported. "
            "Use gluon.data.vision.ImageRecordDataset with a transform of your own."
        )
    try:
        return RecordAugmentation(**{name: value for name, value in options.items() if name in _AUGMENTING})
    except MXNetError as error:
        raise error.within("ImageRecordIter") from None


class RecordBatches(ImageBatches, MXDataIter):
    """A short last batch is filled from the start; with `_round_batch`, the next epoch goes on from there."""

    _round_batch: bool
    _threads: int
    _borrowed = 0

    def _decoded(self, content: bytes) -> Any:
        # This iterator of MXNet 1.9.1 turns a JPEG upright, though its `imdecode` does not.
        pixels = decode(content, int(self.data_shape[0] == 3), upright=("JPEG",))
        return from_data(pixels, UINT8, default_dialect())

    def _augmented(self, pictures: Iterable[Any], labels: Sequence[Any]) -> tuple[list[Data], Sequence[Any]]:
        """A batch's final pixels, with the channels last, and its final labels."""
        raise NotImplementedError

    def reset(self) -> None:
        """Start the next epoch."""
        if self._borrowed:
            self._waiting, self._borrowed = self.seq[self._borrowed % len(self.seq) :][::-1], 0
        else:
            self._start_epoch()

    def _advance(self) -> DataBatch | None:
        if not (keys := [self._waiting.pop() for _ in range(min(self.batch_size, len(self._waiting)))]):
            return None
        pad = self.batch_size - len(keys)
        if pad and self._round_batch:
            self._start_epoch()
            self._waiting, self._borrowed = [], pad
        stored, contents, ids = zip(*[self._images[key] for key in keys + self._filling(pad)], strict=True)
        with concurrent.futures.ThreadPoolExecutor(self._threads) as decoders:
            pictures, labels = self._augmented(decoders.map(self._decoded, contents), stored)
        return self._batch([x.transpose(2, 0, 1) for x in pictures], labels, pad, np.array(ids, np.uint64))


class ImageRecordIter(RecordBatches):
    """Batches of the images in a RecordIO file, in RGB with the channels first.

    Each is resized, warped, padded, cropped to `data_shape`, jittered, normalised and mirrored, as the `options` of
    `RecordAugmentation` say. `mean_img` names a file with the image to subtract, which is computed if it is missing.
    `seed` fixes the shuffling, and `seed_aug` the rest.
    A short last batch is filled from the start; with `round_batch`, the next epoch goes on from there.
    """

    def __init__(
        self,
        *,
        path_imgrec: Path,
        data_shape: Sequence[int],
        batch_size: int,
        path_imgidx: Path | None = None,
        path_imglist: Path | None = None,
        label_width: int = 1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = None,
        num_parts: int = 1,
        part_index: int = 0,
        shuffle: bool = False,
        seed: int = 0,
        seed_aug: int | None = None,
        round_batch: bool = True,
        preprocess_threads: int = 4,
        mean_img: Path = "",
        **options: Any,
    ) -> None:
        self._augmentation = _augmentation(options)
        if mean_img and any(options.get(f"mean_{channel}") for channel in "rgb"):
            raise ArgumentError("ImageRecordIter: give either mean_img, or mean_r, mean_g and mean_b.")
        listed = image_lists.read_label_list(path_imglist, label_width) if path_imglist else None
        images, part = Images(path_imgrec, path_imgidx, listed), (part_index, num_parts)
        super().__init__(images, (batch_size, *data_shape), label_width, (data_name, label_name), part, shuffle)
        self.provide_data[0].dtype = self.provide_label[0].dtype = np.dtype(dtype or "float32").type
        self._round_batch, self._threads = round_batch, max(preprocess_threads, 1)
        self._generator = random.Random(seed)
        self._augmentation_generator = new_generator() if seed_aug is None else random.Random(seed_aug)
        self._mean_image = self._read_mean(mean_img) if mean_img else None
        self.reset()

    def _distorted(self, picture: Any, generator: random.Random) -> Data:
        try:
            return self._augmentation.distorted(picture, self.data_shape[:0:-1], generator)
        except MXNetError as error:
            raise error.within("ImageRecordIter") from None

    def _read_mean(self, path: Path) -> Data:
        if not os.path.exists(path):
            total, generator = np.zeros(()), random.Random(0)  # so that later draws are the same with the file
            for key in self._images.keys:
                total = total + self._distorted(self._decoded(self._images[key][1]), generator)
            ndarray.save(
                path, {"mean_img": ndarray.array(total.transpose(2, 0, 1) / len(self._images.keys), dtype=FLOAT32)}
            )
        found = list(load_named_arrays(path).values())
        if [x.shape for x in found] != [self.data_shape]:
            raise ShapeError(
                f"ImageRecordIter: {path} holds shapes {[x.shape for x in found]}, not {self.data_shape}. "
                "Name a new file, and the mean is computed."
            )
        return found[0].transpose(1, 2, 0).astype(FLOAT32, order="C")

    def _augmented(self, pictures: Iterable[Any], labels: Sequence[Any]) -> tuple[list[Data], Sequence[Any]]:
        generator = self._augmentation_generator
        distorted = [self._distorted(picture, generator) for picture in pictures]
        return [self._augmentation.normalized(x, self._mean_image, generator) for x in distorted], labels


class ImageRecordUInt8Iter(ImageRecordIter):
    """`ImageRecordIter` whose images are uint8, and whose labels stay float32."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, dtype="uint8")
        self.provide_label[0].dtype = np.float32


class ImageRecordInt8Iter(ImageRecordIter):
    """`ImageRecordIter` whose images are int8, so give it means to subtract. Its labels stay float32."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, dtype="int8")
        self.provide_label[0].dtype = np.float32


ImageRecordIter_v1 = ImageRecordIter
ImageRecordUInt8Iter_v1 = ImageRecordUInt8Iter
