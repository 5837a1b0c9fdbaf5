"""How two libraries' answers to one call differ."""

from typing import NamedTuple

import numpy as np

from tools.differential.worker import decode

TOLERANCES = {"float16": 2e-2, "float32": 2e-4, "float64": 1e-5}  # MXNet keeps many attributes as float32


class Difference(NamedTuple):
    aspect: str  # refused, count, shape, dtype, values, inputs, gradients, keywords, order, absent, type or error
    detail: str


def _arrays(answer, part):
    return list(map(decode, answer[part]))


def _values(aspect, ours, theirs, tolerance):
    for position, (mine, other) in enumerate(zip(ours, theirs, strict=True)):
        mine, other = mine.astype("float64").ravel(), other.astype("float64").ravel()
        scale = np.abs(mine[np.isfinite(mine)]).max(initial=0.01)
        wrong = ~np.isclose(mine, other, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
        if wrong.any():
            shown = [np.array2string(x[wrong][:3], precision=5) for x in (mine, other)]
            yield Difference(aspect, f"#{position}, {wrong.sum()} of {wrong.size}: {shown[0]} here, {shown[1]} there")


def differences(ours, theirs, random):
    """Yield how our answer differs from one in which MXNet gave results. Of `random` values only the form counts."""
    if "results" not in ours:
        yield Difference("refused", ours.get("error", "crashed"))
        return
    mine, other = _arrays(ours, "results"), _arrays(theirs, "results")
    if len(mine) != len(other):
        yield Difference("count", f"{len(mine)} here, {len(other)} there")
        return
    for aspect in "shape", "dtype":
        forms = [[str(getattr(x, aspect)) for x in arrays] for arrays in (mine, other)]
        if forms[0] != forms[1]:
            yield Difference(aspect, f"{' '.join(forms[0])} here, {' '.join(forms[1])} there")
            return
    tolerance = max([TOLERANCES.get(x.dtype.name, 0) for x in mine + _arrays(ours, "inputs")], default=0)
    if not random:
        found = [*_values("values", mine, other, tolerance)]
        found += _values("inputs", _arrays(ours, "inputs"), _arrays(theirs, "inputs"), tolerance)
        if found:
            yield found[0]
            return
    if "gradients" in theirs:
        other = _arrays(theirs, "gradients")
        # Where we have no gradient to give, MXNet may give zeros.
        mine = _arrays(ours, "gradients") if "gradients" in ours else list(map(np.zeros_like, other))
        if random:
            mine, other = ([np.asarray(x.any()) for x in arrays] for arrays in (mine, other))
        yield from _values("gradients", mine, other, 5 * tolerance)
