"""Iterators over images in RecordIO files or in lists of files."""

from __future__ import annotations

import concurrent.futures
import os
import random
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from autodiff import image, recordio
from autodiff.core.dtypes import Data, as_dtype
from autodiff.core.errors import ArgumentError, FormatError, ShapeError, UnsupportedError
from autodiff.engine.array import default_dialect, from_data
from autodiff.formats import image_lists
from autodiff.formats.atomic import Path
from autodiff.formats.recordio import read_index, read_indexed, scan_offsets
from autodiff.image.geometry import new_generator
from autodiff.legacy.io.base import BatchSource, DataBatch, DataDesc, MXDataIter

__all__ = ["ImageRecordIter"]

# Options of MXNet's ImageRecordIter that only tune its speed or its messages.
_TUNING = {"verbose", "ctx", "device_id", "prefetch_buffer", "shuffle_chunk_size", "shuffle_chunk_seed"}
# The options that are not offered, each with the value that switches it off.
_NOT_OFFERED = {
    "aug_seq": "aug_default", "max_rotate_angle": 0, "max_shear_ratio": 0, "max_crop_size": -1, "min_crop_size": -1,
    "max_random_scale": 1, "min_random_scale": 1, "max_img_size": 1e10, "min_img_size": 0, "random_h": 0, "random_s": 0,
    "random_l": 0, "rotate": -1, "mean_img": "", "mean_a": 0, "std_a": 1, "max_random_contrast": 0,
    "max_random_illumination": 0,
}  # fmt: skip


class _Images:
    """Labelled image files, by key: the records of a RecordIO file, or the files in a list."""

    def __init__(self, records: Path | None, index: Path | None, listed: dict[int, Any] | None, root: Path) -> None:
        self._records, self._listed, self._root = records and os.path.abspath(records), listed, root
        if records:
            self._offsets = read_index(index) if index else dict(enumerate(scan_offsets(records)))
        self.keys = list(self._offsets if records else listed or ())

    def __getitem__(self, key: int) -> tuple[Any, bytes, int]:
        """The labels, the bytes of the image file, and its id."""
        listed = self._listed or {}
        if not self._records:
            with open(os.path.join(self._root, listed[key][1]), "rb") as file:
                return listed[key][0], file.read(), key
        header, content = recordio.unpack(read_indexed(self._records, self._offsets[key])[0])
        if listed and header.id not in listed:
            raise FormatError(f"the list of labels has no line for image {header.id} of {self._records}.")
        return listed[header.id][0] if listed else header.label, content, header.id


