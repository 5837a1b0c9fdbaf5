"""`FreeTrace`: a trace with formulas for some sizes and numbers, which serves every call that passes its guards.

It is made only after an ordinary trace of the same call has shown the function to be free of effects, and is kept only
if the two agree. So code that can tell a formula from a number, as `type(n) is int` does, keeps to ordinary traces.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence, Set
from typing import Any, NoReturn

import numpy as np

from autodiff.core.bindings import Binding
from autodiff.core.dtypes import Data, Shape
from autodiff.core.formulas import LEAST_FREE_SIZE, Formula, Scope, is_free
from autodiff.core.lazy import cached_property
from autodiff.core.sources import Source
from autodiff.engine.array import Array
from autodiff.engine.flattening import flatten, unflatten
from autodiff.engine.free_program import BoundProgram, FreeProgram
from autodiff.ir.program import Program
from autodiff.ir.value import Spec
from autodiff.tracing.call_monitor import running_line
from autodiff.tracing.compiled_trace import CompiledTrace
from autodiff.tracing.dry_tracer import DryTracer
from autodiff.tracing.families import Measure, Measures, may_be_free, with_numbers
from autodiff.tracing.graph import Graph
from autodiff.tracing.guards import Place
from autodiff.tracing.trace import Arguments, Function, trace
from autodiff.tracing.watchers import Dependent


class FreeTracer(DryTracer):
    """Its arguments have the `shapes` given, in turn, which may hold formulas of `scope`."""

    def __init__(
        self, title: str, scope: Scope, shapes: Sequence[Shape], dependent: Dependent | None, minds_effects: bool = True
    ) -> None:
        super().__init__(title, dependent, minds_effects)
        self._shapes = shapes
        monitor = weakref.ref(self.monitor)  # which holds all that the code read, and formulas outlast the trace
        scope.is_users = lambda: (alive := monitor()) is not None and alive.is_watching()
        scope.find_line = running_line
        self.recorder.uses_formulas = True

    def _spec_of(self, array: Array) -> Spec:
        position = len(self.variables)
        return Spec(self._shapes[position], array._data.dtype) if position < len(self._shapes) else array._spec

    def _draw_key(self) -> Data:
        return np.zeros((), np.uint64)

    def note_change(self, action: str, source: Source | None = None) -> None:
        """Give up: the ordinary trace made no change, so this one would put formulas in the user's state."""
        if self.minds_effects:
            self.materialize(action, source)

    def run_eagerly(self) -> NoReturn:
        """Nothing can be computed from formulas."""
        self.materialize("needs values")


TracerFactory = Callable[[Scope, Sequence[Shape]], FreeTracer]


class BoundTrace(CompiledTrace):
    """A free trace for the sizes and numbers of one call."""

    differentiable: BoundProgram

    def __init__(
        self, template: CompiledTrace, program: BoundProgram, binding: Binding, has_free_results: bool
    ) -> None:
        vars(self).update(vars(template))
        del self.graph, self.specs
        self._template = template
        self._binding = binding
        self.differentiable = program
        self._attrs = self._attrs | {"graph": functools.partial(binding, template.graph)}
        if has_free_results:
            self._made, self._description, self._most_draws, self._effects = binding(template.free_parts())

    @cached_property
    def graph(self) -> Graph:
        """Its operators, with plain numbers."""
        return self._binding(self._template.graph)

    @cached_property
    def specs(self) -> list[Spec]:
        """Those of its variables."""
        return self._binding(self._template.specs)


