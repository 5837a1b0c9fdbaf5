"""Primitives that only change strides, and `place`, which writes through them.

The kernel form of a view is `restride(shape, strides, **params)`. It gives the offset and strides
of the result in the same memory, or None if the memory does not allow it.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.axes import normalize_axes, normalize_axis
from autodiff.core.dtypes import Data, DType, Scalar, Shape
from autodiff.core.errors import ShapeError
from autodiff.core.formulas import all_equal, divides, is_free, same
from autodiff.core.spans import Span, whole
from autodiff.ir.sources import constant, iota
from autodiff.ir.value import Kind, Primitive, Spec, Term, Value
from autodiff.primitives.promotion import cast, common_dtype


@functools.lru_cache(maxsize=4096)
def _restride_reshape(old: Shape, strides: Shape, shape: Shape) -> tuple[int, Shape] | None:
    runs: list[list[int]] = []  # [size, stride] of the axes that walk as one, innermost first
    for size, stride in zip(reversed(old), reversed(strides), strict=True):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1][0] *= size
        elif size != 1:
            runs.append([size, stride])
    result = []
    for size in reversed(shape):
        if size == 1 or 0 in shape:
            result.append(0)
            continue
        if not divides(size, runs[0][0]):
            return None
        result.append(runs[0][1])
        runs[0] = [runs[0][0] // size, runs[0][1] * size]
        if runs[0][0] == 1:
            del runs[0]
    return 0, tuple(reversed(result))


def _restride_broadcast(old: Shape, strides: Shape, shape: Shape) -> tuple[int, Shape]:
    kept = tuple(stride if size != 1 else 0 for size, stride in zip(old, strides, strict=True))
    return 0, (0,) * (len(shape) - len(old)) + kept


RESHAPE = Primitive(
    "reshape",
    Kind.VIEW,
    evaluate=lambda x, shape: x.reshape(shape),
    infer=lambda x, shape: Spec(shape, x.dtype),
    vjp=lambda grad, out, x, shape: [reshape(grad, x.shape)],
    kernel=_restride_reshape,
)
TRANSPOSE = Primitive(
    "transpose",
    Kind.VIEW,
    evaluate=lambda x, axes: x.transpose(axes),
    infer=lambda x, axes: Spec(tuple(x.shape[axis] for axis in axes), x.dtype),
    vjp=lambda grad, out, x, axes: [transpose(grad, [axes.index(axis) for axis in range(x.ndim)])],
    kernel=lambda old, strides, axes: (0, tuple(strides[axis] for axis in axes)),
)
BROADCAST = Primitive(
    "broadcast",
    Kind.VIEW,
    evaluate=lambda x, shape: np.broadcast_to(x, shape),
    infer=lambda x, shape: Spec(shape, x.dtype),
    vjp=lambda grad, out, x, shape: [grad],
    kernel=_restride_broadcast,
)
SLICE = Primitive(
    "slice",
    Kind.VIEW,
    evaluate=lambda x, spans: x[(*map(Span.as_slice, spans), ...)],
    infer=lambda x, spans: Spec(tuple([span.length for span in spans]), x.dtype),
    vjp=lambda grad, out, x, spans: [place(full(x.shape, 0, grad.dtype), [(grad, region(spans))])],
    kernel=lambda old, strides, spans: (
        sum(span.start * stride for span, stride in zip(spans, strides, strict=True)),
        tuple(span.step * stride for span, stride in zip(spans, strides, strict=True)),
    ),
)


def reshape(x: Value, shape: Iterable[int]) -> Value:
    """The same elements in another shape; one size may be -1."""
    wanted = sizes = tuple(shape)
    known = math.prod(size for size in wanted if size != -1)
    if wanted.count(-1) == 1 and known > 0:
        sizes = tuple(x.size // known if size == -1 else size for size in wanted)
    if math.prod(sizes) != x.size or any(size < 0 for size in sizes):
        raise ShapeError(
            f"cannot reshape {x.shape} into {wanted}. The sizes must multiply to {x.size}, with at most one -1."
        )
    return x if same(sizes, x.shape) else RESHAPE(x, shape=sizes)


def transpose(x: Value, axes: Iterable[int] | None = None) -> Value:
    """The axes in another order, reversed by default."""
    order = normalize_axes(reversed(range(x.ndim)) if axes is None else axes, x.ndim)
    if len(order) != x.ndim:
        raise ShapeError(f"axes {order} do not fit shape {x.shape}. Name each of its {x.ndim} axes once.")
    return x if order == tuple(range(x.ndim)) else TRANSPOSE(x, axes=order)


def moveaxis(x: Value, source: int, destination: int) -> Value:
    """One axis moved, the others keeping their order."""
    order = list(range(x.ndim))
    order.insert(normalize_axis(destination, x.ndim), order.pop(normalize_axis(source, x.ndim)))
    return transpose(x, order)


def swapaxes(x: Value, first: int, second: int) -> Value:
    """Two axes exchanged."""
    order = list(range(x.ndim))
    first, second = normalize_axis(first, x.ndim), normalize_axis(second, x.ndim)
    order[first], order[second] = second, first
    return transpose(x, order)


def broadcast_to(x: Value, shape: Iterable[int]) -> Value:
    """`x` repeated along new leading axes and along its axes of size 1."""
    sizes = tuple(shape)
    pairs = zip(reversed(x.shape), reversed(sizes), strict=False)
    if len(sizes) < x.ndim or any(size < 0 for size in sizes) or any(old not in (new, 1) for old, new in pairs):
        raise ShapeError(f"cannot broadcast {x.shape} to {sizes}. Only sizes of 1 stretch, and none is negative.")
    return x if same(sizes, x.shape) else BROADCAST(x, shape=sizes)


def full(shape: Iterable[int], fill: Term, dtype: DType) -> Value:
    """An array of one value."""
    return broadcast_to(cast(fill, dtype), shape)


def zeros_like(x: Value) -> Value:
    """Zeros of the shape and dtype of `x`."""
    return full(x.shape, 0, x.dtype)


def expand_dims(x: Value, axes: int | Sequence[int]) -> Value:
    """Axes of size 1 inserted at these positions of the result."""
    ndim = x.ndim + (1 if isinstance(axes, int) else len(axes))
    new, sizes = normalize_axes(axes, ndim), iter(x.shape)
    return reshape(x, [1 if axis in new else next(sizes) for axis in range(ndim)])


def squeeze(x: Value, axes: int | Sequence[int] | None = None) -> Value:
    """Axes of size 1 removed; all of them by default."""
    gone = [axis for axis in range(x.ndim) if x.shape[axis] == 1] if axes is None else normalize_axes(axes, x.ndim)
    if any(x.shape[axis] != 1 for axis in gone):
        raise ShapeError(f"cannot remove axes {axes} of shape {x.shape}. Only axes of size 1 can go.")
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in gone])


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    """`shape` with another size on an `axis` that is counted from the front."""
    return (*shape[:axis], size, *shape[axis + 1 :])


def along(x: Value, axis: int, ndim: int) -> Value:
    """A vector laid along `axis`, to broadcast against an array of `ndim` axes."""
    axis = normalize_axis(axis, ndim)
    return reshape(x, [x.size if position == axis else 1 for position in range(ndim)])


def positions(shape: Shape, axis: int) -> Value:
    """Each element's index on `axis`, to broadcast against an array of `shape`."""
    return along(iota(shape[normalize_axis(axis, len(shape))]), axis, len(shape))


