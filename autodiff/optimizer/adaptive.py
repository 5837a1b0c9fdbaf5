"""The optimizers outside Adam's family that give each element a rate of its own."""

from __future__ import annotations

from typing import Any

from autodiff import primitives as P
from autodiff.core import settings
from autodiff.core.dtypes import Shape
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import NUMPY, Dialect
from autodiff.operators import update_rules as rules
from autodiff.operators.update_rules import Rule, Scalars, blend, clipped
from autodiff.optimizer.adam import WithMoments
from autodiff.optimizer.base import Index, register
from autodiff.optimizer.fused import Numbers, RuleOptimizer, positive_or_infinite
from autodiff.optimizer.lr_scheduler import DefaultRate
from autodiff.primitives import Value

__all__ = ["FTML", "AdaDelta", "AdaGrad", "Ftrl", "GroupAdaGrad", "RMSProp"]


@register
class AdaGrad(RuleOptimizer):
    """AdaGrad (Duchi et al., 2011). `epsilon` is another name for `eps`."""

    epsilon = settings.number(0)

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        self.epsilon = kwargs.pop("epsilon", eps)
        super().__init__(**kwargs)

    @property
    def float_stable_eps(self) -> Any:
        """Gluon 1.x's name for `epsilon`."""
        return self.epsilon

    @float_stable_eps.setter
    def float_stable_eps(self, value: float) -> None:
        self.epsilon = value

    def state_count(self) -> int:
        """The sum of the squared gradients."""
        return 1

    def scalars(self, index: Index, count: int) -> Numbers:
        """The common numbers and epsilon."""
        return super().scalars(index, count) | {"epsilon": self.epsilon}

    def _is_lazy(self, index: Index, weight: Any) -> bool:
        return True

    rule = staticmethod(rules.adagrad)


@register
class GroupAdaGrad(AdaGrad):
    """AdaGrad with one rate for each row of a matrix."""

    def __init__(self, eps: float = 1e-5, **kwargs: Any) -> None:
        if kwargs.get("wd"):
            raise ArgumentError(f"GroupAdaGrad has no weight decay, got wd={kwargs['wd']}. Leave it out.")
        super().__init__(eps, **kwargs)

    def state_shape(self, shape: Shape) -> Shape:
        """One column."""
        if len(shape) != 2:
            raise ShapeError(f"GroupAdaGrad updates matrices, got shape {shape}. Use AdaGrad for this weight.")
        return shape[0], 1


@register
class RMSProp(RuleOptimizer):
    """RMSProp (Tieleman and Hinton, 2012), or if `centered`, Graves's form (2013), the only one with momentum.

    `rho` and `momentum` are other names for `gamma1` and `gamma2`.
    """

    gamma1, gamma2, epsilon = settings.number(0, 1), settings.number(), settings.number(0)
    clip_weights = settings.limit()

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.gamma1, self.gamma2 = kwargs.pop("rho", gamma1), kwargs.pop("momentum", gamma2)
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.epsilon, self.centered, self.clip_weights = epsilon, centered, clip_weights

    def state_count(self) -> int:
        """The mean squared gradient; if centered, also the mean gradient and the velocity."""
        return 3 if self.centered else 1

    def create_state(self, index: Index, weight: Any) -> Any:
        """A tuple of zeros, even when there is one state."""
        state = super().create_state(index, weight)
        return state if self.centered else (state,)

    def scalars(self, index: Index, count: int) -> Numbers:
        """The common numbers and its own."""
        own = {"mix": 1 - self.gamma1, "momentum": self.gamma2, "epsilon": self.epsilon}
        return super().scalars(index, count) | own | {"limit": positive_or_infinite(self.clip_weights)}

    rule = staticmethod(rules.rmsprop)


@register
class AdaDelta(RuleOptimizer):
    """AdaDelta (Zeiler, 2012), which finds its own step size.

    The learning rate, 1 by default, scales the steps of `np` weights, as in MXNet 2.0.
    Those of `nd` weights ignore it, as in MXNet 1.x.
    """

    rho, epsilon = settings.number(0, 1), settings.number(0)

    def __init__(
        self, rho: float = 0.9, epsilon: float = 1e-5, *, learning_rate: float | None = None, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=DefaultRate(1) if learning_rate is None else learning_rate, **kwargs)
        self.rho, self.epsilon = rho, epsilon

    def state_count(self) -> int:
        """The running means of the squared gradient and of the squared step."""
        return 2

    def scalars(self, index: Index, count: int) -> Numbers:
        """The common numbers and its own."""
        return super().scalars(index, count) | {"mix": 1 - self.rho, "epsilon": self.epsilon}

    def rule(self, weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
        """One step of about the size of the recent ones."""
        grad = clipped(grad, s)
        power = blend(states[0], grad * grad, s["mix"])
        step = P.sqrt((states[1] + s["epsilon"]) / (power + s["epsilon"])) * grad
        return [weight - s["lr"] * (step + s["wd"] * weight), power, blend(states[1], step * step, s["mix"])]

    def _rule_for(self, dialect: Dialect) -> Rule:
        return self.rule if dialect is NUMPY else self._rule_without_rate

    def _rule_without_rate(self, weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
        return self.rule(weight, grad, states, s | {"lr": P.cast(1, weight.dtype)})


@register
class Ftrl(RuleOptimizer):
    """Follow the regularised leader (McMahan et al., 2013), with L1 penalty `lamda1`."""

    lamda1, beta = settings.number(), settings.number()

    def __init__(
        self, lamda1: float = 0.01, learning_rate: float = DefaultRate(0.1), beta: float = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._start_at(learning_rate)  # a scheduler keeps a rate of its own
        self.lamda1, self.beta = lamda1, beta

    def state_count(self) -> int:
        """The sums of the adjusted gradients and of the squared ones."""
        return 2

    def scalars(self, index: Index, count: int) -> Numbers:
        """The common numbers and its own."""
        return super().scalars(index, count) | {"lamda1": self.lamda1, "beta": self.beta}

    def _is_lazy(self, index: Index, weight: Any) -> bool:
        return "row_sparse" in (weight.stype, getattr(self.param_dict.get(index), "_stype", None))

    rule = staticmethod(rules.ftrl)


@register
class FTML(WithMoments):
    """Follow the moving leader (Zheng and Kwok, 2017)."""

    def __init__(self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any) -> None:
        super().__init__(kwargs.pop("learning_rate", None), beta1, beta2, epsilon, **kwargs)

    def state_count(self) -> int:
        """The last scale, and the running means of the squared gradient and of the adjusted one."""
        return 3

    rule = staticmethod(rules.ftml)
