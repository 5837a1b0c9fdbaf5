"""`np.pad`. Each mode says what lies beyond the end of an axis; the start is the end of the reversed axis."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, Literal

import numpy as onp

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT64, DType
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError
from autodiff.numpy.declaration import Numbers, np_operator
from autodiff.numpy.statistics import percentile_of
from autodiff.primitives import Value

__all__ = ["pad"]

Mode = Literal[
    "constant", "empty", "edge", "wrap", "reflect", "symmetric", "linear_ramp", "maximum", "minimum", "mean", "median"
]
Extension = Callable[[Value, int, int, Any], Value]  # the array, the axis, the width, and the mode's option


def _repeated(line: Value, axis: int, width: int) -> Value:
    return P.broadcast_to(line, P.with_size(line.shape, axis, width))


def _last(x: Value, axis: int, count: int = 1) -> Value:
    return P.slice_axis(x, axis, max(x.shape[axis] - count, 0), None)


def _wrapped(x: Value, axis: int, width: int, option: None) -> Value:
    return P.take(x, P.iota(width) % x.shape[axis], axis)


def _mirrored(x: Value, axis: int, width: int, reflect_type: str, skip: int) -> Value:
    size = x.shape[axis]
    if size <= skip:
        return _repeated(x, axis, width)
    while (missing := size + width - x.shape[axis]) > 0:
        image = P.slice_axis(P.flip(x, axis), axis, skip, skip + missing)
        x = P.concatenate([x, P.cast(2 * _last(x, axis) - image, x.dtype) if reflect_type == "odd" else image], axis)
    return _last(x, axis, width)


def _back_to(dtype: DType, x: Value, rounding: Callable[[Value], Value]) -> Value:
    return P.cast(rounding(x) if dtype.kind in "iu" else x, dtype)


def _ramp(x: Value, axis: int, width: int, end: float) -> Value:
    steps_left = P.along(P.cast(width - 1 - P.iota(width), FLOAT64), axis, x.ndim)
    return _back_to(x.dtype, steps_left * ((P.cast(_last(x, axis), FLOAT64) - end) / width) + end, P.floor)


def _statistic(reduce: Callable[[Value, int], Value]) -> Extension:
    def extend(x: Value, axis: int, width: int, length: int | None) -> Value:
        if length is not None and (type(length) is not int or length < 1):
            raise ArgumentError(f"stat_length cannot be {length}. Use integers of 1 or more.")
        line = P.expand_dims(reduce(_last(x, axis, length or x.shape[axis]), axis), axis)
        return _repeated(line if line.dtype == x.dtype else _back_to(x.dtype, line, P.rint), axis, width)

    return extend


def _constant(x: Value, axis: int, width: int, fill: Any) -> Value:
    return P.full(P.with_size(x.shape, axis, width), fill or 0, x.dtype)


_MODES: dict[str, tuple[Extension, str | None]] = {
    "constant": (_constant, "constant_values"),
    "empty": (_constant, None),
    "edge": (lambda x, axis, width, option: _repeated(_last(x, axis), axis, width), None),
    "wrap": (_wrapped, None),
    "reflect": (functools.partial(_mirrored, skip=1), "reflect_type"),
    "symmetric": (functools.partial(_mirrored, skip=0), "reflect_type"),
    "linear_ramp": (_ramp, "end_values"),
    "maximum": (_statistic(P.reduce_max), "stat_length"),
    "minimum": (_statistic(P.reduce_min), "stat_length"),
    "mean": (_statistic(lambda x, axis: P.reduce_mean(P.precise(x), axis)), "stat_length"),
    "median": (_statistic(lambda x, axis: percentile_of(P.precise(x), P.constant(50.0), (axis,))), "stat_length"),
}


def _for_each_side(name: str | None, setting: Any, ndim: int) -> list[list[Any]]:
    try:
        return list(onp.broadcast_to(onp.array(setting, object), (ndim, 2)).tolist())
    except ValueError:
        raise ShapeError(
            f"{name} {setting} does not fit {ndim} axes. Give one (before, after) pair for each."
        ) from None


@np_operator()
def _pad(
    data: Value,
    pad_width: Numbers,
    mode: Mode = "constant",
    constant_values: Numbers = 0,
    reflect_type: Literal["even", "odd"] = "even",
    end_values: Numbers = 0,
    stat_length: Numbers | None = None,
    constant_value: float | None = None,
) -> Value:
    """`data` with a border. MXNet 1.x stores `constant_values` as `constant_value`."""
    widths = _for_each_side("pad_width", pad_width, data.ndim)
    if not all(type(width) is int and width >= 0 for pair in widths for width in pair):
        raise ArgumentError(f"cannot pad by {pad_width}. Use integers of 0 or more.")
    extend, option = _MODES[mode]
    fill = constant_values if constant_value is None else constant_value
    if extend is _constant and not isinstance(fill, tuple):
        return P.pad(data, [(before, after) for before, after in widths], fill)
    options = {
        "constant_values": fill,
        "reflect_type": reflect_type,
        "end_values": end_values,
        "stat_length": stat_length,
    }
    settings = _for_each_side(option, option and options[option], data.ndim)
    for axis, ((before, after), (first, last)) in enumerate(zip(widths, settings, strict=True)):
        if (before or after) and not data.shape[axis] and extend is not _constant:
            raise ShapeError(f"axis {axis} of shape {data.shape} is empty, so only a constant can pad it.")
        head = [P.flip(extend(P.flip(data, axis), axis, before, first), axis)] if before else []
        data = P.concatenate([*head, data, *([extend(data, axis, after, last)] if after else [])], axis)
    return data


def pad(x: Any, pad_width: Any = None, mode: str = "constant", **kwargs: Any) -> Any:
    """`x` with a border of (before, after) elements on each axis.

    The modes are "constant" (with `constant_values`), "empty", "edge", "wrap", "reflect" and "symmetric" (with
    `reflect_type`), "linear_ramp" (with `end_values`), and "maximum", "minimum", "mean" and "median" (with
    `stat_length`).
    """
    if isinstance(mode, str) and mode in _MODES and (unused := kwargs.keys() - {_MODES[mode][1]}):
        raise ArgumentTypeError(f"np.pad: mode {mode!r} takes no {min(unused)}. Leave it out.")
    return _pad(x, pad_width, mode, **kwargs)
