"""Distributions of counts. All but Poisson's count trials, whose chance is given as `prob` or as `logit`."""

from __future__ import annotations

from typing import Any, ClassVar

from autodiff import ndarray as nd
from autodiff import numpy as np
from autodiff import numpy_extension as npx
from autodiff.core.dtypes import Shape
from autodiff.gluon.probability.constraint import (
    Boolean,
    Constraint,
    IntegerInterval,
    NonNegative,
    NonNegativeInteger,
    OpenInterval,
    Positive,
    Real,
    UnitInterval,
    dependent_property,
)
from autodiff.gluon.probability.distribution import Distribution, ExponentialFamily, derived, one_of
from autodiff.gluon.probability.formulas import (
    inside_unit_interval,
    log_factorial,
    log_sigmoid,
    times_log,
    xlog1py,
    xlogy,
)
from autodiff.gluon.probability.utils import logit2prob, prob2logit

__all__ = ["Bernoulli", "Binomial", "Geometric", "NegativeBinomial", "Poisson", "RelaxedBernoulli"]

_CHANCE: dict[str, Constraint] = {"prob": UnitInterval(), "logit": Real()}


def _poisson_counts(rate: Any) -> Any:
    return npx.tensor_poisson(npx.stop_gradient(rate), dtype=rate.dtype)


class Poisson(ExponentialFamily):
    """The number of events that come independently, `rate` of them on average."""

    support = NonNegativeInteger()
    arg_constraints: ClassVar[dict[str, Constraint]] = {"rate": NonNegative()}
    rate: Any
    _has_factorials = True

    def __init__(self, rate: Any = 1.0, validate_args: bool | None = None) -> None:
        self._set_parameters(rate=rate)
        super().__init__(0, validate_args)

    def _draw(self, leading: Shape) -> Any:
        return _poisson_counts(self._zeros(leading) + self.rate)

    def _log_prob(self, value: Any) -> Any:
        return xlogy(value, self.rate) - self.rate - log_factorial(value)

    def _mean(self) -> Any:
        return self.rate

    _variance = _mean


class _Trials(Distribution):
    """Its formulas start from whichever of `prob` and `logit` was given, since converting loses the tails."""

    arg_constraints: ClassVar[dict[str, Constraint]] = _CHANCE
    prob = derived(lambda self: logit2prob(self.logit))
    logit = derived(lambda self: prob2logit(self.prob))

    def __init__(self, prob: Any = None, logit: Any = None, validate_args: bool | None = None) -> None:
        self._set_up(prob, logit, validate_args)

    def _set_up(self, prob: Any, logit: Any, validate_args: bool | None, **others: Any) -> None:
        self._set_parameters(**others, **one_of(self, prob=prob, logit=logit))
        super().__init__(0, validate_args)

    def _failure(self) -> Any:
        return npx.sigmoid(-self.logit) if "logit" in vars(self) else 1 - self.prob

    def _log_chance(self, successes: Any, failures: Any) -> Any:
        """The log-probability of one sequence with so many successes and failures."""
        if "logit" in vars(self):
            return times_log(successes, log_sigmoid(self.logit)) + times_log(failures, log_sigmoid(-self.logit))
        return xlogy(successes, self.prob) + xlog1py(failures, -self.prob)

    def _cross_entropy_of_trial(self, other: _Trials) -> Any:
        return -other._log_chance(self.prob, self._failure())


class Bernoulli(_Trials, ExponentialFamily):
    """1 with probability `prob`, or `sigmoid(logit)`, and else 0. `log_prob` also takes values between them."""

    has_enumerate_support = True
    support = Boolean()

    def _draw(self, leading: Shape) -> Any:
        prob = npx.stop_gradient(self._zeros(leading) + self.prob)
        return npx.random.bernoulli(prob, dtype=prob.dtype)

    def _log_prob(self, value: Any) -> Any:
        return self._log_chance(value, 1 - value)

    def _mean(self) -> Any:
        return self.prob

    def _variance(self) -> Any:
        return self.prob * self._failure()

    def _entropy(self) -> Any:
        return self._cross_entropy_of_trial(self)

    def enumerate_support(self) -> Any:
        """Zeros and ones, on a new first axis."""
        return np.stack([self._zeros(), self._zeros() + 1])


