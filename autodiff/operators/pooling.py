"""Pooling over sliding windows and over whole images."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT64, Shape, float_info, floating, is_float
from autodiff.core.errors import ArgumentError
from autodiff.core.formulas import is_free, is_long
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.operators.windows import Layout, channels_first, in_layout, require_images, window_moves
from autodiff.primitives import Value

__all__ = ["Pooling", "Pooling_v1"]

Convention: TypeAlias = Literal["valid", "full", "same"]


def _fitted(move: P.Window, length: int, convention: Convention) -> P.Window:
    """`move` with the padding at the far end that gives the convention's number of positions."""
    count = move.count(length) if convention == "valid" else -(-length // move.stride)
    if convention == "full":
        count = move._replace(after=move.after + move.stride - 1).count(length)
    if is_free(length) and convention != "same":  # the same count, whatever is left over
        after = move.after + (move.stride - 1) * (convention == "full")
    else:
        after = max((count - 1) * move.stride + move.size - move.before - length, move.after)
    # A lone window overlaps no other, and its gradient is cheaper if the stride says so.
    return move._replace(after=after, stride=move.stride if is_long(count) else max(move.stride, move.size))


def pooling_moves(
    space: Shape, kernel: Shape, stride: Shape, pad: Shape, whole: bool, rule: Convention
) -> list[P.Window]:
    """How the window moves along each axis of `space`, or covers it if `whole`."""
    if whole:
        return [P.Window(length, length) for length in space]
    if rule == "same" and any(pad):
        raise ArgumentError(f"the 'same' convention chooses the padding itself, but pad is {pad}. Leave pad out.")
    return [_fitted(move, length, rule) for move, length in zip(window_moves(kernel, stride, pad), space, strict=True)]


def _covered(length: int, move: P.Window, with_padding: bool, position: Value) -> Value:
    """How many elements of an axis the window covers at each position."""
    margin = move.before if with_padding else 0
    start = position * move.stride - move.before
    return P.maximum(P.minimum(start + move.size, length + margin) - P.maximum(start, -margin), 0)


def _is_always_inside(length: int, move: P.Window, with_padding: bool) -> bool:
    margin = move.before if with_padding else 0
    return move.before <= margin and (move.count(length) - 1) * move.stride - move.before + move.size <= length + margin


def _largest(images: Value, moves: Sequence[P.Window]) -> Value:
    largest = P.max_pool(images, moves)
    for length, move in zip(images.shape[2:], moves, strict=True) if is_float(images.dtype) else ():
        last = (move.count(length) - 1) * move.stride - move.before
        if move.before >= move.size or last >= length or not length:
            return P.maximum(largest, float(float_info(images.dtype).min))  # a window of padding alone stays finite
    return largest


def _average(images: Value, moves: Sequence[P.Window], with_padding: bool) -> Value:
    total = P.sum_pool(P.widened(images), moves)
    axes = list(zip(images.shape[2:], moves, strict=True))
    if all(_is_always_inside(*axis, with_padding) for axis in axes):
        return total * (1 / math.prod(move.size for move in moves))
    counts = [_covered(*axis, with_padding, P.positions(total.shape, at)) for at, axis in enumerate(axes, 2)]
    return total * P.cast(1 / P.cast(P.maximum(functools.reduce(P.multiply, counts), 1), FLOAT64), total.dtype)


def _power_mean(images: Value, moves: Sequence[P.Window], power: int | None) -> Value:
    if power is None or power < 1:
        raise ArgumentError(f"'lp' pooling needs a p_value of 1 or more, got {power}.")
    total = P.sum_pool(P.power(P.widened(images), power), moves)
    flat = P.equal(total, 0)  # where the root has no slope
    return total if power == 1 else P.sign(total) * P.power(P.absolute(P.where(flat, 1, total)), 1 / power)


@operator("Pooling", LEGACY, heavy=True)
def Pooling(
    data: Value,
    kernel: Ints = (),
    pool_type: Literal["max", "avg", "sum", "lp"] = "max",
    global_pool: bool = False,
    cudnn_off: bool = False,
    pooling_convention: Convention = "valid",
    stride: Ints = (),
    pad: Ints = (),
    p_value: int | None = None,
    count_include_pad: bool | None = None,
    layout: Layout | None = None,
) -> Value:
    """The maximum, average or sum of each window, or the `p_value`-th root of its sum of such powers.

    "valid" drops a last window that would pass the edge, "full" keeps it, and "same" gives
    `ceil(size / stride)` windows. An average counts the padding unless `count_include_pad` is False.
    """
    require_images(data.shape, data.ndim - 2 if global_pool else len(kernel), layout)
    images = channels_first(data, layout)
    moves = pooling_moves(images.shape[2:], kernel, stride, pad, global_pool, pooling_convention)
    if pool_type == "max":
        pooled = _largest(images, moves)
    elif pool_type == "sum":
        pooled = P.sum_pool(images, moves)
    elif pool_type == "avg":
        pooled = P.cast(_average(images, moves, count_include_pad is not False), floating(data.dtype))
    else:
        pooled = P.cast(_power_mean(images, moves, p_value), floating(data.dtype))
    return in_layout(pooled, layout)


@operator("Pooling_v1", LEGACY, heavy=True)
def Pooling_v1(
    data: Value,
    kernel: Ints = (),
    pool_type: Literal["max", "avg", "sum"] = "max",
    global_pool: bool = False,
    pooling_convention: Literal["valid", "full"] = "valid",
    stride: Ints = (),
    pad: Ints = (),
) -> Value:
    """The first form of `Pooling`: padding counts as zeros in a maximum, and an average divides by the whole kernel."""
    require_images(data.shape, data.ndim - 2 if global_pool else len(kernel))
    moves = pooling_moves(data.shape[2:], kernel, stride, pad, global_pool, pooling_convention)
    if pool_type == "max":
        bordered = P.pad(data, [(0, 0), (0, 0), *[(move.before, move.before) for move in moves]])
        return _largest(bordered, [move._replace(before=0, after=move.after - move.before) for move in moves])
    if pool_type == "sum":
        return P.sum_pool(data, moves)
    return P.cast(P.sum_pool(P.widened(data), moves) / math.prod(move.size for move in moves), floating(data.dtype))
