"""Modules that are written with arrays rather than Symbols, to stand in a `SequentialModule`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import Any

from autodiff import ndarray as nd
from autodiff.core.errors import ArgumentError, MXNetError, ShapeError, UnsupportedError
from autodiff.engine.array import Array
from autodiff.legacy.io import DataBatch
from autodiff.legacy.module.base_module import BaseModule

__all__ = ["PythonLossModule", "PythonModule"]


class PythonModule(BaseModule):
    """The base of modules without parameters.

    A subclass defines `_compute_output_shapes`, `forward`, `backward`, `get_outputs` and `get_input_grads`.
    """

    def __init__(
        self,
        data_names: Sequence[str],
        label_names: Sequence[str] | None,
        output_names: Sequence[str],
        logger: Any = logging,
    ) -> None:
        super().__init__(logger)
        self._data_names = list(data_names)
        self._label_names = None if label_names is None else list(label_names)
        self._output_names = list(output_names)
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._output_shapes: Any = None

    data_names = property(lambda self: self._data_names, doc="The names of its data.")
    output_names = property(lambda self: self._output_names, doc="The names of its outputs.")
    data_shapes = property(lambda self: self._data_shapes, doc="The name and shape of each input, once it is bound.")
    label_shapes = property(lambda self: self._label_shapes, doc="The same for its labels, or None.")
    output_shapes = property(lambda self: self._output_shapes, doc="The same for its outputs.")

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: str = "write",
    ) -> None:
        """Note the shapes of its inputs, and work out those of its outputs."""
        if self._stays_bound(force_rebind):
            return
        title = type(self).__name__
        if grad_req != "write":
            raise UnsupportedError(f"{title}.bind: grad_req={grad_req!r} is not supported. Use 'write'.")
        for shapes, names in (data_shapes, self._data_names), (label_shapes, self._label_names):
            given = [name for name, _ in shapes or ()]
            if shapes and given != names:
                raise ArgumentError(f"{title}.bind: got shapes for {given}, and it takes {names}. Try auto_wiring.")
        self._data_shapes = data_shapes
        self._label_shapes = label_shapes
        self._output_shapes = self._compute_output_shapes()
        self.for_training = for_training
        self.inputs_need_grad = inputs_need_grad
        self.binded = True

    def _compute_output_shapes(self) -> list[tuple[str, Any]]:
        raise NotImplementedError(f"{type(self).__name__} must define _compute_output_shapes.")

    def get_params(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """It has no parameters and no auxiliary states."""
        return {}, {}

    def init_params(self, *args: Any, **kwargs: Any) -> None:
        """It has no parameters to fill."""
        self.params_initialized = True

    def init_optimizer(self, *args: Any, **kwargs: Any) -> None:
        """It needs no optimizer."""
        self.optimizer_initialized = True

    def update(self) -> None:
        """It has no parameters to move."""

    def install_monitor(self, mon: Any) -> None:
        """It has no operators to watch."""

    def update_metric(self: Any, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Add its outputs, against `labels`, to a metric, if it was bound with labels."""
        if pre_sliced:
            raise UnsupportedError("update_metric: batches are not split between devices. Leave pre_sliced out.")
        if self._label_shapes is not None:
            eval_metric.update(labels, self.get_outputs())


class PythonLossModule(PythonModule):
    """A last module, whose output is its input, and whose gradient is `grad_func(scores, labels)`.

    That gives an array or a NumPy array. A subclass may instead set `_scores_grad` in `_backward_impl`.
    """

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Sequence[str] = ("data",),
        label_names: Sequence[str] = ("softmax_label",),
        logger: Any = logging,
        grad_func: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        if len(data_names) != 1 or len(label_names) != 1:
            raise ArgumentError(f"PythonLossModule: give one name of each, got {data_names} and {label_names}.")
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        self._name = name
        self._grad_func = grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def _compute_output_shapes(self) -> list[tuple[str, Any]]:
        return [(self._output_names[0], self._data_shapes[0][1])]

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        """Keep the scores and the labels."""
        self._scores = data_batch.data[0]
        self._labels = data_batch.label[0] if getattr(data_batch, "label", None) else None

    def backward(self, out_grads: None = None) -> None:
        """Compute the gradient of the scores."""
        if out_grads is not None:
            raise ArgumentError("PythonLossModule.backward: a loss takes no out_grads. Put it last.")
        if self._scores is None or not self.for_training:
            raise MXNetError("PythonLossModule.backward: bind with for_training=True, and call forward first.")
        self._backward_impl()

    def _backward_impl(self) -> None:
        if self._grad_func is None:
            raise ArgumentError("PythonLossModule: there is no gradient. Give grad_func.")
        gradient = self._grad_func(self._scores, self._labels)
        if not isinstance(gradient, Array):
            gradient = nd.array(gradient, self._scores.context, self._scores.dtype)
        if gradient.shape != self._scores.shape:
            raise ShapeError(f"PythonLossModule: grad_func gave shape {gradient.shape}, not {self._scores.shape}.")
        self._scores_grad = gradient

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The scores."""
        return [self._scores if merge_multi_context else [self._scores]]

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """Their gradient."""
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]
