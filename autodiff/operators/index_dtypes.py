"""Legacy operators give indexes as floats by default, or in a dtype that they are asked for. These keep them exact."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT32, FLOAT64, INT64, DType, float_info, is_float, limits
from autodiff.primitives import Value


def index_dtype(bound: int, dtype: DType) -> DType:
    """`dtype`, or the first wider dtype of its kind that holds every index below `bound` exactly."""
    if not is_float(dtype):
        return dtype if bound - 1 <= limits(dtype)[1] else INT64
    return next((x for x in (dtype, FLOAT32) if bound - 1 <= 2 ** (float_info(x).nmant + 1)), FLOAT64)


def as_indexes(indexes: Value, bound: int, dtype: DType = FLOAT32) -> Value:
    """Indexes below `bound` in their `index_dtype`."""
    return P.cast(indexes, index_dtype(bound, dtype))
