"""The helpers that programs import from MXNet's `test_utils`: comparing arrays, and making random ones."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.core.devices import current_device
from autodiff.core.dtypes import Data
from autodiff.core.errors import UnsupportedError
from autodiff.core.storage import owner_of
from autodiff.engine.array import LEGACY, from_data
from autodiff.gluon import downloads

__all__ = [
    "almost_equal", "assert_allclose", "assert_almost_equal", "assert_exception", "default_context", "default_device",
    "default_dtype", "download", "list_gpus", "rand_ndarray", "rand_shape_nd", "same", "same_array",
]  # fmt: skip

# The relative and absolute tolerance of a float of this many bytes.
_TOLERANCES = {2: (1e-2, 1e-1), 4: (1e-4, 1e-3), 8: (1e-5, 1e-20)}

default_context = default_device = current_device


def default_dtype() -> type:
    """The dtype of arrays that are given none."""
    return np.float32


def list_gpus() -> range:
    """The numbers of the usable GPUs, of which there are none."""
    return range(0)


def _comparison(a: Any, b: Any, rtol: float | None, atol: float | None, broadcast: bool) -> tuple[Any, ...]:
    pair: Sequence[Data] = (np.asarray(a), np.asarray(b))
    if not broadcast and pair[0].shape != pair[1].shape:
        raise AssertionError(f"the shapes differ: {pair[0].shape} and {pair[1].shape}")
    loosest = max(_TOLERANCES.get(x.itemsize, (0, 0)) if x.dtype.kind == "f" else (0, 0) for x in pair)
    return *np.broadcast_arrays(*pair), loosest[0] if rtol is None else rtol, loosest[1] if atol is None else atol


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
) -> None:
    """Raise AssertionError, which shows the differences, unless `almost_equal` holds."""
    np.testing.assert_allclose(*_comparison(a, b, rtol, atol, use_broadcast), equal_nan, f"{names[0]} and {names[1]}")  # type: ignore[call-overload]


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
    first, second = array1._read(), array2._read()
    return owner_of(first) is owner_of(second) and first.__array_interface__ == second.__array_interface__


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """A shape of `num_dim` sizes up to `dim`, from NumPy's generator."""
    return tuple(np.random.randint(0 if allow_zero_size else 1, dim + 1, num_dim).tolist())


def rand_ndarray(shape: Sequence[int], stype: str = "default", *, dtype: Any = None, ctx: Any = None) -> Any:
    """An array of normal values, from NumPy's generator."""
    if stype != "default":
        raise UnsupportedError(f"rand_ndarray: sparse storage ({stype!r}) is not supported. Leave stype out.")
    return from_data(np.random.standard_normal(shape), dtype or default_dtype(), LEGACY, ctx)


def download(
    url: str, fname: str | None = None, dirname: str | None = None, overwrite: bool = False, retries: int = 5
) -> str:
    """Fetch `url` to the file `fname` in `dirname`, and return its path."""
    return downloads.download(url, os.path.join(dirname or "", fname or ""), overwrite, retries=retries)
