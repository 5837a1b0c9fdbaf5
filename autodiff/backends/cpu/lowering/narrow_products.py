"""Contractions of bfloat16 or bytes. In a Program they are float32 contractions of casts, and they mean just that."""

from __future__ import annotations

import dataclasses
import functools
import operator
from typing import Any

import numpy as np

from autodiff import primitives as P
from autodiff.backends.cpu.kernels.descriptions import ProductForm
from autodiff.backends.cpu.kernels.multipliers import WORD, Multiplier, dot_product
from autodiff.backends.cpu.lowering import panel_products, product_tiling
from autodiff.backends.cpu.lowering.launches import Launch, Stream
from autodiff.backends.cpu.lowering.narrow_operands import is_cast, narrow_dtype, rebuilt
from autodiff.backends.cpu.runtime.target import current_target
from autodiff.compiler import loop_ir as S
from autodiff.compiler.contractions import Labels
from autodiff.compiler.layout import laid_out
from autodiff.compiler.loop_ir import Access, Buffer, Placed
from autodiff.compiler.scheduling import Scheduler
from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import FLOAT32, INT8, INT32, UINT8, Data, DType, as_dtype, is_bfloat16
from autodiff.core.formulas import always_divides, is_free, is_long, same, typical
from autodiff.primitives import Kind, Primitive, Spec, Value

# Past this many rows a product waits for arithmetic and not for memory, so B is better widened once, as it is packed.
_MOST_WIDENING_ROWS = 128
_BYTE_SHIFTS = {(INT8, "uint8"): 128, (UINT8, "int8"): -128}  # for an instruction that takes the other kind of byte


def _evaluate(a: Data, b: Data, form: ProductForm, **params: int) -> Data:
    assert form.multiplier
    elements = np.ascontiguousarray(b).view(as_dtype(form.multiplier.b))
    grouped = elements.reshape(*b.shape[:-1], form.panel, form.multiplier.group)
    panels = np.swapaxes(grouped, -1, -2).reshape(*b.shape[:-2], -1, form.panel)
    wide = [x.astype(FLOAT32) for x in (a, panels)]
    product: Data = panel_products.PANEL_PRODUCT.evaluate(*wide, form=form, **params)
    return product


def _schedule(scheduler: Scheduler, value: Value) -> Access:
    for operand in value.inputs:
        if (count := _per_word(operand)) > 1:
            *outer, last = scheduler.stored(operand).strides
            if not (same(last, 1) and all(always_divides(count, stride) for stride in outer)):
                scheduler.copied(operand)  # since it is walked in whole words
    target: Access = panel_products.PANEL_PRODUCT.kernel(scheduler, value)
    return target


# As a panel product, but an instruction's B is (*batch, panels, depth / group, panel width) words. It gives float32.
NARROW_PRODUCT = Primitive(
    "narrow_product",
    Kind.BACKEND,
    _evaluate,
    lambda a, b, batch, rows, columns, form: Spec((*a.shape[: batch + rows], columns), FLOAT32),
    kernel=_schedule,
)


def _word_kernel(*parts: Any) -> Any:
    bits = 8 * WORD // len(parts)
    fields = [(x.to_memory().cast(INT32) & (2**bits - 1)) << (bits * k) for k, x in enumerate(parts)]
    return functools.reduce(operator.or_, fields)


# Its inputs side by side in 32 bits. Storing them one by one, a word apart, would not vectorise.
_WORD_OF = Primitive(
    "word_of",
    Kind.ELEMENTWISE,
    lambda *parts: np.ascontiguousarray(np.stack(parts, -1)).view(INT32)[..., 0],
    lambda *parts: Spec(parts[0].shape, INT32),
    kernel=_word_kernel,
    cost=4,
)


def expand_contraction(a: Value, left: Labels, b: Value, right: Labels, out: Labels) -> Value:
    """`contract(a, left, b, right, out)`, in primitives that have kernels. Narrow operands are read as they are."""
    if _is_one_row(a, left, right):
        b = _stored_narrow(b)
    elif _is_one_row(b, right, left):
        a = _stored_narrow(a)
    return panel_products.expand_contraction(a, left, b, right, out, _product)


def _is_one_row(x: Value, own: Labels, other: Labels) -> bool:
    return not any(is_long(size) for label, size in zip(own, x.shape, strict=True) if label not in other)


def _stored_narrow(x: Value) -> Value:
    """`x`, such that weights that are rounded on their way to it are kept rounded, and half the bytes are read."""
    dtype = narrow_dtype(x)
    if dtype is None:
        return x
    return rebuilt(x, dtype, lambda narrow: P.cast(laid_out(narrow) if is_cast(narrow) else narrow, FLOAT32))


def _instruction(a: Value, b: Value) -> Multiplier | None:
    """The CPU's instruction for operands of these dtypes, if it has one."""
    a_dtype, b_dtype = narrow_dtype(a), narrow_dtype(b)
    if a_dtype is None or b_dtype is None or b_dtype == UINT8 or is_bfloat16(a_dtype) != is_bfloat16(b_dtype):
        return None
    return dot_product(current_target(), not is_bfloat16(b_dtype))


