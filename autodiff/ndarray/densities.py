"""`nd.random_pdf_*`: densities and masses. A parameter's axes are the first axes of `sample`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from autodiff import primitives as P
from autodiff.core.errors import ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import Operator, operator
from autodiff.operators.sampler_forms import leading
from autodiff.primitives import Value
from autodiff.primitives.distributions import NON_NEGATIVE, POSITIVE, PROBABILITY, Domain
from autodiff.primitives.special_functions import gammaln

__all__ = [
    "random_pdf_dirichlet", "random_pdf_exponential", "random_pdf_gamma", "random_pdf_generalized_negative_binomial",
    "random_pdf_negative_binomial", "random_pdf_normal", "random_pdf_poisson", "random_pdf_uniform",
]  # fmt: skip


def _density(body: Any) -> Operator:
    return operator(f"_{body.__name__}", LEGACY, aliases=(body.__name__,))(P.rounded_once(body))


def _fitted(sample: Value, name: str, parameter: Value, domain: Domain | None = POSITIVE) -> Value:
    if parameter.size != 1 and parameter.shape != sample.shape[: parameter.ndim]:
        raise ShapeError(f"{name} has shape {parameter.shape}, which must begin the sample's shape {sample.shape}.")
    return leading(P.as_float(domain.checked(name, parameter) if domain else parameter), sample.ndim)


def _times_log(factor: Value, x: Value) -> Value:
    """`factor * log(x)`, which is 0 if both are."""
    return factor * P.log(P.where(P.equal(factor, 0) & P.equal(x, 0), 1, x))


def _result(log_density: Value, is_log: bool) -> Value:
    return log_density if is_log else P.exp(log_density)


def _on_half_line(sample: Value, log_density: Callable[[Value], Value], is_log: bool) -> Value:
    """The result for a distribution of numbers that are never negative."""
    inside = log_density(P.where(sample < 0, 1, P.as_float(sample)))
    return _result(P.where(sample < 0, -math.inf, inside), is_log)


def _failures(count: Value, k: Value, p: Value) -> Value:
    return gammaln(count + k) - gammaln(count + 1) - gammaln(k) + k * P.log(p) + _times_log(count, 1 - p)


@_density
def random_pdf_uniform(sample: Value, low: Value, high: Value, is_log: bool = False) -> Value:
    """The density of the uniform distribution on `[low, high]`."""
    low, high = _fitted(sample, "low", low, None), _fitted(sample, "high", high, None)
    log_density = -P.log(POSITIVE.checked("high - low", high - low))
    return _result(P.where((sample < low) | (sample > high), -math.inf, log_density), is_log)


@_density
def random_pdf_normal(sample: Value, mu: Value, sigma: Value, is_log: bool = False) -> Value:
    """The normal density."""
    sigma = _fitted(sample, "sigma", sigma)
    distance = (sample - _fitted(sample, "mu", mu, None)) / sigma
    return _result(-0.5 * distance * distance - P.log(sigma * math.sqrt(math.tau)), is_log)


@_density
def random_pdf_gamma(sample: Value, alpha: Value, beta: Value, is_log: bool = False) -> Value:
    """The gamma density. Here `beta` is the rate, whereas the samplers take the scale."""
    shape, rate = _fitted(sample, "alpha", alpha), _fitted(sample, "beta", beta)
    constant = shape * P.log(rate) - gammaln(shape)
    return _on_half_line(sample, lambda x: constant + _times_log(shape - 1, x) - rate * x, is_log)


@_density
def random_pdf_exponential(sample: Value, lam: Value, is_log: bool = False) -> Value:
    """The exponential density with rate `lam`."""
    rate = _fitted(sample, "lam", lam)
    return _on_half_line(sample, lambda x: P.log(rate) - rate * x, is_log)


@_density
def random_pdf_poisson(sample: Value, lam: Value, is_log: bool = False) -> Value:
    """The Poisson mass with mean `lam`."""
    mean = _fitted(sample, "lam", lam, NON_NEGATIVE)
    return _on_half_line(sample, lambda x: _times_log(x, mean) - mean - gammaln(x + 1), is_log)


@_density
def random_pdf_negative_binomial(sample: Value, k: Value, p: Value, is_log: bool = False) -> Value:
    """The probability of `sample` failures before `k` successes, in trials that succeed with probability `p`."""
    k, p = _fitted(sample, "k", k), _fitted(sample, "p", p, PROBABILITY)
    return _on_half_line(sample, lambda x: _failures(x, k, p), is_log)


@_density
def random_pdf_generalized_negative_binomial(sample: Value, mu: Value, alpha: Value, is_log: bool = False) -> Value:
    """The negative binomial mass with mean `mu` and variance `mu + alpha * mu ** 2`."""
    mu, alpha = _fitted(sample, "mu", mu, NON_NEGATIVE), _fitted(sample, "alpha", alpha)
    return _on_half_line(sample, lambda x: _failures(x, 1 / alpha, 1 / (1 + mu * alpha)), is_log)


@_density
def random_pdf_dirichlet(sample: Value, alpha: Value, is_log: bool = False) -> Value:
    """The Dirichlet density of the vectors on the last axis."""
    extra = sample.ndim - alpha.ndim
    if not alpha.ndim or extra < 0 or alpha.shape != (*sample.shape[: alpha.ndim - 1], sample.shape[-1]):
        raise ShapeError(f"alpha has shape {alpha.shape}, which must begin and end the sample's shape {sample.shape}.")
    alpha = P.reshape(POSITIVE.checked("alpha", alpha), (*alpha.shape[:-1], *[1] * extra, alpha.shape[-1]))
    terms = _times_log(alpha - 1, sample) - gammaln(alpha)
    return _result(P.reduce_sum(terms, -1) + gammaln(P.reduce_sum(alpha, -1)), is_log)
