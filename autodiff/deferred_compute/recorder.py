"""`Recorder`: the `Tracer` of deferred compute. Each call becomes a node, and a pending call for its values."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from autodiff import ndarray, numpy
from autodiff.core import names
from autodiff.core.devices import Device, require_same_memory
from autodiff.core.errors import AutogradError, UnsupportedError
from autodiff.core.modes import modes, switched
from autodiff.core.random_keys import keys
from autodiff.core.sources import Source
from autodiff.deferred_compute.pending import Pending, PendingCall
from autodiff.engine.array import NUMPY, Array, Dialect
from autodiff.engine.operator import OPERATORS, Inputs, Operator, device_of_call
from autodiff.engine.signature import Attrs
from autodiff.engine.storage_types import COMPUTES_SPARSELY
from autodiff.symbol.attributes import scoped
from autodiff.symbol.composer import Composer
from autodiff.symbol.once_only import OnceOnlyTracer
from autodiff.tracing.graph import Node, Output


class Histories:
    """The value in a graph that each live array stands for."""

    def __init__(self) -> None:
        self._outputs: dict[int, tuple[Output, Pending | None, object]] = {}

    def get(self, array: Array) -> Output | None:
        """The value for `array`, if it has one."""
        output, values, _ = self._outputs.get(id(array), (None, None, None))
        return output if values is None or values.is_held_by(array) else None

    def set(self, array: Array, output: Output, is_variable: bool = False) -> None:
        """Let `array` stand for `output`: a variable for good, and a result until a write that is not deferred."""
        watch = weakref.ref(array, functools.partial(self._outputs.pop, id(array)))
        self._outputs[id(array)] = (output, None if is_variable else Pending.of(array), watch)

    def discard(self, array: Array) -> None:
        """Forget `array`."""
        self._outputs.pop(id(array), None)


histories = Histories()


def _output(array: Array) -> Output:
    """The value for an input. One that has none gets a variable without a name, which `get_symbol` refuses."""
    return histories.get(array) or Output(Node(None, annotations={"__shape__": str(array.shape)}))


def _node(operator: Operator, inputs: Inputs, attrs: Attrs, name: str | None = None) -> Node:
    given = [None if x is None else _output(x) for x in inputs]
    return Node(operator, given, attrs, names.current().get(name, "node_"), scoped({}), np_shape=modes.np_shape)


def _view(function: Callable[[Array], Any], base: Array, spec: Any, dialect: Dialect) -> Array:
    """An array over the memory of `base`. It has values as soon as that has."""
    data = base._data
    if isinstance(data, Pending):
        call = PendingCall(function, [base])
        data.views.add(call)
        view = call.result(spec, dialect, base._device).new_array()
    else:
        with switched(tracer=None, recording=False):
            view = function(base)
    view._aliased = base._aliased = True
    return view


class Recorder(OnceOnlyTracer):
    """Notes each call. Reading an array computes it and ends nothing, so there are no guards and no way out."""

    def record(self, operator: Operator, inputs: Inputs, attrs: Attrs, device: Device | None, name: str | None) -> Any:
        """Note a call, and give its results."""
        arrays = [x for x in inputs if x is not None]
        if modes.recording and any(x._link for x in arrays):
            raise AutogradError("a deferred call cannot be recorded. Bind the Symbol, or leave deferred compute off.")
        device = device_of_call(arrays, device)
        for array in arrays:
            require_same_memory(device, array._device)
        made = self._results(operator, inputs, attrs, device)
        node = _node(operator, inputs, attrs, name)
        for position, result in enumerate(made if isinstance(made, list) else [made]):
            histories.set(result, Output(node, position))
        return made

    def _results(self, operator: Operator, inputs: Inputs, attrs: Attrs, device: Device) -> Any:
        call = None if operator.traits.dynamic else operator.specialize_call(inputs, attrs)
        key = keys.draw(1).reshape(()) if call and call.random else None

        def run(*real: Array | None) -> Any:
            return operator.execute(real, attrs, device, key)

        if call is None or call.updated:  # its shape, or its effect, is needed now
            with self.suspended():
                for array in (x for x in inputs if x is not None):
                    array._buffer()
                return run(*inputs)
        specs = call.differentiable.result_specs
        if call.offset is not None:
            base, *others = inputs
            assert base is not None
            return _view(lambda real: run(real, *others), base, specs[0], operator.dialect)
        pending = PendingCall(run, inputs)
        results = [pending.result(spec, operator.dialect, device).new_array() for spec in specs]
        return results if call.listed else results[0]

    def materialize(self, reason: str, source: Source | None = None) -> None:
        """Each array computes itself when it is read. Sparse calls bypass the graph, which would then be wrong."""
        if reason == COMPUTES_SPARSELY:
            raise UnsupportedError("deferred compute takes dense arrays. Use `deferred_compute.context(False)` here.")

    def constant(self, array: Array) -> Array:
        """An array made from plain data has its values. A graph can hold it only if it is one number."""
        if array.size == 1:
            with switched(tracer=Composer(), np_shape=modes.np_shape or not array.shape):
                full = (numpy if array.dialect is NUMPY else ndarray).full(array.shape, array.item(), dtype=array.dtype)
            histories.set(array, full._outputs[0])
        return array

    def alias(self, array: Array, dialect: Dialect, linked: bool) -> Array:
        """Note `detach` or a change of dialect."""
        alias = _view(lambda real: real._alias(dialect, linked), array, array._spec, dialect)
        if not linked:
            with switched(np_shape=modes.np_shape or not array.shape):
                histories.set(alias, Output(_node(OPERATORS["BlockGrad"], [array], {})))
        elif output := histories.get(array):
            histories.set(alias, output, is_variable=not output.node.operator)
        return alias

    def write(self, target: Array, value: Array) -> bool:
        """Let a deferred result stand for new values. Memory that others can see cannot wait for them."""
        output = histories.get(target)
        if output is None or not output.node.operator or target._aliased:
            raise UnsupportedError(
                f"deferred compute cannot write to this array of shape {target.shape}, which is an input or shares "
                "its memory. Write `x = x + y` for `x += y`, or write under `deferred_compute.context(False)`."
            )
        new = _output(value)
        copy = PendingCall(lambda real: real.copyto(real._device), [value])
        copy.result(target._spec, target.dialect, target._device).stand_in_for(target)
        histories.set(target, new)
        return True
