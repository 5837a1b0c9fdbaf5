"""`Draft`: an ONNX graph as plain data, and the translation of a Program into one."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from autodiff import primitives as P
from autodiff.core.dtypes import Data, DType
from autodiff.core.errors import UnsupportedError
from autodiff.core.formulas import Guard
from autodiff.ir.program import Program, ancestors
from autodiff.onnx import elementwise, structure
from autodiff.onnx.calls import CALL, Rule, call, plain
from autodiff.onnx.sizes import SizeValues
from autodiff.onnx.suppression import suppress_overlaps
from autodiff.primitives import Kind, Value
from autodiff.primitives.gathering import BAD_INDEX

_RULES: dict[str, Rule] = elementwise.RULES | structure.RULES | {"suppress_overlaps": suppress_overlaps}
_PAST_ANY_END = 2**62


class Port(NamedTuple):
    """An input or output of a graph. A size is a number, the name of a free axis, or None if it is unknown."""

    name: str
    dtype: DType
    shape: tuple[int | str | None, ...]


@dataclass
class Node:
    """One call of an ONNX operator. An attribute may be a dtype, or a `Draft` that reads this graph's names."""

    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    origin: Any = field(default=None, compare=False)  # the traced call that it came from

    @property
    def bodies(self) -> list[Draft]:
        """The graphs among its attributes."""
        return [x for x in self.attributes.values() if isinstance(x, Draft)]


@dataclass
class Draft:
    """Nodes in order. The outermost draft has the constants, weights included, of all those inside it."""

    inputs: list[Port]
    nodes: list[Node]
    outputs: list[Port]
    constants: dict[str, Data] = field(default_factory=dict, compare=False)

    def all_nodes(self) -> list[Node]:
        """Its nodes and those of the graphs inside it."""
        inner = [x for node in self.nodes for body in node.bodies for x in body.all_nodes()]
        return self.nodes + inner

    def prune(self) -> set[str]:
        """Drop what no output needs, and give the names that are read."""
        needed, kept = {port.name for port in self.outputs}, []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                needed.update(node.inputs, *[body.prune() for body in node.bodies])
                kept.append(node)
        self.nodes = kept[::-1]
        self.constants = {name: data for name, data in self.constants.items() if name in needed}
        return needed


def describe(origin: Any) -> str:
    """An operator's call, and the user's line, for a message."""
    return f"{origin.title}{f' at {origin.source}' if origin.source else ''}" if origin else "the network"


def _without_guards(outputs: Sequence[Value], inputs: Iterable[Value]) -> list[Value]:
    """The same values without checks, which ONNX cannot raise, and without what only gradients need.

    An index that fails its check becomes one that the runtime refuses.
    """

    def unguarded(step: Value) -> Value:
        if step.primitive.kind is Kind.PART and step.inputs[0].primitive.name in ("function", "with_gradients"):
            return step.inputs[0].inputs[step.params["index"]]  # which are given their own results
        if step.primitive.kind is Kind.CHECK and step.params.get("message", "").startswith(BAD_INDEX):
            index, is_in_range = step.inputs
            return P.where(is_in_range, index, _PAST_ANY_END)  # or a runtime would count a negative one from the end
        return step.inputs[0] if step.primitive.kind in (Kind.MARK, Kind.CHECK) and not step.results else step

    return list(Program(inputs, outputs).rewrite(unguarded).outputs)


