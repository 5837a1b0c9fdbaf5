"""The built-in optimizers, with the defaults and the arithmetic of MXNet 1.9.1."""

from __future__ import annotations

import math
from typing import Any

from autodiff import primitives as P
from autodiff.optimizer.base import Optimizer, clipped, register
from autodiff.primitives import Value

__all__ = ["SGD", "Adam"]


@register
class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum."""

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def state_count(self) -> int:
        """The velocity, if there is momentum."""
        return int(self.momentum != 0)

    def scalars(self, lr: float, wd: float, count: int) -> dict[str, float]:
        """The common numbers and the momentum."""
        return super().scalars(lr, wd, count) | {"momentum": self.momentum}

    def rule(self, weight: Value, grad: Value, states: list[Value], s: dict[str, Value]) -> list[Value]:
        """One step down the gradient, or along the velocity."""
        step = s["lr"] * (clipped(grad * s["rescale"], s) + s["wd"] * weight)
        if not states:
            return [weight - step]
        velocity = s["momentum"] * states[0] - step
        return [weight + velocity, velocity]


@register
class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015)."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def state_count(self) -> int:
        """The running means of the gradient and of its square."""
        return 2

    def scalars(self, lr: float, wd: float, count: int) -> dict[str, float]:
        """The common numbers, with the bias corrections folded into the rate."""
        rate = lr * math.sqrt(1 - self.beta2**count) / (1 - self.beta1**count)
        return super().scalars(rate, wd, count) | {
            "mix1": 1 - self.beta1,
            "mix2": 1 - self.beta2,
            "epsilon": self.epsilon,
        }

    def rule(self, weight: Value, grad: Value, states: list[Value], s: dict[str, Value]) -> list[Value]:
        """One step along the mean gradient, scaled by its typical size."""
        grad = clipped(grad * s["rescale"] + s["wd"] * weight, s)
        mean = states[0] + s["mix1"] * (grad - states[0])
        power = states[1] + s["mix2"] * (grad * grad - states[1])
        return [weight - s["lr"] * mean / (P.sqrt(power) + s["epsilon"]), mean, power]
