"""Boxes as SVG.

Notebooks show SVG as an image, which cannot see the page's colours. So all text lies on opaque boxes, and edges
are a grey that stands out from both white and black.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterator, Sequence

from autodiff.display.tables import escaped, printable
from autodiff.engine.array import LEGACY
from autodiff.viz.boxes import Box, Role
from autodiff.viz.layout import Slot, lay_out

_FONT = "-apple-system,'Segoe UI',Helvetica,Arial,'Liberation Sans',sans-serif"
_INK, _FAINT_INK, _EDGE = "#1c2430", "#465263", "#8a93a0"
_MARGIN, _PADDING, _LINE, _ARROW = 8, 11, 15, 6
_TITLE_SIZE, _NOTE_SIZE, _TAG_SIZE = 13, 11, 9.5
_WIDEST_COMMON, _PAGE_WIDTH = 230, 720
_LONGEST = 48  # characters; the tooltip has the rest


def colours(box: Box) -> tuple[str, str]:
    """The fill and the outline of a box."""
    if box.role is Role.GROUP:
        return "#ece6fa", "#8670c4"
    if box.role is Role.OPERATOR:
        return ("#fdebcb", "#c4841d") if LEGACY in box.dialects else ("#dcebfc", "#4a86cf")
    return ("#dcf3e3", "#4a9c66") if box.role is Role.INPUT else ("#eceef1", "#8a93a0")


def notes(box: Box) -> list[str]:
    """The lines below a box's title."""
    counts = [f"{box.calls:,} operators"] if box.role is Role.GROUP else []
    counts += [f"{box.weight_count:,} parameters"] if box.weight_count else []
    return [line for line in ("  \u2192  ".join(filter(None, [box.name, box.shape_text])), ", ".join(counts)) if line]


def to_svg(boxes: Sequence[Box], title: str) -> str:
    """A whole SVG image. It has no ids, styles or scripts, so several can share a page."""
    sizes = {box: _size(box) for box in boxes}
    calls = [box for box in boxes if box.dialects]
    common = min(max((sizes[box][0] for box in calls), default=0), _WIDEST_COMMON)  # calmer, if there is room
    layout = lay_out(boxes, sizes | {box: (max(sizes[box][0], common), sizes[box][1]) for box in calls})
    if layout.width > _PAGE_WIDTH:
        layout = lay_out(boxes, sizes)
    width, height = round(layout.width) + 2 * _MARGIN, round(layout.height) + 2 * _MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img" '
        f'viewBox="{-_MARGIN} {-_MARGIN} {width} {height}" font-family="{_FONT}" aria-label="{escaped(title)}">',
        *[part for slot in layout.slots for part in _edges_into(slot)],
        *[_drawn(slot, slot.box) for slot in layout.slots if slot.box],
        "</svg>",
    ]
    return "\n".join(parts)


def _short(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2 - 4]}\u2026{text[-_LONGEST // 2 - 3 :]}"


def _width(text: str, size: float) -> float:
    """An estimate that errs on the wide side, since the reader's font is unknown."""

    def ems(character: str) -> float:
        if unicodedata.east_asian_width(character) in "WFA" or character in "mwMW@%":
            return 1
        return 0.33 if character in " .,:;()[]'iljtfI" else 0.72 if character.isupper() else 0.58

    return size * sum(map(ems, _short(text)))


def _size(box: Box) -> tuple[float, float]:
    tag = _width(box.dialect_text, _TAG_SIZE) + 12 if box.dialects else 0
    widths = [1.06 * _width(box.title, _TITLE_SIZE) + tag, *[_width(line, _NOTE_SIZE) for line in notes(box)]]
    return max(*widths, 24) + 2 * _PADDING, _LINE * len(widths) + 12


def _drawn(slot: Slot, box: Box) -> str:
    left, top, (fill, outline) = slot.x - slot.width / 2, slot.y, colours(box)
    is_variable = box.role in (Role.INPUT, Role.WEIGHT)
    radius = min(slot.height / 2, 18) if is_variable else 0 if LEGACY in box.dialects else 8

    def frame(shift: float) -> str:
        return (
            f'<rect x="{left + shift:.1f}" y="{top - shift:.1f}" width="{slot.width:.1f}" height="{slot.height:.1f}" '
            f'rx="{radius}" fill="{fill}" stroke="{outline}" stroke-width="1.2"/>'
        )

    def text(content: str, x: float, line: int, size: float, style: str) -> str:
        place = f'x="{x:.1f}" y="{top + 18 + line * _LINE:.1f}" font-size="{size}"'
        return f"<text {place} {style}>{escaped(_short(content))}</text>"

    x, anchor = (slot.x, "middle") if is_variable else (left + _PADDING, "start")
    parts = [frame(3), frame(0)] if box.role is Role.GROUP else [frame(0)]
    parts.append(text(box.title, x, 0, _TITLE_SIZE, f'fill="{_INK}" font-weight="600" text-anchor="{anchor}"'))
    for line, note in enumerate(notes(box), 1):
        parts.append(text(note, x, line, _NOTE_SIZE, f'fill="{_FAINT_INK}" text-anchor="{anchor}"'))
    if box.dialects:
        style = f'fill="{_FAINT_INK}" font-style="italic" text-anchor="end"'
        parts.append(text(box.dialect_text, left + slot.width - 9, 0, _TAG_SIZE, style))
    tooltip = "\n".join(map(escaped, [box.title, *notes(box), *box.details]))
    return f"<g><title>{tooltip}</title>{''.join(parts)}</g>"


def _port(slot: Slot, others: list[Slot], other: Slot) -> float:
    """Where the edge to `other` meets `slot`: edges spread along a box in the order of their far ends."""
    if len(others) == 1:  # upright, if it nearly is
        return other.x if abs(other.x - slot.x) < slot.width / 4 and other in slot.above else slot.x
    step = min(slot.width * 0.7 / len(others), 36)
    return slot.x + step * (sorted(others, key=lambda x: x.x).index(other) - (len(others) - 1) / 2)


def _edges_into(slot: Slot) -> Iterator[str]:
    for upper in slot.above:
        start, end = _port(upper, upper.below, slot), _port(slot, slot.above, upper)
        tip = slot.y - (3 if slot.box and slot.box.role is Role.GROUP else 0)
        top, bottom = upper.y + upper.height, tip - _ARROW if slot.box else slot.y
        turn = upper.floor
        middle = (turn + bottom) / 2
        path = (
            f"M{start:.1f} {top:.1f}V{turn:.1f}C{start:.1f} {middle:.1f} {end:.1f} {middle:.1f} {end:.1f} {bottom:.1f}"
        )
        path += "" if slot.box else f"v{slot.height:.1f}"
        yield f'<path d="{path}" fill="none" stroke="{_EDGE}" stroke-width="1.4"/>'
        if slot.box:
            yield f'<path d="M{end:.1f} {tip:.1f}l-3.5 -7h7z" fill="{_EDGE}"/>'
