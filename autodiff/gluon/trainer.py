"""`Trainer`, which applies an optimizer to parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from autodiff import kvstore as kvstores
from autodiff import optimizer as optimizers
from autodiff.core.errors import ArgumentError, ArgumentTypeError, StaleGradientError, UnsupportedError
from autodiff.core.interrupts import uninterrupted
from autodiff.core.modes import modes, switched
from autodiff.core.settings import checked
from autodiff.core.storage import storage_of, tick
from autodiff.distributed.communicator import World
from autodiff.distributed.job import world
from autodiff.engine.tape import Leaf
from autodiff.formats.atomic import Path
from autodiff.gluon import training_checkpoint
from autodiff.gluon.parameter import Parameter
from autodiff.gluon.replicas import Replicas
from autodiff.gluon.traced_steps import trace_step
from autodiff.gluon.utils import clip_global_norm
from autodiff.optimizer import checkpoint
from autodiff.tracing.state import Traceable
from autodiff.tracing.tracer import GraphTracer

__all__ = ["Trainer"]

_FRESH = attrgetter("fresh")


def _end_trace(action: str) -> None:
    if modes.tracer is not None:
        modes.tracer.materialize(action)


def _set_rate(trainer: Trainer, lr: float) -> None:
    trainer._optimizer.set_learning_rate(lr)


def _have_equal_gradients(first: Leaf, second: Leaf) -> bool:
    return np.array_equal(first.grad.asnumpy(), second.grad.asnumpy(), equal_nan=True)


def _finish_step(leaves: Iterable[Leaf], replicated: Iterable[list[Any]]) -> None:
    """Mark the gradients as used, and give the other devices the new values of the first."""
    for leaf in leaves:
        leaf.fresh = False
    for first, *others in replicated:
        with switched(recording=False):
            for other in others:
                other[...] = first


def _finish_moved(parameters: Iterable[list[Any]], since: int) -> None:
    """Finish a failed step for those parameters that it wrote, so that a retry does not move them again."""
    with uninterrupted():
        moved = [copies for copies in parameters if storage_of(copies[0]._data).written_at > since]
        _finish_step([copy._leaf for copies in moved for copy in copies], moved)


class Trainer(Traceable):
    """Updates `params` from their gradients with `optimizer`, a name or an instance.

    A built-in optimizer updates them all in one compiled call. A parameter on several devices is updated once,
    from the sum of its gradients, so every local `kvstore` gives the same result. With "dist_sync", every rank of
    an MPI job gets the parameters of rank 0, and gradients are summed over the ranks too.
    With `clip_norm`, a step first scales the gradients so that, over the batch size, they are no longer than that.
    """

    # Code written for MXNet reads these to learn that no key-value store is waiting to be set up.
    _kv_initialized, _kvstore, _params_to_init = True, None, ()

    _usual: tuple[int, list[Any]] = (-1, [])  # when the latest step reached every parameter, and their leaves
    _summed_at = 0  # when `allreduce_grads` last ran, by the clock of writes
    _clip_norm: float | None = None
    _replicas: Replicas | None = None  # set when there are several ranks
    _amp_loss_scaler: Any = None  # set by `amp.init_trainer`

    def __init__(
        self,
        params: Mapping[str, Parameter] | Iterable[Parameter],
        optimizer: str | optimizers.Optimizer,
        optimizer_params: dict[str, Any] | None = None,
        kvstore: Any = "device",
        compression_params: dict[str, Any] | None = None,
        update_on_kvstore: bool | None = None,
        *,
        clip_norm: float | None = None,
    ) -> None:
        if clip_norm is not None:
            self._clip_norm = checked(self, "clip_norm", clip_norm, "a positive number", lambda x: x > 0)
        named: dict[Any, Any] = dict(params) if isinstance(params, Mapping) else {}
        if not named and isinstance(params, Iterable):
            named = dict(enumerate(params))
        if not isinstance(params, Iterable) or not all(isinstance(item, Parameter) for item in named.values()):
            raise ArgumentTypeError(
                "Trainer: params must be a dict or list of Parameters, such as net.collect_params()."
            )
        if kvstore and not isinstance(kvstore, kvstores.KVStore):
            kvstore = kvstores.create(kvstore)
        if not isinstance(optimizer_params, Mapping | None):
            raise ArgumentTypeError(f"Trainer: optimizer_params must be a dict, got {optimizer_params!r}.")
        if compression_params:
            raise UnsupportedError("Trainer: gradient compression is not supported. Leave compression_params out.")
        self._params: list[Parameter] = list(dict.fromkeys(named[key] for key in sorted(named)))
        position = {parameter: index for index, parameter in enumerate(self._params)}
        first_names = {parameter: key for key, parameter in reversed(named.items())}
        self._names = {str(key): position[item] for key, item in named.items() if first_names[item] == key}
        self._optimizer: optimizers.Optimizer = optimizers.create(optimizer, **(optimizer_params or {}))
        self._optimizer.param_dict = dict(enumerate(self._params))
        self._scale = self._optimizer.rescale_grad
        self._updaters = [optimizers.get_updater(self._optimizer)]
        self._joins_devices, self._update_on_kvstore = bool(kvstore), bool(update_on_kvstore)
        if kvstore and kvstore.num_workers > 1:
            self._replicas = Replicas(self._named_parameters())

    def _named_parameters(self) -> dict[str, Parameter]:
        return {name: self._params[index] for name, index in self._names.items()}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_usual": Trainer._usual, "_summed_at": 0}  # the copy's parameters have other leaves

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._optimizer.param_dict = dict(enumerate(self._params))  # an optimizer is copied without them

    @property
    def optimizer(self) -> optimizers.Optimizer:
        """The optimizer."""
        _end_trace("reads a Trainer's optimizer")
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        """The current learning rate."""
        _end_trace("reads a Trainer's learning rate")
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        """Change the learning rate; nothing is compiled again."""
        tracer = modes.tracer
        if (
            isinstance(tracer, GraphTracer)
            and isinstance(lr, int | float)
            and tracer.tape.may_call_first(self._optimizer)
        ):
            tracer.tape.call_first(partial(_set_rate, tracer.tape.weakly(self)), lr)
            return
        _end_trace("sets a learning rate")
        self._optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Update every parameter once, with its gradient, summed over devices and ranks, divided by `batch_size`.

        That is the batch size of all ranks together.
        A parameter that no backward pass reached since the last step is an error, or is skipped.
        """
        if modes.tracer is not None and self._is_traced(Trainer.step, batch_size, ignore_stale_grad):
            return
        self._set_batch_size(batch_size)
        if self._replicas is None:
            self._update(ignore_stale_grad, reduced=False)
        else:
            self._replicas.sum_gradients()
            self.update(batch_size, ignore_stale_grad)

    def allreduce_grads(self) -> None:
        """Give every device, on every rank, the sum of the gradients, which can then be changed before `update`."""
        if self._replicas is not None or any(len(parameter._data or ()) > 1 for parameter in self._params):
            _end_trace("sums gradients over devices or ranks")
        if self._replicas is not None:
            self._replicas.sum_gradients()
            return
        for parameter in self._params:
            copies = parameter._data or ()
            if len(copies) > 1 and copies[0]._leaf and (fresh := self._fresh(parameter, True)):
                total = kvstores.total([leaf.grad for leaf in fresh])
                with uninterrupted(), switched(recording=False):
                    for copy in copies:
                        copy._leaf.grad[...], copy._leaf.fresh = total, True
        self._summed_at = tick()

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """The second half of `step`, for use after `allreduce_grads`: it reads the first device's gradients."""
        if modes.tracer is not None and self._is_traced(Trainer.update, batch_size, ignore_stale_grad):
            return
        self._set_batch_size(batch_size)
        if self._replicas is None:
            self._require_sums()
            self._update(ignore_stale_grad)
        else:
            with self._replicas.updating(self._optimizer):
                self._update(ignore_stale_grad)

    def _require_sums(self) -> None:
        """Refuse to drop the gradients of the other devices. Equal ones may have been summed by other means."""
        for parameter in self._params:
            copies = parameter._data or ()
            fresh = self._fresh(parameter, True) if len(copies) > 1 and copies[0]._leaf else []
            for other in fresh[1:]:
                if other.storage.written_at > self._summed_at and not _have_equal_gradients(fresh[0], other):
                    raise ArgumentError(
                        f"Trainer.update: the gradients of parameter {parameter.name!r} on {parameter.list_ctx()} "
                        "have not been summed. Call allreduce_grads() first, or call step."
                    )

    def _is_traced(self, method: Callable[..., None], batch_size: float, ignore_stale_grad: bool) -> bool:
        tracer = modes.tracer
        if isinstance(tracer, GraphTracer):
            return trace_step(self, tracer, method, batch_size, ignore_stale_grad)
        _end_trace("updates parameters")
        return False

    def _set_batch_size(self, batch_size: float) -> None:
        if batch_size is None or not abs(batch_size) > 0:
            raise ArgumentError(f"Trainer: batch_size must be a number other than 0, got {batch_size}.")
        scale = self._scale / float(batch_size)
        if scale != self._optimizer.rescale_grad:  # setting it runs a check
            self._optimizer.rescale_grad = scale

    def _update(self, ignore_stale_grad: bool = False, reduced: bool = True) -> None:
        if self._amp_loss_scaler is not None and self._amp_loss_scaler.skips_step(self):
            return
        generation, leaves = self._usual
        is_usual = self._clip_norm is None and generation == Parameter._generation and all(map(_FRESH, leaves))
        if not (is_usual and self._updaters[0].repeat(partial(_finish_step, leaves, ()))):
            self._update_afresh(ignore_stale_grad, reduced)

    def _update_afresh(self, ignore_stale_grad: bool, reduced: bool) -> None:
        indexes, weights, grads, leaves, replicated = [], [], [], [], []
        for index, parameter in enumerate(self._params):
            copies = parameter._data
            if copies is None:
                if parameter._grad_req != "null" and not ignore_stale_grad:
                    parameter._arrays()  # raises, saying why there are no values
                continue
            link = copies[0]._link
            if link is None or parameter._grad_req == "null":
                continue
            if link[0].fresh and len(copies) == 1:
                leaves.append(link[0])
                grads.append(link[0].grad)
            elif fresh := self._fresh(parameter, ignore_stale_grad):
                leaves += fresh
                grads.append(fresh[0].grad if reduced else kvstores.total([leaf.grad for leaf in fresh]))
                replicated.append(copies)
            else:
                continue
            indexes.append(index)
            weights.append(copies[0])
        if self._clip_norm is not None and grads and self._optimizer.rescale_grad:
            clip_global_norm(grads, self._clip_norm / abs(self._optimizer.rescale_grad))
        self._usual = Trainer._usual  # if this step fails, the updater may be left with other weights
        started_at = tick()
        try:
            self._updaters[0].update_all(indexes, grads, weights, partial(_finish_step, leaves, replicated))
        except BaseException:
            _finish_moved([self._params[index]._arrays() for index in indexes], started_at)
            raise
        whole = not replicated and len(leaves) == sum(parameter._grad_req != "null" for parameter in self._params)
        self._usual = (Parameter._generation if whole else -1, leaves)

    def _fresh(self, parameter: Parameter, ignore_stale_grad: bool) -> list[Any]:
        """The leaves of those copies of a parameter that a backward pass reached since the last step."""
        copies = parameter._arrays()
        if len(copies) > 1 and not self._joins_devices:
            raise UnsupportedError(
                f"Trainer: without a kvstore, the copies of parameter {parameter.name!r} on {parameter.list_ctx()} "
                "would drift apart. Leave kvstore at its default."
            )
        stale = [copy.device for copy in copies if not copy._leaf.fresh]
        if stale and not ignore_stale_grad:
            raise StaleGradientError(
                f"Trainer: no backward pass has reached parameter {parameter.name!r} on {stale[0]} since the last "
                "step. If the model leaves it out on purpose, or to finish a step that failed part-way, call step with "
                "ignore_stale_grad=True."
            )
        return [copy._leaf for copy in copies if copy._leaf.fresh]

    def _states(self) -> bytes:
        _end_trace("saves a Trainer's states")
        return checkpoint.dump(self._optimizer, self._updaters[0].states, True, self._names)

    def _restore_states(self, content: bytes) -> None:
        _end_trace("loads a Trainer's states")
        with uninterrupted():
            self._updaters[0].states = checkpoint.restore(self._optimizer, content, self._names)

    def save_states(self, fname: Path) -> None:
        """Write the optimizer's states, counts, settings and schedule, so that training can resume exactly."""
        checkpoint.write(fname, self._states())

    def load_states(self, fname: Path) -> None:
        """Resume from `save_states`. The model, the kind of optimizer and the kind of scheduler must be the same."""
        checkpoint.read(fname, self._restore_states)

    def save_checkpoint(self, fname: Path, **progress: Any) -> None:
        """Write the parameters, the optimizer's states, the random generators and `progress`, such as `epoch=3`.

        In an MPI job every rank calls this, and rank 0 writes the one file.
        """
        training_checkpoint.save(fname, self._ranks(), self._named_parameters(), self._states, progress)

    def load_checkpoint(self, fname: Path) -> dict[str, Any]:
        """Resume from `save_checkpoint`, and return its `progress`. Every rank calls this; rank 0 reads the file."""
        return training_checkpoint.load(fname, self._ranks(), self._named_parameters(), self._restore_states)

    def _ranks(self) -> World:
        return World() if self._replicas is None else world()