def in_whole_groups(a: Value, a_axis: int, b: Value, b_axis: int) -> tuple[Value, Value]:
    """Both operands, with zeros along the axis that is summed if the instruction for them needs a longer one."""
    dot, length = _instruction(a, b), a.shape[a_axis]
    if dot is None or is_free(length) or length % dot.group == 0:
        return a, b

    def padded(x: Value, summed: int) -> Value:
        return P.pad(x, [(0, -length % dot.group if axis == summed else 0) for axis in range(x.ndim)])

    return padded(a, a_axis), padded(b, b_axis)


def _multiplier(a: Value, b: Value, row_count: int) -> Multiplier | None:
    """The fastest way to multiply these, unless that is to widen both first."""
    b_dtype = narrow_dtype(b)
    if b_dtype is None or b_dtype == UINT8 or is_free(b.shape[-1]):
        return None
    dot = _instruction(a, b)
    if dot and always_divides(dot.group, a.shape[-1]):
        return dot
    return Multiplier("float32", b_dtype.name, 1) if typical(row_count) <= _MOST_WIDENING_ROWS else None


def _converted(x: Value, dtype: DType) -> tuple[Value, int]:
    """An operand in the dtype that a multiplier takes, and what was added to each element to make it fit."""
    narrow = narrow_dtype(x)
    if narrow is None or dtype == FLOAT32:
        return x, 0
    shift = _BYTE_SHIFTS.get((narrow, dtype.name), 0)
    return rebuilt(x, narrow, lambda part: P.cast(P.cast(part, INT32) + shift if shift else part, dtype)), shift


def _in_grouped_panels(b: Value, batch: int, form: ProductForm, group: int) -> Value:
    """B's panels, with the elements that one instruction sums in one word."""
    panels = panel_products.in_panels(b, batch, form)
    if group > 1:
        panels = laid_out(panels, reach=panel_products.ANY_REACH)  # only whole rows are transposed in registers
        grouped = P.reshape(panels, (*panels.shape[:-2], -1, group, form.panel))
        panels = _WORD_OF(*P.split(grouped, group, grouped.ndim - 2))
    return P.reshape(laid_out(panels), (*panels.shape[: batch + 1], -1, form.panel))


def _product(a: Value, b: Value, batch: int, rows: int, row_count: int) -> Value:
    """`(*batch, *rows, *depth)` times `(*batch, *depth, columns)`."""
    if b.ndim == batch + 2 and not is_free(b.shape[-1]):
        a, b = in_whole_groups(a, a.ndim - 1, b, batch)
    multiplier = _multiplier(a, b, row_count)
    if multiplier is None:
        return panel_products.panel_product(a, b, batch, rows, row_count)
    columns = b.shape[-1]
    form = panel_products.choose_form(row_count, columns, FLOAT32)._replace(multiplier=multiplier)
    a, shift = _converted(a, as_dtype(multiplier.a))
    panels = _in_grouped_panels(_converted(b, as_dtype(multiplier.b))[0], batch, form, multiplier.group)
    lead = broadcast_shapes(a.shape[:batch], b.shape[:batch])
    operands = [P.broadcast_to(x, lead + x.shape[batch:]) for x in (a, panels)]
    product = NARROW_PRODUCT(*operands, batch=batch, rows=rows, columns=columns, form=form)
    if not shift:
        return product
    excess = P.reduce_sum(b, range(batch, b.ndim - 1)) * shift
    return product - P.reshape(excess, (*b.shape[:batch], *[1] * rows, columns))


def _per_word(elements: Buffer | Value) -> int:
    return WORD // elements.dtype.itemsize


def _in_words(placed: Placed) -> Placed:
    """An operand whose last axis is contiguous, seen as 32-bit words in a stand-in for its buffer."""
    (buffer, _, (*outer, _)), (*lead, last) = placed
    count = _per_word(buffer)
    if count == 1:
        return placed
    words = Buffer(buffer.size // count, FLOAT32)
    return Placed(Access(words, 0, (*[stride // count for stride in outer], 1)), (*lead, last // count))


def tile_product(product: S.Product) -> Launch:
    """The launch that runs any product. A narrow one is tiled as the float32 product of its words."""
    if product.form.multiplier is None:
        return product_tiling.tile_product(product)
    in_words = dataclasses.replace(product, a=_in_words(product.a), b=_in_words(product.b))
    launch = product_tiling.tile_product(in_words)
    for position, (buffer, offset, _) in enumerate([product.a.access, product.b.access]):
        steps = [step * _per_word(buffer) for step in launch.streams[position].steps]
        launch.streams[position] = Stream(buffer, offset, steps)
    launch.work = launch.work._replace(flops=launch.work.flops * product.form.multiplier.group)
    return launch
