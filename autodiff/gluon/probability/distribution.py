"""`Distribution`: parameters, shapes and validation. A built-in subclass gives only its formulas."""

from __future__ import annotations

import copy
import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NoReturn, Self

from autodiff import numpy as np
from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import Shape
from autodiff.core.errors import ArgumentError, MXNetError, ShapeError, UnsupportedError
from autodiff.engine.array import Array
from autodiff.gluon.probability.constraint import Constraint, is_dependent
from autodiff.gluon.probability.formulas import as_floats, example_among

__all__ = ["Distribution", "ExponentialFamily"]


def as_shape(size: Any) -> Shape:
    """A shape, from one, from a single size or from None."""
    if size is None:
        return ()
    return tuple(size) if isinstance(size, tuple | list) else (size,)


def one_of(distribution: Distribution, **forms: Any) -> dict[str, Any]:
    """The one form of a parameter that was given."""
    given = {name: value for name, value in forms.items() if value is not None}
    if len(given) != 1:
        raise ArgumentError(f"{type(distribution).__name__}: give exactly one of {', '.join(forms)}; got {len(given)}.")
    return given


class derived:
    """A parameter that is computed from the others, unless it was the one given.

    It is never cached: a kept array would outlive the recording or the trace that made it.
    """

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else self._compute(instance)


