"""The CPU that code is generated for. The IR is target-neutral; only lane and register counts come from here."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

from autodiff.core.errors import ArgumentError


class Target(NamedTuple):
    """An LLVM target, and the vector registers that kernels are shaped for."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int

    @property
    def has_masks(self) -> bool:
        """Whether loading or storing some lanes of a vector is as fast as all of them, as with AVX-512."""
        return self.vector_bytes == 64


# What `AUTODIFF_TARGET` may name: LLVM's CPU, the host feature it needs, and its vector registers.
LEVELS = {
    "avx512": ("x86-64-v4", "avx512vl", 64, 32),
    "avx2": ("x86-64-v3", "avx2", 32, 16),
    "x86-64": ("x86-64", "sse2", 16, 16),
    "neon": ("generic", "neon", 16, 32),
}


@functools.cache
def current_target() -> Target:
    """This machine's CPU, or the level that `AUTODIFF_TARGET` names.

    A level that the CPU lacks keeps its lane counts and tile shapes, and runs on the CPU's own instructions.
    """
    from llvmlite import binding as llvm

    triple = llvm.get_process_triple()
    asked = os.environ.get("AUTODIFF_TARGET")
    if asked and asked not in LEVELS:
        raise ArgumentError(f"AUTODIFF_TARGET is {asked!r}. Unset it, or use one of {', '.join(LEVELS)}.")
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:
        features = llvm.FeatureMap()
    native = [name for name, (_, feature, _, _) in LEVELS.items() if features.get(feature)] or ["neon"]
    cpu, _, vector_bytes, registers = LEVELS[asked or native[0]]
    if asked in native:
        return Target(triple, cpu, "", vector_bytes, registers)
    return Target(triple, llvm.get_host_cpu_name(), features.flatten(), vector_bytes, registers)
