"""The shapes of a graph's values, from those of some variables. Each operator's declaration decides.

Shapes flow forwards, and what a call demands of its inputs flows backwards, until nothing new is learnt.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from autodiff.core.dtypes import FLOAT32, DType, Shape
from autodiff.core.errors import ArgumentError, MXNetError, ShapeError
from autodiff.core.modes import modes
from autodiff.engine.attributes import OptionalInts, parser_for
from autodiff.engine.index_keys import MaskedShapeError
from autodiff.ir.value import Spec
from autodiff.symbol.dtype_inference import declared_dtype, usual_dtype
from autodiff.symbol.nodes import named_inputs, outputs_of, result_specs, rewritten, walk
from autodiff.symbol.partial_shapes import PROBES, UNKNOWN, Call, Daring, agreed, merged, probed, solved
from autodiff.tracing.graph import Node, Output

FIXED_SHAPE = "__fixed_shape__"  # annotates an input whose sizes are built into the graph


def declared_shape(variable: Node) -> Shape | None:
    """A variable's `__shape__`, in which files spell an unknown size as 0 or -1."""
    text = variable.annotations.get("__shape__", "None")
    try:
        sizes = () if text == "None" else parser_for(OptionalInts).convert(text)
    except ValueError:
        raise ArgumentError(f"variable {variable.name!r} has {text[:80]!r} for a shape.") from None
    return tuple(size if size and size > 0 else UNKNOWN for size in sizes) or None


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


