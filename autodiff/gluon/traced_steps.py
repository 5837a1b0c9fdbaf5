"""A Trainer's step inside a trace: its rule joins the graph, and each replay works out its numbers and counts it."""

from __future__ import annotations

import functools
import operator
from typing import Any

from autodiff.core.modes import switched
from autodiff.core.sparse_data import DENSE
from autodiff.engine.array import NUMPY, Array
from autodiff.engine.operator import Operator, Traits
from autodiff.gluon.parameter import Parameter
from autodiff.gluon.utils import clip_global_norm
from autodiff.ir.value import Value
from autodiff.optimizer.fused import InlinedUpdate, arrays_in
from autodiff.tracing.effects import Action
from autodiff.tracing.tracer import GraphTracer

# A replay reads these, and the optimizer, before or after all of the function's Python, so that may not use them.
_SETTINGS = frozenset({"lr_mult", "wd_mult", "setattr", "_optimizer", "_updaters", "_amp_loss_scaler"})


def trace_step(trainer: Any, tracer: GraphTracer, method: Any, batch_size: Any, ignore_stale_grad: bool) -> bool:
    """Note a call of `method`, which is the Trainer's `step` or `update`. False if the trace has ended instead."""
    if tracer.stays_nested() or isinstance(batch_size, Array):
        tracer.materialize("updates parameters in a body, or by a batch size that is an array")
        return False
    optimizer = trainer._optimizer
    with tracer.monitor.paused():
        tracer.recorder.forbid(
            [optimizer, optimizer.lr_scheduler], _SETTINGS, "uses an optimizer's settings or setattr, and steps"
        )
        if tracer.has_ended:
            return False
        trainer = tracer.tape.weakly(trainer)
        eager = functools.partial(method, trainer)
        trained = _trained(trainer, tracer, ignore_stale_grad)
        with switched(tracer=None, recording=False):
            update = trainer._updaters[0].inlined([*trained], [*trained.values()]) if trained else None
        if trained and type(tracer) is GraphTracer and tracer.dependent is not None and not tracer.tape.is_closed:
            tracer.tape.keepsakes.append(optimizer._ask_schedule_ahead([*trained]))
        if update is None or not trained:
            tracer.tape.call_later(eager, batch_size, ignore_stale_grad)
            return True
        with tracer.as_one_step(functools.partial(eager, batch_size, ignore_stale_grad)):
            _add_update(trainer, tracer, update, [*trained.values()], batch_size)
    return True


def _trained(trainer: Any, tracer: GraphTracer, ignore_stale_grad: bool) -> dict[int, Array] | None:
    """The weights to update, by index; None if the step is no plain one, and so is left to the Trainer."""
    tape = tracer.tape
    if trainer._replicas or trainer._amp_loss_scaler or tape.is_closed or id(trainer._optimizer) in tape.stepped:
        return None
    found = {}
    for index, parameter in enumerate(trainer._params):
        if parameter._grad_req == "null":
            continue
        weight = parameter._data[0] if parameter._data and len(parameter._data) == 1 else None
        if weight is None or weight._leaf is None or {weight.stype, weight._leaf.grad.stype} != {DENSE}:
            return None
        if tape.is_fresh(weight):
            found[index] = weight
        elif not ignore_stale_grad:
            return None
    return found


def _add_update(trainer: Any, tracer: GraphTracer, update: InlinedUpdate, weights: list[Any], batch_size: Any) -> None:
    effects = tracer.tape.minded()
    tracer.tape.stepped.add(id(trainer._optimizer))
    grads = [weight._leaf.grad for weight in weights]
    if trainer._clip_norm is not None and trainer._scale:
        clip_global_norm(grads, trainer._clip_norm * abs(batch_size / trainer._scale))
    written = [x for weight, state in zip(weights, update.states, strict=True) for x in (weight, *arrays_in(state))]
    scalars = NUMPY.array_type(update.scalars, weights[0]._device)
    program = update.program()

    def body(*values: Value) -> list[Value]:
        """An optimizer's new weights and states."""
        return program(*values)

    title = type(trainer._optimizer).__name__
    rule = Operator("_update", NUMPY, body, title, Traits(outputs=len(written), registered=False))
    for target, new in zip(written, tracer.record(rule, [*written, *grads, scalars], {}, None, None), strict=True):
        tracer.overwrite(tracer.deferred(target), tracer.deferred(new).output)
    effects.updates_weights = True
    effects.volatile.add(tracer.deferred(scalars).memory.position)
    effects.fresh |= {tracer.deferred(weight).memory.position: False for weight in weights}
    effects.conditions.append(Action(_Unchanged(trainer, update)))
    effects.before += [
        Action(functools.partial(trainer.__class__._set_batch_size, trainer), (batch_size,)),
        Action(update.prepare),
    ]
    effects.commits.append(Action(update.count))


class _Unchanged:
    """Says whether a Trainer would still make the step that was traced."""

    def __init__(self, trainer: Any, update: InlinedUpdate) -> None:
        self._trainer = trainer
        self._update = update
        self._settings = self._current_settings()
        self._generation = Parameter._generation
        self._links = self._current_links()

    def _current_settings(self) -> tuple[object, ...]:
        trainer = self._trainer
        optimizer = trainer._optimizer
        own = (trainer._clip_norm, trainer._scale, trainer._amp_loss_scaler)
        return *own, optimizer, optimizer.state_count(), optimizer.multi_precision

    def _current_links(self) -> list[object]:
        return [[x._link for x in parameter._data or ()] for parameter in self._trainer._params]

    def __call__(self) -> bool:
        if self._generation != Parameter._generation:  # which any parameter changes, not only the trainer's
            if self._links != self._current_links():
                return False
            self._generation = Parameter._generation
        states = map(self._trainer._updaters[0].states.get, self._update.indexes)
        return self._settings == self._current_settings() and all(map(operator.is_, states, self._update.states))
