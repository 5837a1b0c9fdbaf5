"""The Hypothesis strategy for programs."""

import random

from hypothesis import strategies as st

from autodiff.core.modes import switched
from tests.fuzz.programs import array_steps as A
from tests.fuzz.programs import network_steps as N
from tests.fuzz.programs import precision_steps as L
from tests.fuzz.programs.builder import INTEGERS, BrokenOperator, Builder
from tests.fuzz.programs.cases import Case

_WEIGHTS = {
    A.unary: 6, A.binary: 8, A.reduce: 5, A.transpose: 4, A.reshape: 3, A.index: 4, A.select: 1, A.convert: 2,
    A.along_axis: 2, A.centre: 2, A.repeat: 1, A.pad: 1, A.join: 2, A.gate: 2, A.update: 4, A.take: 2, A.scatter: 1,
    A.other_dialect: 1, A.detach: 1, A.write_beside_a_copy: 3,
    N.dense: 7, N.product: 6, N.einsum: 2, N.activate: 1, N.softmax: 3, N.attention: 2, N.normalize: 2,
    N.batch_norm: 1, N.dropout: 1, N.embed: 1, N.convolve: 5, N.pool: 2, N.recur: 2, N.loop: 2,
    L.autocast: 4, L.int8_layer: 3,
}  # fmt: skip
STEPS = [step for step, weight in _WEIGHTS.items() for _ in range(weight)]
_FREE_SIZES = [3, 2, 8, 9, 10, 15, 16, 17, 33]
_LAST_SIZES = [5, 11, 2, 4, 7, 12, 18, 24, 32, 37, 70, 1, 0]
_MOST_LINES = 8  # no further step starts after these


def _first_input(b, dtype):
    if b.large and b.chance(25):  # an image with enough channels for whole panels
        return b.input((b.between(1, 3), b.pick([16, 32, 40]), b.between(30, 47), b.between(35, 40)), "float32")
    dtype = (
        dtype
        or b.pick(["float32"] * 15 + ["float64", "float64", "float16", "bfloat16", "bfloat16", None, None])
        or b.pick(INTEGERS)
    )
    return b.input(b.shape(b.pick([2, 1, 3, 2, 3, 4, 2, 3, 4, 5, 1 if b.legacy else 0])), dtype)


def _step(b, x):
    source = b.pick(b.variables) if b.chance(8) else x
    for _ in range(4):
        if result := b.attempt(b.pick(STEPS), source):
            return result
    return x


def _write(b, steps, dtype):
    x, outline = _first_input(b, dtype), b.choices
    b.variables.append(x)
    for choices in steps:
        b.choices = iter(choices)
        x = _step(b, x) if len(b.lines) < _MOST_LINES else x
    b.choices = outline
    results = dict.fromkeys([x, b.pick(b.variables)] if b.chance(30) else [x])
    b.lines.append(f"return [{', '.join(y.name + '.copy()' * y.borrowed for y in results)}]")


def _options(b):
    sizes = sorted({size for size in b.inputs[0].shape if size > 1})
    options = {
        "legacy": b.legacy,
        "seed": b.between(0, 99),
        "predict": b.chance(90 if b.writes else 20),
        "first_only": b.chance(15),
        "again": b.chance(25),
        "resize": sizes and (b.pick(sizes), b.pick(_FREE_SIZES), b.pick(_FREE_SIZES[::-1]), b.pick(_LAST_SIZES)),
        "widen": b.chance(30),
        "passes": b.large or b.chance(10),  # large eager calls are compiled too, so they are no reference
    }
    return tuple((key, value) for key, value in options.items() if value)


def _case(outline, steps, dtype=None):
    b = Builder(outline)
    try:
        with switched(np_shape=not b.legacy, np_array=not b.legacy):
            _write(b, steps, dtype)
    except BrokenOperator:  # checking the case will show it
        b.lines.append("return []")
    return Case(tuple(b.lines), tuple(b.inputs), _options(b))


def seeded_case(seed, dtype):
    """One program whose first input has this dtype."""
    source = random.Random(seed)
    return _case(source.randbytes(32), [source.randbytes(48) for _ in range(4)], dtype)


def cases():
    """Each step has its own bytes, so shrinking can drop one, or simplify it, and leave the others as they were."""
    steps = st.lists(st.binary(min_size=48, max_size=48), min_size=1, max_size=6)
    return st.builds(_case, st.binary(min_size=32, max_size=32), steps)
