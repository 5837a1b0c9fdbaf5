"""Convolution and its two gradients: three faces of one trilinear form, so each one's gradients are the others.

Images are `(batch, channels, *space)` and weights `(filters, channels // groups, *kernel)`.
The compiler chooses the layout in memory and the algorithm.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data, Shape, computed_in, is_float
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError
from autodiff.ir.value import Kind, Primitive, Spec, Value
from autodiff.primitives.promotion import cast, common_dtype
from autodiff.primitives.sliding import Window

Moves = tuple[Window, ...]


def _taps(space: Shape, moves: Moves) -> Iterator[tuple[tuple[Any, ...], ...]]:
    """For each kernel position, the keys of its weights, of the inputs it reads and of the outputs they reach."""
    per_axis = []
    for length, move in zip(space, moves, strict=True):
        options = []
        for tap in range(move.size):
            shift = tap * move.dilation - move.before
            first, stop = max(0, -(shift // move.stride)), min(move.count(length), -((shift - length) // move.stride))
            if first < stop:
                read = slice(first * move.stride + shift, (stop - 1) * move.stride + shift + 1, move.stride)
                options.append((tap, read, slice(first, stop)))
        per_axis.append(options)
    for choice in itertools.product(*per_axis):
        yield tuple((..., *keys) for keys in zip(*choice, strict=True))


def _grouped(x: Data, axis: int, groups: int) -> Data:
    return x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])


def _lines(x: Data) -> Data:
    """`(batch, groups, channels, *space)` with space flattened."""
    return x.reshape(*x.shape[:3], int(np.prod(x.shape[3:])))


def _output_shape(x: Shape, filters: int, moves: Moves) -> Shape:
    return (x[0], filters, *[move.count(length) for move, length in zip(moves, x[2:], strict=True)])


def _weight_shape(x: Shape, y: Shape, moves: Moves, groups: int) -> Shape:
    return (y[1], x[1] // groups, *[move.size for move in moves])


def _with_padding(x: Data, moves: Moves) -> tuple[Data, Moves]:
    """The image with its zeros written out. Only an infinity or a NaN can tell, as it does in the kernels."""
    widths = [(max(move.before, 0), max(move.after, 0)) for move in moves]
    rest = tuple(move._replace(before=min(move.before, 0), after=min(move.after, 0)) for move in moves)
    return np.pad(x, [(0, 0), (0, 0), *widths]), rest


def _forward(x: Data, w: Data, moves: Moves, groups: int) -> Data:
    if not np.isfinite(w).all():
        x, moves = _with_padding(x, moves)
    y = np.zeros(_output_shape(x.shape, w.shape[0], moves), x.dtype)
    for tap, read, reached in _taps(x.shape[2:], moves):
        target = _grouped(y, 1, groups)[reached]
        target += (_grouped(w, 0, groups)[tap] @ _lines(_grouped(x, 1, groups)[read])).reshape(target.shape)
    return y


def _backward_data(y: Data, w: Data, moves: Moves, groups: int, space: Shape) -> Data:
    if not np.isfinite(w).all():  # which meets zeros beyond the ends of `y` too
        extra = [move.reach + move.stride for move in moves]
        y = np.pad(y, [(0, 0), (0, 0), *zip(extra, extra, strict=True)])
        moves = tuple(
            move._replace(before=move.before + more * move.stride, after=move.after + more * move.stride)
            for move, more in zip(moves, extra, strict=True)
        )
    x = np.zeros((y.shape[0], w.shape[1] * groups, *space), y.dtype)
    for tap, read, reached in _taps(space, moves):
        target, weights = _grouped(x, 1, groups)[read], _grouped(w, 0, groups)[tap].swapaxes(1, 2)
        target += (weights @ _lines(_grouped(y, 1, groups)[reached])).reshape(target.shape)
    return x


def _backward_weight(x: Data, y: Data, moves: Moves, groups: int) -> Data:
    if not np.isfinite(y).all():
        x, moves = _with_padding(x, moves)
    w = np.zeros(_weight_shape(x.shape, y.shape, moves, groups), x.dtype)
    for tap, read, reached in _taps(x.shape[2:], moves):
        inputs = _lines(_grouped(x, 1, groups)[read]).swapaxes(2, 3)
        _grouped(w, 0, groups)[tap] = (_lines(_grouped(y, 1, groups)[reached]) @ inputs).sum(0)
    return w


CONVOLVE: Primitive = Primitive(
    "convolve",
    Kind.CONVOLUTION,
    _forward,
    infer=lambda x, w, moves, groups: Spec(_output_shape(x.shape, w.shape[0], moves), x.dtype),
    vjp=lambda g, out, x, w, **how: [CONVOLVE_DATA(g, w, space=x.shape[2:], **how), CONVOLVE_WEIGHT(x, g, **how)],
)
CONVOLVE_DATA: Primitive = Primitive(
    "convolve_data",
    Kind.CONVOLUTION,
    _backward_data,
    infer=lambda y, w, moves, groups, space: Spec((y.shape[0], w.shape[1] * groups, *space), y.dtype),
    vjp=lambda g, out, y, w, space, **how: [CONVOLVE(g, w, **how), CONVOLVE_WEIGHT(g, y, **how)],
)
CONVOLVE_WEIGHT: Primitive = Primitive(
    "convolve_weight",
    Kind.CONVOLUTION,
    _backward_weight,
    infer=lambda x, y, moves, groups: Spec(_weight_shape(x.shape, y.shape, moves, groups), x.dtype),
    vjp=lambda g, out, x, y, **how: [CONVOLVE_DATA(y, g, space=x.shape[2:], **how), CONVOLVE(x, g, **how)],
)


def _apply(primitive: Primitive, x: Value, weight: Value, channels: int, **params: Any) -> Value:
    """Check that `x` has the `channels` that `weight` is for, and compute 16-bit floats in float32."""
    moves, groups, dtype = params["moves"], params["groups"], common_dtype(x, weight)
    if groups < 1 or weight.shape[0] % groups:
        raise ArgumentError(
            f"{groups} groups cannot share weights of shape {weight.shape}. Use a divisor of the first size."
        )
    if x.shape[1] != channels or weight.shape[2:] != tuple(move.size for move in moves):
        raise ShapeError(
            f"weights of shape {weight.shape} in {groups} group(s) do not fit data with {x.shape[1]} channels "
            f"and kernel {tuple(move.size for move in moves)}. Make the channels and the kernel agree."
        )
    if not is_float(dtype):
        raise ArgumentTypeError(f"needs floats, got {dtype}. Cast with astype('float32') first.")
    working = computed_in(dtype)
    return cast(primitive(cast(x, working), cast(weight, working), **params), dtype)


def _require_rank(x: Value, weight: Value, moves: Sequence[Window]) -> None:
    if not x.ndim == weight.ndim == len(moves) + 2:
        raise ShapeError(
            f"a {len(moves)}-d kernel needs data and weights with {len(moves) + 2} axes, "
            f"got {x.shape} and {weight.shape}."
        )


def convolve(x: Value, weight: Value, moves: Sequence[Window], groups: int = 1) -> Value:
    """The cross-correlation that networks call convolution."""
    _require_rank(x, weight, moves)
    return _apply(CONVOLVE, x, weight, weight.shape[1] * groups, moves=tuple(moves), groups=groups)


def convolve_transposed(x: Value, weight: Value, moves: Sequence[Window], space: Shape, groups: int = 1) -> Value:
    """The transpose of the convolution that takes images of size `space` to the size of `x`."""
    _require_rank(x, weight, moves)
    if any(size < 1 for size in space) or _output_shape((0, 0, *space), 0, tuple(moves))[2:] != x.shape[2:]:
        raise ShapeError(
            f"data of size {x.shape[2:]} cannot grow to {space} with this kernel, stride and padding. "
            "Use less padding, and an output padding below the stride."
        )
    return _apply(CONVOLVE_DATA, x, weight, weight.shape[0], moves=tuple(moves), groups=groups, space=tuple(space))
