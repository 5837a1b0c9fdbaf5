"""Running sums and products along an axis."""

from __future__ import annotations

import numpy as np

from autodiff.core.axes import normalize_axis
from autodiff.core.dtypes import BOOL, FLOAT64, INT64, Data, is_float
from autodiff.ir.value import Value
from autodiff.primitives.host_steps import host
from autodiff.primitives.promotion import cast
from autodiff.primitives.views import flip, pad


def _running_total(x: Data, axis: int) -> Data:
    # A float32 total stalls at 2**24, and a float16 one at 2048.
    return np.cumsum(x, axis, FLOAT64 if is_float(x.dtype) else x.dtype).astype(x.dtype, copy=False)


_CUMSUM = host(
    "cumsum",
    evaluate=_running_total,
    infer=lambda x, axis: x.spec,
    vjp=lambda grad, out, x, axis: [flip(cumsum(flip(grad, axis), axis), axis)],
)


def _running_product(x: Data, axis: int) -> Data:
    return np.cumprod(x, axis, FLOAT64 if is_float(x.dtype) else x.dtype).astype(x.dtype, copy=False)


def _cumprod_vjp(grad: Value, out: Value, x: Value, axis: int) -> list[Value]:
    """The product before each element, times `later[i] = grad[i] + x[i + 1] * later[i + 1]`.

    That is solved by doubling, so zeros need no division.
    """

    def shifted(value: Value, by: int, fill: int) -> Value:
        return pad(value, [(by, -by) if each == axis else (0, 0) for each in range(x.ndim)], fill)

    if not x.size:
        return [grad]
    wide = cast(x, FLOAT64)
    later, factors, reach = cast(grad, FLOAT64), shifted(wide, -1, 0), 1
    while reach < x.shape[axis]:
        later = later + factors * shifted(later, -reach, 0)
        factors = factors * shifted(factors, -reach, 0)
        reach *= 2
    return [shifted(cumprod(wide, axis), 1, 1) * later]


_CUMPROD = host("cumprod", evaluate=_running_product, infer=lambda x, axis: x.spec, vjp=_cumprod_vjp)


def cumprod(x: Value, axis: int) -> Value:
    """The running product along `axis`, in the dtype of `x`."""
    return _CUMPROD(x, axis=normalize_axis(axis, x.ndim))


def cumsum(x: Value, axis: int) -> Value:
    """The running sum along `axis`, in the dtype of `x`; bool is counted in int64."""
    return _CUMSUM(cast(x, INT64) if x.dtype == BOOL else x, axis=normalize_axis(axis, x.ndim))
