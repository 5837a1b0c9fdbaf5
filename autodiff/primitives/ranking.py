"""The first few positions of a sort, found without sorting the rest."""

from __future__ import annotations

import numpy as np

from autodiff.core.dtypes import INT64, Data
from autodiff.primitives.gathering import gather
from autodiff.primitives.host_steps import host
from autodiff.primitives.sorting import argsort
from autodiff.primitives.value import Spec, Value
from autodiff.primitives.views import moveaxis, slice_axis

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


_MEMBERS = host("top_members", _members, lambda x, count, descending: Spec((*x.shape[:-1], count), INT64))


def first_sorted(x: Value, axis: int, count: int, descending: bool = False) -> Value:
    """The first `count` positions of `argsort`, for a `count` up to the size of `axis`."""
    if not 0 < count * _WORTH_SELECTING <= x.shape[axis]:
        return slice_axis(argsort(x, axis, descending), axis, 0, count)
    lines = moveaxis(x, axis, -1)
    members = _MEMBERS(lines, count=count, descending=descending)
    return moveaxis(gather(members, argsort(gather(lines, members, -1), -1, descending), -1), -1, axis)
