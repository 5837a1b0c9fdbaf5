"""Augmenters for detection, which change an image and its label together.

A label is a NumPy array with a row for each object: its class, then left, top, right and bottom as shares of the
image, then anything else. The label that an augmenter is given stays as it is.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError, ArgumentTypeError
from autodiff.image import augmenters, geometry
from autodiff.image.geometry import Box, Size, like, new_generator, size_of
from autodiff.public_paths import submodule_importer as _submodule_importer

__all__ = [
    "CreateDetAugmenter", "CreateMultiRandCropAugmenter", "DetAugmenter", "DetBorrowAug", "DetHorizontalFlipAug",
    "DetRandomCropAug", "DetRandomPadAug", "DetRandomSelectAug",
]  # fmt: skip

Range = float | Sequence[float]


class DetAugmenter:
    """The base class. A subclass passes its options on as keywords, and defines `__call__(src, label)`."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def dumps(self) -> Any:
        """Its name and options as JSON."""
        return augmenters.described(self)

    def __call__(self, src: Any, label: Data) -> tuple[Any, Data]:
        """The changed image and label."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")


class DetBorrowAug(DetAugmenter):
    """An ordinary augmenter that moves no object, such as a change of colours or a resize."""

    def __init__(self, augmenter: augmenters.Augmenter) -> None:
        if not isinstance(augmenter, augmenters.Augmenter):
            raise ArgumentTypeError(f"DetBorrowAug: expected an Augmenter, got {type(augmenter).__name__}.")
        super().__init__()
        self.augmenter = augmenter

    def dumps(self) -> Any:
        """Its name, and what the augmenter dumps."""
        return [type(self).__name__.lower(), self.augmenter.dumps()]

    def __call__(self, src: Any, label: Data) -> tuple[Any, Data]:
        """The changed image, and the same label."""
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """One of `aug_list` at random, or with probability `skip_prob` none."""

    def __init__(self, aug_list: DetAugmenter | Sequence[DetAugmenter], skip_prob: float = 0) -> None:
        super().__init__()
        self.aug_list, self.skip_prob = list(aug_list) if isinstance(aug_list, Sequence) else [aug_list], skip_prob
        if others := [type(item).__name__ for item in self.aug_list if not isinstance(item, DetAugmenter)]:
            raise ArgumentError(f"DetRandomSelectAug: {others} are no DetAugmenters. Wrap them in DetBorrowAug.")

    def dumps(self) -> Any:
        """Its name, and what each augmenter dumps."""
        return [type(self).__name__.lower(), [augmenter.dumps() for augmenter in self.aug_list]]

    def __call__(self, src: Any, label: Data) -> tuple[Any, Data]:
        """The image and the label after the chosen augmenter."""
        generator = new_generator()
        if not self.aug_list or generator.random() < self.skip_prob:
            return src, label
        return generator.choice(self.aug_list)(src, label)


class DetHorizontalFlipAug(DetAugmenter):
    """Mirrors with probability `p`."""

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def __call__(self, src: Any, label: Data) -> tuple[Any, Data]:
        """The image and the label, or their mirror images."""
        if new_generator().random() >= self.p:
            return src, label
        mirrored = np.array(label)
        mirrored[:, [1, 3]] = 1 - mirrored[:, [3, 1]]
        return like(src._read()[:, ::-1], src), mirrored


def _areas(corners: Data) -> Data:
    return np.maximum(corners[:, 2:] - corners[:, :2], 0).prod(1)


class _Reframing(DetAugmenter):
    """Moves the image's frame, to one of a random shape and area."""

    def __init__(self, aspect_ratio_range: Range, area_range: Range, max_attempts: int, **others: Any) -> None:
        ratios, areas = (tuple(np.resize(bounds, 2).tolist()) for bounds in (aspect_ratio_range, area_range))
        if not (0 < ratios[0] <= ratios[1] and 0 <= areas[0] <= areas[1]):
            raise ArgumentError(
                f"{type(self).__name__}: aspect_ratio_range and area_range must each be a positive lower and upper "
                f"bound, got {aspect_ratio_range} and {area_range}."
            )
        super().__init__(aspect_ratio_range=ratios, area_range=areas, max_attempts=max_attempts, **others)
        self.aspect_ratio_range, self.area_range, self.max_attempts = ratios, areas, max_attempts

    def _frames(self, whole: Size, outside: bool) -> Iterator[Box]:
        """Up to `max_attempts` boxes that lie in the image, or `outside`, that the image lies in."""
        generator = new_generator()
        for _ in range(self.max_attempts):
            ratio = generator.uniform(*self.aspect_ratio_range)
            low, high = (math.sqrt(share * whole[0] * whole[1] / ratio) for share in self.area_range)
            heights = (whole[1], whole[0] / ratio)  # at which the frame is as high, and as wide, as the image
            low, high = (max(low, *heights), high) if outside else (max(low, 1, 1 / ratio), min(high, *heights))
            if math.ceil(low) <= high:
                height = generator.randint(math.ceil(low), math.floor(high))
                width = round(height * ratio)
                x, y = (generator.randint(*sorted((0, room))) for room in (whole[0] - width, whole[1] - height))
                yield x, y, width, height

    @staticmethod
    def _within(frame: Box, whole: Size, label: Data) -> Data:
        """The label with its corners as shares of `frame`."""
        moved = np.array(label, np.result_type(label.dtype, np.float32))
        moved[:, 1:5] = (moved[:, 1:5] * [*whole, *whole] - frame[:2] * 2) / (frame[2:] * 2)
        return moved


