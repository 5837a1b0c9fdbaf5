"""`np.random`. Parameters are numbers or arrays that broadcast to `size`, and samples are float32 by default.

Samples of continuous distributions carry gradients to their parameters, except `uniform`, `laplace` and `power`.
"""

from __future__ import annotations

import numbers
from typing import Any, Literal

from autodiff import primitives as P
from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import FLOAT64, INT64
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError
from autodiff.engine.array import NUMPY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import Traits, numpy_twin, operator
from autodiff.engine.seeding import seed
from autodiff.engine.signature import Key
from autodiff.numpy.sampler_forms import from_either
from autodiff.numpy.selection import take
from autodiff.operators import sampling
from autodiff.operators.sampler_forms import Sampler
from autodiff.primitives import Value, linalg
from autodiff.primitives import distributions as D
from autodiff.primitives.sorting import argsort

__all__ = [
    "beta", "chisquare", "choice", "exponential", "f", "gamma", "gumbel", "laplace", "logistic", "lognormal",
    "multinomial", "multivariate_normal", "normal", "pareto", "power", "rand", "randint", "randn", "rayleigh", "seed",
    "shuffle", "uniform", "weibull",
]  # fmt: skip

_uniform = from_either("_npi_uniform", "np.random.uniform", D.uniform, "low", "high", gradient=False)
_normal = from_either("_npi_normal", "np.random.normal", D.normal, "loc", "scale")
_lognormal = from_either("_npi_lognormal", "np.random.lognormal", D.lognormal, "mean", "sigma")
_logistic = from_either("_npi_logistic", "np.random.logistic", D.logistic, "loc", "scale")
_gumbel = from_either("_npi_gumbel", "np.random.gumbel", D.gumbel, "loc", "scale")
_laplace = from_either("_npi_laplace", "np.random.laplace", D.laplace, "loc", "scale", gradient=False)
_exponential = from_either("_npi_exponential", "np.random.exponential", D.exponential, "scale", default=1)
_rayleigh = from_either("_npi_rayleigh", "np.random.rayleigh", D.rayleigh, "scale", default=1)
_weibull = from_either("_npi_weibull", "np.random.weibull", D.weibull, "a")
_pareto = from_either("_npi_pareto", "np.random.pareto", D.pareto, "a")
_power = from_either("_npi_powerd", "np.random.power", D.power, "a", gradient=False)
_gamma = from_either("_npi_gamma", "np.random.gamma", D.gamma, "shape", "scale")
_beta = from_either("_npi_beta", "np.random.beta", D.beta, "a", "b")
_chisquare = from_either("_npi_chisquare", "np.random.chisquare", D.chisquare, "df")
_f = from_either("_npi_f", "np.random.f", D.fisher, "dfnum", "dfden")
_randint = Sampler("_npi_random_randint", NUMPY, sampling.random_randint.body, "np.random.randint", Traits())
_shuffle = numpy_twin(sampling.shuffle, "random.shuffle", "_npi_shuffle")
_shuffle.title = "np.random.shuffle"


def uniform(
    low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None, **kwargs: Any
) -> Any:
    """Samples spread evenly over `[low, high)`; as in NumPy, one may round up to `high`."""
    return _uniform(low, high, size=size, dtype=dtype, ctx=ctx, **kwargs)


def normal(
    loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None, **kwargs: Any
) -> Any:
    """Normal samples with mean `loc` and standard deviation `scale`."""
    return _normal(loc, scale, size=size, dtype=dtype, ctx=ctx, **kwargs)


def lognormal(
    mean: Any = 0.0, sigma: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None, **kwargs: Any
) -> Any:
    """Samples whose logarithm is normal with this `mean` and standard deviation."""
    return _lognormal(mean, sigma, size=size, dtype=dtype, ctx=ctx, **kwargs)


def logistic(loc: Any = 0.0, scale: Any = 1.0, size: Any = None, ctx: Any = None, **kwargs: Any) -> Any:
    """Logistic samples centred on `loc`."""
    return _logistic(loc, scale, size=size, ctx=ctx, **kwargs)


