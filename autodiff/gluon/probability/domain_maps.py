"""`biject_to` and `transform_to`: the transformation that takes all real numbers into a constraint's set."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from autodiff.core.errors import ArgumentTypeError, UnsupportedError
from autodiff.gluon.probability import constraint as constraints
from autodiff.gluon.probability.constraint import Constraint
from autodiff.gluon.probability.transformations import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    SigmoidTransform,
    SoftmaxTransform,
    Transformation,
)

__all__ = ["biject_to", "domain_map", "transform_to"]

Factory: TypeAlias = Callable[[Any], Transformation]


class domain_map:
    """Called with a constraint, it gives the transformation that takes all real numbers into that set."""

    def __init__(self) -> None:
        self._storage: dict[type, Factory] = {}

    def register(self, constraint: Any, factory: Factory | None = None) -> Any:
        """Serve a class of constraints with `factory(constraint)`. Without `factory`, this is a decorator."""
        kind = type(constraint) if isinstance(constraint, Constraint) else constraint
        if not (isinstance(kind, type) and issubclass(kind, Constraint)):
            raise ArgumentTypeError(f"domain_map.register: expected a Constraint or its class, got {constraint!r}.")
        if factory is None:
            return lambda function: self.register(kind, function)
        self._storage[kind] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transformation:
        """The transformation for `constraint`."""
        for kind in type(constraint).__mro__:
            if kind in self._storage:
                return self._storage[kind](constraint)
        raise UnsupportedError(f"there is no transformation into {type(constraint).__name__}. Add one with register.")


def _above(constraint: Constraint) -> Transformation:
    return ComposeTransform([ExpTransform(), AffineTransform(constraint._lower_bound, 1)])


def _below(constraint: Constraint) -> Transformation:
    return ComposeTransform([ExpTransform(), AffineTransform(constraint._upper_bound, -1)])


def _between(constraint: Constraint) -> Transformation:
    low, high = constraint._lower_bound, constraint._upper_bound
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


_BIJECTIONS: dict[type, Factory] = {
    constraints.Real: lambda _: ComposeTransform([]),
    constraints.Positive: lambda _: ExpTransform(),
    constraints.UnitInterval: lambda _: SigmoidTransform(),
    constraints.GreaterThan: _above,
    constraints.GreaterThanEq: _above,
    constraints.LessThan: _below,
    constraints.LessThanEq: _below,
    constraints.Interval: _between,
    constraints.OpenInterval: _between,
    constraints.HalfOpenInterval: _between,
}

biject_to = domain_map()
biject_to.__doc__ = "The bijection from all real numbers to a constraint's set."
biject_to._storage.update(_BIJECTIONS)
transform_to = domain_map()
transform_to.__doc__ = "As `biject_to`, with maps that need not be one to one, such as the softmax."
transform_to._storage.update(_BIJECTIONS)
transform_to.register(constraints.Simplex, lambda _: SoftmaxTransform())
