"""`Network`: a block and the kinds of its inputs, traced with formulas for its free sizes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.core.bindings import Binding
from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError, HybridizeError, UnsupportedError
from autodiff.core.formulas import LEAST_FREE_SIZE, Formula, Guard, Scope
from autodiff.core.formulas import example as example_of
from autodiff.core.modes import switched
from autodiff.engine.array import Array
from autodiff.engine.flattening import unflatten
from autodiff.gluon.block import Block
from autodiff.gluon.eager import eagerly
from autodiff.gluon.export_calls import Prediction, made_up_inputs, trace_prediction, why_not_exported
from autodiff.ir.program import Program
from autodiff.onnx.drafts import Draft, describe, translate
from autodiff.onnx.free_axes import BATCH, FixedSizeError
from autodiff.onnx.layers import for_export
from autodiff.onnx.sizes import SizeValues
from autodiff.tracing.free_axes import FreeAxes, numbered, sizes_by_name
from autodiff.tracing.free_traces import FreeTracer
from autodiff.tracing.reachable_state import ReachableState
from autodiff.tracing.size_limits import Limit, limits
from autodiff.tracing.snapshot import Snapshot

Sizes = Mapping[str, int]  # of the free axes, by name


@dataclass
class Network:
    """What is exported. `kinds` has the class, spec and device of each array that `description` nests."""

    block: Any
    description: Any
    kinds: Sequence[Any]
    input_names: Sequence[str]
    output_names: Sequence[str] | None = None
    past_override: bool = False  # whether the inputs are those that a subclass's own `__call__` passed on

    def draft(self, axes: FreeAxes, remedy: str) -> Draft:
        """The graph in which these axes are free. `remedy` says how the caller's user can ask for fixed sizes."""
        example = sizes_by_name(axes, [spec.shape for _, spec, _ in self.kinds], "onnx.export")
        self._initialize(axes, example)
        fixed = self._draft_of(self._trace(axes, example), axes, {})
        if not example:
            return fixed
        try:
            return self._general(axes, example)
        except FixedSizeError as obstacle:
            raise FixedSizeError(
                f"{self.title} cannot be exported with a free {' and '.join(example)} axis: {obstacle}. {remedy}"
            ) from obstacle.__cause__

    def _general(self, axes: FreeAxes, example: Sizes) -> Draft:
        """The draft for any sizes. Where the network itself refuses sizes, so does the file."""
        scope = Scope()
        symbols = {name: scope.size(max(size, LEAST_FREE_SIZE), least=1) for name, size in example.items()}
        try:
            traced = self._trace(axes, symbols, scope)
            draft = self._draft_of(traced, axes, symbols)
        except Exception as cause:  # whatever `forward` raises, since it worked for the example
            sizes = _spelled(symbols, [x.value for x in scope.symbols])
            raise FixedSizeError(f"with {sizes} it fails ({str(cause).rstrip('.')})") from cause
        for name, symbol in symbols.items():
            if symbol.serial in scope.fixed:
                raise FixedSizeError(f"{scope.fixed[symbol.serial] or 'it'} needs {name} as a plain number")
        values = [x.value for x in scope.symbols]
        if self._agrees(traced, axes, symbols, values) is False:
            raise FixedSizeError("it treats a size by its type")
        checks = [limit.guard for limit in limits(scope) if self._needs_check(limit, traced, axes, symbols)]
        for position, (name, size) in enumerate(example.items()):
            one = [*values[:position], 1, *values[position + 1 :]]
            if (name == BATCH or size == 1) and self._agrees(traced, axes, symbols, one) is False:
                raise FixedSizeError(
                    f"it treats a {name} of 1 in a way of its own, as squeeze() without an axis does, "
                    "and the file would not"
                )
        return self._draft_of(traced, axes, symbols, checks) if checks else draft

    def _needs_check(self, limit: Limit, traced: Prediction, axes: FreeAxes, symbols: Mapping[str, Formula]) -> bool:
        """Whether the file must check a guard. If the network does something else where that fails, it is refused."""
        guard, position, witness = limit
        if witness is None:
            return guard.is_users
        name = [*symbols][position]
        other = self._trace_if_taken(axes, symbols, witness)
        if other is None and guard.relation == "==" and {x.serial for x in guard.formula.parts()} == {position}:
            raise FixedSizeError(f"with {_spelled(symbols, witness)} it fails at {guard.source}")
        if other is None or (not guard.is_users and _has_empty_result(other)):
            return True
        if guard.relation == "!=" and self._agrees(traced, axes, symbols, witness):
            return False
        if witness[position] == 1:
            raise FixedSizeError(
                f"it treats a {name} of 1 in a way of its own at {guard.source}, and the file would not"
            )
        raise FixedSizeError(f"{guard.source} does something else with {_spelled(symbols, witness)}")

    def _agrees(
        self, free: Prediction, axes: FreeAxes, symbols: Mapping[str, Formula], sizes: list[int]
    ) -> bool | None:
        """Whether a trace for these sizes has the same calls and ranks; None if the network refuses them."""
        traced = self._trace_if_taken(axes, symbols, sizes)
        if traced is None:
            return None
        graph = Binding(next(iter(symbols.values())).scope, sizes)(free.graph)
        return (graph.outline(), free.ranks) == (traced.graph.outline(), traced.ranks)

    def _trace_if_taken(self, axes: FreeAxes, names: Iterable[str], sizes: list[int]) -> Prediction | None:
        try:
            return self._trace(axes, dict(zip(names, sizes, strict=True)))
        except Exception:  # whatever `forward` raises for a size that it does not take
            return None

    @property
    def title(self) -> str:
        """How messages name it."""
        return type(self.block).__name__

    def _untouched(self) -> Snapshot:
        """A `with` block that undoes what a trace does to the block, so that each trace starts alike."""
        return Snapshot(ReachableState(self.block), variables=False)

    def _initialize(self, axes: FreeAxes, sizes: Sizes) -> None:
        """Make the block's first call for real, if that gives parameters their values: the file must have those."""

        def initialized() -> set[Any]:
            return {parameter for parameter in ReachableState(self.block).variables if parameter._current_arrays()}

        before = initialized()
        with self._untouched():
            self._traced_in_place(axes, sizes)
            if initialized() == before:
                return
        with switched(recording=False, training=False), eagerly(ReachableState(self.block)):
            self._call(made_up_inputs(self.kinds))

    def _call(self, arrays: Sequence[Array]) -> Any:
        args, kwargs = unflatten(self.description, iter(arrays))
        return Block.__call__(self.block, *args, **kwargs) if self.past_override else self.block(*args, **kwargs)

    def _trace(self, axes: FreeAxes, sizes: Mapping[str, Any], scope: Scope | None = None) -> Prediction:
        """A prediction for these sizes, which may be symbols of `scope`."""
        with self._untouched():
            return self._traced_in_place(axes, sizes, scope)

    def _traced_in_place(self, axes: FreeAxes, sizes: Mapping[str, Any], scope: Scope | None = None) -> Prediction:
        shapes, arrays = [], []
        for (kind, (shape, dtype), device), named in zip(self.kinds, axes, strict=True):
            shapes.append(tuple(sizes[named[axis]] if axis in named else size for axis, size in enumerate(shape)))
            arrays.append(kind(np.broadcast_to(np.zeros((), dtype), example_of(shapes[-1])), device))
        tracer = FreeTracer(self.title, scope or Scope(), shapes, None, minds_effects=False)
        try:
            traced = trace_prediction(self._call, arrays, tracer, recording=False)
        except HybridizeError as error:
            raise UnsupportedError(f"{why_not_exported(error)}. Export the network without that step.") from None
        if not traced.ranks:
            raise ArgumentError(f"{self.title} returns no arrays, so there is nothing to export.")
        return traced

    def _draft_of(
        self, traced: Prediction, axes: FreeAxes, symbols: Mapping[str, Formula], checks: Sequence[Guard] = ()
    ) -> Draft:
        graph, arrays = traced.graph.copy(), traced.arrays
        for node in graph.nodes:
            node.operator = node.operator and for_export(node.operator)
        lowered = graph.lower(traced.specs)
        program = Program(lowered.program.inputs, lowered.program.outputs[: len(graph.outputs)])
        if lowered.updated:
            raise UnsupportedError(
                f"{describe(lowered.program.outputs[-1].origin)} cannot be exported: it updates an array in place. "
                "Export the network without that call."
            )
        if lowered.keys and program.used_inputs()[-1]:
            raise UnsupportedError(
                f"{describe(_first_draw(program))} cannot be exported: it draws random numbers. "
                "Pass them as an input instead."
            )
        program.inputs = program.inputs[: len(arrays)]
        outputs = self._names_of_outputs(len(program.outputs))
        weights = self._weights(arrays[len(self.kinds) :], {*self.input_names, *outputs})
        places = {
            name: (x, axis) for x, named in zip(program.inputs, axes, strict=False) for axis, name in named.items()
        }
        sizes = SizeValues({symbol.serial: places[name] for name, symbol in symbols.items()})
        names = {symbol.serial: name for name, symbol in symbols.items()}
        draft = translate(program, self.input_names, weights, outputs, sizes, checks)
        for ports in (draft.inputs, draft.outputs):
            ports[:] = [port._replace(shape=tuple(_dimension(size, names) for size in port.shape)) for port in ports]
        return draft

    def _names_of_outputs(self, count: int) -> Sequence[str]:
        names = self.output_names or numbered("output", count)
        if len(names) != count or len({*names, *self.input_names}) != count + len(self.kinds):
            raise ArgumentError(
                f"{self.title} has {len(self.kinds)} input(s) and {count} output(s). Give each a name of its own; "
                f"got {list(self.input_names)} and {list(names)}."
            )
        return names

    def _weights(self, captured: Sequence[Array], taken: set[str]) -> dict[str, Data]:
        """The values of parameters by their names, and of other captured arrays by number."""
        names = {id(x): key for key, parameter in self.block.collect_params().items() for x in parameter._data or ()}
        found: dict[str, Data] = {}
        for number, array in enumerate(captured):
            name = names.get(id(array))
            found[name if name and name not in taken else f"/captured{number}"] = array._read()
        return found


def _has_empty_result(traced: Prediction) -> bool:
    return any(0 in spec.shape for spec in traced.graph.result_specs(traced.specs).values())


def _dimension(size: Any, names: Mapping[int, str]) -> int | str | None:
    return names.get(size.serial) if type(size) is Formula else size


def _spelled(names: Iterable[str], sizes: Iterable[int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in zip(names, sizes, strict=True))


def _first_draw(program: Program) -> Any:
    """The first call that uses the program's last input, which holds its random keys."""
    keys = {program.inputs[-1]}
    for step in program.steps:
        if not keys.isdisjoint(step.inputs):
            if step.origin:
                return step.origin
            keys.add(step)
    return None
