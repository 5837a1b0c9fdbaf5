"""An `autograd.Function` in a trace: its `forward` is traced like other code, and its `backward` is a host step.

The arrays that the instance kept become inputs of that step, so each replay has a state of its own.
"""

from __future__ import annotations

import copy
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from autodiff.core.device_arrays import HOST, moved_to
from autodiff.core.devices import Device
from autodiff.core.dtypes import Data, DType
from autodiff.core.errors import AutogradError, ShapeError
from autodiff.core.modes import switched
from autodiff.engine.array import Array
from autodiff.engine.flattening import Description, Opaque, flatten, mutable_containers, unflatten
from autodiff.engine.operator import Operator, Traits
from autodiff.ir.value import Spec, Value
from autodiff.primitives.host_steps import host, no_gradient
from autodiff.primitives.views import zeros_like


class Function(Protocol):
    """What a trace needs of an `autograd.Function`, besides its attributes."""

    def backward(self, *output_grads: Any) -> Any:
        """The gradients of its inputs."""


def wanted_specs(inputs: Sequence[object]) -> list[Spec | None]:
    """The shape and dtype of each input that is on the tape, and None for the others."""
    return [x._spec if isinstance(x, Array) and x._link else None for x in inputs]


def checked_gradients(function: Function, seeds: Sequence[Array], wanted: Sequence[Spec | None]) -> list[Data | None]:
    """What `function.backward` gives for each input; None where it gives none, or none is wanted."""
    title = type(function).__name__
    returned = function.backward(*seeds)
    grads = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(grads) != len(wanted):
        raise AutogradError(f"{title}.backward gave {len(grads)} gradients for {len(wanted)} inputs.")
    pairs = list(zip(grads, wanted, strict=True))
    for position, (given, spec) in enumerate(pairs):
        if given is not None and spec and not (isinstance(given, Array) and given.shape == spec.shape):
            got = getattr(given, "shape", type(given).__name__)
            raise ShapeError(f"{title}.backward gave {got} for input {position}, which needs an array of {spec.shape}.")
    return [_copy_as(x, spec.dtype) if spec and x is not None else None for x, spec in pairs]


def _copy_as(array: Array, dtype: DType) -> Data:
    data = array._buffer()
    return data.copy() if data.dtype == dtype else array._read().astype(dtype)


@dataclass(eq=False, repr=False)
class _Recipe:
    """A call, less its arrays. The forward step takes its outputs, then the kept arrays, then the wanted inputs."""

    original: weakref.ref[Function]  # outlives the trace only if the user holds it, and then the block runs eagerly
    blank: Function  # a copy without attributes
    state: Description  # of the attributes
    kinds: list[tuple[type[Array], Device]]  # of the outputs and the kept arrays
    made: int
    wanted: list[Spec | None]

    def __repr__(self) -> str:
        return type(self.blank).__name__


def _backward(*values: Data, recipe: _Recipe) -> list[Data]:
    arrays = [kind(np.array(x, order="C"), device) for x, (kind, device) in zip(values, recipe.kinds, strict=True)]
    if (function := recipe.original()) is None:
        function = copy.copy(recipe.blank)
        vars(function).update(unflatten(recipe.state, iter(arrays[recipe.made :])))
    with switched(recording=False, tracer=None):
        grads = checked_gradients(function, arrays[: recipe.made], recipe.wanted)
    pairs = zip(grads, recipe.wanted, strict=True)
    return [np.zeros(*spec) if x is None else moved_to(HOST, x) for x, spec in pairs if spec]


def _vjp(grads: list[Value | None], results: list[Value], *inputs: Value, recipe: _Recipe) -> list[Value | None]:
    seeds = [zeros_like(result) if grad is None else grad for grad, result in zip(grads, results, strict=True)]
    pulled = _run_backward(*seeds, *inputs[recipe.made : len(recipe.kinds)], recipe=recipe).parts()
    return [*[None] * len(recipe.kinds), *pulled]


_attach = host(
    "function",
    lambda *values, recipe: [x.copy() for x in values[: recipe.made]],
    lambda *inputs, recipe: [x.spec for x in inputs[: recipe.made]],
    _vjp,
)
_run_backward = host(
    "function_backward",
    _backward,
    lambda *inputs, recipe: [spec for spec in recipe.wanted if spec],
    no_gradient("the backward of an autograd.Function"),
)


def _values_of(array: Array) -> Array:
    """`array` without its gradient. Only its present values are used, so it does not count as a view."""
    aliased = array._aliased
    detached: Array = array.detach()
    array._aliased = aliased
    return detached


def traced_call(function: Function, inputs: Sequence[Any], outputs: Sequence[Array]) -> list[Array] | None:
    """The deferred `outputs` of `function.forward`, linked to its `backward`; None if a replay could differ."""
    arrays = list(outputs)
    try:
        state = flatten(vars(function), arrays)
    except Opaque:
        return None
    if len([*mutable_containers(vars(function))]) > 1 or len({x.dialect for x in outputs}) > 1:
        return None
    blank = copy.copy(function)
    vars(blank).clear()
    wanted = wanted_specs(inputs)
    kinds = [(type(x), x._device) for x in arrays]
    recipe = _Recipe(weakref.ref(function), blank, state, kinds, len(outputs), wanted)

    def body(*values: Value) -> list[Value]:
        """The results of an `autograd.Function`."""
        return _attach(*values, recipe=recipe).parts()

    traits = Traits(outputs=len(outputs), is_loss=True, registered=False)
    operator = Operator("_CustomFunction", outputs[0].dialect, body, repr(recipe), traits)
    given = [*map(_values_of, arrays), *[x for x, spec in zip(inputs, wanted, strict=True) if spec]]
    vars(function)["_traced"] = given[0]  # so that the tracer notices an instance that is kept beyond the call
    return list(operator.apply(given, {}))
