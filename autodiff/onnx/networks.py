"""`Network`: a block and the kinds of its inputs, traced for any sizes without computing anything."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError, HybridizeError, UnsupportedError
from autodiff.core.modes import switched
from autodiff.engine.array import Array
from autodiff.engine.flattening import is_immutable, leaves, unflatten
from autodiff.gluon.block import Block
from autodiff.gluon.eager import eagerly
from autodiff.tracing.free_axes import numbered
from autodiff.gluon.export_calls import made_up_inputs, predicting, why_not_exported
from autodiff.ir.program import Program
from autodiff.onnx.drafts import Draft, describe, translate
from autodiff.onnx.free_axes import BATCH, FixedSizeError, FreeAxes, generalized
from autodiff.onnx.layers import for_export
from autodiff.onnx.size_laws import Sizes
from autodiff.primitives import Spec, Value
from autodiff.tracing.dry_tracer import DryTracer
from autodiff.tracing.graph import Graph
from autodiff.tracing.reachable_state import ReachableState
from autodiff.tracing.snapshot import Snapshot
from autodiff.tracing.trace import Arguments, trace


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
        example: dict[str, int] = {}
        for (_, (shape, _), _), named in zip(self.kinds, axes, strict=True):
            for axis, name in named.items():
                if example.setdefault(name, shape[axis]) != shape[axis]:
                    raise ArgumentError(f"the axes named {name!r} have sizes {example[name]} and {shape[axis]}.")
        self._initialize(axes, example)
        fixed = self._draft_for(axes, example)
        if not example:
            return fixed
        try:
            general = generalized(lambda sizes: self._draft_for(axes, sizes), example, axes)
        except FixedSizeError as obstacle:
            raise FixedSizeError(
                f"{self.title} cannot be exported with a free {' and '.join(example)} axis: {obstacle}. {remedy}"
            ) from obstacle.__cause__
        for name, size in example.items():
            if (name == BATCH or size == 1) and self._sets_one_apart(axes, example, name):
                raise FixedSizeError(
                    f"{self.title} cannot be exported with a free {name} axis: it treats a {name} of 1 in a way of "
                    f"its own, as squeeze() without an axis does, and the file would not. {remedy}"
                )
        return general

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

        with self._untouched():
            before = initialized()
            self._trace(axes, sizes)
            if initialized() == before:
                return
        with switched(recording=False, training=False), eagerly(ReachableState(self.block)):
            self._call(made_up_inputs(self.kinds))

    def _call(self, arrays: Sequence[Array]) -> Any:
        args, kwargs = unflatten(self.description, iter(arrays))
        return Block.__call__(self.block, *args, **kwargs) if self.past_override else self.block(*args, **kwargs)

    def _trace(self, axes: FreeAxes, sizes: Sizes) -> tuple[Graph, list[Array], list[int]]:
        """The graph of a prediction, the array behind each of its variables, and the rank of each output."""
        arrays = []
        for (kind, (shape, dtype), device), named in zip(self.kinds, axes, strict=True):
            sized = [sizes[named[axis]] if axis in named else size for axis, size in enumerate(shape)]
            arrays.append(kind(np.broadcast_to(np.zeros((), dtype), sized), device))
        tracer = DryTracer(self.title, minds_effects=False)
        try:
            with predicting(recording=False):
                traced = trace(lambda *stand_ins: self._call(stand_ins), Arguments(tuple(arrays), {}), tracer)
            if obstacle := tracer.unguarded():
                tracer.materialize(*obstacle)
            if tracer.written_variables():
                tracer.materialize("writes to an input or a captured array")
            results = [x for x in leaves(traced.result) if isinstance(x, Array)]
            outputs = [tracer.deferred(x).output for x in results]
        except HybridizeError as error:
            raise UnsupportedError(f"{why_not_exported(error)}. Export the network without that step.") from None
        if not outputs:
            raise ArgumentError(f"{self.title} returns no arrays, so there is nothing to export.")
        return Graph(outputs, tracer.variables), tracer.externals, [x.ndim for x in results]

    def _sets_one_apart(self, axes: FreeAxes, example: Sizes, name: str) -> bool:
        """Whether something that is the same for sizes 2 and 3 of an axis is otherwise for size 1."""
        one, two, three = (self._outline(axes, {**example, name: size}) for size in (1, 2, 3))
        if not one:
            return False  # it has no result at size 1 for the file to differ from
        return any(one.get(what) != fact for what, fact in two.items() if three.get(what, fact) == fact)

    def _outline(self, axes: FreeAxes, sizes: Sizes) -> dict[Any, Any]:
        """Its operators, their settings and the ranks of its results; nothing if it does not take these sizes."""
        with self._untouched(), contextlib.suppress(Exception):
            graph, _, ranks = self._trace(axes, sizes)
            facts: dict[Any, Any] = {"operators": [node.title for node in graph.nodes], "ranks": ranks}
            for at, node in enumerate(graph.nodes):
                facts |= {(at, key): repr(value) for key, value in node.attrs.items() if is_immutable(value)}
            return facts
        return {}

    def _draft_for(self, axes: FreeAxes, sizes: Sizes) -> Draft:
        with self._untouched():
            graph, arrays, _ = self._trace(axes, sizes)
        for node in graph.nodes:
            node.operator = node.operator and for_export(node.operator)
        lowered = graph.lower([Spec(x.shape, x._data.dtype) for x in arrays])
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
        draft = translate(program, self.input_names, weights, outputs)
        draft.unit_axes = frozenset(_unit_axes(step) for step in program.steps if {0, 1} & set(step.shape))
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


def _unit_axes(step: Value) -> tuple[str, tuple[bool, ...]]:
    return describe(step.origin), tuple(size <= 1 for size in step.shape)


def _first_draw(program: Program) -> Any:
    """The first call that uses the program's last input, which holds its random keys."""
    keys = {program.inputs[-1]}
    for step in program.steps:
        if not keys.isdisjoint(step.inputs):
            if step.origin:
                return step.origin
            keys.add(step)
    return None
