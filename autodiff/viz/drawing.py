"""`Drawing`: a graph that shows as SVG in a notebook and prints as a table."""

from __future__ import annotations

import copy
import os
import pathlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autodiff.core.errors import ArgumentError, UnsupportedError
from autodiff.core.lazy import cached_property
from autodiff.display.tables import Table
from autodiff.formats.atomic import Path, atomic_write
from autodiff.viz import folding
from autodiff.viz.boxes import Box
from autodiff.viz.dot import to_dot
from autodiff.viz.svg import to_svg


class Drawing:
    """A graph of operator calls. A large one starts folded by block; see `fold` and `unfold`.

    `source`, `save`, `render`, `pipe` and `view` are named as in the `graphviz` package, whose graphs MXNet returned.
    """

    def __init__(
        self,
        boxes: Sequence[Box],
        title: str,
        hide_weights: bool,
        format: str = "svg",
        node_attrs: Mapping[str, Any] | None = None,
    ) -> None:
        self.title, self.format, self.node_attrs = title, format, dict(node_attrs or {})
        self._all = folding.without_weights(boxes) if hide_weights else list(boxes)

    @cached_property
    def _shown(self) -> list[Box]:
        return folding.legible(self._all)

    def _showing(self, boxes: list[Box]) -> Drawing:
        twin = copy.copy(self)
        twin._shown = boxes
        return twin

    def fold(self, depth: int) -> Drawing:
        """The drawing with one box for each block at `depth`: 0 is the outermost block, and 1 those that it calls."""
        if not isinstance(depth, int | np.integer) or depth < 0:
            raise ArgumentError(f"fold: depth must be 0 or more, got {depth!r}. Use unfold() to see every operator.")
        if not any(box.scopes for box in self._all):
            raise ArgumentError("fold: only a trace knows its blocks. Draw the block with plot_block, or use unfold().")
        return self._showing(folding.by_block(self._all, depth))

    def unfold(self) -> Drawing:
        """The drawing with a box for every operator."""
        return self._showing(self._all)

    @property
    def svg(self) -> str:
        """The picture, as SVG text."""
        return to_svg(self._shown, self.title)

    @property
    def source(self) -> str:
        """The whole graph, unfolded, in Graphviz's DOT language."""
        return to_dot(self._all, self.title, self.node_attrs)

    def pipe(self, format: str | None = None) -> bytes:
        """The drawing in a format: "svg", or "dot" or "gv" for its source."""
        format = format or self.format
        if format not in ("svg", "dot", "gv"):
            raise UnsupportedError(
                f"a drawing renders as 'svg' or 'dot', not {format!r}. Convert the SVG, or give `source` to Graphviz."
            )
        return (self.svg if format == "svg" else self.source).encode()

    def save(self, filename: Path | None = None, directory: Path | None = None) -> str:
        """Write the picture if `filename` ends in `.svg`, and otherwise the DOT source. Give the file's path."""
        path = self._path(filename, directory)
        suffix = os.path.splitext(path)[1][1:].lower()
        return _written(path, self.pipe(suffix if suffix in ("svg", "png", "pdf", "jpg") else "dot"))

    def render(
        self,
        filename: Path | None = None,
        directory: Path | None = None,
        view: bool = False,
        cleanup: bool = False,
        format: str | None = None,
    ) -> str:
        """Write `filename.svg` and give its path. Unless `cleanup` is set, the source goes to `filename`."""
        format = format or self.format
        path, contents = self._path(filename, directory).removesuffix(f".{format}"), self.pipe(format)
        if not cleanup:
            _written(path, self.pipe("dot"))
        rendered = _written(f"{path}.{format}", contents)
        if view:
            import webbrowser

            webbrowser.open(pathlib.Path(rendered).resolve().as_uri())
        return rendered

    def view(self, filename: Path | None = None, directory: Path | None = None, cleanup: bool = False) -> str:
        """Render the drawing, and open it in the web browser."""
        return self.render(filename, directory, True, cleanup)

    def _path(self, filename: Path | None, directory: Path | None) -> str:
        default = "".join(c if c.isalnum() or c in "-_" else "_" for c in self.title) + ".gv"
        return os.path.join(directory or "", filename or default)

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        numbers = {box: f"%{number}" for number, box in enumerate(self._shown)}
        columns: dict[str, list[Any]] = {
            "": list(numbers.values()),
            "call": [box.title + (f" ({box.calls} operators)" if box.calls > 1 else "") for box in numbers],
            "of": [" ".join(numbers[x] for x in box.inputs) for box in numbers],
            "dialect": [box.dialect_text for box in numbers],
            "name": [box.name for box in numbers],
            "shape": [box.shape_text for box in numbers],
            "parameters": [box.weight_count or None for box in numbers],
        }
        columns = {name: cells for name, cells in columns.items() if any(cells)}
        return str(Table(list(columns), list(zip(*columns.values(), strict=True)), self.title))


def _written(path: str, contents: bytes) -> str:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with atomic_write(path) as file:
        file.write(contents)
    return path
