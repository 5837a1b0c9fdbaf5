"""The seed of every random operator and initializer, and the commonest samplers of `nd.random`."""

from autodiff.engine.seeding import seed
from autodiff.ndarray.random import (
    binomial,
    categorical,
    exponential,
    gamma,
    generalized_negative_binomial,
    multinomial,
    negative_binomial,
    normal,
    poisson,
    randint,
    randn,
    shuffle,
    uniform,
)

__all__ = [
    "binomial", "categorical", "exponential", "gamma", "generalized_negative_binomial", "multinomial",
    "negative_binomial", "normal", "poisson", "randint", "randn", "seed", "shuffle", "uniform",
]  # fmt: skip
