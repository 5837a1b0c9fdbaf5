"""MXNet's symbol JSON, from version 0.8 on, as checked records whose attributes are still text."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from autodiff.core.errors import FormatError
from autodiff.formats import kinds

VARIABLE = "null"  # in place of an operator's name
OLDEST_VERSION = 800  # what a file with no version was written by


class Edge(NamedTuple):
    """One output of the node at a position. `version` is 1 if the reader updates it in place."""

    node: int
    output: int
    version: int = 0


@dataclass
class NodeRecord:
    """An operator call or a variable."""

    op: str
    name: str
    attrs: dict[str, str]
    inputs: list[Edge]
    subgraphs: list[GraphRecord] = field(default_factory=list)
    outputs: int = 1  # written, but not read back: the operator knows


@dataclass
class GraphRecord:
    """Nodes, each after its inputs, and which of their outputs are the results."""

    nodes: list[NodeRecord]
    heads: list[Edge]
    version: int
    np_shape: bool


def parse_graph(text: str | bytes) -> GraphRecord:
    """Check and normalise the contents of a `-symbol.json` file."""
    kind = kinds.kind_of(text[:4096].encode(errors="replace") if isinstance(text, str) else text[:4096])
    if kind != kinds.JSON:
        raise kinds.wrong_kind(kind, "a symbol's JSON")
    try:
        return _graph(json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text))
    except FormatError:
        raise
    except UnicodeDecodeError as cause:
        raise FormatError(f"byte {cause.start:,} is not {cause.encoding}. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as cause:
        raise FormatError(f"its JSON is truncated or damaged: {cause}.") from None


def _field(owner: Any, key: str, kind: type, where: str, default: Any = None) -> Any:
    value = owner.get(key, default) if isinstance(owner, dict) else None
    if not isinstance(value, kind):
        noun = {"list": "list", "dict": "object", "str": "string"}[kind.__name__]
        raise FormatError(f"it is not a symbol's JSON: {where} has no {noun} {key!r}.")
    return value


def _edges(owner: Any, key: str, where: str, count: int) -> list[Edge]:
    edges = _field(owner, key, list, where)
    for edge in edges:
        if not (isinstance(edge, list) and len(edge) in (2, 3) and all(type(x) is int and x >= 0 for x in edge)):
            raise FormatError(f"{where} has {str(edge)[:60]} in its {key}, where [node, output] is expected.")
        if edge[0] >= count:
            raise FormatError(f"the graph is dangling: {where} reads node {edge[0]}, and there are only {count}.")
    return [Edge(*edge) for edge in edges]


def _node(given: Any, position: int, count: int) -> NodeRecord:
    name = _field(given, "name", str, f"node {position}")
    where = f"node {name!r}"
    attrs: dict[str, Any] = {}
    for key in ("attr", "param", "attrs"):
        attrs |= _field(given, key, dict, where, {})
    node = NodeRecord(
        _field(given, "op", str, where),
        name,
        {key: str(value) for key, value in attrs.items()},
        _edges(given, "inputs", where, count),
        list(map(_graph, _field(given, "subgraphs", list, where, []))),
    )
    if node.op == VARIABLE and node.inputs:
        raise FormatError(f"{where} is a variable, yet it has inputs.")
    return node


def _graph(given: Any) -> GraphRecord:
    listed = _field(given, "nodes", list, "the top level")
    nodes = [_node(node, position, len(listed)) for position, node in enumerate(listed)]
    heads = _edges(given, "heads", "the top level", len(nodes))
    if not heads:
        raise FormatError("the graph has no outputs: its list 'heads' is empty.")
    order = {old: new for new, old in enumerate(_inputs_first(nodes, heads))}
    for edges in [heads, *[nodes[old].inputs for old in order]]:
        edges[:] = [edge._replace(node=order[edge.node]) for edge in edges]
    settings = _field(given, "attrs", dict, "the top level", {})
    version, np_shape = _setting(settings, "mxnet_version", OLDEST_VERSION), _setting(settings, "is_np_shape", 0)
    return GraphRecord([nodes[old] for old in order], heads, version, bool(np_shape))


def _setting(settings: dict[str, Any], key: str, default: int) -> int:
    match settings.get(key, ["int", default]):
        case [_, int(value)]:
            return value
    raise FormatError(f'its {key} is {str(settings[key])[:60]}, where ["int", number] is expected.')


def _inputs_first(nodes: list[NodeRecord], heads: list[Edge]) -> list[int]:
    """The positions of the nodes that the heads need, each after its inputs."""
    done: dict[int, None] = {}
    entered: set[int] = set()
    pending = [(head.node, False) for head in reversed(heads)]
    while pending:
        position, leaving = pending.pop()
        if leaving:
            done[position] = None
        elif position not in entered:
            entered.add(position)
            pending += [(position, True), *[(edge.node, False) for edge in reversed(nodes[position].inputs)]]
        elif position not in done:
            raise FormatError(f"the graph is cyclic: node {nodes[position].name!r} depends on its own result.")
    return list(done)


def format_graph(graph: GraphRecord) -> str:
    """The JSON text of a graph."""
    return json.dumps(_plain(graph), indent=2)


def _plain(graph: GraphRecord) -> dict[str, Any]:
    nodes, rows = [], [0]
    for node in graph.nodes:
        nodes.append(
            {"op": node.op, "name": node.name}
            | ({"attrs": dict(sorted(node.attrs.items()))} if node.attrs else {})
            | {"inputs": node.inputs}
            | ({"subgraphs": list(map(_plain, node.subgraphs))} if node.subgraphs else {})
        )
        rows.append(rows[-1] + node.outputs)
    return {
        "nodes": nodes,
        "arg_nodes": [position for position, node in enumerate(graph.nodes) if node.op == VARIABLE],
        "node_row_ptr": rows,
        "heads": graph.heads,
        "attrs": ({"is_np_shape": ["int", 1]} if graph.np_shape else {}) | {"mxnet_version": ["int", graph.version]},
    }
