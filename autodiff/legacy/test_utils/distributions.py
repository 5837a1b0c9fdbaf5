"""Statistical tests of a `generator(count)`, which gives that many samples."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from autodiff.core.dtypes import Data

__all__ = ["chi_square_check", "gen_buckets_probs_with_ppf", "mean_check", "var_check", "verify_generator"]

Generator: TypeAlias = Callable[[int], Any]


def gen_buckets_probs_with_ppf(ppf: Callable[[float], float], nbuckets: int) -> tuple[list[Any], list[float]]:
    """Equally likely intervals of the distribution whose quantile function is `ppf`, and their probabilities."""
    return list(itertools.pairwise(ppf(step / nbuckets) for step in range(nbuckets + 1))), [1 / nbuckets] * nbuckets


def mean_check(generator: Generator, mu: float, sigma: float, nsamples: int = 1_000_000) -> bool:
    """Whether the samples' mean is within three standard errors of `mu`."""
    return bool(abs(np.asarray(generator(nsamples), float).mean() - mu) < 3 * sigma / math.sqrt(nsamples))


def var_check(generator: Generator, sigma: float, nsamples: int = 1_000_000) -> bool:
    """Whether the variance of normal samples is within three standard errors of `sigma ** 2`."""
    variance = np.asarray(generator(nsamples), float).var(ddof=1)
    return bool(abs(variance - sigma**2) < 3 * sigma**2 * math.sqrt(2 / (nsamples - 1)))


def chi_square_check(
    generator: Generator, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1_000_000
) -> tuple[float, Data, Data]:
    """Pearson's p-value, and the observed and the expected counts. A bucket is a value, or an interval (low, high)."""
    from scipy.special import chdtrc

    samples = np.asarray(generator(nsamples))
    inside = ((samples >= x[0]) & (samples < x[1]) if np.ndim(x) else samples == x for x in buckets)
    observed, expected = np.array([np.count_nonzero(mask) for mask in inside]), nsamples * np.asarray(probs, float)
    return float(chdtrc(len(buckets) - 1, ((observed - expected) ** 2 / expected).sum())), observed, expected


def verify_generator(
    generator: Generator,
    buckets: Sequence[Any],
    probs: Sequence[float],
    nsamples: int = 1_000_000,
    nrepeat: int = 5,
    success_rate: float = 0.2,
    alpha: float = 0.05,
) -> list[float]:
    """The p-values of `nrepeat` chi-square checks, of which a share `success_rate` must be above `alpha`."""
    p_values = [chi_square_check(generator, buckets, probs, nsamples)[0] for _ in range(nrepeat)]
    if sum(p > alpha for p in p_values) < nrepeat * success_rate:
        raise AssertionError(f"the samples do not follow {list(probs)}: the p-values are {p_values}")
    return p_values
