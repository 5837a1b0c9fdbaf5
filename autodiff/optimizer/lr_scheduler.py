"""Learning-rate schedules. Each is a pure function of the number of updates, so it can be plotted and then used."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any

from autodiff.core import settings
from autodiff.core.errors import ArgumentError
from autodiff.core.sources import users_line

__all__ = ["CosineScheduler", "FactorScheduler", "LRScheduler", "MultiFactorScheduler", "PolyScheduler"]


class DefaultRate(float):
    """A learning rate in a signature, which can be told from one that the caller gave."""


_BASE_LR = DefaultRate(0.01)


class LRScheduler:
    """The base class; a subclass defines `__call__(num_update)`.

    For `warmup_steps` updates the rate climbs from `warmup_begin_lr` to `base_lr` ("linear") or waits ("constant").
    Without a `base_lr`, it takes the `learning_rate` that its optimizer is given.
    """

    _has_own_rate = True
    warmup_steps, warmup_mode = settings.number(0), settings.one_of("linear", "constant")

    def __init__(
        self, base_lr: float = _BASE_LR, warmup_steps: int = 0, warmup_begin_lr: float = 0, warmup_mode: str = "linear"
    ) -> None:
        self._require(warmup_begin_lr <= base_lr, f"warmup_begin_lr={warmup_begin_lr} exceeds base_lr={base_lr}")
        self._has_own_rate = not isinstance(base_lr, DefaultRate)
        self._peak_at(base_lr if self._has_own_rate else float(base_lr))
        self.warmup_steps, self.warmup_begin_lr, self.warmup_mode = warmup_steps, warmup_begin_lr, warmup_mode

    def _peak_at(self, rate: float) -> None:
        self.base_lr = self.warmup_final_lr = rate

    def _require(self, condition: bool, complaint: str) -> None:
        if not condition:
            raise ArgumentError(f"{type(self).__name__}: {complaint}.")

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate for an update within the warm-up."""
        self._require(num_update < self.warmup_steps, f"update {num_update} is past the warm-up")
        progress = num_update / self.warmup_steps if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + (self.warmup_final_lr - self.warmup_begin_lr) * progress

    def __call__(self, num_update: int) -> float:
        """The rate for update number `num_update`."""
        return self.get_warmup_lr(num_update) if num_update < self.warmup_steps else self._after_warmup(num_update)

    def _after_warmup(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")


class FactorScheduler(LRScheduler):
    """Multiplies the rate by `factor` after every `step` updates, down to `stop_factor_lr`."""

    step, factor = settings.duration(), settings.number(0, 1)

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = _BASE_LR,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.step, self.factor, self.stop_factor_lr = step, factor, stop_factor_lr

    def _after_warmup(self, num_update: int) -> float:
        drops = math.ceil(num_update / self.step) - 1
        return max(self.base_lr * self.factor**drops, self.stop_factor_lr) if drops > 0 else self.base_lr


class MultiFactorScheduler(LRScheduler):
    """Multiplies the rate by `factor` after each of the updates listed in `step`."""

    factor = settings.number(0, 1)

    def __init__(
        self,
        step: Sequence[int],
        factor: float = 1,
        base_lr: float = _BASE_LR,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        rising = hasattr(step, "__len__") and all(low < high for low, high in itertools.pairwise([0, *step]))
        self._require(rising, f"step must be a rising list of positive numbers, got {step}")
        self.step, self.factor = list(step), factor

    def _after_warmup(self, num_update: int) -> float:
        return self.base_lr * self.factor ** bisect.bisect_left(self.step, num_update)


class _Annealing(LRScheduler):
    """Falls to `final_lr` at `max_update`. A `base_lr` that it is given holds, whatever the optimizer's rate."""

    max_update = settings.duration()

    def __init__(
        self,
        max_update: int,
        base_lr: float = _BASE_LR,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.max_update, self.final_lr = max_update, final_lr

    @property
    def max_steps(self) -> Any:
        """The number of updates over which the rate falls."""
        return self.max_update - self.warmup_steps

    def _peak_at(self, rate: float) -> None:
        super()._peak_at(rate)
        self.base_lr_orig = rate

    def _after_warmup(self, num_update: int) -> float:
        if num_update >= self.max_update:
            return self.final_lr
        progress = (num_update - self.warmup_steps) / self.max_steps
        return self.final_lr + (self.base_lr_orig - self.final_lr) * self._remaining(progress)

    def _remaining(self, progress: float) -> float:
        raise NotImplementedError


class PolyScheduler(_Annealing):
    """Falls from `base_lr` to `final_lr` at `max_update`, as the remaining share of updates to the power `pwr`."""

    power = settings.number(0)

    def __init__(
        self,
        max_update: int,
        base_lr: float = _BASE_LR,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _remaining(self, progress: float) -> float:
        return math.pow(1 - progress, self.power)


class CosineScheduler(_Annealing):
    """Falls from `base_lr` to `final_lr` at `max_update`, along half a cosine wave."""

    def _remaining(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2


def warn_of_replaced_rate(title: str, schedule: Any, rate: float) -> None:
    """Warn if the `rate` of the optimizer `title` is about to replace another that `schedule` was given."""
    own = getattr(schedule, "base_lr", rate)
    is_given = getattr(schedule, "_has_own_rate", True) or own != _BASE_LR  # a subclass may set it afterwards
    if is_given and own != rate and not isinstance(schedule, _Annealing):
        kind = "default learning_rate" if isinstance(rate, DefaultRate) else "learning_rate"
        text = f"{title}: its {kind}, {rate}, replaces the schedule's base_lr, {own}. Give both the same rate."
        warnings.warn_explicit(text, UserWarning, *users_line() or (__file__, 0))