class Distribution:
    """A batch of distributions, one for each element of its broadcast parameters.

    One sample has `event_dim` axes. With `has_grad`, samples carry gradients to the parameters. With `validate_args`,
    parameters and values outside `arg_constraints` and `support` raise. A subclass overrides the methods that it has.
    """

    has_grad = False
    has_enumerate_support = False
    support: Any = None
    arg_constraints: ClassVar[Mapping[str, Constraint]] = {}

    _validate_args = False
    _has_factorials = False  # whose logarithms cancel, so that large counts need float64
    _event_axes: ClassVar[Mapping[str, int]] = {}  # of the parameters that are vectors or matrices
    _plain: Mapping[str, Any] = {}  # the parameters as they were given, if none was an array

    def __init__(self, event_dim: int | None = None, validate_args: bool | None = None) -> None:
        self.event_dim = event_dim or 0
        if validate_args is not None:
            self._validate_args = validate_args
        for name, value in self._parameters().items() if self._validate_args else ():
            if not is_dependent(self.arg_constraints[name]):
                setattr(self, name, self._checked(name, self.arg_constraints[name], value))

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions validate when `validate_args` is not given. At first they do not."""
        if value not in (True, False):
            raise ArgumentError(f"set_default_validate_args: expected True or False, got {value!r}.")
        Distribution._validate_args = value

    def _set_parameters(self, **given: Any) -> None:
        like = example_among(given.values())
        if like is None:
            self._plain = given
        try:
            vars(self).update({name: as_floats(value, like) for name, value in given.items()})
            if like is None or isinstance(like, Array):  # a Symbol has no shape yet
                self.batch_shape  # noqa: B018 (it raises if they do not broadcast)
        except MXNetError as error:
            raise error.within(type(self).__name__) from None

    def _parameters(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}

    def _example(self) -> Any:
        """An array with the dtype and the device of the results, or None if the parameters are plain data."""
        return None if self._plain else example_among(self._parameters().values())

    def _beside(self, example: Any) -> Self:
        """This distribution, with parameters that were plain data in the dtype and on the device of `example`."""
        if not self._plain or example is None:
            return self
        moved = copy.copy(self)
        vars(moved).update({name: as_floats(value, example) for name, value in self._plain.items()})
        return moved

    def _checked(self, name: str, constraint: Constraint, value: Any) -> Any:
        if type(constraint).check is not Constraint.check:
            return constraint.check(value)
        return constraint._check_as(f"the {name} of {type(self).__name__}", value)

    def _validate_samples(self, value: Any) -> Any:
        return value if self.support is None else self._checked("value", self.support, value)

    def _split_shape(self, name: str) -> tuple[Shape, Shape]:
        """A parameter's batch axes and event axes."""
        value = vars(self)[name]
        shape = value.shape if hasattr(value, "dialect") else np.shape(value)
        count = len(shape) - self._event_axes.get(name, 0)
        if count < 0:
            raise ShapeError(f"{name} has shape {shape}. Give it at least {self._event_axes[name]} axes.")
        return shape[:count], shape[count:]

    @property
    def batch_shape(self) -> Shape:
        """The shape of the batch: that of `log_prob` for one sample."""
        return broadcast_shapes((), *[self._split_shape(name)[0] for name in self._parameters()])

    @property
    def event_shape(self) -> Shape:
        """The shape of one sample from one distribution of the batch."""
        vectors = (name for name in self._parameters() if self._event_axes.get(name) == 1)
        return next((self._split_shape(name)[1] for name in vectors), ()) if self.event_dim else ()

    def broadcast_to(self, batch_shape: Any) -> Self:
        """The same distributions, repeated to fill a larger batch."""
        shape = self._covering(self.batch_shape, batch_shape)
        spread = copy.copy(self)
        spread._plain = {}
        for name, value in self._parameters().items():
            setattr(spread, name, np.broadcast_to(as_floats(value), shape + self._split_shape(name)[1]))
        return spread

    def _covering(self, batch: Shape, size: Any) -> Shape:
        """`size` as a shape, which `batch` must broadcast to."""
        shape = as_shape(size)
        pairs = zip(reversed(batch), reversed(shape), strict=False)
        if len(shape) < len(batch) or any(have not in (1, want) for have, want in pairs):
            raise ShapeError(
                f"{type(self).__name__}: a batch of shape {batch} does not broadcast to {shape}. "
                "End the size with the batch's shape, or use sample_n."
            )
        return shape

    def sample(self, size: Any = None) -> Any:
        """One sample for each element of `size`, which the batch must broadcast to; by default, of the batch."""
        if not as_shape(size):
            return self._draw(())
        shape = self._covering(self.batch_shape, size)
        count = len(shape) - len(self.batch_shape)
        source = self if shape[count:] == self.batch_shape else self.broadcast_to(shape[count:])
        return source._draw(shape[:count])

    def sample_n(self, size: Any = None) -> Any:
        """Samples of the whole batch, on new leading axes of shape `size`."""
        return self._draw(as_shape(size))

    def _zeros(self, leading: Shape = ()) -> Any:
        """Zeros for each scalar sample. Without `leading` axes it reads no shape, so an export serves any batch."""
        zeros = functools.reduce(operator.add, map(np.zeros_like, self._parameters().values()))
        return np.broadcast_to(zeros, leading + zeros.shape) if leading else zeros

    def _noise(self, sampler: Callable[..., Any], leading: Shape, first: Any = 0, *others: Any) -> Any:
        """What a sampler of `np.random` gives with these parameters, for each scalar sample."""
        first = self._zeros(leading) + first
        return sampler(first, *others, dtype=first.dtype)

    def _meeting(self, value: Any) -> tuple[Self, Any]:
        """This distribution and `value`, as arrays that go together."""
        value = as_floats(value, self._example())
        return self._beside(value), value

    def _meeting_sample(self, value: Any) -> tuple[Self, Any]:
        distribution, value = self._meeting(value)
        if self.event_dim and value.shape[-self.event_dim :] != self.event_shape:
            raise ShapeError(
                f"{type(self).__name__}: the value has shape {value.shape}. End it with {self.event_shape}."
            )
        return distribution, distribution._validate_samples(value) if self._validate_args else value

    def log_prob(self, value: Any) -> Any:
        """The logarithm of the density, or of the probability, at `value`. Past the support's bounds it is -inf."""
        distribution, value = self._meeting_sample(value)
        low, high = distribution._bounds()
        if low is None:
            return distribution._accurate_log_prob(value)
        outside = value < low if high is None else (value < low) | (value > high)
        inner = low + 1 if high is None else (low + high) / 2  # where the formula has finite gradients
        found = distribution._accurate_log_prob(np.where(outside, inner, value))
        return np.where(outside, -math.inf, found)

    def _accurate_log_prob(self, value: Any) -> Any:
        has_dtype = isinstance(value, Array)  # which a Symbol has not
        if not (self._has_factorials and has_dtype):
            return self._log_prob(value)
        own, wide = self._parameters(), copy.copy(self)
        vars(wide).update({name: x.astype("float64") for name, x in own.items()})
        dtype = np.result_type(value.dtype, *[x.dtype for x in own.values()])
        return wide._log_prob(value.astype("float64")).astype(dtype)

    def _bounds(self) -> tuple[Any, Any]:
        if self.event_dim:
            return None, None
        return getattr(self.support, "_lower_bound", None), getattr(self.support, "_upper_bound", None)

    def pdf(self, value: Any) -> Any:
        """The density, or the probability, at `value`."""
        return np.exp(self.log_prob(value))

    def cdf(self, value: Any) -> Any:
        """The probability of a sample of at most `value`."""
        distribution, value = self._meeting_sample(value)
        low, _ = distribution._bounds()
        if low is None:
            return distribution._cdf(value)
        below = value <= low
        return np.where(below, 0, distribution._cdf(np.where(below, low + 1, value)))

    def icdf(self, value: Any) -> Any:
        """The quantile at the probability `value`: the inverse of `cdf`."""
        distribution, value = self._meeting(value)
        return distribution._icdf(value)

    @property
    def mean(self) -> Any:
        """The mean: NaN where there is none."""
        return self._for_each(self._mean(), self.event_shape)

    @property
    def variance(self) -> Any:
        """The variance of each element of a sample."""
        return self._for_each(self._variance(), self.event_shape)

    @property
    def stddev(self) -> Any:
        """The square root of the variance."""
        return np.sqrt(self.variance)

    def entropy(self) -> Any:
        """The entropy, in nats."""
        return self._for_each(self._entropy(), ())

    def perplexity(self) -> Any:
        """`exp(entropy())`."""
        return np.exp(self.entropy())

    def _for_each(self, statistic: Any, event_shape: Shape) -> Any:
        """A statistic for each distribution of the batch, though its formula may leave a parameter out."""
        if not self._event_axes and self._parameters():
            return statistic + self._zeros()
        shape = self.batch_shape + event_shape
        return statistic if statistic.shape == shape else np.broadcast_to(statistic, shape)

    def enumerate_support(self) -> Any:
        """Every possible sample, on a new first axis."""
        self._lacks("enumerate_support")

    def _lacks(self, method: str) -> NoReturn:
        raise UnsupportedError(f"{type(self).__name__} has no {method}. Define it in a subclass.")

    def _draw(self, leading: Shape) -> Any:
        self._lacks("sample_n" if leading else "sample")

    def _log_prob(self, value: Any) -> Any:
        self._lacks("log_prob")

    def _cdf(self, value: Any) -> Any:
        self._lacks("cdf")

    def _icdf(self, value: Any) -> Any:
        self._lacks("icdf")

    def _mean(self) -> Any:
        self._lacks("mean")

    def _variance(self) -> Any:
        self._lacks("variance")

    def _entropy(self) -> Any:
        self._lacks("entropy")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_shape={self.batch_shape}, event_shape={self.event_shape})"


class ExponentialFamily(Distribution):
    """The base of the distributions whose log-density is linear in some statistics of the sample."""