def gumbel(loc: Any = 0.0, scale: Any = 1.0, size: Any = None, ctx: Any = None, **kwargs: Any) -> Any:
    """Gumbel samples whose mode is `loc`."""
    return _gumbel(loc, scale, size=size, ctx=ctx, **kwargs)


def laplace(
    loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None, **kwargs: Any
) -> Any:
    """Laplace samples centred on `loc`."""
    return _laplace(loc, scale, size=size, dtype=dtype, ctx=ctx, **kwargs)


def exponential(scale: Any = 1.0, size: Any = None, ctx: Any = None, **kwargs: Any) -> Any:
    """Exponential samples with mean `scale`."""
    return _exponential(scale, size=size, ctx=ctx, **kwargs)


def rayleigh(scale: Any = 1.0, size: Any = None, ctx: Any = None, **kwargs: Any) -> Any:
    """Rayleigh samples whose mode is `scale`."""
    return _rayleigh(scale, size=size, ctx=ctx, **kwargs)


def weibull(a: Any, size: Any = None, ctx: Any = None, **kwargs: Any) -> Any:
    """Weibull samples with shape `a` and scale 1."""
    return _weibull(a, size=size, ctx=ctx, **kwargs)


def pareto(a: Any, size: Any = None, ctx: Any = None, **kwargs: Any) -> Any:
    """Pareto samples of the second kind, which start at 0, with shape `a`."""
    return _pareto(a, size=size, ctx=ctx, **kwargs)


def power(a: Any, size: Any = None, ctx: Any = None, **kwargs: Any) -> Any:
    """Samples in `[0, 1]` whose density is `a * x ** (a - 1)`."""
    return _power(a, size=size, ctx=ctx, **kwargs)


def gamma(shape: Any, scale: Any = 1.0, size: Any = None, dtype: Any = None, ctx: Any = None, **kwargs: Any) -> Any:
    """Gamma samples with mean `shape * scale`."""
    return _gamma(shape, scale, size=size, dtype=dtype, ctx=ctx, **kwargs)


def beta(a: Any, b: Any, size: Any = None, dtype: Any = None, ctx: Any = None, **kwargs: Any) -> Any:
    """Beta samples with mean `a / (a + b)`."""
    return _beta(a, b, size=size, dtype=dtype, ctx=ctx, **kwargs)


def chisquare(df: Any, size: Any = None, dtype: Any = None, ctx: Any = None, **kwargs: Any) -> Any:
    """Chi-square samples with `df` degrees of freedom."""
    return _chisquare(df, size=size, dtype=dtype, ctx=ctx, **kwargs)


def f(dfnum: Any, dfden: Any, size: Any = None, ctx: Any = None, **kwargs: Any) -> Any:
    """Samples of the F distribution with these degrees of freedom."""
    return _f(dfnum, dfden, size=size, ctx=ctx, **kwargs)


def rand(*size: int, **kwargs: Any) -> Any:
    """Samples spread evenly over `[0, 1)`, with a size for each axis."""
    return uniform(0.0, 1.0, size, **kwargs)


def randn(*size: int, **kwargs: Any) -> Any:
    """Standard normal samples, with a size for each axis."""
    return normal(0.0, 1.0, size, **kwargs)


def randint(
    low: int, high: int | None = None, size: Any = None, dtype: Any = None, ctx: Any = None, **kwargs: Any
) -> Any:
    """Whole numbers spread evenly over `[low, high)`, or over `[0, low)`; int64 by default."""
    dtype = dtype or getattr(kwargs.get("out"), "dtype", INT64)
    return _randint(*((0, low) if high is None else (low, high)), shape=size, dtype=dtype, ctx=ctx, **kwargs)


