"""The generator of the CPU's fused loops: the nest round a body, its ragged ends, and transposes in registers."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from autodiff.backends.cpu.kernels.inline_bodies import transposed
from autodiff.compiler.codegen.bodies import Addresses, BodyGenerator, combined, folded
from autodiff.compiler.codegen.descriptions import LoopForm, Step, Tail
from autodiff.compiler.codegen.emitter import I8, I64, Emitter
from autodiff.compiler.codegen.lanes import Lanes


def generate(form: LoopForm) -> str:
    """The IR of the kernel that `form` describes."""
    return _Generator(form).emit()


class _Generator(BodyGenerator):
    def __init__(self, form: LoopForm) -> None:
        super().__init__(form, Emitter())
        crosswise = [k for k, step in enumerate(form.steps) if step is Step.CROSSWISE]
        self.blocks = {k: self.e.stack(I8, form.width**2 * self.itemsizes[k]) for k in crosswise}

    def emit(self) -> str:
        starts = [self.e.tile_word(k) for k in range(len(self.form.steps))]
        with self.e.denormals_as_zero() if self.form.flush else contextlib.nullcontext():
            self._kept(
                [self.e.element(x, 0) if k in self.itemsizes else x for k, x in enumerate(starts)], 0, self.form.width
            )
        return self.e.finish()

    def _along_vectors(
        self, visit: Callable[..., Sequence[Any] | None], wide: list[Any], narrow: list[Any]
    ) -> list[Any]:
        """Call `visit(width, index, *carried)` over the vectorised axis; whole vectors and the rest carry their own."""
        e = self.e
        width = self.form.width
        extent = self.extents[self.vector_axis]

        def span(start: Any, stop: Any, width: int, carried: list[Any]) -> list[Any]:
            return e.repeat(start, stop, width, lambda *state: visit(width, *state), carried)

        if self.form.tail is Tail.NONE:
            return span(0, extent, width, wide) + narrow
        edge = e.and_(extent, I64(-width))
        wide = e.either(e.icmp_signed(">", edge, I64(0)), lambda: span(0, edge, width, wide), lambda: wide)
        is_ragged = e.icmp_signed("<", edge, extent)
        if self.form.tail is Tail.LANES:
            return wide + e.either(is_ragged, lambda: span(edge, extent, 1, narrow), lambda: narrow)

        def masked() -> Sequence[Any] | None:
            self.mask = e.first_lanes(e.sub(extent, edge), width)
            carried = visit(width, edge, *wide)
            self.mask = None
            return carried

        return e.either(is_ragged, masked, lambda: wide) + narrow

    def _kept(self, addresses: Addresses, axis: int, width: int) -> None:
        if axis == self.form.kept:
            self._reduce(addresses, width)
        elif self.blocks and axis == self.vector_axis - 1:
            self._in_blocks(addresses, axis)
        elif self.form.held and axis == self.vector_axis - 1:
            self._along_vectors(lambda w, i: self._holding(self.moved(addresses, axis + 1, i), axis, w), [], [])
        elif axis == self.vector_axis:
            self._along_vectors(lambda w, i: self._kept(self.moved(addresses, axis, i), axis + 1, w), [], [])
        else:
            self.e.repeat(
                0, self.extents[axis], 1, lambda i: self._kept(self.moved(addresses, axis, i), axis + 1, width)
            )

    def _holding(self, addresses: Addresses, axis: int, width: int) -> None:
        """Walk an axis with one vector of the held operands, as with the taps of a depthwise convolution."""
        moving = [k not in self.form.held for k in range(len(addresses))]
        known = self.invariants([result.line for result in self.form.results], addresses, moving, width)
        self.e.repeat(0, self.extents[axis], 1, lambda i: self._body(self.moved(addresses, axis, i), width, [], known))

    def _in_blocks(self, addresses: Addresses, axis: int) -> None:
        """Walk this axis and the vectorised one in squares. A last square that would stick out is moved back."""
        e, width = self.e, self.form.width

        def along(axis: int, addresses: Addresses, visit: Callable[[Addresses], None]) -> None:
            last = e.sub(self.extents[axis], I64(width))
            e.repeat(0, self.extents[axis], width, lambda i: visit(self.moved(addresses, axis, e.smaller(i, last))))

        def square(corner: Addresses) -> None:
            for k, block in self.blocks.items():
                self._transpose(corner[k], self.strides[k][axis + 1], block, self.itemsizes[k])

            def row(i: Any) -> None:
                moved = list(self.moved(corner, axis, i))
                for k, block in self.blocks.items():
                    moved[k] = e.element(block, e.mul(i, I64(width * self.itemsizes[k])))
                self._body(moved, width, [])

            e.repeat(0, width, 1, row)

        along(axis, addresses, lambda band: along(axis + 1, band, square))

    def _transpose(self, source: Any, stride: Any, target: Any, itemsize: int) -> None:
        """Copy a square of elements, transposed in registers."""
        e, width = self.e, self.form.width
        vector = ir.VectorType(ir.IntType(8 * itemsize), width)
        rows = [e.load(e.element(source, e.mul(stride, I64(r))), typ=vector, align=1) for r in range(width)]
        for r, row in enumerate(transposed(e, rows)):
            e.store(row, e.element(target, r, vector), align=1)

    def _reduce(self, addresses: Addresses, width: int) -> None:
        """Run the reduced axes for one place in the kept ones, and store the totals."""
        carried = self._identities(width) + (self._identities(1) if self.form.across_reduced else [])
        totals = self._reduced(addresses, self.form.kept, width, carried)
        for position, (result, dtype) in enumerate(zip(self.folds, self.total_dtypes, strict=True)):
            total = Lanes(self.e, totals[position], dtype)
            if self.form.across_reduced:
                total = folded(result, total)
                if self.form.tail is Tail.LANES:
                    total = combined(result, total, total.new(totals[len(self.folds) + position]))
            self._store(result, total, addresses, [])

    def _reduced(self, addresses: Addresses, axis: int, width: int, carried: list[Any]) -> list[Any]:
        if axis == self.rank:
            return self._body(addresses, width, carried)
        if axis == self.vector_axis:
            wide = carried[: len(self.folds)]
            narrow = carried[len(self.folds) :]
            return self._along_vectors(lambda w, i, *c: self._body(self.moved(addresses, axis, i), w, c), wide, narrow)

        def inner(index: Any, *totals: Any) -> list[Any]:
            return self._reduced(self.moved(addresses, axis, index), axis + 1, width, list(totals))

        return self.e.repeat(0, self.extents[axis], 1, inner, carried)
