"""`npx.random`: distributions that NumPy lacks, and batches of samples."""

from __future__ import annotations

import numbers
from typing import Any

from autodiff import primitives as P
from autodiff.core.errors import ArgumentError
from autodiff.engine import seeding
from autodiff.engine.array import NUMPY
from autodiff.engine.attributes import DataType, Ints
from autodiff.engine.operator import Traits, numpy_twin
from autodiff.engine.signature import Key
from autodiff.numpy.sampler_forms import broadcast_noise, from_either
from autodiff.operators import sampling
from autodiff.operators.sampler_forms import Sampler
from autodiff.primitives import Value
from autodiff.primitives import distributions as D

__all__ = ["bernoulli", "categorical", "multinomial", "normal_n", "seed", "uniform_n"]

categorical = numpy_twin(sampling.sample_categorical, "random.categorical", "_npx__random_categorical")
multinomial = numpy_twin(sampling.multinomial_counts, "random.multinomial", "_npx__random_multinomial")
scalar_poisson = numpy_twin(sampling.random_poisson, "scalar_poisson")
tensor_poisson = numpy_twin(sampling.sample_poisson, "tensor_poisson")
_normal_n = from_either("_npi_normal_n", "npx.random.normal_n", D.normal, "loc", "scale", batched=True)
_uniform_n = from_either(
    "_npi_uniform_n", "npx.random.uniform_n", D.uniform, "low", "high", gradient=False, batched=True
)


def seed(seed: int, ctx: Any = "all", *, device: Any = "all") -> None:
    """The same as `random.seed`."""
    seeding.seed(seed, ctx, device=device)


def normal_n(
    loc: Any = 0.0, scale: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None, **kwargs: Any
) -> Any:
    """Normal samples whose shape is `batch_shape` followed by that of the parameters."""
    return _normal_n(loc, scale, size=batch_shape, dtype=dtype, ctx=ctx, **kwargs)


def uniform_n(
    low: Any = 0.0, high: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None, **kwargs: Any
) -> Any:
    """Uniform samples whose shape is `batch_shape` followed by that of the parameters."""
    return _uniform_n(low, high, size=batch_shape, dtype=dtype, ctx=ctx, **kwargs)


def _coin_flips(
    input1: Value | None = None,
    *,
    prob: float | None = None,
    logit: float | None = None,
    is_logit: bool = False,
    size: Ints | None = None,
    dtype: DataType | None = None,
    key: Key,
) -> Value:
    """Ones with a probability that is the input, `prob` or `logit`, else zeros."""
    given = [term for term in (input1, prob, logit) if term is not None]
    if len(given) != 1:
        raise ArgumentError(f"got {len(given)} of prob and logit. Give exactly one.")
    noise = broadcast_noise(key, size, dtype, [] if input1 is None else [input1])
    return D.bernoulli.sample(noise, {"prob": P.sigmoid(P.cast(given[0], noise.working)) if is_logit else given[0]})


_bernoulli = Sampler("_npi_bernoulli", NUMPY, _coin_flips, "npx.random.bernoulli", Traits(heavy=True))


def bernoulli(
    prob: Any = None, logit: Any = None, size: Any = None, dtype: Any = None, ctx: Any = None, **kwargs: Any
) -> Any:
    """Ones with probability `prob`, or `sigmoid(logit)`, else zeros."""
    if (prob is None) == (logit is None):
        raise ArgumentError("npx.random.bernoulli: give exactly one of prob and logit.")
    name, given = ("prob", prob) if logit is None else ("logit", logit)
    kwargs[name if isinstance(given, numbers.Real) else "input1"] = given
    return _bernoulli(is_logit=logit is not None, size=size, dtype=dtype, ctx=ctx, **kwargs)
