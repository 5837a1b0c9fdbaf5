"""The first few positions of a sort, found without sorting the rest."""

from __future__ import annotations

import numpy as np

from autodiff.core.dtypes import INT64, Data, DType
from autodiff.ir.value import Spec, Value
from autodiff.primitives.gathering import gather
from autodiff.primitives.host_steps import BLOCK, filling, lines_of
from autodiff.primitives.promotion import cast
from autodiff.primitives.sorting import argsort
from autodiff.primitives.views import moveaxis

_WORTH_SELECTING = 16  # elements for each one that is kept


def _members(x: Data, count: int, descending: bool) -> Data:
    """The ascending positions of the `count` elements that a stable sort of the last axis puts first."""
    cut = x.shape[-1] - count if descending else count - 1
    last = np.partition(x, cut, -1)[..., cut : cut + 1]
    missing, last_missing = x != x, last != last  # NaN counts as largest
    tied = (x == last) | (missing & last_missing)
    ahead = (x > last) | (missing & ~last_missing) if descending else (x < last) | (last_missing & ~missing)
    chosen = ahead | tied
    if np.count_nonzero(chosen) > last.size * count:
        chosen = ahead | (tied & (tied.cumsum(-1) <= count - ahead.sum(-1, keepdims=True)))
    return (np.flatnonzero(chosen) % x.shape[-1]).reshape(*x.shape[:-1], count).astype(INT64, copy=False)


def _members_of_long(line: Data, count: int, descending: bool) -> Data:
    """As `_members`, for one line, of which it holds a block at a time beside the best so far."""
    step = max(BLOCK, count)
    kept = np.arange(count)
    for start in range(count, line.size, step):
        best, block = line[kept], line[start : start + step]
        if not (block.max() <= best.min() if descending else block.min() >= best.max()):
            candidates = np.concatenate([kept, np.arange(start, start + block.size)])
            kept = candidates[_members(np.concatenate([best, block]), count, descending)]
    return kept


def _fill_members(out: Data, x: Data, count: int, descending: bool) -> None:
    for target, lines in lines_of(out, x, -1):
        if x.shape[-1] > BLOCK:  # then they come one by one
            target[...] = _members_of_long(lines.reshape(-1), count, descending)
        else:
            target[...] = _members(lines, count, descending)


_MEMBERS = filling("top_members", _fill_members, lambda x, count, descending: Spec((*x.shape[:-1], count), INT64))


def first_sorted(x: Value, axis: int, count: int, descending: bool = False, dtype: DType = INT64) -> Value:
    """The first `count` positions of `argsort`, for a `count` up to the size of `axis`."""
    if not 0 < count * _WORTH_SELECTING <= x.shape[axis]:
        return argsort(x, axis, descending, dtype, count)
    lines = moveaxis(x, axis, -1)
    members = _MEMBERS(lines, count=count, descending=descending)
    return cast(moveaxis(gather(members, argsort(gather(lines, members, -1), -1, descending), -1), -1, axis), dtype)
