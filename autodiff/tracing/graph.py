"""`Graph`: operator calls without shapes. Traces and Symbols are made of it, and it lowers to a Program."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from autodiff.core.bindings import Binding
from autodiff.core.dtypes import UINT64, is_float
from autodiff.core.errors import MXNetError
from autodiff.core.modes import modes, switched
from autodiff.core.sources import Source
from autodiff.engine.operator import Operator
from autodiff.engine.operator_call import OperatorCall
from autodiff.engine.signature import Attrs
from autodiff.ir.program import Program, ancestors, checks_among
from autodiff.ir.sources import constant, placeholder
from autodiff.ir.value import Spec, Value
from autodiff.primitives.attention_patterns import AttentionFinder
from autodiff.primitives.checks import distinct, stop_gradient, with_checks, with_gradient
from autodiff.primitives.randomness import derive_key, latest_key, state_after
from autodiff.primitives.views import reshape, slice_axis, zeros_like
from autodiff.tracing import transform_operators

_serials = itertools.count()


@dataclass(eq=False, repr=False)
class Node:
    """One operator call, or a variable if `operator` is None.

    A traced node keeps the modes it was called in. In a Symbol they are None, and follow each run.
    """

    operator: Operator | None
    inputs: Sequence[Output | None] = ()
    attrs: Attrs = field(default_factory=dict)
    name: str | None = None
    annotations: dict[str, str] = field(default_factory=dict)  # attributes that the operator does not read
    recorded: bool = True  # if not, gradients stop here
    training: bool | None = None
    np_shape: bool | None = None
    source: Source | None = None
    path: str = ""  # of the block that made the call
    serial: int = field(default_factory=_serials.__next__, init=False)

    @property
    def title(self) -> str | None:
        """How errors name it."""
        return self.operator.title if self.operator else self.name

    def linked_inputs(self, position: int, verdict: bool | None = None) -> Iterable[int]:
        """Which of the inputs that are present eager code would link a result to. A branch's depend on its verdict."""
        if self.operator and self.operator.traits.links:
            return self.operator.traits.links(position, verdict, **self.attrs)
        return range(sum(x is not None for x in self.inputs))

    def has_uneven_branches(self) -> bool:
        """Whether it is a recorded branch whose two ways do not use the same inputs."""
        if not (self.recorded and self.operator and self.operator.traits.links and "otherwise" in self.attrs):
            return False
        positions = range(len(self.attrs["otherwise"].graph.outputs))
        return any(self.linked_inputs(at, True) != self.linked_inputs(at, False) for at in positions)

    def apply(self, inputs: list[Any]) -> list[Any]:
        """Make this call on arrays, in the modes that it kept."""
        assert self.operator
        fixed = {name: getattr(self, name) for name in ("training", "np_shape") if getattr(self, name) is not None}
        with switched(recording=modes.recording and self.recorded, **fixed):
            made = self.operator.apply(inputs, self.attrs, name=self.name)
        return made if isinstance(made, list) else [made]


class Output(NamedTuple):
    """One result of a node."""

    node: Node
    position: int = 0


class Lowered(NamedTuple):
    """A Graph for given shapes and dtypes.

    The program takes the variables, then `keys` random keys as one array, if there are any. It gives
    the graph's outputs, then a new value for each variable in `updated`.
    From a loop or a branch that draws on, it derives up to `most_draws` keys itself. The last of its `keys` is then the
    state of their source, and its last output is how many it used.
    """

    program: Program
    keys: int
    most_draws: int
    updated: tuple[int, ...]
    links: list[set[int]]  # for each output, the variables that recorded calls link it to
    losses: set[int]  # the outputs that are linked to a loss, which passes on a gradient even if it gets zeros


