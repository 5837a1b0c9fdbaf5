"""The generator of products whose operands are narrower than float32.

The elements that one instruction sums in a lane fill one 32-bit word. So everything but the innermost loop is the
float32 kernel's, which takes those words for its elements. Each pass gives float32, so no depth overflows an integer.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir

from autodiff.backends.cpu.kernels.descriptions import ProductForm
from autodiff.backends.cpu.kernels.products import ProductGenerator
from autodiff.compiler.codegen.emitter import I8, I32
from autodiff.compiler.codegen.lanes import Lanes, scalar_type, stored_dtype
from autodiff.core.dtypes import FLOAT32, INT32, as_dtype, is_float


class _BFloat(ir.Type):  # type: ignore[misc]
    """LLVM's type, which llvmlite lacks."""

    def _to_string(self) -> str:
        return "bfloat"


_ELEMENTS = {
    "i8": (I8, 4),
    "i16": (ir.IntType(16), 2),
    "i32": (I32, 1),
    "bfloat": (_BFloat(), 2),
}  # and how many a word


def generate(form: ProductForm) -> str:
    """The IR of the kernel that `form` describes."""
    return _Generator(form).emit()


class _Generator(ProductGenerator):
    def __init__(self, form: ProductForm) -> None:
        super().__init__(form)
        assert form.multiplier
        self.multiplier = form.multiplier
        self.b_dtype = as_dtype(form.multiplier.b)
        self.sum_dtype = FLOAT32 if is_float(as_dtype(form.multiplier.a)) else INT32

    def _part_of_line(self, b: Any, number: int) -> Lanes:
        """One vector of a panel's row: words for an instruction, or else elements widened to float32."""
        stored = INT32 if self.multiplier.intrinsic else stored_dtype(self.b_dtype)
        vector = ir.VectorType(scalar_type(stored), self.form.lanes)
        loaded = Lanes(self.e, self.e.load_lanes(self.e.element(b, number, vector), vector), stored)
        return loaded if self.multiplier.intrinsic else loaded.from_memory(self.b_dtype).cast(FLOAT32)

    def _multiply_add(self, factor: Lanes, part: Lanes, total: Lanes) -> Lanes:
        e, multiplier = self.e, self.multiplier
        if not multiplier.intrinsic:
            return factor.fma(part, total)
        element, count = _ELEMENTS[multiplier.passed_as]
        operands = [e.bitcast(x.value, ir.VectorType(element, count * x.width)) for x in (factor, part)]
        if multiplier.accumulates:
            return total.new(e.named(multiplier.intrinsic, total.value.type, [total.value, *operands]))
        summed: Lanes = total + total.new(e.named(multiplier.intrinsic, total.value.type, operands))
        return summed
