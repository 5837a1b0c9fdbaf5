"""The ways in which a product's kernel multiplies operands that are narrower than float32, and which a CPU has."""

from __future__ import annotations

import functools
from typing import NamedTuple

from autodiff.backends.cpu.runtime.target import Target

WORD = 4  # bytes in a lane of the sums


class Multiplier(NamedTuple):
    """Adds `group` products of A's and B's elements to each lane. Dtypes go by name, so that bfloat16 need not load."""

    a: str
    b: str
    group: int
    intrinsic: str | None = None  # without one, B is widened for an ordinary multiply-add
    accumulates: bool = True  # whether the intrinsic takes the sums too
    passed_as: str = "i32"  # the element type of the intrinsic's operands


def _vpdpbusd(bits: int) -> Multiplier:
    return Multiplier("uint8", "int8", 4, f"llvm.x86.avx512.vpdpbusd.{bits}")


def _pmaddwd(intrinsic: str) -> Multiplier:
    """Bytes widened to 16 bits. The instruction that takes them as they are, pmaddubsw, would saturate."""
    return Multiplier("int16", "int16", 2, intrinsic, False, "i16")


def _bfloat16_dot(intrinsic: str) -> Multiplier:
    return Multiplier("bfloat16", "bfloat16", 2, intrinsic, True, "bfloat")


# By the bytes in a vector and the feature that each needs; the best come first.
INTEGER_DOTS = {
    (64, "avx512vnni"): _vpdpbusd(512),
    (32, "avxvnni"): _vpdpbusd(256),
    (16, "dotprod"): Multiplier("int8", "int8", 4, "llvm.aarch64.neon.sdot.v4i32.v16i8", True, "i8"),
    (64, "avx512bw"): _pmaddwd("llvm.x86.avx512.pmaddw.d.512"),
    (32, "avx2"): _pmaddwd("llvm.x86.avx2.pmadd.wd"),
    (16, "sse2"): _pmaddwd("llvm.x86.sse2.pmadd.wd"),
}
BFLOAT16_DOTS = {
    (64, "avx512bf16"): _bfloat16_dot("llvm.x86.avx512bf16.dpbf16ps.512"),
    (16, "bf16"): _bfloat16_dot("llvm.aarch64.neon.bfdot.v4f32.v8bf16"),
}

_LEVEL_FEATURES = {"x86-64-v4": "+avx512bw", "x86-64-v3": "+avx2", "x86-64": "+sse2"}


@functools.cache
def dot_product(target: Target, is_integer: bool) -> Multiplier | None:
    """The target's best instruction for sums of products of bytes, or of bfloat16, if it has one."""
    features = {*target.features.split(","), _LEVEL_FEATURES.get(target.cpu)}
    for (vector_bytes, feature), multiplier in (INTEGER_DOTS if is_integer else BFLOAT16_DOTS).items():
        if vector_bytes == target.vector_bytes and f"+{feature}" in features:
            return multiplier
    return None
