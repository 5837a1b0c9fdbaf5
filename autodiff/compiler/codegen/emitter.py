"""The frame of every kernel: its two argument blocks, counted loops, and addressing by bytes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from llvmlite import ir

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
POINTER = ir.PointerType()
# What LLVM is told of a loop's length. If all are alike to it, it keeps an innermost loop's addresses on the stack.
_INNERMOST_TURNS, _OUTER_TURNS = 1000, 8


def _mangled(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}.p0"


class Emitter(ir.IRBuilder):  # type: ignore[misc]
    """Builds `void kernel(int64 *tile, int64 *fixed)`.

    `tile` holds each operand's address for this tile, then the tile's extent on each axis, innermost first.
    `fixed` holds the arguments that are the same for every tile.
    """

    def __init__(self, parameters: Sequence[Any] = (POINTER, POINTER)) -> None:
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), parameters), "kernel")
        function.attributes.add("nounwind")
        super().__init__(function.append_basic_block())
        self._loops = 0

    def word(self, base: Any, index: Any) -> Any:
        """The int64 at `index` of an array."""
        return self.load(self.element(base, index, I64), typ=I64)

    def tile_word(self, index: int) -> Any:
        """An address or an extent of this tile."""
        return self.word(self.function.args[0], index)

    def fixed_word(self, index: int) -> Any:
        """One of the fixed arguments."""
        return self.word(self.function.args[1], index)

    def element(self, base: Any, index: Any, kind: Any = I8) -> Any:
        """The address `index` elements of `kind`, by default bytes, past a pointer or an integer address."""
        base = self.inttoptr(base, POINTER) if base.type == I64 else base
        return self.gep(base, [I64(index) if isinstance(index, int) else index], source_etype=kind)

    def stack(self, kind: Any, count: int) -> Any:
        """Uninitialised stack memory. Call it before the first loop."""
        memory = self.alloca(kind, I32(count))
        memory.align = 64
        memory.type = POINTER
        return memory

    def named(self, name: str, result: Any, arguments: Sequence[Any]) -> Any:
        """Call an intrinsic or a C function."""
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(self.module.globals.get(name) or ir.Function(self.module, signature, name), arguments)

    def first_lanes(self, count: Any, width: int) -> Any:
        """The mask of the lanes below `count`."""
        vector = ir.VectorType(I32, width)
        one = self.insert_element(vector(ir.Undefined), self.trunc(self.smaller(count, I64(width)), I32), I32(0))
        return self.icmp_signed("<", vector([*map(I32, range(width))]), self.shuffle_vector(one, one, vector(None)))

    def load_lanes(self, address: Any, vector: Any, mask: Any = None) -> Any:
        """An unaligned vector. Lanes that `mask` leaves out are zero, and their memory is not touched."""
        if mask is None:
            return self.load(address, typ=vector, align=1)
        return self.named(f"llvm.masked.load.{_mangled(vector)}", vector, [address, I32(1), mask, vector(None)])

    def store_lanes(self, value: Any, address: Any, mask: Any = None) -> None:
        """Write an unaligned vector, or the lanes in `mask`."""
        if mask is None:
            self.store(value, address, align=1)
        else:
            self.named(f"llvm.masked.store.{_mangled(value.type)}", ir.VoidType(), [value, address, I32(1), mask])

    def prefetch(self, address: Any) -> None:
        """Ask for a cache line in the second level. Any address will do."""
        self.named("llvm.prefetch.p0", ir.VoidType(), [address, I32(0), I32(2), I32(1)])

    @contextlib.contextmanager
    def denormals_as_zero(self) -> Iterator[None]:
        """Run the code emitted meanwhile in x86's flushing modes, and restore the thread's own after it."""
        control = self.stack(I32, 1)
        self.named("llvm.x86.sse.stmxcsr", ir.VoidType(), [control])
        before = self.load(control, typ=I32)

        def set_to(bits: Any) -> None:
            self.store(bits, control)
            self.named("llvm.x86.sse.ldmxcsr", ir.VoidType(), [control])

        set_to(self.or_(before, I32(0x8040)))
        yield
        set_to(before)

    def smaller(self, a: Any, b: Any) -> Any:
        """The smaller of two signed integers."""
        return self.select(self.icmp_signed("<", a, b), a, b)

    def repeat(
        self, start: Any, stop: Any, step: Any, body: Callable[..., Sequence[Any] | None], carried: Sequence[Any] = ()
    ) -> list[Any]:
        """`for i in range(start, stop, step): carried = body(i, *carried)`, for a range that is not empty."""
        start, stop, step = (I64(x) if isinstance(x, int) else x for x in (start, stop, step))
        before = self.block
        head = self.append_basic_block()
        self.branch(head)
        self.position_at_end(head)
        phis = [self.phi(value.type) for value in (start, *carried)]
        self._loops = count = self._loops + 1
        results = list(body(*phis) or ())
        following = self.add(phis[0], step, flags=["nsw"])
        for phi, first, later in zip(phis, (start, *carried), (following, *results), strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(later, self.block)
        after = self.append_basic_block()
        turns = _INNERMOST_TURNS if self._loops == count else _OUTER_TURNS
        self.cbranch(self.icmp_signed("<", following, stop), head, after).set_weights([turns, 1])
        self.position_at_end(after)
        return results

    def either(
        self, condition: Any, then: Callable[[], Sequence[Any] | None], otherwise: Callable[[], Sequence[Any] | None]
    ) -> list[Any]:
        """`then() if condition else otherwise()`; each side gives the same kinds of values, or none."""
        sides = []
        with self.if_else(condition) as branches:
            for branch, side in zip(branches, (then, otherwise), strict=True):
                with branch:
                    sides.append((list(side() or ()), self.block))
        phis = [self.phi(value.type) for value in sides[0][0]]
        for values, block in sides:
            for phi, value in zip(phis, values, strict=True):
                phi.add_incoming(value, block)
        return phis

    def finish(self) -> str:
        """The module's text."""
        self.ret_void()
        return str(self.module)
