"""What `ImageRecordIter` does to each image."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.core.dtypes import FLOAT32, UINT8, Data
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.formats.images import warp
from autodiff.image import augmenters, geometry
from autodiff.image.geometry import Size, like, size_of

_WARP_ORDERS = {0: 0, 1: 1, 2: 3, 3: 1, 4: 3}  # an area or Lanczos filter cannot follow a rotation
_UNBOUNDED = 1e10


@dataclass(frozen=True, kw_only=True)
class RecordAugmentation:
    """The options, in the order in which they apply."""

    resize: int = -1
    inter_method: int = 1
    rotate: int = -1
    max_rotate_angle: int = 0
    max_shear_ratio: float = 0
    min_random_scale: float = 1
    max_random_scale: float = 1
    min_aspect_ratio: float | None = None
    max_aspect_ratio: float = 0
    min_img_size: float = 0
    max_img_size: float = _UNBOUNDED
    fill_value: int = 255
    pad: int = 0
    rand_crop: bool = False
    min_crop_size: int = -1
    max_crop_size: int = -1
    random_resized_crop: bool = False
    min_random_area: float = 1
    max_random_area: float = 1
    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    pca_noise: float = 0
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    max_random_contrast: float = 0
    max_random_illumination: float = 0
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    scale: float = 1
    mirror: bool = False
    rand_mirror: bool = False

    def __post_init__(self) -> None:
        ranges = {"random_scale": self._scales, "aspect_ratio": self._ratios}
        if self._crops_squares:
            ranges["crop_size"] = (self.min_crop_size, self.max_crop_size)
        for name, (low, high) in ranges.items():
            if not 0 < low <= high:
                raise ArgumentError(f"min_{name} and max_{name} give {low} to {high}. Give a range above 0.")
        if self.random_resized_crop and (self._crops_squares or self._scales != (1, 1)):
            raise ArgumentError("random_resized_crop chooses the size itself. Leave crop sizes and random scales out.")

    @property
    def _scales(self) -> tuple[float, float]:
        return self.min_random_scale, self.max_random_scale

    @property
    def _ratios(self) -> tuple[float, float]:
        if not self.min_aspect_ratio:
            return 1 - self.max_aspect_ratio, 1 + self.max_aspect_ratio
        return self.min_aspect_ratio, self.max_aspect_ratio

    @property
    def _crops_squares(self) -> bool:
        return (self.min_crop_size, self.max_crop_size) != (-1, -1)

    def distorted(self, src: Any, size: Size, generator: random.Random) -> Data:
        """An image's pixels at `size`, after every step before the normalisation."""
        if self.resize > 0:
            src = augmenters.ResizeAug(self.resize, self.inter_method).apply(src, generator)
        src = self._warped(src, generator)
        if self.pad > 0:
            src = geometry.copyMakeBorder(src, self.pad, self.pad, self.pad, self.pad, value=self.fill_value)
        return self._recoloured(self._cropped(src, size, generator), generator)

    def normalized(self, pixels: Data, mean_image: Data | None, generator: random.Random) -> Data:
        """`((pixels - mean) * contrast + illumination) * scale / std`, perhaps mirrored."""
        means = np.array([self.mean_r, self.mean_g, self.mean_b], FLOAT32)[: pixels.shape[2]]
        stds = np.array([self.std_r, self.std_g, self.std_b], FLOAT32)[: pixels.shape[2]]
        pixels = pixels - (means if mean_image is None else mean_image)
        if self.max_random_contrast:
            pixels *= 1 + generator.uniform(-self.max_random_contrast, self.max_random_contrast)
        if self.max_random_illumination:
            pixels += generator.uniform(-self.max_random_illumination, self.max_random_illumination)
        pixels /= stds / self.scale
        return pixels[:, ::-1] if self.mirror or (self.rand_mirror and generator.random() < 0.5) else pixels

    def _interp(self, generator: random.Random, sizes: tuple[int, ...]) -> int:
        return (
            generator.randrange(5) if self.inter_method == 10 else geometry._get_interp_method(self.inter_method, sizes)
        )

    def _warped(self, src: Any, generator: random.Random) -> Any:
        ratios = (1, 1) if self.random_resized_crop else self._ratios
        turns = self.rotate > 0 or self.max_rotate_angle or self.max_shear_ratio
        bounded = self.min_img_size or self.max_img_size != _UNBOUNDED
        if not (turns or bounded) and self._scales == ratios == (1, 1):
            return src
        most = abs(int(self.max_rotate_angle))
        angle = math.radians(self.rotate if self.rotate > 0 else generator.randint(-most, most))
        shear = generator.uniform(-self.max_shear_ratio, self.max_shear_ratio)
        scale, ratio = generator.uniform(*self._scales), generator.uniform(*ratios)
        stretch = np.diag([1, ratio]) * 2 * scale / (1 + ratio)
        turn = [[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]]
        backwards = np.linalg.inv(stretch @ [[1, shear], [0, 1]] @ turn)

        old = np.array(size_of(src))
        new = np.maximum(np.clip(old * scale, self.min_img_size, self.max_img_size), 1)
        (width, height), to_source = map(int, new), np.column_stack([backwards, old / 2 - backwards @ new / 2])
        order = _WARP_ORDERS[self._interp(generator, (*src.shape[:2], height, width))]
        return like(warp(src._read(), to_source, (width, height), order, self.fill_value), src)

    def _cropped(self, src: Any, size: Size, generator: random.Random) -> Any:
        whole, placer = size_of(src), generator if self.rand_crop else None
        if self.random_resized_crop:
            box = geometry.draw_box(whole, size, (self.min_random_area, self.max_random_area), self._ratios, generator)
        elif not self._crops_squares:
            box = geometry.place_box(whole, size, placer)
        elif self.max_crop_size <= min(whole):
            box = geometry.place_box(whole, [generator.randint(self.min_crop_size, self.max_crop_size)] * 2, placer)
        else:
            raise ShapeError(
                f"an image of {whole} is smaller than max_crop_size={self.max_crop_size}. Give resize too."
            )
        return geometry.fixed_crop(src, *box, size, self._interp(generator, (box[3], box[2], size[1], size[0])))

    def _recoloured(self, src: Any, generator: random.Random) -> Data:
        src = augmenters.ColorJitterAug(self.brightness, self.contrast, self.saturation).apply(src, generator)
        if any(limits := (self.random_h, self.random_s, self.random_l)):
            # As in MXNet, small shifts are likelier than the extremes.
            hue, saturation, lightness = [x * (generator.uniform(-1, 1) + generator.uniform(-4, 4)) / 5 for x in limits]
            src = like(shift_hsl(src._read().clip(0, 255), hue / 180, saturation / 255, lightness / 255), src)
        if self.pca_noise > 0:
            src = augmenters.LightingAug(self.pca_noise).apply(src, generator)
        return src._read() if src.dtype == UINT8 else src._read().clip(0, 255)


def shift_hsl(pixels: Data, hue: float, saturation: float, lightness: float) -> Data:
    """RGB pixels from 0 to 255, after adding turns to their hue, and shares of the whole range to the other two."""
    if pixels.shape[-1] != 3:
        raise ShapeError(f"random_h, random_s and random_l need 3 channels, got shape {pixels.shape}.")
    red, green, blue = np.moveaxis(pixels, -1, 0).astype(FLOAT32, order="C") / 255
    high, low = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    chroma, level = high - low, (high + low) / 2
    divisor = np.maximum(chroma, 1e-9)
    sixths = np.select(
        [high == red, high == green],
        [(green - blue) / divisor, (blue - red) / divisor + 2],
        (red - green) / divisor + 4,
    )
    fullness = np.clip(chroma / np.maximum(1 - abs(2 * level - 1), 1e-9) + saturation, 0, 1)
    level = np.clip(level + lightness, 0, 1)
    reach = fullness * np.minimum(level, 1 - level)
    phases = [(start + 2 * sixths + 12 * hue) % 12 for start in (0, 8, 4)]
    return np.stack([255 * (level - reach * np.clip(np.minimum(x - 3, 9 - x), -1, 1)) for x in phases], -1)
