"""The generator of blockwise attention and of its gradient, with an online softmax as in FlashAttention.

Vectors run along the queries. So a softmax needs no sum across lanes, and keys and values are read where they lie.
A block of queries is transposed onto the stack, and meets one block of keys after another.
The operands are q, k, v, the result and its two statistics; or q, k, v, the result's gradient and theirs.
The fixed arguments are the number of keys, then each operand's byte strides on its last two axes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from autodiff.backends.cpu.kernels.descriptions import ATTENTION_KEYS, AttentionForm
from autodiff.backends.cpu.kernels.inline_bodies import InlineBody, transposed
from autodiff.compiler.codegen.emitter import I64, Emitter
from autodiff.compiler.codegen.lanes import Lanes, scalar_type

_ROWS = 6  # of a register tile


class _Matrix(NamedTuple):
    """An address, and the bytes from row to row and from column to column."""

    start: Any
    down: Any
    along: Any

    def flipped(self) -> _Matrix:
        return _Matrix(self.start, self.along, self.down)


class _Span(NamedTuple):
    """A block of queries or of keys."""

    first: Any
    count: Any


def generate(form: AttentionForm) -> str:
    """The IR of the kernel that `form` describes."""
    return (_Backward if form.is_backward else _Forward)(form).emit()


class _Generator:
    def __init__(self, form: AttentionForm) -> None:
        self.form = form
        self.e = e = Emitter()
        self.scalar = scalar_type(form.dtype)
        self.vector = ir.VectorType(self.scalar, form.lanes)
        self.unit = form.dtype.itemsize
        count = 7 if form.is_backward else 6
        self.operands = [
            _Matrix(e.element(e.tile_word(k), 0), e.fixed_word(1 + 2 * k), e.fixed_word(2 + 2 * k))
            for k in range(count)
        ]
        self.body = InlineBody(form.body, e, count, 1 + 2 * count)
        self.queries, self.keys = self.body.extents[-1], e.fixed_word(0)
        self.q_columns = self._on_stack(form.features, form.queries)
        self.scores = self._on_stack(ATTENTION_KEYS, form.queries)

    def emit(self) -> str:
        self._in_blocks(self.queries, self.form.queries, self._query_block)
        return self.e.finish()

    def _query_block(self, queries: _Span) -> None:
        raise NotImplementedError

    def _in_blocks(self, size: Any, block: int, visit: Callable[[_Span], None]) -> None:
        e = self.e
        e.repeat(0, size, block, lambda first: visit(_Span(first, e.smaller(I64(block), e.sub(size, first)))))

    # Memory

    def _on_stack(self, rows: int, columns: int) -> _Matrix:
        return _Matrix(self.e.stack(self.scalar, rows * columns), I64(columns * self.unit), I64(self.unit))

    def _at(self, matrix: _Matrix, row: Any, column: Any = 0) -> Any:
        e = self.e
        row, column = (I64(x) if isinstance(x, int) else x for x in (row, column))
        return e.element(e.element(matrix.start, e.mul(row, matrix.down)), e.mul(column, matrix.along))

    def _from(self, matrix: _Matrix, row: Any, column: Any = 0) -> _Matrix:
        return matrix._replace(start=self._at(matrix, row, column))

    def _load(self, address: Any) -> Lanes:
        return Lanes(self.e, self.e.load_lanes(address, self.vector), self.form.dtype)

    def _number(self, number: float) -> Lanes:
        return Lanes.constant(self.e, number, self.form.dtype, self.form.lanes)

    def _fill(self, matrix: _Matrix, rows: int, number: float) -> None:
        e, step = self.e, self.form.lanes * self.unit
        size = rows * matrix.down.constant
        e.repeat(0, size, step, lambda at: e.store_lanes(self._number(number).value, e.element(matrix.start, at)))

    def _pieces(self, features: int, visit: Callable[[Any, int], None]) -> None:
        """Call `visit(first, width)` for runs of features. A last run that would stick out is moved back."""
        width = min(self.form.lanes, 1 << features.bit_length() - 1)
        self.e.repeat(0, features, width, lambda at: visit(self.e.smaller(at, I64(features - width)), width))

    def _transpose(self, rows: _Matrix, columns: _Matrix, queries: _Span, features: int, outwards: bool) -> None:
        """Copy between an operand's rows and the columns on the stack. The last query stands for any past it."""
        e, panel = self.e, self.form.panel
        last = e.sub(queries.count, I64(1))

        def square(first: Any, feature: Any, width: int) -> None:
            own = [e.add(queries.first, e.smaller(e.add(first, I64(at)), last)) for at in range(width)]
            in_rows = [self._at(rows._replace(along=I64(self.unit)), query, feature) for query in own]
            in_columns = [self._at(columns, e.add(feature, I64(at)), first) for at in range(width)]
            sources, targets = (in_columns, in_rows) if outwards else (in_rows, in_columns)
            loaded = [e.load_lanes(x, ir.VectorType(self.scalar, width)) for x in sources]
            for line, target in reversed([*zip(transposed(e, loaded), targets, strict=True)]):  # so the true one wins
                e.store_lanes(line, target)

        stop = queries.count if outwards else e.and_(e.add(last, I64(panel)), I64(-panel))
        self._pieces(features, lambda at, width: e.repeat(0, stop, width, lambda first: square(first, at, width)))  # type: ignore[arg-type]

    # Products

    def _tile(
        self, a: _Matrix, b: _Matrix, c: _Matrix, rows: Sequence[Any], vectors: int, depth: Any, before: Any
    ) -> None:
        """Some rows of `c = before(c) + a @ b`, as wide as some vectors. Without `before` it is `a @ b`."""
        e, lanes = self.e, self.form.lanes
        starts = [self._at(a, row) for row in rows]
        places = [(self._at(c, row, v * lanes), v) for row in rows for v in range(vectors)]

        def step(k: Any, line: Any, offset: Any, *sums: Any) -> list[Any]:
            parts = [self._load(e.element(line, v, self.vector)) for v in range(vectors)]
            totals, updated = iter(sums), []
            for start in starts:
                element = e.load(e.element(start, offset), typ=self.scalar, align=1)
                factor = Lanes.of(e, [element], self.form.dtype).spread(lanes)
                updated += [factor.fma(part, factor.new(next(totals))).value for part in parts]
            return [e.element(line, b.down), e.add(offset, a.along), *updated]

        sums = e.repeat(0, depth, 1, step, [b.start, I64(0), *[self._number(0).value] * len(places)])[2:]
        if before:  # all are loaded before any is stored, since rows may repeat
            sums = [e.fadd(before(self._load(at), v).value, x) for x, (at, v) in zip(sums, places, strict=True)]
        for total, (at, _) in zip(sums, places, strict=True):
            e.store_lanes(total, at)

    def _multiply(
        self, a: _Matrix, b: _Matrix, c: _Matrix, rows: Any, vectors: int, depth: Any, before: Any = None
    ) -> None:
        """The same for all rows. If their number is not known yet, the last one fills the last tile."""
        e = self.e
        tile = functools.partial(self._tile, a, b, c, vectors=vectors, depth=depth, before=before)
        if not isinstance(rows, int):
            last = e.sub(rows, I64(1))
            e.repeat(0, rows, _ROWS, lambda at: tile([e.smaller(e.add(at, I64(r)), last) for r in range(_ROWS)]))
            return
        tiles = -(-rows // _ROWS)
        short, taller = divmod(rows, tiles)
        edge = taller * (short + 1)
        for start, stop, height in [(0, edge, short + 1), (edge, rows, short)]:
            if start < stop:
                e.repeat(start, stop, height, lambda at: tile([e.add(at, I64(r)) for r in range(height)]))  # noqa: B023

    def _by_panel(
        self, a: _Matrix, b: _Matrix, c: _Matrix, rows: Any, depth: Any, queries: _Span, before: Any = None
    ) -> None:
        """A product whose columns are the queries. `before` is also told which column a vector starts at."""
        e, form = self.e, self.form

        def panel(first: Any) -> None:
            own = before and (lambda x, v: before(x, e.add(first, I64(v * form.lanes))))
            self._multiply(a, self._from(b, 0, first), self._from(c, 0, first), rows, form.vectors, depth, own)

        e.repeat(0, queries.count, form.panel, panel)

    # Elementwise work

    def _column(self, queries: _Span, keys: _Span, column: Any, roots: Sequence[int]) -> Callable[..., list[Lanes]]:
        """For a vector of queries: the function that gives some of these lines, for a key of the block."""
        e, body = self.e, self.body
        body.limit_lanes(e.sub(queries.count, column))
        corner = body.moved(body.moved(body.starts, 1, e.add(queries.first, column)), 0, keys.first)
        steady = body.invariants(roots, corner, self.form.by_key)

        def lines(key: Any, wanted: Sequence[int], *given: Lanes) -> list[Lanes]:
            addresses, known = body.moved(corner, 0, key), dict(steady)
            return [body.value(number, addresses, known, given) for number in wanted]

        return lines

    def _unless_vanishing(
        self, queries: _Span, keys: _Span, given: Callable[[Any], list[Lanes]], work: Callable[[], None]
    ) -> None:
        """Do the work of a block, unless its mask makes every weight zero."""
        e, lanes = self.e, self.form.lanes
        if len(self.form.roots) < 3:
            work()
            return
        needed, done = e.append_basic_block(), e.append_basic_block()

        def column(first: Any) -> None:
            lines, own = self._column(queries, keys, first, self.form.roots[2:]), given(first)

            def key(at: Any) -> None:
                (vanishes,) = lines(at, self.form.roots[2:], *own)
                counts = e.bitcast(e.and_(e.not_(vanishes.value), self.body.mask), ir.IntType(lanes))
                following = e.append_basic_block()
                e.cbranch(e.icmp_unsigned("!=", counts, counts.type(0)), needed, following)
                e.position_at_end(following)

            e.repeat(0, keys.count, 1, key)

        e.repeat(0, queries.count, lanes, column)
        e.branch(done)
        e.position_at_end(needed)
        work()
        e.branch(done)
        e.position_at_end(done)


class _Forward(_Generator):
    def __init__(self, form: AttentionForm) -> None:
        super().__init__(form)
        self.sums = self._on_stack(form.width, form.queries)
        self.top, self.total, self.decay = (self._on_stack(1, form.queries) for _ in range(3))

    def _query_block(self, queries: _Span) -> None:
        e, form = self.e, self.form
        q, _, _, out, tops, inverses = self.operands
        self._transpose(q, self.q_columns, queries, form.features, outwards=False)
        self._fill(self.sums, form.width, 0)
        for row, number in [(self.top, float(np.finfo(form.dtype).min)), (self.total, 0), (self.decay, 0)]:
            self._fill(row, 1, number)

        def key_block(keys: _Span) -> None:
            work = functools.partial(self._block, queries, keys)
            self._unless_vanishing(queries, keys, lambda column: [self._load(self._at(self.top, 0, column))], work)

        def finish(column: Any) -> None:
            inverse = 1 / self._load(self._at(self.total, 0, column))
            mask = e.first_lanes(e.sub(queries.count, column), form.lanes)
            for row, x in [(tops, self._load(self._at(self.top, 0, column))), (inverses, inverse)]:
                e.store_lanes(x.value, self._at(row, e.add(queries.first, column)), mask)

            def scale(feature: Any) -> None:
                place = self._at(self.sums, feature, column)
                e.store_lanes((self._load(place) * inverse).value, place)

            e.repeat(0, form.width, 1, scale)

        self._in_blocks(self.keys, ATTENTION_KEYS, key_block)
        e.repeat(0, queries.count, form.lanes, finish)
        self._transpose(out, self.sums, queries, form.width, outwards=True)

    def _block(self, queries: _Span, keys: _Span) -> None:
        form = self.form
        k, v = (self._from(x, keys.first) for x in self.operands[1:3])
        self._by_panel(k, self.q_columns, self.scores, keys.count, form.features, queries)
        self.e.repeat(0, queries.count, form.lanes, functools.partial(self._softmax, queries, keys))

        def decayed(x: Lanes, column: Any) -> Lanes:
            return x * self._load(self._at(self.decay, 0, column))

        self._by_panel(v.flipped(), self.scores, self.sums, form.width, keys.count, queries, decayed)

    def _softmax(self, queries: _Span, keys: _Span, column: Any) -> None:
        """Turn a vector of queries' products into weights, and note how the sums so far must shrink."""
        e, (score_line, weight_line, *_) = self.e, self.form.roots
        lines = self._column(queries, keys, column, [score_line, weight_line])
        at_top, at_total, at_decay = (self._at(row, 0, column) for row in (self.top, self.total, self.decay))
        old = self._load(at_top)

        def score(key: Any, top: Any) -> list[Any]:
            place = self._at(self.scores, key, column)
            (x,) = lines(key, [score_line], self._load(place))
            e.store_lanes(x.value, place)
            return [(x > x.new(top)).select(x, x.new(top)).value]

        top = old.new(e.repeat(0, keys.count, 1, score, [old.value])[0])

        def weigh(key: Any, total: Any) -> list[Any]:
            place = self._at(self.scores, key, column)
            power = (self._load(place) - top).call("exp")
            e.store_lanes(lines(key, [weight_line], power)[0].value, place)
            return [e.fadd(total, power.value)]

        total = old.new(e.repeat(0, keys.count, 1, weigh, [self._number(0).value])[0])
        decay = (old - top).call("exp")
        for x, place in [(top, at_top), (self._load(at_total).fma(decay, total), at_total), (decay, at_decay)]:
            e.store_lanes(x.value, place)


class _Backward(_Generator):
    def __init__(self, form: AttentionForm) -> None:
        super().__init__(form)
        self.grad_columns = self._on_stack(form.width, form.queries)
        self.sums = self._on_stack(form.features, form.queries)
        self.weights = self._on_stack(ATTENTION_KEYS, form.queries)
        padded = [-(-size // form.lanes) * form.lanes for size in (form.features, form.width)]
        self.q_rows, self.grad_rows = (self._on_stack(form.queries, size) for size in padded)
        for rows in (self.q_rows, self.grad_rows):
            self._fill(rows, form.queries, 0)

    def _query_block(self, queries: _Span) -> None:
        form = self.form
        q, _, _, grad, of_q, _, _ = self.operands
        for source, columns, rows, size in [
            (q, self.q_columns, self.q_rows, form.features),
            (grad, self.grad_columns, self.grad_rows, form.width),
        ]:
            self._transpose(source, columns, queries, size, outwards=False)
            self._copy(self._from(source, queries.first), rows, queries.count, size)
        self._fill(self.sums, form.features, 0)

        def key_block(keys: _Span) -> None:
            self._unless_vanishing(queries, keys, lambda column: [], functools.partial(self._block, queries, keys))

        self._in_blocks(self.keys, ATTENTION_KEYS, key_block)
        self._transpose(of_q, self.sums, queries, form.features, outwards=True)

    def _copy(self, source: _Matrix, target: _Matrix, rows: Any, features: int) -> None:
        e = self.e

        def piece(row: Any, first: Any, width: int) -> None:
            place = self._at(source._replace(along=I64(self.unit)), row, first)
            e.store_lanes(e.load_lanes(place, ir.VectorType(self.scalar, width)), self._at(target, row, first))

        e.repeat(0, rows, 1, lambda row: self._pieces(features, functools.partial(piece, row)))

    def _block(self, queries: _Span, keys: _Span) -> None:
        e, form = self.e, self.form
        k, v, of_k, of_v = (self._from(self.operands[at], keys.first) for at in (1, 2, 5, 6))
        self._by_panel(k, self.q_columns, self.scores, keys.count, form.features, queries)
        self._by_panel(v, self.grad_columns, self.weights, keys.count, form.width, queries)

        def column(first: Any) -> None:
            lines = self._column(queries, keys, first, form.roots[:2])

            def key(at: Any) -> None:
                places = [self._at(x, at, first) for x in (self.scores, self.weights)]
                for x, place in zip(lines(at, form.roots[:2], *map(self._load, places)), places, strict=True):
                    e.store_lanes(x.value, place)

            e.repeat(0, keys.count, 1, key)

        e.repeat(0, queries.count, form.lanes, column)
        self._by_panel(k.flipped(), self.scores, self.sums, form.features, keys.count, queries, lambda x, _: x)
        self._add_product(self.scores, self.q_rows, of_k, keys, queries)
        self._add_product(self.weights, self.grad_rows, of_v, keys, queries)

    def _add_product(self, a: _Matrix, b: _Matrix, c: _Matrix, keys: _Span, queries: _Span) -> None:
        """`c += a @ b`, with vectors along the features."""
        form, c = self.form, c._replace(along=I64(self.unit))
        columns = b.down.constant // self.unit
        edge = columns // form.panel * form.panel

        def panel(vectors: int, first: Any) -> None:
            operands = (a, self._from(b, 0, first), self._from(c, 0, first))
            self._multiply(*operands, keys.count, vectors, queries.count, lambda x, _: x)

        if edge:
            self.e.repeat(0, edge, form.panel, functools.partial(panel, form.vectors))
        if edge < columns:
            panel((columns - edge) // form.lanes, edge)
