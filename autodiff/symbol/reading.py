"""From the records of a JSON file to nodes, upgrading what older versions of MXNet wrote."""

from __future__ import annotations

from dataclasses import replace

from autodiff.core.errors import FormatError, MXNetError, UnsupportedError
from autodiff.engine.operator import OPERATORS
from autodiff.formats.symbol_json import VARIABLE, Edge, GraphRecord, NodeRecord
from autodiff.ndarray.custom import custom_operator
from autodiff.symbol.attributes import SHORT_KEYS, full_key, take_annotations
from autodiff.symbol.function_records import FUNCTION, function_node
from autodiff.symbol.nodes import named_inputs, needed_inputs, new_call, output_count, placed_inputs
from autodiff.symbol.subgraph_records import BODIES, flow_node
from autodiff.tracing.graph import Node, Output

_STATES_ARE_LISTED, _LAST_AXIS_IS_NEGATIVE = 900, 905  # the versions from which that holds


def from_record(graph: GraphRecord) -> list[Output]:
    """The outputs of the graph that a file describes."""
    unknown = sorted({node.op for node in graph.nodes} - OPERATORS.keys() - {VARIABLE, "Custom"})
    if unknown:
        raise UnsupportedError(
            f"the graph has operators that autodiff lacks: {', '.join(map(repr, unknown))}. "
            "Export the model without them."
        )
    nodes: list[Node] = []

    def resolve(edge: Edge) -> Output:
        node = nodes[edge.node]
        if edge.output >= (count := output_count(node)):
            raise FormatError(
                f"the graph is dangling: it reads output {edge.output} of {node.name!r}, which has {count}."
            )
        return Output(node, edge.output)

    for record in graph.nodes:
        if record.op == VARIABLE:
            nodes.append(Node(None, name=record.name, annotations={full_key(k): v for k, v in record.attrs.items()}))
            continue
        try:
            given = list(map(resolve, record.inputs))
            if record.op == "_copy" and FUNCTION in record.attrs:
                nodes.append(function_node(record, given, nodes, from_record, graph.np_shape))
            else:
                nodes.append(_call(record, given, graph))
        except MXNetError as error:
            kind = UnsupportedError if isinstance(error, UnsupportedError) else FormatError
            raise kind(f"node {record.name!r} ({record.op}): {error}") from None
    return list(map(resolve, graph.heads))


def _call(record: NodeRecord, given: list[Output], graph: GraphRecord) -> Node:
    if record.op in BODIES:
        bodies = [
            from_record(replace(body, version=graph.version, np_shape=graph.np_shape)) for body in record.subgraphs
        ]
        return flow_node(record, given, bodies, graph.np_shape)
    settings = dict(record.attrs)
    annotations = take_annotations(settings)
    operator = custom_operator(settings) if record.op == "Custom" else OPERATORS[record.op]
    signature = operator.signature
    for_inputs = {
        (role, key): settings.pop(f"{role}_{key}")
        for role in signature.inputs
        for key in SHORT_KEYS
        if f"{role}_{key}" in settings
    }
    for key in {"ctx", "num_args"} - signature.parsers.keys():
        settings.pop(key, None)
    if record.op in ("argmax", "argmin") and graph.version < _LAST_AXIS_IS_NEGATIVE and settings.get("axis") == "-1":
        del settings["axis"]
    for key in settings.keys() & {*signature.inputs, signature.variadic}:
        raise FormatError(f"{key} is an input, and cannot be an attribute.")
    missing = [key for key in signature.required if key not in settings]
    if missing:
        raise FormatError(f"the attribute {missing[0]} is missing.")
    attrs = signature.defaults | {key: signature.convert(key, text) for key, text in settings.items()}
    needed = needed_inputs(operator, attrs)
    least = len(needed) - (len(operator.traits.updates) if graph.version < _STATES_ARE_LISTED else 0)
    if len(given) < (least or bool(signature.variadic)) or (
        len(given) > len(signature.inputs) and not signature.variadic
    ):
        raise FormatError(
            f"it has {len(given)} input(s), and takes {', '.join(needed) or signature.variadic or 'none'}."
        )
    node = new_call(operator, placed_inputs(operator, attrs, given), attrs, record.name, annotations)
    node.np_shape = graph.np_shape
    for role, output in named_inputs(node):
        if not output.node.operator:
            output.node.annotations |= {full_key(key): text for (at, key), text in for_inputs.items() if at == role}
    return node
