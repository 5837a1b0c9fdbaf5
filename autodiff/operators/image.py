"""`nd.image`: operators on images of shape (height, width, channels), and where they say so, on batches of them.

Pixels run from 0 to 255. Results keep the input's dtype, and integers saturate.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT32, FLOAT64, Shape, is_float, limits
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Floats, Ints
from autodiff.engine.operator import Operator, operator
from autodiff.engine.signature import Key
from autodiff.primitives import Value
from autodiff.primitives.composites import composite
from autodiff.primitives.distributions import NON_NEGATIVE, POSITIVE, PROBABILITY
from autodiff.primitives.resampling import Filter, resample

__all__ = [
    "adjust_lighting", "crop", "flip_left_right", "flip_top_bottom", "normalize", "random_brightness",
    "random_color_jitter", "random_contrast", "random_crop", "random_flip_left_right", "random_flip_top_bottom",
    "random_hue", "random_lighting", "random_resized_crop", "random_saturation", "resize", "to_tensor",
]  # fmt: skip

Interp: TypeAlias = Literal[0, 1, 2, 3, 4]  # nearest, linear, cubic, area, Lanczos

_HEIGHT, _WIDTH = -3, -2
LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601
# The principal components of ImageNet's colours, as columns, and their sizes (Krizhevsky et al., 2012).
COMPONENTS = ((-0.5675, 0.7192, 0.4009), (-0.5808, -0.0045, -0.8140), (-0.5836, -0.6948, 0.4203))
COMPONENT_SIZES = (55.46, 4.794, 1.148)


def _image_operator(body: Any) -> Operator:
    return operator(f"_image_{body.__name__}", LEGACY)(body)


def _images(data: Value, layout: str = "height, width, channels") -> Value:
    if data.ndim not in (3, 4):
        raise ShapeError(f"got shape {data.shape}. Give an image of shape ({layout}), or a batch of them.")
    return data


def _one_image(data: Value, channels: Shape = ()) -> Value:
    if data.ndim != 3 or (channels and data.shape[-1] not in channels):
        expected = " or ".join(map(str, channels)) or "channels"
        raise ShapeError(f"got shape {data.shape}. Give one image of shape (height, width, {expected}).")
    return data


def _pixels(result: Value, like: Value, rounded: bool = False) -> Value:
    """`result` in the dtype of `like`. As in MXNet, colour changes truncate and resizing rounds."""
    if not is_float(like.dtype) and result.dtype != like.dtype:
        result = P.clip(P.rint(result) if rounded else result, *limits(like.dtype))
    return P.cast(result, like.dtype)


def _between(key: Value, low: float, high: float, shape: Shape = ()) -> Value:
    return low + (high - low) * P.random_uniform(key, shape, FLOAT64)


def _pair(name: str, bounds: tuple[float, ...]) -> tuple[float, float]:
    if len(bounds) != 2 or not bounds[0] <= bounds[1]:
        raise ArgumentError(f"{name} is {bounds}. Give a lower bound and an upper one.")
    return bounds[0], bounds[1]


@_image_operator
def to_tensor(data: Value) -> Value:
    """An image or a batch as float32 from 0 to 1, with the channels before the height and width."""
    return P.cast(P.moveaxis(_images(data), -1, -3), FLOAT32) / 255


@_image_operator
def normalize(data: Value, mean: Floats = (0.0,), std: Floats = (1.0,)) -> Value:
    """`(data - mean) / std` for what `to_tensor` gives, with one number for all channels or one for each."""
    x = P.as_float(_images(data, "channels, height, width"))
    if {len(mean), len(std)} - {1, x.shape[-3]}:
        raise ShapeError(f"mean {mean} and std {std} do not fit shape {x.shape}. Give 1 or {x.shape[-3]} of each.")
    level, spread = (P.along(P.constant(numbers, x.dtype), -3, x.ndim) for numbers in (mean, std))
    return (x - level) / spread


def _resized(data: Value, box: Value, width: int, height: int, interp: int) -> Value:
    """The part of `data` in `box`, which holds its left, top, width and height, at a new size."""
    if min(width, height, *data.shape[_HEIGHT:-1]) < 1:
        raise ShapeError(f"cannot resize shape {data.shape} to {width} by {height}. Sizes must be at least 1.")
    return resample(data, box, width=width, height=height, kind=Filter(interp))


@_image_operator
def resize(data: Value, size: Ints, keep_ratio: bool = False, interp: Interp = 1) -> Value:
    """An image or a batch at `size`: (width, height), or one number, which with `keep_ratio` is the shorter side."""
    height, width = _images(data).shape[_HEIGHT:-1]
    if len(size) not in (1, 2):
        raise ArgumentError(f"size is {size}. Give one number, or (width, height).")
    if len(size) == 1 and keep_ratio and height * width:
        size = tuple(side * size[0] // min(width, height) for side in (width, height))
    return _resized(data, P.constant((0, 0, width, height), FLOAT64), size[0], size[-1], interp)


@_image_operator
def crop(data: Value, x: int, y: int, width: int, height: int) -> Value:
    """The part of an image or a batch whose top left corner is in column `x` and row `y`."""
    rows, columns = _images(data).shape[_HEIGHT:-1]
    if not (0 <= x < x + width <= columns and 0 <= y < y + height <= rows):
        raise ArgumentError(f"{width} by {height} pixels at ({x}, {y}) do not lie in an image of {columns} by {rows}.")
    return P.sliced(data, {_HEIGHT: slice(y, y + height), _WIDTH: slice(x, x + width)})


def _placed(whole: Value, sides: Value, shares: Value) -> Value:
    """A box with these `sides`, and these `shares` of the spare room to its left and above it."""
    room = whole - sides
    return P.concatenate([P.minimum(P.floor((room + 1) * shares), room), sides], 0)


# Photographs come in many sizes, so the drawing of a box takes sizes as values, and one Program serves them all.
@composite
def _moved_box(key: Value, whole: Value, sides: Value, ranges: tuple[tuple[float, float], ...]) -> Value:
    shares = [_between(P.derive_key(key, stream), *bounds) for stream, bounds in enumerate(ranges)]
    return _placed(whole, sides, P.stack(shares, 0))


@composite
def _drawn_box(
    key: Value, whole: Value, fallback: Value, area: tuple[float, float], logs: tuple[float, float], trials: int
) -> Value:
    keys = [P.derive_key(key, stream) for stream in range(4)]
    pixels = _between(keys[0], *area, (trials,)) * (P.slice_axis(whole, 0, 0, 1) * P.slice_axis(whole, 0, 1, 2))
    proportions = P.exp(_between(keys[1], *logs, (trials,)))
    sides = P.rint(P.sqrt(P.stack([pixels * proportions, pixels / proportions], 1)))
    fits = ~P.reduce_any((sides < 1) | (sides > whole), 1)
    shares = P.stack([_between(keys[2], 0, 1), _between(keys[3], 0, 1)], 0)
    found = P.reduce_any(fits)
    return _placed(whole, P.where(found, P.take(sides, P.argmax(fits), 0), fallback), P.where(found, shares, 0.5))


def _sides(*pairs: Shape) -> list[Value]:
    return [P.constant(pair, FLOAT64) for pair in pairs]


def _shrunk_to_fit(data: Value, width: int, height: int) -> tuple[int, int]:
    rows, columns = _images(data).shape[_HEIGHT:-1]
    scale = min(1, columns / POSITIVE.checked("width", width), rows / POSITIVE.checked("height", height))
    return max(int(width * scale + 1e-9), 1), max(int(height * scale + 1e-9), 1)


@_image_operator
def random_crop(
    data: Value,
    xrange: Floats = (0.0, 1.0),
    yrange: Floats = (0.0, 1.0),
    *,
    width: int,
    height: int,
    interp: Interp = 1,
    key: Key,
) -> Value:
    """A random part of an image, or the same part of a batch. The ranges bound its position, as shares of the room.

    An image that is too small gives its largest part of the same proportions, enlarged.
    """
    named = {"xrange": xrange, "yrange": yrange}
    ranges = tuple(tuple(PROBABILITY.checked(name, end) for end in _pair(name, x)) for name, x in named.items())
    size = _shrunk_to_fit(data, width, height)
    box = _moved_box(key, *_sides((data.shape[_WIDTH], data.shape[_HEIGHT]), size), ranges=ranges)
    return _resized(data, box, width, height, 0 if size == (width, height) else interp)


@_image_operator
def random_resized_crop(
    data: Value,
    *,
    width: int,
    height: int,
    area: Floats = (0.08, 1.0),
    ratio: Floats = (3 / 4, 4 / 3),
    interp: Interp = 1,
    max_trial: int = 10,
    key: Key,
) -> Value:
    """A part of an image or a batch, of a random share of its `area` and `ratio` of width to height, resized.

    If none of `max_trial` draws fits in the image, its centre is taken.
    """
    fallback, trials = _shrunk_to_fit(data, width, height), POSITIVE.checked("max_trial", max_trial)
    logs = tuple(math.log(POSITIVE.checked("ratio", end)) for end in _pair("ratio", ratio))
    sides = _sides((data.shape[_WIDTH], data.shape[_HEIGHT]), fallback)
    box = _drawn_box(key, *sides, area=_pair("area", area), logs=logs, trials=trials)
    return _resized(data, box, width, height, interp)


@_image_operator
def flip_left_right(data: Value) -> Value:
    """An image or a batch, mirrored."""
    return P.flip(_images(data), _WIDTH)


@_image_operator
def flip_top_bottom(data: Value) -> Value:
    """An image or a batch, upside down."""
    return P.flip(_images(data), _HEIGHT)


def _maybe_flipped(data: Value, axis: int, p: float, key: Value) -> Value:
    return P.where(_between(key, 0, 1) < PROBABILITY.checked("p", p), P.flip(_one_image(data), axis), data)


@_image_operator
def random_flip_left_right(data: Value, p: float = 0.5, *, key: Key) -> Value:
    """An image, mirrored with probability `p`."""
    return _maybe_flipped(data, _WIDTH, p, key)


@_image_operator
def random_flip_top_bottom(data: Value, p: float = 0.5, *, key: Key) -> Value:
    """An image, upside down with probability `p`."""
    return _maybe_flipped(data, _HEIGHT, p, key)


def _grey(x: Value) -> Value:
    return x if x.shape[-1] == 1 else P.matmul(x, P.constant(np.array(LUMA)[:, None], x.dtype))


def _brightness(x: Value, factor: Value) -> Value:
    return x * factor


def _contrast(x: Value, factor: Value) -> Value:
    return x * factor + P.reduce_mean(_grey(x)) * (1 - factor)


def _saturation(x: Value, factor: Value) -> Value:
    return x if x.shape[-1] == 1 else x * factor + _grey(x) * (1 - factor)


def _hue(x: Value, turns: Value) -> Value:
    """Colours moved round the colour wheel, keeping their largest and smallest channel."""
    if x.shape[-1] == 1:
        return x
    red, green, blue = P.split(x, 3, -1)
    top = P.maximum(P.maximum(red, green), blue)
    chroma = top - P.minimum(P.minimum(red, green), blue)
    rest = P.where(P.equal(top, green), blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = P.where(P.equal(top, red), green - blue, rest) / P.where(chroma > 0, chroma, 1)
    phase = sixths + (6 * turns + P.constant((5, 3, 1), x.dtype))
    phase = phase - 6 * P.floor(phase / 6)
    return top - chroma * P.clip(P.minimum(phase, 4 - phase), 0, 1)


def _adjusted(data: Value, change: Callable[[Value, Value], Value], amount: Value) -> Value:
    x = P.widened(_one_image(data, (1, 3)))
    return _pixels(change(x, P.cast(amount, x.dtype)), data, rounded=change is _hue)


def _factor(key: Value, min_factor: float, max_factor: float) -> Value:
    return _between(key, *_pair("(min_factor, max_factor)", (min_factor, max_factor)))


@_image_operator
def random_brightness(data: Value, min_factor: float, max_factor: float, *, key: Key) -> Value:
    """An image times a random factor."""
    return _adjusted(data, _brightness, _factor(key, min_factor, max_factor))


@_image_operator
def random_contrast(data: Value, min_factor: float, max_factor: float, *, key: Key) -> Value:
    """An image whose distances from its mean grey are scaled by a random factor."""
    return _adjusted(data, _contrast, _factor(key, min_factor, max_factor))


@_image_operator
def random_saturation(data: Value, min_factor: float, max_factor: float, *, key: Key) -> Value:
    """An image in which each pixel's distance from its own grey is scaled by a random factor."""
    return _adjusted(data, _saturation, _factor(key, min_factor, max_factor))


