"""The shapes and dtypes of a graph's values, from those of some variables. Each operator's declaration decides.

An unknown size is worked with as two unrelated numbers at once: the sizes that come out equal do not depend on it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from autodiff.core.dtypes import FLOAT16, FLOAT32, INT32, SUPPORTED, DType, Shape, is_float
from autodiff.core.errors import ArgumentError, MXNetError, ShapeError
from autodiff.core.modes import modes
from autodiff.engine.attributes import OptionalInts, parser_for
from autodiff.engine.index_keys import MaskedShapeError
from autodiff.formats.params import DTYPES
from autodiff.ir.value import Spec
from autodiff.symbol.nodes import family, named_inputs, outputs_of, rewritten, walk
from autodiff.tracing.graph import Node, Output

UNKNOWN = -1
FIXED_SHAPE = "__fixed_shape__"  # annotates an input whose sizes are built into the graph

_PROBES = (10007, 20011)
_SAME_SHAPES = ("elemwise_", "broadcast_", "add_n", "_maximum", "_minimum", "_power", "_npi_add", "_npi_multiply")


def declared_shape(variable: Node) -> Shape | None:
    """A variable's `__shape__`, in which files spell an unknown size as 0 or -1."""
    text = variable.annotations.get("__shape__", "None")
    try:
        sizes = () if text == "None" else parser_for(OptionalInts).convert(text)
    except ValueError:
        raise ArgumentError(f"variable {variable.name!r} has {text[:80]!r} for a shape.") from None
    return tuple(size if size and size > 0 else UNKNOWN for size in sizes) or None


def declared_dtype(variable: Node) -> DType | None:
    """A variable's `__dtype__`; bfloat16 is loaded as float32."""
    by_code = {str(code): SUPPORTED.get(dtype, FLOAT32) for code, dtype in enumerate(DTYPES)}
    return by_code.get(variable.annotations.get("__dtype__", ""))


def open_shape(node: Node) -> Shape | None:
    """The shape of a call such as `zeros((0, 8))`, which leaves a size, usually the batch's, to be inferred."""
    if not node.operator or any(node.inputs) or not isinstance(shape := node.attrs.get("shape"), tuple):
        return None
    literal_zero = node.np_shape or node.operator.name.startswith("_np") or (node.np_shape is None and modes.np_shape)
    sizes = tuple(size if size or literal_zero else UNKNOWN for size in shape)
    return sizes if UNKNOWN in sizes else None


@contextlib.contextmanager
def _blaming(node: Node) -> Iterator[None]:
    try:
        yield
    except MXNetError as error:
        error.within(node.title).args = (f"node {node.name!r}: {error}",)
        raise


def _probed(shape: Shape, probe: int) -> Shape:
    return tuple(probe if size == UNKNOWN else size for size in shape)


def _agreed(first: Shape, second: Shape) -> Shape:
    return tuple(a if a == b else UNKNOWN for a, b in zip(first, second, strict=True))


