import math

import numpy as onp
import pytest
from scipy import integrate, special, stats

import autodiff as mx
from autodiff import autograd, np
from autodiff.gluon import probability as P
from tests.probability.families import CONTINUOUS, FAMILIES, exact, pair
from tests.support import assert_close, compiled, gradients, refuses, variable

QUANTILES = onp.array([[0.02], [0.4], [0.5], [0.93]])
WEIGHTS = onp.array([[0.2, 0.3, 0.5], [0.7, 0.1, 0.2]])
COV = onp.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
WITHOUT_CDF = {"StudentT", "Gamma", "Chi2", "FisherSnedecor", "Beta"}
WITHOUT_ENTROPY = {"Poisson", "Binomial", "NegativeBinomial"}


@pytest.mark.parametrize("name", FAMILIES)
def test_formulas_are_scipys(name):
    ours, theirs = pair(name)
    points = onp.concatenate([theirs.ppf(QUANTILES), [[-3.0, 12.0]]])  # the last is outside most supports
    log_prob = theirs.logpdf(points) if name in CONTINUOUS else theirs.logpmf(points)
    assert_close(ours.log_prob(exact(points)), log_prob)
    assert_close(ours.pdf(exact(points)), onp.exp(log_prob))
    assert_close(ours.mean, theirs.mean())
    assert_close(ours.stddev, theirs.std())
    if name not in WITHOUT_ENTROPY:
        assert_close(ours.perplexity(), onp.exp(theirs.entropy()), 1e-7)
    if name in CONTINUOUS.keys() - WITHOUT_CDF:
        assert_close(ours.cdf(exact(points)), theirs.cdf(points))
        assert_close(ours.icdf(exact(QUANTILES)), theirs.ppf(QUANTILES))


@pytest.mark.parametrize("name", FAMILIES)
def test_samples_follow_the_distribution(name):
    ours, theirs = pair(name)
    samples, points = ours.sample_n(4000), theirs.ppf(QUANTILES)
    assert samples.dtype == "float64"
    below = (samples.asnumpy()[:, None] <= points).mean(axis=0)
    onp.testing.assert_allclose(below, theirs.cdf(points), atol=0.03)
    assert [ours.sample().shape, ours.sample((3, 2)).shape, ours.sample_n((1, 3)).shape] == [(2,), (3, 2), (1, 3, 2)]
    assert ours.broadcast_to((3, 2)).mean.shape == (3, 2)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_samples_carry_the_gradient_of_their_distribution(name):
    kind, keywords, twin = FAMILIES[name]
    arrays = {key: variable(onp.array(values)) for key, values in keywords.items()}
    with autograd.record():
        estimate = np.arctan(kind(**arrays).sample_n(4000)).mean(axis=0)
    estimate.backward()
    grid = (onp.arange(400)[:, None] + 0.5) / 400

    def expectation(key, step):
        moved = {each: onp.array(values) + step * (each == key) for each, values in keywords.items()}
        return onp.arctan(twin(**moved).ppf(grid)).mean(axis=0)

    assert kind.has_grad
    for key, array in arrays.items():
        slope = (expectation(key, 1e-4) - expectation(key, -1e-4)) / 2e-4
        onp.testing.assert_allclose(array.grad.asnumpy(), slope, rtol=0.08, atol=0.02)


@pytest.mark.parametrize("name", ["Normal", "StudentT", "Beta", "Binomial", "NegativeBinomial", "Geometric"])
def test_hybridized_samples_densities_and_gradients_are_eager_ones(name):
    kind, keywords, _ = FAMILIES[name]

    def score(*arrays):
        distribution = kind(**dict(zip(keywords, arrays, strict=True)))
        return distribution.log_prob(distribution.sample_n(3))

    arrays, found = [onp.array(values, "float32") for values in keywords.values()], []
    for function in score, compiled(score):
        mx.random.seed(1)
        found.append(gradients(function, *arrays))
    for eager, hybridized in zip(*found, strict=True):
        assert_close(hybridized, eager, 1e-4)


def test_numbers_take_the_dtype_of_the_arrays_that_they_meet():
    prior = P.Normal(0.1, 0.3)
    assert (prior.sample().shape, prior.sample().dtype) == ((), "float32")
    assert_close(prior.log_prob(exact([0.5])), stats.norm(0.1, 0.3).logpdf([0.5]))
    assert P.kl_divergence(P.Normal(np.zeros(2, "float16")), prior).dtype == "float16"
    assert P.Normal(np.zeros(2, ctx=mx.cpu(1)), 2).sample().device == mx.cpu(1)
    assert_close(P.Poisson(2).log_prob(np.array([3], dtype="int64")), stats.poisson(2).logpmf([3]))
    assert isinstance(P.Normal(mx.nd.zeros(2), mx.nd.ones(2)).entropy(), np.ndarray)


def test_sample_fills_a_size_with_independent_draws():
    assert len(set(P.Normal(np.zeros((2, 1))).sample((2, 3)).asnumpy().flat)) == 6
    with refuses(ValueError, r"Normal: a batch of shape \(2,\) does not broadcast to \(3,\).*sample_n"):
        P.Normal(np.zeros(2)).sample(3)


