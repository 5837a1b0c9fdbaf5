"""The pass from values to statements. It decides what is written to memory and how it lies there.

An elementwise value stays an expression, which its readers inline, unless recomputing it would cost
more than storing it. Views only change the strides inside expressions. A stored value lies as its
inputs do, so the channels-last order of a convolution spreads by itself.
"""

from __future__ import annotations

import collections
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from autodiff import primitives as P
from autodiff.compiler import loop_ir as S
from autodiff.compiler.codegen.descriptions import Op
from autodiff.compiler.loop_ir import Access, Buffer, Expr, Placed, Statement, Store
from autodiff.compiler.output_placement import find_destinations, is_in_order, uncovered, within
from autodiff.compiler.scan_buffers import ScanBuffers
from autodiff.core.dtypes import BOOL, INT64, Shape
from autodiff.core.formulas import is_long, same, typical, typical_size
from autodiff.ir.program import Program
from autodiff.primitives import Kind, Value

_MOST_NODES = 80  # in one expression
_CHEAP = 10  # instructions that are better repeated than stored
_ALL = P.Fold(P.bitwise_and, lambda _: True, False)


class Scheduler:
    """Turns the steps of `program` into statements, given where its inputs lie and where `results` must go."""

    def __init__(self, program: Program, inputs: Sequence[Expr], results: Iterable[tuple[Value, Access]]) -> None:
        self.statements: list[Statement] = []
        self._exprs = dict(zip(program.inputs, inputs, strict=True))
        self._parts: dict[Value, list[Expr]] = {}
        self._results: dict[Value, list[Access]] = {}
        for value, target in results:
            self._results.setdefault(value, []).append(target)
        self._result_buffers = {target.buffer for targets in self._results.values() for target in targets}
        first_targets = {value: targets[0] for value, targets in self._results.items()}
        self._all_destinations = find_destinations(program, first_targets)
        self._destinations: dict[Value, Access] = {}
        self._demand = _demand(program)
        self._origin: object = None

    def schedule(self, steps: Iterable[Value], due: Iterable[Access]) -> list[Statement]:
        """The statements for those of `steps` that have none yet, which fill the results that are `due`."""
        buffers = {target.buffer for target in due}
        self._destinations = {
            value: destination
            for value, destination in self._all_destinations.items()
            if destination.buffer in buffers or destination.buffer not in self._result_buffers
        }
        for value in steps:
            self._origin = value.origin
            if value not in self._exprs and value not in self._parts:
                self._visit(value)
            for target in [x for x in self._results.get(value, ()) if x.buffer in buffers]:
                self._write(value.shape, target, self.expr(value))
                if not self.expr(value).is_load:
                    self._exprs[value] = S.load(target)
        statements = self.statements
        self.statements = []
        return statements

    def expr(self, value: Value) -> Expr:
        """How to get the elements of `value` now."""
        views = []  # worked out anew each time, in case their source was stored meanwhile
        while value not in self._exprs:
            views.append(value)
            (value,) = value.inputs
        return functools.reduce(self._through, reversed(views), self._exprs[value])

    def _through(self, expr: Expr, value: Value) -> Expr:
        """The elements of a view, given those of its source."""
        (source,) = value.inputs
        moved = _viewed(expr, source.shape, value.primitive, **value.params)
        if moved is None:
            target = self._destinations.get(value)
            if not (target and target.viewed(value.shape, P.RESHAPE, shape=source.shape)):
                target = S.fresh(value.shape, value.dtype)
            inner = target.viewed(value.shape, P.RESHAPE, shape=source.shape)
            assert inner
            self._write(source.shape, inner, expr)
            moved = self._exprs[value] = S.load(target)
        return moved

    def stored(self, value: Value) -> Access:
        """Where `value` lies in memory; it is written there if it was only an expression."""
        expr = self.expr(value)
        source = value
        if not expr.is_load:
            while source not in self._exprs and typical(source.inputs[0].size) <= typical(source.size):
                source = source.inputs[0]
            inner = self.expr(source)
            target = self._destinations.get(source) or _laid_like(source.shape, source, [inner])
            self._write(source.shape, target, inner)
            self._exprs[source] = S.load(target)
        access: Access = self.expr(value).access
        return access

    def placed(self, value: Value) -> Placed:
        """`value` in memory."""
        return Placed(self.stored(value), value.shape)

    def copied(self, value: Value) -> Placed:
        """`value` in new memory in C order, where later readers find it too."""
        copy = S.fresh(value.shape, value.dtype)
        self._write(value.shape, copy, self.expr(value))
        self._exprs[value] = S.load(copy)
        return Placed(copy, value.shape)

    def destination(self, value: Value) -> Access | None:
        """Where `value` should be written so that no copy follows, if there is such a place."""
        return self._destinations.get(value)

    def destination_of_part(self, whole: Value, index: int) -> Access | None:
        """The same for one of several results."""
        parts = (x for x in self._destinations if x.primitive.kind is Kind.PART and x.inputs[0] is whole)
        return next((self._destinations[x] for x in parts if x.params["index"] == index), None)

    def _write(self, shape: Shape, target: Access, expr: Expr) -> None:
        if not (expr.is_load and _same_place(shape, expr.access, target)):
            self.add_loop(shape, [Store(target, expr)])

    def add_loop(self, shape: Shape, stores: list[Store]) -> None:
        """Append a loop, unless it has no elements."""
        if math.prod(shape):
            inlined = [x.origin for x in S.nodes(store.value for store in stores) if x.origin]
            self.statements.append(S.Loop(shape, stores, list(dict.fromkeys([*inlined, self._origin]))))

    def _spread(self, value: Value, shape: Shape) -> Expr:
        if same(value.shape, shape):
            return self.expr(value)
        expr = _viewed(self.expr(value), value.shape, P.BROADCAST, shape=shape)
        assert expr
        return expr

    def _visit(self, value: Value) -> None:
        kind = value.primitive.kind
        if kind is Kind.VIEW:
            return
        expr = _RULES.get(kind, Scheduler._host)(self, value)
        if isinstance(expr, list):
            self._parts[value] = expr
            return
        self._exprs[value] = expr
        if expr.inputs:
            expr.origin = expr.origin or value.origin
        if not expr.is_load and _worth_storing(expr, value.shape, self._demand[value]):
            self.stored(value)

    def _source(self, value: Value) -> Expr:
        if value.primitive is P.IOTA:
            return Expr(Op.POSITION, INT64, access=S.dense(S.NOWHERE, value.shape))
        if value.primitive is P.NUMBER:
            return S.number(value.params["number"], value.dtype)
        data = value.params["data"]
        if value.size == 1:
            return S.number(data.item(), value.dtype)
        return S.load(S.dense(Buffer(value.size, value.dtype, data=data), value.shape))

    def _elementwise(self, value: Value) -> Expr:
        inputs = [self._spread(x, value.shape) for x in value.inputs]
        return S.apply(value.primitive, value.dtype, *inputs, **value.params)

    def _reduction(self, value: Value) -> Expr:
        (source,) = value.inputs
        terms = self.expr(value.inputs[0])
        target = self._destinations.get(value) or _laid_like(source.shape, value, [terms])
        strides = tuple(
            stride if is_long(size) else 0 for size, stride in zip(value.shape, target.strides, strict=True)
        )
        self.add_loop(source.shape, [Store(target._replace(strides=strides), terms, value.primitive.kernel)])
        return S.load(target)

    def _layout(self, value: Value) -> Expr:
        expr = self.expr(value.inputs[0])
        reach = value.params["reach"]
        if reach is not None and _rows_are_near(expr, value.shape, reach // value.dtype.itemsize):
            return expr
        if reach is None and expr.is_load and is_in_order(expr.access, value.shape):
            return expr
        target = (reach is None and self._destinations.get(value)) or S.fresh(value.shape, value.dtype)
        self._write(value.shape, target, expr)
        return S.load(target)

    def _placement(self, value: Value) -> Expr:
        base, *parts = value.inputs
        shape = value.shape
        showing = uncovered(value)
        if value in self._destinations:
            target = self._destinations[value]
        elif not _accesses([self.expr(base)]) and parts[0].ndim >= value.ndim:
            order = S.memory_order(parts[0].shape, _accesses([self.expr(parts[0])]))
            target = S.fresh(shape, value.dtype, [axis for axis in order if axis < value.ndim])
        else:
            target = _laid_like(shape, value, [self.expr(base)])
        if showing is None:
            showing = [P.region(map(P.whole, shape))]
        for region in showing:
            shown = _viewed(self.expr(base), shape, region.view, **dict(region.params))
            assert shown
            self._write(region.of(value).shape, within(target, shape, region), shown)
        for part, region in zip(parts, value.params["regions"], strict=True):
            place = within(target, shape, region)
            expr = self.expr(part)
            if value.params["accumulate"]:
                expr = S.apply(P.add, value.dtype, S.load(place), expr)
            self._write(part.shape, place, expr)
        return S.load(target)

    def _indexed(self, whole: Placed, index: Value, axis: int, shape: Shape) -> tuple[Access, Expr, S.Lookup]:
        access = whole.access
        line = access._replace(strides=(*access.strides[:axis], 0, *access.strides[axis + 1 :]))
        return line, self._spread(index, shape), S.Lookup(access.strides[axis], whole.shape[axis])

    def _gather(self, value: Value) -> Expr:
        source, index = value.inputs
        line, position, lookup = self._indexed(self.placed(source), index, value.params["axis"], value.shape)
        if not source.size:
            return S.number(0, value.dtype)
        return Expr(Op.LOAD, value.dtype, (position,), line, lookup)

    def _scatter(self, value: Value) -> Expr:
        base, index, updates = value.inputs
        target = self._destinations.get(value) or S.fresh(value.shape, value.dtype)
        self._write(value.shape, target, self.expr(base))
        line, position, lookup = self._indexed(Placed(target, value.shape), index, value.params["axis"], updates.shape)
        expr = self.expr(updates)
        if value.params["accumulate"]:
            expr = S.apply(P.add, value.dtype, Expr(Op.LOAD, value.dtype, (position,), line, lookup), expr)
        self.add_loop(updates.shape, [Store(line, expr, position=position, lookup=lookup)])
        return S.load(target)

    def _check(self, value: Value) -> Expr:
        checked, fine = value.inputs
        flag = S.fresh((), BOOL)
        self.add_loop(fine.shape, [Store(flag._replace(strides=(0,) * fine.ndim), self.expr(fine), _ALL)])
        self.statements.append(S.Host(value, [Placed(flag, ())], []))
        return self.expr(checked)

    def _by_backend(self, value: Value) -> Expr | list[Expr]:
        made = value.primitive.kernel(self, value)
        return list(map(S.load, made)) if value.results else S.load(made)

    def _part(self, value: Value) -> Expr:
        return self._parts[value.inputs[0]][value.params["index"]]

    def _host(self, value: Value) -> Expr | list[Expr]:
        inputs = list(map(self.placed, value.inputs))
        destination = None if value.results else self._destinations.get(value)
        outputs = [Placed(destination or S.fresh(*spec), spec.shape) for spec in value.results or [value.spec]]
        self.statements.append(S.Host(value, inputs, outputs))
        loads = [S.load(x.access) for x in outputs]
        return loads if value.results else loads[0]

    def _sequence(self, sequence: Value, item: Value, body: Program) -> Expr:
        """A loop's sequence: stored first, unless it is cheap and can join the elementwise steps that read it."""
        expr = self.expr(sequence)
        readers = {step.primitive.kind for step in body.steps if item in step.inputs}
        if not readers and item not in body.outputs:
            return S.number(0, sequence.dtype)
        cheap = not _worth_storing(expr, sequence.shape, 2) and all(x.op is not Op.POSITION for x in S.nodes([expr]))
        if cheap and readers == {Kind.ELEMENTWISE}:
            return expr
        return S.load(self.stored(sequence))

    def _scan(self, value: Value) -> list[Expr]:
        loop: P.Loop = value.params["loop"]
        body = loop.body
        memory = ScanBuffers(loop)
        states, sequences, fixed = loop.groups(value.inputs)
        for state, place in zip(states, memory.first_states, strict=True):
            self._write(state.shape, place, self.expr(state))
        pairs = zip(sequences, loop.groups(body.inputs)[1], strict=True)
        items = [memory.item(self._sequence(sequence, item, body)) for sequence, item in pairs]
        inner = Scheduler(body, [*memory.old_states, *items, *[S.load(self.stored(x)) for x in fixed]], memory.targets)
        memory.repeat.body = inner.schedule([*body.inputs, *body.steps], [place for _, place in memory.targets])
        self.statements.append(memory.repeat)
        return memory.results


_RULES: dict[Kind, Callable[[Scheduler, Value], Expr | list[Expr]]] = {
    Kind.SOURCE: Scheduler._source,
    Kind.ELEMENTWISE: Scheduler._elementwise,
    Kind.REDUCTION: Scheduler._reduction,
    Kind.LAYOUT: Scheduler._layout,
    Kind.PLACEMENT: Scheduler._placement,
    Kind.GATHER: Scheduler._gather,
    Kind.SCATTER: Scheduler._scatter,
    Kind.CHECK: Scheduler._check,
    Kind.BACKEND: Scheduler._by_backend,
    Kind.LOOP: Scheduler._scan,
    Kind.PART: Scheduler._part,
}


def _viewed(expr: Expr, old: Shape, view: P.Primitive, /, **params: Any) -> Expr | None:
    moved = S.mapped([expr], lambda node: node.access.viewed(old, view, **params))
    return moved[0] if moved else None


def _accesses(exprs: Iterable[Expr]) -> list[Access]:
    return [node.access for node in S.nodes(exprs) if node.op is Op.LOAD]


def _laid_like(domain: Shape, value: Value, sources: list[Expr]) -> Access:
    return S.roomy(value.shape, value.dtype, S.memory_order(domain, _accesses(sources)))


def _same_place(shape: Shape, first: Access, second: Access) -> bool:
    steps = zip(shape, first.strides, second.strides, strict=True)
    return first[:2] == second[:2] and all(size == 1 or a == b for size, a, b in steps)


def _rows_are_near(expr: Expr, shape: Shape, reach: int) -> bool:
    return (
        expr.is_load
        and expr.access.strides[-1] == 1
        and (shape[-2] == 1 or abs(typical(expr.access.strides[-2])) <= reach)
    )


def _demand(program: Program) -> dict[Value, float]:
    """How many times each element of each value is read, looking through views.

    A back end's step computes its last `inlined` inputs itself, which are too large to be worth storing for it.
    """
    reads: dict[Value, float] = collections.defaultdict(float)
    for output in program.outputs:
        reads[output] += 1
    for step in reversed(program.steps):
        kind = step.primitive.kind
        for x in step.inputs[: len(step.inputs) - step.params.get("inlined", 0)]:
            growth = typical(step.size) / (typical(x.size) or 1)
            if kind is Kind.VIEW:
                reads[x] += reads[step] * growth
            elif kind is Kind.ELEMENTWISE:
                reads[x] += growth
            else:
                reads[x] += 1
    return reads


def _worth_storing(expr: Expr, shape: Shape, demand: float) -> bool:
    is_reread = demand > 1.01
    if not is_reread and expr.weight <= _MOST_NODES:
        return False
    nodes = S.nodes([expr])
    if len(nodes) > _MOST_NODES:
        return True
    cost = sum(node.detail[0].cost if node.op is Op.APPLY else 8 * len(node.inputs) for node in nodes)
    elements = typical_size(shape)
    streams = {node.access for node in nodes if node.op is Op.LOAD and 2 * node.access.extent(shape) > elements}
    affordable = _CHEAP if demand < 8 else 0
    return is_reread and (len(streams) > 1 or cost > affordable)
