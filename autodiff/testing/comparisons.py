"""Comparing arrays, within tolerances that suit their dtypes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.core.device_arrays import DeviceArray
from autodiff.core.dtypes import Data, DType, is_bfloat16
from autodiff.core.storage import owner_of

__all__ = [
    "almost_equal", "assert_allclose", "assert_almost_equal", "assert_almost_equal_ignore_nan",
    "assert_almost_equal_with_err", "assert_exception", "collapse_sum_like", "compare_ndarray_tuple", "default_atols",
    "default_rtols", "get_atol", "get_rtol", "get_tols", "np_reduce", "same", "same_array",
]  # fmt: skip

_EXACT = dict.fromkeys(map(np.dtype, ["bool", "int8", "uint8", "int32", "uint32", "int64", "uint64"]), 0.0)
_FLOATS = [np.dtype(name) for name in ("float16", "float32", "float64")]


def default_rtols() -> dict[DType, float]:
    """The relative tolerance of each dtype."""
    return dict(zip(_FLOATS, (1e-2, 1e-4, 1e-5), strict=True)) | _EXACT


def default_atols() -> dict[DType, float]:
    """The absolute tolerance of each dtype."""
    return dict(zip(_FLOATS, (1e-1, 1e-3, 1e-20), strict=True)) | _EXACT


def _chosen(given: Any, defaults: dict[DType, float], dtype: Any) -> float:
    table = {np.dtype(key): value for key, value in given.items()} if isinstance(given, dict) else {}
    usual = defaults[_FLOATS[0]] if is_bfloat16(np.dtype(dtype)) else 0.0  # bfloat16 gets float16's
    return (defaults | table).get(np.dtype(dtype), usual) if isinstance(given, dict | None) else given


def get_rtol(rtol: Any = None, dtype: Any = np.float64) -> float:
    """`rtol` if it is a number; else its entry for `dtype`, or the default."""
    return _chosen(rtol, default_rtols(), dtype)


def get_atol(atol: Any = None, dtype: Any = np.float64) -> float:
    """`atol` if it is a number; else its entry for `dtype`, or the default."""
    return _chosen(atol, default_atols(), dtype)


def get_tols(x: Any, y: Any, rtol: Any, atol: Any) -> tuple[float, float]:
    """The relative and the absolute tolerance for comparing two arrays: those of the coarser dtype."""
    dtypes = [np.asarray(array).dtype for array in (x, y)]
    return max(get_rtol(rtol, dtype) for dtype in dtypes), max(get_atol(atol, dtype) for dtype in dtypes)


def _comparison(a: Any, b: Any, rtol: Any, atol: Any, broadcast: bool) -> tuple[Any, ...]:
    pair: Sequence[Data] = (np.asarray(a), np.asarray(b))
    if not broadcast and pair[0].shape != pair[1].shape:
        raise AssertionError(f"the shapes differ: {pair[0].shape} and {pair[1].shape}")
    return *np.broadcast_arrays(*pair), *get_tols(pair[0], pair[1], rtol, atol)


def almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    use_broadcast: bool = True,
) -> bool:
    """Whether `abs(a - b) <= atol + rtol * abs(b)` everywhere. The default tolerances suit the coarser dtype."""
    a, b, rtol, atol = _comparison(a, b, rtol, atol, use_broadcast)
    return bool(np.allclose(a, b, rtol or 0, atol or 0, equal_nan))


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """Raise AssertionError unless `almost_equal` holds. NumPy words the message, whatever `mismatches` is."""
    np.testing.assert_allclose(*_comparison(a, b, rtol, atol, use_broadcast), equal_nan, f"{names[0]} and {names[1]}")  # type: ignore[call-overload]


def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: float | None = None,
    atol: float | None = None,
    etol: float | None = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """`assert_almost_equal`, which forgives a share `etol` of the elements."""
    close = np.isclose(*_comparison(a, b, rtol, atol, True), equal_nan)  # type: ignore[call-overload]
    if np.count_nonzero(~close) > (etol or 0) * close.size:
        assert_almost_equal(a, b, rtol, atol, names, equal_nan)


def assert_almost_equal_ignore_nan(
    a: Any, b: Any, rtol: float | None = None, atol: float | None = None, names: Sequence[str] = ("a", "b")
) -> None:
    """`assert_almost_equal` of the places where neither is NaN."""
    a, b, rtol, atol = _comparison(a, b, rtol, atol, True)
    known = ~(np.isnan(a) | np.isnan(b))
    assert_almost_equal(a[known], b[known], rtol, atol, names)


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: float | None = None, atol: float | None = None) -> None:
    """`assert_almost_equal` through nested tuples, passing over what is None in either."""
    if isinstance(t1, tuple | list) and t2 is not None:
        np.testing.assert_equal(len(t1), len(t2), "the tuples' lengths")
        for first, second in zip(t1, t2, strict=True):
            compare_ndarray_tuple(first, second, rtol, atol)
    elif t1 is not None and t2 is not None:
        assert_almost_equal(t1, t2, rtol, atol)


def assert_allclose(a: Any, b: Any, rtol: float = 1e-7, atol: float = 0, equal_nan: bool = True) -> None:
    """`assert_almost_equal` with NumPy's defaults."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_exception(f: Callable[..., Any], exception_type: type[BaseException], *args: Any, **kwargs: Any) -> None:
    """Raise AssertionError unless `f(*args, **kwargs)` raises `exception_type`."""
    np.testing.assert_raises(exception_type, f, *args, **kwargs)


def same(a: Any, b: Any) -> bool:
    """Whether two arrays have equal shapes and values."""
    return np.array_equal(a, b)


def same_array(array1: Any, array2: Any) -> bool:
    """Whether two arrays are the same elements in memory."""
    first, second = array1._buffer(), array2._buffer()
    return owner_of(first) is owner_of(second) and _placement(first) == _placement(second)


def _placement(data: Any) -> Any:
    return (data.address, data.shape, data.dtype) if isinstance(data, DeviceArray) else data.__array_interface__


def np_reduce(dat: Data, axis: Any, keepdims: bool, numpy_reduce_func: Callable[..., Any]) -> Any:
    """A NumPy reduction over one axis, several, or with None all, made of reductions over one."""
    axes = np.arange(dat.ndim)[... if axis is None else np.array(axis, int, ndmin=1)].tolist()
    for one in sorted(axes, reverse=True):
        dat = numpy_reduce_func(dat, axis=one)
    return np.expand_dims(dat, axes) if keepdims else dat


def collapse_sum_like(a: Data, shape: Sequence[int]) -> Data:
    """`a` summed over the axes along which an array of `shape` is broadcast to it."""
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    return a.sum(tuple(axis for axis, size in enumerate(padded) if size != a.shape[axis])).reshape(shape)
