"""How a contraction becomes a panel product: the register tile, the packing of one operand, and splitting long sums."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from autodiff import primitives as P
from autodiff.backends.cpu.kernels.descriptions import PRODUCT_ROW_AXES, ProductForm
from autodiff.backends.cpu.lowering.narrow_operands import narrow_dtype
from autodiff.backends.cpu.runtime.target import Target, current_target
from autodiff.compiler import loop_ir as S
from autodiff.compiler.contractions import Labels, arranged, as_reduction
from autodiff.compiler.layout import laid_out
from autodiff.compiler.loop_ir import Access, Placed
from autodiff.compiler.scheduling import Scheduler
from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import FLOAT32, FLOAT64, Data, DType
from autodiff.core.formulas import always_divides, is_free, is_long, typical, typical_size
from autodiff.primitives import Kind, Primitive, Spec, Value

# Rows by vectors of accumulators, for each size of register file; the first is best on large matrices.
# More than eight rows would run x86 out of address registers.
_TILES = {
    16: ((6, 2), (4, 3), (5, 2), (6, 1), (4, 2), (2, 4), (1, 4)),
    32: ((6, 4), (5, 4), (7, 3), (8, 2), (6, 2), (6, 1), (4, 4), (2, 4), (1, 4)),
}
_FMA_LATENCY = 8  # sums that must be in flight to keep the units busy
_LEAST_DOT = 64  # the least depth for which a sum along the vectors is worth their final addition
_MOST_DOT_ROWS = 4
_FEW_ROWS, _LEAST_UNPACKED = 16, 1 << 18  # for so few rows, a matrix of more elements is read where it lies
_PART_DEPTH = 1024  # the least depth that is worth a part of its own
# Bytes between B's rows up to which packing gains nothing, for panels of four cache lines and for narrower ones.
_NEAR_WIDE_ROWS, _NEAR_ROWS = 1100, 256
ANY_REACH = 2**62


def _evaluate(a: Data, b: Data, batch: int, rows: int, columns: int, form: ProductForm) -> Data:
    lead = a.shape[:batch]
    depth = b.shape[-2]
    matrix = np.moveaxis(b, -3, -2).reshape(*b.shape[:batch], depth, -1)[..., :columns]
    product: Data = a.reshape(*lead, math.prod(a.shape[batch : batch + rows]), depth) @ matrix
    return product.reshape(*a.shape[: batch + rows], columns)


def _schedule(scheduler: Scheduler, value: Value) -> Access:
    a = scheduler.placed(value.inputs[0])
    b = scheduler.placed(value.inputs[1])
    if value.primitive is ROW_PRODUCT:
        b = _as_panels(b, value.params["form"].panel)
    target = scheduler.destination(value)
    if target is None or target.strides[-1] != 1:
        target = S.roomy(value.shape, value.dtype)
    result = Placed(target, value.shape)
    batch, form = value.params["batch"], value.params["form"]
    scheduler.statements.append(S.Product(a, b, result, batch, form, [value.origin], takes_epilogue=True))
    return target


# A is (*batch, *rows, *depth), B is (*batch, panels, depth, panel width), and the result (*batch, *rows, columns).
PANEL_PRODUCT = Primitive(
    "panel_product",
    Kind.BACKEND,
    _evaluate,
    lambda a, b, batch, rows, columns, form: Spec((*a.shape[: batch + rows], columns), a.dtype),
    kernel=_schedule,
)


def _as_panels(b: Placed, panel: int) -> Placed:
    """Padded rows, seen as panels that lie side by side."""
    (buffer, offset, (*lead, down, _)), (*batch, depth, columns) = b
    return Placed(Access(buffer, offset, (*lead, panel, down, 1)), (*batch, -(-columns // panel), depth, panel))


def _pad_rows(scheduler: Scheduler, value: Value) -> Access:
    """Zeros follow each row up to a whole panel. Rows are an odd number of panels apart, to spread in caches."""
    (source,), panel = value.inputs, value.params["panel"]
    *lead, columns = value.shape
    whole = (columns + panel - 1) // panel
    width = (whole // 2 * 2 + 1) * panel
    target = S.dense(S.Buffer(math.prod(lead) * width, value.dtype), (*lead, 2))
    target = target._replace(strides=(*[stride // 2 * width for stride in target.strides[:-1]], 1))
    last = target._replace(offset=(whole - 1) * panel)
    scheduler.add_loop((*lead, panel), [S.Store(last, S.number(0, value.dtype))])
    scheduler.add_loop(value.shape, [S.Store(target, scheduler.expr(source))])
    return target


# For a free number of columns, where the shape of whole panels would need guards: B is (*batch, depth, columns).
PADDED_ROWS = Primitive("padded_rows", Kind.BACKEND, lambda x, panel: x, lambda x, panel: x.spec, kernel=_pad_rows)
ROW_PRODUCT = Primitive(
    "row_product",
    Kind.BACKEND,
    lambda a, b, **params: _evaluate(a, b[..., None, :, :], **params),
    PANEL_PRODUCT.infer,
    kernel=_schedule,
)


def choose_form(rows: int, columns: int, dtype: DType) -> ProductForm:
    """The register tile that wastes least on this shape."""
    return _best_form(typical(rows), typical(columns), dtype, current_target())


@functools.lru_cache(maxsize=1024)
def _best_form(rows: int, columns: int, dtype: DType, target: Target) -> ProductForm:
    forms = [ProductForm(dtype, target.vector_bytes // dtype.itemsize, *tile) for tile in _TILES[target.registers]]

    def cycles(form: ProductForm) -> float:
        strips = -(-rows // form.rows) * -(-columns // form.panel)
        return strips * (max(form.rows * form.vectors, _FMA_LATENCY) + form.vectors + form.rows / 4)

    fastest = min(map(cycles, forms))
    return next(form for form in forms if cycles(form) <= 1.05 * fastest)


def expand_contraction(
    a: Value, left: Labels, b: Value, right: Labels, out: Labels, multiply: Callable[..., Value]
) -> Value:
    """`contract(a, left, b, right, out)`, in primitives that have kernels. `multiply` does as `panel_product`."""
    size = dict(zip([*left, *right], a.shape + b.shape, strict=True))
    free = [label for label in out if (label in left) != (label in right) and is_long(size[label])]
    column = free[-1] if free else None
    if column in left:
        a, left, b, right = b, right, a, left
    depth = [label for label in left if label not in out and is_long(size[label])]
    if column is None or not depth or a.dtype not in (FLOAT32, FLOAT64):
        return as_reduction(a, left, b, right, out)

    lies_along_depth = [x for x in right if is_long(size[x])][-1] == depth[-1]
    if lies_along_depth and len(free) == 1 and typical(size[depth[-1]]) >= _LEAST_DOT:
        return as_reduction(a, left, b, right, out)  # one row: each column is read once, where it lies
    is_few_rows = len(free) == 2 and free[0] in left and typical(size[free[0]]) <= _FEW_ROWS
    if lies_along_depth and is_few_rows and typical(b.size) > _LEAST_UNPACKED and narrow_dtype(b) is None:
        if not is_free(size[free[0]]) and size[free[0]] <= _MOST_DOT_ROWS:  # their sums fuse into one loop
            lines = P.split(a, size[free[0]], left.index(free[0]))
            return P.concatenate([as_reduction(x, left, b, right, out) for x in lines], out.index(free[0]))
        a, left, b, right, column = b, right, a, left, free[0]  # the few rows are packed instead, and fill the vectors

    rows = [label for label in free if label in left][-PRODUCT_ROW_AXES:]
    batch = [label for label in out if label not in (*rows, column) and is_long(size[label])]
    a = arranged(a, left, batch + rows + depth)
    b = arranged(b, right, [*batch, *depth, column])
    row_count, total_depth = (math.prod(size[label] for label in group) for group in (rows, depth))

    # Too few tiles to share among threads: make parts of the sum a batch axis, and add them afterwards.
    tiles = typical_size(size[x] for x in batch) * -(-typical(row_count) // 144) * -(-typical(size[column]) // 64)
    most_parts = min(32 // max(tiles, 2), typical(total_depth) // (_PART_DEPTH if tiles < 8 else 4 * _PART_DEPTH))
    parts = max(count for count in range(1, max(most_parts, 1) + 1) if always_divides(count, size[depth[0]]))
    if parts == 1:
        return arranged(multiply(a, b, len(batch), len(rows), row_count), [*batch, *rows, column], out)
    a = _split_off(a, len(batch) + len(rows), parts)
    b = _split_off(b, len(batch), parts)

    product = multiply(a, b, len(batch) + 1, len(rows), row_count)
    return arranged(P.reduce_sum(product, 0), [*batch, *rows, column], out)


def _split_off(x: Value, axis: int, parts: int) -> Value:
    return P.moveaxis(P.reshape(x, (*x.shape[:axis], parts, -1, *x.shape[axis + 1 :])), axis, 0)


def in_panels(b: Value, batch: int, form: ProductForm) -> Value:
    """`(*batch, *depth, columns)` as `(*batch, panels, *depth, panel width)`, with zeros to fill the last panel."""
    if b.shape[-1] % form.panel:
        b = laid_out(P.pad(b, [(0, 0)] * (b.ndim - 1) + [(0, -b.shape[-1] % form.panel)]))
    return P.moveaxis(P.reshape(b, (*b.shape[:-1], -1, form.panel)), -2, batch)


def panel_product(a: Value, b: Value, batch: int, rows: int, row_count: int) -> Value:
    """`(*batch, *rows, *depth)` times `(*batch, *depth, columns)`, both of one float dtype."""
    columns = b.shape[-1]
    form = choose_form(row_count, columns, a.dtype)
    if is_free(columns):
        multiply = ROW_PRODUCT
        b = P.reshape(PADDED_ROWS(b, panel=form.panel), (*b.shape[:batch], -1, columns))
    else:
        multiply = PANEL_PRODUCT
        near = _NEAR_WIDE_ROWS if form.panel * a.dtype.itemsize >= 256 else _NEAR_ROWS
        b = laid_out(in_panels(b, batch, form), reach=near if typical(row_count) > 2 * form.rows else ANY_REACH)
        b = P.reshape(b, (*b.shape[: batch + 1], -1, form.panel))
    lead = broadcast_shapes(a.shape[:batch], b.shape[:batch])
    a, b = (P.broadcast_to(x, lead + x.shape[batch:]) for x in (a, b))
    return multiply(a, b, batch=batch, rows=rows, columns=columns, form=form)
