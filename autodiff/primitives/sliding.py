"""Sliding windows as a view, and the pooling that is built on it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from autodiff.core.dtypes import INT32, Data, Shape, is_half, limits
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.ir.sources import iota
from autodiff.ir.value import Kind, Primitive, Spec, Term, Value
from autodiff.primitives.arithmetic import equal, isnan
from autodiff.primitives.checks import stop_gradient, with_gradient
from autodiff.primitives.promotion import cast, where, widened
from autodiff.primitives.reductions import reduce_max, reduce_min, reduce_sum
from autodiff.primitives.views import Region, expand_dims, full, pad, place, region, reshape, sliced, spans_of


class Window(NamedTuple):
    """How a window moves along one axis."""

    size: int
    stride: int = 1
    before: int = 0  # padding; negative crops
    after: int = 0
    dilation: int = 1

    @property
    def reach(self) -> int:
        """The distance from its first element to just past its last."""
        return (self.size - 1) * self.dilation + 1

    def count(self, length: int) -> int:
        """How many positions it takes on an axis of `length`."""
        if min(self.size, self.stride, self.dilation) < 1:
            raise ArgumentError(
                f"kernel size {self.size}, stride {self.stride} and dilation {self.dilation} must all be positive."
            )
        room = self.before + length + self.after
        if room < self.reach:
            raise ShapeError(
                f"a window that spans {self.reach} does not fit an axis of size {length}, or {room} with padding. "
                "Use a smaller kernel, more padding or a larger input."
            )
        return (room - self.reach) // self.stride + 1

    def unpadded(self) -> Window:
        """The same window over an input that is padded already."""
        return self._replace(before=0, after=0)


def _shape(shape: Shape, moves: tuple[Window, ...]) -> Shape:
    lead = len(shape) - len(moves)
    counts = [move.count(length) for move, length in zip(moves, shape[lead:], strict=True)]
    return (*shape[:lead], *counts, *[move.size for move in moves])


def _restride(shape: Shape, strides: Shape, moves: tuple[Window, ...]) -> tuple[int, Shape]:
    lead = len(shape) - len(moves)
    pairs = list(zip(moves, strides[lead:], strict=True))
    return 0, (
        *strides[:lead],
        *[move.stride * step for move, step in pairs],
        *[m.dilation * step for m, step in pairs],
    )


def _evaluate(x: Data, moves: tuple[Window, ...]) -> Data:
    return np.lib.stride_tricks.as_strided(x, _shape(x.shape, moves), _restride(x.shape, x.strides, moves)[1])


def overlap_add(patches: Value, shape: Shape, moves: tuple[Window, ...]) -> Value:
    """The transpose of `windows`, for unpadded moves: each patch is added to the place it covers."""
    zeros, rank = full(shape, 0, patches.dtype), len(moves)
    if all(move.stride >= move.reach for move in moves):
        return place(zeros, [(patches, Region(WINDOWS, (("moves", moves),)))])
    if is_half(patches.dtype):
        return cast(overlap_add(widened(patches), shape, moves), patches.dtype)
    counts, parts = patches.shape[-2 * rank : -rank], []
    for tap in itertools.product(*[range(move.size) for move in moves]):
        part = sliced(patches, {axis - rank: slice(at, at + 1) for axis, at in enumerate(tap)})
        covered = {
            axis - rank: slice(at * move.dilation, at * move.dilation + (count - 1) * move.stride + 1, move.stride)
            for axis, (at, move, count) in enumerate(zip(tap, moves, counts, strict=True))
        }
        parts.append((reshape(part, patches.shape[:-rank]), region(spans_of(shape, covered))))
    return place(zeros, parts, accumulate=True)


WINDOWS = Primitive(
    "windows",
    Kind.VIEW,
    _evaluate,
    infer=lambda x, moves: Spec(_shape(x.shape, moves), x.dtype),
    vjp=lambda grad, out, x, moves: [overlap_add(grad, x.shape, moves)],
    kernel=_restride,
)


def padded(x: Value, moves: Sequence[Window], fill: Term = 0) -> Value:
    """`x` with the padding that `moves` ask for on its last axes."""
    _shape(x.shape, tuple(moves))
    return pad(x, [(0, 0)] * (x.ndim - len(moves)) + [(move.before, move.after) for move in moves], fill)


def windows(x: Value, moves: Sequence[Window], fill: Term = 0) -> Value:
    """Every window over the last axes of `x`: shape `(..., *positions, *sizes)`."""
    return WINDOWS(padded(x, moves, fill), moves=tuple(move.unpadded() for move in moves))


def sum_pool(x: Value, moves: Sequence[Window]) -> Value:
    """The sum of each window over the last axes."""
    return reduce_sum(windows(x, moves), range(-len(moves), 0))


def max_pool(x: Value, moves: Sequence[Window]) -> Value:
    """The maximum of each window over the last axes. Only the first of equal maxima gets the gradient."""
    patches = windows(x, moves, limits(x.dtype)[0])
    taps, sizes = tuple(range(-len(moves), 0)), [move.size for move in moves]
    largest = reduce_max(stop_gradient(patches), taps, keepdims=True)

    def route(grad: Value, out: Value, patches: Value) -> list[Value]:
        order = cast(reshape(iota(math.prod(sizes)), sizes), INT32)
        reached = equal(patches, expand_dims(out, taps)) | isnan(patches)
        first = reduce_min(where(reached, order, math.prod(sizes)), taps, keepdims=True)
        return [where(equal(order, first), expand_dims(grad, taps), 0)]

    return with_gradient(reshape(largest, patches.shape[: -len(moves)]), [patches], route)