def test_certain_and_impossible_outcomes_have_exact_values_and_finite_gradients():
    value, grad = gradients(lambda p: P.Bernoulli(p).log_prob([0, 1]), onp.array([0.0, 1.0]))
    assert (value.tolist(), grad.tolist()) == ([0, 0], [-1, 1])
    assert P.Bernoulli(logit=[-200, math.inf]).log_prob([1, 1]).tolist() == [-200, 0]
    assert P.Bernoulli([0, 1]).entropy().tolist() == [0, 0]
    assert_close(P.Categorical(3, logit=[0, 0, -math.inf]).entropy(), math.log(2))
    _, grad = gradients(lambda p: P.Categorical(3, p).log_prob(0), onp.array([0.5, 0.5, 0]))
    assert_close(grad, [1.0, -1, -1])
    _, grad = gradients(lambda shape: P.Gamma(shape).log_prob(-1), onp.array(2.0))
    assert grad.item() == 0


@pytest.mark.parametrize(
    "distribution",
    [P.Gamma(1e-3), P.Beta(1e-3, 1e-3), P.Dirichlet([1e-3] * 3), P.RelaxedOneHotCategorical(0.01, 2, [0.5, 0.5])],
)
def test_samples_that_would_round_to_the_edge_have_a_finite_density(distribution):
    assert np.isfinite(distribution.log_prob(distribution.sample_n(200))).all()


@pytest.mark.parametrize("given", [{"prob": WEIGHTS}, {"prob": 3 * WEIGHTS}, {"logit": onp.log(WEIGHTS) + 2}])
def test_distributions_of_outcomes(given):
    indexes, lines = P.Categorical(3, **given), P.OneHotCategorical(3, **given)
    for distribution in indexes, lines:
        assert_close(distribution.pdf(distribution.enumerate_support()), WEIGHTS.T)
        assert_close(distribution.entropy(), stats.entropy(WEIGHTS, axis=1))
    assert (indexes.sample().dtype, indexes.sample((4, 2)).shape) == ("int64", (4, 2))
    assert_close(lines.sample_n(4000).mean(axis=0), WEIGHTS, 0.03)
    counts = P.Multinomial(3, **given, total_count=[5, 8])
    samples = counts.sample_n(2000)
    assert_close(counts.log_prob(samples[:3]), stats.multinomial([5, 8], WEIGHTS).logpmf(samples[:3].asnumpy()))
    assert_close(samples.mean(axis=0), [[5], [8]] * WEIGHTS, 0.03)
    assert_close(counts.variance, [[5], [8]] * WEIGHTS * (1 - WEIGHTS))


def test_dirichlet():
    alpha = [0.5, 2.0, 3.5]
    ours, theirs = P.Dirichlet(exact(alpha)), stats.dirichlet(alpha)
    assert_close(ours.log_prob(WEIGHTS), theirs.logpdf(WEIGHTS.T))
    assert_close(np.stack([ours.mean, ours.variance]), [theirs.mean(), theirs.var()])
    assert_close(ours.entropy(), theirs.entropy())
    assert_close(ours.sample_n(4000).var(axis=0), theirs.var(), 0.06)


@pytest.mark.parametrize(
    "matrix", [{"cov": COV}, {"precision": onp.linalg.inv(COV)}, {"scale_tril": onp.linalg.cholesky(COV)}]
)
def test_multivariate_normal(matrix):
    ours, twins = P.MultivariateNormal(WEIGHTS, **matrix), [stats.multivariate_normal(row, COV) for row in WEIGHTS]
    samples = ours.sample_n(4000).asnumpy()
    assert_close(ours.log_prob(samples[:4]).T, [twin.logpdf(samples[:4, at]) for at, twin in enumerate(twins)])
    assert_close(ours.entropy(), [twin.entropy() for twin in twins])
    assert_close(ours.variance, [onp.diag(COV)] * 2)
    assert_close(np.stack([ours.cov, np.linalg.inv(ours.precision), ours.scale_tril @ ours.scale_tril.T]), [COV] * 3)
    assert_close(onp.cov(samples[:, 1].T), COV, 0.05)
    assert_close(samples.mean(axis=0), WEIGHTS, 0.1)


def test_relaxed_distributions():
    # Given by MXNet 2.0.
    assert_close(P.RelaxedBernoulli(0.5, [0.3, 0.6]).log_prob([0.3, 0.6]), [-0.56333184, -0.66258264])
    weights = [[0.2, 0.3, 0.5], [0.1, 0.1, 0.8]]
    assert_close(P.RelaxedOneHotCategorical(0.5, 3, weights).log_prob(weights), [-0.53535604, 0.45132542])

    coin, grid = P.RelaxedBernoulli(2.0, logit=exact(0.8)), onp.linspace(1e-9, 0.6, 2001)
    assert_close((coin.sample_n(4000) < 0.6).mean(), integrate.trapezoid(coin.pdf(grid), grid), 0.04)
    winners = P.RelaxedOneHotCategorical(0.5, 3, WEIGHTS).sample_n(4000).argmax(axis=-1)
    assert_close(mx.npx.one_hot(winners, 3).mean(axis=0), WEIGHTS, 0.03)


