"""`Module`: a Symbol with its parameters and an optimizer, over one Executor for each shape of batch."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from autodiff import initializer as initializers
from autodiff import kvstore as kvstores
from autodiff import optimizer as optimizers
from autodiff.core.devices import usable
from autodiff.core.errors import ArgumentError, MXNetError, UnsupportedError
from autodiff.distributed.job import world
from autodiff.formats import kinds
from autodiff.formats.atomic import Path
from autodiff.kvstore.distributed import exchanged, same_update
from autodiff.legacy.io import DataBatch, DataDesc
from autodiff.legacy.model import load_checkpoint, save_checkpoint
from autodiff.legacy.module.base_module import BaseModule
from autodiff.optimizer import checkpoint
from autodiff.symbol import nodes
from autodiff.symbol.checkpoints import params_path
from autodiff.symbol.executor import Executor

__all__ = ["Module"]

_MOST_EXECUTORS = 8


def _described(given: Any, names: Sequence[str], role: str) -> list[DataDesc]:
    found = [desc if isinstance(desc, DataDesc) else DataDesc(*desc) for desc in given or ()]
    if found and sorted(desc.name for desc in found) != sorted(names):
        raise ArgumentError(
            f"Module: the {role} provided is named {[desc.name for desc in found]}, and {role}_names is {list(names)}. "
            "Make them the same."
        )
    return found


class Module(BaseModule):
    """Trains or runs `symbol`. Its arguments other than the data, labels and states are the parameters.

    A list of CPU devices counts as the first of them, which uses every core.
    """

    _has_replicas = False  # whether other ranks of an MPI job train it too
    _monitor: Any = None

    def __init__(
        self,
        symbol: Any,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Any = None,
        work_load_list: Any = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
    ) -> None:
        super().__init__(logger)
        self._symbol, arguments = symbol, symbol.list_arguments()
        self._context = list(map(usable, context if isinstance(context, list | tuple) else [context]))
        self.data_names, self.label_names = list(data_names or ()), list(label_names or ())
        self._fixed_param_names, self._state_names = list(fixed_param_names or ()), list(state_names or ())
        for name in {*self.data_names, *self._fixed_param_names, *self._state_names} - set(arguments):
            raise ArgumentError(f"Module: the symbol has no argument {name!r}. It starts with {arguments[:3]}.")
        inputs = {*self.data_names, *self.label_names, *self._state_names}
        self._unfed_labels = sorted(nodes.label_names(symbol._outputs) - inputs)
        inputs.update(self._unfed_labels)
        self._param_names = [name for name in dict.fromkeys(arguments) if name not in inputs]
        self.output_names = symbol.list_outputs()
        self._executors: dict[Any, Executor] = {}
        self._loaded: tuple[Any, Any, Path | None] | None = None  # values that wait for `bind`, and their file
        self._states_file: Path | None = None

    @classmethod
    def load(cls, prefix: Path, epoch: int, load_optimizer_states: bool = False, **kwargs: Any) -> Self:
        """A module with the graph and the values of a checkpoint; `kwargs` are the constructor's."""
        symbol, *params = load_checkpoint(prefix, epoch)
        module = cls(symbol, **kwargs)
        module._wait_for_bind(params[0], params[1], params_path(prefix, epoch))
        module._states_file = params_path(prefix, epoch, "states") if load_optimizer_states else None
        return module

    def _wait_for_bind(self, arg_params: Any, aux_params: Any, path: Path | None) -> None:
        self._loaded, self.params_initialized = (arg_params, aux_params, path), True

    def save_checkpoint(
        self, prefix: Path, epoch: int, save_optimizer_states: bool = False, remove_amp_cast: bool = True
    ) -> None:
        """Write the graph and the parameters, and perhaps the optimizer's states as `prefix-0007.states`."""
        save_checkpoint(prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast)
        if save_optimizer_states:
            self.save_optimizer_states(params_path(prefix, epoch, "states"))

    def _require(self, *steps: str) -> None:
        done = {
            "bind": self.binded,
            "init_params": self.params_initialized,
            "init_optimizer": self.optimizer_initialized,
        }
        for step in steps:
            if not done[step]:
                raise MXNetError(f"Module: call {step} first.")

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Module | None = None,
        grad_req: Any = "write",
    ) -> None:
        """Make the arrays, for lists of `DataDesc` or of (name, shape). `shared_module` lends its parameters."""
        if self._stays_bound(force_rebind):
            return
        if inputs_need_grad and not for_training:
            raise ArgumentError("Module.bind: inputs_need_grad needs for_training=True.")
        if isinstance(grad_req, list | tuple):
            grad_req = dict(zip(self._symbol.list_arguments(), grad_req, strict=False))
        trained = [name for name in self._param_names if name not in self._fixed_param_names and for_training]
        self._requests = {
            name: grad_req if isinstance(grad_req, str) else grad_req.get(name, "write")
            for name in trained + self.data_names * inputs_need_grad
        }
        if shared_module is not None:
            shared_module._require("bind", "init_params")
        donor = shared_module or (self if self.binded else None)
        self._executors = {}
        self._switch(data_shapes, label_shapes, donor._executor if donor else None)
        if shared_module is None and self._loaded:
            arguments, states, path = self._loaded
            with kinds.naming(path):
                self._copy_params(arguments, states, allow_missing=False, allow_extra=True)
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad
        self._loaded, self.params_initialized = None, self.params_initialized or shared_module is not None
        if shared_module is not None and shared_module.optimizer_initialized:
            self.borrow_optimizer(shared_module)

    def _switch(self, data_shapes: Any, label_shapes: Any, donor: Executor | None) -> None:
        data, labels = _described(data_shapes, self.data_names, "data"), label_shapes
        labels = _described(labels, self.label_names, "label") if self.label_names else []
        key = tuple((desc.name, tuple(desc.shape)) for desc in data + labels)
        if key not in self._executors:
            known = set(self._symbol.list_arguments())
            given = [desc for desc in data + labels if desc.name in known]
            shared = (
                {name: donor.arg_dict[name] for name in self._param_names if name in donor.arg_dict} if donor else {}
            )
            values = shared or (self._loaded[0] if self._loaded else {})
            sizes = {name: x.shape for name, x in values.items() if name in self._param_names}
            with kinds.naming(self._loaded[2] if self._loaded else None):
                executor = self._symbol.simple_bind(
                    self._context[0],
                    self._requests,
                    {desc.name: desc.dtype for desc in given},
                    shared_arg_names=shared,
                    shared_exec=donor,
                    **sizes | {desc.name: desc.shape for desc in given},
                )
            self._executors = dict(list(self._executors.items())[1 - _MOST_EXECUTORS :]) | {key: executor}
        self._executor, self.data_shapes, self.label_shapes = self._executors[key], data, labels or None
        if self._monitor is not None:
            self._monitor.install(self._executor)

    def install_monitor(self, mon: Any) -> None:
        """Let a `Monitor` watch it, for batches of every shape."""
        self._require("bind")
        self._monitor = mon
        mon.install(self._executor)

    def reshape(self, data_shapes: Any, label_shapes: Any = None) -> None:
        """Take batches of other shapes from now on. `forward` does this by itself."""
        self._require("bind")
        self._switch(data_shapes, label_shapes, self._executor)

    @property
    def output_shapes(self) -> list[tuple[str, Any]]:
        """The name and the shape of each output."""
        self._require("bind")
        return [(name, x.shape) for name, x in zip(self.output_names, self._executor.outputs, strict=True)]

    def _arrays(self) -> tuple[dict[str, Any], dict[str, Any]]:
        return {name: self._executor.arg_dict[name] for name in self._param_names}, self._executor.aux_dict

    def get_params(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Copies of the parameters and of the auxiliary states, by name."""
        self._require("init_params")
        arguments, states = self._loaded[:2] if self._loaded else self._arrays()
        return {name: x.copy() for name, x in arguments.items()}, {name: x.copy() for name, x in states.items()}

    def _copy_params(self, arg_params: Any, aux_params: Any, allow_missing: bool, allow_extra: bool) -> set[str]:
        """Copy the given values, and tell whose they were. A dict that is None is not expected to have any."""
        given: dict[str, Any] = {}
        for own, values in zip(self._arrays(), (arg_params, aux_params), strict=True):
            missing = [name for name in own if values is not None and name not in values]
            if missing and not allow_missing:
                raise ArgumentError(f"Module: there are no values for {missing[:8]}. Pass allow_missing=True.")
            given |= {name: x for name, x in (values or {}).items() if name in own}
        if not allow_extra:
            known = self._executor.arg_dict | self._executor.aux_dict
            if extra := [name for name in {**(arg_params or {}), **(aux_params or {})} if name not in known]:
                self.logger.warning("Module: the symbol has no use for the values of %s.", extra[:8])
        self._executor.copy_params_from(given)
        return set(given)

    def init_params(
        self,
        initializer: Any = "default",
        arg_params: Mapping[str, Any] | None = None,
        aux_params: Mapping[str, Any] | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Copy the given values, and fill the rest with `initializer`, by default `Uniform(0.01)`.

        Values that the symbol has no use for are skipped, with a warning unless `allow_extra`.
        """
        self._require("bind")
        if self.params_initialized and not force_init:
            self.logger.warning("Module: the parameters keep their values. Pass force_init=True for new ones.")
            return
        done, attrs = self._copy_params(arg_params, aux_params, allow_missing, allow_extra), self._symbol.attr_dict()
        fill = initializers.Uniform(0.01) if initializer == "default" else initializer
        for arrays in self._arrays() if fill is not None else ():
            for name in sorted(arrays.keys() - done):
                fill(initializers.InitDesc(name, attrs.get(name)), arrays[name])
        self.params_initialized = True

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = (("learning_rate", 0.01),),
        force_init: bool = False,
    ) -> None:
        """Choose the optimizer. One that is given by name gets `rescale_grad = 1 / batch size` by default.

        With "dist_sync", every rank takes the parameters of rank 0, and the batch is that of all ranks together.
        """
        self._require("bind", "init_params")
        if self.optimizer_initialized and not force_init:
            self.logger.warning("Module: it keeps its optimizer. Pass force_init=True for a new one.")
            return
        store = kvstores.create(kvstore) if isinstance(kvstore, str) else kvstore
        self._has_replicas = getattr(store, "num_workers", 1) > 1
        if self._has_replicas:
            arrays = [array for group in self._arrays() for array in group.values()]
            with exchanged(arrays) as values:
                world().spread("spreads the model's parameters", values)
        names = dict(enumerate(self._param_names))
        if isinstance(optimizer, str):
            first = self.data_shapes[0]
            batch_size = np.array([first.shape[max(first.get_batch_axis(first.layout), 0)]])
            if self._has_replicas:
                world().sum("counts the batch", [batch_size])
            settings = {"rescale_grad": 1 / batch_size.item()} | dict(optimizer_params)
            optimizer = optimizers.create(optimizer, sym=self._symbol, param_idx2name=names, **settings)
        optimizer.idx2name = optimizer.idx2name or names
        self._optimizer, self._updater, self.optimizer_initialized = optimizer, optimizers.get_updater(optimizer), True
        self._indexes = {name: index for index, name in names.items()}
        if self._states_file:
            self.load_optimizer_states(self._states_file)
            self._states_file = None

    def borrow_optimizer(self, shared_module: Module) -> None:
        """Use the optimizer of another module, with its states."""
        shared_module._require("init_optimizer")
        self._optimizer, self._updater = shared_module._optimizer, shared_module._updater
        self._has_replicas, self.optimizer_initialized = shared_module._has_replicas, True
        self._indexes = shared_module._indexes
        for name in self._param_names:  # a state goes with a name, wherever this graph has it
            self._optimizer.idx2name.setdefault(self._indexes.setdefault(name, len(self._indexes)), name)

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        """Compute the outputs for a batch of any shape; in training mode by default if it was bound for training."""
        self._require("bind", "init_params")
        if len(data_batch.data) != len(self.data_shapes):
            raise ArgumentError(f"Module.forward: got {len(data_batch.data)} arrays for the data {self.data_names}.")
        labels = self.label_shapes or [DataDesc(name, ()) for name in self.label_names]
        pairs = [list(zip(self.data_shapes, data_batch.data, strict=True))]
        pairs.append(list(zip(labels, getattr(data_batch, "label", None) or (), strict=False)))
        given = {desc.name: x for part in pairs for desc, x in part if desc.name in self._executor.arg_dict}
        if any(x.shape != self._executor.arg_dict[name].shape for name, x in given.items()):
            self.reshape(*[[DataDesc(d.name, x.shape, d.dtype, d.layout) for d, x in part] for part in pairs])
        self._executor.forward(self.for_training if is_train is None else is_train, **given)

    def backward(self, out_grads: Any = None) -> None:
        """Compute the gradients. `out_grads` are needed only for outputs that are not losses."""
        self._require("bind", "init_params")
        if not self.for_training:
            raise MXNetError("Module.backward: there are no gradients. Bind with for_training=True.")
        if self._unfed_labels:
            raise ArgumentError(f"Module.backward: the gradients need {self._unfed_labels}. List them in label_names.")
        self._executor.backward(out_grads)

    def update(self) -> None:
        """Move the parameters along their gradients."""
        self._require("init_optimizer")
        grads, weights = self._executor.grad_dict, self._executor.arg_dict
        trained = {
            self._indexes[name]: name for name in self._param_names if self._requests.get(name, "null") != "null"
        }
        sums = [grads[name] for name in trained.values()]
        if self._has_replicas:
            sums = [grads[x].copy() if self._requests[x] == "add" else grads[x] for x in trained.values()]
            with exchanged(sums) as values:
                world().sum("sums gradients", values)
            with exchanged([*self._executor.aux_dict.values()]) as values:
                world().spread("spreads running statistics", values)
        indexes = {index: index for index in trained}
        with same_update(self._optimizer, indexes) if self._has_replicas else contextlib.nullcontext():
            self._updater(list(trained), sums, [weights[x] for x in trained.values()])

    def _listed(self, arrays: Sequence[Any], merged: bool) -> list[Any]:
        return list(arrays) if merged else [[array] for array in arrays]

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The outputs of the latest `forward`; without `merge_multi_context`, each in a list of its own."""
        self._require("bind")
        return self._listed([x.copy() for x in self._executor.outputs], merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The gradients of the data, from the latest `backward`."""
        if not self.inputs_need_grad:
            raise MXNetError("Module.get_input_grads: the data has none. Bind with inputs_need_grad=True.")
        return self._listed([self._executor.grad_dict[name] for name in self.data_names], merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The arrays of `state_names`."""
        self._require("bind")
        return self._listed([self._executor.arg_dict[name] for name in self._state_names], merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """Overwrite the arrays of `state_names` with `states`, as `get_states` gives them, or with one `value`."""
        if (states is None) == (value is None) or (states is not None and len(states) != len(self._state_names)):
            raise ArgumentError(f"Module.set_states: give either a value, or states for {self._state_names}.")
        for target, new in zip(self.get_states(), states or [value] * len(self._state_names), strict=True):
            target[...] = new[0] if isinstance(new, list) else new

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Add the latest outputs, against `labels`, to a metric."""
        if pre_sliced:
            raise UnsupportedError("Module.update_metric: batches are not split between devices. Leave pre_sliced out.")
        names = [desc.name for desc in self.label_shapes] if self.label_shapes else self.label_names
        eval_metric.update_dict(dict(zip(names, labels or (), strict=False)), self._executor.output_dict)

    def save_optimizer_states(self, fname: Path) -> None:
        """Save the optimizer's states and its counts of updates."""
        self._require("init_optimizer")
        checkpoint.write(fname, self._updater.get_states())

    def load_optimizer_states(self, fname: Path) -> None:
        """Resume from what `save_optimizer_states` wrote."""
        self._require("init_optimizer")
        checkpoint.read(fname, self._updater.set_states)
