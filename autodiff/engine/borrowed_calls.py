"""Operator calls that read lazy copies where they lie."""

from __future__ import annotations

from collections.abc import Collection, Sequence, Set
from typing import Any, TypeAlias

import numpy as np

from autodiff.core.dtypes import Data, Shape
from autodiff.engine.array import Array
from autodiff.engine.compiled_program import CompiledProgram
from autodiff.engine.differentiable_program import DifferentiableProgram
from autodiff.engine.lazy_copies import LazyCopy, has_dense_rows, is_small_part, memory_order
from autodiff.engine.signature import Attrs
from autodiff.engine.tape import ZERO, Cotangents, Entry, Label, Leaf, Link
from autodiff.ir.program import Program
from autodiff.ir.sources import placeholder
from autodiff.ir.value import Kind, Value
from autodiff.primitives.contraction import CONTRACT, contract
from autodiff.primitives.views import TRANSPOSE, transpose

Orders: TypeAlias = tuple[Shape | None, ...]  # for each input, the order of its axes in memory, unless that is C's

_MOVING = frozenset({Kind.SOURCE, Kind.VIEW, Kind.PLACEMENT, Kind.GATHER, Kind.CHECK, Kind.MARK})
_BLIND_TO_LAYOUT = _MOVING | {Kind.ELEMENTWISE}


class Borrower:
    """Runs one operator's program on views.

    The results are those that copies would give, bit for bit, except that a product adds in the order that suits the
    layout of a transposed operand.
    """

    def __init__(self, differentiable: DifferentiableProgram) -> None:
        self._differentiable = differentiable
        self._is_compiled = isinstance(differentiable, CompiledProgram)
        self._steady = getattr(differentiable, "steady", ())
        self._kinds = {step.primitive.kind for step in differentiable.program.steps}
        self._variants: dict[Orders, DifferentiableProgram] = {}

    def held_by(self, arrays: Sequence[Array], recorded: bool) -> list[Any]:
        """For each input its lazy copy, if that can be read where it lies, or else its data."""
        return [
            held if type(held := array._held) is LazyCopy and self._reads(at, held.saved[0], recorded) else array._data
            for at, array in enumerate(arrays)
        ]

    def _reads(self, position: int, view: Data, recorded: bool) -> bool:
        if recorded and is_small_part(view):  # the tape would keep the rest alive
            return False
        if view.flags.c_contiguous:
            return True
        if Kind.CONTRACTION in self._kinds:
            return position not in self._steady and memory_order(view) is not None
        if self._is_compiled:
            return False
        # A gradient that reads the view may sum what it computes from it, in an order that follows the layout.
        return self._kinds <= _MOVING or (self._kinds <= _BLIND_TO_LAYOUT and has_dense_rows(view) and not recorded)

    def run(
        self, label: Label, attrs: Attrs, views: list[Data], sources: Sequence[Link | None] | None
    ) -> tuple[list[Data], Entry | None]:
        """The outputs, and if there are `sources` the tape entry."""
        differentiable = self._differentiable
        orders: Orders = (None,) * len(views)
        if self._is_compiled and not all(view.flags.c_contiguous for view in views):
            orders = tuple([None if view.flags.c_contiguous else memory_order(view) for view in views])
            views = [view.transpose(order) if order else view for view, order in zip(views, orders, strict=True)]
            differentiable = self._variants.get(orders) or self._variants.setdefault(orders, self._variant(orders))
        if sources is None:
            return differentiable.run(views), None
        outputs, inner = differentiable.record(label, attrs, views, sources)
        return outputs, _BorrowingEntry(inner, self._differentiable, orders)

    def _variant(self, orders: Orders) -> DifferentiableProgram:
        """The program for inputs whose axes come in these orders."""
        program = self._differentiable.program
        inputs = []
        restored = []
        for value, order in zip(program.inputs, orders, strict=True):
            inputs.append(placeholder(transpose(value, order).shape if order else value.shape, value.dtype))
            restored.append(transpose(inputs[-1], _inverse(order)) if order else inputs[-1])
        variant = Program(inputs, program(*restored)).rewrite(_without_transposes)
        return CompiledProgram(variant, self._differentiable.visible, steady=self._steady)


def _without_transposes(step: Value) -> Value:
    """A product whose labels say how its operands lie, which is what its form is chosen by."""
    if step.primitive is not CONTRACT:
        return step
    *labels, result = step.params["labels"]
    operands = list(step.inputs)
    for side, operand in enumerate(step.inputs):
        if operand.primitive is TRANSPOSE:
            operands[side] = operand.inputs[0]
            labels[side] = [labels[side][axis] for axis in _inverse(operand.params["axes"])]
    return contract(operands[0], labels[0], operands[1], labels[1], result)


def _inverse(order: Shape) -> list[int]:
    inverse: list[int] = np.argsort(order).tolist()
    return inverse


class _BorrowingEntry(Entry):
    """Stands on the tape for an entry that saved views, perhaps with their axes in other `orders`."""

    __slots__ = ("_inner", "_orders")

    def __init__(self, inner: Entry, differentiable: DifferentiableProgram, orders: Orders) -> None:
        super().__init__(inner.operator, inner.attrs, inner.sources, (), differentiable, inner.lease)
        self._inner = inner
        self._orders = orders

    def pull(self, cotangents: Cotangents, own: Set[Leaf], create_graph: bool) -> Cotangents:
        """As in `borrowing`, it is done again if another thread began to write meanwhile."""
        assert self.differentiable
        inner = self._inner
        while True:
            saved = inner.saved
            if create_graph:  # that step is recorded, so it gets what a call on real copies would have saved
                orders = [*self._orders, *[None] * (len(saved) - len(self._orders))]
                self.saved = [x if x is None else _restored(x, y).copy() for x, y in zip(saved, orders, strict=True)]
                if inner.saved is saved:
                    return DifferentiableProgram.pull(self.differentiable, self, cotangents, own, create_graph)
                continue
            grads = inner.pull(cotangents, own, create_graph)
            if inner.saved is saved:
                return {
                    at: grad if grad is ZERO else (_restored(grad[0], self._orders[at]), None)
                    for at, grad in grads.items()
                }

    def release(self, used: Collection[int]) -> None:
        self._inner.release(used)
        super().release(used)


def _restored(data: Data, order: Shape | None) -> Data:
    return data.transpose(_inverse(order)) if order else data
