"""How a convolution and its gradients become contractions over windows of channels-last images."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from autodiff import primitives as P
from autodiff.compiler.contractions import Contract, arranged
from autodiff.compiler.layout import laid_out
from autodiff.core.dtypes import Shape
from autodiff.core.formulas import is_free
from autodiff.primitives import Value, Window
from autodiff.primitives.convolution import Moves

_MOST_WRITTEN_TAPS = 25
_MULTIPLY_ADD = P.elementwise("multiply_add", lambda x, y, z: x * y + z, lambda x, y, z: x.fma(y, z), None)


class Convolutions(NamedTuple):
    """A device's way to compute a convolution and its weights' gradient. The data's gradient follows from the first."""

    forward: Callable[[Value, Value, Moves, int], Value]
    backward_weight: Callable[[Value, Value, Moves, int], Value]

    def expand(self, value: Value) -> Value:
        """One of the three convolution primitives, in primitives that have kernels."""
        first, second = value.inputs
        moves = value.params["moves"]
        groups = value.params["groups"]
        if value.primitive is P.CONVOLVE_DATA:
            return _backward_data(first, second, moves, groups, value.params["space"], self)
        rule = self.forward if value.primitive is P.CONVOLVE else self.backward_weight
        return rule(first, second, moves, groups)


def _labels(moves: Moves) -> tuple[list[str], list[str]]:
    """Labels for the output positions and for the kernel's taps."""
    return [f"at{axis}" for axis in range(len(moves))], [f"tap{axis}" for axis in range(len(moves))]


def _grouped(x: Value, axis: int, groups: int) -> Value:
    return P.reshape(x, (*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :]))


def _channels_last(x: Value) -> Value:
    """The same image, lying in memory with its channels innermost."""
    return P.moveaxis(laid_out(P.moveaxis(x, 1, -1)), -1, 1)


def _patches(x: Value, moves: Moves, groups: int) -> tuple[Value, list[str]]:
    """The windows of `x`, with the axes that are summed in the order in which they lie."""
    places, taps = _labels(moves)
    patches = _grouped(P.windows(_channels_last(P.padded(x, moves)), [move.unpadded() for move in moves]), 1, groups)
    order = ["n", *places, *taps, "g", "c"]
    return arranged(patches, ["n", "g", "c", *places, *taps], order), order


def _at_each_tap(x: Value, first: int, count: int) -> list[Value]:
    """The slices of `x` at each tap, whose `count` axes start at `first`."""
    axes = range(first, first + count)
    taps = itertools.product(*[range(x.shape[axis]) for axis in axes])
    return [
        P.squeeze(P.sliced(x, {axis: slice(at, at + 1) for axis, at in zip(axes, tap, strict=True)}), axes)
        for tap in taps
    ]


def _sum_over_taps(patches: Value, weights: Value) -> Value:
    """A depthwise convolution. Few taps are written out, so that it is elementwise and fuses with what follows."""
    count = weights.ndim - 2
    if math.prod(weights.shape[:count]) > _MOST_WRITTEN_TAPS:
        return P.reduce_sum(patches * weights, range(-2 - count, -2))
    (x, w), *others = zip(_at_each_tap(patches, 1 + count, count), _at_each_tap(weights, 0, count), strict=True)
    return functools.reduce(lambda total, pair: _MULTIPLY_ADD(*pair, total), others, x * w)


def _sum_over_places(patches: Value, grad: Value) -> Value:
    """Its weights' gradient. The sums for few taps fuse into one loop, which reads the gradient once."""
    count = grad.ndim - 3
    taps = patches.shape[1 + count : -2]
    if math.prod(taps) > _MOST_WRITTEN_TAPS // 2:
        return P.reduce_sum(patches * P.expand_dims(grad, range(1 + count, 1 + 2 * count)), range(1 + count))
    sums = [P.reduce_sum(x * grad, range(1 + count)) for x in _at_each_tap(patches, 1 + count, count)]
    return P.reshape(P.stack(sums), (*taps, *grad.shape[-2:]))


