"""Boxes from a trace and from a Symbol."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from autodiff.core.errors import ArgumentTypeError
from autodiff.engine.operator import OPERATORS, Operator
from autodiff.ir.value import Spec
from autodiff.symbol import Symbol, nodes
from autodiff.symbol.inference import Shapes
from autodiff.tracing.call_paths import CallPath, calls_of
from autodiff.tracing.graph import Graph, Node, Output
from autodiff.viz.boxes import Box, Role, Scope

_WEIGHT_NAMES = ("weight", "bias", "gamma", "beta", "_mean", "_var", "parameters")


def _takes_number_first(operator: Operator) -> bool:
    """Whether it is the reflection of another operator, as `_rdiv_scalar` is of `_div_scalar`."""
    return "_r" in operator.name and operator.name.replace("_r", "_", 1) in OPERATORS


def call_box(node: Node, inputs: list[Box]) -> Box:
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
        box = boxes[node] = call_box(node, [boxes[x.node] for x in node.inputs if x])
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
            boxes[node] = call_box(node, [boxes[x.node] for x in node.inputs if x])
        else:
            is_weight = node in weights or str(node.name).endswith(_WEIGHT_NAMES)
            boxes[node] = Box(Role.WEIGHT if is_weight else Role.INPUT, str(node.name))
        boxes[node].shapes = list(map(shapes.shape, nodes.outputs_of(node)))
    return boxes