@operator("_npi_choice", NUMPY, title="np.random.choice")
def _choice(
    input1: Value | None = None,
    input2: Value | None = None,
    *,
    a: int | None = None,
    size: Ints | None = None,
    replace: bool = True,
    weighted: bool = False,
    key: Key,
) -> Value:
    """Random positions below `a`, or else on the first axis of the first input. The last input may weigh them."""
    arrays, noise = [x for x in (input1, input2) if x is not None], D.Noise(key, size or (), INT64)
    if len(arrays) != (a is None) + weighted or (a is None and not arrays[0].ndim):
        raise ArgumentTypeError("a must be an integer, or an array with at least one axis.")
    total, count = arrays[0].shape[0] if a is None else a, P.full(noise.shape, 0, INT64).size
    if total < (min(count, 1) if replace else count):
        raise ArgumentError(f"cannot choose {count} of {total} items with replace={replace}. Offer more items.")
    if weighted and arrays[-1].shape != (total,):
        raise ShapeError(f"p has shape {arrays[-1].shape}, but there are {total} items. Give a probability for each.")
    if not weighted:
        if replace:
            return D.integers(noise, 0, max(total, 1))
        return P.reshape(P.slice_axis(D.permutation(key, total), 0, 0, count), noise.shape)
    p = D.normalized("p", arrays[-1])
    if replace:
        return P.reshape(D.categorical(key, p, count), noise.shape)
    # Items arrive after exponential waits, at rates p; the first to arrive are a weighted sample.
    order = P.slice_axis(argsort(P.log(D.Noise(key, (total,), FLOAT64).exponential()) - P.log(p), 0), 0, 0, count)
    message = f"fewer than {count} items have a probability above 0. Choose fewer, or use replace=True."
    return P.reshape(P.require(order, P.take(p, order, 0) > 0, message), noise.shape)


def choice(
    a: Any, size: Any = None, replace: bool = True, p: Any = None, ctx: Any = None, out: Any = None, **kwargs: Any
) -> Any:
    """Random items from the first axis of `a`, or from `range(a)`, with probabilities in proportion to `p`."""
    options = {"size": size, "replace": replace, "weighted": p is not None, "ctx": ctx, **kwargs}
    if isinstance(a, numbers.Number):
        return _choice(p, a=a, out=out, **options)
    return take(a, _choice(a, p, **options), axis=0, out=out)


@operator("_npi_multinomial", NUMPY)
def multinomial(n: int, pvals: Value, size: Ints | None = None, *, key: Key) -> Value:
    """How often each outcome comes up in `n` draws. The last outcome takes the probability that the others leave."""
    if pvals.ndim != 1 or not pvals.size:
        raise ShapeError(f"pvals has shape {pvals.shape}. Give a vector with a probability for each outcome.")
    others = P.slice_axis(P.cast(D.PROBABILITY.checked("pvals", pvals), FLOAT64), 0, 0, -1)
    taken = P.reduce_sum(others, keepdims=True)
    taken = P.require(taken, taken <= 1 + 1e-5, "all but the last of pvals sum to {}. They may sum to at most 1.")
    probabilities = D.normalized("pvals", P.concatenate([others, P.relu(1 - taken)], 0))
    return D.multinomial(D.Noise(key, size or (), INT64), n, probabilities)


@operator("_npi_multivariate_normal", NUMPY)
def multivariate_normal(
    mean: Value, cov: Value, size: Ints | None = None, check_valid: Literal["raise"] = "raise", *, key: Key
) -> Value:
    """Normal vectors with a positive definite covariance. `size` comes before the parameters' own leading axes."""
    if not mean.ndim or cov.shape[-2:] != mean.shape[-1:] * 2:
        raise ShapeError(f"mean has shape {mean.shape} and cov has shape {cov.shape}. Give (..., n) and (..., n, n).")
    factor = linalg.cholesky(linalg.real(cov))
    shape = (*(size or ()), *broadcast_shapes(mean.shape, cov.shape[:-1]))
    noise = P.random_normal(key, (*shape, 1), factor.dtype)
    return mean + P.reshape(P.matmul(factor, noise), shape)


def shuffle(x: Any) -> None:
    """Put the first axis of `x` in a random order, in place."""
    _shuffle(x, out=x)
