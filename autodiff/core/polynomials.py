"""Polynomials with integer coefficients, in numbered unknowns. Equal ones have equal terms."""

from __future__ import annotations

import collections
from typing import TypeAlias

Monomial: TypeAlias = tuple[int, ...]  # the numbers of its factors, in order; () is the constant term
Terms: TypeAlias = dict[Monomial, int]  # no coefficient is 0


def plus(first: Terms, second: Terms, sign: int = 1) -> Terms:
    """`first + sign * second`."""
    total = dict(first)
    for monomial, coefficient in second.items():
        total[monomial] = total.get(monomial, 0) + sign * coefficient
        if not total[monomial]:
            del total[monomial]
    return total


def times(first: Terms, second: Terms) -> Terms:
    """The product."""
    total: Terms = {}
    for factors, scale in first.items():
        total = plus(total, {tuple(sorted(factors + others)): scale * x for others, x in second.items()})
    return total


def exact_quotient(dividend: Terms, divisor: Terms) -> Terms | None:
    """The polynomial whose product with `divisor` is `dividend`, if there is one."""
    quotient: Terms = {}
    lead = _leading(divisor)
    while dividend:
        top = _leading(dividend)
        rest = tuple(sorted((collections.Counter(top) - collections.Counter(lead)).elements()))
        if len(rest) + len(lead) != len(top) or dividend[top] % divisor[lead]:
            return None
        quotient[rest] = dividend[top] // divisor[lead]
        dividend = plus(dividend, times({rest: quotient[rest]}, divisor), -1)
    return quotient


def _leading(terms: Terms) -> Monomial:
    return max(terms, key=lambda monomial: (len(monomial), monomial[::-1]))
