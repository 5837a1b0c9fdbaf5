"""`Generalizer`: makes the free traces of a `TraceCache`, and finds the one that serves a call."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence, Set
from typing import Any

from autodiff.core.caches import forget_stalest, remember
from autodiff.core.formulas import LEAST_FREE_SIZE
from autodiff.engine.array import Array
from autodiff.tracing import free_axes
from autodiff.tracing.compiled_trace import CompiledTrace
from autodiff.tracing.dry_tracer import Untraceable
from autodiff.tracing.families import Family, Measure, Measures, split
from autodiff.tracing.free_traces import FreeTrace, TracerFactory
from autodiff.tracing.retrace_reasons import PastTrace, titles_of_measures
from autodiff.tracing.trace import Arguments, Function
from autodiff.tracing.tracer import Blame

_MOST_FAMILIES = 128
_MOST_VARIANTS = 16  # free traces in one family, for other guards
_BOUND_BYTES, _LEAST_BOUND = 1 << 24, 4
_BYTES_PER_OPERATOR, _BYTES_PER_BOUND = 800, 4096  # about what a bound trace takes, if it has no long loop


class Generalizer:
    """`bound` has the free traces for the latest calls, by signature and any numbers in Python state."""

    def __init__(self, declared: free_axes.Declared) -> None:
        self.declared = declared
        self.families: dict[Hashable, Family] = {}
        self.traces: dict[Hashable, list[FreeTrace]] = {}  # by family
        self.bound: dict[Hashable, CompiledTrace] = {}

    def clear(self) -> None:
        """Drop every trace, but remember what changes."""
        self.traces.clear()
        self.bound.clear()

    def find(self, signature: tuple[Any, ...], arrays: list[Array]) -> CompiledTrace | None:
        """A trace for this call, which takes no more than refilling one."""
        family, measures = split(signature)
        for free in self.traces.get(family, ()):
            values = free.values(measures, arrays)
            if values is None:
                continue
            key = (signature, free, *values) if free.reads_numbers else signature
            bound = self.bound.get(key) if free.reads_numbers else None
            bound = bound or self._bind(key, free, values)
            if bound is not None and bound.fits_arrays(arrays):
                return bound
        return None

    def _bind(self, key: Hashable, free: FreeTrace, values: list[Any]) -> CompiledTrace | None:
        bound = free.bound(values)
        if bound is not None:
            size = _BYTES_PER_BOUND + _BYTES_PER_OPERATOR * len(free.template.graph.nodes)
            most = _BOUND_BYTES // max(size, bound.differentiable.table_bytes)
            forget_stalest(self.bound, max(most, _LEAST_BOUND), lambda compiled: compiled.used_at)
            self.bound[key] = bound
        return bound

    def templates(self, signature: tuple[Any, ...]) -> list[CompiledTrace]:
        """The free traces of a signature's family, oldest first."""
        return [free.template for free in self.traces.get(split(signature)[0], ())] if self.traces else []

    def check_declared(self, arrays: Sequence[Array], title: str) -> dict[int, str]:
        """The names that were declared, by position among the sizes of these arrays."""
        shapes = [x.shape for x in arrays]
        axes = free_axes.by_input(self.declared, free_axes.numbered("data", len(arrays)), shapes, title)
        free_axes.sizes_by_name(axes, shapes, title)
        starts = itertools.accumulate(map(len, shapes), initial=0)
        return {start + axis: name for start, named in zip(starts, axes, strict=False) for axis, name in named.items()}

    def generalize(
        self,
        function: Function,
        arguments: Arguments,
        arrays: list[Array],
        ordinary: CompiledTrace,
        held: Set[int],
        noted: PastTrace,
        tracer_of: TracerFactory,
    ) -> CompiledTrace | None:
        """A free trace for a call that has this `ordinary` one, if something in it changes and can be free."""
        signature: Any = noted.signature
        key, measures = split(signature)
        family = self.families.get(key) or remember(self.families, key, Family(), _MOST_FAMILIES)
        before = family.note(measures, noted.stale.title if noted.stale and noted.stale.is_number else None)
        first_size = len(measures) - sum(x.ndim for x in arrays)
        declared = {first_size + at: name for at, name in self.check_declared(arrays, "hybridize").items()}
        family.changing |= declared.keys()
        free = None
        if len(self.traces.get(key, ())) < _MOST_VARIANTS:
            trace = functools.partial(FreeTrace, function, arguments, measures, tracer_of=tracer_of)
            free = _attempt(family, trace, lambda: _names(family, measures, before, first_size, declared), ordinary)
        titles = titles_of_measures(arguments)
        noted.free = [_title(measure, titles) for measure in (free.symbols if free else ())]
        noted.fixed = {_title(measure, titles): source for measure, source in family.fixed.items()}
        noted.not_free = family.obstacle
        if free is None:
            return None
        free.template.guard_identities(arrays, held)
        remember(self.traces, key, [*self.traces.get(key, ()), free], _MOST_FAMILIES)
        return self.find(signature, arrays)


def _title(measure: Measure, titles: Sequence[str]) -> str:
    return measure if isinstance(measure, str) else titles[measure]


def _names(
    family: Family, measures: Measures, before: Measures, first_size: int, declared: dict[int, str]
) -> list[Hashable | None]:
    """For each measure, None or the name of its symbol. Sizes that have moved together share one."""
    free = family.free

    def name(position: int, value: Any) -> Hashable | None:
        if position not in free or (position >= first_size and value < LEAST_FREE_SIZE):
            return None
        return position if position < first_size else declared.get(position, (value, before[position]))

    return list(itertools.starmap(name, enumerate(measures)))


def _attempt(
    family: Family, trace: Callable[..., FreeTrace], names: Callable[[], list[Hashable | None]], ordinary: CompiledTrace
) -> FreeTrace | None:
    """A compiled trace in which as much is free as can be. What stands in the way is noted in `family`."""
    while True:
        places = {measure for measure in family.free if isinstance(measure, str)}
        if not places and all(name is None for name in names()):
            return None
        try:
            free = trace(names(), places)
            if not free.fixed and not free.agrees_with(ordinary):
                family.obstacle = Blame("treats a size or a number by its type, or calls a user's operator", None)
            elif not free.fixed and free.symbols:
                free.compile()
        except Untraceable as error:
            family.obstacle = error.blame
        except Exception as error:  # whatever the function makes of a formula; the ordinary trace stands
            family.obstacle = Blame(f"fails on a free size or number ({type(error).__name__}: {error})", None)
        if family.obstacle or not free.symbols:
            return None
        if not free.fixed:
            return free
        family.fixed |= free.fixed