def spans_of(shape: Shape, slices: dict[int, slice]) -> tuple[Span, ...]:
    """The indexes that Python slices select on some axes; the other axes are whole."""
    spans = list(map(whole, shape))
    for axis, chosen in slices.items():
        spans[axis] = Span.of(shape[normalize_axis(axis, len(shape))], chosen)
    return tuple(spans)


def sliced(x: Value, slices: dict[int, slice]) -> Value:
    """`x` under Python slices on some axes."""
    spans = spans_of(x.shape, slices)
    return x if same(spans, tuple(map(whole, x.shape))) else SLICE(x, spans=spans)


def slice_axis(x: Value, axis: int, start: int | None, stop: int | None, step: int | None = None) -> Value:
    """`x` under one Python slice."""
    return sliced(x, {axis: slice(start, stop, step)})


def flip(x: Value, axes: int | Sequence[int] | None = None) -> Value:
    """The order of elements reversed along `axes`."""
    return sliced(x, dict.fromkeys(normalize_axes(axes, x.ndim), slice(None, None, -1)))


def split(x: Value, sections: int, axis: int) -> list[Value]:
    """Equal parts along `axis`."""
    size = x.shape[normalize_axis(axis, x.ndim)]
    if sections < 1 or size % sections:
        raise ShapeError(f"cannot split axis {axis} of {x.shape} into {sections} equal parts. Use a divisor of {size}.")
    each = size // sections
    return [slice_axis(x, axis, part * each, (part + 1) * each) for part in range(sections)]


