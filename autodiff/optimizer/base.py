"""`Optimizer`: hyperparameters, schedules and counts. A built-in one adds a `rule` made of primitives."""

from __future__ import annotations

from typing import Any

from autodiff import primitives as P
from autodiff import registry
from autodiff.core.errors import ArgumentError
from autodiff.primitives import Value

__all__ = ["Optimizer", "create", "register"]


class Optimizer:
    """The base class. Gradients are multiplied by `rescale_grad`, then clipped to `clip_gradient` if it is set."""

    def __init__(
        self,
        rescale_grad: float = 1.0,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float = 0.01,
        lr_scheduler: Any = None,
        begin_num_update: int = 0,
    ) -> None:
        self.rescale_grad, self.wd, self.clip_gradient = rescale_grad, wd, clip_gradient
        self.lr, self.lr_scheduler = learning_rate, lr_scheduler
        self.begin_num_update = self.num_update = begin_num_update
        self.param_dict: dict[int, Any] = {}
        self._index_update_count: dict[int, int] = {}

    @property
    def learning_rate(self) -> float:
        """The learning rate now, from the scheduler if there is one."""
        return self.lr if self.lr_scheduler is None else float(self.lr_scheduler(self.num_update))

    def set_learning_rate(self, lr: float) -> None:
        """Change the learning rate."""
        if self.lr_scheduler is not None:
            raise ArgumentError("set_learning_rate: the lr_scheduler sets the rate. Change the scheduler instead.")
        self.lr = lr

    def state_count(self) -> int:
        """How many arrays of a weight's shape the rule keeps; they start at zero."""
        return 0

    def scalars(self, lr: float, wd: float, count: int) -> dict[str, float]:
        """The numbers that `rule` needs for a weight's update number `count`. They may change at no cost."""
        clip = self.clip_gradient if self.clip_gradient and self.clip_gradient > 0 else float("inf")
        return {"lr": lr, "wd": wd, "rescale": self.rescale_grad, "clip": clip}

    def rule(self, weight: Value, grad: Value, states: list[Value], s: dict[str, Value]) -> list[Value]:
        """The new weight, then the new states. `s` holds what `scalars` gave."""
        raise NotImplementedError(f"{type(self).__name__} must define rule.")


def clipped(grad: Value, s: dict[str, Value]) -> Value:
    """A gradient held within the optimizer's `clip_gradient`."""
    return P.clip(grad, -s["clip"], s["clip"])


register = registry.get_register_func(Optimizer, "optimizer")
create = registry.get_create_func(Optimizer, "optimizer")
