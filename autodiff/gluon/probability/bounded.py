"""Continuous distributions over an interval or a simplex."""

from __future__ import annotations

from typing import Any, ClassVar

from autodiff import numpy as np
from autodiff import numpy_extension as npx
from autodiff.core.dtypes import Shape
from autodiff.gluon.probability.constraint import (
    Constraint,
    GreaterThan,
    Interval,
    Positive,
    Simplex,
    UnitInterval,
    dependent,
    dependent_property,
)
from autodiff.gluon.probability.distribution import Distribution, ExponentialFamily
from autodiff.gluon.probability.formulas import inside_unit_interval, log_beta, xlog1py, xlogy

__all__ = ["Beta", "Dirichlet", "Uniform"]


class Uniform(Distribution):
    """The uniform distribution from `low` to `high`."""

    has_grad = True
    arg_constraints: ClassVar[dict[str, Constraint]] = {"low": dependent, "high": dependent}
    low: Any
    high: Any

    def __init__(self, low: Any = 0.0, high: Any = 1.0, validate_args: bool | None = None) -> None:
        self._set_parameters(low=low, high=high)
        super().__init__(0, validate_args)
        if self._validate_args:
            self.high = self._checked("high", GreaterThan(self.low), self.high)

    @dependent_property
    def support(self) -> Constraint:
        """The numbers from `low` to `high`."""
        return Interval(self.low, self.high)

    def _draw(self, leading: Shape) -> Any:
        return np.minimum(self._icdf(self._noise(np.random.uniform, leading)), self.high)

    def _log_prob(self, value: Any) -> Any:
        return 0 * value - self._entropy()  # the product keeps a NaN

    def _cdf(self, value: Any) -> Any:
        return np.minimum((value - self.low) / (self.high - self.low), 1)

    def _icdf(self, value: Any) -> Any:
        return self.low + (self.high - self.low) * value

    def _mean(self) -> Any:
        return (self.low + self.high) / 2

    def _variance(self) -> Any:
        return np.square(self.high - self.low) / 12

    def _entropy(self) -> Any:
        return np.log(self.high - self.low)


class Beta(ExponentialFamily):
    """The beta distribution with mean `alpha / (alpha + beta)`."""

    has_grad = True
    support = UnitInterval()
    arg_constraints: ClassVar[dict[str, Constraint]] = {"alpha": Positive(), "beta": Positive()}
    alpha: Any
    beta: Any

    def __init__(self, alpha: Any, beta: Any, validate_args: bool | None = None) -> None:
        self._set_parameters(alpha=alpha, beta=beta)
        super().__init__(0, validate_args)

    def _draw(self, leading: Shape) -> Any:
        return inside_unit_interval(self._noise(np.random.beta, leading, self.alpha, self.beta))

    def _log_prob(self, value: Any) -> Any:
        return xlogy(self.alpha - 1, value) + xlog1py(self.beta - 1, -value) - log_beta(self.alpha, self.beta)

    def _mean(self) -> Any:
        return self.alpha / (self.alpha + self.beta)

    def _variance(self) -> Any:
        total = self.alpha + self.beta
        return self.alpha * self.beta / (np.square(total) * (total + 1))

    def _cross_entropy(self, other: Beta) -> Any:
        of_total = npx.digamma(self.alpha + self.beta)
        mean_log = npx.digamma(self.alpha) - of_total
        mean_log_of_rest = npx.digamma(self.beta) - of_total
        return log_beta(other.alpha, other.beta) - (other.alpha - 1) * mean_log - (other.beta - 1) * mean_log_of_rest

    def _entropy(self) -> Any:
        return self._cross_entropy(self)


class Dirichlet(ExponentialFamily):
    """The distribution of proportions whose means are in the ratios of `alpha`, along its last axis."""

    has_grad = True
    support = Simplex()
    arg_constraints: ClassVar[dict[str, Constraint]] = {"alpha": Positive()}
    _event_axes: ClassVar[dict[str, int]] = {"alpha": 1}
    alpha: Any

    def __init__(self, alpha: Any, validate_args: bool | None = None) -> None:
        self._set_parameters(alpha=alpha)
        super().__init__(1, validate_args)

    def _draw(self, leading: Shape) -> Any:
        # The logarithms of gamma samples, which for a small alpha would themselves underflow to 0 / 0.
        boosted = np.log(self._noise(np.random.gamma, leading, self.alpha + 1))
        logarithms = boosted - self._noise(np.random.exponential, leading, 1) / self.alpha
        return inside_unit_interval(npx.softmax(logarithms, axis=-1))

    def _log_normalizer(self) -> Any:
        return npx.gammaln(self.alpha).sum(axis=-1) - npx.gammaln(self.alpha.sum(axis=-1))

    def _log_prob(self, value: Any) -> Any:
        return xlogy(self.alpha - 1, value).sum(axis=-1) - self._log_normalizer()

    def _total(self) -> Any:
        return self.alpha.sum(axis=-1, keepdims=True)

    def _mean(self) -> Any:
        return self.alpha / self._total()

    def _variance(self) -> Any:
        mean = self._mean()
        return mean * (1 - mean) / (self._total() + 1)

    def _cross_entropy(self, other: Dirichlet) -> Any:
        mean_logs = npx.digamma(self.alpha) - npx.digamma(self._total())
        return other._log_normalizer() - ((other.alpha - 1) * mean_logs).sum(axis=-1)

    def _entropy(self) -> Any:
        return self._cross_entropy(self)
