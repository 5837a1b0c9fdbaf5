"""The greedy choices of object detection, as host steps. Each gives int64 indexes, with -1 for none."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from autodiff.core.dtypes import BOOL, INT64, Data
from autodiff.ir.value import Spec
from autodiff.primitives.host_steps import host

IGNORED = -2  # in `assign_anchors`, an anchor that is neither an object nor background


def _match(scores: Data, threshold: float, most: int) -> list[Data]:
    batch, rows, columns = scores.shape
    by_row, by_column = np.full((batch, rows), -1, INT64), np.full((batch, columns), -1, INT64)
    for sample, table in enumerate(np.where(scores > threshold, scores, -np.inf)):
        for _ in range(min(rows, columns, most)):
            row, column = divmod(int(table.argmax()), columns)
            if table[row, column] == -np.inf:
                break
            by_row[sample, row], by_column[sample, column] = column, row
            table[row], table[:, column] = -np.inf, -np.inf
    return [by_row, by_column]


# In each table, pairs rows with columns, best score first: each row's column, and each column's row.
match_greedily = host(
    "match_greedily",
    _match,
    lambda scores, **_: [Spec((scores.shape[0], size), INT64) for size in scores.shape[1:]],
)


def _overlaps(box: Data, others: Data) -> Data:
    def area(low: Data, high: Data) -> Data:
        return np.maximum(high - low, 0).prod(-1)

    shared = area(np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:]))
    return shared / (area(box[:2], box[2:]) + area(others[:, :2], others[:, 2:]) - shared)


def _suppress(
    boxes: Data, scores: Data, classes: Data, valid: Data, threshold: float, most: int, enough: int | None = None
) -> list[Data]:
    kept, ranked = np.full((2, *scores.shape), -1, INT64)
    survives = np.zeros(scores.shape, BOOL)
    for sample, candidates in enumerate(map(np.flatnonzero, valid)):
        order = candidates[np.argsort(-scores[sample, candidates], kind="stable")][:most]
        ranked[sample, : len(order)] = order
        corners, kinds, pending = boxes[sample, order], classes[sample, order], np.arange(len(order))
        for _ in order[:enough]:
            if not pending.size:
                break
            best, rest = pending[0], pending[1:]
            survives[sample, best] = True
            pending = rest[~((kinds[rest] == kinds[best]) & (_overlaps(corners[best], corners[rest]) > threshold))]
        kept[sample, : survives[sample].sum()] = ranked[sample, survives[sample]]
    return [kept, ranked, survives]


# Of the `most` best valid boxes, one survives unless a better survivor of its class overlaps it too much.
# Gives the survivors in order, all those best boxes in order, and whether each of the latter survives.
# It stops at `enough` survivors.
suppress_overlaps = host(
    "suppress_overlaps",
    _suppress,
    lambda boxes, scores, *others, **_: [Spec(scores.shape, dtype) for dtype in (INT64, INT64, BOOL)],
)


class Mining(NamedTuple):
    """Which of the unmatched anchors count as background."""

    ratio: float  # to the matched ones; if not positive, all count
    overlap: float  # they must overlap every object less than this
    least: int


def _assign(overlaps: Data, background: Data, threshold: float, mining: Mining) -> Data:
    assigned, best = _match(overlaps, 1e-6, overlaps.shape[2])[0], overlaps.max(2, initial=-1)
    if threshold > 0 and overlaps.size:
        assigned = np.where((assigned < 0) & (best > threshold), overlaps.argmax(2), assigned)
    for sample, anchors in enumerate(assigned if mining.ratio > 0 else ()):
        wanted = max(int((anchors >= 0).sum() * mining.ratio), mining.least)
        candidates = np.flatnonzero((anchors < 0) & (best[sample] < mining.overlap))
        anchors[anchors < 0] = IGNORED
        anchors[candidates[np.argsort(background[sample, candidates], kind="stable")[:wanted]]] = -1
    return assigned


# Each anchor's object, from `(batch, anchors, objects)` overlaps and its predicted probability of background.
assign_anchors = host("assign_anchors", _assign, lambda overlaps, background, **_: Spec(background.shape, INT64))