class Graph:
    """Outputs, and the calls that compute them from `variables`, in order.

    `effects` run although no output needs them: they may raise, draw keys or update statistics.
    """

    def __init__(
        self, outputs: Iterable[Output], variables: Iterable[Node] | None = None, effects: Iterable[Node] = ()
    ) -> None:
        self.outputs = list(outputs)
        found: set[Node] = set()
        pending = [*[output.node for output in self.outputs], *effects]
        while pending:
            node = pending.pop()
            if node not in found:
                found.add(node)
                pending += [x.node for x in node.inputs if x is not None]
        ordered = sorted(found, key=lambda node: node.serial)
        self.nodes = [node for node in ordered if node.operator]
        self.variables = [node for node in ordered if not node.operator] if variables is None else list(variables)

    def verify(self) -> None:
        """Raise ValueError unless every node reads earlier results, and has the attributes of its operator."""
        defined = set(self.variables)
        for node in self.nodes:
            assert node.operator
            if any(x is not None and x.node not in defined for x in node.inputs):
                raise ValueError(f"{node.title} reads a value that is not defined before it")
            if node.attrs.keys() != node.operator.signature.defaults.keys():
                raise ValueError(f"{node.title} has the attributes {list(node.attrs)}")
            defined.add(node)
        if any(output.node not in defined for output in self.outputs):
            raise ValueError("an output is not defined")

    def evaluate(self, arrays: Sequence[Any]) -> list[Any]:
        """Call each operator in turn on arrays for the variables, as eager code would."""
        results = {variable: [array] for variable, array in zip(self.variables, arrays, strict=True)}
        for node in self.nodes:
            results[node] = node.apply([x and results[x.node][x.position] for x in node.inputs])
        return [results[output.node][output.position] for output in self.outputs]

    def lower(
        self, specs: Sequence[Spec], training: bool = False, np_shape: bool = False, is_body: bool = False
    ) -> Lowered:
        """Replace each operator by its primitives. The modes serve the nodes that kept none.

        One that `is_body` of a loop or a branch derives all its keys.
        """
        inputs = [placeholder(*spec) for spec in specs]
        lowering = _Lowering(self.variables, inputs, training, np_shape, is_body)
        # Of several outputs, each is a value of its own, so that it can have a gradient of its own.
        apart = {output.node for output in self.outputs} if len(self.outputs) > 1 else set()
        for node in self.nodes:
            if node.operator is transform_operators.gradient:  # so is each that a gradient is taken for
                apart.update(x.node for x in node.inputs[len(node.inputs) - node.attrs["count"] :] if x)
            elif node.operator is transform_operators.checkpoint:
                apart.update(x.node for x in node.inputs[: -node.attrs["count"]] if x)
        if any(node.operator is transform_operators.gradient for node in self.nodes):  # or else compiling finds it
            wanted = [x for x, variable in zip(inputs, self.variables, strict=True) if variable.recorded]
            lowering.finds_attention = AttentionFinder(inputs, wanted)
        for node in self.nodes:
            lowering.add(node, node in apart)
        finals = [lowering.value(Output(variable)) for variable in self.variables]
        updated = tuple(at for at, final in enumerate(finals) if final is not inputs[at])
        outputs = [*map(lowering.result, self.outputs), *[finals[at] for at in updated]]
        links = [self.reached([output]) for output in self.outputs]
        losses = {
            at for at, output in enumerate(self.outputs) if lowering.losses[output.node] and is_float(outputs[at].dtype)
        }
        return Lowered(lowering.program(outputs), len(lowering.keys), lowering.most_draws, updated, links, losses)

    def result_specs(self, specs: Sequence[Spec]) -> dict[Output, Spec]:
        """The shape and dtype of every result of a traced graph."""
        lowering = _Lowering(self.variables, [placeholder(*spec) for spec in specs], False, False, False)
        for node in self.nodes:
            lowering.add(node, is_distinct=False)
        return {Output(node, at): x.spec for node in self.nodes for at, x in enumerate(lowering.values[node])}

    def reached(self, outputs: Iterable[Output], verdicts: Mapping[Node, bool] | None = None) -> set[int]:
        """The positions of the variables that recorded calls link these values to."""
        seen: set[Output] = set()
        pending = list(outputs)
        while pending:
            output = pending.pop()
            node = output.node
            if output not in seen and (node.recorded or not node.operator):
                seen.add(output)
                given = [x for x in node.inputs if x is not None]
                pending += [given[at] for at in node.linked_inputs(output.position, (verdicts or {}).get(node))]
        return {position for position, variable in enumerate(self.variables) if Output(variable) in seen}

    def has_loss(self) -> bool:
        """Whether one of its operators may pass on a gradient of its own."""
        return any(node.operator and node.operator.is_loss(node.attrs) for node in self.nodes)

    def lineage(self) -> list[tuple[int, int]]:
        """For each output, a bit for its call if that is recorded, and the bits of it and of all recorded behind it."""
        bits = dict.fromkeys(self.variables, (0, 0))
        for number, node in enumerate(self.nodes):
            own = behind = node.recorded << number
            if own:
                for x in filter(None, node.inputs):
                    behind |= bits[x.node][1]
            bits[node] = (own, behind)
        return [bits[output.node] for output in self.outputs]

    def outline(self) -> object:
        """Its calls and how they are joined, in a form that is equal for equal graphs."""
        numbers = {node: number for number, node in enumerate([*self.variables, *self.nodes])}

        def places(outputs: Iterable[Output | None]) -> object:
            return [x and (numbers[x.node], x.position) for x in outputs]

        def call(node: Node) -> object:
            attrs = [x.graph.outline() if hasattr(x, "graph") else repr(x) for x in node.attrs.values()]
            return (
                node.title,
                node.operator and node.operator.name,
                places(node.inputs),
                attrs,
                node.recorded,
                node.training,
                node.np_shape,
            )

        return [*map(call, self.nodes)], places(self.outputs)

    def _bound(self, binding: Binding) -> Graph:
        return self.copy(binding)

    def copy(self, change: Callable[[Attrs], Attrs] = dict) -> Graph:
        """The same calls of the same variables as new nodes, with a `change` to their attributes."""
        copies = {variable: variable for variable in self.variables}

        def moved(output: Output) -> Output:
            return Output(copies[output.node], output.position)

        for node in self.nodes:
            copies[node] = replace(node, inputs=[x and moved(x) for x in node.inputs], attrs=change(node.attrs))
        return Graph(map(moved, self.outputs), self.variables, [copies[node] for node in self.nodes])

    def __str__(self) -> str:
        names = {node: f"%{number}" for number, node in enumerate([*self.variables, *self.nodes])}
        names |= {variable: variable.name for variable in self.variables if variable.name}

        def spelled(output: Output | None) -> str:
            if output is None:
                return "None"
            name = names[output.node]
            return f"{name}[{output.position}]" if output.position else name

        lines = [f"graph({', '.join(names[variable] for variable in self.variables)})"]
        for node in self.nodes:
            assert node.operator
            defaults = node.operator.signature.defaults
            settings = [f"{name}={value}" for name, value in node.attrs.items() if repr(value) != repr(defaults[name])]
            call = f"{node.operator.name}({', '.join([*map(spelled, node.inputs), *settings])})"
            lines.append(f"  {names[node]} = {call}  # {node.operator.dialect}")
        return "\n".join([*lines, f"  return {', '.join(map(spelled, self.outputs))}"])


