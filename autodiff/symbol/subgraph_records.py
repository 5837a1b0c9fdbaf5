"""Loops and branches as MXNet stores them.

Here a body has a variable for each input of its node. In a file it has only those that it reads, and
the node's `..._locs` attributes pair them up. A loop variable that the body never reads is at -1.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from autodiff.core.errors import FormatError
from autodiff.engine.attributes import Ints, parser_for
from autodiff.engine.operator import OPERATORS
from autodiff.formats.symbol_json import VARIABLE, Edge, GraphRecord, NodeRecord
from autodiff.symbol.nodes import family, substituted, walk
from autodiff.tracing.graph import Graph, Node, Output
from autodiff.tracing.subgraphs import Subgraph

# For each operator, its bodies in the file's order, with the attribute that lists the inputs that each reads.
BODIES = {
    "_foreach": {"body": ""},
    "_while_loop": {"test": "cond_input_locs", "body": "func_input_locs"},
    "_cond": {"test": "cond_input_locs", "body": "then_input_locs", "otherwise": "else_input_locs"},
}


def _variables(outputs: Sequence[Output]) -> list[Node]:
    return [node for node in walk(outputs) if not node.operator]


def _body_record(graph: Graph, write: Callable[[list[Output]], GraphRecord]) -> tuple[GraphRecord, list[int]]:
    """The record of a body, and which input of the node each of its variables is."""
    numbered = {variable: Output(Node(None, name=f"input{at}")) for at, variable in enumerate(graph.variables)}
    record = write(substituted(graph.outputs, numbered))
    for position, head in enumerate(record.heads):  # MXNet wants each result in memory of its own
        record.heads[position] = Edge(len(record.nodes), 0)
        record.nodes.append(NodeRecord("_copy", f"result{position}", {}, [head]))
    return record, [int(node.name.removeprefix("input")) for node in record.nodes if node.op == VARIABLE]


def flow_record(node: Node, edges: list[Edge], write: Callable[[list[Output]], GraphRecord]) -> NodeRecord:
    """The record of a loop or branch, whose bodies `write` turns into records."""
    assert node.operator
    kind, count = family(node.operator), len(node.attrs["body"].graph.outputs)
    bodies = {name: _body_record(node.attrs[name].graph, write) for name in BODIES[kind]}
    attrs: dict[str, object] = {key: bodies[name][1] for name, key in BODIES[kind].items() if key}
    read, states = bodies["body"][1], node.attrs.get("num_states", 0)
    places = [read.index(at) if at in read else -1 for at in range(len(edges))]
    if kind == "_foreach":
        start, stop = node.attrs["num_data"], node.attrs["num_data"] + states
        attrs |= {"in_data_locs": places[:start], "in_state_locs": places[start:stop], "remain_locs": places[stop:]}
    elif kind == "_while_loop":
        attrs |= {"func_var_locs": places[:states], "max_iterations": node.attrs["max_iterations"]}
    attrs |= {"num_args": len(edges) + len(bodies), "num_outputs": count}
    attrs |= {} if kind == "_cond" else {"num_out_data": count - states}
    texts = {key: str(value) for key, value in attrs.items()}
    return NodeRecord(kind, str(node.name), texts, edges, [record for record, _ in bodies.values()], count)


def flow_node(record: NodeRecord, given: list[Output], bodies: Sequence[list[Output]], np_shape: bool) -> Node:
    """The node of a loop or branch, from its record, its inputs and the outputs of its bodies."""

    def numbers(key: str) -> tuple[int, ...]:
        return parser_for(Ints).convert(record.attrs[key])

    try:
        outputs = dict(zip(BODIES[record.op], bodies, strict=True))
        reads = {name: numbers(key) for name, key in BODIES[record.op].items() if key}
        order, attrs = list(range(len(given))), {}
        if record.op == "_foreach":
            data, states = numbers("in_data_locs"), numbers("in_state_locs")
            places = (*data, *states, *numbers("remain_locs"))
            reads["body"] = tuple(map(places.index, range(len(_variables(outputs["body"])))))
            attrs = {"num_data": len(data), "num_states": len(states)}
        elif record.op == "_while_loop":
            first = [at if place < 0 else reads["body"][place] for at, place in enumerate(numbers("func_var_locs"))]
            order = first + [at for at in order if at not in first]
            attrs = {"num_states": len(first), "max_iterations": int(record.attrs["max_iterations"])}
        inputs, variables = [given[at] for at in order], [Node(None, name=f"input{at}") for at in order]
        held = {}
        for name, results in outputs.items():
            pairs = zip(_variables(results), reads[name], strict=True)
            renamed = substituted(results, {old: Output(variables[order.index(at)]) for old, at in pairs})
            held[name] = Subgraph(Graph(renamed, variables), np_shape)
    except (KeyError, ValueError, IndexError):
        raise FormatError("its subgraphs, its inputs and the attributes that pair them up do not agree.") from None
    return Node(OPERATORS[record.op], inputs, held | attrs, record.name, np_shape=np_shape)
