"""`Lanes`: a vector of one dtype with Python's operators, in which primitives write their kernel forms.

No fast-math flag is set, so arithmetic rounds exactly as NumPy's does. 16-bit floats are computed in float32.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir

from autodiff.compiler.codegen import half, vector_math
from autodiff.compiler.codegen.emitter import I1, I32, Emitter
from autodiff.core.dtypes import (
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT8,
    UINT64,
    DType,
    is_bfloat16,
    is_float,
    is_half,
    kind_of,
)

_LLVM_HAS = {"sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fabs", "fmuladd"}


def scalar_type(dtype: DType) -> Any:
    """The IR type in which one element is computed."""
    if is_float(dtype):
        return ir.DoubleType() if dtype == FLOAT64 else ir.FloatType()
    return I1 if dtype == BOOL else ir.IntType(8 * dtype.itemsize)


def stored_dtype(dtype: DType) -> DType:
    """The dtype whose IR type is that of an element in memory."""
    return UINT8 if dtype == BOOL else np.dtype("uint16") if is_half(dtype) else dtype


def _arithmetic(real: str | None, whole: str, truth: str, reflected: bool = False) -> Callable[[Lanes, Any], Lanes]:
    def method(self: Lanes, other: Any) -> Lanes:
        operands = (self.value, self.like(other).value)
        instruction = real if is_float(self.dtype) else truth if self.dtype == BOOL else whole
        return self.new(getattr(self.emitter, str(instruction))(*(operands[::-1] if reflected else operands)))

    return method


def _comparison(sign: str) -> Callable[[Lanes, Any], Lanes]:
    def method(self: Lanes, other: Any) -> Lanes:
        e, kind = self.emitter, kind_of(self.dtype)
        compare = e.fcmp_ordered if kind == "f" else e.icmp_signed if kind == "i" else e.icmp_unsigned
        return self.new(compare(sign, self.value, self.like(other).value), BOOL)

    return method


class Lanes:
    """An IR vector value and its dtype. A scalar is a vector of one lane."""

    __slots__ = ("dtype", "emitter", "value")

    def __init__(self, emitter: Emitter, value: Any, dtype: DType) -> None:
        self.emitter = emitter
        self.value = value
        self.dtype = dtype

    @classmethod
    def constant(cls, emitter: Emitter, number: Any, dtype: DType, width: int) -> Lanes:
        """`number` in every lane."""
        number = float(number) if is_float(dtype) else int(number)
        return cls(emitter, ir.VectorType(scalar_type(dtype), width)([scalar_type(dtype)(number)] * width), dtype)

    @classmethod
    def of(cls, emitter: Emitter, scalars: list[Any], dtype: DType) -> Lanes:
        """A vector of separate IR scalars."""
        vector = ir.VectorType(scalars[0].type, len(scalars))(ir.Undefined)
        for lane, scalar in enumerate(scalars):
            vector = emitter.insert_element(vector, scalar, I32(lane))
        return cls(emitter, vector, dtype)

    @property
    def width(self) -> int:
        """The number of lanes."""
        return int(self.value.type.count)

    def new(self, value: Any, dtype: DType | None = None) -> Lanes:
        """Another IR value, by default of this dtype."""
        return Lanes(self.emitter, value, self.dtype if dtype is None else dtype)

    def like(self, other: Any) -> Lanes:
        """`other`, a number or lanes, with this dtype and width."""
        return other if isinstance(other, Lanes) else Lanes.constant(self.emitter, other, self.dtype, self.width)

    def lane(self, index: int) -> Any:
        """One IR scalar."""
        return self.emitter.extract_element(self.value, I32(index))

    def shuffled(self, lanes: Any) -> Lanes:
        """The lanes with these numbers."""
        mask = ir.VectorType(I32, len(lanes))([I32(lane) for lane in lanes])
        return self.new(self.emitter.shuffle_vector(self.value, self.value, mask))

    def spread(self, width: int) -> Lanes:
        """A scalar in each of `width` lanes; a vector as it is."""
        return self if self.width == width else self.shuffled([0] * width)

    def _converted(self, instruction: str, dtype: DType) -> Lanes:
        return self.new(
            getattr(self.emitter, instruction)(self.value, ir.VectorType(scalar_type(dtype), self.width)), dtype
        )

    def view(self, dtype: DType) -> Lanes:
        """The same bits as another dtype."""
        return self._converted("bitcast", dtype)

    def from_memory(self, dtype: DType) -> Lanes:
        """Elements as they are stored, as `dtype`."""
        if not is_half(dtype):
            return self.cast(dtype)
        widen = half.widen_bfloat16 if is_bfloat16(dtype) else half.widen
        return self.new(widen(self).value, dtype)

    def to_memory(self) -> Lanes:
        """The elements as they are stored. bfloat16 must be `rounded` already."""
        if not is_half(self.dtype):
            return self.cast(stored_dtype(self.dtype))
        narrow = half.narrow_bfloat16 if is_bfloat16(self.dtype) else half.narrow
        return narrow(self.new(self.value, FLOAT32))

    def rounded(self) -> Lanes:
        """The value that storing and loading would give, which differs only for 16-bit floats."""
        if is_bfloat16(self.dtype):
            return self.new(half.round_to_bfloat16(self.new(self.value, FLOAT32)).value)
        return self.to_memory().from_memory(self.dtype) if self.dtype == FLOAT16 else self

    def cast(self, dtype: DType) -> Lanes:
        """Convert as NumPy's `astype` does."""
        old, new = self.dtype, dtype
        if scalar_type(old) == scalar_type(new):
            return self.new(self.value, new)
        if new == BOOL:
            return ~self.equals(0)
        if is_float(new):
            widening = "fpext" if new == FLOAT64 else "fptrunc"
            return self._converted(widening if is_float(old) else "sitofp" if old.kind == "i" else "uitofp", new)
        if is_float(old):
            return self._truncated(new)
        return self._converted("trunc" if new.itemsize < old.itemsize else "sext" if old.kind == "i" else "zext", new)

    def _truncated(self, dtype: DType) -> Lanes:
        """A float out of range is undefined in IR; here it gives the lowest integer, as x86 does."""
        through = INT32 if np.can_cast(dtype, INT32) else INT64
        bound = 2.0 ** (8 * through.itemsize - 1)
        whole = (abs(self) < bound).select(self, -bound)._converted("fptosi", through).cast(dtype)
        if dtype != UINT64:
            return whole
        high = (self >= bound) & (self < 2 * bound)
        return high.select(high.select(self, 0)._converted("fptoui", dtype), whole)

    def select(self, if_true: Any, if_false: Any) -> Lanes:
        """Choose lane by lane; one side may be a number."""
        model = if_true if isinstance(if_true, Lanes) else if_false
        return model.new(self.emitter.select(self.value, model.like(if_true).value, model.like(if_false).value))

    def call(self, function: str, *others: Any) -> Lanes:
        """Apply a function of C's maths library: as an instruction, with our vector maths, or lane by lane."""
        e = self.emitter
        arguments = [self, *map(self.like, others)]
        if not is_float(self.dtype):  # integers have gcd and fmod
            return vector_math.gcd(*arguments) if function == "gcd" else self._integer_division(arguments[1], "rem")
        if function in vector_math.FUNCTIONS:
            computed = self.new(self.value, FLOAT64 if self.dtype == FLOAT64 else FLOAT32)
            return self.new(vector_math.FUNCTIONS[function](computed).value)
        if function in _LLVM_HAS:
            name = f"llvm.{function}.v{self.width}f{64 if self.dtype == FLOAT64 else 32}"
            return self.new(e.named(name, self.value.type, [x.value for x in arguments]))
        name = function if self.dtype == FLOAT64 else f"{function}f"
        kind = scalar_type(self.dtype)
        return Lanes.of(e, [e.named(name, kind, [x.lane(i) for x in arguments]) for i in range(self.width)], self.dtype)

    def fma(self, factor: Any, addend: Any) -> Lanes:
        """`self * factor + addend`, rounded once where the CPU can."""
        return self.call("fmuladd", factor, addend)

    def _integer_division(self, divisor: Lanes, part: str) -> Lanes:
        """Dividing by 0, or the lowest integer by -1, would end the process; NumPy gives 0 and wraps."""
        signed = self.dtype.kind == "i"
        awkward = divisor.equals(0) | divisor.equals(-1) if signed else divisor.equals(0)
        result = self.new(getattr(self.emitter, "su"[not signed] + part)(self.value, awkward.select(1, divisor).value))
        return result if part == "rem" else awkward.select(self * divisor, result)

    def __truediv__(self, other: Any) -> Lanes:
        if not is_float(self.dtype):
            return self._integer_division(self.like(other), "div")
        return self.new(self.emitter.fdiv(self.value, self.like(other).value))

    def __rtruediv__(self, other: Any) -> Lanes:
        return self.like(other) / self

    def _shifted(self, instruction: str, count: Any) -> Lanes:
        shift = getattr(self.emitter, instruction)
        bits = 8 * self.dtype.itemsize
        if not isinstance(count, Lanes):
            return self.new(shift(self.value, self.like(count).value))
        fits = self.new(self.emitter.icmp_unsigned("<", count.value, self.like(bits).value), BOOL)
        result = self.new(shift(self.value, fits.select(count, bits - 1).value))
        return result if instruction == "ashr" else fits.select(result, 0)

    def __lshift__(self, count: Any) -> Lanes:
        return self._shifted("shl", count)

    def __rshift__(self, count: Any) -> Lanes:
        return self._shifted("ashr" if self.dtype.kind == "i" else "lshr", count)

    def __neg__(self) -> Lanes:
        return self.new(self.emitter.fneg(self.value)) if is_float(self.dtype) else 0 - self

    def __invert__(self) -> Lanes:
        return self ^ (1 if self.dtype == BOOL else -1)

    def __abs__(self) -> Lanes:
        return (
            self.call("fabs")
            if is_float(self.dtype)
            else (self < 0).select(-self, self)
            if self.dtype.kind == "i"
            else self
        )

    __add__ = __radd__ = _arithmetic("fadd", "add", "or_")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul", "and_")
    __sub__ = _arithmetic("fsub", "sub", "xor")
    __rsub__ = _arithmetic("fsub", "sub", "xor", reflected=True)
    __and__, __or__, __xor__ = (_arithmetic(None, name, name) for name in ("and_", "or_", "xor"))
    __lt__, __le__, __gt__, __ge__, equals = map(_comparison, ("<", "<=", ">", ">=", "=="))
