"""A table that prints as aligned text, and shows as HTML in a notebook."""

from __future__ import annotations

import base64
import html
import numbers
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

# Text takes the page's colour and rules are a translucent grey, so one style serves light and dark pages.
RULE = "1px solid rgba(128,128,128,.35)"
MONOSPACE = "ui-monospace,SFMono-Regular,Menlo,Consolas,'DejaVu Sans Mono',monospace"
_MOST_UNSCROLLED = 60  # rows
_MOST_UNWRAPPED = 32  # characters, so that shapes stay whole and long text gives way
_TABLE = "border-collapse:collapse;border:none;table-layout:auto;margin:4px 0 8px;font-size:13px;color:inherit"
_CELL = "padding:3px 10px;border:none;max-width:none;vertical-align:top;font-variant-numeric:tabular-nums"


class Figure(str):
    """A number that is formatted already, such as "1.5 ms". It is set flush right, as numbers are."""


@dataclass(frozen=True)
class Table:
    """Rows of cells under a header, with a title above and lines of notes below.

    Columns of numbers are set flush right. `None` is an empty cell, and leading spaces indent a cell.

    >>> Table(["layer", "weights"], [["dense", 1200], ["bias", 10]], notes=["1,210 in all"])
    layer  weights
    -----  -------
    dense    1,200
    bias        10
    1,210 in all
    """

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        cells = [[_text(cell) for cell in row] for row in [self.header, *self.rows]]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        pads = [str.rjust if right else str.ljust for right in self._flush_right()]
        lines = [
            "  ".join(pad(cell, width) for cell, pad, width in zip(row, pads, widths, strict=True)).rstrip()
            for row in cells
        ]
        return "\n".join([*([printable(self.title)] if self.title else []), *lines, *map(printable, self.notes)])

    def _repr_html_(self) -> str:
        sides = ["right" if right else "left" for right in self._flush_right()]

        def line(row: Sequence[Any], tag: str, style: str) -> str:
            cells = [
                f'<{tag} style="{_CELL};text-align:{side};{_wrapping(text)};{style}">{escaped(text)}</{tag}>'
                for text, side in zip(map(_text, row), sides, strict=True)
            ]
            return f'<tr style="background:none">{"".join(cells)}</tr>'

        head = line(self.header, "th", "font-weight:600;border-bottom:2px solid rgba(128,128,128,.6)")
        body = "".join(line(row, "td", f"border-bottom:{RULE}") for row in self.rows)
        title = f'<div style="font-weight:600;margin-top:14px">{escaped(self.title)}</div>' if self.title else ""
        notes = "".join(f'<div style="opacity:.8;font-size:13px">{escaped(note)}</div>' for note in self.notes)
        table = f'<table style="{_TABLE}"><thead>{head}</thead><tbody>{body}</tbody></table>'
        if len(self.rows) > _MOST_UNSCROLLED:
            table = f'<div style="max-height:600px;overflow:auto;margin-bottom:6px">{table}</div>'
        return html_block(f"{title}{table}{notes}")

    def abridged(self, most: int, where: str) -> Self:
        """Its first `most` rows, with a note of how many more there are and `where` they can be found."""
        rest = len(self.rows) - most
        if rest <= 0:
            return self
        return replace(self, rows=self.rows[:most], notes=[f"... and {rest:,} more{where}", *self.notes])

    def _flush_right(self) -> list[bool]:
        columns = ([row[index] for row in self.rows if row[index] is not None] for index in range(len(self.header)))
        return [bool(cells) and all(isinstance(cell, numbers.Real | Figure) for cell in cells) for cells in columns]


def show(view: Any) -> None:
    """Print `view`, or display it if printed text would go to a notebook."""
    if type(sys.stdout).__module__.startswith("ipykernel."):
        sys.modules["IPython"].display.display(view)
    else:
        print(view)


def html_block(content: str) -> str:
    """`content` in an element that scrolls sideways, and in which a notebook does not read `$` as mathematics."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">{content}</div>'


def html_image(svg: str, description: str) -> str:
    """An SVG document as an image, since a notebook strips inline SVG until it is trusted."""
    data = base64.b64encode(svg.encode()).decode()
    return f'<img alt="{escaped(description)}" style="max-width:none" src="data:image/svg+xml;base64,{data}">'


def printable(text: str) -> str:
    """`text` on one line, with control characters spelt out, since terminals obey them and XML forbids them."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def escaped(text: str) -> str:
    """`text` as it must be written to stay text in HTML or SVG, in an element or an attribute."""
    return html.escape(printable(text))


def byte_size(count: int) -> Figure:
    """A number of bytes in the unit that suits it."""
    for power, unit in (30, "GiB"), (20, "MiB"), (10, "KiB"):
        if count >= 1 << power:
            return Figure(f"{count / (1 << power):.1f} {unit}")
    return Figure(f"{count} B")


def _wrapping(text: str) -> str:
    return "white-space:pre-wrap" if len(text) > _MOST_UNWRAPPED else "white-space:pre"


def _text(cell: Any) -> str:
    if cell is None:
        return ""
    if isinstance(cell, numbers.Real) and not isinstance(cell, bool):
        return format(cell, "," if isinstance(cell, numbers.Integral) else ".4g")
    return printable(str(cell))
