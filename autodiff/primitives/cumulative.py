"""Running totals along an axis."""

from __future__ import annotations

import numpy as np

from autodiff.core.axes import normalize_axis
from autodiff.core.dtypes import BOOL, FLOAT64, INT64, Data, is_float
from autodiff.ir.value import Value
from autodiff.primitives.host_steps import host
from autodiff.primitives.promotion import cast
from autodiff.primitives.views import flip


def _running_total(x: Data, axis: int) -> Data:
    # A float32 total stalls at 2**24, and a float16 one at 2048.
    return np.cumsum(x, axis, FLOAT64 if is_float(x.dtype) else x.dtype).astype(x.dtype, copy=False)


_CUMSUM = host(
    "cumsum",
    evaluate=_running_total,
    infer=lambda x, axis: x.spec,
    vjp=lambda grad, out, x, axis: [flip(cumsum(flip(grad, axis), axis), axis)],
)


def cumsum(x: Value, axis: int) -> Value:
    """The running sum along `axis`, in the dtype of `x`; bool is counted in int64."""
    return _CUMSUM(cast(x, INT64) if x.dtype == BOOL else x, axis=normalize_axis(axis, x.ndim))
