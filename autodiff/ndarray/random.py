"""`nd.random`. Parameters are numbers or arrays; each element of an array gets a block of `shape` samples."""

from __future__ import annotations

import math
import numbers
from typing import Any

from autodiff.operators import sampling
from autodiff.operators.sampler_forms import shaped_like
from autodiff.operators.sampling import sample_multinomial as multinomial
from autodiff.operators.sampling import shuffle

__all__ = [
    "binomial", "categorical", "exponential", "exponential_like", "gamma", "gamma_like",
    "generalized_negative_binomial", "generalized_negative_binomial_like", "multinomial", "negative_binomial",
    "negative_binomial_like", "normal", "normal_like", "poisson", "poisson_like", "randint", "randn", "shuffle",
    "uniform", "uniform_like",
]  # fmt: skip

uniform_like = shaped_like(sampling.random_uniform)
normal_like = shaped_like(sampling.random_normal)
gamma_like = shaped_like(sampling.random_gamma)
exponential_like = shaped_like(sampling.random_exponential)
poisson_like = shaped_like(sampling.random_poisson)
negative_binomial_like = shaped_like(sampling.random_negative_binomial)
generalized_negative_binomial_like = shaped_like(sampling.random_generalized_negative_binomial)
categorical = sampling.sample_categorical


def _draw(family: str, parameters: list[Any], shape: Any, dtype: Any, ctx: Any, out: Any, kwargs: Any) -> Any:
    form = "random" if all(isinstance(parameter, numbers.Real) for parameter in parameters) else "sample"
    return getattr(sampling, f"{form}_{family}")(*parameters, shape=shape, dtype=dtype, ctx=ctx, out=out, **kwargs)


def uniform(
    low: Any = 0, high: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> Any:
    """Samples spread evenly over `[low, high)`; as in NumPy, one may round up to `high`."""
    return _draw("uniform", [low, high], shape, dtype, ctx, out, kwargs)


def normal(
    loc: Any = 0, scale: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> Any:
    """Normal samples with mean `loc` and standard deviation `scale`."""
    return _draw("normal", [loc, scale], shape, dtype, ctx, out, kwargs)


def gamma(
    alpha: Any = 1, beta: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> Any:
    """Gamma samples with shape `alpha` and scale `beta`."""
    return _draw("gamma", [alpha, beta], shape, dtype, ctx, out, kwargs)


def exponential(
    scale: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> Any:
    """Exponential samples with mean `scale`."""
    rate = math.inf if isinstance(scale, numbers.Real) and not scale else 1.0 / scale
    return _draw("exponential", [rate], shape, dtype, ctx, out, kwargs)


def poisson(lam: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any) -> Any:
    """Poisson counts with mean `lam`."""
    return _draw("poisson", [lam], shape, dtype, ctx, out, kwargs)


def binomial(
    n: Any = 1, p: Any = 0.5, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> Any:
    """Counts of successes in `n` trials that succeed with probability `p`."""
    return _draw("binomial", [n, p], shape, dtype, ctx, out, kwargs)


def negative_binomial(
    k: Any = 1, p: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> Any:
    """Counts of failures before `k` successes, in trials that succeed with probability `p`."""
    return _draw("negative_binomial", [k, p], shape, dtype, ctx, out, kwargs)


def generalized_negative_binomial(
    mu: Any = 1, alpha: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> Any:
    """Counts with mean `mu` and variance `mu + alpha * mu ** 2`."""
    return _draw("generalized_negative_binomial", [mu, alpha], shape, dtype, ctx, out, kwargs)


def randint(
    low: int, high: int, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> Any:
    """Whole numbers spread evenly over `[low, high)`, int32 by default."""
    return sampling.random_randint(low, high, shape=shape, dtype=dtype, ctx=ctx, out=out, **kwargs)


def randn(*shape: int, loc: Any = 0, scale: Any = 1, **kwargs: Any) -> Any:
    """Normal samples, with a size for each axis."""
    return normal(loc, scale, shape or None, **kwargs)
