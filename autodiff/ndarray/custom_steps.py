"""The host steps that run a custom operator's `forward` and `backward`.

Values hold only numbers, so `forward` gives a ticket to an instance with state, which the tape entry keeps alive.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.core.devices import current_device
from autodiff.core.dtypes import INT64, Data
from autodiff.core.modes import modes, switched
from autodiff.engine.array import default_dialect, from_data
from autodiff.engine.flattening import is_immutable, same_items
from autodiff.ir.value import Spec, Value
from autodiff.primitives.host_steps import host, no_gradient
from autodiff.primitives.views import zeros_like

_STATELESS = 0
_tickets = itertools.count(1)


@dataclass(eq=False)
class _Call:
    instance: Any
    states: list[Any]  # auxiliary ones


_waiting: weakref.WeakValueDictionary[int, _Call] = weakref.WeakValueDictionary()


@dataclass(eq=False, repr=False)
class Recipe:
    """A custom operator for given shapes, dtypes and mode."""

    prop: Any
    op_type: str
    arguments: list[Spec]
    outputs: list[Spec]
    training: bool

    def create(self) -> Any:
        """A new `CustomOp`."""
        shapes, dtypes = [list(x.shape) for x in self.arguments], [x.dtype.type for x in self.arguments]
        return self.prop.create_operator(current_device(), shapes, dtypes)

    def __repr__(self) -> str:
        return self.op_type


def _copies(values: Iterable[Data]) -> list[Any]:
    return [from_data(data, data.dtype, default_dialect()) for data in values]


def _blanks(specs: Iterable[Spec]) -> list[Any]:
    return _copies(np.zeros(*spec) for spec in specs)


def _forward(*values: Data, recipe: Recipe) -> list[Data]:
    count = len(recipe.arguments)
    with switched(recording=False, training=recipe.training, tracer=None):
        instance, outputs, states = recipe.create(), _blanks(recipe.outputs), _copies(values[count:])
        before, inputs, written = dict(vars(instance)), _copies(values[:count]), ["write"] * len(outputs)
        instance.forward(
            is_train=recipe.training, req=written, in_data=inputs, out_data=list(outputs), aux=list(states)
        )
    stateless = not states and same_items(before, vars(instance)) and is_immutable(tuple(before.values()))
    ticket = _STATELESS if stateless else next(_tickets)
    if modes.keepsakes is not None and not stateless:
        _waiting[ticket] = call = _Call(instance, states)
        modes.keepsakes.append(call)
    return [*[x._read() for x in outputs], np.array([ticket], INT64), *[x._read() for x in states]]


def _backward(ticket: Data, *values: Data, recipe: Recipe) -> list[Data]:
    count, made = len(recipe.arguments), len(recipe.outputs)
    with switched(recording=False, tracer=None):
        call = _Call(recipe.create(), []) if ticket.item() == _STATELESS else _waiting[ticket.item()]
        arrays, grads = _copies(values), _blanks(recipe.arguments)
        given = {
            "in_data": arrays[:count],
            "out_data": arrays[count : count + made],
            "out_grad": arrays[count + made :],
        }
        call.instance.backward(req=["write"] * count, in_grad=list(grads), aux=call.states, **given)
    return [x._read() for x in grads]


def _vjp(grads: list[Value | None], results: list[Value], *inputs: Value, recipe: Recipe) -> list[Value | None]:
    count, made = len(recipe.arguments), len(recipe.outputs)
    seeds = [zeros_like(result) if grad is None else grad for grad, result in zip(grads, results[:made], strict=False)]
    pulled = _run_backward(results[made], *inputs[:count], *results[:made], *seeds, recipe=recipe).parts()
    return [*pulled, *[None] * len(inputs[count:])]


run_forward = host(
    "custom",
    _forward,
    lambda *inputs, recipe: [*recipe.outputs, Spec((1,), INT64), *[x.spec for x in inputs[len(recipe.arguments) :]]],
    _vjp,
    repeatable=False,
)
_run_backward = host(
    "custom_backward",
    _backward,
    lambda *inputs, recipe: recipe.arguments,
    no_gradient("a custom operator's backward"),
    repeatable=False,
)
