"""`Program`: values in order, from inputs to outputs, with its printer and verifier."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autodiff.core.bindings import Binding
from autodiff.ir.sources import INPUT, placeholder
from autodiff.ir.value import Kind, Spec, Value


def ancestors(roots: Iterable[Value], known: Iterable[Value] = ()) -> list[Value]:
    """The values that `roots` need, themselves included, in order; the search stops at `known` ones."""
    seen = set(known)
    found = []
    pending = list(roots)
    while pending:
        value = pending.pop()
        if value not in seen:
            seen.add(value)
            found.append(value)
            pending += value.inputs
    return sorted(found, key=operator.attrgetter("serial"))


def bodies_of(step: Value) -> list[Program]:
    """The programs that a loop or a host step runs."""
    if step.primitive.kind is Kind.LOOP:
        return [step.params["loop"].body]
    return [x for x in step.params.values() if isinstance(x, Program)] if step.primitive.kind is Kind.HOST else []


def checks_among(steps: Iterable[Value]) -> list[Value]:
    """The steps that check data, themselves or in a body."""
    return [x for x in steps if x.primitive.kind is Kind.CHECK or (x.results and any(b.checks for b in bodies_of(x)))]


def is_repeatable(step: Value) -> bool:
    """Whether running `step` once more, or once less, would go unnoticed."""
    if not step.results:
        return step.primitive.repeatable
    return step.primitive.repeatable and all(is_repeatable(x) for body in bodies_of(step) for x in body.steps)


class Program:
    """A pure function made of primitives.

    Any value can serve as an input; what it was computed from is then no part of the program.
    `checks` are values that run for the errors they may raise, even if no output needs them.
    """

    __slots__ = ("checks", "inputs", "outputs", "steps")

    def __init__(self, inputs: Iterable[Value], outputs: Iterable[Value], checks: Iterable[Value] = ()) -> None:
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self.checks = tuple(checks)
        self.steps = ancestors(self.outputs + self.checks, self.inputs)

    @classmethod
    def trace(cls, function: Callable[..., Iterable[Value]], specs: Iterable[Spec]) -> Program:
        """The program that `function` builds from placeholders."""
        inputs = [placeholder(*spec) for spec in specs]
        return cls(inputs, function(*inputs))

    def used_inputs(self) -> list[bool]:
        """For each input, whether anything reads it."""
        read = {x for step in self.steps for x in step.inputs}.union(self.outputs)
        return [x in read for x in self.inputs]

    def unrepeatable_results(self) -> list[Value]:
        """Every result of the steps that cannot run again. Whoever wants a gradient later keeps these."""
        found: list[Value] = []
        for step in itertools.filterfalse(is_repeatable, self.steps):
            read = [x for x in self.steps if x.primitive.kind is Kind.PART and x.inputs[0] is step]
            taken = {x.params["index"] for x in read}
            found += [*read, *[x for index, x in enumerate(step.parts()) if index not in taken]] or [step]
        return found

    def with_outputs(self, more: Sequence[Value]) -> Program:
        """The same program, with `more` after its outputs."""
        return Program(self.inputs, [*self.outputs, *more], self.checks) if more else self

    def substitute(
        self, inputs: Sequence[Value], origin: Any = None, rule: Callable[[Value], Value] | None = None
    ) -> dict[Value, Value]:
        """Copy every step onto other inputs, through `rule` if there is one; the result maps old values to new."""
        copies = dict(zip(self.inputs, inputs, strict=True))
        for step in self.steps:
            copies[step] = copy = step.with_inputs([copies[x] for x in step.inputs])
            copy.origin = origin or step.origin
            if rule:
                copies[step] = rule(copy)
        return copies

    def __call__(self, *inputs: Value) -> list[Value]:
        """Apply the program to other values of the same shapes and dtypes."""
        copies = self.substitute(inputs)
        return [copies[output] for output in self.outputs]

    def rewrite(self, rule: Callable[[Value], Value]) -> Program:
        """The program with `rule` applied to each step in turn, after it was applied to the step's inputs.

        Host steps are always made anew, so they stay in their order, whichever other steps the rule replaces.
        """
        new = {x: x for x in self.inputs}
        for step in self.steps:
            inputs = [new[x] for x in step.inputs]
            kept = all(map(operator.is_, inputs, step.inputs)) and step.primitive.kind is not Kind.HOST
            new[step] = rule(step if kept else step.with_inputs(inputs))
        return Program(self.inputs, [new[x] for x in self.outputs], [new[x] for x in checks_among(self.steps)])

    def _bound(self, binding: Binding) -> Program:
        copies = {x: placeholder(*binding(x.spec)) for x in self.inputs}
        for step in self.steps:
            copies[step] = binding(step).with_inputs([copies[x] for x in step.inputs])
        return Program(*[map(copies.__getitem__, group) for group in (self.inputs, self.outputs, self.checks)])

    def verify(self) -> None:
        """Raise ValueError unless every value is defined once and has the shape and dtype its rule gives."""
        if len(set(self.inputs)) < len(self.inputs):
            raise ValueError("an input is listed twice")
        for step in self.steps:
            if step.primitive is INPUT:
                raise ValueError(f"{step} is used but is not an input")
            inferred = step.primitive.infer(*step.inputs, **step.params)
            if inferred != (list(step.results) or step.spec):
                raise ValueError(f"{step} should be {inferred}")
            if step.primitive.kind is not Kind.PART and any(x.results for x in step.inputs):
                raise ValueError(f"{step} reads several results at once")

    def __str__(self) -> str:
        names = {value: f"%{number}" for number, value in enumerate([*self.inputs, *self.steps])}

        def typed(value: Value) -> str:
            return f"{names[value]}: " + ", ".join(f"{s.dtype}{list(s.shape)}" for s in value.results or [value.spec])

        lines = [f"program({', '.join(map(typed, self.inputs))})"]
        for step in self.steps:
            arguments = [names[x] for x in step.inputs] + [f"{k}={_brief(v)}" for k, v in step.params.items()]
            lines.append(f"  {typed(step)} = {step.primitive.name}({', '.join(arguments)})")
        return "\n".join([*lines, f"  return {', '.join(names[x] for x in self.outputs)}"])


def _brief(param: Any) -> str:
    text = " ".join(str(getattr(param, "__name__", param)).split())
    return text if len(text) <= 60 else text[:57] + "..."
