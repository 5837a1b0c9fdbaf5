"""Primitives that only the compiler makes, after differentiation. They too have a NumPy meaning, to test passes by."""

from __future__ import annotations

import math

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.kernels.forms import ProductForm
from autodiff.primitives import Kind, Primitive, Spec, Value

LAID_OUT = Primitive("laid_out", Kind.LAYOUT, lambda x, reach: x, lambda x, reach: x.spec)


def laid_out(x: Value, reach: int | None = None) -> Value:
    """`x`, in C order in memory.

    With `reach`, memory that holds it already will do if its rows are contiguous and at most that many bytes apart.
    """
    return LAID_OUT(x, reach=reach)


def _panel_product(a: Data, b: Data, batch: int, rows: int, columns: int, form: ProductForm) -> Data:
    lead, depth = a.shape[:batch], b.shape[-2]
    matrix = np.moveaxis(b, -3, -2).reshape(*b.shape[:batch], depth, -1)[..., :columns]
    product: Data = a.reshape(*lead, math.prod(a.shape[batch : batch + rows]), depth) @ matrix
    return product.reshape(*a.shape[: batch + rows], columns)


# A is (*batch, *rows, *depth), B is (*batch, panels, depth, panel width), and the result (*batch, *rows, columns).
PANEL_PRODUCT = Primitive(
    "panel_product",
    Kind.CONTRACTION,
    _panel_product,
    lambda a, b, batch, rows, columns, form: Spec((*a.shape[: batch + rows], columns), a.dtype),
)


def _mix(x: Data, matrices: tuple[tuple[tuple[float, ...], ...], ...]) -> Data:
    for axis, matrix in enumerate(matrices):
        x = np.moveaxis(np.tensordot(np.array(matrix, x.dtype), x, (1, axis)), 0, axis)
    return x


# Multiplies each of the first axes by a small constant matrix, in one loop with no reduction.
MIX = Primitive(
    "mix", Kind.MIXTURE, _mix, lambda x, matrices: Spec((*map(len, matrices), *x.shape[len(matrices) :]), x.dtype)
)
