"""`np.einsum`, as a chain of two-operand contractions."""

from __future__ import annotations

import itertools
import math
import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from autodiff import primitives as P
from autodiff.core.dtypes import BOOL, is_float
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.attributes import is_number
from autodiff.numpy.declaration import call_on_all, np_operator
from autodiff.primitives import Value

__all__ = ["einsum"]

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Factor(NamedTuple):
    """An operand with a label for each axis. Those under an ellipsis are numbered from the last."""

    value: Value
    labels: list[str]


def _labels(term: str, ndim: int | None, widest: int = 0) -> list[str]:
    """The labels of an operand's term, or if `ndim` is None of the result's."""
    parts = _TERM.fullmatch(term)
    if not parts:
        raise ArgumentError(f"cannot read the term {term!r}. Use letters, and at most one `...`.")
    before, dots, after = parts.groups()
    spare = (widest if dots else 0) if ndim is None else ndim - len(before + after)
    if spare < 0 or (spare and not dots):
        raise ShapeError(f"the term {term!r} does not fit an array of {ndim} axes. Give one letter for each.")
    return [*before, *[f"...{axis}" for axis in range(-spare, 0)], *after]


def _parse(subscripts: str, operands: Sequence[Value]) -> tuple[list[_Factor], list[str]]:
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(operands):
        raise ArgumentError(f"{subscripts!r} has {len(terms)} terms for {len(operands)} arrays. Give one for each.")
    factors = [_Factor(x, _labels(term, x.ndim)) for x, term in zip(operands, terms, strict=True)]
    used = [label for factor in factors for label in factor.labels]
    widest = len({label for label in used if len(label) > 1})
    once = "".join(sorted(label for label in used if len(label) == 1 and used.count(label) == 1))
    result = _labels(wanted if arrow else "..." + once, None, widest)
    if len(set(result)) < len(result) or not set(result) <= set(used) or (widest and "...-1" not in result):
        raise ArgumentError(
            f"the result {wanted!r} does not fit {given!r}. Use their letters, each at most once, and keep their `...`."
        )
    return factors, result


def _without_repeats(factor: _Factor) -> _Factor:
    x, labels = factor
    for first, second in itertools.combinations(range(len(labels)), 2):
        if labels[first] == labels[second]:
            if x.shape[first] != x.shape[second]:
                raise ShapeError(f"axes {first} and {second} of {x.shape} share a letter. Make their sizes equal.")
            others = [label for axis, label in enumerate(labels) if axis not in (first, second)]
            return _without_repeats(_Factor(P.diagonal(x, 0, first, second), [*others, labels[first]]))
    return factor


def _sizes(factors: Sequence[_Factor]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for x, labels in factors:
        for label, size in zip(labels, x.shape, strict=True):
            if sizes.setdefault(label, size) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise ShapeError(
                    f"the axes labelled {label[:3]} have sizes {sizes[label]} and {size}. Make them equal."
                )
    return sizes


def _keeping(factor: _Factor, kept: set[str]) -> _Factor:
    """`factor` summed over its other labels."""
    gone = [axis for axis, label in enumerate(factor.labels) if label not in kept]
    total = (P.reduce_any if factor.value.dtype == BOOL else P.reduce_sum)(factor.value, gone)
    return _Factor(total, [label for label in factor.labels if label in kept])


def _contract_cheapest_pair(factors: list[_Factor], result: list[str], sizes: dict[str, int]) -> list[_Factor]:
    def others(pair: tuple[int, int]) -> list[_Factor]:
        return [factor for at, factor in enumerate(factors) if at not in pair]

    def left_by(pair: tuple[int, int]) -> list[str]:
        own = dict.fromkeys(factors[pair[0]].labels + factors[pair[1]].labels)
        later = dict.fromkeys(itertools.chain(result, *[factor.labels for factor in others(pair)]))
        return [label for label in later if label in own]

    pairs = itertools.combinations(range(len(factors)), 2)
    pair = min(pairs, key=lambda pair: math.prod(sizes[label] for label in left_by(pair)))
    a, b, labels = factors[pair[0]], factors[pair[1]], left_by(pair)
    product = P.contract(*_keeping(a, {*labels, *b.labels}), *_keeping(b, {*labels, *a.labels}), labels)
    return [*others(pair), _Factor(product, labels)]


@np_operator(heavy=True, precision="low")
def _einsum(*data: Value, subscripts: str, optimize: int = 0) -> Value:
    """A sum of products over labelled axes. The order of work is always optimised."""
    dtype = P.common_dtype(*data)
    operands = [P.widened(P.cast(x, dtype)) if is_float(dtype) else P.cast(x, dtype) for x in data]
    factors, result = _parse(subscripts, operands)
    factors = list(map(_without_repeats, factors))
    sizes = _sizes(factors)
    # An axis of size 1 that broadcasts is as good as absent.
    factors = [
        _keeping(
            factor,
            {label for label, size in zip(factor.labels, factor.value.shape, strict=True) if size == sizes[label]},
        )
        for factor in factors
    ]
    while len(factors) > 1:
        factors = _contract_cheapest_pair(factors, result, sizes)
    total, labels = _keeping(factors[0], set(result))
    return P.cast(P.transpose(total, map(labels.index, result)), dtype)


def _spelled(numbers: Any) -> str:
    if not isinstance(numbers, list | tuple) or not all(
        number is ... or (is_number(number) and number in range(len(_LETTERS))) for number in numbers
    ):
        raise ArgumentError(f"np.einsum: cannot label axes with {numbers!r}. Use a list of `...` and 0 to 51.")
    return "".join("..." if number is ... else _LETTERS[int(number)] for number in numbers)


def einsum(*operands: Any, out: Any = None, optimize: Any = False) -> Any:
    """A sum of products over labelled axes, as in `einsum("ij,jk->ik", a, b)` or `einsum(a, [0, 1], b, [1, 2])`.

    Operands are always combined in a cheap order, whatever `optimize` says.
    """
    if operands and isinstance(operands[0], str):
        subscripts, arrays = operands[0], operands[1:]
    else:
        pairs = len(operands) // 2 * 2
        arrays, subscripts = operands[:pairs:2], ",".join(map(_spelled, operands[1::2]))
        subscripts += "".join("->" + _spelled(result) for result in operands[pairs:])
    return call_on_all(_einsum, arrays, subscripts=subscripts, optimize=int(bool(optimize)), out=out)