def unstack(x: Value, axis: int = 0) -> list[Value]:
    """The slices along `axis`, each without that axis."""
    x = moveaxis(x, axis, 0)
    return [squeeze(slice_axis(x, 0, at, at + 1), 0) for at in range(x.shape[0])]


def diagonal(x: Value, offset: int = 0, axis1: int = -2, axis2: int = -1) -> Value:
    """The diagonal of two axes that lies `offset` above the main one, as a new last axis. It is a strided view."""
    plane = normalize_axes((axis1, axis2), x.ndim)
    x = transpose(x, [*[axis for axis in range(x.ndim) if axis not in plane], *plane])
    *others, rows, columns = x.shape
    top, left = max(-offset, 0), max(offset, 0)
    start, count = top * columns + left, max(min(rows - top, columns - left), 0)
    return slice_axis(reshape(x, (*others, rows * columns)), -1, start, start + count * (columns + 1), columns + 1)


class Region(NamedTuple):
    """A writable view of an array, named by a view primitive and its parameters."""

    view: Primitive
    params: tuple[tuple[str, Any], ...]

    def of(self, x: Value) -> Value:
        """Read this region of `x`."""
        return self.view(x, **dict(self.params))


def region(spans: Iterable[Span]) -> Region:
    """The region that a slice reads."""
    return Region(SLICE, (("spans", tuple(spans)),))


def _place(base: Data, *parts: Data, regions: tuple[Region, ...], accumulate: bool) -> Data:
    result = np.array(base, order="C")
    for part, (view, params) in zip(parts, regions, strict=True):
        target = view.evaluate(result, **dict(params))
        target[...] = target + part if accumulate else part
    return result


def _place_vjp(
    grad: Value, out: Value, base: Value, *parts: Value, regions: tuple[Region, ...], accumulate: bool
) -> list[Value]:
    blanks = [(cast(0, grad.dtype), target) for target in regions]
    return [grad if accumulate else place(grad, blanks), *(target.of(grad) for target in regions)]


PLACE = Primitive("place", Kind.PLACEMENT, _place, lambda base, *parts, **_: base.spec, _place_vjp)


def place(base: Value, parts: Sequence[tuple[Value, Region]], accumulate: bool = False) -> Value:
    """`base` with each part written to its region, or added there. Only added parts may overlap."""
    fitted = [broadcast_to(cast(part, base.dtype), target.of(base).shape) for part, target in parts]
    return PLACE(base, *fitted, regions=tuple(target for _, target in parts), accumulate=accumulate)


def pad(x: Value, widths: Sequence[tuple[int, int]], fill: Term = 0) -> Value:
    """`x` with a border of (before, after) elements on each axis; a negative width crops."""
    x = sliced(x, {axis: slice(max(-a, 0), max(x.shape[axis] + min(b, 0), 0)) for axis, (a, b) in enumerate(widths)})
    widths = [(max(before, 0), max(after, 0)) for before, after in widths]
    if not any(map(any, widths)):
        return x
    shape = [before + size + after for size, (before, after) in zip(x.shape, widths, strict=True)]
    inside = region(Span(before, size) for size, (before, _) in zip(x.shape, widths, strict=True))
    return place(full(shape, fill, x.dtype), [(x, inside)])


def concatenate(values: Sequence[Value], axis: int) -> Value:
    """Arrays joined along an existing axis."""
    if not values:
        raise ShapeError("there is nothing to join. Give at least one array.")
    axis = normalize_axis(axis, values[0].ndim)
    if not all_equal([(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in values]):
        shapes = ", ".join(str(x.shape) for x in values)
        raise ShapeError(f"cannot join shapes {shapes} along axis {axis}. They must agree on every other axis.")
    if len(values) == 1:
        return values[0]
    edges = [0, *itertools.accumulate(x.shape[axis] for x in values)]
    shape = with_size(values[0].shape, axis, edges[-1])
    regions = [region(spans_of(shape, {axis: slice(*edge)})) for edge in itertools.pairwise(edges)]
    return place(full(shape, 0, common_dtype(*values)), list(zip(values, regions, strict=True)))


def stack(values: Sequence[Value], axis: int = 0) -> Value:
    """Arrays of one shape joined along a new axis."""
    if not all_equal([x.shape for x in values]):
        raise ShapeError(f"cannot stack shapes {', '.join(str(x.shape) for x in values)}. They must be equal.")
    return concatenate([expand_dims(x, axis) for x in values], axis)


def vector(numbers: Sequence[Scalar], dtype: DType) -> Value:
    """A few numbers, which may be formulas."""
    return stack([constant(x, dtype) for x in numbers]) if is_free(numbers) else constant(numbers, dtype)
