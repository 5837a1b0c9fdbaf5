"""How a contraction becomes a strided, batched matrix product for cuBLAS."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from autodiff import primitives as P
from autodiff.backends.cuda.forms import DeviceLaunch, Pointer
from autodiff.compiler.contractions import Labels, arranged, as_reduction
from autodiff.compiler.loop_ir import Access, Placed, Product, fresh
from autodiff.compiler.scheduling import Scheduler
from autodiff.compiler.steps import Work
from autodiff.core.dtypes import FLOAT32, FLOAT64, Data, DType, computed_in
from autodiff.core.formulas import derived, is_long
from autodiff.primitives import Kind, Primitive, Spec, Value


class Matrices(NamedTuple):
    """How a batch of matrices lies, in cuBLAS's column-major terms."""

    transposed: bool
    leading: int
    batch_stride: int


class GemmForm(NamedTuple):
    """`c = a @ b`, for `count` matrices of `rows` by `columns` with sums of `depth` products."""

    operands: DType
    result: DType
    count: int  # type: ignore[assignment]
    rows: int
    columns: int
    depth: int
    a: Matrices
    b: Matrices
    c: Matrices


def _matrices(placed: Placed) -> Matrices | None:
    """How `(batch, rows, columns)` lies, if cuBLAS can address it."""
    (_, rows, columns) = placed.shape
    (batch_stride, down, across) = placed.access.strides
    if batch_stride < 0:
        return None
    if (down == 1 or rows == 1) and (across >= rows or columns == 1):
        return Matrices(False, across if is_long(columns) else rows, batch_stride)
    if (across == 1 or columns == 1) and (down >= columns or rows == 1):
        return Matrices(True, down if is_long(rows) else columns, batch_stride)
    return None


def _evaluate(a: Data, b: Data) -> Data:
    return np.matmul(a, b, dtype=computed_in(a.dtype))


def _schedule(scheduler: Scheduler, value: Value) -> Access:
    a, b = (scheduler.placed(x) if _matrices(scheduler.placed(x)) else scheduler.copied(x) for x in value.inputs)
    target = scheduler.destination(value)
    if target is None or not _matrices(Placed(target, value.shape)):
        target = fresh(value.shape, value.dtype)
    scheduler.statements.append(Product(a, b, Placed(target, value.shape), 1, None, [value.origin]))
    return target


GEMM = Primitive(
    "gemm",
    Kind.BACKEND,
    _evaluate,
    lambda a, b: Spec((*a.shape[:2], b.shape[2]), computed_in(a.dtype)),
    kernel=_schedule,
)


def expand_contraction(
    halves: Collection[DType], a: Value, left: Labels, b: Value, right: Labels, out: Labels
) -> Value:
    """`contract(a, left, b, right, out)`, in primitives that have kernels, for a card that multiplies `halves`."""
    size = dict(zip([*left, *right], a.shape + b.shape, strict=True))
    long = [label for label in out if is_long(size[label])]
    batch = [label for label in long if label in left and label in right]
    rows, columns = ([label for label in long if label not in other] for other in (right, left))
    depth = [label for label in left if label not in out and is_long(size[label])]
    if not (depth and (rows or columns)) or a.dtype not in (FLOAT32, FLOAT64):
        return as_reduction(a, left, b, right, out)
    if _widened_from(a) == _widened_from(b) in halves:  # their products are exact in float32 either way
        a = a.inputs[0]
        b = b.inputs[0]
    if columns and rows and long.index(columns[-1]) < long.index(rows[-1]):  # so that the result lies as it is wanted
        a, left, rows, b, right, columns = b, right, columns, a, left, rows
    product = GEMM(_merged(a, left, batch, rows, depth), _merged(b, right, batch, depth, columns))
    labels = [*batch, *rows, *columns]
    return arranged(P.reshape(product, [size[label] for label in labels]), labels, out)


def _widened_from(x: Value) -> DType:
    return x.inputs[0].dtype if x.primitive is P.PRIMITIVES["cast"] and x.dtype == FLOAT32 else x.dtype


def _merged(x: Value, labels: Labels, batch: Labels, first: Labels, second: Labels) -> Value:
    """`x` with one axis for each group of labels. If that takes a copy, the transposed use of `x` shares it."""
    size = dict(zip(labels, x.shape, strict=True))
    if first and second and labels.index(second[-1]) < labels.index(first[-1]):
        return P.swapaxes(_merged(x, labels, batch, second, first), 1, 2)
    sizes = [math.prod(size[label] for label in group) for group in (batch, first, second)]
    return P.reshape(arranged(x, labels, [*batch, *first, *second]), sizes)


def tile_product(product: Product) -> DeviceLaunch:
    """The call that runs `product`."""
    a = product.a
    b = product.b
    c = product.c
    (count, rows, depth) = a.shape
    columns = b.shape[2]
    work = Work(derived(_summary, count, rows, depth, columns), 2 * math.prod(c.shape) * depth, 0, product.origins)
    if _layout(c).transposed:  # cuBLAS writes no transposed result, so it is asked for b.T @ a.T
        a, b, c, rows, columns = _flipped(b), _flipped(a), _flipped(c), columns, rows
    dtypes = a.access.buffer.dtype, c.access.buffer.dtype
    form = GemmForm(*dtypes, count, rows, columns, depth, *map(_layout, (a, b, c)))
    return DeviceLaunch(form, (1, 1), [Pointer(*x.access[:2]) for x in (a, b, c)], [c.access.buffer], work)


def _summary(count: int, rows: int, depth: int, columns: int) -> str:
    return f"product {count} x [{rows}, {depth}] @ [{depth}, {columns}]"


def _layout(placed: Placed) -> Matrices:
    matrices = _matrices(placed)
    assert matrices
    return matrices


def _flipped(placed: Placed) -> Placed:
    (count, rows, columns) = placed.shape
    (batch_stride, down, across) = placed.access.strides
    return Placed(placed.access._replace(strides=(batch_stride, across, down)), (count, columns, rows))