class _Lowering:
    """The primitives' values for the nodes that were added so far."""

    def __init__(
        self, variables: Sequence[Node], inputs: list[Value], training: bool, np_shape: bool, is_body: bool
    ) -> None:
        self._inputs = inputs
        self._training = training
        self._np_shape = np_shape
        self.values = {variable: [value] for variable, value in zip(variables, inputs, strict=True)}
        self._checks: list[Value] = []
        self.losses: dict[Node, dict[Value, None]] = {variable: {} for variable in variables}  # those behind it
        self.keys: list[Value] = []
        self.most_draws = 0
        self._is_body = is_body
        self.finds_attention: AttentionFinder | None = None
        self._maps: list[tuple[Value, int]] = []  # for each that is open: its example's position, and its first check
        self._examples: dict[Node, list[Value]] = {}
        self._draws: Value | None = None  # how many keys were derived so far

    def value(self, output: Output) -> Value:
        return self.values[output.node][output.position]

    def result(self, output: Output) -> Value:
        """An output's value. Its cotangent reaches each loss behind it, if only as zeros through a `BlockGrad`."""
        value = self.value(output)
        losses = [loss for loss in self.losses[output.node] if loss is not value]
        if not losses:
            return value
        return with_gradient(value, [value, *losses], lambda grad, out, x, *rest: [grad, *map(zeros_like, rest)])

    def add(self, node: Node, is_distinct: bool) -> None:
        if node.operator and node.operator.traits.sees_graph:
            self._keep(node, self._transformed(node), is_distinct, set())
            return
        call = self._specialize(node)
        given = [x for x in node.inputs if x is not None]
        arguments = [self.value(x) for x in given]
        if call.random:
            arguments.append(functools.reduce(derive_key, [index for index, _ in self._maps], self._key(call)))
        body = call.differentiable.program
        copies = body.substitute(arguments, node, None if self._maps else self.finds_attention)
        self._checks += [copies[step] for step in checks_among(body.steps)]
        results = [copies[output] for output in body.outputs]
        if call.most_draws and self._draws is not None:
            self._draws += results.pop()
        for position in reversed(call.updated):
            target = given[position]
            self.values[target.node][target.position] = stop_gradient(results.pop())
        self._keep(node, results, is_distinct, call.differentiable.losses)

    def _keep(self, node: Node, results: list[Value], is_distinct: bool, losses: Set[int]) -> None:
        if is_distinct and node.operator is not transform_operators.examples:
            results = list(map(distinct, results))
        self.values[node] = results if node.recorded else list(map(stop_gradient, results))
        self.losses[node] = {}
        if node.recorded and node.operator and not node.operator.traits.sees_graph:
            self.losses[node] = {loss: None for x in filter(None, node.inputs) for loss in self.losses[x.node]}
            self.losses[node] |= {results[position]: None for position in losses}

    def _transformed(self, node: Node) -> list[Value]:
        """The results of an operator that sees the graph."""
        assert node.operator
        given = [x for x in node.inputs if x is not None]
        values = list(map(self.value, given))
        if node.operator is transform_operators.stacked:
            return self._end_map(node, values)
        if node.operator is transform_operators.gradient:
            values[: node.attrs["heads"]] = map(self.result, given[: node.attrs["heads"]])
        try:
            results: list[Value] = node.operator.body(*values, **node.attrs)
        except MXNetError as error:
            raise error.within(node.title) from None
        if node.operator is transform_operators.examples:
            self._maps.append((results[0], len(self._checks)))
            self._examples[node] = results
        return results

    def _end_map(self, node: Node, values: list[Value]) -> list[Value]:
        """The checks inside a map are made for all examples, even if nothing reads their values."""
        _, first_check = self._maps.pop()
        start = node.inputs[0]
        assert start
        started = self._examples[start.node]
        (checked,) = with_checks(started[:1], self._checks[first_check:])
        count = node.attrs["count"] + 1
        outputs = [*values[len(started) :], checked]
        *results, checked = transform_operators.stacked.body(*started, *outputs, size=node.attrs["size"], count=count)
        self._checks[first_check:] = checks_among(ancestors([checked]))
        return results

    def _key(self, call: OperatorCall) -> Value:
        if self._draws is None:
            self.keys.append(placeholder((), UINT64))
            if not (self._is_body or call.most_draws):
                return self.keys[-1]
            self._draws = constant(0, UINT64)
        self.most_draws += call.most_draws or 1
        if call.most_draws:
            return state_after(self.keys[-1], self._draws)
        self._draws += 1
        return latest_key(state_after(self.keys[-1], self._draws))

    def _specialize(self, node: Node) -> OperatorCall:
        assert node.operator
        specs = tuple([self.value(x).spec if x else None for x in node.inputs])
        training = self._training if node.training is None else node.training
        np_shape = self._np_shape if node.np_shape is None else node.np_shape
        try:
            return node.operator.specialize(specs, node.attrs, training, np_shape)
        except MXNetError as error:
            raise error.within(node.title) from None

    def program(self, outputs: list[Value]) -> Program:
        """The program that gives `outputs`, with all the keys as one input."""
        if self._draws is not None:
            outputs = [*outputs, self._draws]
        program = Program([*self._inputs, *self.keys], outputs, self._checks)
        if not self.keys:
            return program
        packed = placeholder((len(self.keys),), UINT64)
        keys = [reshape(slice_axis(packed, 0, at, at + 1), ()) for at in range(len(self.keys))]
        copies = program.substitute(self._inputs + keys)
        return Program([*self._inputs, packed], [copies[x] for x in outputs], [copies[x] for x in self._checks])
