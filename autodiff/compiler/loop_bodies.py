"""A loop's expressions as the numbered lines, operands and arguments of a kernel."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.compiler import loop_ir as S
from autodiff.compiler.codegen.descriptions import Line, Op, Place, Result
from autodiff.compiler.loop_ir import Access, Buffer, Expr, Store
from autodiff.core.dtypes import DType, Scalar
from autodiff.core.formulas import derived, is_free, same
from autodiff.core.modes import quiet

_LITERALS = (0, 1, -1, 2, 0.5)


def address_unit(buffer: Buffer) -> int:
    """How far an address moves for each element."""
    return 1 if buffer is S.NOWHERE else buffer.dtype.itemsize


class Body:
    """Numbers the lines of a loop's body; equal expressions become one line."""

    def __init__(self) -> None:
        self.lines: list[Line] = []
        self.streams: dict[tuple[Buffer, tuple[int, ...]], int] = {}  # and the offset of each
        self.arguments: list[int] = []
        self._known: dict[Any, int] = {}

    def result(self, store: Store) -> Result:
        """Describe a store, and add the lines that it needs."""
        line = self.line(store.value)
        index = self.line(store.position) if store.position else None
        return Result(line, self._place(store.access, index, store.lookup), store.access.buffer.dtype, store.fold)

    def _argument(self, *values: int) -> int:
        self.arguments += values
        return len(self.arguments) - len(values)

    def _place(self, access: Access, index: int | None, lookup: S.Lookup | None) -> Place:
        key = (access.buffer, access.strides)
        unit = address_unit(access.buffer)
        shift = (access.offset - self.streams.setdefault(key, access.offset)) * unit
        scale = lookup and self._argument(lookup.stride * unit, lookup.size - 1)
        return Place(list(self.streams).index(key), None if same(shift, 0) else self._argument(shift), index, scale)

    def line(self, expr: Expr) -> int:
        """The number of the line that computes an expression."""
        if expr not in self._known:
            inputs = tuple(map(self.line, expr.inputs))
            detail = repr(expr.detail) if expr.op is Op.NUMBER and not is_free(expr.detail) else expr.detail
            key = (expr.op, expr.dtype, inputs, expr.access, detail)
            if key not in self._known:
                self._known[key] = len(self.lines)
                self.lines.append(self._described(expr, inputs))
            self._known[expr] = self._known[key]
        return self._known[expr]

    def _described(self, expr: Expr, inputs: tuple[int, ...]) -> Line:
        if expr.op in (Op.APPLY, Op.GIVEN):
            return Line(expr.op, expr.dtype, inputs, expr.detail)
        if expr.op is not Op.NUMBER:
            return Line(expr.op, expr.dtype, (), self._place(expr.access, inputs[0] if inputs else None, expr.detail))
        if is_free(expr.detail):
            return Line(Op.NUMBER, expr.dtype, (), self._argument(derived(_bits, expr.detail, expr.dtype)))
        # Integers are shifts and multipliers that the code generator should see, unless they may be sizes.
        if (expr.detail in _LITERALS and repr(expr.detail) != "-0.0") or expr.dtype.kind in "bu":
            return Line(Op.LITERAL, expr.dtype, (), expr.detail)
        return Line(Op.NUMBER, expr.dtype, (), self._argument(_bits(expr.detail, expr.dtype)))


def _bits(number: Scalar, dtype: DType) -> int:
    return int(quiet().run(np.array, number, dtype).view(f"i{dtype.itemsize}"))
