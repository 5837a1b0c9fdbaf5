"""Probability distributions as pure functions of a key. Inverse-CDF forms compile; rejection samplers run in NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import (
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    Data,
    DType,
    Shape,
    computed_in,
    is_float,
    limits,
)
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.ir.value import Spec, Term, Value
from autodiff.primitives.host_steps import blocks, filling, host, no_gradient
from autodiff.primitives.randomness import uniform_at
from autodiff.primitives.sorting import argsort

_LONGEST_PERMUTATION = 2**20  # more rows than this are shuffled in place, without an index for each


def _generate(out: Data, key: Data, *parameters: Data, method: str, spec: Spec, size: Shape) -> None:
    draw = getattr(np.random.default_rng(int(key)), method)
    spread = [np.broadcast_to(x, size + x.shape[len(size) :]) if x.ndim else x for x in parameters]
    event = out.shape[len(size) :]
    try:
        for block in blocks(size, math.prod(event)):
            part = out[block]
            part[...] = draw(*[x[block] if x.ndim else x for x in spread], size=part.shape[: part.ndim - len(event)])
    except ValueError as cause:
        raise ArgumentError(f"cannot draw from a {method} distribution: {cause}. Use smaller parameters.") from None


def _gamma_slope(shape: Data, sample: Data) -> Data:
    """How a standard gamma sample moves with the shape while its quantile stays put."""
    from scipy import special

    step = 1e-5 * np.minimum(shape, np.sqrt(shape))
    lower = special.gammainc(shape - step, sample) - special.gammainc(shape + step, sample)
    upper = special.gammaincc(shape + step, sample) - special.gammaincc(shape - step, sample)
    density = np.exp(special.xlogy(shape - 1, sample) - sample - special.gammaln(shape))
    return np.where(sample > 0, np.where(sample < shape, lower, upper) / (2 * step * density), 0)


def _search_rows(out: Data, key: Data, weights: Data, spec: Spec) -> None:
    drawn = 0
    for batch in blocks(out.shape[:1], max(out.shape[1], weights.shape[1])):
        totals = np.cumsum(weights[batch], 1, FLOAT64)
        rows = np.arange(len(totals))[:, None]
        # Complex numbers sort by real part first, so one search serves every row.
        edges = (rows + 1j * (totals / totals[:, -1:])).ravel()
        for draws in blocks(out.shape[1:]):
            part = out[batch][:, *draws]
            quantiles = uniform_at(key, drawn, part.size).reshape(part.shape)
            part[...] = np.searchsorted(edges, rows + 1j * quantiles, "right") - rows * weights.shape[1]
            drawn += part.size


def _shuffle(out: Data, key: Data, x: Data) -> None:
    dense = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
    dense[...] = x
    # NumPy is quick only on vectors, so each row is one element.
    np.random.default_rng(int(key)).shuffle(dense.reshape(-1).view(f"V{dense[0].nbytes}"))
    if dense is not out:
        out[...] = dense


def _shuffle_vjp(grad: Value, out: Value, key: Value, x: Value) -> list[Value | None]:
    return [None, P.scatter_nd(P.zeros_like(grad), [_SHUFFLE(key, P.iota(x.shape[0]))], grad)]


_GENERATE = filling("generate", _generate, lambda *inputs, method, spec, size: spec)
_SHUFFLE = filling("shuffle", _shuffle, lambda key, x: Spec(x.shape, x.dtype), _shuffle_vjp)
_GAMMA_SLOPE = host("gamma_slope", _gamma_slope, lambda _, sample: sample.spec, no_gradient("a gamma sample's slope"))
_SEARCH_ROWS = filling("search_rows", _search_rows, lambda key, weights, spec: spec)


class Noise(NamedTuple):
    """A source of standard samples, for a result of this shape and dtype."""

    key: Value
    shape: Shape
    dtype: DType

    @property
    def working(self) -> DType:
        """The dtype that samples are computed in."""
        return FLOAT32 if computed_in(self.dtype) == FLOAT32 else FLOAT64

    def other(self, stream: int) -> Noise:
        """An independent source, one for each positive `stream`."""
        return self._replace(key=P.derive_key(self.key, stream))

    def uniform(self) -> Value:
        """Uniform in `(0, 1)`, so that every quantile is finite."""
        return P.maximum(P.random_uniform(self.key, self.shape, self.working), float(np.finfo(self.working).epsneg / 2))

    def exponential(self) -> Value:
        """Exponential with mean 1."""
        return -P.log1p(-self.uniform())

    def gamma(self, shape: Value) -> Value:
        """Gamma with scale 1, as float64, with the implicit reparameterised gradient."""
        sample = P.cast(self.generated("standard_gamma", shape, dtype=self.working), FLOAT64)
        wide = P.cast(shape, FLOAT64)
        return P.with_gradient(sample, [wide], lambda grad, out, shape: [grad * _GAMMA_SLOPE(shape, out)])

    def generated(self, method: str, *parameters: Value, dtype: DType | None = None, event: Shape = ()) -> Value:
        """What a method of NumPy's generator gives; one draw has the shape `event`."""
        spec = P.full(self.shape + event, 0, dtype or self.dtype).spec  # checks the shape
        return _GENERATE(self.key, *parameters, method=method, spec=spec, size=self.shape)


