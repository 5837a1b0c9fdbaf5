"""Dot-product instructions that this CPU may lack, emulated bit for bit as Intel's and Arm's manuals define them."""

from llvmlite import ir

from autodiff.backends.cpu.kernels.multipliers import BFLOAT16_DOTS, INTEGER_DOTS
from autodiff.backends.cpu.lowering import narrow_products
from autodiff.compiler.codegen.emitter import I32, Emitter
from autodiff.compiler.codegen.lanes import Lanes
from autodiff.core.dtypes import FLOAT32, FLOAT64, INT32


def _byte(word, number, is_signed):
    byte = (word << 24 - 8 * number) >> 24
    return byte if is_signed else byte & 0xFF


def _vpdpbusd(total, a, b):
    return sum((_byte(a, k, False) * _byte(b, k, True) for k in range(4)), total)


def _sdot(total, a, b):
    return sum((_byte(a, k, True) * _byte(b, k, True) for k in range(4)), total)


def _flushed(x):
    return (abs(x) < 2.0**-126).select(x.like(0).call("copysign", x), x)


def _halves(word):
    return [_flushed(bits.view(FLOAT32)) for bits in (word << 16, word & -0x10000)]


def _vdpbf16ps(total, a, b):
    """Two fused multiply-adds, the upper pair first. float64 holds each product, and rounds the sum harmlessly."""
    for x, y in reversed([*zip(_halves(a), _halves(b), strict=True)]):
        total = _flushed((x.cast(FLOAT64) * y.cast(FLOAT64) + _flushed(total).cast(FLOAT64)).cast(FLOAT32))
    return total


def _sum_rounded_to_odd(x, y):
    nearest = x + y
    part = nearest - x
    error = (x - (nearest - part)) + (y - part)
    bits = nearest.view(INT32)
    towards_zero = bits - ((error < 0) ^ (nearest < 0)).cast(INT32)
    return _flushed(((error < 0) | (error > 0)).select(towards_zero | 1, bits).view(FLOAT32))


def _bfdot(total, a, b):
    products = [_flushed(x * y) for x, y in zip(_halves(a), _halves(b), strict=True)]
    return _sum_rounded_to_odd(_flushed(total), _sum_rounded_to_odd(*products))


EMULATED = {
    "vpdpbusd": (INTEGER_DOTS[64, "avx512vnni"], _vpdpbusd),
    "sdot": (INTEGER_DOTS[16, "dotprod"], _sdot),
    "vdpbf16ps": (BFLOAT16_DOTS[64, "avx512bf16"], _vdpbf16ps),
    "bfdot": (BFLOAT16_DOTS[16, "bf16"], _bfdot),
}


def emulate(monkeypatch, *instructions):
    """Make products use these instructions and no others. They go by other names, so that no cache mixes them up."""
    chosen = {EMULATED[name][0].b == "int8": EMULATED[name][0]._replace(intrinsic=name) for name in instructions}
    monkeypatch.setattr(narrow_products, "dot_product", lambda target, is_integer: chosen.get(is_integer))
    named = Emitter.named

    def named_or_emulated(emitter, name, result, arguments):
        if name not in EMULATED:
            return named(emitter, name, result, arguments)
        total = Lanes(emitter, arguments[0], INT32 if result.element == I32 else FLOAT32)
        words = [Lanes(emitter, emitter.bitcast(x, ir.VectorType(I32, result.count)), INT32) for x in arguments[1:]]
        return EMULATED[name][1](total, *words).value

    monkeypatch.setattr(Emitter, "named", named_or_emulated)
