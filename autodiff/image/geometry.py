"""Resizing, cropping, padding and rotating. Sizes are (width, height), and boxes (x, y, width, height).

`interp` is 0 for nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos, 9 to choose by the sizes, or 10 for a random one.
"""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from autodiff.core.dtypes import FLOAT32, Data
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError
from autodiff.core.modes import modes
from autodiff.core.random_keys import keys
from autodiff.engine.array import NUMPY, Array
from autodiff.operators import image as operators

__all__ = [
    "center_crop", "copyMakeBorder", "fixed_crop", "imresize", "imrotate", "random_crop", "random_rotate",
    "random_size_crop", "resize_short", "scale_down",
]  # fmt: skip

Size: TypeAlias = Sequence[int]
Box: TypeAlias = tuple[int, int, int, int]

_BORDERS = ("constant", "edge", "symmetric", "wrap", "reflect")  # in the order of OpenCV's numbers


def new_generator() -> random.Random:
    """A source of Python numbers that follows `random.seed`."""
    if modes.tracer is not None:
        modes.tracer.materialize("draws a random number in Python")
    return random.Random(int(keys.draw(1)[0]))


def like(pixels: Data, src: Any) -> Any:
    """NumPy data as an array of the kind of `src`."""
    return type(src)(np.array(pixels, order="C"), src.device)


def size_of(src: Any) -> tuple[int, int]:
    """An image's width and height."""
    if not isinstance(src, Array):
        raise ArgumentTypeError(f"an image must be an array of this library, got {type(src).__name__}. Use nd.array.")
    if src.ndim != 3 or not src.size:
        raise ShapeError(f"an image has a height, a width and channels, got shape {src.shape}.")
    return src.shape[1], src.shape[0]


def _get_interp_method(interp: int, sizes: Sequence[int] = ()) -> int:
    """The filter that `interp` stands for; `sizes` are the old height and width, then the new."""
    if interp == 10:
        return new_generator().randrange(5)
    if interp == 9:
        changes = {int(np.sign(new - old)) for old, new in zip(sizes[:2], sizes[2:], strict=True)}
        return 2 if changes <= {1} else 3 if changes == {-1} else 1
    if interp not in range(5):
        raise ArgumentError(f"interp must be 0 to 4, 9 or 10, got {interp!r}.")
    return interp


def imresize(src: Any, w: int, h: int, interp: int = 1, out: Any = None) -> Any:
    """The image at a width of `w` and a height of `h`."""
    width, height = size_of(src)
    interp = 1 if interp == 5 else interp  # OpenCV's second, bit-exact bilinear filter
    resized = operators.resize(src, size=(w, h), interp=_get_interp_method(interp, (height, width, h, w)))
    resized = resized.as_np_ndarray() if src.dialect is NUMPY else resized
    return resized if out is None else resized.copyto(out)


