"""Optimizers for large batches, which scale each layer's step by the size of its weight."""

from __future__ import annotations

from typing import Any

from autodiff import primitives as P
from autodiff.core import settings
from autodiff.operators import update_rules as rules
from autodiff.operators.update_rules import Scalars
from autodiff.optimizer.adam import WithMoments
from autodiff.optimizer.base import Index, register
from autodiff.optimizer.descent import SGD, WithMomentum
from autodiff.optimizer.fused import Numbers, positive_or_infinite
from autodiff.optimizer.lr_scheduler import DefaultRate
from autodiff.primitives import Value

__all__ = ["LAMB", "LANS", "LARS", "LBSGD"]

_WARMUP_POWERS = {"linear": 1.0, "power2": 2.0, "sqrt": 0.5, "lars": 0.0}


@register
class LARS(SGD):
    """Layer-wise adaptive rate scaling (You et al., 2017), which `param_idx2name` can spare biases, betas and gammas.

    `momentum_correction` rescales the velocity when the learning rate changes. `epsilon` is another name for `eps`.
    """

    _goes_row_by_row = False
    eta, epsilon = settings.number(), settings.number(0)

    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        self.epsilon = kwargs.pop("epsilon", eps)
        super().__init__(momentum, lazy_update, **kwargs)
        self.eta, self.momentum_correction = eta, momentum_correction
        self._rates = (-1, 0.0, 0.0)  # the latest update's number, the rate before it, and its own

    @property
    def eps(self) -> Any:
        """Gluon 1.x's name for `epsilon`."""
        return self.epsilon

    @eps.setter
    def eps(self, value: float) -> None:
        self.epsilon = value

    def _decays(self, name: str) -> bool:
        return name.endswith("_weight")

    def _multipliers(self, index: Index) -> tuple[float, ...]:
        return *super()._multipliers(index), not self.idx2name.get(index, "").endswith(("bias", "beta", "gamma"))

    def scalars(self, index: Index, count: int) -> Numbers:
        """SGD's numbers with the momentum corrected, and whether this weight's rate is scaled."""
        if self._rates[0] != self.num_update:
            self._rates = (self.num_update, self._rates[2], self.learning_rate)
        _, before, now = self._rates
        momentum = self.momentum * (now / before if self.momentum_correction and before else 1)
        own = {"momentum": momentum, "eta": self.eta, "epsilon": self.epsilon, "scaled": self._multipliers(index)[2]}
        return super().scalars(index, count) | own

    def rule(self, weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
        """SGD's step, at a rate in proportion to the weight's size over the gradient's."""
        trust = P.where(s["scaled"] > 0, rules.lars_trust(rules.norm(weight), rules.norm(grad), s), 1)
        return rules.sgd(weight, grad, states, s | {"lr": s["lr"] * trust})


@register
class LBSGD(WithMomentum):
    """SGD that steps once in `batch_scale` updates, by their mean gradient.

    Its rate grows `batch_scale`-fold over `warmup_epochs`, along a "linear", "power2" or "sqrt" curve.
    The strategy "lars" scales it by the weight's size over the gradient's instead.
    """

    _goes_row_by_row = False
    warmup_strategy, batch_scale = settings.one_of(*_WARMUP_POWERS), settings.number(1)
    warmup_epochs, updates_per_epoch, init_updates = settings.number(0), settings.number(0), settings.number(0)

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool | None = None,
        warmup_strategy: str = "linear",
        warmup_epochs: int = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, multi_precision=multi_precision, **kwargs)
        self.warmup_strategy, self.warmup_epochs, self.batch_scale = warmup_strategy, warmup_epochs, batch_scale
        self.updates_per_epoch, self.num_epochs = updates_per_epoch, num_epochs
        self.init_updates = begin_epoch * updates_per_epoch

    def _is_lazy(self, index: Index, weight: Any) -> bool:
        return self.batch_scale == 1  # or the step is for the rows of earlier gradients too

    def state_count(self) -> int:
        """The velocity, and the sum of the gradients since the last step."""
        return 2

    def scalars(self, index: Index, count: int) -> Numbers:
        """SGD's numbers, the warm-up's factor, and whether a step is due."""
        progress = min(1, (self.init_updates + count) / max(1, self.warmup_epochs * self.updates_per_epoch))
        return super().scalars(index, count) | {
            "boost": 1 + (self.batch_scale - 1) * progress ** _WARMUP_POWERS[self.warmup_strategy],
            "lars": self.warmup_strategy == "lars",
            "batches": self.batch_scale,
            "due": count % self.batch_scale == 0,
        }

    def rule(self, weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
        """Add the gradient to the sum, and if a step is due, take it."""
        total, due = states[1] + grad, s["due"] > 0
        mean, size = total / s["batches"], P.reduce_sum(weight * weight)
        raw = mean / s["rescale"]
        trust = P.clip(P.sqrt(size / (P.reduce_sum(raw * raw) + s["wd"] * size + 1e-18)), 0.01, 100)
        rate = s["lr"] * P.where(s["lars"] > 0, trust, s["boost"])
        moved, velocity = rules.sgd(weight, mean, states, s | {"lr": rate})
        return [P.where(due, moved, weight), P.where(due, velocity, states[0]), P.where(due, 0, total)]


@register
class LAMB(WithMoments):
    """Adam's direction at the length of the weight, which the bounds limit (You et al., 2020)."""

    lower_bound, upper_bound = settings.limit(), settings.limit()

    def __init__(
        self,
        learning_rate: float = DefaultRate(0.001),
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, **kwargs)
        self.lower_bound, self.upper_bound, self.bias_correction = lower_bound, upper_bound, bias_correction

    def _corrects_bias(self) -> bool:
        return self.bias_correction

    def scalars(self, index: Index, count: int) -> Numbers:
        """Adam's numbers and the bounds."""
        bounds = {"lower": self.lower_bound or 0, "upper": positive_or_infinite(self.upper_bound)}
        return super().scalars(index, count) | bounds

    rule = staticmethod(rules.lamb)


@register
class LANS(LAMB):
    """LAMB on gradients of unit length, with Nesterov's momentum (Zheng et al., 2020)."""

    rule = staticmethod(rules.lans)
