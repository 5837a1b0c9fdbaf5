"""Augmenters: the image transformations of 1.x's iterators. Those that change colours take RGB and give floats."""

from __future__ import annotations

import json
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core import dtypes
from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.image import geometry
from autodiff.image.geometry import Size, like, size_of
from autodiff.operators.image import COMPONENT_SIZES, COMPONENTS, LUMA

__all__ = [
    "Augmenter", "BrightnessJitterAug", "CastAug", "CenterCropAug", "ColorJitterAug", "ColorNormalizeAug",
    "ContrastJitterAug", "CreateAugmenter", "ForceResizeAug", "HorizontalFlipAug", "HueJitterAug", "LightingAug",
    "RandomCropAug", "RandomGrayAug", "RandomOrderAug", "RandomSizedCropAug", "ResizeAug", "SaturationJitterAug",
    "SequentialAug", "color_normalize",
]  # fmt: skip

_TO_YIQ = np.array([LUMA, (0.596, -0.274, -0.321), (0.211, -0.523, 0.311)])
_IMAGENET_MEAN, _IMAGENET_STD = (123.68, 116.28, 103.53), (58.395, 57.12, 57.375)


def color_normalize(src: Any, mean: Any, std: Any = None) -> Any:
    """`(src - mean) / std` as floats, with one number or one for each channel; None skips a step."""
    dtype = dtypes.floating(src._data.dtype)
    level, spread = (like(np.asarray(x, dtype), src) for x in (0 if mean is None else mean, 1 if std is None else std))
    return (src.astype(dtype) - level) / spread


def described(augmenter: Any) -> str:
    """An augmenter's name and options as JSON."""
    return json.dumps([type(augmenter).__name__.lower(), augmenter._kwargs], default=lambda array: array.tolist())


class Augmenter:
    """The base class. A subclass passes its options on as keywords, and defines `__call__(src)`."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def dumps(self) -> Any:
        """Its name and options as JSON."""
        return described(self)

    def __call__(self, src: Any) -> Any:
        """The changed image."""
        return self.apply(src, geometry.new_generator())

    def apply(self, src: Any, generator: random.Random) -> Any:
        """The changed image, with `generator` as the source of any randomness."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")


class SequentialAug(Augmenter):
    """The augmenters `ts` in order."""

    def __init__(self, ts: Sequence[Any]) -> None:
        super().__init__()
        self.ts = list(ts)

    def dumps(self) -> Any:
        """Its name, and what each augmenter dumps."""
        return [type(self).__name__.lower(), [augmenter.dumps() for augmenter in self.ts]]

    def _order(self, generator: random.Random) -> list[Any]:
        return self.ts

    def apply(self, src: Any, generator: random.Random) -> Any:
        """The image after each augmenter."""
        for augmenter in self._order(generator):
            built_in = type(augmenter).__call__ is Augmenter.__call__
            src = augmenter.apply(src, generator) if built_in else augmenter(src)
        return src


class RandomOrderAug(SequentialAug):
    """The augmenters `ts` in a new order each time."""

    def _order(self, generator: random.Random) -> list[Any]:
        return generator.sample(self.ts, len(self.ts))


class _ToSize(Augmenter):
    def __init__(self, size: Any, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)
        self.size, self.interp = size, interp

    def apply(self, src: Any, generator: random.Random) -> Any:
        """The image at its new size."""
        return self._resize(src, generator.randrange(5) if self.interp == 10 else self.interp, generator)

    def _resize(self, src: Any, interp: int, generator: random.Random) -> Any:
        return geometry.fixed_crop(src, *self._box(size_of(src), generator), self.size, interp)

    def _box(self, whole: Size, generator: random.Random) -> geometry.Box:
        return 0, 0, whole[0], whole[1]


class ResizeAug(_ToSize):
    """Resizes so that the shorter side is `size`."""

    def _resize(self, src: Any, interp: int, generator: random.Random) -> Any:
        return geometry.resize_short(src, self.size, interp)


class ForceResizeAug(_ToSize):
    """Resizes to `size`, whatever the proportions."""


class CenterCropAug(_ToSize):
    """Takes the centre, of `size`."""

    def _box(self, whole: Size, generator: random.Random) -> geometry.Box:
        return geometry.place_box(whole, self.size, None)


class RandomCropAug(_ToSize):
    """Takes a random part of `size`."""

    def _box(self, whole: Size, generator: random.Random) -> geometry.Box:
        return geometry.place_box(whole, self.size, generator)


class RandomSizedCropAug(_ToSize):
    """Does what `random_size_crop` does."""

    def __init__(self, size: Size, area: Any, ratio: Sequence[float], interp: int = 2) -> None:
        super().__init__(size, interp)
        self.area, self.ratio = area, ratio
        self._kwargs = {"size": size, "area": area, "ratio": ratio, "interp": interp}

    def _box(self, whole: Size, generator: random.Random) -> geometry.Box:
        return geometry.draw_box(whole, self.size, self.area, self.ratio, generator)


class HorizontalFlipAug(Augmenter):
    """Mirrors with probability `p`."""

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def apply(self, src: Any, generator: random.Random) -> Any:
        """The image or its mirror image."""
        return like(src._read()[:, ::-1], src) if generator.random() < self.p else src


class CastAug(Augmenter):
    """Converts to the dtype `typ`."""

    def __init__(self, typ: str = "float32") -> None:
        super().__init__(type=typ)
        self.typ = typ

    def apply(self, src: Any, generator: random.Random) -> Any:
        """The converted image."""
        return src.astype(self.typ)


