"""Distributions that are made from another, which may be a user's own: they call only its public methods."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

from autodiff import numpy as np
from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import Shape
from autodiff.core.errors import ArgumentTypeError, ShapeError
from autodiff.gluon.probability.distribution import Distribution
from autodiff.gluon.probability.formulas import as_floats
from autodiff.gluon.probability.transformations import ComposeTransform, Transformation
from autodiff.gluon.probability.utils import sum_right_most

__all__ = ["Independent", "TransformedDistribution"]


class _Composed(Distribution):
    def __init__(self, base: Distribution, event_dim: int, validate_args: bool | None) -> None:
        self._base_dist = base
        self.has_grad = base.has_grad
        super().__init__(event_dim, validate_args)
        if not base.event_dim <= event_dim <= len(self._sample_shape()):
            raise ShapeError(
                f"{type(self).__name__}: samples of shape {self._sample_shape()} cannot have {event_dim} event axes. "
                "Give the base distribution's parameters more axes."
            )

    def _sample_shape(self) -> Shape:
        return self._base_dist.batch_shape + self._base_dist.event_shape

    @property
    def batch_shape(self) -> Shape:
        """The axes of a sample that are not those of one event."""
        shape = self._sample_shape()
        return shape[: len(shape) - self.event_dim]

    @property
    def event_shape(self) -> Shape:
        """The last `event_dim` axes of a sample."""
        return self._sample_shape()[len(self.batch_shape) :]

    def _base_batch(self, batch_shape: Shape) -> Shape:
        """The base distribution's batch, when this one has `batch_shape`."""
        shape = batch_shape + self.event_shape
        return shape[: len(shape) - self._base_dist.event_dim]

    def broadcast_to(self, batch_shape: Any) -> Self:
        """The same, over a base distribution that is repeated to fill a larger batch."""
        shape = self._covering(self.batch_shape, batch_shape)
        spread = copy.copy(self)
        spread._base_dist = self._base_dist.broadcast_to(self._base_batch(shape))
        return spread

    def _base_samples(self, leading: Shape) -> Any:
        size = self._base_batch(leading + self.batch_shape)
        return self._base_dist.sample(None if size == self._base_dist.batch_shape else size)

    def _example(self) -> Any:
        return self._base_dist._example()


def _require_distribution(owner: object, base: Any) -> None:
    if not isinstance(base, Distribution):
        raise ArgumentTypeError(f"{type(owner).__name__}: expected a Distribution, got {type(base).__name__}.")


class Independent(_Composed):
    """A batch of distributions whose last `reinterpreted_batch_ndims` axes count as one event.

    As in MXNet, the `size` of `sample` is the base distribution's, so it includes those axes.
    """

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        _require_distribution(self, base_distribution)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.support = base_distribution.support
        super().__init__(base_distribution, base_distribution.event_dim + reinterpreted_batch_ndims, validate_args)

    @property
    def base_dist(self) -> Distribution:
        """The distribution of each element."""
        return self._base_dist

    def sample(self, size: Any = None) -> Any:
        """The base distribution's samples."""
        return self._base_dist.sample(size)

    def _draw(self, leading: Shape) -> Any:
        return self._base_samples(leading)

    def log_prob(self, value: Any) -> Any:
        """The sum of the base distribution's, over each event."""
        if self._validate_args:
            value = self._validate_samples(value)
        return sum_right_most(self._base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def _mean(self) -> Any:
        return self._base_dist.mean

    def _variance(self) -> Any:
        return self._base_dist.variance

    def _entropy(self) -> Any:
        return sum_right_most(self._base_dist.entropy(), self.reinterpreted_batch_ndims)


class TransformedDistribution(_Composed):
    """The distribution of samples of `base_dist` after a transformation, or after each of a list in turn."""

    def __init__(
        self,
        base_dist: Distribution,
        transforms: Transformation | Sequence[Transformation],
        validate_args: bool | None = None,
    ) -> None:
        _require_distribution(self, base_dist)
        self._transforms = list(transforms) if isinstance(transforms, Sequence) else [transforms]
        self._transform = ComposeTransform(self._transforms)
        super().__init__(base_dist, max(base_dist.event_dim, self._transform.event_dim), validate_args)

    def _sample_shape(self) -> Shape:
        # Each element that a transformation's coefficients add gets a sample of its own.
        return broadcast_shapes(super()._sample_shape(), self._transform._coefficient_shape())

    def sample(self, size: Any = None) -> Any:
        """Transformed samples. `size` is the base distribution's."""
        if size is None or size == ():
            return self._draw(())
        shape = self._sample_shape()
        batch = shape[: len(shape) - self._base_dist.event_dim]
        return self._transform(self._base_dist.sample(self._covering(batch, size)))

    def _draw(self, leading: Shape) -> Any:
        return self._transform(self._base_samples(leading))

    def log_prob(self, value: Any) -> Any:
        """The base distribution's at the preimage of `value`, less the logarithm of each Jacobian on the way."""
        image = given = as_floats(value, self._example())
        stretch: Any = 0
        for transform in reversed(self._transforms):
            source = transform.inv(image)
            jacobian = transform.log_det_jacobian(source, image)
            stretch = stretch + sum_right_most(jacobian, self.event_dim - transform.event_dim)
            image = source
        found = sum_right_most(self._base_dist.log_prob(image), self.event_dim - self._base_dist.event_dim) - stretch
        has_no_preimage = np.where(np.isfinite(image) | np.isnan(given), 0, 1)
        return np.where(sum_right_most(has_no_preimage, self.event_dim) > 0, -math.inf, found)

    def _oriented(self, probability: Any) -> Any:
        """A falling transformation swaps the tails."""
        rises = as_floats(self._transform.sign, probability) > 0
        return np.where(rises, probability, 1 - probability)

    def cdf(self, value: Any) -> Any:
        """The probability of a sample of at most `value`, for monotonic transformations."""
        return self._oriented(self._base_dist.cdf(self._transform.inv(as_floats(value, self._example()))))

    def _icdf(self, value: Any) -> Any:
        return self._transform(self._base_dist.icdf(self._oriented(value)))
