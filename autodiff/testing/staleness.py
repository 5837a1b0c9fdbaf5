"""Finding the first call at which a cached trace differs from what `forward` does now."""

from __future__ import annotations

import itertools
from typing import Any

from autodiff.engine.flattening import is_immutable
from autodiff.testing.differences import compare, excessive
from autodiff.testing.reports import Culprit
from autodiff.testing.traces import Trace, results_of
from autodiff.tracing.graph import Graph, Node, Output

_REMEDY = (
    "Something that forward depends on has changed where no guard sees it, such as a function of autodiff or NumPy "
    "that was patched. Call hybridize() again after such a change."
)


def first_stale_call(cached: Trace, fresh: Trace) -> Culprit | None:
    """The first call whose operator, settings, operands or results are not those of the cached trace."""
    old_values, new_values = cached.values(), fresh.values()
    old_wiring, new_wiring = _wiring(cached.graph), _wiring(fresh.graph)
    for at, (old, new) in enumerate(itertools.zip_longest(cached.graph.nodes, fresh.graph.nodes)):
        wrong = excessive(compare(results_of(old, old_values), results_of(new, new_values), 0)) if old and new else []
        change = _change(old, new)
        if not change and old_wiring[at] != new_wiring[at]:
            change = "the trace gives it other operands than forward now does"
        if change or wrong:
            only_gradient = old and new and not wrong and old.recorded != new.recorded
            size = f"error {wrong[0].errors[0]:.3g}; {wrong[0].detail}" if wrong else ""
            change = change or "the trace holds other values for it than forward now uses"
            return Culprit.at(new or old, "backward" if only_gradient else "forward", size, f"{change}. {_REMEDY}")
    for old_result, new_result, output in zip(old_wiring[-1], new_wiring[-1], fresh.graph.outputs, strict=False):
        if old_result != new_result:
            return Culprit.at(output.node, "forward", "", f"the trace returns another array than this one. {_REMEDY}")
    return None


def _wiring(graph: Graph) -> list[list[Any]]:
    """Where the operands of each call come from, and last the outputs, in terms that two graphs share."""
    numbers = {node: at for at, node in enumerate(graph.nodes)} | {x: ~at for at, x in enumerate(graph.variables)}
    readers: list[Any] = [*[node.inputs for node in graph.nodes], graph.outputs]

    def place(output: Output | None) -> Any:
        return output and (numbers[output.node], output.position)

    return [list(map(place, operands)) for operands in readers]


def _change(old: Node | None, new: Node | None) -> str:
    if old is None or new is None:
        return "the trace lacks this call" if new else "the trace makes this call, and forward no longer does"
    if (old.title, old.attrs.keys()) != (new.title, new.attrs.keys()):
        return f"the trace calls {old.title} ({old.source}) in its place"
    for name, value in new.attrs.items():
        if is_immutable(value) and repr(value) != repr(old.attrs[name]):
            return f"the trace has {name}={old.attrs[name]!r}, and forward now gives {value!r}"
    if (old.recorded, old.training) != (new.recorded, new.training):
        return "the trace makes this call in other recording or training modes"
    return ""
