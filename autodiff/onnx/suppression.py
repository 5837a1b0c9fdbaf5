"""Non-maximum suppression as a loop of primitives.

ONNX's own operator gives results whose size depends on values, and wants the scores of each class apart.
"""

from __future__ import annotations

import math

from autodiff import primitives as P
from autodiff.ndarray.contrib.boxes import overlaps
from autodiff.primitives import Value
from autodiff.primitives.cumulative import cumsum
from autodiff.primitives.sorting import argsort


def suppress_overlaps(
    step: Value,
    boxes: Value,
    scores: Value,
    classes: Value,
    valid: Value,
    threshold: float,
    most: int,
    enough: int | None = None,
) -> list[Value]:
    """The results of the primitive of this name. Each candidate in turn, if it is left, removes those it overlaps."""
    count = min(most, scores.shape[1])
    order = argsort(P.where(valid, scores, -math.inf), 1, descending=True, count=count)
    corners, kinds = P.gather(boxes, P.expand_dims(order, 2), 1), P.gather(classes, order, 1)
    candidates, places = P.gather(valid, order, 1), P.iota(count)

    def sweep(states: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        (left,), (place,) = states, items
        box, kind, is_left = (P.take(x, P.reshape(place, [1]), 1) for x in (corners, kinds, left))
        covered = P.equal(kinds, kind) & (overlaps(box, corners) > threshold)
        return [left & ~(is_left & covered & (places > place))], []

    (survives,), _ = P.scan(sweep, [candidates], [places])
    if enough is not None:
        survives &= cumsum(survives, 1) <= enough
    kept = P.gather(P.where(survives, order, -1), argsort(survives, 1, descending=True), 1)
    rest = [(0, 0), (0, scores.shape[1] - count)]
    return [P.pad(kept, rest, -1), P.pad(P.where(candidates, order, -1), rest, -1), P.pad(survives, rest, False)]
