"""The tables as which blocks and parameter dictionaries show in a notebook."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

from autodiff.display.tables import Table, byte_size
from autodiff.gluon.parameter import Parameter


def own_parameters(block: Any) -> list[Parameter]:
    """The parameters of `block` without its children's, each once."""
    return list(dict.fromkeys([*block._scope.params.values(), *block._reg_params.values()]))


def element_count(parameters: Iterable[Parameter]) -> int:
    """The number of elements in those of `parameters` whose shapes are known."""
    return sum(math.prod(parameter.shape) for parameter in parameters if parameter._shape_is_known)


def _shape(parameter: Parameter) -> str:
    return "?" if parameter._shape is None else str(parameter._shape).replace("-1", "?")


def _totals(parameters: Iterable[Parameter]) -> list[str]:
    unique = list(dict.fromkeys(parameters))
    total, trainable = element_count(unique), element_count(x for x in unique if x.grad_req != "null")
    size = sum(element_count([x]) * x.dtype.itemsize for x in unique)
    notes = [f"{total:,} parameters, {'all' if trainable == total else f'{trainable:,}'} trainable, {byte_size(size)}"]
    if waiting := sum(not x._shape_is_known for x in unique):
        notes.append(f"That leaves out {waiting} of {len(unique)} arrays, whose shapes the first call will settle.")
    return notes if unique else ["No parameters"]


def parameters_table(parameters: Mapping[str, Parameter]) -> Table:
    """A row for each parameter."""
    rows = [
        [key, _shape(x), x.dtype.name, x.grad_req, element_count([x]) if x._shape_is_known else None]
        for key, x in parameters.items()
    ]
    return Table(["parameter", "shape", "dtype", "grad_req", "count"], rows, notes=_totals(parameters.values()))


def block_table(root: Any) -> Table:
    """A row for each block, indented below its parent. Counts include the children's."""
    rows: list[list[Any]] = []

    def visit(block: Any, label: str, depth: int) -> list[Parameter]:
        own, attributes = own_parameters(block), {x: name for name, x in block._reg_params.items()}
        shapes = [f"{attributes.get(x, x.name)} {_shape(x)}" for x in own]
        settings = block._repr_settings()
        row: list[Any] = [
            "   " * depth + label,
            type(block).__name__ + (f"({settings})" if settings else ""),
            ", ".join(shapes if len(shapes) <= 8 else [*shapes[:6], f"and {len(shapes) - 6} more"]),
            ", ".join(dict.fromkeys(x.dtype.name for x in own)),
        ]
        rows.append(row)
        below = own + [x for name, child in block._children.items() for x in visit(child, name, depth + 1)]
        row.append((element_count(set(below)) or None) if all(x._shape_is_known for x in below) else None)
        return below

    notes = _totals(visit(root, root.name, 0))
    return Table(["block", "type", "parameters", "dtype", "count"], rows, notes=notes)
