"""Continuous distributions over positive numbers."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from autodiff import numpy as np
from autodiff import numpy_extension as npx
from autodiff.core.dtypes import Shape
from autodiff.gluon.probability.constraint import Constraint, GreaterThanEq, NonNegative, Positive, dependent_property
from autodiff.gluon.probability.distribution import Distribution, ExponentialFamily, derived
from autodiff.gluon.probability.formulas import EULER, above_zero, log_beta, where_defined, xlogy
from autodiff.gluon.probability.real_line import Cauchy, Normal

__all__ = ["Chi2", "Exponential", "FisherSnedecor", "Gamma", "HalfCauchy", "HalfNormal", "Pareto", "Weibull"]


class _Scaled(Distribution):
    has_grad = True
    support: Any = NonNegative()
    arg_constraints: ClassVar[dict[str, Constraint]] = {"scale": Positive()}
    scale: Any

    def __init__(self, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        self._set_parameters(scale=scale)
        super().__init__(0, validate_args)

    def _standard_exponential(self, leading: Shape) -> Any:
        return self._noise(np.random.exponential, leading, 1)


class Exponential(_Scaled, ExponentialFamily):
    """The exponential distribution with mean `scale`."""

    @property
    def rate(self) -> Any:
        """`1 / scale`."""
        return 1 / self.scale

    def _draw(self, leading: Shape) -> Any:
        return self.scale * self._standard_exponential(leading)

    def _log_prob(self, value: Any) -> Any:
        return -value / self.scale - np.log(self.scale)

    def _cdf(self, value: Any) -> Any:
        return -np.expm1(-value / self.scale)

    def _icdf(self, value: Any) -> Any:
        return -self.scale * np.log1p(-value)

    def _mean(self) -> Any:
        return self.scale

    def _variance(self) -> Any:
        return np.square(self.scale)

    def _entropy(self) -> Any:
        return 1 + np.log(self.scale)


class _Folded(_Scaled):
    """The size of a sample from `_whole`, centred on 0."""

    _whole: ClassVar[type[Normal | Cauchy]]
    loc = 0

    def _draw(self, leading: Shape) -> Any:
        return abs(self._whole(0, self.scale, False)._draw(leading))

    def _log_prob(self, value: Any) -> Any:
        return self._whole(0, self.scale, False)._log_prob(value) + math.log(2)

    def _entropy(self) -> Any:
        return self._whole(0, self.scale, False)._entropy() - math.log(2)


class HalfNormal(_Folded):
    """The size of a normal sample with mean 0 and standard deviation `scale`."""

    _whole = Normal

    def _cdf(self, value: Any) -> Any:
        return npx.erf(value / (self.scale * math.sqrt(2)))

    def _icdf(self, value: Any) -> Any:
        return self.scale * math.sqrt(2) * npx.erfinv(value)

    def _mean(self) -> Any:
        return self.scale * math.sqrt(2 / math.pi)

    def _variance(self) -> Any:
        return np.square(self.scale) * (1 - 2 / math.pi)


class HalfCauchy(_Folded):
    """The size of a Cauchy sample with median 0. Its mean and variance are infinite."""

    _whole = Cauchy

    def _cdf(self, value: Any) -> Any:
        return np.arctan(value / self.scale) * (2 / math.pi)

    def _icdf(self, value: Any) -> Any:
        return self.scale * np.sin(value * (math.pi / 2)) / np.sin((1 - value) * (math.pi / 2))

    def _mean(self) -> Any:
        return self._zeros() + math.inf

    _variance = _mean


class Gamma(_Scaled, ExponentialFamily):
    """The gamma distribution with mean `shape * scale`."""

    arg_constraints: ClassVar[dict[str, Constraint]] = {"shape": Positive(), "scale": Positive()}
    shape: Any

    def __init__(self, shape: Any, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        self._set_parameters(shape=shape, scale=scale)
        Distribution.__init__(self, 0, validate_args)

    def _draw(self, leading: Shape) -> Any:
        return above_zero(self.scale * self._noise(np.random.gamma, leading, self.shape))

    def _log_prob(self, value: Any) -> Any:
        standard = value / self.scale
        return xlogy(self.shape - 1, standard) - standard - npx.gammaln(self.shape) - np.log(self.scale)

    def _mean(self) -> Any:
        return self.shape * self.scale

    def _variance(self) -> Any:
        return self.shape * np.square(self.scale)

    def _entropy(self) -> Any:
        shape = self.shape
        return shape + np.log(self.scale) + npx.gammaln(shape) + (1 - shape) * npx.digamma(shape)


class Chi2(Gamma):
    """The chi-square distribution with `df` degrees of freedom."""

    arg_constraints: ClassVar[dict[str, Constraint]] = {"df": Positive()}
    df: Any
    shape = derived(lambda self: self.df / 2)
    scale = derived(lambda self: np.full_like(self.df, 2))

    def __init__(self, df: Any, validate_args: bool | None = None) -> None:
        self._set_parameters(df=df)
        Distribution.__init__(self, 0, validate_args)


class Weibull(_Scaled):
    """The Weibull distribution: `scale` times an exponential sample to the power `1 / concentration`."""

    arg_constraints: ClassVar[dict[str, Constraint]] = {"concentration": Positive(), "scale": Positive()}
    concentration: Any

    def __init__(self, concentration: Any, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        self._set_parameters(concentration=concentration, scale=scale)
        Distribution.__init__(self, 0, validate_args)

    def _draw(self, leading: Shape) -> Any:
        return above_zero(self.scale * self._standard_exponential(leading) ** (1 / self.concentration))

    def _log_prob(self, value: Any) -> Any:
        standard, power = value / self.scale, self.concentration
        return np.log(power / self.scale) + xlogy(power - 1, standard) - standard**power

    def _cdf(self, value: Any) -> Any:
        return -np.expm1(-((value / self.scale) ** self.concentration))

    def _icdf(self, value: Any) -> Any:
        return self.scale * (-np.log1p(-value)) ** (1 / self.concentration)

    def _mean(self) -> Any:
        return self.scale * npx.gamma(1 + 1 / self.concentration)

    def _variance(self) -> Any:
        return np.square(self.scale) * npx.gamma(1 + 2 / self.concentration) - np.square(self._mean())

    def _entropy(self) -> Any:
        return EULER * (1 - 1 / self.concentration) + np.log(self.scale / self.concentration) + 1


class Pareto(_Scaled):
    """The Pareto distribution, which starts at `scale` and whose tail falls as `x ** -alpha`."""

    arg_constraints: ClassVar[dict[str, Constraint]] = {"alpha": Positive(), "scale": Positive()}
    alpha: Any

    def __init__(self, alpha: Any, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        self._set_parameters(alpha=alpha, scale=scale)
        Distribution.__init__(self, 0, validate_args)

    @dependent_property
    def support(self) -> Constraint:
        """The numbers from `scale` up."""
        return GreaterThanEq(self.scale)

    def _draw(self, leading: Shape) -> Any:
        return self.scale * np.exp(self._standard_exponential(leading) / self.alpha)

    def _log_prob(self, value: Any) -> Any:
        return np.log(self.alpha / value) + self.alpha * np.log(self.scale / value)

    def _cdf(self, value: Any) -> Any:
        return -np.expm1(self.alpha * np.log(self.scale / value))

    def _icdf(self, value: Any) -> Any:
        return self.scale * np.exp(-np.log1p(-value) / self.alpha)

    def _mean(self) -> Any:
        return where_defined(self.alpha > 1, self.alpha, lambda alpha: self.scale * alpha / (alpha - 1), math.inf)

    def _variance(self) -> Any:
        def finite(alpha: Any) -> Any:
            return np.square(self.scale / (alpha - 1)) * alpha / (alpha - 2)

        return where_defined(self.alpha > 2, self.alpha, finite, math.inf)

    def _entropy(self) -> Any:
        return np.log(self.scale / self.alpha) + 1 / self.alpha + 1


class FisherSnedecor(Distribution):
    """The F distribution: the ratio of two chi-square samples, each divided by its degrees of freedom."""

    has_grad = True
    support = NonNegative()
    arg_constraints: ClassVar[dict[str, Constraint]] = {"df1": Positive(), "df2": Positive()}
    df1: Any
    df2: Any

    def __init__(self, df1: Any, df2: Any, validate_args: bool | None = None) -> None:
        self._set_parameters(df1=df1, df2=df2)
        super().__init__(0, validate_args)

    def _draw(self, leading: Shape) -> Any:
        return above_zero(self._noise(np.random.f, leading, self.df1, self.df2))

    def _log_prob(self, value: Any) -> Any:
        a, b, ratio = self.df1 / 2, self.df2 / 2, self.df1 / self.df2
        return a * np.log(ratio) + xlogy(a - 1, value) - (a + b) * np.log1p(ratio * value) - log_beta(a, b)

    def _mean(self) -> Any:
        return where_defined(self.df2 > 2, self.df2, lambda df2: df2 / (df2 - 2), math.inf)

    def _variance(self) -> Any:
        def finite(df2: Any) -> Any:
            return 2 * np.square(df2 / (df2 - 2)) * (self.df1 + df2 - 2) / (self.df1 * (df2 - 4))

        return where_defined(self.df2 > 4, self.df2, finite, math.inf)

    def _entropy(self) -> Any:
        a, b = self.df1 / 2, self.df2 / 2
        slopes = (1 - a) * npx.digamma(a) - (1 + b) * npx.digamma(b) + (a + b) * npx.digamma(a + b)
        return np.log(b / a) + log_beta(a, b) + slopes
