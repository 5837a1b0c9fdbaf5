"""Boxes in Graphviz's DOT language, for those who want its layout or its formats."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from autodiff.display.tables import printable
from autodiff.engine.array import LEGACY
from autodiff.viz.boxes import Box, Role
from autodiff.viz.svg import colours, notes


def _quoted(*lines: Any) -> str:
    """One string. Graphviz reads backslashes and HTML entities inside it, so both are escaped."""
    texts = [printable(str(line)).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines]
    return '"' + "\\n".join(texts) + '"'


def to_dot(boxes: Sequence[Box], title: str, node_attrs: Mapping[str, Any]) -> str:
    """A directed graph, in which `node_attrs` overrule each node's own attributes."""
    names = {box: f"n{number}" for number, box in enumerate(boxes)}
    lines = [f"digraph {_quoted(title)} {{"]
    for box, name in names.items():
        fill, outline = colours(box)
        look = {
            "shape": "box" if box.role in (Role.OPERATOR, Role.GROUP) else "oval",
            "style": "filled" if LEGACY in box.dialects else "filled,rounded",
            "fillcolor": fill,
            "color": outline,
            **node_attrs,
        }
        settings = "".join(f" {_quoted(key)}={_quoted(value)}" for key, value in look.items())
        lines.append(f"  {name} [label={_quoted(box.title, *notes(box))}{settings}]")
        lines += [f"  {names[source]} -> {name}" for source in box.inputs]
    return "\n".join([*lines, "}", ""])
