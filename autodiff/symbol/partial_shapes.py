"""Shapes with unknown sizes, and what one call's results and inputs say of its other inputs.

An unknown size is worked with as two unrelated numbers at once: the sizes that come out equal do not depend on it.
Backward rules are found the same way, by trying an operator's own declaration on such numbers.
"""

from __future__ import annotations

import enum
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from autodiff.core.dtypes import FLOAT32, Shape
from autodiff.core.errors import MXNetError
from autodiff.engine.elementwise import Unary
from autodiff.ir.value import Spec
from autodiff.symbol.nodes import family, named_inputs, pairs_shapes, result_specs
from autodiff.tracing.graph import Node, Output

UNKNOWN = -1
PROBES = (10080, 25200)  # with many divisors, since splits and reshapes want whole parts

Partial: TypeAlias = Shape | None  # None if even the number of axes is unknown
Demand: TypeAlias = tuple[Output, Shape]
Place: TypeAlias = tuple[int, int]  # an input's position among those present, and one of its axes

_JOINS = ("Concat", "_npi_concatenate")
_RESHAPES = ("Reshape", "_reshape_view", "Flatten", "_npi_reshape", "_npx_reshape", "expand_dims", "squeeze")
_KEEPS_RANK = (*_JOINS, "transpose", "_npi_transpose", "SwapAxis", "Convolution", "Deconvolution")
_DISTINCT = (2, 3, 5, 7, 11, 13)


class Daring(enum.IntEnum):
    """How much is read into broadcasting. MXNet's `+` does not broadcast, so its programs rely on equal shapes."""

    NONE = 0
    EQUAL = 1  # an operand is as large as the others
    ONES = 2  # even where they have a size of 1


def probed(shape: Shape, probe: int) -> Shape:
    """A shape with a number for each unknown size."""
    return tuple(probe if size == UNKNOWN else size for size in shape)


def agreed(first: Shape, second: Shape) -> Shape:
    """The sizes that two probes agree on."""
    return tuple(a if a == b else UNKNOWN for a, b in zip(first, second, strict=True))


def merged(have: Partial, other: Shape) -> Shape:
    """`have`, with its unknown sizes taken from `other` if that has as many axes."""
    if have is None:
        return other
    if len(have) != len(other):
        return have
    return tuple(new if old == UNKNOWN else old for old, new in zip(have, other, strict=True))


