"""The normal distribution of vectors."""

from __future__ import annotations

from typing import Any, ClassVar

from autodiff import ndarray as nd
from autodiff import numpy as np
from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import Shape
from autodiff.core.errors import ShapeError
from autodiff.gluon.probability.constraint import Constraint, LowerCholesky, PositiveDefinite, Real
from autodiff.gluon.probability.distribution import Distribution, derived, one_of
from autodiff.gluon.probability.formulas import LOG_TWO_PI

__all__ = ["MultivariateNormal"]


def _transposed(matrices: Any) -> Any:
    return np.swapaxes(matrices, -1, -2)


def _solved(lower: Any, right: Any) -> Any:
    """`inverse(lower) @ right`, where the batches broadcast."""
    batch = broadcast_shapes(lower.shape[:-2], right.shape[:-2])
    dtype = np.result_type(lower, right)
    operands = [np.broadcast_to(x.astype(dtype), batch + x.shape[-2:]).as_nd_ndarray() for x in (lower, right)]
    return nd.linalg.trsm(*operands).as_np_ndarray()


def _inverted(lower: Any) -> Any:
    return _solved(lower, np.eye(lower.shape[-1], dtype=lower.dtype, ctx=lower.device))


class MultivariateNormal(Distribution):
    """Normal vectors with mean `loc`. Give `cov`, its inverse `precision`, or its Cholesky factor `scale_tril`."""

    has_grad = True
    support = Real()
    arg_constraints: ClassVar[dict[str, Constraint]] = {
        "loc": Real(),
        "cov": PositiveDefinite(),
        "precision": PositiveDefinite(),
        "scale_tril": LowerCholesky(),
    }
    _event_axes: ClassVar[dict[str, int]] = {"loc": 1, "cov": 2, "precision": 2, "scale_tril": 2}
    loc: Any

    def __init__(
        self,
        loc: Any,
        cov: Any = None,
        precision: Any = None,
        scale_tril: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        matrix = one_of(self, cov=cov, precision=precision, scale_tril=scale_tril)
        self._set_parameters(loc=loc, **matrix)
        (name,) = matrix
        if vars(self)[name].shape[-2:] != self.loc.shape[-1:] * 2:
            raise ShapeError(
                f"MultivariateNormal: loc has shape {self.loc.shape} and {name} has {vars(self)[name].shape}. "
                "Give (..., n) and (..., n, n)."
            )
        super().__init__(1, validate_args)

    @derived
    def scale_tril(self) -> Any:
        """The lower triangle whose product with its transpose is `cov`."""
        if "cov" in vars(self):
            return np.linalg.cholesky(self.cov)
        # With both axes reversed, the precision factors as upper times lower, whose inverse is the order wanted.
        upper = np.flip(np.linalg.cholesky(np.flip(self.precision, (-2, -1))), (-2, -1))
        return _inverted(_transposed(upper))

    @derived
    def cov(self) -> Any:
        """The covariance matrix."""
        factor = self._factor()
        return factor @ _transposed(factor)

    @derived
    def precision(self) -> Any:
        """The inverse of `cov`."""
        inverse = _inverted(self._factor())
        return _transposed(inverse) @ inverse

    def _factor(self) -> Any:
        """`scale_tril` without whatever was given above its diagonal, so that samples and densities agree."""
        return np.tril(self.scale_tril)

    def _half_log_determinant(self) -> Any:
        return np.log(abs(np.linalg.diagonal(self.scale_tril))).sum(axis=-1)

    def _squared_distance(self, point: Any) -> Any:
        """The square of the Mahalanobis distance from the mean."""
        whitened = _inverted(self._factor()) @ (point - self.loc)[..., None]
        return np.square(whitened).sum(axis=(-2, -1))

    def _draw(self, leading: Shape) -> Any:
        factor = self._factor()
        zeros = np.zeros_like(self.loc) + np.zeros_like(factor[..., 0])
        noise = np.random.normal(zeros, 1, leading + zeros.shape if leading else None, zeros.dtype)
        return self.loc + (factor @ noise[..., None])[..., 0]

    def _log_prob(self, value: Any) -> Any:
        return -(self._squared_distance(value) + self.loc.shape[-1] * LOG_TWO_PI) / 2 - self._half_log_determinant()

    def _mean(self) -> Any:
        return self.loc

    def _variance(self) -> Any:
        return np.linalg.diagonal(self.cov)

    def _entropy(self) -> Any:
        return self._half_log_determinant() + self.loc.shape[-1] * (1 + LOG_TWO_PI) / 2

    def _cross_entropy(self, other: MultivariateNormal) -> Any:
        spread = np.square(_solved(other._factor(), self._factor())).sum(axis=(-2, -1))
        return spread / 2 - other._log_prob(self.loc)
