"""Kullback-Leibler divergences."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from autodiff import numpy as np
from autodiff import numpy_extension as npx
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError, UnsupportedError
from autodiff.gluon.probability.bounded import Beta, Dirichlet, Uniform
from autodiff.gluon.probability.categorical import Categorical, OneHotCategorical
from autodiff.gluon.probability.composed import Independent
from autodiff.gluon.probability.counts import Bernoulli, Binomial, Geometric, Poisson
from autodiff.gluon.probability.distribution import Distribution
from autodiff.gluon.probability.formulas import EULER, xlogy
from autodiff.gluon.probability.multivariate_normal import MultivariateNormal
from autodiff.gluon.probability.positive import Exponential, Gamma, HalfNormal, Pareto
from autodiff.gluon.probability.real_line import Cauchy, Gumbel, Laplace, Normal
from autodiff.gluon.probability.utils import sum_right_most

__all__ = ["empirical_kl", "kl_divergence", "register_kl"]

Formula: TypeAlias = Callable[[Any, Any], Any]

_FORMULAS: dict[tuple[type, type], Formula] = {}


def register_kl(typeP: type, typeQ: type) -> Callable[[Formula], Formula]:
    """A decorator that makes `function(p, q)` the divergence for these classes and their subclasses."""
    for kind in typeP, typeQ:
        if not (isinstance(kind, type) and issubclass(kind, Distribution)):
            raise ArgumentTypeError(f"register_kl: expected subclasses of Distribution, got {kind!r}.")

    def register(function: Formula) -> Formula:
        _FORMULAS[typeP, typeQ] = function
        return function

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Any:
    """The mean of `log p - log q` under `p`, in closed form, for each distribution of the batch."""
    pairs = ((first, second) for first in type(p).__mro__ for second in type(q).__mro__)
    formula = next((_FORMULAS[pair] for pair in pairs if pair in _FORMULAS), None)
    if formula is None:
        raise UnsupportedError(
            f"kl_divergence: there is no formula for {type(p).__name__} and {type(q).__name__}. "
            "Add one with register_kl, or use empirical_kl."
        )
    return formula(p._beside(q._example()), q._beside(p._example()))


def empirical_kl(p: Distribution, q: Distribution, n_samples: int = 1) -> Any:
    """An estimate of `kl_divergence` from `n_samples` samples of `p`."""
    if n_samples < 1:
        raise ArgumentError(f"empirical_kl: n_samples must be at least 1, got {n_samples}.")
    missing = len(q.batch_shape) - len(p.batch_shape)
    samples = p.sample_n((n_samples, *[1] * missing))
    return (p.log_prob(samples) - q.log_prob(samples)).mean(axis=0)


def _require_same_events(p: Any, q: Any) -> None:
    events = [getattr(x, "num_events", x.event_shape) for x in (p, q)]
    if events[0] != events[1]:
        raise ShapeError(f"kl_divergence: the events differ, {events[0]} against {events[1]}. Make them alike.")


@register_kl(Beta, Beta)
@register_kl(Dirichlet, Dirichlet)
@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
@register_kl(MultivariateNormal, MultivariateNormal)
def _by_cross_entropy(p: Any, q: Any) -> Any:
    _require_same_events(p, q)
    return p._cross_entropy(q) - p._entropy()


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Any:
    _require_same_events(p, q)
    return sum_right_most(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(Normal, Normal)
@register_kl(HalfNormal, HalfNormal)
def _normal(p: Any, q: Any) -> Any:
    ratio = p.scale / q.scale
    return (np.square(ratio) + np.square((p.loc - q.loc) / q.scale) - 1) / 2 - np.log(ratio)


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Any:
    ratio, gap = p.scale / q.scale, abs(p.loc - q.loc)
    return ratio * np.exp(-gap / p.scale) + gap / q.scale - np.log(ratio) - 1


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Any:
    return np.log1p((np.square(p.scale - q.scale) + np.square(p.loc - q.loc)) / (4 * p.scale * q.scale))


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Any:
    return np.where((p.low < q.low) | (p.high > q.high), math.inf, q._entropy() - p._entropy())


@register_kl(Pareto, Pareto)
def _pareto(p: Pareto, q: Pareto) -> Any:
    ratio = q.alpha / p.alpha
    return np.where(p.scale < q.scale, math.inf, q.alpha * np.log(p.scale / q.scale) - np.log(ratio) + ratio - 1)


@register_kl(Exponential, Exponential)
def _exponential(p: Exponential, q: Exponential) -> Any:
    ratio = p.scale / q.scale
    return ratio - np.log(ratio) - 1


def _into_gamma(p: Any, q: Gamma, mean_log: Any) -> Any:
    """The divergence from any `p`, given the mean of the logarithm of its samples."""
    normalizer = npx.gammaln(q.shape) + q.shape * np.log(q.scale)
    return normalizer - (q.shape - 1) * mean_log + p._mean() / q.scale - p._entropy()


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Any:
    return _into_gamma(p, q, npx.digamma(p.shape) + np.log(p.scale))


@register_kl(Exponential, Gamma)
def _exponential_gamma(p: Exponential, q: Gamma) -> Any:
    return _into_gamma(p, q, np.log(p.scale) - EULER)


@register_kl(Uniform, Normal)
@register_kl(Exponential, Normal)
def _into_normal(p: Any, q: Normal) -> Any:
    return p._variance() / (2 * q._variance()) - q._log_prob(p._mean()) - p._entropy()


def _into_gumbel(p: Any, q: Gumbel, mean_exponential: Any) -> Any:
    """The divergence from any `p`, given the mean of `exp(-z)`, where `z` is its sample standardized by `q`."""
    return np.log(q.scale) + q._standardized(p._mean()) + mean_exponential - p._entropy()


@register_kl(Gumbel, Gumbel)
def _gumbel(p: Gumbel, q: Gumbel) -> Any:
    return _into_gumbel(p, q, np.exp(npx.gammaln(1 + p.scale / q.scale) - q._standardized(p.loc)))


@register_kl(Uniform, Gumbel)
def _uniform_gumbel(p: Uniform, q: Gumbel) -> Any:
    width = (p.high - p.low) / q.scale
    return _into_gumbel(p, q, -np.exp(-q._standardized(p.low)) * np.expm1(-width) / width)


@register_kl(Exponential, Gumbel)
def _exponential_gumbel(p: Exponential, q: Gumbel) -> Any:
    return _into_gumbel(p, q, np.exp(q.loc / q.scale) / (1 + p.scale / q.scale))


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Any:
    return xlogy(p.rate, p.rate) - xlogy(p.rate, q.rate) + q.rate - p.rate


@register_kl(Bernoulli, Bernoulli)
def _one_trial(p: Any, q: Any) -> Any:
    return p._cross_entropy_of_trial(q) - p._cross_entropy_of_trial(p)


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Any:
    return _one_trial(p, q) / p.prob


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Any:
    message = "kl_divergence: there is no formula where the first Binomial has fewer trials. Use empirical_kl."
    trials = p.n * npx.constraint_check(p.n >= q.n, message)
    return np.where(p.n > q.n, math.inf, trials * _one_trial(p, q))