def resize_short(src: Any, size: int, interp: int = 2) -> Any:
    """The image in its own proportions, with a shorter side of `size`."""
    width, height = size_of(src)
    return imresize(src, size * width // min(width, height), size * height // min(width, height), interp)


def scale_down(src_size: Size, size: Size) -> tuple[int, int]:
    """`size`, shrunk in its own proportions if it does not fit in `src_size`."""
    if min(size) < 1:
        raise ArgumentError(f"a width and a height must be at least 1, got {size}.")
    scale = min(1, src_size[0] / size[0], src_size[1] / size[1])
    return max(int(size[0] * scale + 1e-9), 1), max(int(size[1] * scale + 1e-9), 1)


def fixed_crop(src: Any, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2) -> Any:
    """The part of the image whose top left corner is at (`x0`, `y0`), resized to `size` if that is given.

    A box that runs over the right or the bottom edge ends there.
    """
    width, height = size_of(src)
    if not (0 <= x0 < width and 0 <= y0 < height and w > 0 and h > 0):
        raise ArgumentError(f"fixed_crop: the box {(x0, y0, w, h)} does not lie in an image of {width} by {height}.")
    w, h = min(w, width - x0), min(h, height - y0)
    part = src[y0 : y0 + h, x0 : x0 + w] if modes.recording else like(src._read()[y0 : y0 + h, x0 : x0 + w], src)
    return part if size is None or tuple(size) == (w, h) else imresize(part, size[0], size[1], interp)


def place_box(whole: Size, size: Size, generator: random.Random | None) -> Box:
    """A box of `size`, shrunk to fit, at a random place; with no generator, in the centre."""
    width, height = scale_down(whole, size)
    x, y = (generator.randint(0, room) if generator else room // 2 for room in (whole[0] - width, whole[1] - height))
    return x, y, width, height


def draw_box(whole: Size, size: Size, area: Any, ratio: Sequence[float], generator: random.Random) -> Box:
    """A box of a random area and shape; if ten draws all fail to fit, one of `size` in the centre."""
    least, most = area if isinstance(area, Sequence) else (area, 1.0)
    if min(least, most) < 0 or min(ratio) <= 0:
        raise ArgumentError(f"area and ratio must each be two positive bounds, got {area} and {ratio}.")
    for _ in range(10):
        pixels = generator.uniform(least, most) * whole[0] * whole[1]
        proportion = math.exp(generator.uniform(math.log(ratio[0]), math.log(ratio[1])))
        width, height = round(math.sqrt(pixels * proportion)), round(math.sqrt(pixels / proportion))
        if 0 < width <= whole[0] and 0 < height <= whole[1]:
            return place_box(whole, (width, height), generator)
    return place_box(whole, size, None)


def center_crop(src: Any, size: Size, interp: int = 2) -> tuple[Any, Box]:
    """The centre of the image at `size`, enlarged if the image is too small, and its box."""
    box = place_box(size_of(src), size, None)
    return fixed_crop(src, *box, size, interp), box


def random_crop(src: Any, size: Size, interp: int = 2) -> tuple[Any, Box]:
    """As `center_crop`, at a random place."""
    box = place_box(size_of(src), size, new_generator())
    return fixed_crop(src, *box, size, interp), box


def random_size_crop(src: Any, size: Size, area: Any, ratio: Sequence[float], interp: int = 2) -> tuple[Any, Box]:
    """A random part, resized, and its box. `area` bounds its share of the image, and `ratio` its width over height."""
    box = draw_box(size_of(src), size, area, ratio, new_generator())
    return fixed_crop(src, *box, size, interp), box


def copyMakeBorder(
    src: Any, top: int, bot: int, left: int, right: int, type: int = 0, value: float = 0, values: Sequence[float] = ()
) -> Any:
    """The image in a border: of `values` or `value` (`type` 0), repeated (1), mirrored (2, 4) or wrapped (3)."""
    width, height = size_of(src)
    if min(top, bot, left, right) < 0 or type not in range(len(_BORDERS)):
        raise ArgumentError(
            f"copyMakeBorder: give margins >= 0 and a type of 0 to 4, got {top, bot, left, right, type}."
        )
    pixels = np.pad(src._read(), [(top, bot), (left, right), (0, 0)], _BORDERS[type])  # type: ignore[call-overload]
    if type == 0:
        pixels[...] = [*values, *[0] * src.shape[2]][: src.shape[2]] if len(values) else value
        pixels[top : top + height, left : left + width] = src._read()
    return like(pixels, src)


def imrotate(src: Any, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> Any:
    """A float32 image of shape (channels, height, width), or a batch with one angle or one each, turned anticlockwise.

    `zoom_in` leaves no empty corner, and `zoom_out` loses none of the image.
    """
    from scipy.ndimage import map_coordinates

    angles = np.radians(np.asarray(rotation_degrees, float)).ravel()
    if zoom_in and zoom_out:
        raise ArgumentError("imrotate: give zoom_in or zoom_out, not both.")
    if src.dtype != FLOAT32:
        raise ArgumentTypeError(f"imrotate: the image holds {src._data.dtype}. Cast it to float32.")
    if src.ndim not in (3, 4) or angles.size not in (1, math.prod(src.shape[:-3])):
        raise ShapeError(f"imrotate: got {angles.size} angles for shape {src.shape}. Give CHW, or NCHW and 1 or N.")
    batch = src._read().reshape(math.prod(src.shape[:-3]), *src.shape[-3:])
    (height, width), turned = batch.shape[2:], np.empty_like(batch)
    centre = np.reshape([height - 1, width - 1], (2, 1, 1)) / 2
    for image, target, angle in zip(batch, turned, np.broadcast_to(angles, len(batch)), strict=True):
        cos, sin = math.cos(angle), math.sin(angle)
        overhang = abs(cos) + abs(sin) * max(height / width, width / height)
        turn = np.array([[cos, sin], [-sin, cos]]) * overhang ** (bool(zoom_out) - bool(zoom_in))
        sources = np.tensordot(turn, np.indices((height, width)) - centre, 1) + centre
        target[...] = [map_coordinates(channel, sources, order=1, mode="grid-constant") for channel in image]
    return like(turned.reshape(src.shape), src)


def random_rotate(src: Any, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False) -> Any:
    """`imrotate` by an angle between two limits, drawn for each image."""
    generator = new_generator()
    angles = [generator.uniform(*angle_limits) for _ in range(math.prod(src.shape[:-3]))]
    return imrotate(src, angles, zoom_in, zoom_out)
