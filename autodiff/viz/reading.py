"""Boxes from a trace, from a Symbol and from the tape."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from autodiff.core.errors import ArgumentError, ArgumentTypeError, AutogradError
from autodiff.engine.array import Array
from autodiff.engine.call_paths import CallPath, calls_of
from autodiff.engine.graph import Graph, Node, Output
from autodiff.engine.operator import OPERATORS, Operator
from autodiff.engine.tape import Entry, Leaf, Link, is_live
from autodiff.primitives.value import Spec
from autodiff.symbol import Symbol, nodes
from autodiff.symbol.from_tape import entries_behind
from autodiff.symbol.inference import Shapes
from autodiff.viz.boxes import Box, Role, Scope

_WEIGHT_NAMES = ("weight", "bias", "gamma", "beta", "_mean", "_var", "parameters")


def _takes_number_first(operator: Operator) -> bool:
    """Whether it is the reflection of another operator, as `_rdiv_scalar` is of `_div_scalar`."""
    return "_r" in operator.name and operator.name.replace("_r", "_", 1) in OPERATORS


def _call_box(node: Node, inputs: list[Box]) -> Box:
    """The box of a call, titled with the attribute that says most about it, if it has one."""
    assert node.operator
    settings = nodes.chosen_attrs(node)
    kind = str(node.attrs.get("act_type") or node.attrs.get("pool_type") or "")
    kernel = "" if node.attrs.get("global_pool") else "\u00d7".join(map(str, node.attrs.get("kernel") or ()))
    number = str(node.attrs["scalar"]) if "scalar" in node.attrs else ""
    title = " ".join(filter(None, [node.operator.title, kind, kernel, number]))
    if number and _takes_number_first(node.operator):
        title = f"{node.operator.title}({number}, \u2026)"
    details = [f"{key}={value}" for key, value in settings.items() if len(value) < 80]
    details += [node.source.brief()] if node.source else []
    return Box(Role.OPERATOR, title, node.name or "", inputs, (), frozenset([node.operator.dialect]), (), details)


def trace_boxes(graph: Graph, specs: Sequence[Spec], variables: Sequence[Box]) -> dict[Node, Box]:
    """The boxes of a traced graph by node, given those of its variables."""
    given = dict(zip(graph.variables, specs, strict=False))
    shapes = Shapes(
        list(map(Output, [*graph.variables, *graph.nodes])),
        {node: spec.shape for node, spec in given.items()},
        {node: spec.dtype for node, spec in given.items()},
    )
    boxes = dict(zip(graph.variables, variables, strict=False))
    scopes: dict[int, Scope] = {}

    def scope(call: CallPath, outer: Sequence[Scope]) -> Scope:
        if id(call) not in scopes:
            key, kind = call.name
            scopes[id(call)] = Scope(kind, f"{outer[-1].name}.{key}".removeprefix(".") if outer else "")
        return scopes[id(call)]

    for node in graph.nodes:
        box = boxes[node] = _call_box(node, [boxes[x.node] for x in node.inputs if x])
        for call in calls_of(node.path):
            box.scopes += (scope(call, box.scopes),)
        own = None if node.name == "fwd" else node.name  # what every built-in layer calls its operator
        box.name = ".".join(filter(None, [box.scopes[-1].name if box.scopes else "", own]))
        box.shapes = list(map(shapes.shape, nodes.outputs_of(node)))
    return boxes


def symbol_boxes(
    symbol: Symbol, shape: Mapping[str, Any] | None, dtype: Mapping[str, Any] | None, caller: str
) -> dict[Node, Box]:
    """The boxes of a Symbol by node, with the shapes that follow from those in `shape`."""
    if not isinstance(symbol, Symbol):
        raise ArgumentTypeError(
            f"{caller}: expected a Symbol, got {type(symbol).__name__}. Use plot_block for a block, "
            "and plot_tape for an array."
        )
    if not isinstance(shape, Mapping | None) or not isinstance(dtype, Mapping | None):
        raise ArgumentTypeError(f"{caller}: shape and dtype are dicts by input name, such as {{'data': (1, 3, 8, 8)}}.")
    shapes = symbol._inferred((), shape or {}, dtype or {})
    ordered = sorted(nodes.walk(symbol._outputs), key=lambda node: node.serial)
    weights = {x.node for node in ordered for role, x in nodes.named_inputs(node) if role.endswith(_WEIGHT_NAMES)}
    boxes: dict[Node, Box] = {}
    for node in ordered:
        if node.operator:
            boxes[node] = _call_box(node, [boxes[x.node] for x in node.inputs if x])
        else:
            is_weight = node in weights or str(node.name).endswith(_WEIGHT_NAMES)
            boxes[node] = Box(Role.WEIGHT if is_weight else Role.INPUT, str(node.name))
        boxes[node].shapes = list(map(shapes.shape, nodes.outputs_of(node)))
    return boxes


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
            arrays = value.list_data() if hasattr(value, "list_data") else [value]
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
        operator, routine, graph = entry.operator, entry.routine, entry.attrs.get("graph")
        if routine and isinstance(graph, Graph):
            self._add_hybridized(entry, graph, [x.spec for x in routine.program.inputs])
            return
        count = len(entry.sources)
        if routine:
            values: list[Any] = [*routine.program.inputs, *routine.program.outputs[: routine.visible]]
        else:  # only an operator saves its inputs and outputs in order
            values = [*entry.saved] if isinstance(operator, Operator) else [None] * count
        shapes = [getattr(value, "shape", None) for value in values]
        has_weights = isinstance(operator, Operator) and operator.traits.weights
        has_key = routine and isinstance(operator, Operator) and values[count - 1].spec == ((), "uint64")
        inputs = [
            self.source(link, shapes[at], Role.WEIGHT if has_weights and at else None)
            for at, link in enumerate(entry.sources[: -1 if has_key else None])
        ]
        if isinstance(operator, Operator):
            box = _call_box(Node(operator, attrs=entry.attrs), inputs)
        else:
            title = f"gradient of {operator.title}" if operator.name.startswith("_backward_") else operator.title
            box = Box(Role.OPERATOR, title, "", inputs, dialects=frozenset([operator.dialect]))
        box.name, box.shapes = self._names.get((entry, 0), ""), shapes[count:]
        self._results[entry] = [box]
        self.boxes.append(box)

    def _add_hybridized(self, entry: Entry, graph: Graph, specs: list[Spec]) -> None:
        weights = {x.node for node in graph.nodes if node.operator.traits.weights for x in node.inputs[1:] if x}  # type: ignore[union-attr]
        variables = [
            self.source(link, spec.shape, Role.WEIGHT if node in weights else None)
            for node, link, spec in zip(graph.variables, entry.sources, specs, strict=False)
        ]
        boxes = trace_boxes(graph, specs, variables)
        for node in graph.nodes:
            boxes[node].name = boxes[node].name or entry.operator.title
            self.boxes.append(boxes[node])
        self._results[entry] = [boxes[output.node] for output in graph.outputs]