class Binomial(_Trials):
    """The number of successes in `n` trials."""

    arg_constraints: ClassVar[dict[str, Constraint]] = {"n": NonNegativeInteger(), **_CHANCE}
    n: Any
    _has_factorials = True

    def __init__(self, n: Any = 1, prob: Any = None, logit: Any = None, validate_args: bool | None = None) -> None:
        self._set_up(prob, logit, validate_args, n=n)

    @dependent_property
    def support(self) -> Constraint:
        """The whole numbers up to `n`."""
        return IntegerInterval(0, self.n)

    def _draw(self, leading: Shape) -> Any:
        zeros = self._zeros(leading)
        n, prob = (npx.stop_gradient(zeros + x).reshape(-1).as_nd_ndarray() for x in (self.n, self.prob))
        return npx.reshape_like(nd.sample_binomial(n, prob, dtype=zeros.dtype).as_np_ndarray(), zeros)

    def _log_prob(self, value: Any) -> Any:
        failures = self.n - value
        orders = log_factorial(self.n) - log_factorial(value) - log_factorial(failures)
        return orders + self._log_chance(value, failures)

    def _mean(self) -> Any:
        return self.n * self.prob

    def _variance(self) -> Any:
        return self._mean() * self._failure()


class Geometric(_Trials):
    """The number of failures before the first success."""

    support = NonNegativeInteger()

    def _draw(self, leading: Shape) -> Any:
        zeros = self._zeros()
        rate = -self._log_chance(zeros, zeros + 1)
        return npx.stop_gradient(np.floor(self._noise(np.random.exponential, leading, 1) / abs(rate)))

    def _log_prob(self, value: Any) -> Any:
        return self._log_chance(np.ones_like(value), value)

    def _mean(self) -> Any:
        return self._failure() / self.prob

    def _variance(self) -> Any:
        return self._mean() / self.prob

    def _entropy(self) -> Any:
        return self._cross_entropy_of_trial(self) / self.prob


class NegativeBinomial(_Trials):
    """The number of successes before `n` failures, where `n` need not be whole."""

    support = NonNegativeInteger()
    arg_constraints: ClassVar[dict[str, Constraint]] = {"n": Positive(), **_CHANCE}
    n: Any
    _has_factorials = True

    def __init__(self, n: Any, prob: Any = None, logit: Any = None, validate_args: bool | None = None) -> None:
        self._set_up(prob, logit, validate_args, n=n)

    def _draw(self, leading: Shape) -> Any:
        return _poisson_counts(self._noise(np.random.gamma, leading, self.n, self.prob / self._failure()))

    def _log_prob(self, value: Any) -> Any:
        orders = npx.gammaln(value + self.n) - npx.gammaln(self.n) - log_factorial(value)
        return orders + self._log_chance(value, self.n)

    def _mean(self) -> Any:
        return self.n * self.prob / self._failure()

    def _variance(self) -> Any:
        return self._mean() / self._failure()


class RelaxedBernoulli(_Trials):
    """A Bernoulli sample softened into `(0, 1)`, so that it has a gradient. It hardens as the temperature `T` falls."""

    has_grad = True
    support = OpenInterval(0, 1)
    arg_constraints: ClassVar[dict[str, Constraint]] = {"T": Positive(), **_CHANCE}
    T: Any

    def __init__(self, T: Any, prob: Any = None, logit: Any = None, validate_args: bool | None = None) -> None:
        self._set_up(prob, logit, validate_args, T=T)

    def _draw(self, leading: Shape) -> Any:
        return inside_unit_interval(npx.sigmoid((self.logit + self._noise(np.random.logistic, leading)) / self.T))

    def _log_prob(self, value: Any) -> Any:
        log_value, log_rest = np.log(value), np.log1p(-value)
        noise = self.T * (log_value - log_rest) - self.logit
        return np.log(self.T) + log_sigmoid(noise) + log_sigmoid(-noise) - log_value - log_rest