class FreeTrace:
    """The trace of a call, in which the measures that have `names` are symbols, as are the numbers at `places`.

    It raises `Untraceable`, or whatever the function does, if that cannot be traced so.
    """

    def __init__(
        self,
        function: Function,
        arguments: Arguments,
        measures: Measures,
        names: Sequence[Hashable | None],
        places: Set[Measure],
        tracer_of: TracerFactory,
    ) -> None:
        self._scope = scope = Scope()
        arrays: list[Array] = []
        description = flatten(tuple(arguments), arrays)
        first_size = len(measures) - sum(x.ndim for x in arrays)
        symbols: dict[Hashable, Formula] = {}
        for position, (name, value) in enumerate(zip(names, measures, strict=True)):
            if name is not None and name not in symbols:
                symbols[name] = scope.number(value) if position < first_size else scope.size(value)
        formulas: list[Any] = [symbols.get(name, value) for name, value in zip(names, measures, strict=True)]
        self._firsts = [names.index(name) for name in symbols]
        self._free = [(at, [*symbols].index(name)) for at, name in enumerate(names) if name is not None]
        self._sizes = [at for at in self._firsts if at >= first_size]
        self._measures = measures
        self.symbols: dict[Measure, Formula] = {at: formulas[at] for at, _ in self._free}

        remaining = iter(formulas)
        given = Arguments(*unflatten(with_numbers(description, remaining), iter(arrays)))
        tracer = tracer_of(scope, [tuple([next(remaining) for _ in x.shape]) for x in arrays])
        tracer.recorder.formula_for = functools.partial(self._formula_for, places)
        self.template = _traced(function, given, tracer)
        self._program = FreeProgram(
            self.template.differentiable, scope, functools.partial(_lowered, self.template.graph, self.template.specs)
        )
        self._has_free_results = is_free(self.template.free_parts()) or self.template.free_parts()[-1] is not None
        self.reads_numbers = len(scope.symbols) > len(symbols)

    def _formula_for(self, places: Set[Measure], place: Place, number: Any) -> Formula | None:
        if place.title not in places or not may_be_free(number):
            return None
        self.symbols[place.title] = symbol = self._scope.number(number)
        return symbol

    @property
    def fixed(self) -> dict[Measure, Source | None]:
        """The measures that some line needed as plain numbers, so that it serves no others."""
        fixed = self._scope.fixed
        return {measure: fixed[x.serial] for measure, x in self.symbols.items() if x.serial in fixed}

    def agrees_with(self, ordinary: CompiledTrace) -> bool:
        """Whether it does what an ordinary trace of its example call does."""
        binding = self._example()
        ours = BoundTrace(self.template, BoundProgram(self._program, binding), binding, self._has_free_results)
        return ours.is_repeatable and ours.outline() == ordinary.outline()

    def compile(self) -> None:
        """Make its Plan, which may add guards."""
        self.bound(self._example().values)

    def _example(self) -> Binding:
        return Binding(self._scope, [symbol.value for symbol in self._scope.symbols])

    def values(self, measures: Measures, arrays: list[Array]) -> list[Any] | None:
        """Its symbols' values for a call of its family, unless that plainly needs another trace."""
        values = [measures[at] for at in self._firsts]
        expected = self._measures.copy()
        for position, symbol in self._free:
            expected[position] = values[symbol]
        if expected != measures or any(measures[at] < LEAST_FREE_SIZE for at in self._sizes):
            return None
        guards = self.template.guards
        if guards is not None and (guards.failure(values) or not all(map(may_be_free, values))):
            return None
        return values if self.template.fits_arrays(arrays) else None

    def bound(self, values: Sequence[Any]) -> BoundTrace | None:
        """The trace for these values, if they pass the guards on formulas."""
        binding = Binding(self._scope, values)
        program = BoundProgram(self._program, binding)
        if not program.refill(self.template.wanted):
            return None
        return BoundTrace(self.template, program, binding, self._has_free_results)


def _traced(function: Function, arguments: Arguments, tracer: FreeTracer) -> CompiledTrace:
    recorder = tracer.recorder
    try:
        try:
            traced = trace(function, arguments, tracer)
        finally:
            has_every_formula = recorder.loans.take_back()
        if not has_every_formula:
            tracer.materialize("assigns to a number that changes")
        compiled = traced.compiled(is_retry=True)
        if compiled is None or not traced.was_watched:
            tracer.materialize("was not watched")
    except BaseException:
        recorder.undo()
        raise
    compiled.guard(traced.guards, recorder.arrays)
    return compiled


def _lowered(graph: Graph, specs: list[Spec], binding: Binding) -> Program:
    return binding(graph).lower(binding(specs)).program