class Shapes:
    """All that follows from the given shapes, which may hold `UNKNOWN`, and from those that variables declare.

    A size that only meets sizes of 1 in broadcasting is taken for 1, unless a `partial` answer will do.
    """

    def __init__(
        self,
        outputs: Sequence[Output],
        shapes: Mapping[Node, Shape],
        dtypes: Mapping[Node, DType],
        partial: bool = False,
    ) -> None:
        self._outputs, nodes = outputs, walk(outputs)
        self._dtypes = {node: dtypes.get(node) or declared_dtype(node) for node in nodes if not node.operator}
        self._sources = {node: shapes[node] if node in shapes else declared_shape(node) for node in self._dtypes}
        self._sources |= {node: shape for node in nodes if (shape := open_shape(node))}
        self._specs: dict[Output, tuple[Spec, Spec]] = {}  # for each probe
        self._demanded: dict[Output, Shape] = {}  # of results, by the calls that read them
        self._data_dependent: set[Node] = set()
        self._outlined: set[Node] = set()  # those whose probed sizes do not follow from the variables' probes
        self.masked = False  # whether an index turned out to be a mask, which leaves later shapes unknown
        for node, shape in shapes.items():
            if (fixed := node.annotations.get(FIXED_SHAPE)) and fixed != str(tuple(map(int, shape))):
                raise ShapeError(
                    f"input {node.name!r} has shape {shape}, and the graph is only for {fixed}, "
                    "because its forward depends on the sizes. Export the block again after a call with this shape."
                )
        self._calls = [node for node in nodes if node.operator]
        self._settle(Daring.NONE)
        if self._open_sources():
            self._settle(Daring.EQUAL)
        if any(node.operator or not partial for node in self._open_sources()):
            self._settle(Daring.ONES)
        empty = self._open_sources()
        if empty and all(node.operator for node in empty):
            self._sources |= {node: node.attrs["shape"] for node in empty}  # nothing asks for a size, so 0 is meant
            self._settle(Daring.NONE)

    def shape(self, output: Output) -> Shape | None:
        """A value's shape, as far as it is known."""
        pair = self._pair(output)
        return agreed(pair[0].shape, pair[1].shape) if pair else self._demanded.get(output)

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

    def _open_sources(self) -> list[Node]:
        return [node for node, shape in self._sources.items() if shape is None or UNKNOWN in shape]

    def _pair(self, output: Output) -> tuple[Spec, Spec] | None:
        node = output.node
        if node.operator or (shape := self._sources[node]) is None:
            return self._specs.get(output)
        first, second = (Spec(probed(shape, probe), self._dtypes[node] or FLOAT32) for probe in PROBES)
        return first, second

    def _settle(self, daring: Daring) -> None:
        before = None
        while before != (self._sources, self._demanded):
            before = dict(self._sources), dict(self._demanded)
            self._specs = {}
            self._outlined = set()
            for node in self._calls:
                with _blaming(node):
                    self._learn_dtypes(node)
                    self._learn_inputs(node, daring)
                    self._learn_results(node)
            for node in reversed(self._calls) if self._open_sources() else ():
                with _blaming(node):
                    self._learn_inputs(node, daring)

    def _learn_dtypes(self, node: Node) -> None:
        inputs = list(named_inputs(node))
        for role, output in inputs:
            if not output.node.operator and self._dtypes[output.node] is None:
                known = [self._specs[x][0].dtype if x in self._specs else self._dtypes.get(x.node) for _, x in inputs]
                if any(known) or all(not x.node.operator for _, x in inputs):  # or a later sweep will know more
                    self._dtypes[output.node] = usual_dtype(node, role, list(filter(None, known)))

    def _learn_inputs(self, node: Node, daring: Daring) -> None:
        inputs = list(named_inputs(node))
        if all(self.spec(output) for _, output in inputs) or node in self._data_dependent:
            return
        for role, output, shape in self._weights(node, inputs):
            # Both directions of a recurrent layer have input weights of the same width.
            self._demand(output, shape, alike=role == "parameters")
        for output, shape in self._call(node).demands(daring):
            self._demand(output, shape)

    def _call(self, node: Node) -> Call:
        return Call(node, [self.shape(x) for x in node.inputs if x], list(map(self.shape, outputs_of(node))))

    def _weights(self, node: Node, inputs: list[tuple[str, Output]]) -> list[tuple[str, Output, Shape]]:
        """The shapes that a layer's data calls for."""
        assert node.operator
        weights, first = node.operator.traits.weights, self._pair(inputs[0][1])
        if not (weights and first):
            return []
        try:
            one, other = (weights(spec.shape, **node.attrs) for spec in first)
        except MXNetError:
            if first[0] == first[1]:
                raise
            return []
        return [(role, output, agreed(one[role], other[role])) for role, output in inputs if role in one]

    def _demand(self, output: Output, shape: Shape, alike: bool = False) -> None:
        node = output.node
        if node in self._sources:
            self._sources[node] = merged(self._sources[node], shape)
        elif node not in self._data_dependent and not self.spec(output):
            self._demanded[output] = merged(self._demanded.get(output), shape)
            self._solve_behind(output, shape, alike)
        if output in self._specs:
            self._specs[output] = self._with_demand(output, *self._specs[output])

    def _solve_behind(self, output: Output, shape: Shape, alike: bool) -> None:
        """Fill in the unknown size behind a value, by however many ways it gets there. Several must be `alike`."""
        pair = self._pair(output)
        if not pair or len(pair[0].shape) != len(shape) or output.node in self._outlined:
            return
        if size := next(filter(None, map(solved, pair[0].shape, pair[1].shape, shape)), None):
            behind = {node: self._sources[node] for node in walk([output]) if node in self._sources}
            unknown = {node: sizes for node, sizes in behind.items() if sizes and UNKNOWN in sizes}
            count = sum(sizes.count(UNKNOWN) for sizes in unknown.values())
            if None not in behind.values() and (alike or count == 1):
                self._sources |= {node: probed(sizes, size) for node, sizes in unknown.items()}

    def _with_demand(self, output: Output, first: Spec, second: Spec) -> tuple[Spec, Spec]:
        """The specs for the probes, in which the sizes that were demanded take the place of unknown ones."""
        demanded = self._sources.get(output.node) or self._demanded.get(output)
        if demanded is None or first == second:
            return first, second
        known = merged(agreed(first.shape, second.shape), demanded)
        return Spec(merged(known, first.shape), first.dtype), Spec(merged(known, second.shape), second.dtype)

    def _learn_results(self, node: Node) -> None:
        assert node.operator
        if node.operator.traits.dynamic or any(x and x.node in self._data_dependent for x in node.inputs):
            self._data_dependent.add(node)
            return
        found = self._computed_results(node)
        if found is None or any(x and x.node in self._outlined for x in node.inputs):
            self._outlined.add(node)
        if found is None and (outline := self._call(node).outline()):
            for output in outputs_of(node):
                self._demand(output, outline)
        for position, output in enumerate(outputs_of(node)):
            if found and position < len(found) and len(found[position][0].shape) == len(found[position][1].shape):
                self._specs[output] = self._with_demand(output, *found[position])
            elif (demanded := self._demanded.get(output)) is not None and node not in self._data_dependent:
                dtype = next((pair[0].dtype for x in node.inputs if x and (pair := self._pair(x))), FLOAT32)
                self._specs[output] = (
                    Spec(probed(demanded, PROBES[0]), dtype),
                    Spec(probed(demanded, PROBES[1]), dtype),
                )

    def _computed_results(self, node: Node) -> list[tuple[Spec, Spec]] | None:
        """Each result's specs for the probes, if the inputs have shapes and the operator takes them."""
        pairs = [x and self._pair(x) for x in node.inputs]
        if any(x and not pair for x, pair in zip(node.inputs, pairs, strict=True)):
            return None
        shape = self._sources.get(node)
        calls = [
            ([pair and pair[side] for pair in pairs], node.attrs | ({"shape": probed(shape, probe)} if shape else {}))
            for side, probe in enumerate(PROBES)
        ]
        try:
            first, second = (result_specs(node, *call) for call in calls)
        except MaskedShapeError:
            self.masked = True
            self._data_dependent.add(node)
            return None
        except MXNetError:
            if calls[0] == calls[1]:
                raise
            return None
        return list(zip(first, second, strict=False))
