"""Softmax and standardisation, with gradients in their short, stable forms."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from autodiff.core.axes import normalize_axes, normalize_axis
from autodiff.core.dtypes import FLOAT64, floating
from autodiff.ir.value import Value
from autodiff.primitives.arithmetic import equal
from autodiff.primitives.checks import stop_gradient, with_gradient
from autodiff.primitives.promotion import cast, where, widened
from autodiff.primitives.reductions import reduce_any, reduce_max, reduce_mean, reduce_sum
from autodiff.primitives.transcendental import exp, log, sqrt
from autodiff.primitives.views import broadcast_to, reshape, slice_axis


def _shifted(x: Value, axis: int, keep: Value | None) -> tuple[Value, Value, Value]:
    """`x` less its largest kept entry, the exponentials of that, and their sum; an all-masked line sums to 1."""
    if keep is None:
        shifted = x - stop_gradient(reduce_max(x, axis, keepdims=True))
        powers = exp(shifted)
        return shifted, powers, reduce_sum(powers, axis, keepdims=True)
    keep = broadcast_to(keep, x.shape)
    largest = stop_gradient(reduce_max(where(keep, x, -math.inf), axis, keepdims=True))
    shifted = where(keep, x - largest, -math.inf)
    powers = exp(shifted)
    total = reduce_sum(powers, axis, keepdims=True)
    return shifted, powers, where(equal(total, 0) & ~reduce_any(keep, axis, keepdims=True), 1, total)


@dataclass(frozen=True)
class SoftmaxRule:
    """The gradient of a softmax, by which a search for attention also knows one."""

    axis: int

    def __call__(self, grad: Value, shares: Value, x: Value, *keep: Value) -> list[Value | None]:
        """The gradients for `x` and its mask."""
        return [shares * (grad - reduce_sum(grad * shares, self.axis, True)), *[None] * len(keep)]


def softmax(x: Value, axis: int, keep: Value | None = None) -> Value:
    """Softmax over the entries where `keep` holds; the others get probability and gradient 0."""
    axis, wide = normalize_axis(axis, x.ndim), widened(x)
    if x.size:
        _, powers, total = _shifted(wide, axis, keep)
        wide = with_gradient(powers * (1 / total), [wide] if keep is None else [wide, keep], SoftmaxRule(axis))
    return cast(wide, floating(x.dtype))


def log_softmax(x: Value, axis: int, keep: Value | None = None) -> Value:
    """Log-softmax over the entries where `keep` holds; the others get -inf and gradient 0."""
    axis, wide = normalize_axis(axis, x.ndim), widened(x)

    def pull(grad: Value, out: Value, x: Value, *mask: Value) -> list[Value | None]:
        grad = where(mask[0], grad, 0) if mask else grad
        return [grad - exp(out) * reduce_sum(grad, axis, True), *[None] * len(mask)]

    if x.size:
        shifted, _, total = _shifted(wide, axis, keep)
        wide = with_gradient(shifted - log(total), [wide] if keep is None else [wide, keep], pull)
    return cast(wide, floating(x.dtype))


Averaging = Callable[[Sequence[Value], Sequence[int]], list[Value]]


def own_means(terms: Sequence[Value], axes: Sequence[int]) -> list[Value]:
    """The mean of each of `terms` over `axes`, which keep size 1."""
    return [reduce_mean(term, axes, keepdims=True) for term in terms]


@dataclass(frozen=True)
class GroupMeans:
    """Averaging over each of some `groups` of channels too, which lie on axis 1.

    Each channel is summed and gets its result by itself, so loops run at full width wherever the channels lie.
    """

    groups: int

    def __call__(self, terms: Sequence[Value], axes: Sequence[int]) -> list[Value]:
        """The mean of each of `terms`."""
        return list(map(self.pooled, own_means(terms, axes)))

    def pooled(self, x: Value) -> Value:
        """For each channel, its group's mean."""
        grouped = reshape(x, (x.shape[0], self.groups, x.shape[1] // self.groups))
        return reshape(broadcast_to(_mean_about_first(grouped, [2]), grouped.shape), x.shape) if x.size else x


def _mean_about_first(x: Value, axes: Sequence[int]) -> Value:
    """The mean, as an offset from the first element. Far from zero, the rounding of a plain sum exceeds the spread."""
    first = x
    for axis in axes:
        first = slice_axis(first, axis, 0, 1)
    first = stop_gradient(first)
    return first + reduce_mean(x - first, axes, keepdims=True)


def mean_and_variance(x: Value, axes: Sequence[int], means: Averaging = own_means) -> tuple[Value, Value]:
    """The mean and the biased variance over `axes`, which keep size 1."""
    if means is own_means and x.size:
        mean = _mean_about_first(x, axes)
    elif isinstance(means, GroupMeans) and x.size:
        mean = means.pooled(_mean_about_first(x, axes))
    else:  # ranks have no element in common
        mean = cast(means([cast(x, FLOAT64)], axes)[0], x.dtype)
    centred = x - mean
    (variance,) = means([centred * centred], axes)
    return mean, variance


def standardize(
    x: Value, axes: Iterable[int], epsilon: float, means: Averaging = own_means
) -> tuple[Value, Value, Value]:
    """`(x - mean) / sqrt(variance + epsilon)`, the mean and the biased variance over `axes`, which keep size 1.

    16-bit floats come back as float32.
    """
    over, x = normalize_axes(axes, x.ndim), widened(x)
    mean, variance = mean_and_variance(x, over, means)
    scale = 1 / sqrt(variance + epsilon)

    def pull(grad: Value, out: Value, x: Value, scale: Value) -> list[Value | None]:
        level, slope = means([grad, grad * out], over)
        return [(grad - level - out * slope) * scale, None]

    return with_gradient((x - mean) * scale, [x, scale], pull), mean, variance