class DetRandomCropAug(_Reframing):
    """Takes a random part, which has more than `min_object_covered` of each object that it touches.

    Objects with no more than `min_eject_coverage` of their area left are dropped. At least one stays: if
    `max_attempts` parts all fail, nothing changes.
    """

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: Range = (0.75, 1.33),
        area_range: Range = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        shares = {"min_object_covered": min_object_covered, "min_eject_coverage": min_eject_coverage}
        super().__init__(aspect_ratio_range, area_range, max_attempts, **shares)
        self.min_object_covered, self.min_eject_coverage = min_object_covered, min_eject_coverage

    def __call__(self, src: Any, label: Data) -> tuple[Any, Data]:
        """The part, and the objects in it."""
        for frame in self._frames(size_of(src), outside=False):
            moved = self._within(frame, size_of(src), label)
            before = _areas(moved[:, 1:5])
            moved[:, 1:5] = moved[:, 1:5].clip(0, 1)
            covered = _areas(moved[:, 1:5]) / np.where(before > 0, before, 1)
            kept = covered > max(self.min_eject_coverage, 0)
            if kept.any() and covered[covered > 0].min() > self.min_object_covered:
                return geometry.fixed_crop(src, *frame), moved[kept]
        return src, label


class DetRandomPadAug(_Reframing):
    """Puts the image at a random place on a larger one of the colour `pad_val`."""

    def __init__(
        self,
        aspect_ratio_range: Range = (0.75, 1.33),
        area_range: Range = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: Range = (128, 128, 128),
    ) -> None:
        super().__init__(aspect_ratio_range, area_range, max_attempts, pad_val=pad_val)
        self.pad_val = pad_val

    def __call__(self, src: Any, label: Data) -> tuple[Any, Data]:
        """The larger image, and the objects on it."""
        whole = size_of(src)
        if not (frame := next(self._frames(whole, outside=True), None)):
            return src, label
        x, y, width, height = frame
        margins = -y, y + height - whole[1], -x, x + width - whole[0]
        colour = np.resize(self.pad_val, src.shape[2]).tolist()
        return geometry.copyMakeBorder(src, *margins, values=colour), self._within(frame, whole, label)


def CreateMultiRandCropAugmenter(
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 1.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """A choice among `DetRandomCropAug`s. An option that is a list has a value for each; any other serves all."""
    given = (min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts)
    lists = [option if isinstance(option, list) else [option] for option in given]
    count = max(map(len, lists))
    if any(len(values) not in (1, count) for values in lists):
        raise ArgumentError(f"CreateMultiRandCropAugmenter: lists of lengths {[*map(len, lists)]}. Make them equal.")
    crops = [DetRandomCropAug(*[values[at % len(values)] for values in lists]) for at in range(count)]
    return DetRandomSelectAug(crops, skip_prob)


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 3.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    pad_val: Range = (127, 127, 127),
) -> list[DetAugmenter]:
    """The usual augmenters for `data_shape`, as `CreateAugmenter`. `rand_crop` and `rand_pad` are probabilities."""
    steps: list[Any] = [DetBorrowAug(augmenters.ResizeAug(resize, inter_method))] if resize > 0 else []
    if rand_crop > 0:
        options = (min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts)
        steps.append(CreateMultiRandCropAugmenter(*options, skip_prob=1 - rand_crop))
    if rand_mirror:
        steps.append(DetHorizontalFlipAug(0.5))
    if rand_pad > 0:
        areas = (1.0, max(float(np.max(area_range)), 1.0))
        ratios = (np.min(aspect_ratio_range), np.max(aspect_ratio_range))
        steps.append(
            DetRandomSelectAug(DetRandomPadAug(ratios, areas, int(np.max(max_attempts)), pad_val), 1 - rand_pad)
        )
    resizing = augmenters.ForceResizeAug((data_shape[2], data_shape[1]), inter_method)
    colours = augmenters.colour_augmenters(mean, std, brightness, contrast, saturation, hue, pca_noise, rand_gray)
    return [*steps, *map(DetBorrowAug, [resizing, *colours])]


__getattr__ = _submodule_importer(__name__)
