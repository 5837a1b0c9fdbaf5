"""`Graph`: operator calls without shapes. Traces and Symbols are made of it, and it lowers to a Program."""

from __future__ import annotations

import itertools
import linecache
import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from autodiff.core.dtypes import UINT64
from autodiff.core.errors import MXNetError
from autodiff.core.modes import modes, switched
from autodiff.engine.operator import Operator
from autodiff.engine.signature import Attrs
from autodiff.primitives.guards import stop_gradient, with_gradient
from autodiff.primitives.program import Program, checks_among
from autodiff.primitives.sources import placeholder
from autodiff.primitives.value import Spec, Value
from autodiff.primitives.views import reshape, slice_axis

_serials = itertools.count()


class Source(NamedTuple):
    """A line of the user's program."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self._cell() or self.file}:{self.line}"

    def text(self) -> str:
        """The code on that line, or nothing if its file cannot be read."""
        return linecache.getline(*self).strip()

    def brief(self) -> str:
        """The place without its folder."""
        return f"{self._cell() or os.path.basename(self.file)}:{self.line}"

    def _cell(self) -> str | None:
        """A name such as `In[3]` if the file is a notebook's cell, whose own name is a temporary one."""
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        naming = getattr(getattr(shell, "compile", None), "format_code_name", None)
        named = naming(self.file) if naming else None
        return named[1] if named else None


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
    """

    program: Program
    keys: int
    updated: tuple[int, ...]
    reach: list[set[int]]  # for each output, the variables that recorded calls link it to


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

    def lower(self, specs: Sequence[Spec], training: bool = False, np_shape: bool = False) -> Lowered:
        """Replace each operator by its primitives. The modes serve the nodes that kept none."""
        inputs = [placeholder(*spec) for spec in specs]
        values = {variable: [value] for variable, value in zip(self.variables, inputs, strict=True)}
        reach = {variable: {position} for position, variable in enumerate(self.variables)}
        shown = {output.node for output in self.outputs}
        keys: list[Value] = []
        checks: list[Value] = []
        for node in self.nodes:
            assert node.operator
            given = [x for x in node.inputs if x is not None]
            try:
                call = node.operator.specialize(
                    tuple([x and values[x.node][x.position].spec for x in node.inputs]),
                    node.attrs,
                    training if node.training is None else node.training,
                    np_shape if node.np_shape is None else node.np_shape,
                )
            except MXNetError as error:
                raise error.within(node.title) from None
            arguments, body = [values[x.node][x.position] for x in given], call.routine.program
            if call.random:
                keys.append(placeholder((), UINT64))
                arguments.append(keys[-1])
            copies = body.substitute(arguments, origin=node)
            checks += [copies[step] for step in checks_among(body.steps)]
            results = [copies[output] for output in body.outputs]
            for position in reversed(call.updated):
                values[given[position].node][given[position].position] = stop_gradient(results.pop())
            if len(self.outputs) > 1 and node in shown:  # a value of its own, so that it can have a gradient of its own
                results = [with_gradient(x, [x], lambda grad, *_: [grad]) for x in results]
            values[node] = results if node.recorded else list(map(stop_gradient, results))
            reach[node] = set().union(*[reach[x.node] for x in given]) if node.recorded else set()

        updated = tuple(at for at, variable in enumerate(self.variables) if values[variable][0] is not inputs[at])
        outputs = [values[x.node][x.position] for x in self.outputs] + [values[self.variables[at]][0] for at in updated]
        program = Program([*inputs, *keys], outputs, checks)
        if keys:
            packed = placeholder((len(keys),), UINT64)
            copies = program.substitute(
                inputs + [reshape(slice_axis(packed, 0, at, at + 1), ()) for at in range(len(keys))]
            )
            program = Program([*inputs, packed], map(copies.__getitem__, outputs), map(copies.__getitem__, checks))
        return Lowered(program, len(keys), updated, [reach[output.node] for output in self.outputs])

    def lineage(self) -> list[tuple[int, int]]:
        """For each output, a bit for its call if that is recorded, and the bits of it and of all recorded behind it."""
        bits = dict.fromkeys(self.variables, (0, 0))
        for number, node in enumerate(self.nodes):
            own = behind = node.recorded << number
            for x in filter(None, node.inputs if own else ()):
                behind |= bits[x.node][1]
            bits[node] = (own, behind)
        return [bits[output.node] for output in self.outputs]

    def __str__(self) -> str:
        names = {node: f"%{number}" for number, node in enumerate([*self.variables, *self.nodes])}
        names |= {variable: variable.name for variable in self.variables if variable.name}

        def spelled(output: Output | None) -> str:
            return (
                "None" if output is None else names[output.node] + (f"[{output.position}]" if output.position else "")
            )

        lines = [f"graph({', '.join(names[variable] for variable in self.variables)})"]
        for node in self.nodes:
            assert node.operator
            defaults = node.operator.signature.defaults
            settings = [f"{name}={value}" for name, value in node.attrs.items() if repr(value) != repr(defaults[name])]
            call = f"{node.operator.name}({', '.join([*map(spelled, node.inputs), *settings])})"
            lines.append(f"  {names[node]} = {call}  # {node.operator.dialect}")
        return "\n".join([*lines, f"  return {', '.join(map(spelled, self.outputs))}"])
