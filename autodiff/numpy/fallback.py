"""The functions that MXNet leaves to NumPy. They read values, so they end a trace, and they have no gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as onp

from autodiff.core.devices import current_device
from autodiff.core.dtypes import FLOAT32, as_dtype, is_float, is_half, is_supported
from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError, OutOfRangeError, UnsupportedError
from autodiff.core.modes import modes
from autodiff.engine.array import NUMPY, Array, Operand
from autodiff.engine.lost_gradients import opaque_link, refuse_lost_gradient
from autodiff.engine.operator import write_out
from autodiff.numpy.declaration import ComplexOperand, joined

_NAMES = """
    allclose apply_along_axis apply_over_axes argpartition argwhere array_equal array_equiv choose compress corrcoef
    correlate count_nonzero cov digitize divmod extract float_power frexp heaviside histogram2d
    histogram_bin_edges histogramdd i0 in1d intersect1d isclose isin ix_ lexsort min_scalar_type modf msort nanargmax
    nanargmin nancumprod nancumsum nanmax nanmedian nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar
    packbits partition piecewise poly polyadd polydiv polyfit polyint polymul polysub promote_types ptp roots
    searchsorted select setdiff1d setxor1d signbit spacing trapz tril_indices_from trim_zeros union1d unpackbits unwrap
    vander
"""
_GONE_FROM_NUMPY: dict[str, Callable[..., Any]] = {
    "in1d": lambda ar1, ar2, assume_unique=False, invert=False: onp.isin(ar1, ar2, assume_unique, invert).ravel(),
    "msort": lambda a: onp.sort(a, axis=0),
    "trapz": onp.trapezoid,
}
_ACCUMULATING = ("nancumprod", "nancumsum", "nanprod", "nanstd", "nansum", "nanvar")
_KEEP_GRADIENTS = "Use real numbers and write only to arrays made by np.array"
_ERRORS = {IndexError: OutOfRangeError, ValueError: ArgumentError, TypeError: ArgumentTypeError}


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([_mapped(function, item) for item in value])
    return function(value)


def in_numpy(title: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Call a NumPy function on the values of our arrays. The arrays and floats that it returns become our arrays."""
    arrays: list[Array] = []
    complex_arrays: list[ComplexOperand] = []

    def unwrap(item: Any) -> Any:
        if isinstance(item, ComplexOperand):
            complex_arrays.append(item)
            return joined(unwrap(item.real), unwrap(item.imag))
        if not isinstance(item, Operand):
            return item
        if not isinstance(item, Array):
            raise UnsupportedError(f"{title}: it falls back to NumPy, so it needs arrays, not Symbols.")
        arrays.append(item)
        data = item._read(f"calls {title}, which falls back to NumPy").view()
        data.flags.writeable = False  # a write by NumPy would go unseen by the tape
        return data

    def wrap(item: Any) -> Any:
        if complex_arrays and isinstance(item, onp.ndarray | onp.generic) and item.dtype.kind == "c":
            return type(complex_arrays[0])(wrap(item.real), wrap(item.imag))
        if not (_is_array_or_float(item) and is_supported(item.dtype)):
            return item
        data, sources = onp.array(item, as_dtype(item.dtype), order="C"), [x._link for x in arrays if x._link]
        recorded = modes.recording and sources and is_float(data.dtype)
        link = opaque_link(title, sources) if recorded else None
        return NUMPY.array_type(data, arrays[0].device if arrays else current_device(), link)

    out = kwargs.get("out")
    targets = list(out) if isinstance(out, tuple) else [out]
    ours = any(isinstance(target, Array) for target in targets)
    # NumPy fills a copy of `out`, so that elements which the call leaves alone keep their values.
    scratch = {"out": _mapped(lambda x: x.asnumpy() if isinstance(x, Array) else x, out)} if ours else {}
    try:
        named = {name: _mapped(unwrap, value) for name, value in (kwargs | scratch).items()}
        if not ours:
            refuse_lost_gradient(title, (args, arrays), out, _KEEP_GRADIENTS)
        result = function(*_mapped(unwrap, list(args)), **named)
        if out is None or ours:
            result = _mapped(wrap, result)
        refuse_lost_gradient(title, arrays, result, _KEEP_GRADIENTS)
        return write_out(targets, list(result) if isinstance(result, tuple) else result) if ours else result
    except MXNetError as error:
        raise error.within(title) from None
    except tuple(_ERRORS) as error:
        raise next(kind for cause, kind in _ERRORS.items() if isinstance(error, cause))(f"{title}: {error}") from error


def _is_array_or_float(item: Any) -> bool:
    return isinstance(item, onp.ndarray) or (isinstance(item, onp.generic) and is_float(item.dtype))


def _with_wide_totals(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, accumulating 16-bit floats in float32, which NumPy does only along some axes."""

    def call(a: Any, axis: Any = None, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
        if dtype is None and is_half(getattr(a, "dtype", FLOAT32)) and not args and kwargs.get("out") is None:
            return function(a.astype(FLOAT32), axis, **kwargs).astype(a.dtype)
        return function(a, axis, dtype, *args, **kwargs)

    return call


def _fallback(name: str) -> Callable[..., Any]:
    function = _GONE_FROM_NUMPY.get(name) or getattr(onp, name)
    if name in _ACCUMULATING:
        function = _with_wide_totals(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        return in_numpy(f"np.{name}", function, args, kwargs)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"NumPy's `{name}`, on the arrays' values. It has no gradient and does not compile."
    return call


FALLBACKS = {name: _fallback(name) for name in _NAMES.split()}
