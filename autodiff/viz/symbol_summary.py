"""The table that `print_summary` prints."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from autodiff.core.errors import ArgumentError
from autodiff.display.tables import Table, printable
from autodiff.symbol import Symbol, nodes
from autodiff.viz.boxes import Role
from autodiff.viz.folding import weight_size
from autodiff.viz.reading import symbol_boxes


@dataclass(frozen=True, repr=False)
class _Summary(Table):
    """In text, its columns end where MXNet's arguments say. A longer cell pushes the next ones on."""

    ends: Sequence[int] = ()

    def __repr__(self) -> str:
        def line(row: Sequence[Any]) -> str:
            text = ""
            for cell, end in zip(row, self.ends, strict=True):
                text = f"{text}{printable('?' if cell is None else str(cell))} ".ljust(end)
            return text.rstrip()

        thin, thick = "_" * self.ends[-1], "=" * self.ends[-1]
        return "\n".join([thin, line(self.header), thick, *map(line, self.rows), thick, *self.notes, thin])


def summary_of(symbol: Symbol, shape: Mapping[str, Any] | None, line_length: int, positions: Sequence[float]) -> Table:
    """A row for each input and call. Shapes lack the batch axis, and auxiliary states are not counted, as in MXNet."""
    boxes = symbol_boxes(symbol, shape, None, "print_summary")
    if len(positions) != 4 or line_length < 1 or any(a >= b for a, b in itertools.pairwise([0, *positions])):
        raise ArgumentError(
            f"print_summary: give a positive line_length and four rising positions, got {line_length} and {positions}."
        )
    states = {boxes[node] for node in nodes.variables_of(symbol._outputs)[1]}
    sizes = {box: weight_size(box) for box in boxes.values() if box.role is Role.WEIGHT and box not in states}
    rows = []
    for node, box in boxes.items():
        if box.role is not Role.WEIGHT:
            own = [sizes[x] for x in dict.fromkeys(box.inputs) if x in sizes]
            shown = "x".join(str(size) if size >= 0 else "?" for size in (box.shapes[0] or ())[1:])
            previous = ", ".join(x.name or x.title for x in box.inputs if x.role is not Role.WEIGHT)
            kind = node.operator.name if node.operator else "null"
            rows.append([f"{node.name}({kind})", shown, sum(own) if all(own) else None, previous])
    total = sum(sizes.values()) if all(sizes.values()) else "unknown. Give the inputs' shapes as shape={'data': ...}"
    ends = [int(position * line_length if positions[-1] <= 1 else position) for position in positions]
    header = ["Layer (type)", "Output Shape", "Param #", "Previous Layer"]
    return _Summary(header, rows, notes=[f"Total params: {total}"], ends=ends)
