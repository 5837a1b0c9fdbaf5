"""`TracedTape`: gradients inside a trace. Its recorded nodes are the tape, and a backward pass is one more node.

Each method that cannot do what eager code would ends the trace instead, and says so: its caller then goes on eagerly.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from autodiff.core.devices import Device
from autodiff.core.dtypes import Data, is_float
from autodiff.core.modes import modes, switched
from autodiff.core.sparse_data import DENSE
from autodiff.engine import variables
from autodiff.engine.array import GRAD_REQUESTS, NUMPY, Array, backward
from autodiff.engine.tape import Entry, Label, is_live
from autodiff.tracing import transform_operators
from autodiff.tracing.deferred import RECORDED, Deferred, identity
from autodiff.tracing.effects import Action, Effects, kind_of, share_a_leaf
from autodiff.tracing.graph import Node, Output

if TYPE_CHECKING:
    from autodiff.tracing.tracer import GraphTracer

T = TypeVar("T")

_FREED = (Entry(Label("backward", NUMPY), {}, (), ()), 0)
_FREED[0].release(())


class _Attached(NamedTuple):
    """The gradient buffer of an array that the traced code made, and then made a variable."""

    buffer: Deferred
    request: str


class _Reach(NamedTuple):
    """The tape behind some heads."""

    outputs: dict[Output, None]
    nodes: list[Node]  # the recorded calls
    outer: list[Deferred]  # the inputs and captured arrays at which it goes on, outside the trace


class TracedTape:
    """`effects` is None until the traced code does something that depends on which arrays are on the tape."""

    def __init__(self, tracer: GraphTracer) -> None:
        self._tracer = tracer  # a proxy
        self.effects: Effects | None = None
        self.unrepeatable: set[Node] = set()  # calls of users' operators
        self.host_backward: str | None = None  # why the `backward` of some Function runs in Python
        self.numbers: set[Output] = set()  # values that eager code would have as Python's floats
        self.is_closed = False  # whether a replay will change parameters after its Plan, unseen by the graph
        self.stepped: set[int] = set()  # the ids of the optimizers that have made a step
        self.keepsakes: list[object] = []  # what must last as long as this call
        self._attached: dict[Deferred, _Attached] = {}
        self._taps: dict[Output, Deferred] = {}  # the values that variables have had
        self._freed: set[Node] = set()

    def minded(self) -> Effects:
        """The effects, of which there may be none yet."""
        self.effects = self.effects or Effects()
        return self.effects

    def _refuse(self, reason: str) -> None:
        self._tracer.materialize(reason)

    def require_operators(self) -> None:
        """End the trace if the `backward` of a Function in it is no part of the graph."""
        if self.host_backward:
            self._refuse(self.host_backward)

    # What recorded calls read

    def source(self, deferred: Deferred) -> Output:
        """The value that a recorded call reads. A variable's new values are its own, and freed ones are constants."""
        output = deferred.output
        if output.node in self._freed:
            return self._tracer.add_value(identity, [output])
        if output.node.operator and output not in self._taps and self._is_variable(deferred):
            self._tap(deferred, recorded=False)
        return deferred.output

    def _is_variable(self, deferred: Deferred) -> bool:
        external = self._external(deferred)
        return deferred in self._attached or (external is not None and external._leaf is not None)

    def _external(self, deferred: Deferred) -> Array | None:
        return deferred.memory.owner if self._tracer.is_external(deferred) else None

    def _tap(self, deferred: Deferred, recorded: bool) -> None:
        deferred.output = Output(self._tracer.add_node(identity, [deferred.output], {}, recorded))
        self._taps[deferred.output] = deferred

    def _variable_at(self, output: Output) -> Deferred | None:
        return self._tracer.external_at(output.node) if output.node.operator is None else self._taps.get(output)

    def is_attached(self, deferred: Deferred) -> bool:
        """Whether the traced code made it a variable."""
        return deferred in self._attached

    # Variables

    def temporary(self, array: Array) -> Array:
        """`variables.temporary`."""
        tracer = self._tracer
        self.minded()
        source = tracer.deferred(array)
        recorded = modes.recording and is_live(array._link)
        output = Output(tracer.add_node(identity, [self.source(source) if recorded else source.output], {}, recorded))
        deferred = Deferred(tracer.itself(), source.spec, output, source.memory, source.offset)
        tracer.note_step(variables.temporary, [source], [deferred])
        made = tracer.new_array(array.dialect, deferred, array._device, recorded=True)
        made._aliased = True
        return made

    def attach(self, array: Array, request: str, stype: str | None) -> bool:
        """`array.attach_grad`; False if the trace has ended."""
        tracer = self._tracer
        deferred = tracer.deferred(array)
        external = self._external(deferred)
        is_plain = request in GRAD_REQUESTS and stype in (None, DENSE) and is_float(deferred.dtype)
        if not is_plain or tracer.stays_nested() or (external is not None and not self._may_attach(deferred, array)):
            self._refuse("attaches a gradient to a captured array, to one that is in use, or in a body")
            return False
        if external is not None:
            effects = self.minded()
            self._note_kinds(effects)
            effects.attached[deferred.memory.position] = request
            with tracer.suspended():
                external.attach_grad(request)
            deferred.output.node.recorded = True
        else:
            self.minded()
            buffer = Deferred(tracer.itself(), deferred.spec, self._zeros(deferred), None)
            self._attached[deferred] = _Attached(buffer, request)
            self._tap(deferred, recorded=array.dialect is NUMPY and is_live(array._link))
            tracer.note_step(functools.partial(_attached_buffer, request=request), [deferred], [buffer])
        array._link = RECORDED
        return True

    def _zeros(self, deferred: Deferred) -> Output:
        return self._tracer.add_value(transform_operators.zero_gradient, [deferred.output])

    def _may_attach(self, deferred: Deferred, array: Array) -> bool:
        """Whether a replay can make this input a variable before all else."""
        tracer, external, position = self._tracer, deferred.memory.owner, deferred.memory.position
        assert external is not None
        is_used = tracer.was_read_while_recording(deferred) or position in self.minded().buffers.values()
        return array is not external and not is_used and kind_of(external._link) is not True

    def buffer_of(self, array: Array) -> Array | None:
        """`array.grad`."""
        tracer = self._tracer
        if tracer.stays_nested():
            self._refuse("reads a gradient")
        self.minded()
        deferred = tracer.deferred(array)
        variable = deferred if self._is_variable(deferred) else self._variable_at(deferred.output)
        if variable is None or not self._is_variable(variable):
            owner = self._external(variable) if variable else None
            if owner is not None and kind_of(owner._link) is True:  # whose gradient may be retained
                self._refuse("reads the gradient of an array that was recorded outside it")
                return array.grad
            return None
        buffer, request = self._buffer(variable)
        if tracer.has_ended:
            return array.grad
        if request == "null" and array.dialect is NUMPY:
            return None
        return tracer.array_of(buffer, array.dialect, array._device)

    def _buffer(self, variable: Deferred) -> tuple[Deferred, str]:
        if variable in self._attached:
            return self._attached[variable]
        tracer, owner = self._tracer, variable.memory.position
        leaf = tracer.externals[owner]._leaf
        assert leaf
        if leaf.grad.stype != DENSE:
            self._refuse("has a sparse gradient")
            return variable, leaf.request
        buffer = tracer.capture(leaf.grad, variable.spec)
        if owner < tracer.argument_count:
            self.minded().buffers[buffer.memory.position] = owner
            self.minded().volatile.add(buffer.memory.position)
        return tracer.refreshed(buffer), leaf.request

    # Backward passes

    def gradient(
        self,
        heads: Sequence[Array],
        wanted: Sequence[Array],
        seeds: Sequence[Any],
        retain_graph: bool,
        create_graph: bool,
    ) -> list[Array | None] | None:
        """`variables.gradient`; None if the trace has ended."""
        tracer = self._tracer
        targets = [tracer.deferred(x) for x in wanted]
        reach = self._reach(heads, seeds, retain_graph)
        if reach is None:
            return None
        outside = [x for x in targets if x.memory.owner is not None and x.output.node.operator is None]
        if any(x._link is None for x in wanted):
            self._refuse("asks for the gradient of an array that is not on the tape")
        elif any(x.output != other.output for x in outside for other in reach.outer):
            self._refuse("takes a gradient that may pass through calls outside it")
        if tracer.has_ended:
            return None
        ways = [self._values_of(x, reach) for x in targets]
        totals = iter(self._totals(heads, seeds, [way for way in ways if way], create_graph))
        made = [
            Deferred(tracer.itself(), x.spec, next(totals), None) if way else None
            for x, way in zip(targets, ways, strict=True)
        ]
        replay = functools.partial(_gradient_again, len(heads), retain_graph, create_graph)
        tracer.note_step(replay, [*map(tracer.deferred, heads), *self._given(seeds), *targets], [*filter(None, made)])
        if not retain_graph:
            self._free(reach)
        pairs = zip(made, wanted, strict=True)
        return [tracer.new_array(like.dialect, x, like._device, create_graph) if x else None for x, like in pairs]

    def _values_of(self, target: Deferred, reach: _Reach) -> list[Output]:
        """The values of an array that a backward pass reaches."""
        if not self._is_variable(target):
            return [target.output] if target.output in reach.outputs else []
        return [output for output in reach.outputs if self._variable_at(output) is target]

    def backward(self, heads: Sequence[Array], seeds: Sequence[Any], retain_graph: bool, train_mode: bool) -> bool:
        """`autograd.backward`; False if the trace has ended."""
        tracer = self._tracer
        reach = self._reach(heads, seeds, retain_graph)
        if reach is None:
            return False
        reached = dict.fromkeys(filter(None, map(self._variable_at, reach.outputs)))
        found = [x for x in reached if self._is_variable(x)]
        if reach.outer or not found or tracer.stays_nested():
            self._refuse("computes gradients that pass through calls outside it, or in a body")
        buffers = {x: self._buffer(x) for x in found if not tracer.has_ended}
        if tracer.has_ended:
            return False
        buffers = {x: (buffer, request) for x, (buffer, request) in buffers.items() if request != "null"}
        replay = functools.partial(_backward_again, len(heads), retain_graph, train_mode)
        with tracer.as_one_step(replay, [*map(tracer.deferred, heads), *self._given(seeds)]):
            totals = self._totals(heads, seeds, [self._values_of(x, reach) for x in buffers], create_graph=False)
            for (variable, (buffer, request)), total in zip(buffers.items(), totals, strict=True):
                self._store(variable, buffer, request, total)
        if not retain_graph:
            self._free(reach)
        return True

    def _store(self, variable: Deferred, buffer: Deferred, request: str, total: Output) -> None:
        tracer, effects = self._tracer, self.minded()
        if request == "add":
            total = self._sum([buffer.output, total], recorded=False)
        tracer.overwrite(buffer, total)
        if variable not in self._attached:
            effects.fresh[variable.memory.position] = True
            effects.early[buffer.memory.position] = variable.memory.position

    def _given(self, seeds: Sequence[Any]) -> list[Deferred | None]:
        return [None if x is None else self._tracer.deferred(x) for x in seeds]

    def _reach(self, heads: Sequence[Array], seeds: Sequence[Any], retain_graph: bool) -> _Reach | None:
        tracer = self._tracer
        self._note_kinds(self.minded())
        pairs = zip(heads, seeds, strict=True)
        if not all(is_live(x._link) and (seed is None or getattr(seed, "_spec", None) == x._spec) for x, seed in pairs):
            self._refuse(
                "computes gradients from an array that is not on the tape, or with a cotangent of another kind"
            )
            return None
        reach = _Reach({}, [], [])
        pending = [self.source(tracer.deferred(x)) for x in heads]
        while pending:
            output = pending.pop()
            node = output.node
            if output in reach.outputs:
                continue
            reach.outputs[output] = None
            if node.operator and node.recorded:
                reach.nodes.append(node)
                given = [x for x in node.inputs if x is not None]
                pending += [given[at] for at in node.linked_inputs(output.position)]
            elif node.recorded and (x := tracer.external_at(node)) and kind_of(x.memory.owner._link) is True:  # type: ignore[union-attr]
                reach.outer.append(x)
        if obstacle := self._obstacle(reach, retain_graph):
            self._refuse(obstacle)
            return None
        return reach

    def _obstacle(self, reach: _Reach, retain_graph: bool) -> str | None:
        if not self._freed.isdisjoint(reach.nodes):
            return "computes gradients through calls that an earlier pass freed"
        if not self.unrepeatable.isdisjoint(reach.nodes):
            return "computes gradients through a CustomOp"
        if any(node.has_uneven_branches() for node in reach.nodes):
            return "computes gradients through a cond whose branches use different arrays"
        if reach.outer and not retain_graph:
            return "computes gradients, which frees calls outside it"
        return None

    def _totals(
        self, heads: Sequence[Array], seeds: Sequence[Any], ways: list[list[Output]], create_graph: bool
    ) -> list[Output]:
        """For each list of values, the sum of their gradients."""
        tracer = self._tracer
        wanted = [output for way in ways for output in way]
        seeded = tuple(at for at, seed in enumerate(seeds) if seed is not None)
        given = [self.source(tracer.deferred(x)) for x in [*heads, *[seeds[at] for at in seeded]]]
        attrs = {"heads": len(heads), "seeded": seeded, "count": len(wanted)}
        node = tracer.add_node(transform_operators.gradient, [*given, *wanted], attrs, create_graph)
        parts = (Output(node, position) for position in range(len(wanted)))
        return [self._sum([next(parts) for _ in way], create_graph) for way in ways]

    def _sum(self, terms: list[Output], recorded: bool) -> Output:
        addition: Any = NUMPY.addition
        with switched(np_shape=True):
            return functools.reduce(lambda *pair: Output(self._tracer.add_node(addition, pair, {}, recorded)), terms)

    def _free(self, reach: _Reach) -> None:
        self._freed.update(reach.nodes)
        for array in self._tracer.survivors():
            deferred = self._tracer.deferred(array)
            if array._link is not None and deferred.output.node in self._freed:
                if deferred in self._attached:  # it goes on as a variable
                    self._tap(deferred, recorded=False)
                else:
                    array._link = _FREED

    # Optimizers

    def is_fresh(self, array: Array) -> bool:
        """Whether a backward pass has reached a captured variable since its last update."""
        effects, leaf = self.minded(), array._leaf
        position = self._tracer.deferred(array).memory.position
        assert leaf
        if position not in effects.fresh:
            effects.conditions.append(Action(_is_marked, (leaf, leaf.fresh)))
        return effects.fresh.get(position, leaf.fresh)

    def may_call_first(self, optimizer: object) -> bool:
        """Whether a change to an optimizer can be made before the Plan runs."""
        return not (self._tracer.stays_nested() or self.is_closed or id(optimizer) in self.stepped)

    def call_first(self, function: Callable[..., object], *arguments: object) -> None:
        """Have each replay start with a call, which may be made twice."""
        self.minded().before.append(Action(function, arguments))
        self._tracer.note_step(functools.partial(function, *arguments), [], [])

    def number_first(self, device: Device, function: Callable[..., float], *arguments: object) -> Array:
        """A 0-d array, which each replay starts by filling with the result of such a call."""
        number = NUMPY.array_type(np.zeros(()), device)
        self.call_first(_fill, number._data, function, *arguments)
        self.minded().volatile.add(self._tracer.deferred(number).memory.position)
        return number

    def weakly(self, owner: T) -> T:
        """A proxy for the effects to hold. The trace goes when `owner` does, and with it all that it captured."""
        self.keepsakes.append(owner)
        dependent = self._tracer.dependent
        if dependent is None:
            return owner
        drop = functools.partial(_drop_traces, weakref.ref(dependent), f"its {type(owner).__name__} is gone")
        self.minded().watches.append(weakref.ref(owner, drop))
        proxy: T = weakref.proxy(owner)
        return proxy

    def report(self, function: Callable[[Any], None], number: Array) -> None:
        """Have each replay end by showing a 0-d array to `function`. Among the results, that becomes a float."""
        deferred = self._tracer.deferred(number)
        self.numbers.add(deferred.output)
        self.minded().after.append(Action(function, (deferred.output,)))
        self._tracer.note_step(lambda array: function(array.item()), [deferred], [])

    def call_later(self, function: Callable[..., object], *arguments: object) -> None:
        """Have each replay end with a call that may change any parameter, after which no other may be used."""
        self.minded().after.append(Action(function, arguments))
        self._tracer.note_step(functools.partial(function, *arguments), [], [])
        self.is_closed = True

    # The end of the trace

    def _note_kinds(self, effects: Effects) -> None:
        """Those of the arguments as the call got them."""
        arguments = self._tracer.externals[: self._tracer.argument_count]
        effects.kinds = effects.kinds or [kind_of(x._link) for x in arguments]

    def finish(self, results: Sequence[Array]) -> str | None:
        """Complete the effects, and say what the traced code did that they cannot stand for."""
        tracer, effects = self._tracer, self.effects
        if effects is None:
            return None
        self._note_kinds(effects)
        effects.links = [x._link for x in tracer.externals[tracer.argument_count :]]
        returned = [tracer.deferred(x) for x in results]
        is_recorded = any(
            is_live(x._link) and not tracer.is_external(d) for x, d in zip(results, returned, strict=True)
        )
        buffers = {attached.buffer.memory for attached in self._attached.values()}
        if any(x in self._attached or (is_recorded and x.memory in buffers) for x in returned):
            return "returns an array that it made a variable"
        if is_recorded and any(tracer.is_external(x) for x in self._taps.values()):
            return "returns an array whose gradient would reach a variable that it has written to"
        if share_a_leaf([x._link for x in tracer.externals]):
            return "takes gradients with one variable under two names"
        return None


def _fill(target: Data, function: Callable[..., float], *arguments: object) -> None:
    target[...] = function(*arguments)


def _drop_traces(dependent: Callable[[], Any], change: str, _: object) -> None:
    if (alive := dependent()) is not None:
        alive.invalidate(change)


def _is_marked(leaf: Any, fresh: bool) -> bool:
    return bool(leaf.fresh is fresh)


def _attached_buffer(array: Array, request: str) -> Array:
    array.attach_grad(request)
    leaf = array._leaf or array._retaining_leaf()
    assert leaf
    return leaf.grad


def _gradient_again(count: int, retain_graph: bool, create_graph: bool, *arrays: Any) -> list[Array]:
    found = variables.gradient(
        arrays[:count], arrays[2 * count :], arrays[count : 2 * count], retain_graph, create_graph
    )
    return [x for x in found if x is not None]


def _backward_again(count: int, retain_graph: bool, train_mode: bool, *arrays: Any) -> None:
    backward(arrays[:count], arrays[count:], retain_graph, train_mode)