class ColorNormalizeAug(Augmenter):
    """Does what `color_normalize` does."""

    def __init__(self, mean: Any, std: Any) -> None:
        super().__init__(mean=mean, std=std)
        self.mean, self.std = mean, std

    def apply(self, src: Any, generator: random.Random) -> Any:
        """The normalised image."""
        return color_normalize(src, self.mean, self.std)


class _Recolouring(Augmenter):
    def apply(self, src: Any, generator: random.Random) -> Any:
        """The image in its new colours, as floats."""
        if src.shape[-1:] != (3,):
            raise ShapeError(f"{type(self).__name__}: got shape {src.shape}. Give an image with 3 channels last.")
        return like(self._recolour(src._read(), generator).astype(dtypes.floating(src._data.dtype)), src)

    def _recolour(self, pixels: Data, generator: random.Random) -> Data:
        raise NotImplementedError


class _Jitter(_Recolouring):
    """Scales each pixel's distance from something neutral by a factor within its one option of 1."""

    def _recolour(self, pixels: Data, generator: random.Random) -> Data:
        (amount,) = self._kwargs.values()
        factor = 1.0 + generator.uniform(-amount, amount)
        return pixels * factor + self._neutral(pixels) * (1 - factor)

    def _neutral(self, pixels: Data) -> Any:
        return 0


class BrightnessJitterAug(_Jitter):
    """Multiplies by a factor within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)


class ContrastJitterAug(_Jitter):
    """Scales distances from the mean grey by a factor within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)

    def _neutral(self, pixels: Data) -> Any:
        return (pixels @ LUMA).mean()


class SaturationJitterAug(_Jitter):
    """Scales each pixel's distance from its own grey by a factor within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)

    def _neutral(self, pixels: Data) -> Any:
        return (pixels @ LUMA)[..., None]


class ColorJitterAug(RandomOrderAug):
    """Jitters brightness, contrast and saturation in a random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        amounts = {BrightnessJitterAug: brightness, ContrastJitterAug: contrast, SaturationJitterAug: saturation}
        super().__init__([kind(amount) for kind, amount in amounts.items() if amount > 0])


class HueJitterAug(_Recolouring):
    """Turns colours by up to `hue` half turns either way, keeping their brightness."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)
        self.hue = hue

    def _recolour(self, pixels: Data, generator: random.Random) -> Data:
        angle = math.pi * generator.uniform(-self.hue, self.hue)
        turn = [[1, 0, 0], [0, math.cos(angle), -math.sin(angle)], [0, math.sin(angle), math.cos(angle)]]
        return pixels @ np.linalg.solve(_TO_YIQ, turn @ _TO_YIQ).T


class LightingAug(_Recolouring):
    """Adds normal noise of `alphastd` along the principal colours `eigvec`, whose sizes are `eigval`."""

    def __init__(self, alphastd: float, eigval: Any = COMPONENT_SIZES, eigvec: Any = COMPONENTS) -> None:
        super().__init__(alphastd=alphastd, eigval=eigval, eigvec=eigvec)
        self.alphastd, self.eigval, self.eigvec = alphastd, np.asarray(eigval), np.asarray(eigvec)

    def _recolour(self, pixels: Data, generator: random.Random) -> Data:
        return pixels + self.eigvec @ (self.eigval * [generator.gauss(0, self.alphastd) for _ in range(3)])


class RandomGrayAug(_Recolouring):
    """Takes the colour out with probability `p`."""

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def _recolour(self, pixels: Data, generator: random.Random) -> Data:
        return (pixels @ (0.21, 0.72, 0.07))[..., None].repeat(3, -1) if generator.random() < self.p else pixels


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """The usual augmenters for `data_shape`, (channels, height, width). A `mean` or `std` of True is ImageNet's."""
    if rand_resize and not rand_crop:
        raise ArgumentError("CreateAugmenter: rand_resize needs rand_crop=True.")
    size = (data_shape[2], data_shape[1])
    crop = (RandomCropAug if rand_crop else CenterCropAug)(size, inter_method)
    steps = [
        (resize > 0, ResizeAug(resize, inter_method)),
        (True, RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method) if rand_resize else crop),
        (rand_mirror, HorizontalFlipAug(0.5)),
    ]
    colours = colour_augmenters(mean, std, brightness, contrast, saturation, hue, pca_noise, rand_gray)
    return [augmenter for wanted, augmenter in steps if wanted] + colours


def colour_augmenters(
    mean: Any,
    std: Any,
    brightness: float,
    contrast: float,
    saturation: float,
    hue: float,
    pca_noise: float,
    rand_gray: float,
) -> list[Augmenter]:
    """The usual augmenters that follow the cropping: a cast, the changes of colour, and the normalisation."""
    mean, std = _IMAGENET_MEAN if mean is True else mean, _IMAGENET_STD if std is True else std
    steps = [
        (True, CastAug()),
        (brightness or contrast or saturation, ColorJitterAug(brightness, contrast, saturation)),
        (hue, HueJitterAug(hue)),
        (pca_noise > 0, LightingAug(pca_noise)),
        (rand_gray > 0, RandomGrayAug(rand_gray)),
        (mean is not None or std is not None, ColorNormalizeAug(mean, std)),
    ]
    return [augmenter for wanted, augmenter in steps if wanted]
