"""The sum of products of two arrays over labelled axes, which serves every matrix product."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import Data, Shape, computed_in
from autodiff.core.errors import ShapeError
from autodiff.ir.value import Kind, Primitive, Spec, Value
from autodiff.primitives.promotion import cast, common_dtype
from autodiff.primitives.views import broadcast_to, expand_dims, reshape, squeeze

Labels = tuple[Shape, Shape, Shape]  # one number for each axis of the two inputs and of the result


def _sizes(a: Shape, b: Shape, labels: Labels) -> dict[int, int]:
    return dict(zip(labels[0] + labels[1], a + b, strict=True))


@functools.lru_cache(maxsize=1024)
def as_matmul(a: Shape, b: Shape, labels: Labels) -> tuple[Any, ...]:
    """The transposes and reshapes that turn a contraction into one batched matrix product."""
    (left, right, out), size = labels, _sizes(a, b, labels)
    batch = [label for label in out if label in left and label in right]
    rows, columns = [label for label in out if label not in right], [label for label in out if label not in left]
    inner = [label for label in left if label not in out]

    def arranged(own: Shape, *groups: list[int]) -> tuple[list[int], list[int]]:
        sizes = [math.prod(size[label] for label in group) for group in groups]
        return [own.index(label) for group in groups for label in group], sizes

    product = batch + rows + columns
    return (
        *arranged(left, batch, rows, inner),
        *arranged(right, batch, inner, columns),
        [size[label] for label in product],
        [product.index(label) for label in out],
    )


def _evaluate(a: Data, b: Data, labels: Labels) -> Data:
    a_axes, a_shape, b_axes, b_shape, shape, axes = as_matmul(a.shape, b.shape, labels)
    product: Data = np.matmul(a.transpose(a_axes).reshape(a_shape), b.transpose(b_axes).reshape(b_shape))
    return product.reshape(shape).transpose(axes)


def _infer(a: Value, b: Value, labels: Labels) -> Spec:
    size = _sizes(a.shape, b.shape, labels)
    if any(size[label] != extent for label, extent in zip(labels[0], a.shape, strict=True)):
        raise ShapeError(f"shapes {a.shape} and {b.shape} differ on an axis that they share. Make those sizes equal.")
    return Spec(tuple(size[label] for label in labels[2]), a.dtype)


def _vjp(grad: Value, out: Value, a: Value, b: Value, labels: Labels) -> list[Value]:
    left, right, result = labels
    return [contract(grad, result, b, right, left), contract(grad, result, a, left, right)]


CONTRACT = Primitive("contract", Kind.CONTRACTION, _evaluate, _infer, _vjp)


def contract(
    a: Value, a_labels: Sequence[Hashable], b: Value, b_labels: Sequence[Hashable], labels: Sequence[Hashable]
) -> Value:
    """Two-operand einsum, as in `contract(x, "bi", w, "oi", "bo")`.

    Each label appears in at least two of the three lists, and at most once in each.
    """
    number = {label: position for position, label in enumerate(dict.fromkeys([*a_labels, *b_labels]))}
    numbered = tuple(tuple(number[label] for label in group) for group in (a_labels, b_labels, labels))
    dtype = common_dtype(a, b)
    working = computed_in(dtype)
    return cast(CONTRACT(cast(a, working), cast(b, working), labels=numbered), dtype)


def _require_inner(a: Value, b: Value) -> None:
    if not a.ndim or not b.ndim:
        raise ShapeError(f"needs at least one axis in each operand, got {a.shape} @ {b.shape}. Use * for scalars.")
    columns, rows = a.shape[-1], b.shape[max(b.ndim - 2, 0)]
    if columns != rows:
        raise ShapeError(
            f"inner sizes differ, {a.shape} @ {b.shape}. "
            f"Give the second operand {columns} rows, or the first {rows} columns."
        )


def matmul(a: Value, b: Value) -> Value:
    """NumPy's matrix product, with its broadcasting and its rules for vectors."""
    _require_inner(a, b)
    if b.ndim == 1:
        return contract(a, range(a.ndim), b, [a.ndim - 1], range(a.ndim - 1))
    if a.ndim == 1:
        return squeeze(matmul(expand_dims(a, 0), b), -2)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    labels: list[Hashable] = list(range(len(batch)))
    if b.ndim == 2:
        return contract(a, [*labels, "m", "k"], b, "kn", [*labels, "m", "n"])
    a, b = broadcast_to(a, batch + a.shape[-2:]), broadcast_to(b, batch + b.shape[-2:])
    return contract(a, [*labels, "m", "k"], b, [*labels, "k", "n"], [*labels, "m", "n"])


def tensordot(a: Value, b: Value, a_axes: Sequence[int], b_axes: Sequence[int]) -> Value:
    """The sum over pairs of axes, given from the front; the rest of `a`'s axes come before the rest of `b`'s."""
    if [a.shape[axis] for axis in a_axes] != [b.shape[axis] for axis in b_axes]:
        raise ShapeError(
            f"axes {tuple(a_axes)} of {a.shape} and axes {tuple(b_axes)} of {b.shape} differ in size. Make them equal."
        )
    paired = dict(zip(b_axes, a_axes, strict=True))
    b_labels = [paired.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    return contract(a, range(a.ndim), b, b_labels, [x for x in [*range(a.ndim), *b_labels] if x not in a_axes])


def linear(x: Value, weight: Value) -> Value:
    """`x @ weight.T` over the last axis of `x`."""
    rows = reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))
    return reshape(contract(rows, "bi", weight, "oi", "bo"), (*x.shape[:-1], weight.shape[0]))