def _solved(first: int, second: int, size: int) -> int | None:
    """The unknown that gives `size`, if the sizes that the probes gave grow in proportion to it."""
    slope, rest = divmod(second - first, _PROBES[1] - _PROBES[0])
    if size == UNKNOWN or slope < 1 or rest or (size - first) % slope:
        return None
    return max(_PROBES[0] + (size - first) // slope, 0)


def _results(node: Node, specs: Sequence[Spec | None], attrs: dict[str, Any]) -> list[Spec]:
    assert node.operator
    np_shape = modes.np_shape if node.np_shape is None else node.np_shape
    differentiable = node.operator.specialize(tuple(specs), attrs, False, np_shape).differentiable
    return [value.spec for value in differentiable.program.outputs[: differentiable.visible]]


def _usual_dtype(node: Node, role: str, others: Sequence[DType]) -> DType:
    """The dtype of an input that has none declared, beside inputs that have `others`."""
    assert node.operator
    if role == "length":
        return INT32
    if family(node.operator) == "Embedding":
        return node.attrs["dtype"] if role == "weight" else FLOAT32
    like = next((dtype for dtype in others if is_float(dtype) or _pairs_shapes(node)), FLOAT32)
    return FLOAT32 if like == FLOAT16 and family(node.operator) == "BatchNorm" else like


def _pairs_shapes(node: Node) -> bool:
    return bool(node.operator and node.operator.name.startswith(_SAME_SHAPES) and "_like" not in node.operator.name)


class Shapes:
    """All that follows from the given shapes, which may hold `UNKNOWN`, and from those that variables declare."""

    def __init__(self, outputs: Sequence[Output], shapes: Mapping[Node, Shape], dtypes: Mapping[Node, DType]) -> None:
        self._outputs, nodes = outputs, walk(outputs)
        self._dtypes = {node: dtypes.get(node) or declared_dtype(node) for node in nodes if not node.operator}
        self._sources = {node: shapes[node] if node in shapes else declared_shape(node) for node in self._dtypes}
        self._sources |= {node: shape for node in nodes if (shape := open_shape(node))}
        self._specs: dict[Output, tuple[Spec, Spec]] = {}
        self.masked = False  # whether an index turned out to be a mask, which leaves later shapes unknown
        for node, shape in shapes.items():
            if (fixed := node.annotations.get(FIXED_SHAPE, str(shape))) != str(shape):
                raise ShapeError(
                    f"input {node.name!r} has shape {shape}, and the graph is only for {fixed}, "
                    "because its forward depends on the sizes. Export the block again after a call with this shape."
                )
        self._calls = [node for node in nodes if node.operator]
        self._settle()
        empty = [node for node in self._calls if UNKNOWN in (self._sources.get(node) or ())]
        if empty and all(shape is not None and UNKNOWN not in shape for shape in map(self._sources.get, self._dtypes)):
            self._sources |= {node: node.attrs["shape"] for node in empty}  # nothing asks for a size, so 0 is meant
            self._settle()

    def shape(self, output: Output) -> Shape | None:
        """A value's shape, as far as it is known."""
        pair = self._pair(output)
        return pair and _agreed(pair[0].shape, pair[1].shape)

    def spec(self, output: Output) -> Spec | None:
        """A value's shape and dtype, if they are known in full."""
        pair = self._pair(output)
        return pair[0] if pair and pair[0] == pair[1] else None

    def closed(self) -> list[Output]:
        """The graph, with the sizes that its calls left open filled in."""

        def fill(old: Node, new: Node) -> None:
            if old.operator and old in self._sources:
                new.attrs = old.attrs | {"shape": self._sources[old]}

        is_open = any(node.operator for node in self._sources)
        return rewritten(self._outputs, fill) if is_open else list(self._outputs)

    def _pair(self, output: Output) -> tuple[Spec, Spec] | None:
        node = output.node
        if node.operator or (shape := self._sources[node]) is None:
            return self._specs.get(output)
        first, second = (Spec(_probed(shape, probe), self._dtypes[node] or FLOAT32) for probe in _PROBES)
        return first, second

    def _settle(self) -> None:
        before = None
        while before != self._sources:
            before, self._specs = dict(self._sources), {}
            for node in self._calls:
                with _blaming(node):
                    self._learn_inputs(node)
                    self._learn_results(node)

    def _learn_inputs(self, node: Node) -> None:
        inputs = list(named_inputs(node))
        for role, output in inputs:
            if not output.node.operator and self._dtypes[output.node] is None:
                known = [self._specs[x][0].dtype if x in self._specs else self._dtypes.get(x.node) for _, x in inputs]
                self._dtypes[output.node] = _usual_dtype(node, role, list(filter(None, known)))
        if not all(self.spec(output) for _, output in inputs):
            for output, shape in self._expected(node, inputs):
                # Both directions of a recurrent layer have input weights of the same width.
                self._learn(output, shape, alike=("parameters", output) in inputs)

    def _expected(self, node: Node, inputs: list[tuple[str, Output]]) -> list[tuple[Output, Shape]]:
        """What some inputs' shapes must be, given the others'."""
        assert node.operator
        weights, first = node.operator.traits.weights, self._pair(inputs[0][1])
        if weights and first:
            try:
                one, other = (weights(spec.shape, **node.attrs) for spec in first)
            except MXNetError:
                if first[0] == first[1]:
                    raise
                return []
            return [(output, _agreed(one[role], other[role])) for role, output in inputs if role in one]
        model = next(filter(None, [self.spec(output) for _, output in inputs]), None)
        if model and node.operator.name == "Concat" and model.shape and node.attrs["dim"] is not None:
            joined = node.attrs["dim"] % len(model.shape)
            shape = tuple(UNKNOWN if axis == joined else size for axis, size in enumerate(model.shape))
            return [(output, shape) for _, output in inputs]
        if node.operator.name == "where":  # a vector of conditions says nothing of the other axes, or of their number
            condition, x, y = (self.spec(output) for _, output in inputs)
            model = x or y or (condition if condition and len(condition.shape) > 1 else None)
            return [(output, model.shape) for _, output in inputs[1:]] if model else []
        return [(output, model.shape) for _, output in inputs] if model and _pairs_shapes(node) else []

    def _learn(self, output: Output, expected: Shape, alike: bool) -> None:
        """Fill in the unknown sizes behind a value. There may be only one, unless they are known to be `alike`."""
        pair = self._pair(output)
        if output.node in self._sources:
            have = self._sources[output.node]
            if have is None or len(have) == len(expected):
                sizes = zip(have or expected, expected, strict=True)
                self._sources[output.node] = tuple(new if old == UNKNOWN else old for old, new in sizes)
        elif pair and len(pair[0].shape) == len(expected):
            for size in filter(None, map(_solved, pair[0].shape, pair[1].shape, expected)):
                unknown = {x: shape for x in walk([output]) if UNKNOWN in (shape := self._sources.get(x) or ())}
                if alike or sum(shape.count(UNKNOWN) for shape in unknown.values()) == 1:
                    self._sources |= {x: _probed(shape, size) for x, shape in unknown.items()}

    def _learn_results(self, node: Node) -> None:
        assert node.operator
        pairs = [x and self._pair(x) for x in node.inputs]
        if node.operator.traits.dynamic or any(x and not pair for x, pair in zip(node.inputs, pairs, strict=True)):
            return
        shape = self._sources.get(node)
        calls = [
            ([pair and pair[side] for pair in pairs], node.attrs | ({"shape": _probed(shape, probe)} if shape else {}))
            for side, probe in enumerate(_PROBES)
        ]
        try:
            first, second = (_results(node, *call) for call in calls)
        except MaskedShapeError:
            self.masked = True
            return
        except MXNetError:
            if calls[0] == calls[1]:
                raise
            return
        for output, one, other in zip(outputs_of(node), first, second, strict=False):
            if len(one.shape) == len(other.shape):
                self._specs[output] = (one, other)


def infer_dtypes(outputs: Sequence[Output], given: Mapping[Node, DType]) -> dict[Output, DType]:
    """The dtypes that follow from the given ones and from those that variables declare. No shape is needed."""
    nodes = walk(outputs)
    found = {Output(x): dtype for x in nodes if not x.operator and (dtype := given.get(x) or declared_dtype(x))}
    for node in nodes:
        inputs = list(named_inputs(node))
        known = [found[output] for _, output in inputs if output in found]
        if node.operator and (known or not inputs):
            for role, output in inputs:
                if output not in found and not output.node.operator:
                    found[output] = _usual_dtype(node, role, known)
            if all(output in found for _, output in inputs):
                found.update(zip(outputs_of(node), _result_dtypes(node, found), strict=False))
    return found


def _result_dtypes(node: Node, found: Mapping[Output, DType]) -> list[DType]:
    """Dtypes do not depend on sizes, so any shapes that the operator accepts tell them."""
    assert node.operator
    weights, roles = node.operator.traits.weights, {output: role for role, output in named_inputs(node)}
    for shape in () if node.operator.traits.dynamic else [(24,) * rank for rank in (2, 4, 3, 1, 5)]:
        with contextlib.suppress(MXNetError):
            shapes = weights(shape, **node.attrs) if weights else {}
            specs = [x and Spec(shapes.get(roles[x], shape), found[x]) for x in node.inputs]
            return [spec.dtype for spec in _results(node, specs, node.attrs)]
    return [node.attrs.get("dtype") or next((found[x] for x in node.inputs if x), FLOAT32)] * len(outputs_of(node))
