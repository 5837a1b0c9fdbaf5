"""Blocks that transform one image of shape (height, width, channels). Randomness follows `random.seed`.

Sizes are (width, height), or one number for both. `interpolation` is as in `image.imresize`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff import image
from autodiff.core.errors import ArgumentError
from autodiff.gluon.block import Block, HybridBlock
from autodiff.gluon.dialects import of_kind
from autodiff.gluon.nn.containers import HybridSequential, Sequential
from autodiff.image.geometry import new_generator, place_box

__all__ = [
    "Cast", "CenterCrop", "Compose", "CropResize", "HybridCompose", "HybridRandomApply", "Normalize", "RandomApply",
    "RandomBrightness", "RandomColorJitter", "RandomContrast", "RandomCrop", "RandomFlipLeftRight",
    "RandomFlipTopBottom", "RandomGray", "RandomHue", "RandomLighting", "RandomResizedCrop", "RandomRotation",
    "RandomSaturation", "Resize", "Rotate", "ToTensor",
]  # fmt: skip

Sides = int | Sequence[int]


def _numbers(given: Any) -> tuple[Any, ...]:
    return tuple(np.ravel(np.asarray(given)).tolist())


def _sides(size: Sides) -> dict[str, int]:
    sides = _numbers(size)
    if len(sides) not in (1, 2):
        raise ArgumentError(f"a size is one number or (width, height), got {size}.")
    return {"width": sides[0], "height": sides[-1]}


def _chance(p: float) -> float:
    return min(max(p, 0), 1)


class Compose(Sequential):
    """Applies `transforms` in order."""

    def __init__(self, transforms: Sequence[Block]) -> None:
        super().__init__()
        self.add(*transforms)


class HybridCompose(HybridSequential):
    """`Compose`, which `hybridize` compiles as one."""

    def __init__(self, transforms: Sequence[HybridBlock]) -> None:
        super().__init__()
        self.add(*transforms)


class _Transform(HybridBlock):
    """Changes its first input, and passes any others on."""

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        """The transformed image, and any other inputs as they are."""
        result = of_kind(self._transform(F, x.as_nd_ndarray()), x)
        return (result, *args) if args else result

    def _transform(self, F: Any, x: Any) -> Any:
        raise NotImplementedError


class _Operator(_Transform):
    """One operator of `nd.image`."""

    def __init__(self, operator: str, **attrs: Any) -> None:
        super().__init__()
        self._operator, self._attrs = operator, attrs

    def _transform(self, F: Any, x: Any) -> Any:
        return getattr(F.image, self._operator)(x, **self._attrs)


class Cast(_Transform):
    """Converts to `dtype`."""

    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def _transform(self, F: Any, x: Any) -> Any:
        return F.cast(x, dtype=self._dtype)


class ToTensor(_Operator):
    """Gives float32 from 0 to 1, of shape (channels, height, width). It takes batches too."""

    def __init__(self) -> None:
        super().__init__("to_tensor")


class Normalize(_Operator):
    """`(x - mean) / std` for what `ToTensor` gives, with one number or one for each channel."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        super().__init__("normalize", mean=_numbers(mean), std=_numbers(std))


