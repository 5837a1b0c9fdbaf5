"""Boxes from the tape."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from autodiff.core.errors import ArgumentError, AutogradError
from autodiff.engine.array import Array
from autodiff.engine.operator import Operator
from autodiff.engine.tape import Entry, Leaf, Link, is_live
from autodiff.engine.tape_walks import entries_behind
from autodiff.ir.value import Spec
from autodiff.tracing.graph import Graph, Node
from autodiff.tracing.state import Variable
from autodiff.viz.boxes import Box, Role
from autodiff.viz.reading import call_box, trace_boxes


def tape_boxes(array: Array, names: Mapping[str, Any]) -> list[Box]:
    """The boxes of the calls that the tape holds for `array`. `names` has arrays or Parameters."""
    if not isinstance(array, Array) or not is_live(array._link):
        raise AutogradError(
            "plot_tape: this is no array on the tape. Compute it inside `with autograd.record():` from arrays "
            "with attach_grad(), and draw it before backward frees the tape."
        )
    reader = _TapeReader(names)
    for entry in entries_behind(array):
        reader.add(entry)
    reader.source(array._link, array.shape, None)
    return reader.boxes


class _TapeReader:
    def __init__(self, names: Mapping[str, Any]) -> None:
        self.boxes: list[Box] = []
        self._results: dict[Entry, list[Box]] = {}
        self._leaves: dict[Leaf, Box] = {}
        self._names: dict[Any, str] = {}
        for name, value in names.items():
            arrays = value._current_arrays() if isinstance(value, Variable) else [value]
            if not all(isinstance(array, Array) for array in arrays):
                raise ArgumentError(f"plot_tape: names must hold arrays or Parameters, and {name!r} is neither.")
            self._names |= {array._link: str(name) for array in arrays if array._link}

    def source(self, link: Link | None, shape: Any, role: Role | None) -> Box:
        """The box of the value at `link`, made now if that is a variable or a constant."""
        node = link[0] if link and is_live(link) else None
        if link and isinstance(node, Entry):
            return self._results[node][min(link[1], len(self._results[node]) - 1)]
        if isinstance(node, Leaf) and node in self._leaves:
            return self._leaves[node]
        box = Box(role or Role.INPUT, "constant", shapes=[shape])
        if isinstance(node, Leaf):
            box.title, box.shapes = self._names.get(link, "variable"), [node.grad.shape]
            self._leaves[node] = box
        self.boxes.append(box)
        return box

    def add(self, entry: Entry) -> None:
        """Add the boxes of an entry, after those of its sources."""
        operator, differentiable = entry.operator, entry.differentiable
        graph = entry.attrs["graph"]() if "graph" in entry.attrs else None
        if differentiable and isinstance(graph, Graph):
            self._add_hybridized(entry, graph, [x.spec for x in differentiable.program.inputs])
            return
        count = len(entry.sources)
        if differentiable:
            values: list[Any] = [
                *differentiable.program.inputs,
                *differentiable.program.outputs[: differentiable.visible],
            ]
        else:  # only an operator saves its inputs and outputs in order
            values = [*entry.saved] if isinstance(operator, Operator) else [None] * count
        shapes = [getattr(value, "shape", None) for value in values]
        has_weights = isinstance(operator, Operator) and operator.traits.weights
        has_key = differentiable and isinstance(operator, Operator) and values[count - 1].spec == ((), "uint64")
        inputs = [
            self.source(link, shapes[at], Role.WEIGHT if has_weights and at else None)
            for at, link in enumerate(entry.sources[: -1 if has_key else None])
        ]
        if isinstance(operator, Operator):
            box = call_box(Node(operator, attrs=entry.attrs), inputs)
        else:
            title = f"gradient of {operator.title}" if operator.name.startswith("_backward_") else operator.title
            box = Box(Role.OPERATOR, title, "", inputs, dialects=frozenset([operator.dialect]))
        box.name, box.shapes = self._names.get((entry, 0), ""), shapes[count:]
        self._results[entry] = [box]
        self.boxes.append(box)

    def _add_hybridized(self, entry: Entry, graph: Graph, specs: list[Spec]) -> None:
        layers = [node for node in graph.nodes if node.operator and node.operator.traits.weights]
        weights = {x.node for node in layers for x in node.inputs[1:] if x}
        variables = [
            self.source(link, spec.shape, Role.WEIGHT if node in weights else None)
            for node, link, spec in zip(graph.variables, entry.sources, specs, strict=False)
        ]
        boxes = trace_boxes(graph, specs, variables)
        for node in graph.nodes:
            boxes[node].name = boxes[node].name or entry.operator.title
            self.boxes.append(boxes[node])
        self._results[entry] = [boxes[output.node] for output in graph.outputs]
