"""A layered layout, after Sugiyama, Tagawa and Toda (1981): rank, order each layer, then straighten the edges."""

from __future__ import annotations

import itertools
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from autodiff.viz.boxes import Box

_LAYER_GAP, _BOX_GAP, _LINE_GAP = 26, 20, 10
_SWEEPS = 8


@dataclass(eq=False)
class Slot:
    """The place of a box in a layer, or of a line that passes through it. `x` is its centre and `y` its top."""

    box: Box | None
    width: float = 0
    height: float = 0
    x: float = 0
    y: float = 0
    floor: float = 0  # the bottom of its layer
    above: list[Slot] = field(default_factory=list)
    below: list[Slot] = field(default_factory=list)


class Layout(NamedTuple):
    """Slots, within a rectangle that starts at the origin."""

    slots: list[Slot]
    width: float
    height: float


def lay_out(boxes: Sequence[Box], sizes: Mapping[Box, tuple[float, float]]) -> Layout:
    """Place boxes of the given widths and heights so that every edge points down and passes no box."""
    if not boxes:
        return Layout([], 0, 0)
    layers = _layers(boxes, sizes)
    _order(layers)
    _straighten(layers)
    slots, top = [slot for layer in layers for slot in layer], 0.0
    for layer in layers:
        height = max(slot.height for slot in layer)
        for slot in layer:
            slot.y, slot.floor, slot.height = top, top + height, slot.height or height
        # Edges that go far sideways need more room to turn.
        sideways = max((abs(slot.x - x.x) for slot in layer for x in slot.below), default=0)
        bottom, top = top + height, top + height + _LAYER_GAP + min(sideways / 12, 30)
    left = min(slot.x - slot.width / 2 for slot in slots)
    for slot in slots:
        slot.x -= left
    return Layout(slots, max(slot.x + slot.width / 2 for slot in slots), bottom)


def _ranks(boxes: Sequence[Box]) -> dict[Box, int]:
    """Each box as early as can be; then those that shorten more edges than they stretch sink to their readers."""
    ranks: dict[Box, int] = {}
    readers: dict[Box, list[Box]] = {box: [] for box in boxes}
    for box in boxes:
        ranks[box] = max((ranks[x] + 1 for x in box.inputs), default=0)
        for x in box.inputs:
            readers[x].append(box)
    for box in reversed(boxes):
        if readers[box] and all(not x.inputs and len(readers[x]) == 1 for x in box.inputs):
            ranks[box] = min(ranks[x] for x in readers[box]) - 1
    return ranks


def _layers(boxes: Sequence[Box], sizes: Mapping[Box, tuple[float, float]]) -> list[list[Slot]]:
    """The slots of each layer. All long edges from one box share a line, and branch off it."""
    ranks = _ranks(boxes)
    layers: list[list[Slot]] = [[] for _ in range(max(ranks.values()) + 1)]
    lines: dict[Box, list[Slot]] = {}

    def join(upper: Slot, lower: Slot) -> None:
        upper.below.append(lower)
        lower.above.append(upper)

    for box in boxes:
        lines[box] = [Slot(box, *sizes[box])]
        layers[ranks[box]].append(lines[box][0])
        for source in dict.fromkeys(box.inputs):
            line, length = lines[source], ranks[box] - ranks[source]
            while len(line) < length:
                line.append(Slot(None))
                layers[ranks[source] + len(line) - 1].append(line[-1])
                join(line[-2], line[-1])
            join(line[length - 1], lines[box][0])
    return [layer for layer in layers if layer]


def _order(layers: list[list[Slot]]) -> None:
    """Sort each layer by the mean position of its neighbours, down and up in turn, to remove crossings."""
    position = {slot: at / len(layer) for layer in layers for at, slot in enumerate(layer)}
    for sweep in range(_SWEEPS + 1):
        for layer in layers[::-1] if sweep % 2 else layers:
            keys = {
                slot: statistics.fmean([position[x] for x in (slot.below if sweep % 2 else slot.above) or [slot]])
                for slot in layer
            }
            layer.sort(key=keys.__getitem__)
            position |= {slot: (at + 0.5) / len(layer) for at, slot in enumerate(layer)}


def _straighten(layers: list[list[Slot]]) -> None:
    """Move each slot towards its neighbours, as far as the others in its layer allow."""
    for sweep in range(3 * _SWEEPS + 1):
        for layer in layers[::-1] if sweep % 2 else layers:
            wishes = []
            for slot in layer:
                near, far = (slot.below, slot.above) if sweep % 2 else (slot.above, slot.below)
                alike = [x for x in near if x.box is None] if slot.box is None else []
                wishes.append((statistics.fmean([x.x for x in alike or near or far or [slot]]), 8 if alike else 1))
            _place(layer, wishes)


def _place(layer: list[Slot], wishes: list[tuple[float, int]]) -> None:
    """The least-squares fit to weighted wishes that keeps the order and the gaps."""
    from scipy.optimize import isotonic_regression

    gaps = [(a.width + b.width) / 2 + (_BOX_GAP if a.box or b.box else _LINE_GAP) for a, b in itertools.pairwise(layer)]
    offsets = [0.0, *itertools.accumulate(gaps)]
    places, weights = zip(*wishes, strict=True)
    starts = isotonic_regression(np.subtract(places, offsets), weights=weights).x.tolist()
    for slot, start, offset in zip(layer, starts, offsets, strict=True):
        slot.x = start + offset
