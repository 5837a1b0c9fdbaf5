"""Stochastic variance-reduced gradients (Johnson and Zhang, 2013)."""

from __future__ import annotations

from typing import Any

from autodiff.core.errors import ArgumentError, MXNetError
from autodiff.legacy.io import DataBatch
from autodiff.legacy.module import Module

__all__ = ["SVRGModule"]


class SVRGModule(Module):
    """A `Module` whose gradients are corrected by those of a snapshot, which `fit` takes every `update_freq` epochs.

    Each step adds the snapshot's mean gradient over all batches, and subtracts its gradient for this one.
    """

    def __init__(self, symbol: Any, *args: Any, update_freq: int | None = None, **kwargs: Any) -> None:
        if not isinstance(update_freq, int) or update_freq < 1:
            raise ArgumentError(f"SVRGModule: update_freq must be a positive number of epochs, got {update_freq!r}.")
        super().__init__(symbol, *args, **kwargs)
        self.update_freq = update_freq
        self._mod_aux = Module(symbol, *args, **kwargs)
        self._mean_gradients: dict[str, Any] | None = None

    def _snapshot_gradients(self) -> dict[str, Any]:
        found = self._mod_aux._executor.grad_dict
        return {name: found[name] for name in self._param_names if self._requests.get(name, "null") != "null"}

    def update_full_grads(self, train_data: Any) -> None:
        """Take a snapshot of the parameters, and compute its mean gradient over `train_data`."""
        self._mod_aux.bind(self.data_shapes, self.label_shapes, force_rebind=True)
        self._mod_aux.set_params(*self.get_params())
        totals: dict[str, Any] = {}
        batches = 0.0
        train_data.reset()
        for batch in train_data:
            self._mod_aux.forward_backward(batch)
            batches += 1
            totals = {name: totals.get(name, 0) + x for name, x in self._snapshot_gradients().items()}
        train_data.reset()
        self._mean_gradients = {name: total / batches for name, total in totals.items()}

    def _start_epoch(self, epoch: int, train_data: Any) -> None:
        if self._mean_gradients is None or epoch % self.update_freq == 0:
            self.update_full_grads(train_data)

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        """As `Module.forward`; in training, for the snapshot too."""
        super().forward(data_batch, is_train)
        if self._mean_gradients is not None and (self.for_training if is_train is None else is_train):
            self._mod_aux.forward(data_batch, is_train=True)

    def backward(self, out_grads: Any = None) -> None:
        """As `Module.backward`, for the snapshot too."""
        super().backward(out_grads)
        if self._mean_gradients is not None:
            self._mod_aux.backward(out_grads)

    def update(self) -> None:
        """Move the parameters along their corrected gradients."""
        if self._mean_gradients is None:
            raise MXNetError("SVRGModule.update: there is no snapshot. Call update_full_grads first.")
        for name, gradient in self._snapshot_gradients().items():
            self._executor.grad_dict[name] += self._mean_gradients[name] - gradient
        super().update()
