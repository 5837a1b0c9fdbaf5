"""From nodes to the records of a JSON file, spelled as MXNet reads them."""

from __future__ import annotations

import functools
import json
import os
import warnings
from collections.abc import Sequence

from autodiff.core.modes import modes, switched
from autodiff.engine.array import NUMPY
from autodiff.engine.operator import Operator
from autodiff.formats.symbol_json import VARIABLE, Edge, GraphRecord, NodeRecord, format_graph
from autodiff.operators.exported_function import exported_function
from autodiff.symbol.function_records import BACKWARD, FUNCTION, function_record
from autodiff.symbol.mxnet_differences import caveats
from autodiff.symbol.mxnet_rewrites import SpecOf, portable
from autodiff.symbol.nodes import chosen_attrs, family, named_inputs, needed_inputs, output_count, walk
from autodiff.symbol.subgraph_records import BODIES, flow_record
from autodiff.tracing.graph import Node, Output

# A trace makes these with NumPy shapes in either mode.
_BOOKKEEPING = ("_alias", "_legacy_alias", "_mask_fill", "_read_window", "_setitem", "_write_window")
_TARGETS = {False: ("1.9.1", 10901), True: ("2.0.0beta1", 20000)}  # by whether the graph has NumPy shapes


@functools.cache
def _known_to(version: str) -> dict[str, str]:
    """The operators of a version of MXNet, each with the attributes that it has no default for."""
    with open(os.path.join(os.path.dirname(__file__), "mxnet_operators.json"), "rb") as file:
        return json.load(file)[version]


def uses_numpy_shapes(nodes: Sequence[Node]) -> bool:
    """Whether MXNet must be in NumPy mode to run these nodes."""
    return any(
        node.operator.dialect is NUMPY or (modes.np_shape if node.np_shape is None else node.np_shape)
        for node in nodes
        if node.operator and node.operator.name not in _BOOKKEEPING
    )


def _spelling(operator: Operator, known: dict[str, str]) -> str:
    twin = operator.legacy_twin or operator
    return next((name for name in (twin.name, *twin.traits.aliases, operator.name) if name in known), twin.name)


def _record(node: Node, positions: dict[Node, int], known: dict[str, str]) -> NodeRecord:
    operator = node.operator
    if not operator:
        return NodeRecord(VARIABLE, str(node.name), node.annotations, [])
    needed, name = needed_inputs(operator, node.attrs), _spelling(operator, known)
    edges = [
        Edge(positions[x.node], x.position, int(role in operator.traits.updates))
        for role, x in named_inputs(node)
        if role in needed or role != "bias"  # one that `no_bias` switches off
    ]
    if operator is exported_function:
        return function_record(node, edges, _body_record)
    if family(operator) in BODIES:
        return flow_record(node, edges, _body_record)
    required = known.get(name, "").split()
    attrs = chosen_attrs(node, required) | ({"num_args": str(len(edges))} if "num_args" in required else {})
    if isinstance(scalar := node.attrs.get("scalar"), bool):
        attrs["scalar"] = str(int(scalar))
    if operator.dialect is NUMPY and node.attrs.get("is_int", False) is None:
        attrs["is_int"] = str(isinstance(scalar, int))
    notes = {key if key[:2] == key[-2:] == "__" else f"__{key}__": text for key, text in node.annotations.items()}
    return NodeRecord(name, str(node.name), attrs | notes, edges, outputs=output_count(node))


def _body_record(body: list[Output]) -> GraphRecord:
    return to_record(portable(body, lambda output: None, False))


def to_record(outputs: Sequence[Output]) -> GraphRecord:
    """The records of a graph as it is."""
    nodes = walk(outputs)
    np_shape, positions = uses_numpy_shapes(nodes), {node: position for position, node in enumerate(nodes)}
    version, number = _TARGETS[np_shape]
    records = [_record(node, positions, _known_to(version)) for node in nodes]
    return GraphRecord(records, [Edge(positions[x.node], x.position) for x in outputs], number, np_shape)


def portable_json(outputs: Sequence[Output], remove_amp_cast: bool, spec_of: SpecOf = lambda output: None) -> str:
    """The JSON of a graph, with a warning if MXNet lacks an operator in it, or is known to treat a call differently."""
    with switched(np_shape=modes.np_shape or uses_numpy_shapes(walk(outputs))):
        graph = to_record(portable(outputs, spec_of, remove_amp_cast))
        differences = list(caveats(outputs, spec_of, graph.np_shape))
    version = _TARGETS[graph.np_shape][0]
    if ours := sorted({node.op for node in graph.nodes} - _known_to(version).keys() - {VARIABLE}):
        warnings.warn(
            f"only autodiff can load this graph, since MXNet {version} lacks {', '.join(ours)}.", stacklevel=3
        )
    for notes in [node.attrs for node in graph.nodes if FUNCTION in node.attrs]:
        subject = "MXNet reads" if BACKWARD in notes else "this graph holds"
        text = f"{subject} only the forward of {notes[FUNCTION]}, so it predicts, and cannot train through that."
        warnings.warn(text, stacklevel=3)
    for difference in differences:
        warnings.warn(f"run this graph only in autodiff, since MXNet {version} {difference}.", stacklevel=3)
    return format_graph(graph)