class Resize(_Operator):
    """Resizes to `size`; with `keep_ratio`, one number is the shorter side."""

    def __init__(self, size: Sides, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__("resize", size=_numbers(size), keep_ratio=keep_ratio, interp=interpolation)


class CropResize(_Operator):
    """Takes the part whose top left corner is at (`x`, `y`), and resizes it if there is a `size`."""

    def __init__(
        self, x: int, y: int, width: int, height: int, size: Sides | None = None, interpolation: int | None = None
    ) -> None:
        super().__init__("crop", x=x, y=y, width=width, height=height)
        self._size, self._interpolation = size and _numbers(size), 1 if interpolation is None else interpolation

    def _transform(self, F: Any, x: Any) -> Any:
        part = super()._transform(F, x)
        return F.image.resize(part, size=self._size, interp=self._interpolation) if self._size else part


class CenterCrop(HybridBlock):
    """Takes the centre, enlarged if the image is too small."""

    def __init__(self, size: Sides, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._interpolation = tuple(_sides(size).values()), interpolation

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        """The centre of an image or of a batch, and any other inputs as they are."""
        box = place_box(x.shape[-2:-4:-1], self._size, None)
        part = F.image.crop(x.as_nd_ndarray(), *box)
        if box[2:] != self._size:
            part = F.image.resize(part, size=self._size, interp=self._interpolation)
        return (of_kind(part, x), *args) if args else of_kind(part, x)


class RandomCrop(_Operator):
    """Takes a random part, after adding `pad` pixels of `pad_value` on each side: one number, or four.

    Four are the rows above and below, then the columns to the left and right.
    """

    def __init__(self, size: Sides, pad: Sides | None = None, pad_value: float = 0, interpolation: int = 1) -> None:
        super().__init__("random_crop", **_sides(size), interp=interpolation)
        margins = _numbers(pad or 0)
        if len(margins) not in (1, 4):
            raise ArgumentError(f"RandomCrop: pad is one number or four, got {pad}.")
        self._margins, self._pad_value = margins * (4 // len(margins)), pad_value

    def _transform(self, F: Any, x: Any) -> Any:
        if any(self._margins):
            widths = (self._margins[:2], self._margins[2:], (0, 0))
            x = F.np.pad(x.as_np_ndarray(), widths, constant_values=self._pad_value).as_nd_ndarray()
        return super()._transform(F, x)


class RandomResizedCrop(_Operator):
    """Takes a random part and resizes it. `scale` bounds its share of the area, and `ratio` its width over height."""

    def __init__(
        self, size: Sides, scale: Any = (0.08, 1.0), ratio: Sequence[float] = (3 / 4, 4 / 3), interpolation: int = 1
    ) -> None:
        area = (*_numbers(scale), 1.0)[:2]
        super().__init__("random_resized_crop", **_sides(size), area=area, ratio=tuple(ratio), interp=interpolation)


class RandomFlipLeftRight(_Operator):
    """Mirrors with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__("random_flip_left_right", p=_chance(p))


class RandomFlipTopBottom(_Operator):
    """Turns upside down with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__("random_flip_top_bottom", p=_chance(p))


def _around_one(amount: float) -> dict[str, float]:
    return {"min_factor": max(0, 1 - amount), "max_factor": 1 + amount}


class RandomBrightness(_Operator):
    """Multiplies by a factor within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__("random_brightness", **_around_one(brightness))


class RandomContrast(_Operator):
    """Scales the contrast by a factor within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__("random_contrast", **_around_one(contrast))


class RandomSaturation(_Operator):
    """Scales the saturation by a factor within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__("random_saturation", **_around_one(saturation))


class RandomHue(_Operator):
    """Moves colours up to `hue` turns either way round the colour wheel."""

    def __init__(self, hue: float) -> None:
        super().__init__("random_hue", **_around_one(hue))


class RandomColorJitter(_Operator):
    """Changes brightness, contrast, saturation and hue, each by up to its amount, in a random order."""

    def __init__(self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0) -> None:
        amounts = {"brightness": brightness, "contrast": contrast, "saturation": saturation, "hue": hue}
        super().__init__("random_color_jitter", **amounts)


class RandomLighting(_Operator):
    """Adds noise of standard deviation `alpha` along the principal components of natural colours."""

    def __init__(self, alpha: float) -> None:
        super().__init__("random_lighting", alpha_std=alpha)


def _either(F: Any, p: float, changed: Any, unchanged: Any) -> Any:
    chosen = F.np.random.uniform(0, 1, ()) < p
    return F.np.where(chosen, changed.as_np_ndarray(), unchanged.as_np_ndarray())


class RandomGray(_Transform):
    """Takes the colour out with probability `p`. The result is float32."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = _chance(p)

    def _transform(self, F: Any, x: Any) -> Any:
        x = F.cast(x, dtype="float32")
        return _either(F, self.p, F.image.random_saturation(x, min_factor=0, max_factor=0), x)


class HybridRandomApply(_Transform):
    """`RandomApply` that can be compiled, for `transforms` that keep the shape. It computes them either way."""

    def __init__(self, transforms: HybridBlock | Sequence[HybridBlock], p: float = 0.5) -> None:
        super().__init__()
        self.transforms = transforms if isinstance(transforms, Block) else HybridCompose(transforms)
        self.p = _chance(p)

    def _transform(self, F: Any, x: Any) -> Any:
        return _either(F, self.p, self.transforms(x), x)


class RandomApply(Block):
    """Applies `transforms`, a block or a list of them, with probability `p`."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__()
        self.transforms, self.p = transforms if callable(transforms) else Compose(transforms), _chance(p)

    def forward(self, x: Any, *args: Any) -> Any:
        """The image, transformed or not, and any other inputs as they are."""
        result = self.transforms(x) if new_generator().random() < self.p else x
        return (result, *args) if args else result


class Rotate(RandomApply):
    """Does what `image.imrotate` does, to what `ToTensor` gives."""

    def __init__(self, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> None:
        super().__init__(
            functools.partial(image.imrotate, rotation_degrees=rotation_degrees, zoom_in=zoom_in, zoom_out=zoom_out), 1
        )


class RandomRotation(RandomApply):
    """With probability `rotate_with_proba`, does what `image.random_rotate` does, to what `ToTensor` gives."""

    def __init__(
        self, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False, rotate_with_proba: float = 1
    ) -> None:
        if len(angle_limits) != 2 or angle_limits[0] > angle_limits[1]:
            raise ArgumentError(f"RandomRotation: angle_limits is a lower and an upper limit, got {angle_limits}.")
        rotate = functools.partial(image.random_rotate, angle_limits=angle_limits, zoom_in=zoom_in, zoom_out=zoom_out)
        super().__init__(rotate, rotate_with_proba)
