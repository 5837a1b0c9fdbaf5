"""Curves as SVG, in colours that suit light and dark pages, and as a line of text."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from autodiff.display.tables import escaped

Point = tuple[float, float]

_WIDTH, _HEIGHT = 640, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 620, 34, 258  # the edges of the plot
_COLOURS, _GREY = ("#2f86d6", "#e0701a"), "#808080"
_MOST_POINTS, _MOST_MARKS = 400, 40
_LOGARITHMIC_FROM = 50  # the ratio of the highest value to the lowest
_LARGEST = 1e300  # beyond it, a range overflows
_BARS = "▁▂▃▄▅▆▇█"


class Curve(NamedTuple):
    """Named points. A `faint` one is a backdrop for the others."""

    name: str
    points: Sequence[Point]
    faint: bool = False


class _Axis:
    """Round numbers that span some values, and the pixels at which values lie."""

    def __init__(self, values: Sequence[float], start: int, end: int, counts: bool = False) -> None:
        low, high = 0 if counts else min(values), max(values)
        self.logarithmic = low > 0 and high > low * _LOGARITHMIC_FROM
        if self.logarithmic:
            low, high = math.log10(low), math.log10(high)
        elif high - low <= max(abs(high) * 1e-4, 1 / _LARGEST):
            low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
        rough = max((high - low) / 6, counts or self.logarithmic)
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        if not counts:
            low, high = math.floor(low / step) * step, math.ceil(high / step) * step
        marks = [step * count for count in range(round(low / step), math.floor(high / step + 1e-9) + 1)]
        self.ticks = [10.0**mark for mark in marks if abs(mark) < 308] if self.logarithmic else marks
        self._low, self._start, self._scale = low, start, (end - start) / (high - low)

    def pixel(self, value: float) -> float:
        return self._start + ((math.log10(value) if self.logarithmic else value) - self._low) * self._scale


def _thinned(points: Sequence[Point], most: int) -> list[Point]:
    """The finite points; if there are too many, the means of runs of them."""
    finite = np.array([point for point in points if abs(point[1]) < _LARGEST], float)
    return (
        [tuple(run.mean(0).tolist()) for run in np.array_split(finite, min(most, len(finite)))] if len(finite) else []
    )


def _text(x: float, y: float, anchor: str, text: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{_GREY}">{escaped(text)}</text>'


def _frame(across: _Axis, up: _Axis, x_title: str, y_title: str) -> Iterator[str]:
    for tick in up.ticks:
        yield f'<path d="M{_LEFT} {up.pixel(tick):.1f}H{_RIGHT}" stroke="{_GREY}" stroke-opacity=".25"/>'
        yield _text(_LEFT - 8, up.pixel(tick) + 4, "end", f"{tick:g}")
    for tick in across.ticks:
        yield f'<path d="M{across.pixel(tick):.1f} {_BOTTOM}v5" stroke="{_GREY}"/>'
        yield _text(across.pixel(tick), _BOTTOM + 18, "middle", f"{tick:,.0f}")
    yield f'<path d="M{_LEFT} {_BOTTOM}H{_RIGHT}" stroke="{_GREY}"/>'
    yield _text((_LEFT + _RIGHT) / 2, _HEIGHT - 6, "middle", x_title)
    yield _text(_LEFT - 8, 16, "end", y_title)


def _drawn(curve: Curve, position: int, across: _Axis, up: _Axis) -> Iterator[str]:
    """A curve, and its entry in the legend."""
    colour = _GREY if curve.faint else _COLOURS[position % len(_COLOURS)]
    width = 'stroke-opacity=".7"' if curve.faint else 'stroke-width="2"'
    pen = f'fill="none" stroke="{colour}" stroke-linejoin="round" {width}'
    pixels = [(round(across.pixel(x), 1), round(up.pixel(y), 1)) for x, y in curve.points]
    yield f'<polyline points="{" ".join(f"{x},{y}" for x, y in pixels)}" {pen}/>'
    if not curve.faint and len(pixels) <= _MOST_MARKS:
        yield from (f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in pixels)
    left = _LEFT + 20 + position * 140
    yield f'<path d="M{left} 12h20" {pen}/>{_text(left + 26, 16, "start", curve.name)}'


def svg(curves: Sequence[Curve], x_title: str, y_title: str) -> str:
    """A chart of curves over a count. Values that are not finite are left out; a wide range is logarithmic."""
    thinned = [curve._replace(points=_thinned(curve.points, _MOST_POINTS)) for curve in curves]
    shown = [curve for curve in thinned if curve.points]
    parts = [_text(_WIDTH / 2, _HEIGHT / 2, "middle", f"There is no finite {y_title} to show.")]
    if shown:
        across = _Axis([x for curve in curves for x, _ in curve.points[-1:]], _LEFT, _RIGHT, counts=True)
        up = _Axis([y for curve in shown for _, y in curve.points], _BOTTOM, _TOP)
        parts = list(_frame(across, up, x_title, y_title))
        for position, curve in reversed(list(enumerate(shown))):
            parts += _drawn(curve, position, across, up)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" viewBox="0 0 {_WIDTH} {_HEIGHT}" '
        f'role="img" font-family="sans-serif" font-size="12" style="max-width:100%;height:auto">'
        f"<title>{escaped(y_title)} against {escaped(x_title)}</title>{''.join(parts)}</svg>"
    )


def sparkline(values: Sequence[float], width: int = 40) -> str:
    """The finite values as a row of bars, between the first and the last of them.

    >>> sparkline([8, 4, 2, 1])
    '8 █▄▂▁ 1'
    """
    heights = [y for _, y in _thinned(list(enumerate(values)), width)]
    if not heights:
        return "not finite"
    low, span = min(heights), max(heights) - min(heights) or 1
    bars = "".join(_BARS[round((height - low) / span * (len(_BARS) - 1))] for height in heights)
    return f"{heights[0]:.4g} {bars} {heights[-1]:.4g}"
