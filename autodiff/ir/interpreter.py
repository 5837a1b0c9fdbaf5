"""Runs a Program with each primitive's NumPy meaning: the eager path, and the compiler's reference."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.bindings import Binding
from autodiff.core.dtypes import Data
from autodiff.core.errors import MXNetError
from autodiff.core.modes import quiet
from autodiff.ir.program import Program
from autodiff.ir.sources import CONSTANT


class Interpreter:
    """A Program prepared for repeated runs. Its results may be views of its inputs or constants."""

    __slots__ = ("_initial", "_outputs", "_program", "_steps")

    def __init__(self, program: Program) -> None:
        self._program = program
        slot = {value: number for number, value in enumerate([*program.inputs, *program.steps])}
        last_reader = {x: step for step in program.steps for x in step.inputs}
        self._outputs = [slot[output] for output in program.outputs]
        self._initial = [step.params["data"] if step.primitive is CONSTANT else None for step in program.steps]
        self._steps = [
            (
                functools.partial(step.primitive.evaluate, **step.params) if step.params else step.primitive.evaluate,
                [slot[x] for x in step.inputs],
                slot[step],
                [slot[x] for x in step.inputs if last_reader[x] is step and slot[x] not in self._outputs],
                step,
            )
            for step in program.steps
            if step.primitive is not CONSTANT
        ]

    def __call__(self, inputs: Sequence[Data | None]) -> list[Data]:
        """The program's outputs. An input that nothing reads may be None."""
        return quiet().run(self._run, [*inputs, *self._initial])

    def _bound(self, binding: Binding) -> Interpreter:
        return Interpreter(binding(self._program))

    def _run(self, slots: list[Any]) -> list[Data]:
        read = slots.__getitem__
        try:
            for evaluate, inputs, output, finished, step in self._steps:
                result = evaluate(*map(read, inputs))
                slots[output] = result if type(result) is np.ndarray or step.results else np.asarray(result)
                for number in finished:
                    slots[number] = None
        except MXNetError as error:
            raise error.within(getattr(step.origin, "title", None)) from None
        return list(map(read, self._outputs))
