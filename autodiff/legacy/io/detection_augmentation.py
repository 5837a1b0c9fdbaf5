"""What `ImageDetRecordIter` does to each image and its objects, which is the recipe of SSD (Liu et al., 2016)."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from autodiff.core.dtypes import FLOAT32, UINT8, Data
from autodiff.core.errors import ArgumentError
from autodiff.image import augmenters, geometry
from autodiff.image.geometry import Size, like, size_of
from autodiff.image.record_augmentation import shift_hsl

PerSampler: TypeAlias = float | Sequence[float]
_RANGES = ("scales", "aspect_ratios", "overlaps", "sample_coverages", "object_coverages")


def _areas(corners: Data) -> Data:
    return np.maximum(corners[..., 2:] - corners[..., :2], 0).prod(-1)


def _within(frame: Data, objects: Data) -> Data:
    """The objects, with their corners as shares of `frame`."""
    origin = np.tile(frame[:2], 2)
    extent = np.tile(frame[2:] - frame[:2], 2)
    moved = objects.copy()
    moved[:, 1:5] = ((objects[:, 1:5] - origin) / extent).clip(0, 1)
    return moved


@dataclass(frozen=True, kw_only=True)
class DetectionAugmentation:
    """The options, in the order in which they apply. An option of the crops has one value, or one for each sampler."""

    resize: int = -1
    inter_method: int = 1
    random_hue_prob: float = 0
    max_random_hue: int = 0
    random_saturation_prob: float = 0
    max_random_saturation: int = 0
    random_illumination_prob: float = 0
    max_random_illumination: int = 0
    random_contrast_prob: float = 0
    max_random_contrast: float = 0
    rand_mirror_prob: float = 0
    rand_pad_prob: float = 0
    max_pad_scale: float = 1
    fill_value: int = 127
    rand_crop_prob: float = 0
    num_crop_sampler: int = 1
    max_crop_trials: PerSampler = 25
    min_crop_scales: PerSampler = 0
    max_crop_scales: PerSampler = 1
    min_crop_aspect_ratios: PerSampler = 1
    max_crop_aspect_ratios: PerSampler = 1
    min_crop_overlaps: PerSampler = 0
    max_crop_overlaps: PerSampler = 1
    min_crop_sample_coverages: PerSampler = 0
    max_crop_sample_coverages: PerSampler = 1
    min_crop_object_coverages: PerSampler = 0
    max_crop_object_coverages: PerSampler = 1
    crop_emit_mode: Literal["center", "overlap"] = "center"
    emit_overlap_thresh: float = 0.3
    resize_mode: Literal["force", "shrink", "fit"] = "force"
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    std_r: float = 0  # which stands for 1
    std_g: float = 0
    std_b: float = 0
    scale: float = 1

    def __post_init__(self) -> None:
        if self.crop_emit_mode not in ("center", "overlap") or self.resize_mode not in ("force", "shrink", "fit"):
            raise ArgumentError(
                "crop_emit_mode must be 'center' or 'overlap', and resize_mode 'force', 'shrink' or 'fit'; "
                f"got {self.crop_emit_mode!r} and {self.resize_mode!r}."
            )
        if self.max_pad_scale < 1:
            raise ArgumentError(f"max_pad_scale must be at least 1, got {self.max_pad_scale}.")
        for sampler in range(self.num_crop_sampler):
            self._option("max_crop_trials", sampler)
            for name in _RANGES:
                low, high = self._range(name, sampler)
                if not 0 <= low <= high or (name == "scales" and high > 1):
                    raise ArgumentError(f"min_crop_{name} and max_crop_{name} give {low} to {high}. Give a range.")

    def _option(self, name: str, sampler: int) -> float:
        values = np.ravel(getattr(self, name)).tolist()
        if len(values) not in (1, self.num_crop_sampler):
            raise ArgumentError(
                f"{name} has {len(values)} values. Give 1, or {self.num_crop_sampler}: num_crop_sampler."
            )
        return values[sampler % len(values)]

    def _range(self, name: str, sampler: int) -> tuple[float, float]:
        return self._option(f"min_crop_{name}", sampler), self._option(f"max_crop_{name}", sampler)

    def apply(self, src: Any, objects: Data, size: Size, generator: random.Random) -> tuple[Data, Data]:
        """The normalised pixels, of at most `size`, and the objects that are left."""
        if self.resize > 0:
            src = augmenters.ResizeAug(self.resize, self.inter_method).apply(src, generator)
        src = self._recoloured(src, generator)
        if generator.random() < self.rand_mirror_prob:
            src, objects = like(src._read()[:, ::-1], src), objects.copy()
            objects[:, [1, 3]] = 1 - objects[:, [3, 1]]
        if generator.random() < self.rand_pad_prob:
            src, objects = self._padded(src, objects, generator)
        if generator.random() < self.rand_crop_prob:
            src, objects = self._cropped(src, objects, generator)
        pixels = self._fitted(src, size, generator)._read()
        means = np.array([self.mean_r, self.mean_g, self.mean_b], FLOAT32)[: pixels.shape[2]]
        stds = np.array([self.std_r or 1, self.std_g or 1, self.std_b or 1], FLOAT32)[: pixels.shape[2]]
        return (pixels - means) * (self.scale / stds), objects

    def _recoloured(self, src: Any, generator: random.Random) -> Any:
        def drawn(probability: float, limit: float) -> float:
            return generator.uniform(-limit, limit) if generator.random() < probability else 0

        hue = drawn(self.random_hue_prob, self.max_random_hue) / 180
        saturation = drawn(self.random_saturation_prob, self.max_random_saturation) / 255
        lightness = drawn(self.random_illumination_prob, self.max_random_illumination) / 255
        contrast = drawn(self.random_contrast_prob, self.max_random_contrast)
        if not (hue or saturation or lightness or contrast):
            return src
        pixels = shift_hsl(src._read(), hue, saturation, lightness) if hue or saturation or lightness else src._read()
        return like(np.rint(pixels * (1.0 + contrast)).clip(0, 255).astype(UINT8), src)

    def _padded(self, src: Any, objects: Data, generator: random.Random) -> tuple[Any, Data]:
        (width, height), growth = size_of(src), generator.uniform(1, self.max_pad_scale) - 1
        spare_x, spare_y = int(width * growth), int(height * growth)
        left, top = generator.randint(0, spare_x), generator.randint(0, spare_y)
        padded = geometry.copyMakeBorder(src, top, spare_y - top, left, spare_x - left, value=self.fill_value)
        frame = np.array([-left, -top, width + spare_x - left, height + spare_y - top]) / np.tile([width, height], 2)
        return padded, _within(frame, objects)

    def _cropped(self, src: Any, objects: Data, generator: random.Random) -> tuple[Any, Data]:
        whole = size_of(src)
        for sampler in generator.sample(range(self.num_crop_sampler), self.num_crop_sampler):
            for _ in range(int(self._option("max_crop_trials", sampler))):
                x, y, width, height = self._draw_crop(whole, sampler, generator)
                frame = np.array([x, y, x + width, y + height]) / np.tile(whole, 2)
                kept = self._kept(frame, objects[:, 1:5], sampler)
                if kept.any() or not len(objects):
                    return geometry.fixed_crop(src, x, y, width, height), _within(frame, objects[kept])
        return src, objects

    def _draw_crop(self, whole: Size, sampler: int, generator: random.Random) -> tuple[int, int, int, int]:
        """A box in pixels. Its area is the square of a scale, as a share of the image's."""
        scale = max(generator.uniform(*self._range("scales", sampler)), 1e-6)
        stretch = generator.uniform(*self._range("aspect_ratios", sampler)) * whole[1] / whole[0]
        stretch = math.sqrt(min(max(stretch, scale**2), scale**-2))  # so that it fits
        width, height = max(int(whole[0] * scale * stretch), 1), max(int(whole[1] * scale / stretch), 1)
        return generator.randint(0, whole[0] - width), generator.randint(0, whole[1] - height), width, height

    def _kept(self, frame: Data, boxes: Data, sampler: int) -> Data:
        """Which objects stay in a crop: none, unless at least one meets all of the sampler's bounds."""
        shared = _areas(np.hstack([np.maximum(boxes[:, :2], frame[:2]), np.minimum(boxes[:, 2:], frame[2:])]))
        own = np.maximum(_areas(boxes), 1e-12)
        measures = {
            "overlaps": shared / (own + _areas(frame) - shared),
            "sample_coverages": shared / _areas(frame),
            "object_coverages": shared / own,
        }
        is_fine = np.ones(len(boxes), bool)
        for name, measure in measures.items():
            low, high = self._range(name, sampler)
            is_fine &= (low <= measure) & (np.minimum(measure, 1) <= high)
        if not is_fine.any():
            return is_fine
        if self.crop_emit_mode == "overlap":
            return measures["object_coverages"] > self.emit_overlap_thresh
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        return ((frame[:2] <= centres) & (centres < frame[2:])).all(1)

    def _fitted(self, src: Any, size: Size, generator: random.Random) -> Any:
        width, height = size_of(src)
        ratio = min(size[0] / width, size[1] / height)
        if self.resize_mode == "shrink" and ratio >= 1:
            return src
        if self.resize_mode != "force":
            size = (max(int(width * ratio + 1e-6), 1), max(int(height * ratio + 1e-6), 1))
        method = generator.randrange(5) if self.inter_method == 10 else self.inter_method
        return geometry.imresize(src, size[0], size[1], method)