class _ImageBatches(BatchSource):
    """Batches of one part of some images. A last batch that is short is filled up from the start."""

    _generator: random.Random | None = None  # for shuffling

    def __init__(
        self,
        images: _Images,
        shape: Sequence[int],
        label_width: int,
        names: tuple[str, str],
        part: tuple[int, int],
        shuffle: bool,
    ) -> None:
        size = len(images.keys)
        self.seq = images.keys[size * part[0] // part[1] : size * (part[0] + 1) // part[1]] if part[1] > 0 else []
        if len(shape) != 4 or min(shape) < 1 or shape[1] not in (1, 3) or part[0] < 0 or not self.seq:
            raise ArgumentError(
                f"{type(self).__name__}: got batches of shape {tuple(shape)} from part {part[0]}/{part[1]} of {size} "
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

    def _take(self) -> list[int]:
        return [self._waiting.pop() for _ in range(min(self.batch_size, len(self._waiting)))]

    def _filled(self, keys: list[int]) -> list[int]:
        return keys + [self.seq[position % len(self.seq)] for position in range(self.batch_size - len(keys))]

    def _batch(self, pictures: list[Any], labels: Sequence[Any], pad: int, index: Data | None = None) -> DataBatch:
        (data,), (label,) = self.provide_data, self.provide_label
        shapes, widths = {picture.shape for picture in pictures}, {np.size(item) for item in labels}
        if shapes != {(*self.data_shape[1:], self.data_shape[0])} or widths != {self.label_width}:
            raise ShapeError(
                f"{type(self).__name__}: images of shapes {shapes} with {widths} labels do not fit "
                f"data_shape={self.data_shape} and label_width={self.label_width}."
            )
        pixels = np.array([picture._read() for picture in pictures]).transpose(0, 3, 1, 2)
        if (dtype := as_dtype(data.dtype)).kind in "iu":
            pixels = np.clip(np.rint(pixels), np.iinfo(dtype).min, np.iinfo(dtype).max)
        targets = np.reshape([np.ravel(item) for item in labels], label.shape)
        arrays = [[from_data(x, desc.dtype, default_dialect())] for x, desc in ((pixels, data), (targets, label))]
        return DataBatch(arrays[0], arrays[1], pad, index)


class ImageIter(_ImageBatches):
    """Batches of images from `path_imgrec`, or from the files under `path_root` in `path_imglist` or `imglist`.

    Each goes through `aug_list`, or through `CreateAugmenter(data_shape, **kwargs)`. `dtype` is the labels'.
    A short last batch is filled from the start ("pad"), dropped ("discard"), or begins the next epoch ("roll_over").
    """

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
        images, part = _Images(path_imgrec, path_imgidx, listed, path_root or ""), (part_index, num_parts)
        super().__init__(images, (batch_size, *data_shape), label_width, (data_name, label_name), part, shuffle)
        self.provide_label[0].dtype, self.last_batch_handle = dtype, last_batch_handle
        self.auglist = image.CreateAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        self.hard_reset()

    def hard_reset(self) -> None:
        """Start the next epoch with nothing rolled over."""
        self._rolled: list[int] = []
        self.reset()

    def reset(self) -> None:
        """Start the next epoch."""
        self._start_epoch()
        self._waiting += self._rolled[::-1]
        self._rolled = []

    def augmentation_transform(self, data: Any) -> Any:
        """One image after the augmenters."""
        return image.SequentialAug(self.auglist)(data)

    def _advance(self) -> DataBatch | None:
        keys = self._take()
        if keys and len(keys) < self.batch_size and self.last_batch_handle != "pad":
            self._rolled, keys = keys if self.last_batch_handle == "roll_over" else [], []
        if not keys:
            return None
        labels, contents, _ = zip(*[self._images[key] for key in self._filled(keys)], strict=True)
        pictures = [self.augmentation_transform(image.imdecode(x, int(self.data_shape[0] == 3))) for x in contents]
        return self._batch(pictures, labels, self.batch_size - len(keys))


class ImageRecordIter(_ImageBatches, MXDataIter):
    """Batches of the images in a RecordIO file, in RGB with the channels first.

    Each is resized so that its shorter side is `resize`, padded, cropped to `data_shape`, jittered, mirrored, and
    normalised as `(x - mean) * scale / std`. `seed` fixes the shuffling, and `seed_aug` the rest.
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
        resize: int = -1,
        inter_method: int = 1,
        pad: int = 0,
        fill_value: int = 255,
        rand_crop: bool = False,
        random_resized_crop: bool = False,
        min_random_area: float = 1,
        max_random_area: float = 1,
        min_aspect_ratio: float | None = None,
        max_aspect_ratio: float = 0,
        brightness: float = 0,
        contrast: float = 0,
        saturation: float = 0,
        pca_noise: float = 0,
        mirror: bool = False,
        rand_mirror: bool = False,
        mean_r: float = 0,
        mean_g: float = 0,
        mean_b: float = 0,
        std_r: float = 1,
        std_g: float = 1,
        std_b: float = 1,
        scale: float = 1,
        **others: Any,
    ) -> None:
        refused = [
            name for name, value in others.items() if name not in _TUNING and _NOT_OFFERED.get(name, ()) != value
        ]
        if refused or (not random_resized_crop and (max_aspect_ratio or min_aspect_ratio)):
            raise UnsupportedError(
                f"ImageRecordIter: {', '.join(refused) or 'an aspect ratio without random_resized_crop'} is not "
                "supported. Use gluon.data.vision.ImageRecordDataset with a transform of your own."
            )
        listed = image_lists.read_image_list(path_imglist) if path_imglist else None
        images, part = _Images(path_imgrec, path_imgidx, listed, ""), (part_index, num_parts)
        super().__init__(images, (batch_size, *data_shape), label_width, (data_name, label_name), part, shuffle)
        self.provide_data[0].dtype = self.provide_label[0].dtype = np.dtype(dtype or "float32").type
        self._round_batch, self._threads, self._borrowed = round_batch, max(preprocess_threads, 1), 0
        self._generator = random.Random(seed)
        self._augmentation_generator = new_generator() if seed_aug is None else random.Random(seed_aug)

        channels, size = self.data_shape[0], self.data_shape[:0:-1]
        crop: Any = (image.RandomCropAug if rand_crop else image.CenterCropAug)(size, inter_method)
        if random_resized_crop:
            ratio = (
                (min_aspect_ratio, max_aspect_ratio)
                if min_aspect_ratio
                else (1 - max_aspect_ratio, 1 + max_aspect_ratio)
            )
            crop = image.RandomSizedCropAug(size, (min_random_area, max_random_area), ratio, inter_method)
        mean, std = np.array([[mean_r, mean_g, mean_b], [std_r, std_g, std_b]])[:, :channels]
        steps = [
            (resize > 0, image.ResizeAug(resize, inter_method)),
            (pad > 0, lambda src: image.copyMakeBorder(src, pad, pad, pad, pad, value=fill_value)),
            (True, crop),
            (True, image.ColorJitterAug(brightness, contrast, saturation)),
            (pca_noise > 0, image.LightingAug(pca_noise)),
            (brightness or contrast or saturation or pca_noise, lambda src: src.clip(0, 255)),
            (mirror or rand_mirror, image.HorizontalFlipAug(1 if mirror else 0.5)),
            (True, image.ColorNormalizeAug(mean, std / scale)),
        ]
        self._augmenter = image.SequentialAug([step for wanted, step in steps if wanted])
        self.reset()

    def reset(self) -> None:
        """Start the next epoch."""
        if self._borrowed:
            self._waiting, self._borrowed = self.seq[self._borrowed % len(self.seq) :][::-1], 0
        else:
            self._start_epoch()

    def _advance(self) -> DataBatch | None:
        if not (keys := self._take()):
            return None
        pad = self.batch_size - len(keys)
        if pad and self._round_batch:
            self._start_epoch()
            self._waiting, self._borrowed = [], pad
        labels, contents, ids = zip(*[self._images[key] for key in self._filled(keys)], strict=True)
        with concurrent.futures.ThreadPoolExecutor(self._threads) as decoders:
            decoded = decoders.map(image.imdecode, contents, [int(self.data_shape[0] == 3)] * len(contents))
            pictures = [self._augmenter.apply(picture, self._augmentation_generator) for picture in decoded]
        return self._batch(pictures, labels, pad, np.array(ids, np.uint64))
