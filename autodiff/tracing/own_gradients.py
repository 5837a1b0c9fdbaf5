"""Finding operators, such as `SoftmaxOutput`, whose gradient takes no notice of the cotangent that they are given."""

from __future__ import annotations

from collections.abc import Set
from typing import Any

from autodiff.core.modes import modes
from autodiff.engine.array import Array
from autodiff.engine.operator import Operator
from autodiff.engine.tape_walks import entries_behind
from autodiff.tracing.graph import Graph
from autodiff.tracing.tracer import GraphTracer


def own_gradient_behind(array: Array, linear: Set[str]) -> str | None:
    """The title of such an operator that `array` was recorded from, if there is one.

    Those named `linear` are users' code that is taken to follow its cotangent.
    """
    if isinstance(modes.tracer, GraphTracer):
        return _in_graph(Graph([modes.tracer.deferred(array).output]), linear)
    losses = (x for x in entries_behind(array) if x.differentiable is not None and x.differentiable.losses)
    return next(filter(None, (_title(x.operator, x.attrs, linear) for x in losses)), None)


def _in_graph(graph: Graph, linear: Set[str]) -> str | None:
    return next(
        filter(None, (_title(node.operator, node.attrs, linear) for node in graph.nodes if node.recorded)), None
    )


def _title(operator: object, attrs: dict[str, Any], linear: Set[str]) -> str | None:
    if "graph" in attrs:  # a hybridized call
        return _in_graph(attrs["graph"](), linear)
    if isinstance(operator, Operator) and operator.name not in linear and operator.is_loss(attrs):
        return operator.title
    return None
