"""The generator of a GPU's fused loops: which elements each thread gives to the body that the CPU runs too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from autodiff.backends.cuda.forms import ALIGNMENT, BLOCK, WARP, Geometry, KernelForm
from autodiff.compiler.codegen.bodies import Addresses, BodyGenerator, combined, folded
from autodiff.compiler.codegen.descriptions import Result
from autodiff.compiler.codegen.emitter import I8, I32, I64, POINTER, Emitter
from autodiff.compiler.codegen.lanes import Lanes, scalar_type, stored_dtype
from autodiff.core.dtypes import UINT64

Offsets = Sequence[Any]  # in bytes, for each operand

_GLOBAL, _SHARED = ir.PointerType(addrspace=1), ir.PointerType(addrspace=3)
_LOOKAHEAD = 8  # indexes that a thread of a scatter loads at once


def generate(form: KernelForm) -> str:
    """The IR of `void kernel(int64 *words)`, which every thread runs."""
    return _Generator(form).emit()


def _bytes(kind: Any) -> int:
    if isinstance(kind, ir.VectorType):
        return int(kind.count) * _bytes(kind.element)
    return {"float": 4, "double": 8}.get(str(kind)) or int(kind.width) // 8


class _Emitter(Emitter):
    """Addresses are of global memory, and every access is aligned: a GPU would split any other into bytes."""

    def __init__(self, form: KernelForm) -> None:
        super().__init__([POINTER])
        loop = form.loop
        self._words = self.function.args[0]
        rank = loop.kept + loop.reduced
        folds = sum(bool(result.fold) for result in loop.results)
        self.geometry_at = len(loop.steps) + rank
        self.reciprocals_at = self.geometry_at + len(Geometry._fields)
        self.part_strides_at = self.reciprocals_at + 2 * rank
        self._fixed_at = self.part_strides_at + folds
        self.block_number = self.register("ctaid.x")
        if form.jobs > 1:
            self._find_job(form)

    def _find_job(self, form: KernelForm) -> None:
        """Go on as a kernel that runs only the job that this block belongs to."""
        block = self.block_number
        job = I32(0)
        first = I32(0)
        for earlier in range(form.jobs - 1):
            end = self.trunc(self.tile_word(earlier), I32)
            is_past = self.icmp_signed(">=", block, end)
            job = self.select(is_past, I32(earlier + 1), job)
            first = self.select(is_past, end, first)
        self.block_number = self.sub(block, first)
        self._words = self.element(self._words, self.add(self.mul(job, I32(form.job_words)), I32(form.jobs)), I64)

    def tile_word(self, index: int) -> Any:
        return self.word(self._words, index)

    def fixed_word(self, index: int) -> Any:
        return self.word(self._words, self._fixed_at + index)

    def inttoptr(self, value: Any, typ: Any) -> Any:
        return super().inttoptr(value, _GLOBAL)

    def load(self, ptr: Any, typ: Any, align: int | None = None) -> Any:
        return super().load(ptr, typ=typ, align=min(_bytes(typ), ALIGNMENT))

    def store(self, value: Any, ptr: Any, align: int | None = None) -> Any:
        return super().store(value, ptr, min(_bytes(value.type), ALIGNMENT))

    def register(self, name: str) -> Any:
        """One of the numbers that tell threads apart."""
        return self.named(f"llvm.nvvm.read.ptx.sreg.{name}", I32, [])

    def barrier(self) -> None:
        """Wait for every thread of the block."""
        self.named("llvm.nvvm.barrier0", ir.VoidType(), [])

    def swapped(self, word: Any, gap: int) -> Any:
        """The int32 that the thread of this warp holds whose number differs by the bit `gap`."""
        return self.named("llvm.nvvm.shfl.sync.bfly.i32", I32, [I32(-1), word, I32(gap), I32(WARP - 1)])


class _Generator(BodyGenerator):
    e: _Emitter

    def __init__(self, form: KernelForm) -> None:
        super().__init__(form.loop, _Emitter(form))
        e = self.e
        self.group = form.group
        self.index = I32 if form.narrow else I64
        self.geometry = Geometry(*[self._word(e.geometry_at + at) for at in range(len(Geometry._fields))])
        self.thread = e.register("tid.x")
        self.part = e.register("ctaid.y")
        # Neighbouring threads go along whichever axes hold the innermost one.
        side_by_side = BLOCK // form.group
        self.gap, place_gap = (1, form.group) if form.loop.across_reduced else (side_by_side, 1)
        self.member = self._digit(self.gap, form.group)
        first_place = e.mul(self._counted(e.block_number), self.index(side_by_side))
        self.place = e.add(first_place, self._digit(place_gap, side_by_side))
        self.sharer = e.add(e.mul(self._counted(self.part), self.index(form.group)), self.member)
        self._shared_memory: Any = None

    def _word(self, at: int) -> Any:
        return self.e.trunc(self.e.tile_word(at), self.index)

    def _counted(self, register: Any) -> Any:
        return self.e.zext(register, self.index)

    def _digit(self, unit: int, base: int) -> Any:
        return self._counted(self.e.urem(self.e.udiv(self.thread, I32(unit)), I32(base)))

    def emit(self) -> str:
        e = self.e
        is_inside = self._has_place()
        base = self._walk([self.index(0)] * len(self.form.steps), range(self.form.kept), self.place)
        if self.folds:
            self._reduce(base, is_inside)
            return e.finish()
        with e.if_then(is_inside):
            if self.form.reduced:
                self._scatter(base)
            else:
                self._body(self._addresses(base), self.form.width, [])
        return e.finish()

    def _has_place(self) -> Any:
        return self.e.icmp_signed("<", self.place, self.geometry.places)

    def _quotient(self, number: Any, axis: int) -> Any:
        """`number` divided by an axis's extent. A GPU has no instruction for that, so it is a product if it can be."""
        e = self.e
        if self.index is I64:
            return e.udiv(number, self.extents[axis])
        multiplier, shift = (self._word(e.reciprocals_at + 2 * axis + k) for k in (0, 1))
        high = e.trunc(e.lshr(e.mul(e.zext(number, I64), e.zext(multiplier, I64)), I64(32)), I32)
        return e.lshr(e.add(high, number), shift)

    def _walk(self, offsets: Offsets, axes: range, flat: Any) -> Offsets:
        """The offsets after `flat` steps through `axes`, in C order."""
        e = self.e
        for axis in reversed(axes):
            position = flat
            if axis != axes[0]:
                flat = self._quotient(position, axis)
                position = e.sub(position, e.mul(flat, e.trunc(self.extents[axis], self.index)))
            if axis == self.vector_axis:
                position = e.mul(position, self.index(self.form.width))
            strides = [e.trunc(self._stride(k, axis), self.index) for k in range(len(offsets))]
            offsets = [e.add(x, e.mul(position, stride)) for x, stride in zip(offsets, strides, strict=True)]
        return offsets

    def _addresses(self, offsets: Offsets) -> Addresses:
        e = self.e
        pairs = [(e.tile_word(k), e.sext(offset, I64)) for k, offset in enumerate(offsets)]
        return [e.element(*pair) if k in self.itemsizes else e.add(*pair) for k, pair in enumerate(pairs)]

    def _at_term(self, base: Offsets, term: Any) -> Addresses:
        return self._addresses(self._walk(base, range(self.form.kept, self.rank), term))

    def _reduce(self, base: Offsets, is_inside: Any) -> None:
        """Each thread folds its share of the terms. Then the group's first stores the total of them all."""
        e = self.e
        width = self.form.width
        (_, terms, sharers) = self.geometry
        identities = self._identities(width)

        def visit(term: Any, *totals: Any) -> list[Any]:
            return self._body(self._at_term(base, term), width, totals)

        has_terms = e.and_(is_inside, e.icmp_signed("<", self.sharer, terms))
        own = e.either(has_terms, lambda: e.repeat(self.sharer, terms, sharers, visit, identities), lambda: identities)
        is_first = e.and_(is_inside, e.icmp_signed("==", self.member, self.index(0)))
        for at, result in enumerate(self.folds):
            total = Lanes(e, own[at], self.total_dtypes[at])
            total = self._within_warp(result, folded(result, total) if self.form.across_reduced else total)
            partners = self._other_warps(total)
            with e.if_then(is_first):
                for partner in partners:
                    raw = total.new(e.load(partner, total.to_memory().value.type), stored_dtype(total.dtype))
                    total = combined(result, total, raw.from_memory(total.dtype))
                addresses = list(self._addresses(base))
                operand = result.place.operand
                stride = e.tile_word(e.part_strides_at + at)
                addresses[operand] = e.element(addresses[operand], e.mul(e.zext(self.part, I64), stride))
                self._store(result, total, addresses, [])

    def _within_warp(self, result: Result, total: Lanes) -> Lanes:
        """The total of the group's threads that are in this warp."""
        gap = self.gap
        while gap < min(self.gap * self.group, WARP):
            total = combined(result, total, self._swapped(total, gap))
            gap *= 2
        return total

    def _swapped(self, x: Lanes, gap: int) -> Lanes:
        e = self.e
        stored = stored_dtype(x.dtype)
        count = -(-stored.itemsize * x.width // 4)
        exact = ir.IntType(8 * stored.itemsize * x.width)
        padded = ir.IntType(32 * count)
        words = e.bitcast(e.zext(e.bitcast(x.to_memory().value, exact), padded), ir.VectorType(I32, count))
        theirs = Lanes.of(e, [e.swapped(e.extract_element(words, I32(k)), gap) for k in range(count)], stored)
        bits = e.trunc(e.bitcast(theirs.value, padded), exact)
        return x.new(e.bitcast(bits, ir.VectorType(scalar_type(stored), x.width)), stored).from_memory(x.dtype)

    def _other_warps(self, total: Lanes) -> list[Any]:
        """Leave `total` in shared memory, and give the places where the group's later warps left theirs."""
        e = self.e
        apart = max(self.gap, WARP)
        distances = range(apart, self.gap * self.group, apart)
        if not distances:
            return []
        if self._shared_memory is None:
            kind = ir.ArrayType(I8, BLOCK * self.form.width * UINT64.itemsize)
            memory = self._shared_memory = ir.GlobalVariable(e.module, kind, "totals", addrspace=3)
            memory.linkage = "internal"
            memory.align = ALIGNMENT
            memory.type = _SHARED
        else:
            e.barrier()  # the totals of the fold before this one are still being read
        raw = total.to_memory().value
        own = e.element(self._shared_memory, self.thread, raw.type)
        e.store(raw, own)
        e.barrier()
        return [e.element(own, distance, raw.type) for distance in distances]

    def _scatter(self, base: Offsets) -> None:
        """Each thread looks at every index in turn, and writes where that names one of the targets that it owns."""
        e = self.e
        (_, terms, owners) = self.geometry
        (line,) = {result.place.moved_by for result in self.form.results}
        assert line is not None
        last = e.sub(terms, self.index(1))
        low_bits = e.sub(owners, self.index(1))

        def is_owned(term: Any) -> Any:
            target = self._values(self._at_term(base, e.smaller(term, last)), 1, line + 1)[line].lane(0)
            is_mine = e.icmp_signed("==", e.and_(e.trunc(target, self.index), low_bits), self.sharer)
            return e.and_(is_mine, e.icmp_signed("<", term, terms))

        def visit(first: Any) -> None:
            owned = self.index(0)
            for ahead in map(self.index, range(_LOOKAHEAD)):
                owned = e.or_(owned, e.shl(e.zext(is_owned(e.add(first, ahead)), self.index), ahead))

            def write(ahead: Any) -> None:
                with e.if_then(e.trunc(e.lshr(owned, ahead), ir.IntType(1))):
                    self._body(self._at_term(base, e.add(first, ahead)), self.form.width, [])

            with e.if_then(e.icmp_signed("!=", owned, self.index(0))):
                e.repeat(self.index(0), self.index(_LOOKAHEAD), self.index(1), write)

        e.repeat(self.index(0), terms, self.index(_LOOKAHEAD), visit)
