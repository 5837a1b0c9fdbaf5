"""`Trainer`, which applies an optimizer to parameters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from autodiff import optimizer as optimizers
from autodiff.core.errors import ArgumentError, ArgumentTypeError, AutogradError, UnsupportedError
from autodiff.core.modes import modes
from autodiff.gluon.parameter import Parameter
from autodiff.optimizer.fused import FusedUpdate

__all__ = ["Trainer"]


class Trainer:
    """Updates `params` from their gradients with `optimizer`, a name or an instance, as one compiled call."""

    def __init__(
        self,
        params: Mapping[str, Parameter] | Iterable[Parameter],
        optimizer: str | optimizers.Optimizer,
        optimizer_params: dict[str, Any] | None = None,
        kvstore: Any = "device",
    ) -> None:
        listed = [params[key] for key in sorted(params)] if isinstance(params, Mapping) else params
        if not isinstance(listed, list | tuple) or not all(isinstance(item, Parameter) for item in listed):
            raise ArgumentTypeError(
                "Trainer: params must be a dict or list of Parameters, such as net.collect_params()."
            )
        if kvstore not in (None, "local", "device"):
            raise UnsupportedError(f"Trainer: kvstore={kvstore!r} is not supported. Leave it out.")
        self._params = list(dict.fromkeys(listed))
        self._optimizer: optimizers.Optimizer = optimizers.create(optimizer, **(optimizer_params or {}))
        self._optimizer.param_dict = dict(enumerate(self._params))
        self._scale = self._optimizer.rescale_grad
        self._updater = FusedUpdate(self._optimizer)

    @property
    def optimizer(self) -> optimizers.Optimizer:
        """The optimizer."""
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        """The current learning rate."""
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        """Change the learning rate; nothing is compiled again."""
        self._optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Update every parameter once, with its gradient divided by `batch_size`.

        A parameter that no backward pass reached since the last step is an error, or is skipped.
        """
        if modes.tracer is not None:
            modes.tracer.materialize("updates parameters")
        if not batch_size > 0:
            raise ArgumentError(f"Trainer.step: batch_size must be positive, got {batch_size}.")
        self._optimizer.rescale_grad = self._scale / float(batch_size)
        indexes, weights, leaves = [], [], []
        for index, parameter in enumerate(self._params):
            if parameter._grad_req == "null" or (ignore_stale_grad and parameter._data is None):
                continue
            (weight,) = parameter._data or parameter.list_data()
            leaf = weight._link[0]
            if leaf.fresh:
                indexes.append(index)
                weights.append(weight._data)
                leaves.append(leaf)
            elif not ignore_stale_grad:
                raise AutogradError(
                    f"Trainer.step: no backward pass has reached parameter {parameter.name!r} since the last step. "
                    "If the model leaves it out on purpose, call step with ignore_stale_grad=True."
                )
        self._updater(tuple(indexes), weights, [leaf.grad._data for leaf in leaves])
        for leaf in leaves:
            leaf.fresh = False
