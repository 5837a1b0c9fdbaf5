"""An `autograd.Function` in a file: a copy of its result, with notes that MXNet ignores."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Sequence

from autodiff.core.errors import FormatError, MXNetError, UnsupportedError
from autodiff.formats.symbol_json import Edge, GraphRecord, NodeRecord, format_graph, parse_graph
from autodiff.operators.exported_function import exported_function
from autodiff.symbol.nodes import output_count, substituted, walk
from autodiff.tracing.graph import Graph, Node, Output
from autodiff.tracing.subgraphs import Subgraph

FUNCTION, BACKWARD, _INPUTS = "__function__", "__function_backward__", "__function_inputs__"


def backward_variables(count: int) -> list[Node]:
    """Those of the `backward` of a Function with `count` inputs."""
    return [Node(None, name=name) for name in ("grad", "result", *[f"input{at}" for at in range(count)])]


def function_record(node: Node, edges: list[Edge], write: Callable[[list[Output]], GraphRecord]) -> NodeRecord:
    """The record of a call of `exported_function`, whose `backward` `write` turns into records."""
    sources = [(x.node.name, x.position) for x in node.inputs[1:] if x]
    notes = {FUNCTION: node.attrs["function"], _INPUTS: json.dumps(sources)}
    if backward := node.attrs["backward"]:
        with contextlib.suppress(UnsupportedError):
            notes[BACKWARD] = json.dumps(json.loads(format_graph(write(backward.graph.outputs))))
    return NodeRecord("_copy", str(node.name), notes, edges[:1], outputs=1)


def function_node(
    record: NodeRecord,
    given: list[Output],
    earlier: Sequence[Node],
    read: Callable[[GraphRecord], list[Output]],
    np_shape: bool,
) -> Node:
    """The call that such a record stands for. An input that another program has pruned is left out."""
    named = {node.name: node for node in earlier}
    try:
        listed = json.loads(record.attrs[_INPUTS])
        sources = [Output(named[name], range(output_count(named[name]))[at]) for name, at in listed if name in named]
        (result,) = given
        is_whole = BACKWARD in record.attrs and len(sources) == len(listed)
        backward = _backward(parse_graph(record.attrs[BACKWARD]), read, len(sources)) if is_whole else None
    except (ValueError, TypeError, LookupError, RecursionError) as cause:
        raise FormatError(f"its inputs, its {BACKWARD} or its {_INPUTS} are damaged: {cause}.") from None
    attrs = {"function": record.attrs[FUNCTION], "backward": backward and Subgraph(backward, np_shape)}
    return Node(exported_function, [result, *sources], attrs, record.name, np_shape=np_shape)


def _backward(record: GraphRecord, read: Callable[[GraphRecord], list[Output]], count: int) -> Graph | None:
    try:
        outputs = read(record)
    except MXNetError:  # such as a custom operator that this process lacks, and does not need to predict
        return None
    variables = {node.name: node for node in backward_variables(count)}
    renamed = {node: Output(variables[node.name]) for node in walk(outputs) if not node.operator}
    return Graph(substituted(outputs, renamed), variables.values())