class Domain(NamedTuple):
    """The values that a parameter may have. `holds` takes a number or a `Value`."""

    holds: Callable[[Any], Any]
    expected: str

    def checked(self, name: str, term: Term) -> Any:
        """`term`, which raises if it lies outside: a number at once, an array when it is computed."""
        message = f"{name} must be {self.expected}, got {{}}."
        if isinstance(term, Value):
            return P.require(term, self.holds(term), message)
        if not self.holds(term):
            raise ArgumentError(message.format(term))
        return term


NON_NEGATIVE = Domain(lambda x: x >= 0, "0 or more")
POSITIVE = Domain(lambda x: x > 0, "more than 0")
PROBABILITY = Domain(lambda x: (x >= 0) & (x <= 1), "between 0 and 1")
_CHANCE = Domain(lambda x: (x > 0) & (x <= 1), "more than 0 and at most 1")
_WEIGHT = Domain(lambda x: (x >= 0) & (x < math.inf), "finite and 0 or more")
_COUNT = Domain(lambda x: (x >= 0) & (x < 2.0**63) & (x % 1 <= 0), "a whole number, 0 or more")


class Distribution(NamedTuple):
    """`draw(noise, *parameters)`, and the domain of each parameter; None allows every value."""

    draw: Callable[..., Value]
    domains: tuple[Domain | None, ...]

    def checked(self, parameters: Mapping[str, Term]) -> list[Term]:
        """The parameters, each checked under the name that the caller knows it by."""
        pairs = zip(parameters.items(), self.domains, strict=True)
        return [domain.checked(name, term) if domain else term for (name, term), domain in pairs]

    def sample(self, noise: Noise, parameters: Mapping[str, Term]) -> Value:
        """Samples for parameters that broadcast to the noise's shape."""
        values = [P.cast(term, noise.working) for term in self.checked(parameters)]
        for value in values:
            P.broadcast_to(value, noise.shape)  # checks the shape
        return P.cast(self.draw(noise, *values), noise.dtype)


def _distribution(*domains: Domain | None) -> Callable[[Callable[..., Value]], Distribution]:
    return lambda draw: Distribution(draw, domains)


@_distribution(None, None)
def uniform(noise: Noise, low: Value, high: Value) -> Value:
    """Samples spread evenly over `[low, high)`."""
    samples = low + (high - low) * P.random_uniform(noise.key, noise.shape, noise.working)
    if not is_float(noise.dtype):
        return samples
    # Half a step's worth of samples rounds up to `high`, and `low` lacks as many.
    reaches_high = P.equal(P.cast(samples, noise.dtype), P.cast(high, noise.dtype)) & P.not_equal(low, high)
    return P.where(reaches_high, low, samples)


