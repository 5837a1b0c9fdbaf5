"""A small Program as one generated Python function, which makes the interpreter's NumPy calls and little else.

Its text holds only numbered names, so programs that differ in sizes and constants share their compiled code.
"""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.core.axes import dense_strides
from autodiff.core.dtypes import Data, Shape
from autodiff.core.spans import Span
from autodiff.ir.program import Program
from autodiff.ir.sources import CONSTANT, uniform_value
from autodiff.ir.value import Kind, Value
from autodiff.primitives.contraction import CONTRACT, as_matmul
from autodiff.primitives.views import BROADCAST, PLACE, RESHAPE, SLICE, TRANSPOSE

Code = Callable[..., tuple[Data, ...]]

_MOST_STEPS = 64  # a longer program is unlikely to share its text, and gains little


def is_writable_as_code(program: Program) -> bool:
    """Whether it is short, runs nobody else's code, and has no step that names its own operator in an error."""
    return len(program.steps) <= _MOST_STEPS and not any(
        step.results or step.origin or step.primitive.kind is Kind.HOST for step in program.steps
    )


def as_code(program: Program, parameters: Sequence[Value | None], borrowed: Sequence[bool] | None = None) -> Code:
    """A function from the `parameters`, of which None is unread, to the outputs. Call it under `quiet`.

    Given which outputs are `borrowed`, it leaves each in contiguous memory of its own.
    """
    writer = _Writer(parameters)
    last_reader = {x: step for step in program.steps for x in step.inputs}
    for step in program.steps:
        writer.add(step)
        writer.free([x for x in dict.fromkeys(step.inputs) if last_reader[x] is step and x not in program.outputs])
    results = [writer.names[x] for x in program.outputs]
    if borrowed is not None:
        pairs = zip(results, borrowed, strict=True)
        results = [f"{x}.copy()" if flag else f"{x} if {x}.flags.c_contiguous else {x}.copy()" for x, flag in pairs]
    return writer.function(results)


def key_of(spans: Sequence[Span]) -> tuple[Any, ...]:
    """The NumPy key of a slice."""
    return (*map(Span.as_slice, spans), ...)


class _Writer:
    """The lines of one function, and the objects that they name."""

    def __init__(self, parameters: Sequence[Value | None]) -> None:
        self._parameters = [f"p{position}" for position in range(len(parameters))]
        self.names = {x: name for x, name in zip(parameters, self._parameters, strict=True) if x is not None}
        self._objects: dict[str, Any] = {}
        self._lines: list[str] = []

    def _named(self, item: object) -> str:
        name = f"c{len(self._objects)}"
        self._objects[name] = item
        return name

    def add(self, step: Value) -> None:
        primitive = step.primitive
        inputs = [self.names[x] for x in step.inputs]
        if primitive is CONSTANT or (primitive.kind is Kind.VIEW and inputs[0] in self._objects):
            self.names[step] = self._named(primitive.evaluate(*map(self._objects.get, inputs), **step.params))
            return
        name = self.names[step] = f"v{len(self._lines)}"
        if primitive is PLACE and not step.params["accumulate"] and _has_slices_only(step):
            self._place(name, step, inputs)
        else:
            self._lines.append(f"{name} = {self._expression(step, inputs)}")

    def _expression(self, step: Value, inputs: list[str]) -> str:
        primitive = step.primitive
        if primitive is RESHAPE:
            return f"{inputs[0]}.reshape({self._named(step.shape)})"
        if primitive is TRANSPOSE:
            return f"{inputs[0]}.transpose({self._named(step.params['axes'])})"
        if primitive is SLICE:
            return f"{inputs[0]}[{self._named(key_of(step.params['spans']))}]"
        if primitive is BROADCAST and step.size:
            return self._broadcast(step, inputs[0])
        if primitive is CONTRACT and _is_of_matrices(step):
            return self._product(step, inputs)
        function = functools.partial(primitive.evaluate, **step.params) if step.params else primitive.evaluate
        call = f"{self._named(function)}({', '.join(inputs)})"
        return call if step.shape else f"{self._named(np.asarray)}({call})"  # NumPy gives a scalar for no axes

    def _broadcast(self, step: Value, source: str) -> str:
        """The constructor takes an eighth of the time of `broadcast_to`, but only contiguous memory."""
        old = step.inputs[0].shape
        _, strides = BROADCAST.kernel(old, [x * step.dtype.itemsize for x in dense_strides(old)], step.shape)
        shape = self._named(step.shape)
        quick = f"{self._named(np.ndarray)}({shape}, {self._named(step.dtype)}, {source}, 0, {self._named(strides)})"
        return f"{quick} if {source}.flags.c_contiguous else {self._named(np.broadcast_to)}({source}, {shape})"

    def _product(self, step: Value, inputs: list[str]) -> str:
        a, b = step.inputs
        a_axes, _, b_axes, _, _, axes = as_matmul(a.shape, b.shape, step.params["labels"])
        left, right, out = [".T" if order[0] else "" for order in (a_axes, b_axes, axes)]
        return f"({inputs[0]}{left} @ {inputs[1]}{right}){out}"

    def _place(self, name: str, step: Value, inputs: list[str]) -> None:
        if repr(uniform_value(step.inputs[0])) in ("0", "0.0"):  # and so not -0.0
            start = functools.partial(np.zeros, step.shape, step.dtype)
            self._lines.append(f"{name} = {self._named(start)}()")
        else:
            self._lines.append(f"{name} = {inputs[0]}.copy()")
        for part, (_, params) in zip(inputs[1:], step.params["regions"], strict=True):
            self._lines.append(f"{name}[{self._named(key_of(dict(params)['spans']))}] = {part}")

    def free(self, values: list[Value]) -> None:
        if finished := [name for x in values if (name := self.names[x]).startswith("v")]:
            self._lines.append(f"del {', '.join(finished)}")

    def function(self, results: list[str]) -> Code:
        lines = [*self._lines, f"return ({''.join(f'{result}, ' for result in results)})"]
        body = "".join(f"    {line}\n" for line in lines)
        return _factory(f"def make({', '.join(self._objects)}):\n  def run({', '.join(self._parameters)}):\n{body}")(
            *self._objects.values()
        )


@functools.lru_cache(maxsize=1024)
def _factory(text: str) -> Callable[..., Code]:
    scope: dict[str, types.FunctionType] = {}
    exec(compile(f"{text}  return run", f"{__file__}.generated", "exec"), scope)
    return scope["make"]


def _has_slices_only(placement: Value) -> bool:
    return all(region.view is SLICE for region in placement.params["regions"])


def _is_of_matrices(product: Value) -> bool:
    """Whether it is one plain matrix product. An axis of size 1 is left out, since its stride picks BLAS's routine."""
    shapes: list[Shape] = [x.shape for x in (*product.inputs, product)]
    left, right, out = map(set, product.params["labels"])
    return all(len(shape) == 2 and min(shape) > 1 for shape in shapes) and out == left ^ right
