"""Random operators have no reference values: tests/operators/test_random.py checks their distributions."""

import numpy as np

from tests.operators.record import Call, Record
from tests.support import positive, values

CHANCES = positive(2, 3) / 2
WEIGHTS = CHANCES / CHANCES.sum(-1, keepdims=True)
COUNTS = np.array([[1, 2, 3], [4, 5, 6]], "float32")

for name, arrays, complaint in [
    ("uniform", [values(2, 3), positive(2, 3) + 2], None),
    ("normal", [values(2, 3), positive(2, 3)], "must be 0 or more, got -1"),
    ("gamma", [positive(2, 3), positive(2, 3, seed=1)], "beta must be 0 or more, got -1"),
    ("exponential", [positive(2, 3)], "lam must be more than 0, got -1"),
    ("poisson", [positive(2, 3)], "lam must be 0 or more, got -1"),
    ("binomial", [COUNTS, CHANCES], "p must be between 0 and 1, got -1"),
    ("negative_binomial", [COUNTS, CHANCES], "p must be more than 0 and at most 1, got -1"),
    ("generalized_negative_binomial", [positive(2, 3), CHANCES], "alpha must be 0 or more, got -1"),
]:
    numbers = [int(x.flat[0]) if x is COUNTS else float(x.flat[0]) for x in arrays]
    Record(
        f"nd.random.{name}",
        None,
        [Call(*numbers, shape=(2, 3))],
        bad=[(Call(*numbers[:-1], -1), complaint)] if complaint else [(Call(shape=(-1, 2)), "negative")],
    )
    Record(
        f"nd.sample_{name}",
        None,
        [Call(*arrays, shape=2)],
        bad=[(Call(*arrays[:-1], -np.ones_like(arrays[0])), complaint)] if complaint else [],
        derivatives=0,
    )
    if name != "binomial":
        Record(f"nd.random.{name}_like", None, [Call(values(2, 3), *numbers)], derivatives=0)

Record(
    "nd.random.randint",
    None,
    [Call(-3, 9, shape=(2, 3)), Call(0, 2**40, shape=2, dtype="int64")],
    bad=[(Call(5, 5), "no integer from 5 up to 5"), (Call(0, 2**40), "do not fit in int32")],
)
Record("nd.random.shuffle", None, [Call(values(4, 2)), Call(values(0, 2))])
Record(
    "nd.random.multinomial",
    None,
    [Call(WEIGHTS), Call(WEIGHTS, shape=(2, 2), get_prob=True), Call(COUNTS[:, 0], WEIGHTS, shape=4)],
    bad=[
        (Call(-WEIGHTS), "data must be finite and 0 or more"),
        (Call(0 * WEIGHTS), "the sum of data must be more than 0"),
        (Call(positive(200), dtype="int8"), "cannot tell 200 outcomes apart"),
        (Call(COUNTS[0], WEIGHTS), "one count for each line"),
        (Call(CHANCES[:, 0], WEIGHTS), "n must be a whole number"),
    ],
    derivatives=0,
)

# Finite differences see the gradient of an inverse CDF, in float64. They cannot see that of a rejection sampler.
for name, count, derivatives in [
    *[(name, 2, 2) for name in ("normal", "lognormal", "logistic", "gumbel")],
    *[(name, 1, 2) for name in ("exponential", "rayleigh", "weibull", "pareto")],
    *[(name, 2, 0) for name in ("uniform", "laplace", "gamma", "beta", "f")],
    *[(name, 1, 0) for name in ("power", "chisquare")],
]:
    arrays = [positive(2, 1), positive(3) + 1][-count:]
    Record(
        f"np.random.{name}",
        None,
        [Call(*[1.5, 2.0][:count], size=(2, 3)), Call(*arrays, **{"dtype": "float64"} if derivatives else {})],
        bad=[(Call(*arrays, size=(4,)), "cannot broadcast")]
        + [(Call(*arrays[:-1], -arrays[-1]), "must be (0 or more|more than 0), got -")] * (name != "uniform"),
        derivatives=derivatives,
    )

Record("np.random.randint", None, [Call(5), Call(2, 9, size=(0, 3), dtype="int32")], [(Call(0), "no integer")])
Record(
    "np.random.choice",
    None,
    [Call(5, 3), Call(values(4), (2, 2), replace=False), Call(3, 2, p=WEIGHTS[0]), Call(3, 2, False, WEIGHTS[0])],
    bad=[
        (Call(3, 4, replace=False), "cannot choose 4 of 3"),
        (Call(0), "cannot choose 1 of 0"),
        (Call(4, p=WEIGHTS[0]), "probability for each"),
        (Call(3, 2, False, np.array([0, 1, 0], "float32")), "fewer than 2 items"),
    ],
    derivatives=0,
)
Record(
    "np.random.multinomial",
    None,
    [Call(7, WEIGHTS[0]), Call(7, WEIGHTS[0], size=(2, 2))],
    bad=[(Call(7, np.full(3, 0.7, "float32")), "sum to at most 1"), (Call(7, WEIGHTS), "Give a vector")],
    derivatives=0,
)
Record(
    "np.random.multivariate_normal",
    None,
    [Call(values(4, 2), np.array([[2, 1], [1, 3]], "float32"), size=3)],
    bad=[(Call(values(2), -np.eye(2)), "not positive definite"), (Call(values(3), np.eye(2)), "cov has shape")],
    derivatives=0,
)
Record("npx.random.normal_n", None, [Call(values(2), 2.0, batch_shape=3, dtype="float64")])
Record("npx.random.uniform_n", None, [Call(-1.0, positive(2), batch_shape=(3, 1))], derivatives=0)
Record(
    "npx.random.bernoulli",
    None,
    [Call(0.3, size=(2, 3)), Call(logit=values(2, 3), dtype="int32")],
    bad=[(Call(CHANCES + 1), "prob must be between 0 and 1"), (Call(0.5, 0.5), "exactly one")],
    derivatives=0,
)
Record(
    "nd.contrib.rand_zipfian",
    None,
    [Call(np.array([0, 3]), 4, 5)],
    bad=[(Call(np.array([5]), 4, 5), "index 5 is out of range")],
)
Record(
    "nd._internal._sample_unique_zipfian",
    None,
    [Call(range_max=9, shape=(2, 3))],
    bad=[(Call(range_max=2, shape=(2, 3)), "at most 2")],
)
