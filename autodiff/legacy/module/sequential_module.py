"""`SequentialModule`: modules in a chain."""

from __future__ import annotations

import collections
import copy
import logging
from typing import Any, NamedTuple, Self

from autodiff.core.errors import ArgumentError, MXNetError, UnsupportedError
from autodiff.legacy.io import DataBatch, DataDesc
from autodiff.legacy.module.base_module import BaseModule
from autodiff.legacy.module.module import Module

__all__ = ["SequentialModule"]


class _Link(NamedTuple):
    module: Any
    take_labels: bool
    auto_wiring: bool


def _wired(shapes: Any, names: list[str]) -> list[DataDesc]:
    if len(shapes) != len(names):
        raise ArgumentError(f"SequentialModule: {len(shapes)} outputs cannot be wired to the inputs {names}.")
    return [DataDesc(name, shape) for name, (_, shape) in zip(names, shapes, strict=True)]


class SequentialModule(BaseModule):
    """Modules that run in order, each on the outputs of the one before. It has `Module`'s methods."""

    META_TAKE_LABELS = "take_labels"
    META_AUTO_WIRING = "auto_wiring"

    def __init__(self, logger: Any = logging) -> None:
        super().__init__(logger)
        self._links: list[_Link] = []
        self.label_shapes: Any = None

    def add(self, module: Any, *, take_labels: bool = False, auto_wiring: bool = False) -> Self:
        """Append a module. With `take_labels` it gets the labels and feeds the metric.

        With `auto_wiring`, the outputs before it become its data whatever their names.
        """
        self._links.append(_Link(module, take_labels, auto_wiring))
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    @property
    def _modules(self) -> list[Any]:
        return [link.module for link in self._links]

    def _bound_modules(self) -> list[Any]:
        if not self.binded:
            raise MXNetError("SequentialModule: call bind first.")
        return self._modules

    @property
    def data_names(self) -> list[str]:
        """The first module's."""
        return self._modules[0].data_names if self._links else []

    @property
    def output_names(self) -> list[str]:
        """The last module's."""
        return self._modules[-1].output_names if self._links else []

    @property
    def data_shapes(self) -> Any:
        """The first module's."""
        return self._bound_modules()[0].data_shapes

    @property
    def output_shapes(self) -> Any:
        """The last module's."""
        return self._bound_modules()[-1].output_shapes

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: None = None,
        grad_req: Any = "write",
    ) -> None:
        """Bind each module to the shapes of the outputs before it."""
        if self._stays_bound(force_rebind):
            return
        if shared_module is not None:
            raise UnsupportedError("SequentialModule.bind: shared_module is not supported. Add the same modules.")
        if not self._links:
            raise ArgumentError("SequentialModule.bind: it has no modules. Call add first.")
        for position, (module, take_labels, auto_wiring) in enumerate(self._links):
            module.bind(
                data_shapes=_wired(data_shapes, module.data_names) if auto_wiring else data_shapes,
                label_shapes=label_shapes if take_labels else None,
                for_training=for_training,
                inputs_need_grad=inputs_need_grad or (for_training and position > 0),
                force_rebind=force_rebind,
                grad_req=grad_req,
            )
            data_shapes = module.output_shapes
        self.label_shapes = label_shapes if any(link.take_labels for link in self._links) else None
        self.binded = True
        self.for_training = for_training
        self.inputs_need_grad = inputs_need_grad

    def get_params(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Copies of every module's parameters and auxiliary states, by name."""
        arguments, states = zip(*[module.get_params() for module in self._bound_modules()], strict=True)
        counts = collections.Counter(name for own in (*arguments, *states) for name in own)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ArgumentError(f"SequentialModule: several modules have {repeated[:8]}. Name their layers apart.")
        return dict(collections.ChainMap(*arguments[::-1])), dict(collections.ChainMap(*states[::-1]))

    def init_params(
        self,
        initializer: Any = "default",
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """As `Module.init_params`. Each module takes its own share of the values."""
        for module in self._bound_modules():
            module.init_params(initializer, arg_params, aux_params, allow_missing, force_init, allow_extra=True)
        arguments, states = self.get_params()
        given = {**(arg_params or {}), **(aux_params or {})}
        extra = [name for name in given if name not in arguments and name not in states]
        if extra and not allow_extra:
            self.logger.warning("SequentialModule: no module has a use for the values of %s.", extra[:8])
        self.params_initialized = True

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = (("learning_rate", 0.01),),
        force_init: bool = False,
    ) -> None:
        """As `Module.init_optimizer`. The modules share an optimizer that is given as an object."""
        leader = None
        for module in self._bound_modules():
            if leader is not None and isinstance(module, Module):
                module.borrow_optimizer(leader)  # which numbers its parameters after the others'
                continue
            module.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
            if isinstance(module, Module) and not isinstance(optimizer, str):
                leader = module
        self.optimizer_initialized = True

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        """Run each module in turn."""
        first, *others = self._bound_modules()
        first.forward(data_batch, is_train=is_train)
        for previous, module in zip([first, *others], others, strict=False):
            batch = copy.copy(data_batch)
            batch.data = previous.get_outputs()
            batch.provide_data = _wired([(None, x.shape) for x in batch.data], module.data_names)
            module.forward(batch, is_train=is_train)

    def backward(self, out_grads: Any = None) -> None:
        """Pass the gradients back through each module."""
        first, *others = self._bound_modules()
        for module in reversed(others):
            module.backward(out_grads=out_grads)
            out_grads = module.get_input_grads()
        first.backward(out_grads=out_grads)

    def update(self) -> None:
        """Update each module's parameters."""
        for module in self._bound_modules():
            module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The last module's outputs."""
        return self._bound_modules()[-1].get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The gradients of the first module's data."""
        return self._bound_modules()[0].get_input_grads(merge_multi_context)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Add the outputs of each module that takes labels to a metric."""
        for link in self._links:
            if link.take_labels:
                link.module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        """Let a `Monitor` watch every module."""
        for module in self._bound_modules():
            module.install_monitor(mon)
