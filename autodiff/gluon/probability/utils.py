"""Helpers for writing distributions."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import numpy

from autodiff import numpy as np
from autodiff import numpy_extension as npx
from autodiff.core.dtypes import float_info
from autodiff.core.lazy import cached_property
from autodiff.gluon.probability.formulas import as_floats

__all__ = [
    "cached_property", "constraint_check", "digamma", "erf", "erfinv", "gammaln", "logit2prob", "prob2logit",
    "sample_n_shape_converter",
]  # fmt: skip


def _also_of_numbers(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def compute(value: Any) -> Any:
        if isinstance(value, numbers.Real):
            return function(as_floats(numpy.array(float(value)))).item()
        return function(value)

    return compute


def digamma() -> Callable[[Any], Any]:
    """A function like `npx.digamma`, which also takes a number."""
    return _also_of_numbers(npx.digamma)


def gammaln() -> Callable[[Any], Any]:
    """A function like `npx.gammaln`, which also takes a number."""
    return _also_of_numbers(npx.gammaln)


def erf() -> Callable[[Any], Any]:
    """A function like `npx.erf`, which also takes a number."""
    return _also_of_numbers(npx.erf)


def erfinv() -> Callable[[Any], Any]:
    """A function like `npx.erfinv`, which also takes a number."""
    return _also_of_numbers(npx.erfinv)


def constraint_check() -> Callable[[Any, str], Any]:
    """`npx.constraint_check`, which takes a condition and a message."""
    return npx.constraint_check


def prob2logit(prob: Any, binary: bool = True) -> Any:
    """The log-odds of probabilities, kept finite at 0 and 1; without `binary`, their logarithms."""
    prob = as_floats(prob)
    if not binary:
        return np.log(prob)
    margin = float(float_info(prob.dtype).eps)
    prob = np.clip(prob, margin, 1 - margin)
    return np.log(prob) - np.log1p(-prob)


def logit2prob(logit: Any, binary: bool = True) -> Any:
    """The sigmoid of log-odds; without `binary`, the exponential of log-probabilities."""
    return npx.sigmoid(as_floats(logit)) if binary else np.exp(as_floats(logit))


def sample_n_shape_converter(size: Any) -> Any:
    """The `size` that makes a sampler of `np.random` put these axes before those of its parameters."""
    if size is None or size == ():
        return None
    return (-2, *size) if isinstance(size, tuple | list) else (-2, size)


def sum_right_most(x: Any, ndim: int) -> Any:
    """The sum over the last `ndim` axes."""
    return x.sum(axis=tuple(range(-ndim, 0))) if ndim else x