class _Translator:
    """Names values and writes their nodes. `sizes` computes the formulas among their numbers."""

    def __init__(self, sizes: SizeValues) -> None:
        self._sizes = sizes
        self.names: dict[Value, Any] = {}  # a name, or a list of them for a step with several results
        self.constants: dict[str, Data] = {}
        self._nodes: list[Node] = []
        self._numbers = itertools.count()

    def _fresh(self, stem: str) -> str:
        return f"/{stem}{next(self._numbers)}"

    def graph(self, outputs: Sequence[Value], inputs: Sequence[Value], names: Sequence[str] = ()) -> Draft:
        """The draft that computes `outputs` from `inputs` and from values that have names already."""
        outer, known, self._nodes = self._nodes, dict(self.names), []
        self.names |= {x: self._fresh("input") for x in inputs if x not in self.names}
        results = _without_guards(outputs, self.names)
        self._write(ancestors(results, self.names), None)
        names = names or [self._fresh("output") for _ in results]
        self._nodes += [Node("Identity", [self.names[x]], [name]) for x, name in zip(results, names, strict=True)]
        draft = Draft(
            [Port(self.names[x], x.dtype, (None,) * x.ndim) for x in inputs],
            self._nodes,
            [Port(name, x.dtype, (None,) * x.ndim) for x, name in zip(results, names, strict=True)],
        )
        self._nodes, self.names = outer, known
        return draft

    def _write(self, steps: Sequence[Value], origin: Any) -> None:
        for step in steps:
            if step not in self.names:
                self.names[step] = self._translated(step, origin or step.origin, steps)

    def _translated(self, step: Value, origin: Any, neighbours: Sequence[Value]) -> Any:
        primitive = step.primitive
        if primitive is P.CONSTANT:
            self.constants[name := self._fresh("constant")] = step.params["data"]
            return name
        if primitive.kind is Kind.PART:
            return self.names[step.inputs[0]][step.params["index"]]
        if primitive is CALL:
            return self._node(step, origin)
        if primitive.kind is Kind.LOOP:
            read = {x.params["index"] for x in neighbours if x.primitive.kind is Kind.PART and x.inputs[0] is step}
            return self._scan(step, read, origin)
        simpler: Value | list[Value]
        if primitive is P.NUMBER:
            simpler = P.cast(self._sizes.of(step.params["number"]), step.dtype)
        elif primitive.name == "run_if":
            simpler = self._conditional(step)
        elif not step.results and not step.size:
            simpler = structure.RULES["broadcast"](step, P.constant(0, step.dtype), step.shape)
        elif primitive.name in _RULES:
            simpler = _RULES[primitive.name](step, *step.inputs, **step.params)
        elif primitive.kind is Kind.COMPOSITE:
            simpler = primitive.kernel(*step.inputs, **step.params)
        else:
            raise UnsupportedError(
                f"{describe(origin)} cannot be exported: ONNX has nothing for its step {primitive.name!r}. "
                "Export the network without that call, or write it with other operators."
            )
        return self._named(simpler, step, origin)

    def _named(self, simpler: Value | list[Value], step: Value, origin: Any) -> Any:
        """Write what stands in for `step`, and give its name or names."""
        values = simpler if isinstance(simpler, list) else [simpler]
        self._write(ancestors(values, self.names), origin)
        return [self.names[x] for x in values] if isinstance(simpler, list) else self.names[simpler]

    def _node(self, step: Value, origin: Any) -> Any:
        op, given = step.params["op"], iter(step.inputs)
        inputs = [self.names[next(given)] if present else "" for present in step.params["present"]]
        while not inputs[-1]:
            inputs.pop()
        outputs = [self._fresh(op) for _ in step.results or [step]]
        self._nodes.append(Node(op, inputs, outputs, plain(step.params["attributes"]), origin))
        return outputs if step.results else outputs[0]

    def _scan(self, step: Value, read: set[int], origin: Any) -> Any:
        loop: P.Loop = step.params["loop"]
        states, sequences, fixed = loop.groups(step.inputs)
        if not loop.length:  # which runtimes refuse
            stacks = [P.full(spec.shape, 0, spec.dtype) for spec in step.results[loop.states :]]
            return self._named(states + stacks, step, origin)
        kept = sorted(read.union(range(loop.states)))  # the rest is stacked only for gradients
        inputs = [P.placeholder(*x.spec) for x in loop.body.inputs[: loop.states + loop.sequences]]
        results = loop.body(*inputs, *fixed)
        attributes = {
            "body": self.graph([results[index] for index in kept], inputs),
            "num_scan_inputs": loop.sequences,
            "scan_input_directions": [int(loop.reverse)] * loop.sequences,
        }
        if stacked := len(kept) - loop.states:
            attributes["scan_output_directions"] = [int(loop.reverse)] * stacked
        scan = call("Scan", [step.results[index] for index in kept], *states, *sequences, **attributes)
        return dict(zip(kept, self._node(scan, origin), strict=True))

    def _conditional(self, step: Value) -> Value:
        flag, *inputs = step.inputs
        results = step.params["program"](*inputs)
        branches = self.graph(results, []), self.graph(list(map(P.zeros_like, results)), [])
        return call("If", list(step.results), flag, then_branch=branches[0], else_branch=branches[1])


def translate(
    program: Program,
    inputs: Sequence[str],
    weights: dict[str, Data],
    outputs: Sequence[str],
    sizes: SizeValues,
    checks: Sequence[Guard] = (),
) -> Draft:
    """The draft of a program whose first inputs have these names, and whose others are these weights."""
    translator = _Translator(sizes)
    translator.names = dict(zip(program.inputs, [*inputs, *weights], strict=True))
    results = [sizes.checked(x, checks) for x in program.outputs] if checks else program.outputs
    draft = translator.graph(results, program.inputs[: len(inputs)], outputs)
    draft.inputs = [port._replace(shape=x.shape) for port, x in zip(draft.inputs, program.inputs, strict=False)]
    draft.outputs = [port._replace(shape=x.shape) for port, x in zip(draft.outputs, program.outputs, strict=True)]
    draft.constants = weights | translator.constants
    draft.prune()
    return draft