@_image_operator
def random_hue(data: Value, min_factor: float, max_factor: float, *, key: Key) -> Value:
    """An image whose colours move a random number of turns round the colour wheel."""
    return _adjusted(data, _hue, _factor(key, min_factor, max_factor))


@_image_operator
def random_color_jitter(
    data: Value, brightness: float, contrast: float, saturation: float, hue: float, *, key: Key
) -> Value:
    """An image after the four changes in a random order, each of up to the given amount either way."""
    amounts = {"brightness": brightness, "contrast": contrast, "saturation": saturation, "hue": hue}
    x = P.widened(_one_image(data, (1, 3)))
    *shifts, turns = [
        P.cast(_between(P.derive_key(key, stream), -1, 1) * NON_NEGATIVE.checked(name, amount), x.dtype)
        for stream, (name, amount) in enumerate(amounts.items())
    ]
    *times, hue_time = P.split(_between(key, 0, 1, (4,)), 4, 0)
    # The other three commute, so the order matters only in which of them come before the hue.
    blends = list(zip((_brightness, _contrast, _saturation), shifts, times, amounts.values(), strict=False))
    for change, shift, time, amount in blends if hue else ():
        x = change(x, 1 + P.where(time < hue_time, shift, 0)) if amount else x
    x = _hue(x, turns) if hue else x
    for change, shift, time, amount in blends:
        x = change(x, 1 + (P.where(time < hue_time, 0, shift) if hue else shift)) if amount else x
    return _pixels(x, data, rounded=True)


def _lighting(x: Value, alpha: Value) -> Value:
    shifts = P.constant(np.multiply(COMPONENTS, COMPONENT_SIZES), x.dtype)
    return x if x.shape[-1] == 1 else x + P.matmul(shifts, alpha)


@_image_operator
def adjust_lighting(data: Value, alpha: Floats) -> Value:
    """An image moved by `alpha` along the three principal components of natural colours."""
    if len(alpha) != 3:
        raise ArgumentError(f"alpha is {alpha}. Give three numbers.")
    return _adjusted(data, _lighting, P.constant(alpha))


@_image_operator
def random_lighting(data: Value, alpha_std: float = 0.05, *, key: Key) -> Value:
    """`adjust_lighting` by normal amounts with this standard deviation."""
    return _adjusted(
        data, _lighting, NON_NEGATIVE.checked("alpha_std", alpha_std) * P.random_normal(key, (3,), FLOAT64)
    )
