"""Finding attention in plain code: a product, elementwise steps, a softmax, perhaps dropout, and another product.

It comes before differentiation, so that the gradient is blockwise too.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Collection, Hashable, Sequence

from autodiff.core.dtypes import FLOAT32, FLOAT64, UINT64, Shape, is_bfloat16, is_float
from autodiff.core.formulas import always_divides, is_free, is_long, same, typical
from autodiff.ir.program import Program, ancestors
from autodiff.ir.sources import constant, uniform_value
from autodiff.ir.value import PRIMITIVES, Kind, Value
from autodiff.primitives import views
from autodiff.primitives.attention import ATTEND, Chain, Link
from autodiff.primitives.contraction import CONTRACT
from autodiff.primitives.normalization import SoftmaxRule
from autodiff.primitives.promotion import where
from autodiff.primitives.reductions import reduce_any

_LEAST_LENGTH = 16  # of queries and of keys; fewer would leave a kernel's vectors empty, and their scores are small
_MOST_FEATURES = 256  # what a kernel's stack holds
_MOST_STEPS = 24  # on the way from one product to the softmax, or from that to the other
_CAST, _STOP_GRADIENT, _WHERE = (PRIMITIVES[name] for name in ("cast", "stop_gradient", "where"))

Path = list[tuple[Value, int]]  # steps in order, each with the position of its input on the path


def is_softmax(step: Value) -> bool:
    """Whether it is the result of one along the last axis."""
    rule = step.params.get("rule")
    return isinstance(rule, SoftmaxRule) and rule.axis == step.ndim - 1


def with_attention(program: Program, wanted: Sequence[bool] = ()) -> Program:
    """An equal program in which each attention is one step. Its `wanted` inputs will get gradients."""
    if not any(map(is_softmax, program.steps)):
        return program
    return program.rewrite(AttentionFinder(program.inputs, [*itertools.compress(program.inputs, wanted)]))


class AttentionFinder:
    """A rule that rewrites an attention's last product. It looks no further than `inputs`."""

    def __init__(self, inputs: Collection[Value], wanted: Collection[Value]) -> None:
        self._inputs = set(inputs)
        self._wanted = set(wanted)

    def __call__(self, step: Value) -> Value:
        """An equal value."""
        if step.primitive is CONTRACT and step.dtype in (FLOAT32, FLOAT64):
            for side in (0, 1):
                found = self._attention(step, side)
                if found is not None:
                    return found
        return step

    def _path(
        self, end: Value, is_start: Callable[[Value], bool], may_pass: Callable[[Value, int], bool], room: int
    ) -> tuple[Value, Path] | None:
        """The nearest start from which `end` is computed element by element, with the same last axis."""
        if end in self._inputs or not room:
            return None
        if is_start(end):
            return end, []
        is_plain = end.primitive in (views.RESHAPE, _STOP_GRADIENT)
        for position, x in enumerate(end.inputs if is_plain or end.primitive.kind is Kind.ELEMENTWISE else ()):
            fits = _is_computed_alike(x, end) and same(x.size, end.size) and same(x.shape[-1:], end.shape[-1:])
            if fits and (is_plain or may_pass(end, position)):
                found = self._path(x, is_start, may_pass, room - 1 if is_plain else room * 3 // 4)
                if found:
                    return found[0], [*found[1], (end, position)]
        return None

    def _attention(self, last: Value, side: int) -> Value | None:
        weighed = self._path(last.inputs[side], is_softmax, _is_linear, _MOST_STEPS)
        if weighed is None:
            return None
        softmax, weighting = weighed
        # Weights are not rounded: their gradient would be too, and no longer cancel where one of them is near 1.
        weighting = [(step, position) for step, position in weighting if step.primitive is not _CAST]
        if any(step.dtype != last.dtype and step.primitive is not views.RESHAPE for step, _ in weighting):
            return None
        scored = self._path(softmax.inputs[1], lambda x: x.primitive is CONTRACT, lambda *_: True, _MOST_STEPS)
        if scored is None:
            return None
        first, scoring = scored
        pair, values = _queries_and_keys(first), _values(last, side)
        rows = _refined([x.shape[:-1] for x in (first, softmax, *[step for step, _ in scoring + weighting])])
        if pair is None or values is None or not rows:
            return None
        (q, k), (v, order) = pair, values
        features = (q.shape[-1], v.shape[-1])
        if is_free(features) or not all(0 < size <= _MOST_FEATURES for size in features):
            return None
        if min(typical((rows[-1], k.shape[-2]))) < _LEAST_LENGTH or not first.size:
            return None
        spread = [_for_each(x, rows[:-1]) for x in (k, v)]
        operands = _Operands((*rows, k.shape[-2]), self._inputs)
        chains = {"scoring": operands.chain(scoring), "weighting": operands.chain(weighting)}
        if spread[0] is None or spread[1] is None or self._has_gradient(operands.values):
            return None
        if (filling := operands.filling(weighting, softmax)) is not None:
            chains["scoring"] += (filling,)
        if len(softmax.inputs) > 2:
            masking, clearing = operands.mask(softmax.inputs[2], softmax)
            chains = {"scoring": (*chains["scoring"], masking), "weighting": (clearing, *chains["weighting"])}
        whole = ATTEND(views.reshape(q, (*rows, features[0])), *spread, *operands.values, **chains)
        whole.origin = softmax.origin
        result = views.reshape(whole.parts()[0], (*last.inputs[side].shape[:-1], features[1]))
        return views.transpose(result, order)

    def _has_gradient(self, operands: Sequence[Value]) -> bool:
        """Whether one is learnt, as a bias may be. Its gradient needs the scores whole."""
        pending, seen = list(operands), set()
        while pending:
            x = pending.pop()
            if x in self._wanted:
                return True
            if x not in seen and x not in self._inputs and is_float(x.dtype):
                seen.add(x)
                pending += x.inputs if x.primitive.vjp or x.primitive.kind is Kind.PART else ()
        return False


def _is_computed_alike(x: Value, y: Value) -> bool:
    """Scores may be rounded to bfloat16 and widened again on the way, as under autocast."""
    return x.dtype == y.dtype or all(z.dtype == FLOAT32 or is_bfloat16(z.dtype) for z in (x, y))


def _is_linear(step: Value, position: int) -> bool:
    """But for rounding."""
    if step.primitive is _WHERE:
        return position > 0 and uniform_value(_unmarked(step.inputs[3 - position])) == 0
    return step.primitive.name in ("multiply", "cast") or (step.primitive.name == "divide" and position == 0)


def _is_drawn(condition: Value, inputs: Collection[Value]) -> bool:
    """Whether it comes from random bits, as dropout's does, and so clears no line by design."""
    return any(x.dtype == UINT64 for x in ancestors([condition], inputs))


def _unmarked(x: Value) -> Value:
    return _unmarked(x.inputs[0]) if x.primitive is _STOP_GRADIENT else x


def _arranged(x: Value, labels: Sequence[Hashable], order: Sequence[Hashable]) -> Value:
    return views.transpose(x, [labels.index(label) for label in order])


def _shared_lead(lead: Shape, other: Shape) -> Shape | None:
    """Those of the `lead` labels that the other operand has too, if they come first and are not all."""
    shared = tuple(label for label in lead if label in other)
    return shared if lead[: len(shared)] == shared != lead else None


def _queries_and_keys(product: Value) -> tuple[Value, Value] | None:
    """(*batch, *rows, features) and (*batch, keys, features), if the scores are such a product."""
    *labels, out = product.params["labels"]
    if len(out) < 2:
        return None
    side = int(out[-1] in labels[0])
    own, other = labels[side], labels[1 - side]
    depth, batch = [label for label in own if label not in out], _shared_lead(out[:-1], other)
    if batch is None or len(depth) != 1 or len(other) != len(batch) + 2 or sorted(own) != sorted([*out[:-1], *depth]):
        return None
    q, k = product.inputs[side], product.inputs[1 - side]
    return _arranged(q, own, [*out[:-1], *depth]), _arranged(k, other, [*batch, out[-1], *depth])


def _values(product: Value, side: int) -> tuple[Value, list[int]] | None:
    """(*batch, keys, features), and the transposition from (*batch, *rows, features) to the product."""
    *labels, out = product.params["labels"]
    (*lead, keys), other = labels[side], labels[1 - side]
    features, batch = [label for label in out if label not in lead], _shared_lead(tuple(lead), other)
    if batch is None or keys in out or len(features) != 1 or len(out) != len(lead) + 1:
        return None
    v = _arranged(product.inputs[1 - side], other, [*batch, keys, *features])
    return v, [[*lead, *features].index(label) for label in out]


def _refined(shapes: Sequence[Shape]) -> Shape | None:
    """The shape of which each of these merges some axes."""
    stacks = [list(filter(is_long, shape)) for shape in shapes]
    sizes: list[int] = []
    while all(stacks):
        lasts = [stack.pop() for stack in stacks]
        size = min(lasts, key=typical)
        if not size or not all(same(last, size) or always_divides(size, last) for last in lasts):
            return None
        for stack, last in zip(stacks, lasts, strict=True):
            stack += [] if same(last, size) else [last // size]
        sizes.insert(0, size)
    return None if any(stacks) else tuple(sizes)


def _for_each(x: Value, batch: Shape) -> Value | None:
    """Keys or values with these batch axes, of which they may lack the last, as when heads share them."""
    for count in range(len(batch), -1, -1):
        if same(math.prod(batch[:count]), math.prod(x.shape[:-2])):
            shared = views.reshape(x, (*batch[:count], *[1] * (len(batch) - count), *x.shape[-2:]))
            return views.broadcast_to(shared, (*batch, *x.shape[-2:]))
    return None


class _Operands:
    """What the chains read beside the scores, whose `shape` they all get."""

    def __init__(self, shape: Shape, inputs: Collection[Value]) -> None:
        self._shape = shape
        self._inputs = inputs
        self.values: list[Value] = []

    def _add(self, x: Value, step: Value) -> int:
        self.values.append(views.reshape(views.broadcast_to(x, step.shape), self._shape))
        return len(self.values) - 1

    def chain(self, path: Path) -> Chain:
        links = []
        for step, position in path:
            if step.primitive is not views.RESHAPE:
                others = [self._add(x, step) for at, x in enumerate(step.inputs) if at != position]
                links.append(Link(step.primitive, tuple(step.params.items()), position, tuple(others)))
        return tuple(links)

    def filling(self, weighting: Path, softmax: Value) -> Link | None:
        """The link that zeroes the scores of a line whose weights are all cleared, lest its total be 0 or NaN."""
        choices = [(step, position) for step, position in weighting if step.primitive is _WHERE]
        kept = [
            views.reshape(
                views.broadcast_to(step.inputs[0] if position == 1 else ~step.inputs[0], step.shape), softmax.shape
            )
            for step, position in choices
            if not _is_drawn(step.inputs[0], self._inputs)
        ]
        if not kept:
            return None
        has_any = reduce_any(functools.reduce(operator.and_, kept), -1, keepdims=True)
        return Link(_WHERE, (), 1, tuple(self._add(x, softmax) for x in (has_any, constant(0, softmax.dtype))))

    def mask(self, keep: Value, softmax: Value) -> tuple[Link, Link]:
        """The links before and after a plain softmax that make it a masked one, in which an empty line gives zeros."""
        lines = views.broadcast_to(keep, (*keep.shape[:-1], softmax.shape[-1]))
        has_any = reduce_any(lines, -1, keepdims=True)
        zero = constant(0, softmax.dtype)
        fill = where(has_any, constant(-math.inf, softmax.dtype), zero)
        pairs = [(keep, fill), (has_any, zero)]
        before, after = (Link(_WHERE, (), 1, tuple(self._add(x, softmax) for x in pair)) for pair in pairs)
        return before, after
