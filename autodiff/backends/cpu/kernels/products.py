"""The generator of the register-tiled matrix product, C = A B, which serves every contraction and convolution.

A is read in place through offset tables, so any strides will do, overlapping windows included.
B comes in panels whose rows are contiguous. The operands are A, B, C and the depth table, and then its
epilogue's; the tile's axes are the columns, then the row axes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from autodiff.backends.cpu.kernels.descriptions import (
    PRODUCT_MOST_DEPTH,
    PRODUCT_MOST_ROWS,
    PRODUCT_ROW_AXES,
    ProductArguments,
    ProductForm,
)
from autodiff.backends.cpu.kernels.inline_bodies import InlineBody
from autodiff.compiler.codegen.emitter import I64, Emitter
from autodiff.compiler.codegen.lanes import Lanes, scalar_type
from autodiff.compiler.loop_ir import CACHE_LINE

_OPERANDS = 4


class _Stage(NamedTuple):
    """Whether a pass is the first, and whether it is the last."""

    is_first: Any
    is_last: Any


def generate(form: ProductForm) -> str:
    """The IR of the kernel that `form` describes."""
    return ProductGenerator(form).emit()


class ProductGenerator:
    """Emits one kernel. A subclass may multiply in another way."""

    def __init__(self, form: ProductForm) -> None:
        self.form = form
        self.e = Emitter()
        e = self.e
        self.scalar = scalar_type(form.dtype)
        self.vector = ir.VectorType(self.scalar, form.lanes)
        self.a, self.b, self.c, self.offsets = (e.element(e.tile_word(k), 0) for k in range(4))
        self.tables: dict[int, Any] = {}  # where each row starts, in the epilogue's operands
        self.epilogue: InlineBody | None = None
        self.first_extent = _OPERANDS
        if form.epilogue:
            first_argument = len(ProductArguments._fields) + 2 * PRODUCT_ROW_AXES
            self.epilogue = InlineBody(form.epilogue.body, e, _OPERANDS, first_argument)
            self.first_extent += len(self.epilogue.starts)
            owners = [k for k, owner in enumerate(form.epilogue.row_tables) if owner == k]
            self.tables = {k: e.stack(I64, PRODUCT_MOST_ROWS + form.rows) for k in owners}
        self.columns = e.tile_word(self.first_extent)
        panels = e.udiv(e.add(self.columns, I64(form.panel - 1)), I64(form.panel))
        self.round = e.mul(panels, I64(CACHE_LINE // form.dtype.itemsize))
        self.given: Any = ProductArguments(*map(e.fixed_word, range(len(ProductArguments._fields))))
        self.a_rows, self.c_rows = (e.stack(I64, PRODUCT_MOST_ROWS + form.rows) for _ in range(2))
        if form.packs:
            self.packed = e.stack(self.scalar, PRODUCT_MOST_DEPTH * form.rows)
            self.packed_offsets = e.stack(I64, PRODUCT_MOST_DEPTH)
        self.last_vector = ir.VectorType(self.scalar, form.epilogue.body.width if form.epilogue else form.lanes)
        self.sum_dtype = form.dtype
        self.spill = e.stack(self.scalar, form.rows * form.panel)

    def emit(self) -> str:
        """The module's text."""
        e, given = self.e, self.given
        rows = self._list_rows()
        if self.form.packs:
            self._list_packed_steps()

        def period(start: Any, a: Any) -> list[Any]:
            length = e.smaller(given.period, e.sub(given.depth, start))

            def block(at: Any) -> None:
                depth = e.smaller(given.block, e.sub(length, at))
                done = e.add(start, at)
                b = e.element(self.b, e.mul(done, given.b_depth_stride))
                offsets = e.element(self.offsets, at, I64)
                stage = _Stage(e.icmp_signed("==", done, I64(0)), e.icmp_signed("==", e.add(done, depth), given.depth))
                e.repeat(0, rows, self.form.rows, lambda row: self._strip(a, offsets, b, depth, row, rows, stage))

            e.repeat(0, length, given.block, block)
            return [e.element(a, given.period_stride)]

        e.repeat(0, given.depth, given.period, period, [self.a])
        return e.finish()

    def _list_rows(self) -> Any:
        """Tabulate where each row starts in each operand. The last is repeated, so no strip runs past the end."""
        e, axes = self.e, range(PRODUCT_ROW_AXES)
        tables = [self.a_rows, self.c_rows, *self.tables.values()]
        strides = [
            [e.fixed_word(len(ProductArguments._fields) + k * len(axes) + axis) for axis in axes] for k in (0, 1)
        ]
        strides += [self.epilogue.strides[k][-2::-1] for k in self.tables if self.epilogue]

        def note(row: Any, starts: Sequence[Any]) -> None:
            for table, start in zip(tables, starts, strict=True):
                e.store(start, e.element(table, row, I64))

        def walk(axis: int, count: Any, starts: Sequence[Any]) -> list[Any]:
            if axis < 0:
                note(count, starts)
                return [e.add(count, I64(1))]

            def inner(i: Any, count: Any) -> list[Any]:
                return walk(
                    axis - 1, count, [e.add(x, e.mul(i, by[axis])) for x, by in zip(starts, strides, strict=True)]
                )

            return e.repeat(0, e.tile_word(self.first_extent + 1 + axis), 1, inner, [count])

        (rows,) = walk(PRODUCT_ROW_AXES - 1, I64(0), [I64(0)] * len(tables))
        last = [e.word(table, e.sub(rows, I64(1))) for table in tables]
        for extra in range(self.form.rows):
            note(e.add(rows, I64(extra)), last)
        return rows

    def _strip(self, a: Any, offsets: Any, b: Any, depth: Any, row: Any, rows: Any, stage: _Stage) -> None:
        """One pass over a few rows and every column of the tile."""
        e, form = self.e, self.form
        table = offsets

        def in_place() -> list[Any]:
            return [table, *[e.element(a, e.word(self.a_rows, e.add(row, I64(r)))) for r in range(form.rows)]]

        def packed() -> list[Any]:
            return self._packed(e.element(a, e.word(self.a_rows, row)), table, depth)

        offsets, *starts = e.either(self._is_adjacent(row, form.rows), packed, in_place) if form.packs else in_place()

        def panel(column: Any, b: Any, turn: Any) -> list[Any]:
            c = e.element(self.c, column, self.scalar)
            left = e.sub(self.columns, column)
            self._prefetch(a, table, depth, c, row, rows, turn)
            sums = self._accumulate(starts, offsets, b, depth, e.element(b, ahead))
            e.either(
                e.icmp_signed(">=", left, I64(form.panel)),
                lambda: self._store_whole(sums, column, row, stage),
                lambda: self._store_part(sums, column, row, e.smaller(I64(form.rows), e.sub(rows, row)), left, stage),
            )
            return [e.element(b, self.given.b_panel_stride), e.add(turn, I64(CACHE_LINE // form.dtype.itemsize))]

        ahead = e.add(self.given.b_ahead, e.mul(e.udiv(row, I64(form.rows)), self.given.b_share))
        e.repeat(0, self.columns, form.panel, panel, [b, I64(0)])

    def _prefetch(self, a: Any, offsets: Any, depth: Any, c: Any, row: Any, rows: Any, turn: Any) -> None:
        """Ask for this panel's lines of C, and its share of a later strip of A.

        Each row asks at one step in a line's worth, and neighbours at different ones, so all lines of A are covered
        whether they run along the depth or along the rows.
        """
        e, form = self.e, self.form
        for r in range(form.rows):
            line = e.element(c, e.word(self.c_rows, e.add(row, I64(r))))
            for at in range(0, form.panel * form.dtype.itemsize, CACHE_LINE):
                e.prefetch(e.element(line, at))
        later = e.smaller(e.add(row, self.given.a_ahead), rows)
        last = e.sub(depth, I64(1))
        following = [e.add(later, I64(r)) for r in range(form.rows)]
        starts = [e.element(a, e.word(self.a_rows, x)) for x in following]
        phases = [e.and_(x, I64(CACHE_LINE // form.dtype.itemsize - 1)) for x in following]

        def lines(k: Any) -> None:
            for start, phase in zip(starts, phases, strict=True):
                e.prefetch(e.element(start, e.word(offsets, e.smaller(e.add(k, phase), last))))

        with e.if_then(e.and_(e.icmp_signed("<", turn, depth), e.icmp_signed(">", self.given.a_ahead, I64(0)))):
            e.repeat(turn, depth, self.round, lines)

    def _is_adjacent(self, row: Any, count: int) -> Any:
        """Whether some rows of A lie side by side."""
        e = self.e
        first, *others = (e.word(self.a_rows, e.add(row, I64(r))) for r in range(count))
        steps = [
            e.icmp_signed("==", e.sub(x, first), I64(r * self.form.dtype.itemsize)) for r, x in enumerate(others, 1)
        ]
        return functools.reduce(e.and_, steps)

    def _packed(self, start: Any, offsets: Any, depth: Any) -> list[Any]:
        """Copy a strip of a transposed A, and give the copy's table and its rows."""
        e, form = self.e, self.form
        column = ir.VectorType(self.scalar, form.rows)

        def copy(k: Any) -> None:
            line = e.load_lanes(e.element(start, e.word(offsets, k)), column)
            e.store_lanes(line, e.element(self.packed, e.mul(k, I64(form.rows)), self.scalar))

        e.repeat(0, depth, 1, copy)
        return [self.packed_offsets, *[e.element(self.packed, r, self.scalar) for r in range(form.rows)]]

    def _list_packed_steps(self) -> None:
        e, step = self.e, I64(self.form.rows * self.form.dtype.itemsize)
        e.repeat(
            0, self.given.block, 1, lambda k: e.store_lanes(e.mul(k, step), e.element(self.packed_offsets, k, I64))
        )

    def _accumulate(self, starts: Sequence[Any], offsets: Any, b: Any, depth: Any, later: Any) -> list[Any]:
        """The sums of one pass. Its index counts up to zero, which saves a register.

        Its share of B from `later` on is prefetched bit by bit, since a burst would stall the loads behind it.
        """
        e, form = self.e, self.form
        end = e.element(offsets, depth, I64)

        pace = e.udiv(e.add(self.given.b_share, e.sub(self.given.block, I64(1))), self.given.block)

        def step(k: Any, b: Any, later: Any, *sums: Any) -> list[Any]:
            e.prefetch(later)
            line = [self._part_of_line(b, v) for v in range(form.vectors)]
            offset = e.word(end, k)
            totals = iter(sums)
            updated = []
            for start in starts:
                element = e.load(e.element(start, offset), typ=scalar_type(self.sum_dtype), align=1)
                factor = Lanes.of(e, [element], self.sum_dtype).spread(form.lanes)
                updated += [self._multiply_add(factor, part, factor.new(next(totals))).value for part in line]
            return [e.element(b, self.given.b_depth_stride), e.element(later, pace), *updated]

        zero = Lanes.constant(e, 0, self.sum_dtype, form.lanes)
        sums = e.repeat(e.neg(depth), 0, 1, step, [b, later, *[zero.value] * (form.rows * form.vectors)])[2:]
        return [zero.new(total).cast(form.dtype).value for total in sums]

    def _part_of_line(self, b: Any, number: int) -> Lanes:
        """One vector of a panel's row."""
        return Lanes(self.e, self.e.load_lanes(self.e.element(b, number, self.vector), self.vector), self.form.dtype)

    def _multiply_add(self, factor: Lanes, part: Lanes, total: Lanes) -> Lanes:
        return factor.fma(part, total)

    def _either_stage(self, stage: _Stage, finish: Callable[[], None], store: Callable[[], None]) -> None:
        if self.epilogue:
            self.e.either(stage.is_last, finish, store)
        else:
            store()

    def _finish(self, totals: Sequence[Any], row: Any, column: Any) -> None:
        """Run the epilogue on the vectors at one column of neighbouring rows."""
        e, body = self.e, self.epilogue
        assert body and self.form.epilogue
        owners = self.form.epilogue.row_tables
        starts = body.moved(body.starts, PRODUCT_ROW_AXES, column)
        shared = body.invariants([x.line for x in body.form.results], starts, [k is not None for k in owners])
        for r, total in enumerate(totals):
            offsets = {k: e.word(table, e.add(row, I64(r))) for k, table in self.tables.items()}
            addresses = [
                x if k is None else e.add(x, offsets[k]) if x.type == I64 else e.element(x, offsets[k])
                for x, k in zip(starts, owners, strict=True)
            ]
            body.store_results(addresses, [Lanes(e, total, self.form.dtype)], shared)

    def _spill(self, sums: Sequence[Any]) -> None:
        for position, total in enumerate(sums):
            self.e.store(total, self.e.element(self.spill, position, self.vector), align=1)

    def _spilled(self, r: Any, column: Any) -> Any:
        e = self.e
        place = e.element(self.spill, e.add(e.mul(r, I64(self.form.panel)), column), self.scalar)
        return e.load_lanes(place, self.last_vector)

    def _store_whole(self, sums: list[Any], column: Any, row: Any, stage: _Stage) -> None:
        e, form = self.e, self.form
        c = e.element(self.c, column, self.scalar)

        def places() -> list[Any]:
            starts = [e.element(c, e.word(self.c_rows, e.add(row, I64(r)))) for r in range(form.rows)]
            return [e.element(start, v, self.vector) for start in starts for v in range(form.vectors)]

        def with_earlier() -> list[Any]:  # all are loaded before any is stored, since rows may repeat
            return [e.fadd(x, e.load(at, typ=self.vector, align=1)) for x, at in zip(sums, places(), strict=True)]

        def store() -> None:
            for total, at in zip(totals, places(), strict=True):
                e.store(total, at, align=1)

        def finish_spilled(r: Any) -> None:
            for at in map(I64, range(0, form.panel, self.last_vector.count)):
                self._finish([self._spilled(r, at)], e.add(row, r), e.add(column, at))

        def finish() -> None:
            assert form.epilogue
            if form.epilogue.is_long:
                self._spill(totals)
                e.repeat(0, form.rows, 1, finish_spilled)
                return
            for v in range(form.vectors):
                self._finish(totals[v :: form.vectors], row, e.add(column, I64(v * form.lanes)))

        totals = e.either(stage.is_first, lambda: sums, with_earlier)
        self._either_stage(stage, finish, store)

    def _store_part(self, sums: list[Any], first_column: Any, row: Any, rows: Any, columns: Any, stage: _Stage) -> None:
        e, lanes = self.e, self.last_vector.count
        self._spill(sums)

        def some(r: Any, column: Any) -> None:
            target = e.element(self.c, e.word(self.c_rows, e.add(row, r)))
            at = e.element(target, e.add(first_column, column), self.scalar)
            mask = e.first_lanes(e.sub(columns, column), lanes)
            own = self._spilled(r, column)
            total = e.select(stage.is_first, own, e.fadd(own, e.load_lanes(at, self.last_vector, mask)))

            def finish() -> None:
                assert self.epilogue
                self.epilogue.limit_lanes(e.sub(columns, column))
                self._finish([total], e.add(row, r), e.add(first_column, column))
                self.epilogue.limit_lanes(None)

            self._either_stage(stage, finish, lambda: e.store_lanes(total, at, mask))

        e.repeat(0, rows, 1, lambda r: e.repeat(0, columns, lanes, lambda column: some(r, column)))