@_distribution(None, NON_NEGATIVE)
def normal(noise: Noise, loc: Value, scale: Value) -> Value:
    """Normal samples, given the mean and the standard deviation."""
    return loc + scale * P.random_normal(noise.key, noise.shape, noise.working)


@_distribution(None, NON_NEGATIVE)
def lognormal(noise: Noise, mean: Value, sigma: Value) -> Value:
    """Samples whose logarithm is normal."""
    return P.exp(normal.draw(noise, mean, sigma))


@_distribution(None, NON_NEGATIVE)
def logistic(noise: Noise, loc: Value, scale: Value) -> Value:
    """Logistic samples."""
    quantile = noise.uniform()
    return loc + scale * (P.log(quantile) - P.log1p(-quantile))


@_distribution(None, NON_NEGATIVE)
def gumbel(noise: Noise, loc: Value, scale: Value) -> Value:
    """Gumbel samples."""
    return loc - scale * P.log(noise.exponential())


@_distribution(None, NON_NEGATIVE)
def laplace(noise: Noise, loc: Value, scale: Value) -> Value:
    """Laplace samples."""
    quantile = noise.uniform()
    return loc + scale * P.copysign(P.log(2 * P.minimum(quantile, 1 - quantile)), quantile - 0.5)


@_distribution(NON_NEGATIVE)
def exponential(noise: Noise, scale: Value) -> Value:
    """Exponential samples, given their mean."""
    return scale * noise.exponential()


@_distribution(POSITIVE)
def exponential_by_rate(noise: Noise, rate: Value) -> Value:
    """Exponential samples, given their rate."""
    return noise.exponential() / rate


@_distribution(NON_NEGATIVE)
def rayleigh(noise: Noise, scale: Value) -> Value:
    """Rayleigh samples."""
    return scale * P.sqrt(2 * noise.exponential())


@_distribution(POSITIVE)
def weibull(noise: Noise, a: Value) -> Value:
    """Weibull samples of scale 1."""
    return P.exp(P.log(noise.exponential()) / a)


@_distribution(POSITIVE)
def pareto(noise: Noise, a: Value) -> Value:
    """Pareto samples of the second kind, which start at 0."""
    return P.expm1(noise.exponential() / a)


@_distribution(POSITIVE)
def power(noise: Noise, a: Value) -> Value:
    """Samples in `[0, 1]` whose density is `a * x ** (a - 1)`."""
    return P.exp(-noise.exponential() / a)


@_distribution(POSITIVE, NON_NEGATIVE)
def gamma(noise: Noise, shape: Value, scale: Value) -> Value:
    """Gamma samples, given the shape and the scale."""
    return scale * noise.gamma(shape)


@_distribution(POSITIVE)
def chisquare(noise: Noise, df: Value) -> Value:
    """Chi-square samples."""
    return 2 * noise.gamma(df / 2)


def _log_gamma_ratio(noise: Noise, above: Value, below: Value) -> Value:
    """The logarithm of one gamma sample over another. Samples of small shapes would underflow to 0 / 0."""
    first = P.log(noise.other(1).gamma(above + 1)) - noise.other(2).exponential() / above
    return first - P.log(noise.other(3).gamma(below + 1)) + noise.other(4).exponential() / below


@_distribution(POSITIVE, POSITIVE)
def beta(noise: Noise, a: Value, b: Value) -> Value:
    """Beta samples."""
    return P.sigmoid(_log_gamma_ratio(noise, a, b))


@_distribution(POSITIVE, POSITIVE)
def fisher(noise: Noise, above: Value, below: Value) -> Value:
    """Samples of the F distribution."""
    return P.exp(_log_gamma_ratio(noise, above / 2, below / 2)) * (below / above)


