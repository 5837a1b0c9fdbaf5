"""What every back end does with the labelled axes of a contraction."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from autodiff import primitives as P
from autodiff.core.formulas import is_long
from autodiff.primitives import Value

Labels = Sequence[Hashable]
Contract = Callable[[Value, Labels, Value, Labels, Labels], Value]


def arranged(x: Value, labels: Labels, order: Labels) -> Value:
    """`x` with its axes in the order of some labels. Those it lacks get size 1, and it must drop only size 1."""
    if labels == order:
        return x
    sizes = dict(zip(labels, x.shape, strict=True))
    axes = [labels.index(label) for label in order if label in sizes]
    x = P.transpose(x, axes + [axis for axis in range(x.ndim) if axis not in axes])
    return P.reshape(x, [sizes.get(label, 1) for label in order])


def as_reduction(a: Value, left: Labels, b: Value, right: Labels, out: Labels) -> Value:
    """`contract(a, left, b, right, out)` as a sum of elementwise products, for what is no matrix product of floats."""
    depth = [label for label, size in zip(left, a.shape, strict=True) if label not in out and is_long(size)]
    terms = arranged(a, left, [*out, *depth]) * arranged(b, right, [*out, *depth])
    return P.cast(P.reduce_sum(terms, range(len(out), terms.ndim)), a.dtype)
