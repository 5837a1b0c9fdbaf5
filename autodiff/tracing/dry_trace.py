"""Tracing a call without making it, for views, exports and checks."""

from __future__ import annotations

from typing import NamedTuple

from autodiff.core.sources import Source, users_line
from autodiff.engine.flattening import Opaque
from autodiff.tracing.compiled_trace import CompiledTrace
from autodiff.tracing.dry_tracer import DryTracer, Untraceable
from autodiff.tracing.stores import Attribute
from autodiff.tracing.trace import Arguments, Function, trace
from autodiff.tracing.trace_cache import Signature, TraceCache, signature_of
from autodiff.tracing.tracer import Blame


class _KeepsNothing:
    """The `Dependent` of a trace that is not kept, through which it still hears of its own changes."""

    def invalidate(self, change: str) -> None:
        pass


def dry_trace(
    function: Function, arguments: Arguments, title: str, source: Source | None = None, minds_effects: bool = True
) -> CompiledTrace:
    """What hybridize would replay for this call, or `Untraceable`. Python code in it runs, and may draw keys."""
    dependent = _KeepsNothing()
    is_retry = False
    settable: set[Attribute] = set()
    while True:
        tracer = DryTracer(title, dependent, minds_effects)
        tracer.recorder.settable = settable if minds_effects else set()
        compiled = trace(function, arguments, tracer, source).compiled(is_retry)
        if tracer.escape:
            tracer.materialize(*tracer.escape)
        if compiled is not None and not tracer.change:
            return compiled
        is_retry = True
        settable = set(tracer.stored)


class Outcome(NamedTuple):
    """The signature of a call, if it has one, and either its trace or what keeps it eager."""

    signature: Signature | None
    compiled: CompiledTrace | None
    obstacle: Blame | None
    is_new: bool = False  # whether the cache did not know the answer


def preview(cache: TraceCache, function: Function, arguments: Arguments) -> Outcome:
    """What `cache` would do with this call. No trace is added to it."""
    try:
        signature, arrays = signature_of(*arguments)
    except Opaque as opaque:
        return Outcome(None, None, Blame(f"is given a {opaque}, which may change unseen", users_line()))
    if compiled := cache.find(signature, arrays):
        return Outcome(signature, compiled, None)
    if signature in cache.eager and (obstacle := cache.history.latest_escape(signature)):
        return Outcome(signature, None, obstacle)
    try:
        return Outcome(signature, dry_trace(function, arguments, cache.title, cache.source), None, is_new=True)
    except Untraceable as error:
        return Outcome(signature, None, error.blame, is_new=True)