def test_independent_sums_over_its_events():
    joint, twin = P.Independent(P.Normal(WEIGHTS, 2), 1), stats.norm(WEIGHTS, 2)
    assert (joint.batch_shape, joint.event_shape, joint.sample_n(4).shape) == ((2,), (3,), (4, 2, 3))
    assert joint.sample((4, 2, 3)).shape == joint.broadcast_to((4, 2)).sample().shape == (4, 2, 3)
    assert_close(joint.log_prob(1 - WEIGHTS), twin.logpdf(1 - WEIGHTS).sum(axis=1))
    assert_close(joint.entropy(), twin.entropy().sum(axis=1))


def test_a_users_distribution_defines_only_what_it_has():
    class Triangular(P.Distribution):
        def sample(self, size=None):
            return np.sqrt(np.random.uniform(size=size))

        def log_prob(self, value):
            return np.log(2 * value)

    doubled = P.TransformedDistribution(Triangular(), P.AffineTransform(0, 2))
    assert_close(doubled.pdf(np.array([1.0])), [0.5])
    assert_close(doubled.sample_n(4000).mean(), 4 / 3, 0.02)
    with refuses(NotImplementedError, "Triangular has no entropy"):
        Triangular().entropy()


def test_validation_raises_eagerly_and_compiled(monkeypatch):
    def density(scale, value):
        return P.Exponential(scale, validate_args=True).log_prob(value)

    one = np.ones(2)
    for function in density, compiled(density):
        assert function(one, one).tolist() == [-1, -1]
        with refuses(ValueError, "scale.*more than 0"):
            function(-one, one)
        with refuses(ValueError, "value.*at least 0"):
            function(one, -one)
    monkeypatch.setattr(P.Distribution, "_validate_args", False)
    P.Distribution.set_default_validate_args(True)
    with refuses(ValueError, "high of Uniform"):
        P.Uniform(2, 1)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: P.Bernoulli(), ValueError, "exactly one of prob, logit"),
        (lambda: P.Normal([0, 0], [1, 1, 1]), ValueError, r"Normal.*\(2,\).*\(3,\)"),
        (lambda: P.Normal(mx.gluon.Parameter("w")), TypeError, r"pass its data\(\)"),
        (lambda: P.Categorical(4, WEIGHTS), ValueError, "num_events is 4"),
        (lambda: P.Dirichlet(1.0), ValueError, "alpha has shape"),
        (lambda: P.Dirichlet([1, 2, 3]).log_prob([1.0]), ValueError, r"End it with \(3,\)"),
        (lambda: P.MultivariateNormal([0, 0], COV), ValueError, r"cov has \(3, 3\)"),
        (lambda: P.Independent(P.Normal(), 1), ValueError, "cannot have 1 event axes"),
    ],
)
def test_bad_arguments(call, kind, message):
    with refuses(kind, message):
        call()


def test_helpers():
    assert P.gammaln()(4.5) == pytest.approx(special.gammaln(4.5))
    assert_close(P.digamma()(exact([4.5])), special.digamma([4.5]))
    assert_close(P.prob2logit(WEIGHTS), special.logit(WEIGHTS))
    assert_close(P.logit2prob(WEIGHTS), special.expit(WEIGHTS))
    assert np.random.normal(np.zeros(2), size=P.sample_n_shape_converter(3)).shape == (3, 2)


def test_large_counts_keep_their_accuracy_in_float32():
    found = [
        P.Poisson(np.array(1e7)).log_prob(np.array(1e7)),
        P.Binomial(10**6, np.array(0.25)).log_prob(np.array(25e4)),
        P.NegativeBinomial(10**6, np.array(0.5)).log_prob(np.array(1e6)),
        P.Multinomial(2, np.array([0.5, 0.5]), total_count=10**6).log_prob(np.array([5e5, 5e5])),
    ]
    expected = [
        stats.poisson(1e7).logpmf(1e7),
        stats.binom(10**6, 0.25).logpmf(25e4),
        stats.nbinom(10**6, 0.5).logpmf(1e6),
        stats.binom(10**6, 0.5).logpmf(5e5),
    ]
    assert_close(np.stack(found), onp.float32(expected))


def test_the_ends_of_a_support_and_what_lies_outside():
    assert P.Cauchy(0, 1).icdf(np.array([0.0, 1.0])).tolist() == [-math.inf, math.inf]
    assert P.HalfCauchy(1).icdf(np.array([0.0, 1.0])).tolist() == [0, math.inf]
    lognormal = P.TransformedDistribution(P.Normal(0, 1), P.ExpTransform())
    assert lognormal.log_prob(np.array([0.0, -1.0])).tolist() == [-math.inf] * 2
    assert P.Categorical(2, prob=np.array([0.5, 0.5])).log_prob(np.array(0.5)).item() == -math.inf
