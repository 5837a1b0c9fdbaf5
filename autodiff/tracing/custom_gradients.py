"""An `autograd.Function` in a trace: its `forward` is traced like other code, and so is its `backward` if it can be.

Otherwise that is a host step. The arrays that the instance kept become inputs of either,
so each replay has a state of its own.
"""

from __future__ import annotations

import copy
import functools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from autodiff.core.device_arrays import HOST, moved_to
from autodiff.core.devices import Device
from autodiff.core.dtypes import Data, DType
from autodiff.core.errors import AutogradError, ShapeError
from autodiff.core.modes import modes, switched
from autodiff.engine.array import NUMPY, Array
from autodiff.engine.attributes import DataType, Ints
from autodiff.engine.flattening import Description, Opaque, flatten, mutable_containers, unflatten
from autodiff.engine.operator import Operator, Traits, operator
from autodiff.ir.value import Spec, Value
from autodiff.primitives.checks import with_checks, with_gradients
from autodiff.primitives.host_steps import host, no_gradient
from autodiff.primitives.views import full, zeros_like
from autodiff.tracing.deferred import IDENTITIES
from autodiff.tracing.graph import Graph
from autodiff.tracing.subgraphs import Held, Subgraph, trace_bodies
from autodiff.tracing.tracer import GraphTracer, Irregular, unwatched


class Function(Protocol):
    """What a trace needs of an `autograd.Function`, besides its attributes."""

    def backward(self, *output_grads: Any) -> Any:
        """The gradients of its inputs."""


def wanted_specs(inputs: Sequence[object]) -> list[Spec | None]:
    """The shape and dtype of each input that is on the tape, and None for the others."""
    return [x._spec if isinstance(x, Array) and x._link else None for x in inputs]


def checked_gradients(function: Function, seeds: Sequence[Array], wanted: Sequence[Spec | None]) -> list[Data | None]:
    """What `function.backward` gives for each input; None where it gives none, or none is wanted."""
    pairs = _gradient_arrays(function, seeds, wanted)
    return [_copy_as(x, spec.dtype) if spec and x is not None else None for x, spec in pairs]


def _gradient_arrays(
    function: Function, seeds: Sequence[Array], wanted: Sequence[Spec | None]
) -> list[tuple[Any, Any]]:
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
    return pairs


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


def _traced_backward(recipe: _Recipe, arrays: Sequence[Array]) -> tuple[Graph, list[Array]]:
    """The graph from the cotangents and the kept arrays to the wanted gradients, and the arrays that it captured."""

    def body(stand_ins: list[Array]) -> list[Array]:
        own = [IDENTITIES[x.dialect](x) for x in stand_ins]  # which it may write to
        function = copy.copy(recipe.blank)
        vars(function).update(unflatten(recipe.state, iter(own[recipe.made :])))
        pairs = _gradient_arrays(function, own[: recipe.made], recipe.wanted)
        return [_zeros(own[0], *spec) if x is None else x for x, spec in pairs if spec]

    with switched(training=True):
        (graph,), captured = trace_bodies([body], [type(recipe.blank)], [(x, x._spec) for x in arrays])
    with unwatched():
        lowered = graph.lower([x._spec for x in (*arrays, *captured)], is_body=True)
    if lowered.keys or lowered.updated:
        raise Irregular("draws or updates an array in its backward")
    return graph, captured


@operator("_no_gradient", NUMPY, title="backward", registered=False)
def _zeros(like: Value, shape: Ints, dtype: DataType) -> Value:
    """What None stands for."""
    return full(shape, 0, dtype)


def _compiled_body(made: int, kept: Sequence[int | None]) -> Callable[..., list[Value]]:
    """`kept` says which output each kept array is, if any: its derivatives are then the function's own."""

    def body(*values: Value, backward: Held) -> list[Value]:
        """The results of an `autograd.Function`."""
        count = len(backward.graph.variables)
        program = backward.lowered([x.spec for x in values[:count]], training=True).program

        def rule(grads: list[Value | None], results: list[Value], *inputs: Value) -> list[Value | None]:
            seeds = [zeros_like(x) if grad is None else grad for grad, x in zip(grads, results, strict=True)]
            state = [x if at is None else results[at] for x, at in zip(inputs, kept, strict=False)]
            copies = program.substitute([*seeds, *state, *inputs[len(kept) : count - made]])
            pulled = with_checks([copies[x] for x in program.outputs], [copies[x] for x in program.checks])
            return [*[None] * (count - made), *pulled]

        return with_gradients(values[:made], values[made:], rule)

    return body


def _host_body(recipe: _Recipe) -> Callable[..., list[Value]]:
    recipe.wanted = [spec and Spec(tuple(map(int, spec.shape)), spec.dtype) for spec in recipe.wanted]

    def body(*values: Value) -> list[Value]:
        """The results of an `autograd.Function`."""
        return _attach(*values, recipe=recipe).parts()

    return body


def _eagerly(recipe: _Recipe, call: Operator, run: Callable[..., Any], *arrays: Array) -> Any:
    """The call once its trace has ended. If the user holds the instance, that must be the one whose `backward` runs."""
    if recipe.original() is None:
        return run(*arrays)
    kept, count = len(recipe.kinds), sum(map(bool, recipe.wanted))
    traits = replace(call.traits, links=lambda *_, **__: range(kept, kept + count))
    in_python = Operator(call.name, call.dialect, _host_body(recipe), call.title, traits)
    return in_python.apply([*arrays[:kept], *arrays[len(arrays) - count :]], {})


def traced_call(
    function: Function, inputs: Sequence[Any], outputs: Sequence[Array], start: tuple[int, int]
) -> list[Array] | None:
    """The deferred `outputs` of `function.forward`, linked to its `backward`; None if a replay could differ.

    `start` is the tracer's position before `forward`.
    """
    tracer = modes.tracer
    assert isinstance(tracer, GraphTracer)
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

    sources = [x for x, spec in zip(inputs, wanted, strict=True) if spec]
    kept = [next((at for at, y in enumerate(outputs) if y is x), None) for x in arrays[len(outputs) :]]
    try:
        graph, captured = _traced_backward(recipe, arrays)
        body, attrs = _compiled_body(len(outputs), kept), {"backward": Subgraph(graph, modes.np_shape)}
        if any(
            at is None and not any(x is y for y in inputs) for at, x in zip(kept, arrays[len(outputs) :], strict=True)
        ):
            tracer.record_since(start)  # so that the next derivative reaches the inputs through what was kept
    except Exception as obstacle:  # Python may never reach it, and raises it again if it does
        tracer.tape.host_backward = str(obstacle) if isinstance(obstacle, Irregular) else f"fails ({obstacle})"
        body, attrs, captured = _host_body(recipe), {}, []
    first = len(arrays) + len(captured)
    links = range(first, first + len(sources))
    traits = Traits(outputs=len(outputs), is_loss=True, links=lambda *_, **__: links, registered=False)
    call = Operator("_CustomFunction", outputs[0].dialect, body, repr(recipe), traits)
    results = list(call.apply([*arrays, *captured, *sources], attrs))
    if attrs and not tracer.has_ended:
        tracer.wrap_last_step(functools.partial(_eagerly, recipe, call))
    vars(function)["_traced"] = IDENTITIES[NUMPY](results[0])  # so that the tracer notices an instance that is kept
    return results
