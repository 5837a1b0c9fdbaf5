"""Legacy random operators: `random_*` take numbers as parameters, and `sample_*` take arrays."""

from __future__ import annotations

import math
from typing import Any

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT32, INT32, INT64
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY, Operand
from autodiff.engine.attributes import DataType, Ints
from autodiff.engine.operator import Traits, operator
from autodiff.engine.signature import Key
from autodiff.operators.index_dtypes import index_dtype
from autodiff.operators.sampler_forms import Sampler, from_arrays, from_numbers, leading
from autodiff.primitives import Value
from autodiff.primitives import distributions as D

__all__ = [
    "normal", "random_binomial", "random_exponential", "random_gamma", "random_generalized_negative_binomial",
    "random_negative_binomial", "random_normal", "random_poisson", "random_randint", "random_uniform",
    "sample_binomial", "sample_categorical", "sample_exponential", "sample_gamma",
    "sample_generalized_negative_binomial", "sample_multinomial", "sample_negative_binomial", "sample_normal",
    "sample_poisson", "sample_uniform", "shuffle", "uniform",
]  # fmt: skip

uniform = random_uniform = from_numbers("uniform", D.uniform, low=0, high=1)
normal = random_normal = from_numbers("normal", D.normal, loc=0, scale=1)
random_gamma = from_numbers("gamma", D.gamma, alpha=1, beta=1)
random_exponential = from_numbers("exponential", D.exponential_by_rate, lam=1)
random_poisson = from_numbers("poisson", D.poisson, lam=1)
random_binomial = from_numbers("binomial", D.binomial, n=1, p=1)
random_negative_binomial = from_numbers("negative_binomial", D.negative_binomial, k=1, p=1)
random_generalized_negative_binomial = from_numbers(
    "generalized_negative_binomial", D.generalized_negative_binomial, mu=1, alpha=1
)

sample_uniform = from_arrays("uniform", D.uniform, "low", "high")
sample_normal = from_arrays("normal", D.normal, "mu", "sigma")
sample_gamma = from_arrays("gamma", D.gamma, "alpha", "beta")
sample_exponential = from_arrays("exponential", D.exponential_by_rate, "lam")
sample_poisson = from_arrays("poisson", D.poisson, "lam")
sample_binomial = from_arrays("binomial", D.binomial, "n", "p")
sample_negative_binomial = from_arrays("negative_binomial", D.negative_binomial, "k", "p")
sample_generalized_negative_binomial = from_arrays(
    "generalized_negative_binomial", D.generalized_negative_binomial, "mu", "alpha"
)


def _randint(low: int, high: int, shape: Ints | None = None, *, dtype: DataType | None = None, key: Key) -> Value:
    """Whole numbers spread evenly over `[low, high)`, int32 by default."""
    return D.integers(D.Noise(key, shape or (), dtype or INT32), low, high)


random_randint = Sampler("_random_randint", LEGACY, _randint, "nd.random.randint", Traits(("random_randint",)))


@operator("_shuffle", LEGACY, aliases=("shuffle",))
def shuffle(data: Value, *, key: Key) -> Value:
    """A copy with the first axis in a random order."""
    if not data.ndim:
        raise ShapeError("a 0-d array cannot be shuffled. Give one with at least one axis.")
    return D.shuffled(key, data)


@operator(
    "_sample_multinomial",
    LEGACY,
    aliases=("sample_multinomial", "_sample_categorical"),
    outputs=lambda get_prob, **_: 1 + get_prob,
)
def sample_categorical(
    data: Value, shape: Ints | None = None, get_prob: bool = False, *, dtype: DataType = INT32, key: Key
) -> Value | list[Value]:
    """A block of `shape` outcomes for each line of probabilities; `get_prob` adds their log-probabilities."""
    probabilities, shape = D.normalized("data", data), P.full(shape or (), 0, dtype).shape
    if index_dtype(data.shape[-1], dtype) != dtype:
        raise ArgumentError(f"{dtype} cannot tell {data.shape[-1]} outcomes apart. Use dtype='int64'.")
    drawn = D.categorical(key, P.cast(probabilities, P.widened(data).dtype), math.prod(shape), dtype)
    outcomes = P.reshape(drawn, data.shape[:-1] + shape)
    if not get_prob:
        return outcomes
    total = P.stop_gradient(P.reduce_sum(data, -1, keepdims=True))  # 1, unless the lines are only weights
    return [outcomes, P.reshape(P.log(P.gather(data, P.cast(drawn, INT64), -1) / total), outcomes.shape)]


@operator("_random_multinomial", LEGACY, title="nd.sample_multinomial")
def multinomial_counts(n: Value, p: Value, shape: Ints | None = None, *, dtype: DataType = FLOAT32, key: Key) -> Value:
    """How often each outcome comes up in `n` draws, in a block of `shape` for each line of probabilities `p`."""
    probabilities, batch, shape = D.normalized("p", p), p.shape[:-1], shape or ()
    if n.shape != batch and (n.size, batch) != (1, ()):
        raise ShapeError(f"n has shape {n.shape} and p has shape {p.shape}. Give one count for each line of p.")
    spread = P.reshape(probabilities, (*batch, *[1] * len(shape), p.shape[-1]))
    noise = D.Noise(key, n.shape + shape, dtype)
    return D.multinomial(noise, leading(n, len(noise.shape)), spread)


def sample_multinomial(*args: Any, **kwargs: Any) -> Any:
    """Outcomes for `(data, shape, get_prob)`, as in MXNet 1.x; counts for two arrays `(n, p, shape)`, as in 2.0."""
    if kwargs.keys() & {"n", "p"} or (len(args) > 1 and isinstance(args[1], Operand)):
        return multinomial_counts(*args, **kwargs)
    return sample_categorical(*args, **kwargs)
