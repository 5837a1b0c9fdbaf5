"""Running hybridized blocks eagerly for a while, as checks and exports do."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from autodiff.tracing.reachable_state import ReachableState


@contextmanager
def eagerly(state: ReachableState) -> Iterator[None]:
    """Make every block that is reachable eager. `hybridize(False)` would drop its traces."""
    caches = [(block, cache) for block in state.owners if (cache := vars(block).get("_trace_cache"))]
    for block, _ in caches:
        vars(block)["_trace_cache"] = None
    try:
        yield
    finally:
        for block, cache in caches:
            vars(block)["_trace_cache"] = cache
