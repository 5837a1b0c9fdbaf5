"""Making a large graph legible. Only runs of consecutive calls are folded, so no fold makes a cycle."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from autodiff.core.names import common_start
from autodiff.viz.boxes import Box, Role, Scope

MOST_BOXES = 32  # that a drawing unfolds to unasked


def without_weights(boxes: Sequence[Box]) -> list[Box]:
    """The boxes, with each weight only counted in the calls that read it."""
    read = {x for box in boxes for x in box.inputs}
    new: dict[Box, Box] = {}
    for box in boxes:
        if box.role is not Role.WEIGHT or box not in read:
            weights = {x: weight_size(x) for x in box.inputs if x not in new}
            new[box] = replace(box, inputs=[new[x] for x in box.inputs if x in new], weights=weights)
    return list(new.values())


def weight_size(weight: Box) -> int:
    """The number of its elements, or 0 if that is unknown."""
    shape = weight.shapes[0] if weight.shapes else None
    return 0 if shape is None or -1 in shape else math.prod(shape)


def by_block(boxes: Sequence[Box], depth: int) -> list[Box]:
    """The boxes with each block that lies `depth` below the outermost as one box."""
    calls = [box for box in boxes if box.role is Role.OPERATOR]
    runs = itertools.groupby(calls, lambda box: box.scopes[depth] if depth < len(box.scopes) else box)
    return _folded(boxes, [(list(run), key if isinstance(key, Scope) else None) for key, run in runs])


def legible(boxes: Sequence[Box]) -> list[Box]:
    """The boxes folded by block, and where that is not enough by structure, until few are left."""
    if len(boxes) <= MOST_BOXES:
        return list(boxes)
    best = by_block(boxes, 0)
    for depth in range(1, max(len(box.scopes) for box in boxes)):
        deeper = by_block(boxes, depth)
        if len(deeper) > MOST_BOXES and len(best) > 4:  # a box or two would say nothing
            break
        best = deeper
    else:
        best = best if len(best) > 4 else list(boxes)
    if len(best) > MOST_BOXES:
        best = _folded(best, [(run, None) for run in _branching_runs(best)])
    if len(best) > 2 * MOST_BOXES:
        calls = [box for box in best if box.role in (Role.OPERATOR, Role.GROUP)]
        size = -(-len(calls) // MOST_BOXES)
        best = _folded(best, [(calls[at : at + size], None) for at in range(0, len(calls), size)])
    return best


def _branching_runs(boxes: Sequence[Box]) -> Iterable[list[Box]]:
    """The calls from each fork to where its branches meet, as in a residual unit, and the activation after it."""
    calls = [box for box in boxes if box.role in (Role.OPERATOR, Role.GROUP)]
    last_read = {x: at for at, box in enumerate(calls) for x in box.inputs}
    runs: list[list[Box]] = [[]]
    reach = 0  # the last call that reads a result from before the current one
    for at, box in enumerate(calls):
        follows_join = len(runs) > 1 and not runs[-1] and len(runs[-2][-1].inputs) > 1 and len(runs[-2]) > 1
        is_activation = len(box.inputs) == 1 and not box.weights and box.shapes == box.inputs[0].shapes
        runs[-2 if follows_join and is_activation and reach <= at else -1].append(box)
        if reach <= at and runs[-1]:
            runs.append([])
        reach = max(reach, last_read.get(box, 0))
    return [run for run in runs if len(run) <= len(calls) // 2]


def _folded(boxes: Sequence[Box], runs: Iterable[tuple[list[Box], Scope | None]]) -> list[Box]:
    """The boxes with each run of two or more as one box, which takes the place of its last member."""
    groups = {box: (run, scope) for run, scope in runs if len(run) > 1 for box in run}
    readers = collections.defaultdict(list)
    for box in boxes:
        for x in box.inputs:
            readers[x].append(box)
    new: dict[Box, Box] = {}
    ordered = []
    for box in boxes:
        run, scope = groups.get(box, ([box], None))
        if box is run[-1]:
            inside = set(run)
            inputs = list(dict.fromkeys(new[x] for member in run for x in member.inputs if x not in inside))
            results = [x for x in run if x is box or not inside.issuperset(readers[x])]
            ordered.append(_group(run, scope, inputs, results) if len(run) > 1 else replace(box, inputs=inputs))
            new |= dict.fromkeys(run, ordered[-1])
    return ordered


def _group(run: list[Box], scope: Scope | None, inputs: list[Box], results: list[Box]) -> Box:
    calls = sum(box.calls for box in run)
    counts = collections.Counter(box.title for box in run).most_common()
    if scope is None:
        shared = common_start(box.name for box in run if box.name and not box.name.startswith("_"))
        commonest = max(run, key=lambda box: box.weight_count).title if any(x.weights for x in run) else counts[0][0]
        scope = Scope(f"{commonest}, \u2026", shared[: max(shared.rfind("_"), shared.rfind("."), 0)])
    return Box(
        Role.GROUP,
        scope.title,
        scope.name,
        inputs,
        [shape for box in results for shape in box.shapes],
        frozenset().union(*[box.dialects for box in run]),
        details=[f"{count} \u00d7 {title}" for title, count in counts],
        weights={weight: size for box in run for weight, size in box.weights.items()},
        calls=calls,
    )
