"""The `inspect` command: what a model file holds, without building the model."""

from __future__ import annotations

import argparse
import collections
from collections.abc import Iterable, Sequence

from autodiff.display.tables import printable
from autodiff.formats import kinds
from autodiff.formats.array_files import Stored, read_arrays
from autodiff.formats.atomic import Path
from autodiff.formats.symbol_json import VARIABLE, GraphRecord, parse_graph


def summary(path: Path) -> str:
    """A description of a symbol's JSON or of a file of arrays."""
    with kinds.reading(path) as file:
        kind = kinds.peek_kind(file)
        if kind not in (kinds.JSON, *kinds.ARRAY_KINDS):
            raise kinds.wrong_kind(kind, "a symbol's JSON or saved arrays")
        lines = (
            _graph_lines(parse_graph(file.read()))
            if kind == kinds.JSON
            else _array_lines(kind, read_arrays(file, keeps_bfloat16=True))
        )
    return "\n".join(lines)


def _table(title: str, rows: Iterable[Sequence[object]]) -> list[str]:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 80) for column in zip(*cells, strict=True)]
    return ["", f"{title}:", *["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]]


def _graph_lines(graph: GraphRecord) -> list[str]:
    calls = collections.Counter(node.op for node in graph.nodes if node.op != VARIABLE)
    variables = [(node.name, node.attrs.get("__shape__", "")) for node in graph.nodes if node.op == VARIABLE]
    version = f"{graph.version // 10000}.{graph.version // 100 % 100}.{graph.version % 100}"
    return [
        f"A symbol in the format of MXNet {version}{', with NumPy shapes' if graph.np_shape else ''}: "
        f"{calls.total():,} operator calls, {len(variables):,} variables",
        *_table("Outputs", [(graph.nodes[head.node].name, graph.nodes[head.node].op) for head in graph.heads]),
        *_table("Operators", calls.most_common()),
        *_table("Variables", variables),
    ]


def _array_lines(kind: str, stored: Stored) -> list[str]:
    arrays = stored if isinstance(stored, dict) else dict(enumerate(stored if isinstance(stored, list) else [stored]))
    elements, size = sum(x.size for x in arrays.values()), sum(x.nbytes for x in arrays.values())
    return [
        f"{kind[0].upper()}{kind[1:]}: {len(arrays):,} arrays, {elements:,} elements, {size:,} bytes",
        *_table("Arrays", [(name, data.dtype, data.shape) for name, data in arrays.items()]),
    ]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("file", metavar="FILE", help="a -symbol.json, .params, .safetensors, .npz or .npy file")


def main(arguments: argparse.Namespace) -> None:
    """Print the summary."""
    print(summary(arguments.file))