def forward(x: Value, w: Value, moves: Moves, groups: int, contract: Contract) -> Value:
    """The convolution of `x` with `w`, as a contraction over its windows."""
    places, taps = _labels(moves)
    weights = _grouped(w, 0, groups)
    out = ["n", *places, "g", "f"]
    patches, labels = _patches(x, moves, groups)
    if groups > 1 and w.shape[1] == 1:  # depthwise: vectors run along the channels, and taps are a short sum
        weights = laid_out(arranged(weights, ["g", "f", "c", *taps], [*taps, "g", "f"]))
        y = _sum_over_taps(arranged(patches, labels, ["n", *places, *taps, "g", "f"]), weights)
    else:
        y = contract(patches, labels, weights, ["g", "f", "c", *taps], out)
    return P.moveaxis(laid_out(P.reshape(y, (*y.shape[:-2], w.shape[0]))), -1, 1)


def backward_weight(x: Value, y: Value, moves: Moves, groups: int, contract: Contract) -> Value:
    """The weights' gradient, as a contraction over the windows of `x`."""
    places, taps = _labels(moves)
    grad = _grouped(y, 1, groups)
    own = ["n", "g", "f", *places]
    patches, labels = _patches(x, moves, groups)
    wanted = ["g", "f", "c", *taps]
    out = ["g", *taps, "c", "f"]
    if groups > 1 and x.shape[1] == groups:
        order = ["n", *places, *taps, "g", "f"]
        out = [*taps, "g", "f"]
        w = _sum_over_places(arranged(patches, labels, order), arranged(grad, own, ["n", *places, "g", "f"]))
    elif math.prod(move.size for move in moves) == 1:  # it lands in place
        w = contract(patches, labels, grad, own, wanted)
        out = wanted
    else:  # it lands a plain transposition away
        near = ["g", "c", *taps, "f"]
        w = laid_out(arranged(contract(patches, labels, grad, own, out), out, near))
        out = near
    return P.reshape(arranged(w, out, wanted), (y.shape[1], x.shape[1] // groups, *[move.size for move in moves]))


def _phases(move: Window, length: int, outputs: int) -> list[tuple[P.Span, slice, Window]]:
    """Inputs that are a stride apart see the same taps: for each such set, its taps reversed and their window."""
    phases = []
    for phase in range(min(move.stride, length)):
        taps = [tap for tap in range(move.size) if (phase + move.before - tap * move.dilation) % move.stride == 0]
        if taps:
            inputs = P.Span.of(length, slice(phase, None, move.stride))
            gap = move.stride // math.gcd(move.stride, move.dilation)
            before = (taps[-1] * move.dilation - move.before - phase) // move.stride
            window = Window(len(taps), 1, before, 0, gap * move.dilation // move.stride)
            surplus = inputs.length - outputs
            if is_free(surplus):  # it depends on what the stride leaves over, so take its bound, and crop later
                surplus = (move.stride - 2 + move.reach - move.before - move.after) // move.stride
            after = surplus + window.reach - 1 - before
            phases.append((inputs, slice(taps[-1], None, -gap), window._replace(after=after)))
    return phases


def _backward_data(y: Value, w: Value, moves: Moves, groups: int, space: Shape, device: Convolutions) -> Value:
    """A convolution of the output's gradient with the flipped weights, for each phase of the stride."""
    shape = (y.shape[0], w.shape[1] * groups, *space)
    swapped = P.reshape(P.swapaxes(_grouped(w, 0, groups), 1, 2), (shape[1], -1, *w.shape[2:]))
    per_axis = list(map(_phases, moves, space, y.shape[2:]))
    if not all(per_axis):
        return P.full(shape, 0, y.dtype)
    widths = [(max(0, *[x.before for *_, x in axis]), max(0, *[x.after for *_, x in axis])) for axis in per_axis]
    once = math.prod(map(len, per_axis)) > 1  # the phases crop one padded image, instead of each padding its own
    source = _channels_last(P.pad(y, [(0, 0), (0, 0), *widths])) if once else y
    parts = []
    for choice in itertools.product(*per_axis):
        inputs, taps, windows = zip(*choice, strict=True)
        if once:
            windows = tuple(
                x._replace(before=x.before - a, after=x.after - b) for x, (a, b) in zip(windows, widths, strict=True)
            )
        part = device.forward(source, P.sliced(swapped, dict(enumerate(taps, 2))), windows, groups)
        part = P.sliced(part, {axis: slice(span.length) for axis, span in enumerate(inputs, 2)})
        parts.append((part, P.region([P.whole(shape[0]), P.whole(shape[1]), *inputs])))
    if parts[0][0].shape == shape:
        return parts[0][0]
    return _channels_last(P.place(P.full(shape, 0, y.dtype), parts))
