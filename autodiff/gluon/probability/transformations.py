"""Maps of samples, with the inverses and Jacobians that carry a density through them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from autodiff import numpy as np
from autodiff import numpy_extension as npx
from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import Shape
from autodiff.core.errors import ArgumentTypeError, UnsupportedError
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.probability.formulas import as_floats, inside_unit_interval, log_sigmoid, xlogy
from autodiff.gluon.probability.utils import sum_right_most

__all__ = [
    "AbsTransform", "AffineTransform", "ComposeTransform", "ExpTransform", "PowerTransform", "SigmoidTransform",
    "SoftmaxTransform", "TransformBlock", "Transformation",
]  # fmt: skip


class Transformation:
    """A map of samples that couples their last `event_dim` axes.

    A subclass defines `_forward_compute`, `_inverse_compute` and `log_det_jacobian`, and for `cdf` a `sign`.
    """

    bijective = False
    event_dim = 0

    def __call__(self, x: Any) -> Any:
        """The image of `x`."""
        return self._forward_compute(as_floats(x))

    def _inv_call(self, y: Any) -> Any:
        return self._inverse_compute(as_floats(y))

    @property
    def inv(self) -> Transformation:
        """The inverse map."""
        return _Inverse(self)

    @property
    def sign(self) -> Any:
        """1 where it rises and -1 where it falls."""
        raise UnsupportedError(f"{type(self).__name__} has no sign. Only a monotonic map can define one.")

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        """The logarithm of the factor by which it stretches volumes at `x`, whose image is `y`."""
        raise UnsupportedError(f"{type(self).__name__} has no log_det_jacobian. Only a bijection can define one.")

    def _forward_compute(self, x: Any) -> Any:
        raise UnsupportedError(f"{type(self).__name__} must define _forward_compute.")

    def _inverse_compute(self, y: Any) -> Any:
        raise UnsupportedError(f"{type(self).__name__} must define _inverse_compute.")

    def _coefficient_shape(self) -> Shape:
        """What it broadcasts samples to."""
        return ()


class TransformBlock(Transformation, HybridBlock):
    """A transformation with parameters and child blocks, such as a layer of a normalising flow."""


class _Inverse(Transformation):
    def __init__(self, forward: Transformation) -> None:
        self._forward = forward
        self.bijective = forward.bijective
        self.event_dim = forward.event_dim

    @property
    def inv(self) -> Transformation:
        return self._forward

    @property
    def sign(self) -> Any:
        return self._forward.sign

    def _forward_compute(self, x: Any) -> Any:
        return self._forward._inv_call(x)

    def _inverse_compute(self, y: Any) -> Any:
        return self._forward(y)

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        return -self._forward.log_det_jacobian(y, x)

    def _coefficient_shape(self) -> Shape:
        return self._forward._coefficient_shape()


class ComposeTransform(Transformation):
    """`parts`, one after another. With none, it is the identity."""

    def __init__(self, parts: Sequence[Transformation]) -> None:
        self._parts = list(parts)
        for part in self._parts:
            if not isinstance(part, Transformation):
                raise ArgumentTypeError(f"ComposeTransform: expected Transformations, got {type(part).__name__}.")
        self.bijective = all(part.bijective for part in self._parts)
        self.event_dim = max((part.event_dim for part in self._parts), default=0)

    @property
    def sign(self) -> Any:
        """The product of its parts' signs."""
        return math.prod(part.sign for part in self._parts)

    def _forward_compute(self, x: Any) -> Any:
        return functools.reduce(lambda value, part: part(value), self._parts, x)

    def _inverse_compute(self, y: Any) -> Any:
        return functools.reduce(lambda value, part: part.inv(value), reversed(self._parts), y)

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        """The sum of its parts'."""
        total = sum_right_most(np.zeros_like(y), self.event_dim)
        for part in self._parts:
            image = part(x)
            total = total + sum_right_most(part.log_det_jacobian(x, image), self.event_dim - part.event_dim)
            x = image
        return total

    def _coefficient_shape(self) -> Shape:
        return broadcast_shapes((), *[part._coefficient_shape() for part in self._parts])


class _Rising(Transformation):
    bijective = True

    @property
    def sign(self) -> Any:
        """1, since it rises."""
        return 1


class ExpTransform(_Rising):
    """`exp(x)`."""

    def _forward_compute(self, x: Any) -> Any:
        return np.exp(x)

    def _inverse_compute(self, y: Any) -> Any:
        return np.log(y)

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        """`x`."""
        return x


class AffineTransform(Transformation):
    """`loc + scale * x`."""

    bijective = True

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0) -> None:
        self._loc = loc
        self._scale = scale
        self.event_dim = event_dim

    @property
    def sign(self) -> Any:
        """The sign of `scale`."""
        return np.sign(self._scale)

    def _forward_compute(self, x: Any) -> Any:
        return as_floats(self._loc, x) + as_floats(self._scale, x) * x

    def _inverse_compute(self, y: Any) -> Any:
        return (y - as_floats(self._loc, y)) / as_floats(self._scale, y)

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        """`log(|scale|)`, summed over an event."""
        return sum_right_most(np.zeros_like(y) + np.log(abs(as_floats(self._scale, y))), self.event_dim)

    def _coefficient_shape(self) -> Shape:
        return broadcast_shapes(np.shape(self._loc), np.shape(self._scale))


class PowerTransform(Transformation):
    """`x ** exponent`, for positive `x`."""

    bijective = True

    def __init__(self, exponent: Any) -> None:
        self._exponent = exponent

    @property
    def sign(self) -> Any:
        """The sign of `exponent`."""
        return np.sign(self._exponent)

    def _forward_compute(self, x: Any) -> Any:
        return x ** as_floats(self._exponent, x)

    def _inverse_compute(self, y: Any) -> Any:
        return y ** (1 / as_floats(self._exponent, y))

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        """`log(|exponent| * x ** (exponent - 1))`."""
        exponent = as_floats(self._exponent, x)
        return np.log(abs(exponent)) + xlogy(exponent - 1, x)

    def _coefficient_shape(self) -> Shape:
        return np.shape(self._exponent)


class SigmoidTransform(_Rising):
    """`1 / (1 + exp(-x))`, kept off 0 and 1 so that its inverse is finite."""

    def _forward_compute(self, x: Any) -> Any:
        return inside_unit_interval(npx.sigmoid(x))

    def _inverse_compute(self, y: Any) -> Any:
        y = inside_unit_interval(y)
        return np.log(y) - np.log1p(-y)

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        """`log(y * (1 - y))`."""
        return log_sigmoid(x) + log_sigmoid(-x)


class SoftmaxTransform(Transformation):
    """The softmax over the last axis. It is no bijection; its `inv` is the logarithm."""

    event_dim = 1

    def _forward_compute(self, x: Any) -> Any:
        return npx.softmax(x, axis=-1)

    def _inverse_compute(self, y: Any) -> Any:
        return np.log(y)


class AbsTransform(Transformation):
    """`|x|`. It is no bijection; its `inv` gives the positive root."""

    def _forward_compute(self, x: Any) -> Any:
        return abs(x)

    def _inverse_compute(self, y: Any) -> Any:
        return y