@_distribution(PROBABILITY)
def bernoulli(noise: Noise, prob: Value) -> Value:
    """Ones with a given probability, else zeros."""
    return P.random_uniform(noise.key, noise.shape, noise.working) < prob


@_distribution(NON_NEGATIVE)
def poisson(noise: Noise, mean: Value) -> Value:
    """Poisson counts."""
    return noise.generated("poisson", mean)


@_distribution(_COUNT, PROBABILITY)
def binomial(noise: Noise, n: Value, p: Value) -> Value:
    """Counts of successes in `n` trials that succeed with probability `p`."""
    return noise.generated("binomial", P.cast(n, INT64), p)


@_distribution(POSITIVE, _CHANCE)
def negative_binomial(noise: Noise, k: Value, p: Value) -> Value:
    """Counts of failures before `k` successes, in trials that succeed with probability `p`."""
    return noise.generated("negative_binomial", k, p)


@_distribution(NON_NEGATIVE, NON_NEGATIVE)
def generalized_negative_binomial(noise: Noise, mu: Value, alpha: Value) -> Value:
    """Counts with mean `mu` and variance `mu + alpha * mu ** 2`."""
    spread = P.where(alpha > 0, alpha, 1)
    mean = mu * P.where(alpha > 0, spread * noise.other(1).gamma(1 / spread), 1)
    return poisson.draw(noise, P.cast(mean, noise.working))


def integers(noise: Noise, low: int, high: int) -> Value:
    """Whole numbers spread evenly over `[low, high)`."""
    if low >= high:
        raise ArgumentError(f"there is no integer from {low} up to {high}. Make high larger than low.")
    least, most = limits(noise.dtype)
    if low < max(least, -(2**63)) or high - 1 > most or high >= 2**63:
        raise ArgumentError(f"the integers from {low} up to {high} do not fit in {noise.dtype}. Narrow the range.")
    if high - low > 2**32:  # where a remainder would favour small numbers measurably
        bounds = P.constant(low, INT64), P.constant(high, INT64)
        return noise.generated("integers", *bounds)
    return P.cast(P.cast(P.random_bits(noise.key, noise.shape) % P.cast(high - low, UINT64), INT64) + low, noise.dtype)


def permutation(key: Value, size: int) -> Value:
    """0, 1, ..., size - 1 in a random order."""
    return argsort(P.random_bits(key, (size,)), 0)


def shuffled(key: Value, x: Value) -> Value:
    """`x` with its first axis in a random order."""
    if x.size and x.shape[0] > _LONGEST_PERMUTATION:
        return _SHUFFLE(key, x)
    return P.take(x, permutation(key, x.shape[0]), 0)


def normalized(name: str, weights: Value) -> Value:
    """Checked weights as float64 probabilities along the last axis."""
    if not weights.ndim or not weights.shape[-1]:
        raise ShapeError(f"{name} has shape {weights.shape}. Give a probability for each outcome on its last axis.")
    weights = P.cast(_WEIGHT.checked(name, weights), FLOAT64)
    return weights / POSITIVE.checked(f"the sum of {name}", P.reduce_sum(weights, -1, keepdims=True))


def categorical(key: Value, probabilities: Value, count: int, dtype: DType = INT64) -> Value:
    """`count` outcomes, on the last axis, for each line of `normalized` probabilities."""
    *batch, outcomes = probabilities.shape
    rows = P.reshape(probabilities, (math.prod(batch), outcomes))
    return P.reshape(_SEARCH_ROWS(key, rows, spec=Spec((rows.shape[0], count), dtype)), (*batch, count))


def multinomial(noise: Noise, trials: Term, probabilities: Value) -> Value:
    """How often each outcome comes up in `trials` draws from `normalized` probabilities, on a new last axis."""
    trials, event = P.cast(_COUNT.checked("n", trials), INT64), probabilities.shape[-1:]
    trials, probabilities = P.broadcast_to(trials, noise.shape), P.broadcast_to(probabilities, noise.shape + event)
    return noise.generated("multinomial", trials, probabilities, event=event)
