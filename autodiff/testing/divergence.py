"""Finding the first operator of a graph whose compiled form gives another answer than its eager one.

The graph is compiled again with its inner values, or their gradients, among the results. That can undo the fusion in
which a fault lies, so if all then agree, a bisection shows only those that cross one cut at a time.
"""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from autodiff import autograd
from autodiff.core.modes import modes, switched
from autodiff.engine.array import NUMPY, Array
from autodiff.testing.differences import (
    Difference,
    Nudge,
    Results,
    allow_for_rounding,
    compare,
    excessive,
    untouched,
)
from autodiff.testing.examples import holds_floats, like, weighted_heads
from autodiff.testing.reports import Culprit
from autodiff.testing.traces import Trace
from autodiff.tracing.graph import Node, Output
from autodiff.tracing.trace_cache import TraceCache
from autodiff.tracing.tracer import outside_trace

_CAUSE = "its compiled form differs from its eager one{}. That is a fault in autodiff: please report it."


class _Probe(NamedTuple):
    """Something to watch: `node` is the `made`-th to run, and makes `what`, which is in use until step `needed`."""

    made: int
    needed: int
    node: Node
    what: Any


def first_divergence(trace: Trace, tolerance: float, fixed: bool) -> Culprit | None:
    """The first call that goes wrong forward, or else backward. Unless `fixed`, the tolerance widens for rounding."""

    def wrong(run: Callable[..., Results], probes: Collection[_Probe]) -> list[Difference]:
        eager = functools.partial(run, trace, probes, False)
        expected = eager(untouched)
        found = run(trace, probes, True, untouched)
        differences = compare({probe: found.get(probe) for probe in expected}, expected, tolerance)
        if not fixed:
            allow_for_rounding(differences, expected, eager)
        return sorted(excessive(differences), key=lambda difference: difference.name.made)

    culprit = _search("forward", _value_probes(trace), functools.partial(wrong, _values))
    if culprit is None and modes.recording:
        culprit = _search("backward", _gradient_probes(trace), functools.partial(wrong, _gradients))
    return culprit


def _search(
    direction: str, probes: list[_Probe], wrong: Callable[[Collection[_Probe]], list[Difference]]
) -> Culprit | None:
    @functools.cache
    def wrong_after(step: int) -> list[Difference]:
        return wrong([probe for probe in probes if probe.made <= step < probe.needed])

    last = max((probe.made for probe in probes), default=None)
    if last is None or not wrong_after(last):
        return None
    found, circumstance = wrong(probes), ""
    if not found:
        found = wrong_after(bisect.bisect(range(last), False, key=lambda step: bool(wrong_after(step))))
        circumstance = " when it is fused with the calls before it"
    return Culprit.at(found[0].name.node, direction, found[0], _CAUSE.format(circumstance))


def _value_probes(trace: Trace) -> list[_Probe]:
    """One for each result that is used, and for each variable that a call updates in place."""
    nodes, end = trace.graph.nodes, len(trace.graph.nodes)
    last_read = {x: at for at, node in enumerate(nodes) for x in node.inputs if x}
    last_read |= dict.fromkeys(trace.graph.outputs, end)
    numbers = {node: at for at, node in enumerate(nodes)}
    probes = [_Probe(numbers[x.node], at, x.node, x) for x, at in last_read.items() if x.node.operator]
    for at, node in enumerate(nodes):
        assert node.operator
        operands = dict(zip(node.operator.signature.inputs, node.inputs, strict=False))
        probes += [_Probe(at, end, node, operands[name]) for name in node.operator.traits.updates if operands[name]]
    return probes


def _gradient_probes(trace: Trace) -> list[_Probe]:
    """One for each operand of each recorded call, in the order of the backward pass."""
    numbers = {node: at for at, node in enumerate(reversed(trace.graph.nodes))}
    return [
        _Probe(at, numbers.get(x.node, len(numbers)), node, slot)
        for node, at in numbers.items()
        for slot, x in enumerate(node.inputs)
        if x and node.recorded
    ]


def _run(
    trace: Trace, arrays: list[Array], compiled: bool, shown: list[Output], apply: Any = Node.apply
) -> list[Array]:
    """The graph's outputs, then the `shown` values. What the block captured is captured here too."""
    count = trace.argument_count

    def forward(*arguments: Array) -> list[Array]:
        values = trace.walk([*arguments, *arrays[count:]], apply)
        with switched(np_shape=True):  # copies, since a view of an input cannot be returned
            return [values[x].copy() for x in trace.graph.outputs] + [values[x].detach().copy() for x in shown]

    return TraceCache("", True).call(forward, tuple(arrays[:count]), {}) if compiled else forward(*arrays[:count])


def _values(trace: Trace, probes: Collection[_Probe], compiled: bool, nudge: Nudge) -> Results:
    arrays, shown = trace.start(nudge), [probe.what for probe in probes if probe.what.node.operator]
    values = dict(zip(map(Output, trace.graph.variables), arrays, strict=True))
    values.update(zip(shown, _run(trace, arrays, compiled, shown)[len(trace.graph.outputs) :], strict=True))
    return {probe: values[probe.what]._read() for probe in probes}


def _gradients(trace: Trace, probes: Collection[_Probe], compiled: bool, nudge: Nudge) -> Results:
    """A variable of zeros is added to each watched operand, and gets the gradient that the call passes back to it."""
    watched = {(probe.node, probe.what): probe for probe in probes}
    taps: dict[_Probe, Array] = {}

    def apply(node: Node, inputs: list[Any]) -> list[Any]:
        for slot, x in enumerate(inputs):
            if (node, slot) in watched and x._link is not None and holds_floats(x):
                with outside_trace():
                    tap = taps[watched[node, slot]] = like(x, np.zeros(x.shape, x._data.dtype)).as_np_ndarray()
                    tap.attach_grad()
                total = x.as_np_ndarray() + tap
                inputs[slot] = total if x.dialect is NUMPY else total.as_nd_ndarray()
        return node.apply(inputs)

    heads, weights = weighted_heads(_run(trace, trace.start(nudge), compiled, [], apply))
    if heads:
        autograd.backward(heads, weights, train_mode=modes.training)
    return {probe: tap.grad._read() for probe, tap in taps.items()}