def solved(first: int, second: int, size: int) -> int | None:
    """The unknown that gives `size`, if the sizes that the probes gave grow in proportion to it."""
    slope, rest = divmod(second - first, PROBES[1] - PROBES[0])
    if size == UNKNOWN or slope < 1 or rest or (size - first) % slope:
        return None
    return max(PROBES[0] + (size - first) // slope, 0)


def is_reshape(node: Node) -> bool:
    """Whether its result has just as many elements as its input."""
    return node.operator is not None and family(node.operator) in _RESHAPES


def _results(node: Node, shapes: Sequence[Shape]) -> list[Shape] | None:
    """The shapes of a call's results for those of the inputs that it has; None if it refuses them."""
    supply = iter(shapes)
    try:
        specs = [x and Spec(next(supply), FLOAT32) for x in node.inputs]
        return [spec.shape for spec in result_specs(node, specs, node.attrs)]
    except MXNetError:
        return None


def _with_size(shape: Shape, axis: int, size: int) -> Shape:
    return tuple(size if at == axis % len(shape) else known for at, known in enumerate(shape))


class Call:
    """One node, with what is known of the shapes of its inputs and of its results."""

    def __init__(self, node: Node, inputs: Sequence[Partial], results: Sequence[Partial]) -> None:
        assert node.operator
        self._node = node
        self._operator = node.operator
        self._kind = family(node.operator)
        self._roles = [role for role, _ in named_inputs(node)]
        self._values = [output for _, output in named_inputs(node)]
        self._inputs = list(inputs)
        self._results = results

    def outline(self) -> Partial:
        """What is certain of its results' shape, for when the probes are refused."""
        shapes = [shape for shape in self._inputs if shape is not None]
        attrs = self._node.attrs
        if is_reshape(self._node):
            sizes = attrs.get("shape", attrs.get("newshape"))
            is_plain = isinstance(sizes, tuple) and min(sizes, default=0) >= -1
            return tuple(size or UNKNOWN for size in sizes or ()) if is_plain else None
        if not shapes or len(shapes) < len(self._inputs):
            return None
        if pairs_shapes(self._node):
            columns = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
            return tuple(max(sizes) if max(sizes) > 1 else min(sizes) for sizes in columns)[::-1]
        if self._kind == "SliceChannel" and not attrs["squeeze_axis"] and shapes[0]:
            return _with_size(shapes[0], attrs["axis"], UNKNOWN)
        return None

    def demands(self, daring: Daring) -> Iterator[Demand]:
        """The shapes that its inputs must have."""
        if self._operator.traits.dynamic or not self._inputs:
            return
        before = list(self._inputs)
        if pairs_shapes(self._node):
            self._pair_up(daring)
        elif self._kind == "where":
            self._choose()
        elif self._kind == "SliceChannel":
            self._unsplit()
        elif is_reshape(self._node):
            self._conserve()
        else:
            self._keep_shape()
            self._join()
            self._contract()
            self._invert()
        for output, old, new in zip(self._values, before, self._inputs, strict=True):
            if new is not None and new != old:
                yield output, new

    def _learn(self, position: int, shape: Shape) -> None:
        self._inputs[position] = merged(self._inputs[position], shape)

    def _pair_up(self, daring: Daring) -> None:
        broadcasts = self._kind.startswith(("broadcast_", "_npi_"))
        if broadcasts and daring is Daring.NONE:
            return
        for position in range(len(self._inputs)):
            others = [*self._results, *self._inputs[:position], *self._inputs[position + 1 :]]
            for model in (shape for shape in others if shape is not None):
                have = self._inputs[position]
                if have is not None and broadcasts:
                    sizes = [UNKNOWN if size == 1 and daring < Daring.ONES else size for size in model]
                    model = tuple([UNKNOWN] * len(have) + sizes)[len(sizes) :]
                self._learn(position, model)

    def _choose(self) -> None:
        condition, *choices = self._inputs
        # A vector of conditions says nothing of the other axes, or of their number.
        for model in [*choices, *self._results, condition if condition and len(condition) > 1 else None]:
            if model is not None:
                self._learn(1, model)
                self._learn(2, model)
        if condition is not None and (chosen := self._inputs[1]):
            self._learn(0, chosen[: len(condition)])
            for position in (1, 2):
                self._learn(position, (*condition, *chosen[len(condition) :]))

    def _conserve(self) -> None:
        have, result = self._inputs[0], self._results[0]
        if have is None or result is None:
            return
        self._invert()
        have = self._inputs[0] or ()
        known = math.prod(size for size in have if size != UNKNOWN)
        if have.count(UNKNOWN) == 1 and UNKNOWN not in result and known and not math.prod(result) % known:
            self._learn(0, probed(have, math.prod(result) // known))

    def _keep_shape(self) -> None:
        """Give an input without a shape the result's, or at least its number of axes."""
        result = next((shape for shape in self._results if shape is not None), None)
        if result is None or None not in self._inputs:
            return
        example = _DISTINCT[: len(result)]
        if self._kind in _KEEPS_RANK:
            for position in range(len(self._inputs) if self._kind in _JOINS else 1):
                self._learn(position, (UNKNOWN,) * len(result))
        elif len(self._inputs) == 1 and (isinstance(self._operator, Unary) or self._keeps(example)):
            self._learn(0, result)

    def _keeps(self, example: Shape) -> bool:
        return all(_results(self._node, [shape]) == [shape] for shape in (example, (*example, 17), (19, *example)))

    def _join(self) -> None:
        axis = self._node.attrs.get("dim")
        if self._kind not in _JOINS or axis is None:
            return
        for model in filter(None, [*self._results, *self._inputs]):
            for position in range(len(self._inputs)):
                self._learn(position, _with_size(model, axis, UNKNOWN))

    def _unsplit(self) -> None:
        attrs = self._node.attrs
        for part in (shape for shape in self._results if shape is not None):
            if attrs["squeeze_axis"]:
                axis = attrs["axis"] % (len(part) + 1)
                self._learn(0, (*part[:axis], attrs["num_outputs"], *part[axis:]))
            elif -len(part) <= attrs["axis"] < len(part):
                self._learn(
                    0, _with_size(part, attrs["axis"], max(part[attrs["axis"]] * attrs["num_outputs"], UNKNOWN))
                )

    def _contract(self) -> None:
        """Both operands of a product have the size that it sums over, and a layer's data has its weight's."""
        if len(self._inputs) < 2 or not (left := self._inputs[0]) or not (right := self._inputs[1]):
            return
        attrs = self._node.attrs
        if self._kind == "dot":
            axes = (0 if attrs["transpose_a"] else -1, -1 if attrs["transpose_b"] else 0)
        elif self._kind == "batch_dot":
            axes = (-2 if attrs["transpose_a"] else -1, -1 if attrs["transpose_b"] else -2)
        elif self._kind in ("_npi_matmul", "_npi_dot"):
            axes = (-1, max(len(right) - 2, 0))
        elif self._kind == "FullyConnected" and (len(left) == 2 or not attrs["flatten"]):
            axes = (-1, -1)
        else:
            return
        if -len(left) <= axes[0] and -len(right) <= axes[1]:
            size = max(left[axes[0]], right[axes[1]])
            self._set([(0, axes[0] % len(left)), (1, axes[1] % len(right))], size)

    def _set(self, places: Sequence[Place], size: int) -> None:
        for position, axis in places:
            self._learn(position, _with_size((UNKNOWN,) * len(self._inputs[position] or ()), axis, size))

    def _unknown_places(self) -> list[Place]:
        shapes = self._inputs[:1] if self._operator.traits.weights else self._inputs
        return [(at, axis) for at, shape in enumerate(shapes) for axis, size in enumerate(shape or ()) if size < 0]

    def _tried(self, place: Place, size: int, other: int) -> list[Shape] | None:
        """The results' shapes with `size` at this place, and `other` for the other unknown sizes."""
        position, axis = place
        shapes = [probed(shape or (), other) for shape in self._inputs]
        shapes[position] = _with_size(shapes[position], axis, size)
        if weights := self._operator.traits.weights:
            try:
                needed = weights(shapes[0], **self._node.attrs)
            except MXNetError:
                return None
            shapes = [needed.get(role, shape) for role, shape in zip(self._roles, shapes, strict=True)]
        return _results(self._node, shapes)

    def _invert(self) -> None:
        """Find each unknown size on which, alone, a known size of a result depends."""
        if not any(self._results) or None in (self._inputs[:1] if self._operator.traits.weights else self._inputs):
            return
        for place in self._unknown_places():
            if size := self._solution(place):
                self._set([place], size)

    def _solution(self, place: Place) -> int | None:
        low, high = PROBES
        base, moved, others_moved = (self._tried(place, *sizes) for sizes in ((low, low), (high, low), (low, high)))
        for position, wanted in enumerate(self._results):
            shapes = [wanted, *[found[position] for found in (base, moved, others_moved) if found]]
            if wanted is None or len(shapes) < 4 or {len(shape or ()) for shape in shapes} != {len(wanted)}:
                continue
            for axis, (size, start, end, elsewhere) in enumerate(zip(*filter(None, shapes), strict=True)):
                if size != UNKNOWN and start != end and start == elsewhere:
                    found = low + (size - start) * (high - low) // (end - start)
                    if self._gives_only(place, found, (position, axis), size):
                        return found
        return None

    def _gives_only(self, place: Place, found: int, result: Place, size: int) -> bool:
        """Whether `found` gives this size, and its neighbours do not, as they would under a stride."""
        position, axis = result
        near = [self._tried(place, max(found + step, 0), PROBES[0]) for step in (-1, 0, 1)]
        return [shapes is not None and shapes[position][axis] == size for shapes in near] == [False, True, False]
