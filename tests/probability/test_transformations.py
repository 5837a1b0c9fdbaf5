import math

import numpy as onp
import pytest
from autodiff.gluon.probability.distributions import constraint as C
from scipy import stats

from autodiff import gluon, np
from autodiff.gluon import probability as P
from tests.probability.families import exact
from tests.support import assert_close, compiled, refuses

X = onp.array([0.3, 1.7])
FALLING = P.ComposeTransform([P.ExpTransform(), P.AffineTransform(1, -2)])


@pytest.mark.parametrize(
    ("transform", "function"),
    [
        (P.ExpTransform(), onp.exp),
        (P.ExpTransform().inv, onp.log),
        (P.AffineTransform(1, exact([2, -3])), lambda x: 1 + x * [2, -3]),
        (P.PowerTransform(-1.5), lambda x: x**-1.5),
        (P.SigmoidTransform(), lambda x: 1 / (1 + onp.exp(-x))),
        (FALLING, lambda x: 1 - 2 * onp.exp(x)),
    ],
)
def test_bijections_agree_with_their_slopes(transform, function):
    image, slope = transform(X), (function(X + 1e-6) - function(X - 1e-6)) / 2e-6
    assert transform.bijective
    assert_close(image, function(X))
    assert_close(transform.inv(image), X)
    assert_close(transform.sign * np.exp(transform.log_det_jacobian(exact(X), image)), slope, 1e-7)


def test_transformed_distribution_of_a_falling_map():
    ours, lognormal = P.TransformedDistribution(P.Normal(exact(0), 1), FALLING), stats.lognorm(1, scale=2)
    assert_close(ours.log_prob(1 - X), lognormal.logpdf(X))
    assert_close(ours.cdf(1 - X), lognormal.sf(X))
    assert_close(ours.icdf(X / 2), 1 - lognormal.isf(X / 2))
    assert_close(np.median(ours.sample(4000)), -1.0, 0.05)


def test_coefficients_that_widen_the_batch_get_independent_samples():
    ours = P.TransformedDistribution(P.Normal(), P.AffineTransform(np.zeros(3), 2, event_dim=1))
    assert len(set(ours.sample().tolist())) == 3
    assert ours.sample_n(2).shape == ours.sample((2, 3)).shape == (2, 3)
    assert_close(ours.log_prob(np.ones((2, 3))), [3 * stats.norm(0, 2).logpdf(1)] * 2)


def test_transform_block_has_parameters():
    class Stretch(P.TransformBlock):
        def __init__(self):
            super().__init__()
            self.gain = gluon.Parameter("gain", shape=(1,), init="ones")

        def _forward_compute(self, x):
            return x * np.exp(self.gain.data())

        def _inverse_compute(self, y):
            return y / np.exp(self.gain.data())

        def log_det_jacobian(self, x, y):
            return self.gain.data()

    flow = Stretch()
    flow.initialize()
    log_prob = compiled(lambda x: P.TransformedDistribution(P.Normal(), flow).log_prob(x))
    assert_close(log_prob(np.array(X, dtype="float32")), stats.norm(0, math.e).logpdf(X))


TRIANGLE = [[1, 0], [2, 3]]
CONSTRAINTS = [
    (C.Real(), [-1, 2], [math.nan]),
    (C.Boolean(), [0, 1], [0.5]),
    (C.Interval(1, 3), [1, 3], [3.1]),
    (C.OpenInterval(1, 3), [2], [1]),
    (C.HalfOpenInterval(1, 3), [1], [3]),
    (C.IntegerInterval(1, 3), [1, 3], [1.5]),
    (C.IntegerOpenInterval(1, 3), [2], [3]),
    (C.IntegerHalfOpenInterval(1, 3), [1], [3]),
    (C.GreaterThanEq(np.array([1, 2])), [1, 2], [1, 1]),
    (C.LessThan(1), [0.5], [1]),
    (C.LessThanEq(1), [1], [1.5]),
    (C.IntegerLessThan(1), [0], [1]),
    (C.IntegerLessThanEq(1), [1], [0.5]),
    (C.Positive(), [0.1], [0]),
    (C.NonNegative(), [0], [-0.1]),
    (C.PositiveInteger(), [1], [0]),
    (C.NonNegativeInteger(), [0], [0.5]),
    (C.Simplex(), [0.25, 0.75], [1.5, -0.5]),
    (C.OneHot(), [0, 1], [1, 1]),
    (C.LowerTriangular(), TRIANGLE, [[1, 1], [0, 1]]),
    (C.LowerCholesky(), TRIANGLE, [[1, 0], [2, -3]]),
    (C.PositiveDefinite(), [[2, 1], [1, 2]], [[1, 2], [2, 1]]),
    (C.PositiveDefinite(), [[2, 1], [1, 2]], TRIANGLE),
    (C.Cat([C.Positive(), C.LessThan(0)], lengths=[2, 1]), [1, 2, -1], [1, -2, -1]),
    (C.Stack([C.Positive(), C.Boolean()], axis=1), [[1, 0], [2, 1]], TRIANGLE),
]


@pytest.mark.parametrize(("constraint", "inside", "outside"), CONSTRAINTS, ids=lambda x: type(x).__name__)
def test_constraints(constraint, inside, outside):
    assert_close(constraint.check(np.array(inside)), inside)
    with refuses(ValueError, "every value must be"):
        constraint.check(np.array(outside))


def test_maps_into_a_constraint():
    for constraint in C.Real(), C.GreaterThan(2), C.LessThanEq(2), C.UnitInterval(), C.HalfOpenInterval(1, 3):
        transform = P.biject_to(constraint)
        assert_close(transform.inv(constraint.check(transform(X - 1))), X - 1)
    assert_close(P.transform_to(C.Simplex())(X), onp.exp(X) / onp.exp(X).sum())
    assert C.is_dependent(P.Uniform.support)
    with refuses(NotImplementedError, "no transformation into Boolean"):
        P.biject_to(C.Boolean())
