"""Each sampler against SciPy's distribution. The seed is fixed, so a pass is repeatable."""

import itertools

import numpy as onp
import pytest
from scipy import stats

import autodiff as mx
from autodiff import nd, np, npx
from tests.support import assert_close, refuses

N = 4000
UNLIKELY = 1e-4

CONTINUOUS = {
    "uniform": ((-1, 3), stats.uniform(-1, 4)),
    "normal": ((1, 2), stats.norm(1, 2)),
    "lognormal": ((1, 0.5), stats.lognorm(0.5, scale=onp.e)),
    "logistic": ((1, 2), stats.logistic(1, 2)),
    "gumbel": ((1, 2), stats.gumbel_r(1, 2)),
    "laplace": ((1, 2), stats.laplace(1, 2)),
    "exponential": ((3,), stats.expon(scale=3)),
    "rayleigh": ((3,), stats.rayleigh(scale=3)),
    "weibull": ((3,), stats.weibull_min(3)),
    "pareto": ((3,), stats.lomax(3)),
    "power": ((3,), stats.powerlaw(3)),
    "gamma": ((0.7, 3), stats.gamma(0.7, scale=3)),
    "beta": ((0.6, 2), stats.beta(0.6, 2)),
    "chisquare": ((3,), stats.chi2(3)),
    "f": ((3, 7), stats.f(3, 7)),
}
DISCRETE = {
    "poisson": ((3.5,), stats.poisson(3.5)),
    "binomial": ((9, 0.3), stats.binom(9, 0.3)),
    "negative_binomial": ((3, 0.4), stats.nbinom(3, 0.4)),
    "generalized_negative_binomial": ((3, 0.5), stats.nbinom(2, 0.4)),
}
LEGACY = {name: CONTINUOUS[name] for name in ("uniform", "normal", "gamma", "exponential")} | DISCRETE


def assert_frequencies(samples, probabilities):
    counts = onp.bincount(onp.asarray(samples, "int64").ravel(), minlength=len(probabilities))
    expected = onp.asarray(probabilities) * counts.sum()
    assert not counts[expected == 0].any()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > UNLIKELY


def assert_follows(samples, distribution):
    samples = onp.asarray(samples).ravel()
    if hasattr(distribution, "pdf"):
        assert stats.kstest(samples, distribution.cdf).pvalue > UNLIKELY
    else:
        last = int(distribution.ppf(0.99))
        assert_frequencies(samples.clip(0, last), [*distribution.pmf(range(last)), distribution.sf(last - 1)])


@pytest.mark.parametrize("name", CONTINUOUS)
def test_numpy_samplers_follow_their_distributions(name):
    sampler, (parameters, distribution) = getattr(np.random, name), CONTINUOUS[name]
    *others, last = parameters
    for samples in sampler(*parameters, size=N), sampler(*others, np.array([last] * N)):
        assert (type(samples), samples.shape, samples.dtype) == (np.ndarray, (N,), "float32")
        assert_follows(samples, distribution)
    assert sampler(*parameters).shape == ()


@pytest.mark.parametrize("name", LEGACY)
def test_legacy_samplers_follow_their_distributions(name):
    sampler, (parameters, distribution) = getattr(nd.random, name), LEGACY[name]
    assert_follows(sampler(*parameters, shape=N), distribution)
    samples = sampler(*[nd.array([1, x]) for x in parameters], shape=N)
    assert (type(samples), samples.shape, samples.dtype) == (nd.NDArray, (2, N), onp.float32)
    assert_follows(samples[1], distribution)
    assert sampler(*parameters).shape == (1,)


def test_like_samplers_take_the_shape_and_dtype_of_their_input():
    samples = nd.random.exponential_like(nd.zeros((2, N), dtype="float64"), lam=4)
    assert (samples.shape, samples.dtype) == ((2, N), onp.float64)
    assert_follows(samples, stats.expon(scale=0.25))


@pytest.mark.parametrize("sampler", [nd.random.uniform, nd.random_uniform, mx.random.uniform, np.random.uniform])
def test_out_gives_the_shape_and_dtype(sampler):
    out = (np if sampler is np.random.uniform else nd).zeros((2, N), dtype="float64")
    assert sampler(2, 5, out=out) is out
    assert_follows(out, stats.uniform(2, 3))


def test_a_seed_repeats_the_draws_and_calls_differ():
    runs = []
    for seed in mx.random.seed, np.random.seed, npx.random.seed:
        seed(5)
        runs.append([np.random.rand(3).tolist(), np.random.rand(3).tolist(), np.random.gamma(2, size=3).tolist()])
    assert runs[0] == runs[1] == runs[2]
    assert runs[0][0] != runs[0][1]


def test_edges_of_the_parameters():
    assert np.random.uniform(size=20_000, dtype="float16").max() < 1
    assert onp.isfinite(np.random.beta(1e-4, 1e-4, size=N).asnumpy()).all()
    assert_follows(nd.random.generalized_negative_binomial(3, 0, shape=N), stats.poisson(3))
    assert nd.random.exponential(0, shape=2).tolist() == [0, 0]
    with refuses(ValueError, "scale must be 0 or more, got nan"):
        np.random.normal(0, float("nan"))
    with pytest.raises(mx.MXNetError, match=r"poisson.*smaller parameters"):
        nd.random.poisson(1e30)


def test_integers():
    assert_frequencies(np.random.randint(-2, 3, N) + 2, [0.2] * 5)
    assert_frequencies(nd.random.randint(0, 3 * 2**61, N, dtype="int64").asnumpy() >> 61, [1 / 3] * 3)
    assert (np.random.randint(3).dtype, nd.random.randint(0, 3).dtype) == (onp.int64, onp.int32)


