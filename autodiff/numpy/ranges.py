"""NumPy-mode operators that count: ranges, grids and windows."""

from __future__ import annotations

import math
from typing import Any, Literal

from autodiff import primitives as P
from autodiff.core.devices import Device
from autodiff.core.dtypes import FLOAT32, FLOAT64, INT64, DType, Scalar
from autodiff.core.errors import ArgumentError
from autodiff.engine.array import Array
from autodiff.engine.attributes import DataType, Ints, Number
from autodiff.numpy.declaration import Off, np_operator
from autodiff.numpy.manipulation import broadcast_arrays, reshape
from autodiff.primitives import Value

__all__ = ["arange", "blackman", "hamming", "hanning", "indices", "linspace", "logspace", "meshgrid"]


@np_operator("start stop step dtype ctx")
def arange(
    start: Number,
    stop: Number | None = None,
    step: Number = 1,
    dtype: DataType | None = None,
    *,
    repeat: Literal[1] = 1,
    infer_range: Off = 0,
) -> Value:
    """Evenly spaced values in `[start, stop)`, or in `[0, start)`; float32 by default."""
    start, stop = (0, start) if stop is None else (start, stop)
    if step == 0 or not abs(start + stop + step) < math.inf:
        raise ArgumentError(
            f"cannot count from {start} to {stop} in steps of {step}. Use finite bounds and a non-zero step."
        )
    whole = all(isinstance(number, int) for number in (start, stop, step))
    count = P.iota(max(-math.floor((start - stop) // step) if whole else math.ceil((stop - start) / step), 0))
    return P.cast((count if whole else P.cast(count, FLOAT64)) * step + start, dtype or FLOAT32)


@np_operator()
def _linspace(
    num: int,
    endpoint: bool = True,
    dtype: DataType | None = None,
    value_type: Literal[0, 1, 2] | None = None,
    start_int: int | None = None,
    stop_int: int | None = None,
    start_uint: int | None = None,
    stop_uint: int | None = None,
    start_double: float | None = None,
    stop_double: float | None = None,
    start: float | None = None,
    stop: float | None = None,
) -> Value:
    """Evenly spaced values. MXNet 1.x stores `start` and `stop`, and 2.0 the pair that `value_type` picks."""
    pairs: list[Any] = [(start_int, stop_int), (start_uint, stop_uint), (start_double, stop_double), (start, stop)]
    first, last = pairs[-1 if value_type is None else value_type]
    if first is None or last is None:
        raise ArgumentError(f"cannot count from {first} to {last}. Give both as numbers.")
    points = P.evenly_spaced(first, last, num, endpoint)
    return P.cast(P.floor(points) if dtype and dtype.kind in "iu" else points, dtype or FLOAT32)


def _require_only_axis(title: str, axis: int) -> None:
    if axis not in (0, -1):
        raise ArgumentError(f"{title}: the result has one axis, so axis cannot be {axis}. Leave it out.")


def _device_of(*ends: object) -> Device | None:
    return next((end.device for end in ends if isinstance(end, Array)), None)


def linspace(
    start: Scalar,
    stop: Scalar,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    ctx: Any = None,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`; with `retstep`, their spacing too."""
    _require_only_axis("np.linspace", axis)
    points = _linspace(num, endpoint, dtype, 2, 0, 0, 0, 0, start, stop, ctx=ctx or device or _device_of(start, stop))
    gaps = num - bool(endpoint)
    return (points, (stop - start) / gaps if gaps > 0 else math.nan) if retstep else points


@np_operator()
def _logspace(
    start: float, stop: float, num: int, endpoint: bool = True, base: float = 10.0, dtype: DataType | None = None
) -> Value:
    """Powers of `base` with evenly spaced exponents."""
    return P.cast(P.power(base, P.evenly_spaced(start, stop, num, endpoint)), dtype or FLOAT32)


def logspace(
    start: Scalar,
    stop: Scalar,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Any = None,
    axis: int = 0,
    ctx: Any = None,
    *,
    device: Any = None,
) -> Any:
    """`num` powers of `base`, with exponents evenly spaced from `start` to `stop`."""
    _require_only_axis("np.logspace", axis)
    return _logspace(start, stop, num, endpoint, base, dtype, ctx=ctx or device or _device_of(start, stop))


@np_operator("dimensions dtype ctx")
def indices(dimensions: Ints, dtype: DataType | None = None) -> Value:
    """For each axis of a grid, every element's index on it; int64 by default."""
    if not dimensions or min(dimensions) < 0:
        return P.full((0, *dimensions), 0, dtype or INT64)
    grids = [P.broadcast_to(P.positions(dimensions, axis), dimensions) for axis in range(len(dimensions))]
    return P.cast(P.stack(grids), dtype or INT64)


def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> list[Any]:
    """Coordinate arrays from coordinate vectors, always as copies. "xy" lays the first along axis 1."""
    if indexing not in ("xy", "ij"):
        raise ArgumentError(f"np.meshgrid: indexing must be 'xy' or 'ij', got {indexing!r}.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shapes = [[-1 if at == axis else 1 for at in range(len(xi))] for axis in axes]
    lines = [reshape(x, shape) for x, shape in zip(xi, shapes, strict=True)]
    return lines if sparse else broadcast_arrays(*lines)


def _cosine_window(size: int, dtype: DType | None, *weights: float) -> Value:
    """The sum of `weights[k] * cos(k * t)`, for `t` from -pi to pi."""
    if size <= 1:
        return P.full([max(size, 0)], 1, dtype or FLOAT32)
    angles = P.evenly_spaced(-math.pi, math.pi, size)
    window = P.constant(weights[0], FLOAT64)
    for harmonic, weight in enumerate(weights[1:], 1):
        window = window + weight * P.cos(harmonic * angles)
    return P.cast(window, dtype or FLOAT32)


@np_operator("M dtype ctx")
def hanning(M: int, dtype: DataType | None = None) -> Value:
    """The Hann window of `M` points."""
    return _cosine_window(M, dtype, 0.5, 0.5)


@np_operator("M dtype ctx")
def hamming(M: int, dtype: DataType | None = None) -> Value:
    """The Hamming window of `M` points."""
    return _cosine_window(M, dtype, 0.54, 0.46)


@np_operator("M dtype ctx")
def blackman(M: int, dtype: DataType | None = None) -> Value:
    """The Blackman window of `M` points."""
    return _cosine_window(M, dtype, 0.42, 0.5, 0.08)
