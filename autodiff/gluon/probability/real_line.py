"""Distributions over all real numbers. Each is a standard form, moved by `loc` and stretched by `scale`."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from autodiff import numpy as np
from autodiff import numpy_extension as npx
from autodiff.core.dtypes import Shape
from autodiff.gluon.probability.constraint import Constraint, Positive, Real
from autodiff.gluon.probability.distribution import Distribution, ExponentialFamily
from autodiff.gluon.probability.formulas import EULER, LOG_TWO_PI, above_zero, log_beta, where_defined

__all__ = ["Cauchy", "Gumbel", "Laplace", "Normal", "StudentT"]


class _LocationScale(Distribution):
    has_grad = True
    support = Real()
    arg_constraints: ClassVar[dict[str, Constraint]] = {"loc": Real(), "scale": Positive()}
    loc: Any
    scale: Any

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        self._set_parameters(loc=loc, scale=scale)
        super().__init__(0, validate_args)

    def _standardized(self, value: Any) -> Any:
        return (value - self.loc) / self.scale

    def _placed(self, standard: Any) -> Any:
        return self.loc + self.scale * standard

    def _mean(self) -> Any:
        return self.loc


class Normal(_LocationScale, ExponentialFamily):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    def _draw(self, leading: Shape) -> Any:
        return self._placed(self._noise(np.random.normal, leading))

    def _log_prob(self, value: Any) -> Any:
        return -(np.square(self._standardized(value)) + LOG_TWO_PI) / 2 - np.log(self.scale)

    def _cdf(self, value: Any) -> Any:
        return (1 + npx.erf(self._standardized(value) / math.sqrt(2))) / 2

    def _icdf(self, value: Any) -> Any:
        return self._placed(math.sqrt(2) * npx.erfinv(2 * value - 1))

    def _variance(self) -> Any:
        return np.square(self.scale)

    def _entropy(self) -> Any:
        return np.log(self.scale) + (1 + LOG_TWO_PI) / 2


class Laplace(_LocationScale):
    """The Laplace distribution, whose density falls as `exp(-|x - loc| / scale)`."""

    def _draw(self, leading: Shape) -> Any:
        return self._placed(self._noise(np.random.laplace, leading))

    def _log_prob(self, value: Any) -> Any:
        return -abs(self._standardized(value)) - np.log(2 * self.scale)

    def _cdf(self, value: Any) -> Any:
        standard = self._standardized(value)
        tail = np.exp(np.where(standard < 0, standard, -standard)) / 2  # abs would have no slope at the centre
        return np.where(standard < 0, tail, 1 - tail)

    def _icdf(self, value: Any) -> Any:
        depth = np.log(2 * np.where(value < 0.5, value, 1 - value))
        return self._placed(np.where(value < 0.5, depth, -depth))

    def _variance(self) -> Any:
        return 2 * np.square(self.scale)

    def _entropy(self) -> Any:
        return 1 + np.log(2 * self.scale)


class Cauchy(_LocationScale):
    """The Cauchy distribution with median `loc` and quartiles `scale` away. Its mean and variance are NaN."""

    def _draw(self, leading: Shape) -> Any:
        return self._placed(np.tan(math.pi * (self._noise(np.random.uniform, leading) - 0.5)))

    def _log_prob(self, value: Any) -> Any:
        return -2 * np.log(np.hypot(self._standardized(value), 1)) - np.log(math.pi * self.scale)

    def _cdf(self, value: Any) -> Any:
        return np.arctan2(self.scale, self.loc - value) / math.pi

    def _icdf(self, value: Any) -> Any:
        return self._placed(np.sin(math.pi * (value - 0.5)) / np.sin(math.pi * np.minimum(value, 1 - value)))

    def _mean(self) -> Any:
        return self._zeros() + math.nan

    _variance = _mean

    def _entropy(self) -> Any:
        return np.log(4 * math.pi * self.scale)


class Gumbel(_LocationScale):
    """The distribution of maxima, whose mode is `loc`."""

    def _draw(self, leading: Shape) -> Any:
        return self._placed(self._noise(np.random.gumbel, leading))

    def _log_prob(self, value: Any) -> Any:
        standard = self._standardized(value)
        return -standard - np.exp(-standard) - np.log(self.scale)

    def _cdf(self, value: Any) -> Any:
        return np.exp(-np.exp(-self._standardized(value)))

    def _icdf(self, value: Any) -> Any:
        return self._placed(-np.log(-np.log(value)))

    def _mean(self) -> Any:
        return self._placed(EULER)

    def _variance(self) -> Any:
        return np.square(math.pi * self.scale) / 6

    def _entropy(self) -> Any:
        return np.log(self.scale) + (1 + EULER)


class StudentT(_LocationScale):
    """Student's t distribution with `df` degrees of freedom."""

    arg_constraints: ClassVar[dict[str, Constraint]] = {"df": Positive(), "loc": Real(), "scale": Positive()}
    df: Any

    def __init__(self, df: Any, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        self._set_parameters(df=df, loc=loc, scale=scale)
        Distribution.__init__(self, 0, validate_args)

    def _draw(self, leading: Shape) -> Any:
        precision = above_zero(self._noise(np.random.chisquare, leading, self.df) / self.df)
        return self._placed(self._noise(np.random.normal, leading) / np.sqrt(precision))

    def _log_normalizer(self) -> Any:
        return np.log(self.scale) + np.log(self.df) / 2 + log_beta(self.df / 2, np.full_like(self.df, 0.5))

    def _log_prob(self, value: Any) -> Any:
        return -(self.df + 1) / 2 * np.log1p(np.square(self._standardized(value)) / self.df) - self._log_normalizer()

    def _mean(self) -> Any:
        return np.where(self.df > 1, self.loc, math.nan)

    def _variance(self) -> Any:
        standard = where_defined(self.df > 2, self.df, lambda df: df / (df - 2), 1)
        variance = np.where(self.df > 2, np.square(self.scale) * standard, math.inf)
        return np.where(self.df > 1, variance, math.nan)

    def _entropy(self) -> Any:
        half = (self.df + 1) / 2
        return half * (npx.digamma(half) - npx.digamma(self.df / 2)) + self._log_normalizer()