def test_bernoulli():
    assert_frequencies(npx.random.bernoulli(0.3, size=N), [0.7, 0.3])
    assert_frequencies(npx.random.bernoulli(logit=np.ones(N) * float(onp.log(3))), [0.25, 0.75])
    assert_frequencies(npx.random.bernoulli(logit=float(onp.log(3)), size=N), [0.25, 0.75])


def test_batches_come_before_the_parameters():
    samples = npx.random.normal_n(np.array([0, 5]), 2, batch_shape=N)
    assert samples.shape == (N, 2)
    assert_follows(samples[:, 1], stats.norm(5, 2))
    assert_follows(npx.random.uniform_n(1, np.array([2, 5]), batch_shape=N)[:, 1], stats.uniform(1, 4))


def test_categorical_outcomes_and_their_log_probabilities():
    lines = onp.array([[0, 0.25, 0.75, 0], [0.5, 0, 0.125, 0.375]])
    p = nd.array(lines)
    p.attach_grad()
    with mx.autograd.record():
        outcomes, logs = nd.random.multinomial(p, N, get_prob=True)
    logs.backward()
    for line, drawn, log, grad in zip(lines, outcomes.asnumpy(), logs.asnumpy(), p.grad.asnumpy(), strict=True):
        assert_frequencies(drawn, line)
        assert_close(log, onp.log(line[drawn]))
        assert_close(grad, onp.bincount(drawn, 1 / line[drawn], 4), 1e-3)
    assert_frequencies(npx.random.categorical(np.array([2, 6]), N), [0.25, 0.75])


def test_multinomial_counts():
    counts = np.random.multinomial(6, [0.2, 0.3, 0], size=N).asnumpy()
    assert (counts.sum(1) == 6).all()
    assert_follows(counts[:, 2], stats.binom(6, 0.5))
    counts = npx.random.multinomial(np.array([3, 8]), np.array([[0.5, 0.5], [0.25, 0.75]]), shape=N).asnumpy()
    assert (counts.sum(2) == [[3], [8]]).all()
    assert_follows(counts[1, :, 0], stats.binom(8, 0.25))


def test_zipfian_candidates():
    p = onp.diff(onp.log(onp.arange(1, 7))) / onp.log(6)
    drawn, true_counts, drawn_counts = nd.contrib.rand_zipfian(nd.array([0, 3]), N, 5)
    assert_frequencies(drawn, p)
    assert_close(true_counts, N * p[[0, 3]])
    assert_close(drawn_counts, N * p[drawn.asnumpy()])
    pairs, draws = (x.asnumpy() for x in nd._internal._sample_unique_zipfian(range_max=5, shape=(1000, 2)))
    assert_frequencies(pairs @ [5, 1], [(i != j) * p[i] * p[j] / (1 - p[i]) for i in range(5) for j in range(5)])
    assert_frequencies(draws > 2, [1 - p @ p, p @ p])


def test_choice():
    p = [0.125, 0, 0.5, 0.375]
    assert_frequencies(np.random.choice(4, N), [0.25] * 4)
    assert_frequencies(np.random.choice(np.arange(4) + 10, N, p=p) - 10, p)
    assert sorted(np.random.choice(9, 9, replace=False).tolist()) == list(range(9))
    pairs = [np.random.choice(4, 2, replace=False, p=p).asnumpy() @ [4, 1] for _ in range(500)]
    assert_frequencies(pairs, [(i != j) * p[i] * p[j] / (1 - p[i]) for i in range(4) for j in range(4)])


def test_shuffling_gives_every_order_of_the_rows_equally_often():
    orders, seen = list(itertools.permutations([(0, 1), (2, 3), (4, 5)])), []
    for _ in range(300):
        x = np.arange(6).reshape(3, 2)
        assert np.random.shuffle(x) is None
        seen.append(orders.index(tuple(map(tuple, x.tolist()))))
    assert_frequencies(seen, [1 / 6] * 6)


def test_multivariate_normal():
    mean, cov = onp.array([1.0, -2.0]), onp.array([[2.0, 1.2], [1.2, 3.0]])
    samples = np.random.multivariate_normal(mean, cov, N).asnumpy()
    for direction in onp.array([[1, 0], [0, 1], [1, -1]]):
        assert_follows(samples @ direction, stats.norm(mean @ direction, onp.sqrt(direction @ cov @ direction)))


def test_a_gamma_sample_moves_with_its_parameters_at_a_fixed_quantile():
    shapes = onp.repeat([0.3, 2.0, 500.0], 50)
    shape, scale = np.array(shapes), np.array(onp.full(150, 2.0))
    shape.attach_grad()
    scale.attach_grad()
    with mx.autograd.record():
        samples = np.random.gamma(shape, scale, dtype="float64")
    samples.backward()
    quantiles = stats.gamma.cdf(samples.asnumpy(), shapes, scale=2)
    above, below = (stats.gamma.ppf(quantiles, shapes + step, scale=2) for step in (1e-5, -1e-5))
    assert_close(shape.grad, (above - below) / 2e-5, 1e-5)
    assert_close(scale.grad, samples.asnumpy() / 2)


@pytest.mark.parametrize("sampler", [nd.sample_normal, nd.sample_gamma, np.random.uniform])
def test_samplers_that_mxnet_does_not_reparameterise_give_no_gradient(sampler):
    x = (np if sampler is np.random.uniform else nd).ones(3)
    x.attach_grad()
    with mx.autograd.record():
        y = sampler(x, x + 1) + x
    y.backward()
    assert x.grad.tolist() == [1, 1, 1]
