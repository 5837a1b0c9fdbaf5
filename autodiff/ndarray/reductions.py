"""Legacy reductions. Reducing every axis gives shape `(1,)`, unless NumPy shapes are switched on."""

from __future__ import annotations

from collections.abc import Callable

from autodiff import primitives as P
from autodiff.core.axes import normalize_axes
from autodiff.core.dtypes import FLOAT32, FLOAT64
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import Operator, operator
from autodiff.primitives import Value

__all__ = ["argmax", "argmin", "max", "mean", "min", "prod", "sum"]


def _reduction(name: str, reduce: Callable[..., Value], what: str, aliases: tuple[str, ...] = ()) -> Operator:
    def body(data: Value, axis: Ints | None = None, keepdims: bool = False, exclude: bool = False) -> Value:
        axes = normalize_axes(axis or None, data.ndim)
        return reduce(data, set(range(data.ndim)) - set(axes) if exclude and axis else axes, keepdims)

    body.__doc__ = f"The {what} over `axis`, over all the other axes with `exclude`, or over everything."
    return operator(name, LEGACY, f"nd.{name}", aliases=aliases)(body)


sum = _reduction("sum", P.reduce_sum, "sum", ("sum_axis",))
prod = _reduction("prod", P.reduce_product, "product")
mean = _reduction("mean", P.reduce_mean, "mean")
max = _reduction("max", P.reduce_max, "largest element", ("max_axis",))
min = _reduction("min", P.reduce_min, "smallest element", ("min_axis",))


def float_indexes(indexes: Value, bound: int) -> Value:
    """Indexes below `bound` as legacy operators give them: float32, or float64 where that would round."""
    return P.cast(indexes, FLOAT32 if bound <= 2**24 + 1 else FLOAT64)


@operator("argmax", LEGACY)
def argmax(data: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    """The position, as a float, of the first largest element along `axis` or in the flattened array."""
    return float_indexes(P.argmax(data, axis, keepdims), data.size if axis is None else data.shape[axis])


@operator("argmin", LEGACY)
def argmin(data: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    """The position, as a float, of the first smallest element along `axis` or in the flattened array."""
    return float_indexes(P.argmin(data, axis, keepdims), data.size if axis is None else data.shape[axis])
