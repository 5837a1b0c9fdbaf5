"""Gradient descent and its near relatives, with the defaults and the arithmetic of MXNet 1.9.1."""

from __future__ import annotations

from typing import Any

from autodiff import primitives as P
from autodiff.core import settings
from autodiff.operators import update_rules as rules
from autodiff.operators.update_rules import Scalars, clipped
from autodiff.optimizer.base import Index, alias, register
from autodiff.optimizer.fused import Numbers, RuleOptimizer
from autodiff.optimizer.lr_scheduler import DefaultRate
from autodiff.primitives import Value

__all__ = ["DCASGD", "NAG", "SGD", "SGLD", "Signum", "ccSGD"]


class WithMomentum(RuleOptimizer):
    """An optimizer that keeps a velocity unless its momentum is zero."""

    momentum = settings.number()

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def state_count(self) -> int:
        """The velocity, if there is momentum."""
        return int(self.momentum != 0)

    def scalars(self, index: Index, count: int) -> Numbers:
        """The common numbers and the momentum."""
        return super().scalars(index, count) | {"momentum": self.momentum}


@register
@alias("ccsgd")
class SGD(WithMomentum):
    """Stochastic gradient descent, with optional momentum.

    With `lazy_update`, the rows that a row-sparse gradient lacks stay as they are, in spite of momentum and decay.
    """

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update = lazy_update

    def _is_lazy(self, index: Index, weight: Any) -> bool:
        return bool(self.lazy_update)

    rule = staticmethod(rules.sgd)


ccSGD = SGD


@register
class NAG(WithMomentum):
    """Nesterov's accelerated gradient."""

    rule = staticmethod(rules.nag)


@register
class Signum(WithMomentum):
    """Steps by the sign of the mean gradient (Bernstein et al., 2018). `wd_lh` is decay applied outside the sign."""

    wd_lh = settings.number()

    def __init__(
        self, learning_rate: float = DefaultRate(0.01), momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(momentum, learning_rate=learning_rate, **kwargs)
        self.wd_lh = wd_lh

    def scalars(self, index: Index, count: int) -> Numbers:
        """The common numbers and the outer decay."""
        return super().scalars(index, count) | {"mix": 1 - self.momentum, "wd_lh": self.wd_lh}

    rule = staticmethod(rules.signum)


@register
class DCASGD(WithMomentum):
    """Descent with compensation, of strength `lamda`, for delayed gradients (Zheng et al., 2017)."""

    lamda = settings.number()

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lamda = lamda

    def state_count(self) -> int:
        """The velocity and the previous weight."""
        return 2

    def create_state(self, index: Index, weight: Any) -> Any:
        """A velocity of zero and a copy of the weight."""
        velocity, previous = super().create_state(index, weight)
        previous[...] = weight.detach()
        return velocity, previous

    def scalars(self, index: Index, count: int) -> Numbers:
        """The common numbers and the strength of the compensation."""
        return super().scalars(index, count) | {"lamda": self.lamda}

    def rule(self, weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
        """One step down the gradient as it is estimated to be now."""
        grad = clipped(grad, s)
        estimate = grad + s["wd"] * weight + s["lamda"] * grad * grad * (weight - states[1])
        velocity = s["momentum"] * states[0] - s["lr"] * estimate
        return [weight + velocity, velocity, weight]


@register
class SGLD(RuleOptimizer):
    """Stochastic gradient Langevin dynamics (Welling and Teh, 2011). Its noise follows `random.seed`."""

    _draws = True

    def rule(self, weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
        """Half a step down the gradient, plus noise whose variance is the learning rate."""
        (stepped,) = rules.sgd(weight, grad, [], s | {"lr": s["lr"] / 2})
        return [stepped + P.sqrt(s["lr"]) * P.random_normal(s["key"], weight.shape, weight.dtype)]
