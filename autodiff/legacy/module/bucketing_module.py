"""`BucketingModule`: a graph for each kind of batch, such as each sequence length, over one set of parameters."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Self

from autodiff.core import names
from autodiff.core.errors import ArgumentError, MXNetError
from autodiff.formats.atomic import Path
from autodiff.legacy.io import DataBatch
from autodiff.legacy.model import load_params
from autodiff.legacy.module.base_module import BaseModule
from autodiff.legacy.module.module import Module
from autodiff.symbol.checkpoints import params_path

__all__ = ["BucketingModule"]


def _of(holder: str, *attributes: str) -> list[Any]:
    """Properties that give these attributes and methods of one of the modules."""
    return [property(attrgetter(f"{holder}.{name}"), doc=f"As `Module.{name}`.") for name in attributes]


class BucketingModule(BaseModule):
    """Runs each batch with the graph for its `bucket_key`. It has `Module`'s methods and attributes.

    `sym_gen(key)` gives a Symbol, its data's names and its labels' names.
    The graph for `default_bucket_key` must use every parameter.
    """

    # The default bucket answers for the parameters, since it has them all, and the current one for the latest batch.
    get_params, save_optimizer_states, load_optimizer_states = _of(
        "_default", "get_params", "save_optimizer_states", "load_optimizer_states"
    )
    backward, update, update_metric = _of("_curr_module", "backward", "update", "update_metric")
    get_outputs, get_input_grads = _of("_curr_module", "get_outputs", "get_input_grads")
    symbol, get_states, set_states = _of("_curr_module", "symbol", "get_states", "set_states")
    data_names, label_names, output_names = _of("_curr_module", "data_names", "label_names", "output_names")
    data_shapes, label_shapes, output_shapes = _of("_curr_module", "data_shapes", "label_shapes", "output_shapes")

    def __init__(
        self,
        sym_gen: Callable[[Any], tuple[Any, Sequence[str], Sequence[str] | None]],
        default_bucket_key: Hashable = None,
        logger: Any = logging,
        context: Any = None,
        work_load_list: Any = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
    ) -> None:
        if default_bucket_key is None or not callable(sym_gen):
            raise ArgumentError(
                "BucketingModule: give sym_gen, and as default_bucket_key the key of the largest graph."
            )
        super().__init__(logger)
        self._sym_gen, self._default_bucket_key, self._context = sym_gen, default_bucket_key, context
        self._fixed_param_names, self._state_names = list(fixed_param_names or ()), state_names
        self._default = self._curr_module = self._new_module(default_bucket_key)
        self._buckets = {default_bucket_key: self._default}
        self._binding: dict[str, Any] = {}
        self._monitor: Any = None

    def _new_module(self, key: Hashable) -> Module:
        with names.NameManager():  # so that automatic names are the same in every graph
            symbol, data, labels = self._sym_gen(key)
        is_default, arguments = key == self._default_bucket_key, symbol.list_arguments()
        fixed = [name for name in self._fixed_param_names if is_default or name in arguments]
        return Module(symbol, data, labels, self.logger, self._context, None, fixed, self._state_names)

    def _catch_up(self) -> None:
        for flag in "binded", "for_training", "inputs_need_grad", "params_initialized", "optimizer_initialized":
            setattr(self, flag, getattr(self._default, flag))

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: BucketingModule | None = None,
        grad_req: Any = "write",
    ) -> None:
        """Make the arrays of the default bucket. Each other bucket is bound when its first batch comes."""
        if force_rebind or not self.binded:
            self._binding = {"for_training": for_training, "inputs_need_grad": inputs_need_grad, "grad_req": grad_req}
            self._buckets, self._curr_module = {self._default_bucket_key: self._default}, self._default
        donor = shared_module._default if shared_module else None
        self._default.bind(data_shapes, label_shapes, force_rebind=force_rebind, shared_module=donor, **self._binding)
        self._catch_up()

    def init_params(self, *args: Any, **kwargs: Any) -> None:
        """As `Module.init_params`, for every bucket."""
        self._default.init_params(*args, **kwargs)
        self._catch_up()

    def init_optimizer(self, *args: Any, **kwargs: Any) -> None:
        """As `Module.init_optimizer`. The buckets share the optimizer and its states."""
        self._default.init_optimizer(*args, **kwargs)
        for module in self._buckets.values():
            module.borrow_optimizer(self._default)
        self._catch_up()

    def switch_bucket(self, bucket_key: Hashable, data_shapes: Any, label_shapes: Any = None) -> None:
        """Make a bucket the current one, binding it to these shapes if it is new."""
        if not self.binded:
            raise MXNetError("BucketingModule: call bind first.")
        if bucket_key not in self._buckets:
            module = self._new_module(bucket_key)
            own, known = ({*x._param_names, *x.symbol.list_auxiliary_states()} for x in (module, self._default))
            if own - known:
                raise ArgumentError(
                    f"BucketingModule: bucket {bucket_key!r} uses {sorted(own - known)[:8]}, which the default bucket "
                    "lacks. Name the weights alike in every graph, and make the largest the default."
                )
            module.bind(data_shapes, label_shapes, shared_module=self._default, **self._binding)
            self._buckets[bucket_key] = module
            if self._monitor is not None:
                module.install_monitor(self._monitor)
        self._curr_module = self._buckets[bucket_key]

    def install_monitor(self, mon: Any) -> None:
        """Let a `Monitor` watch every bucket."""
        self._monitor = mon
        for module in self._buckets.values():
            module.install_monitor(mon)

    def forward(self, data_batch: DataBatch, is_train: bool | None = None) -> None:
        """Compute the outputs for a batch, in the bucket of its `bucket_key`, or else in the default one."""
        key = getattr(data_batch, "bucket_key", None)
        if key is not None and key not in self._buckets and not data_batch.provide_data:
            raise ArgumentError(
                f"BucketingModule: the batch of bucket {key!r} has no provide_data. Give it its shapes."
            )
        shapes = [getattr(data_batch, name, None) for name in ("provide_data", "provide_label")]
        self.switch_bucket(self._default_bucket_key if key is None else key, *shapes)
        self._curr_module.forward(data_batch, is_train)

    def save_checkpoint(self, prefix: Path, epoch: int, remove_amp_cast: bool = False) -> None:
        """Write `prefix-0007.params`, and `prefix-KEY-symbol.json` for each bucket that has been used."""
        self.save_params(params_path(prefix, epoch))
        for key, module in self._buckets.items():
            module.symbol.save(f"{os.fspath(prefix)}-{key}-symbol.json", remove_amp_cast)

    @classmethod
    def load(cls, prefix: Path, epoch: int, sym_gen: Any = None, default_bucket_key: Any = None, **kwargs: Any) -> Self:
        """A module with the values of a checkpoint, and the graphs of `sym_gen`; `kwargs` are the constructor's."""
        module = cls(sym_gen, default_bucket_key, **kwargs)
        module._default._wait_for_bind(*load_params(prefix, epoch), params_path(prefix, epoch))
        module._catch_up()
        return module

    @classmethod
    def load_dict(
        cls,
        sym_dict: Mapping[Any, Any] | None = None,
        sym_gen: Any = None,
        default_bucket_key: Any = None,
        arg_params: Any = None,
        aux_params: Any = None,
        **kwargs: Any,
    ) -> Self:
        """As `load`, from dicts of values. A bucket in `sym_dict` has that graph in place of `sym_gen`'s."""
        if arg_params is None or not callable(sym_gen):
            raise ArgumentError("BucketingModule.load_dict: give sym_gen and arg_params.")

        def graph_of(key: Any) -> Any:
            symbol, data, labels = sym_gen(key)
            return (sym_dict or {}).get(key, symbol), data, labels

        module = cls(graph_of, default_bucket_key, **kwargs)
        module._default._wait_for_bind(arg_params, aux_params or {}, None)
        module._catch_up()
        return module
