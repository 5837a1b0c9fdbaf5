"""Distributions over `num_events` outcomes, whose weights lie along the last axis of `prob` or of `logit`."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from autodiff import numpy as np
from autodiff import numpy_extension as npx
from autodiff.core.dtypes import Shape
from autodiff.core.errors import ShapeError
from autodiff.gluon.probability.constraint import (
    Constraint,
    IntegerInterval,
    NonNegativeInteger,
    OneHot,
    Positive,
    Real,
    Simplex,
    dependent_property,
)
from autodiff.gluon.probability.distribution import Distribution, derived, one_of
from autodiff.gluon.probability.formulas import inside_unit_interval, log_factorial, log_sum_exp, times_log, xlogy

__all__ = ["Categorical", "Multinomial", "OneHotCategorical", "RelaxedOneHotCategorical"]

_WEIGHTS: dict[str, Constraint] = {"prob": Simplex(), "logit": Real()}


class _Outcomes(Distribution):
    arg_constraints: ClassVar[dict[str, Constraint]] = _WEIGHTS
    _event_axes: ClassVar[dict[str, int]] = {"prob": 1, "logit": 1}
    _sample_axes = 1
    prob = derived(lambda self: npx.softmax(self.logit, axis=-1))
    logit = derived(lambda self: np.log(self.prob))

    def __init__(self, num_events: int, prob: Any = None, logit: Any = None, validate_args: bool | None = None) -> None:
        self._set_up(num_events, prob, logit, validate_args)

    def _set_up(self, num_events: int, prob: Any, logit: Any, validate_args: bool | None, **others: Any) -> None:
        weights = one_of(self, prob=prob, logit=logit)
        self._set_parameters(**weights, **others)
        (name,) = weights
        if num_events < 1 or vars(self)[name].shape[-1] != num_events:
            raise ShapeError(
                f"{type(self).__name__}: {name} has shape {vars(self)[name].shape}, and num_events is {num_events}. "
                "Give a weight for each event, of at least one, on the last axis."
            )
        self.num_events = num_events
        super().__init__(self._sample_axes, validate_args)

    def _shares(self) -> Any:
        """The probabilities, which sum to 1 even if `prob` does not."""
        return self.prob if "logit" in vars(self) else self.prob / self.prob.sum(axis=-1, keepdims=True)

    def _log_chance(self, counts: Any) -> Any:
        """The log-probability of one sequence in which the outcomes come up so many times."""
        if "logit" in vars(self):
            return times_log(counts, npx.log_softmax(self.logit, axis=-1)).sum(axis=-1)
        return xlogy(counts, self._shares()).sum(axis=-1)

    def _cross_entropy(self, other: _Outcomes) -> Any:
        return -other._log_chance(self._shares())

    def _indexes(self, leading: Shape) -> Any:
        drawn = npx.random.categorical(npx.stop_gradient(self.prob), shape=leading, dtype="int64")
        return np.moveaxis(drawn, tuple(range(-len(leading), 0)), tuple(range(len(leading)))) if leading else drawn

    def _every_index(self) -> Any:
        batch = self.batch_shape
        indexes = np.arange(self.num_events, dtype=self.prob.dtype, ctx=self.prob.device)
        return np.broadcast_to(indexes.reshape(-1, *[1] * len(batch)), (self.num_events, *batch))


class Categorical(_Outcomes):
    """The index of one outcome. Samples are int64."""

    has_enumerate_support = True
    _sample_axes = 0

    @dependent_property
    def support(self) -> Constraint:
        """The whole numbers below `num_events`."""
        return IntegerInterval(0, self.num_events - 1)

    def _draw(self, leading: Shape) -> Any:
        return self._indexes(leading)

    def _meeting(self, value: Any) -> tuple[Any, Any]:
        # An index must not be rounded to the dtype of the weights.
        return self, np.array(value, "float64", ctx=getattr(value, "device", self.prob.device)).detach()

    def _log_prob(self, value: Any) -> Any:
        if "logit" in vars(self):
            found = self._picked(npx.log_softmax(self.logit, axis=-1), value)
        else:
            found = np.log(self._picked(self._shares(), value))
        return np.where(value == np.floor(value), found, -math.inf)

    def _picked(self, table: Any, index: Any) -> Any:
        """An entry of each line. Many samples share a line, so the table is not broadcast."""
        starts = np.arange(0, table.size, self.num_events, dtype="int64", ctx=table.device)
        return np.take(table.reshape(-1), starts.reshape(table.shape[:-1]) + index.astype("int64"))

    def _entropy(self) -> Any:
        return self._cross_entropy(self)

    def enumerate_support(self) -> Any:
        """Every index, on a new first axis."""
        return self._every_index()


class OneHotCategorical(_Outcomes):
    """One outcome, as a line with a 1 at its index."""

    has_enumerate_support = True
    support = OneHot()

    def _draw(self, leading: Shape) -> Any:
        return npx.one_hot(self._indexes(leading), self.num_events, dtype=self.prob.dtype)

    def _log_prob(self, value: Any) -> Any:
        return self._log_chance(value)

    def _mean(self) -> Any:
        return self._shares()

    def _variance(self) -> Any:
        return self._shares() * (1 - self._shares())

    def _entropy(self) -> Any:
        return self._cross_entropy(self)

    def enumerate_support(self) -> Any:
        """Every one-hot line, on a new first axis."""
        return npx.one_hot(self._every_index(), self.num_events, dtype=self.prob.dtype)


class Multinomial(_Outcomes):
    """How often each outcome comes up in `total_count` draws. `log_prob` takes the total from its value."""

    arg_constraints: ClassVar[dict[str, Constraint]] = {**_WEIGHTS, "total_count": NonNegativeInteger()}
    total_count: Any
    _has_factorials = True

    def __init__(
        self,
        num_events: int,
        prob: Any = None,
        logit: Any = None,
        total_count: Any = 1,
        validate_args: bool | None = None,
    ) -> None:
        self._set_up(num_events, prob, logit, validate_args, total_count=total_count)

    @dependent_property
    def support(self) -> Constraint:
        """The whole numbers up to `total_count`."""
        return IntegerInterval(0, self.total_count[..., None])

    def _draw(self, leading: Shape) -> Any:
        spread = self.broadcast_to(leading + self.batch_shape)
        total, prob = npx.stop_gradient(spread.total_count), npx.stop_gradient(spread.prob)
        return npx.random.multinomial(total, prob, dtype=prob.dtype)

    def _log_prob(self, value: Any) -> Any:
        orders = log_factorial(value.sum(axis=-1)) - log_factorial(value).sum(axis=-1)
        return orders + self._log_chance(value) + np.zeros_like(self.total_count)

    def _mean(self) -> Any:
        return self.total_count[..., None] * self._shares()

    def _variance(self) -> Any:
        return self._mean() * (1 - self._shares())


class RelaxedOneHotCategorical(_Outcomes):
    """A one-hot sample softened by the Gumbel softmax, so that it has a gradient. It hardens as `T` falls."""

    has_grad = True
    support = Simplex()
    arg_constraints: ClassVar[dict[str, Constraint]] = {**_WEIGHTS, "T": Positive()}
    T: Any

    def __init__(
        self, T: Any, num_events: int, prob: Any = None, logit: Any = None, validate_args: bool | None = None
    ) -> None:
        self._set_up(num_events, prob, logit, validate_args, T=T)

    def _zeros(self, leading: Shape = ()) -> Any:
        zeros = np.zeros_like(self.logit) + np.zeros_like(self.T)[..., None]
        return np.broadcast_to(zeros, leading + zeros.shape) if leading else zeros

    def _draw(self, leading: Shape) -> Any:
        scores = self.logit + self._noise(np.random.gumbel, leading)
        return inside_unit_interval(npx.softmax(scores / self.T[..., None], axis=-1))

    def _log_prob(self, value: Any) -> Any:
        log_value = np.log(value)
        scores = self.logit - self.T[..., None] * log_value
        constant = math.lgamma(self.num_events) + (self.num_events - 1) * np.log(self.T)
        return constant + (scores - log_value).sum(axis=-1) - self.num_events * log_sum_exp(scores)
