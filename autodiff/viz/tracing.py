"""Tracing a block for a view, and leaving it as it was."""

from __future__ import annotations

from typing import Any, NamedTuple

from autodiff.core.errors import ArgumentTypeError, HybridizeError
from autodiff.core.modes import modes
from autodiff.tracing.compiled_trace import CompiledTrace
from autodiff.tracing.dry_trace import Outcome, preview
from autodiff.tracing.reachable_state import ReachableState
from autodiff.tracing.retrace_reasons import PastTrace
from autodiff.tracing.snapshot import Snapshot
from autodiff.tracing.state import Stateful
from autodiff.tracing.trace import Arguments
from autodiff.tracing.trace_cache import TraceCache
from autodiff.viz.boxes import Box, Role
from autodiff.viz.reading import trace_boxes


class Traced(NamedTuple):
    """What a call of a block would do."""

    outcome: Outcome
    boxes: list[Box]  # of its graph, if it has one
    fresh: PastTrace | None  # unless the block's cache knew the answer


def trace_block(block: Any, args: tuple[Any, ...], kwargs: dict[str, Any], caller: str) -> Traced:
    """Trace a call in the current modes, whether or not `block` is hybridized."""
    if not issubclass(type(block), Stateful):
        raise ArgumentTypeError(f"{caller}: expected a Block, got {type(block).__name__}.")
    if modes.tracer is not None:
        raise HybridizeError(f"{caller}: a block is being traced. Call it from outside forward.")
    source = block._forward_source()
    cache = vars(block).get("_trace_cache") or TraceCache(type(block).__name__, True, source)
    arguments = Arguments(args, kwargs)
    with Snapshot(ReachableState(block), variables=False):
        outcome = preview(cache, block._run_forward, arguments)
        boxes = _boxes(block, outcome.compiled) if outcome.compiled else []
    fresh = None
    if outcome.is_new and outcome.signature:
        fresh = cache.history.next_trace(outcome.signature, arguments, cache.changed_place(outcome.signature))
    return Traced(outcome, boxes, fresh)


def _boxes(block: Any, call: CompiledTrace) -> list[Box]:
    parameters = block._collect_params_with_prefix().items()
    names = {id(array): name for name, parameter in parameters for array in parameter._data or ()}
    count = len(call.specs) - len(call.captured)
    variables = [Box(Role.INPUT, "input" if count == 1 else f"input {at}") for at in range(count)]
    variables += [
        Box(Role.WEIGHT, names[id(x)]) if id(x) in names else Box(Role.INPUT, "constant") for x in call.captured
    ]
    for box, spec in zip(variables, call.specs, strict=True):
        box.shapes, box.details = [spec.shape], [str(spec.dtype)]
    boxes = list(trace_boxes(call.graph, call.specs, variables).values())
    read = {x for box in boxes for x in box.inputs}
    return [box for box in boxes if box.role is not Role.WEIGHT or box in read]
