"""Adam and its variants, which keep running means of the gradient and of its size."""

from __future__ import annotations

import functools
import math
from typing import Any

from autodiff import primitives as P
from autodiff.core import settings
from autodiff.operators import update_rules as rules
from autodiff.operators.update_rules import Scalars, blend, clipped, moments
from autodiff.optimizer.base import Index, register
from autodiff.optimizer.fused import Numbers, RuleOptimizer
from autodiff.optimizer.lr_scheduler import DefaultRate
from autodiff.primitives import Value

__all__ = ["AdaBelief", "Adam", "AdamW", "Adamax", "Nadam"]


class WithMoments(RuleOptimizer):
    """An optimizer that keeps two running means, which forget at the rates `beta1` and `beta2`."""

    beta1, beta2, epsilon = settings.number(0, below=1), settings.number(0, below=1), settings.number(0)

    def __init__(
        self, learning_rate: float | None, beta1: float, beta2: float, epsilon: float, /, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def state_count(self) -> int:
        """The two running means."""
        return 2

    def scalars(self, index: Index, count: int) -> Numbers:
        """The common numbers, the shares of a new sample, and the shares that all samples so far add up to."""
        s = super().scalars(index, count)
        s["mix1"], s["mix2"], s["epsilon"] = 1 - self.beta1, 1 - self.beta2, self.epsilon
        s["filled1"], s["filled2"] = (1 - self.beta1**count, 1 - self.beta2**count) if self._corrects_bias() else (1, 1)
        s["rate"] = s["lr"] * math.sqrt(s["filled2"]) / s["filled1"]
        return s

    def _corrects_bias(self) -> bool:
        return True


@register
class Adam(WithMoments):
    """Adam (Kingma and Ba, 2015).

    With `lazy_update`, the rows that a row-sparse gradient lacks stay as they are, and so do their running means.
    """

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, **kwargs)
        self.lazy_update = lazy_update

    def _is_lazy(self, index: Index, weight: Any) -> bool:
        return bool(self.lazy_update)

    rule = staticmethod(rules.adam)


class _OptionallyCorrected(WithMoments):
    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        correct_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, **kwargs)
        self.correct_bias = correct_bias

    def _corrects_bias(self) -> bool:
        return self.correct_bias


@register
class AdamW(_OptionallyCorrected):
    """Adam with the decay kept out of the running means (Loshchilov and Hutter, 2019).

    Each step takes `learning_rate * wd` of the weight, as in PyTorch.
    """

    rule = staticmethod(rules.adamw)


@register
class AdaBelief(_OptionallyCorrected):
    """Adam scaled by how far the gradient strays from its mean (Zhuang et al., 2020)."""

    rule = staticmethod(rules.adabelief)


@register
class Adamax(WithMoments):
    """Adam under the infinity norm (Kingma and Ba, 2015)."""

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.002),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, **kwargs)

    def rule(self, weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
        """One step along the mean gradient, scaled by its recent peak."""
        grad = clipped(grad + s["wd"] * weight, s)
        mean, peak = blend(states[0], grad, s["mix1"]), P.maximum(states[1] - s["mix2"] * states[1], P.absolute(grad))
        return [weight - s["lr"] / s["filled1"] * mean / (peak + s["epsilon"]), mean, peak]


def _momentum(beta1: float, decay: float, count: int) -> float:
    return beta1 * (1 - 0.5 * 0.96 ** (count * decay))


@functools.lru_cache(maxsize=8)
def _momentum_products(beta1: float, decay: float) -> list[float]:
    """The product of the first 0, 1, 2... momenta, for as long as it can be told from zero beside 1."""
    products = [1.0]
    while products[-1] > 1e-17 and len(products) < 100_000:
        products.append(products[-1] * _momentum(beta1, decay, len(products)))
    return products


@register
class Nadam(WithMoments):
    """Adam with Nesterov's momentum, which warms up at a pace set by `schedule_decay` (Dozat, 2016)."""

    schedule_decay = settings.number(0)

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, **kwargs)
        self.schedule_decay = schedule_decay

    def scalars(self, index: Index, count: int) -> Numbers:
        """Adam's numbers, and the shares of the gradient and of its mean in this step."""
        products = _momentum_products(self.beta1, self.schedule_decay)
        product = products[min(count, len(products) - 1)]
        now, coming = (_momentum(self.beta1, self.schedule_decay, number) for number in (count, count + 1))
        shares = {"of_grad": (1 - now) / (1 - product), "of_mean": coming / (1 - product * coming)}
        return super().scalars(index, count) | shares

    def rule(self, weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
        """Adam's step, looking one update ahead."""
        grad = clipped(grad + s["wd"] * weight, s)
        mean, power = moments(grad, states, s)
        ahead = s["of_grad"] * grad + s["of_mean"] * mean
        return [weight - s["lr"] * ahead / (P.sqrt(power / s["filled2"]) + s["epsilon"]), mean, power]
