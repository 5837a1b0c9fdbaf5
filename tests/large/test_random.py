"""Every family of random samplers: the samples past the edge follow the distribution, and repeat no earlier ones."""

import numpy as onp
import pytest
from scipy import stats

from autodiff import nd, np, npx
from tests.large.patterns import view

TAIL = 20_000

CHANCES = [0.2, 0.5, 0.3]


def sampler(name, draw, law, scratch=0):
    """`draw(n)` should follow `law`, and may hold `scratch` float32 arrays of its size meanwhile."""
    return pytest.param(draw, law, scratch, id=name)


COMPILED = [
    sampler("uniform", lambda n: np.random.uniform(1, 3, n), stats.uniform(1, 2)),
    sampler("normal", lambda n: np.random.normal(1, 2, n), stats.norm(1, 2)),
    sampler("exponential", lambda n: nd.random.exponential(2, n), stats.expon(0, 2)),
    sampler("lognormal", lambda n: np.random.lognormal(0, 0.5, n), stats.lognorm(0.5)),
    sampler("logistic", lambda n: np.random.logistic(1, 2, n), stats.logistic(1, 2)),
    sampler("gumbel", lambda n: np.random.gumbel(1, 2, n), stats.gumbel_r(1, 2)),
    sampler("laplace", lambda n: np.random.laplace(1, 2, n), stats.laplace(1, 2)),
    sampler("rayleigh", lambda n: np.random.rayleigh(2, n), stats.rayleigh(0, 2)),
    sampler("weibull", lambda n: np.random.weibull(2, n), stats.weibull_min(2)),
    sampler("pareto", lambda n: np.random.pareto(3, n), stats.lomax(3)),
    sampler("power", lambda n: np.random.power(3, n), stats.powerlaw(3)),
    sampler("randint", lambda n: np.random.randint(0, 16, 2 * n, "uint8"), stats.randint(0, 16)),
    sampler("bernoulli", lambda n: npx.random.bernoulli(0.3, size=2 * n, dtype="uint8"), stats.bernoulli(0.3)),
]
# These draw in NumPy. Their parameters are the ones it is quickest for.
ON_THE_HOST = [
    sampler("gamma", lambda n: nd.random.gamma(1, 2, n, "float16"), stats.gamma(1, 0, 2), scratch=1),
    sampler("poisson", lambda n: nd.random.poisson(0.02, n), stats.poisson(0.02)),
    sampler("binomial", lambda n: nd.random.binomial(1, 0.02, n), stats.binom(1, 0.02)),
    sampler("negative_binomial", lambda n: nd.random.negative_binomial(1, 0.98, n), stats.nbinom(1, 0.98)),
    sampler(
        "categorical",
        lambda n: nd.random.multinomial(nd.array(CHANCES), n, dtype="uint8"),
        stats.rv_discrete(values=(range(3), CHANCES)),
    ),
]
TOO_LARGE = [
    sampler("beta", lambda n: np.random.beta(2, 3, n), stats.beta(2, 3), scratch=2),
    sampler(
        "generalized_negative_binomial",
        lambda n: nd.random.generalized_negative_binomial(0.25, 1, n),
        stats.nbinom(1, 0.8),
        scratch=2,
    ),
]
# These only rescale what gamma and beta draw, which takes minutes at full size.
RESCALED = [
    sampler("chisquare", lambda n: np.random.chisquare(2, n, "float16"), stats.chi2(2), scratch=1),
    sampler("f", lambda n: np.random.f(4, 6, n), stats.f(4, 6), scratch=2),
]


def check(call, edge, draw, law, scratch):
    size = edge + TAIL
    samples = view(call(lambda _: draw(size), np.ones(1), spare=4 * size * scratch))
    assert samples.shape in ((size,), (2 * size,))
    tail = samples[-TAIL:].astype("float64")
    points = law.ppf(onp.linspace(0.005, 0.995, 34))
    onp.testing.assert_allclose((tail[:, None] <= points).mean(0), law.cdf(points), atol=0.015)
    assert tail.any()
    for wrapped in (edge, 2 * edge):
        assert wrapped > samples.size or (samples[wrapped : wrapped + TAIL] != samples[:TAIL]).any()


@pytest.mark.parametrize(("draw", "law", "scratch"), COMPILED + ON_THE_HOST)
def test_samples_past_the_edge(call, edge, draw, law, scratch):
    check(call, edge, draw, law, scratch)


@pytest.mark.parametrize(("draw", "law", "scratch"), TOO_LARGE)
def test_samplers_that_would_need_24_gib_stop_at_half_the_size(call, edge, draw, law, scratch):
    check(call, max(edge // 2, 2**24), draw, law, scratch)


@pytest.mark.parametrize(("draw", "law", "scratch"), RESCALED)
def test_rescaled_samplers_add_no_copy(call, draw, law, scratch):
    check(call, 2**24, draw, law, scratch)
