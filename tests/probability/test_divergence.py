import math

import numpy as onp
import pytest
from scipy import special, stats

from autodiff import np
from autodiff.gluon import probability as P
from tests.probability.families import CONTINUOUS, exact, pair
from tests.support import assert_close, refuses

ALIKE = ["Normal", "Laplace", "Cauchy", "Gumbel", "Exponential", "HalfNormal", "Gamma", "Chi2", "Pareto", "Beta"]
ALIKE += ["Poisson", "Bernoulli", "Bernoulli by logit", "Geometric"]
UNLIKE = [("Uniform", "Normal"), ("Uniform", "Gumbel"), ("Chi2", "Gamma")]
UNLIKE += [("Exponential", name) for name in ("Normal", "Gumbel", "Gamma")]


def integrated(p, q, is_continuous):
    if not is_continuous:
        counts = onp.arange(120)[:, None]
        return special.rel_entr(p.pmf(counts), q.pmf(counts)).sum(axis=0)
    edges = special.expit(onp.linspace(-22, 22, 4001))[:, None]  # quantiles, dense in the tails
    points = p.ppf((edges[1:] + edges[:-1]) / 2)
    return ((p.logpdf(points) - q.logpdf(points)) * onp.diff(edges, axis=0)).sum(axis=0)


@pytest.mark.parametrize(("first", "second"), [*zip(ALIKE, ALIKE, strict=True), *UNLIKE])
def test_formula_is_the_integral(first, second):
    (p, p_twin), (q, q_twin) = pair(first), pair(second, lambda values: 0.8 * values)
    assert_close(P.kl_divergence(p, q), integrated(p_twin, q_twin, first in CONTINUOUS), 1e-3)


def test_divergence_is_infinite_where_the_second_support_is_smaller():
    assert_close(P.kl_divergence(P.Uniform(0, [1, 3]), P.Uniform(0, 2)), [math.log(2), math.inf])
    assert P.kl_divergence(P.Pareto(2, 1), P.Pareto(2, 3)).item() == math.inf
    expected = integrated(stats.binom(4, 0.3), stats.binom(4, 0.6), False)[0]
    assert_close(P.kl_divergence(P.Binomial([4, 5], 0.3), P.Binomial(4, 0.6)), [expected, math.inf])
    with refuses(ValueError, "fewer trials"):
        P.kl_divergence(P.Binomial(3, 0.3), P.Binomial(4, 0.6))


def test_divergences_of_vectors():
    a, b = onp.array([0.2, 0.8, 0.0]), onp.array([0.5, 0.25, 0.25])
    for kind in P.Categorical, P.OneHotCategorical:
        assert_close(P.kl_divergence(kind(3, a), kind(3, logit=onp.log(b))), stats.entropy(a, b))
    expected = integrated(stats.beta(2, 3), stats.beta(0.7, 1.5), True)[0]
    assert_close(P.kl_divergence(P.Dirichlet([2, 3]), P.Dirichlet([0.7, 1.5])), expected, 1e-3)
    expected = integrated(stats.norm(a, b), stats.norm(0, 2), True).sum()
    assert_close(P.kl_divergence(*[P.Independent(P.Normal(*x), 1) for x in ((a, b), (0 * a, 2))]), expected, 1e-3)
    turn = stats.ortho_group.rvs(3, random_state=0)  # which leaves the divergence as it is
    turned = P.MultivariateNormal(turn @ a, turn @ onp.diag(b**2) @ turn.T)
    assert_close(P.kl_divergence(turned, P.MultivariateNormal(onp.zeros((2, 3)), 4 * onp.eye(3))), [expected] * 2, 1e-3)
    with refuses(ValueError, "the events differ"):
        P.kl_divergence(P.Categorical(1, [1]), P.Categorical(3, a))


def test_estimate_and_registered_formulas():
    class Shifted(P.Normal):
        pass

    expected = integrated(stats.laplace(0, 1), stats.norm([0, 1], 2), True)
    assert_close(P.empirical_kl(P.Laplace(), P.Normal(exact([0, 1]), 2), 8000), expected, 0.06)
    with refuses(NotImplementedError, "no formula for Laplace and Shifted"):
        P.kl_divergence(P.Laplace(), Shifted())
    P.register_kl(P.Laplace, Shifted)(lambda p, q: p.loc - q.loc)
    assert P.kl_divergence(P.Laplace(np.array([3])), Shifted(1)).tolist() == [2]
