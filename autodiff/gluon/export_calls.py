"""What the exports to MXNet's files and to ONNX share: how they call a block, and how they name its inputs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.errors import HybridizeError
from autodiff.core.modes import switched
from autodiff.core.random_keys import keys
from autodiff.engine.array import Array
from autodiff.engine.flattening import leaves
from autodiff.ir.value import Spec
from autodiff.tracing.free_traces import FreeTracer
from autodiff.tracing.graph import Graph
from autodiff.tracing.trace import Arguments, trace


@contextlib.contextmanager
def predicting(recording: bool) -> Iterator[None]:
    """Run in prediction mode, and leave the random generator where it was."""
    state = keys.state
    try:
        with switched(recording=recording, training=False):
            yield
    finally:
        keys.state = state


def made_up_inputs(kinds: Sequence[Any], more_rows: int = 0) -> list[Array]:
    """An array of each class, spec and device. Their numbers are small, so they also serve as indexes or lengths."""
    draw, arrays = np.random.default_rng(0).uniform, []
    for kind, (shape, dtype), device in kinds:
        sizes = (shape[0] + more_rows, *shape[1:]) if shape else ()
        arrays.append(kind(np.asarray(draw(1, 1.99, sizes), dtype), device))
    return arrays


def why_not_exported(error: HybridizeError) -> str:
    """What ended a dry trace, as said of an export."""
    return str(error).removesuffix(".").replace("cannot be compiled", "cannot be exported")


class Prediction(NamedTuple):
    """A call's graph, the array and the spec of each of its variables, and the rank of each output."""

    graph: Graph
    arrays: list[Array]
    specs: list[Spec]
    ranks: list[int]


def trace_prediction(
    call: Callable[[Sequence[Array]], Any], arrays: Sequence[Array], tracer: FreeTracer, recording: bool
) -> Prediction:
    """Trace `call(arrays)`, whose effects on Python state no file will have. It may raise `HybridizeError`."""
    try:
        with predicting(recording):
            traced = trace(lambda *stand_ins: call(stand_ins), Arguments(tuple(arrays), {}), tracer)
    finally:
        tracer.recorder.loans.take_back()
    if obstacle := tracer.unguarded():
        tracer.materialize(*obstacle)
    if tracer.written_variables():
        tracer.materialize("writes to an input or a captured array")
    results = [x for x in leaves(traced.result) if isinstance(x, Array)]
    graph = Graph([tracer.deferred(x).output for x in results], tracer.variables)
    return Prediction(graph, tracer.externals, tracer.specs, [x.ndim for x in results])
