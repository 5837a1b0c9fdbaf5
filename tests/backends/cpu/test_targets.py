"""Kernels for other CPUs than this one."""

import os
import platform
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import autodiff as mx
from autodiff.backends.cpu.lowering import (
    assembly,
    blockwise_attention,
    loop_tiling,
    narrow_products,
    panel_products,
    vectorising,
)
from autodiff.backends.cpu.runtime import linker
from autodiff.backends.cpu.runtime.target import LEVELS, Target, current_target
from autodiff.core.device_arrays import HOST
from autodiff.core.dtypes import is_float
from autodiff.core.modes import switched
from autodiff.engine.differentiable_program import seeded_gradients
from autodiff.primitives.attention_patterns import with_attention
from tests.fuzz.programs.checking import Model
from tests.fuzz.programs.generation import seeded_case
from tests.support import compiled

SHT_RELA, R_X86_64_64, R_X86_64_PC64 = 4, 1, 24


@pytest.fixture(scope="module")
def programs():
    """Random programs in each float type. Running them also loads the replay loop for this CPU."""
    found = []
    for seed in range(12):
        case = seeded_case(seed, ["float32", "float64", "float16", "bfloat16"][seed % 4])
        legacy = dict(case.options).get("legacy", False)
        with switched(np_shape=not legacy, np_array=not legacy):
            model = Model(case.function(), case.inputs, mx.nd if legacy else mx.np, hybridize=True)
            model.run([x.sample(np.random.default_rng(seed)) for x in case.inputs], seed, True, False)
        found.append(model.block._trace_cache.latest.differentiable.program)
    with switched(np_shape=True, np_array=True):
        block = compiled(lambda x: mx.npx.attention(x, x, x, causal=True))
        block(mx.np.ones((2, 100, 12)))
    return [*found, with_attention(block._trace_cache.latest.differentiable.program)]


def object_files(programs, triple, level, monkeypatch):
    """Those of the programs and their gradients, on another machine."""
    cpu, _, vector_bytes, registers = LEVELS[level]
    target = Target(triple, cpu, "", vector_bytes, registers)
    forms = set()
    monkeypatch.setattr(linker, "load", lambda form, _: forms.add(form) or linker.Library(0, None))
    for module in (panel_products, narrow_products, blockwise_attention, loop_tiling, vectorising):
        monkeypatch.setattr(module, "current_target", lambda: target)
    for program in programs:
        wanted = tuple(is_float(x.dtype) for x in program.inputs)
        HOST.compile(program, *seeded_gradients(program, wanted, (0,)))
    assert len({type(form) for form in forms}) == 3
    return [linker.machine_code(assembly.kernel_source(form), target) for form in forms]


def relocation_kinds(code):
    """The type of each relocation in a 64-bit ELF file."""
    start, count = struct.unpack_from("<40xQ12xH", code)
    for kind, offset, size in struct.iter_unpack("<4xI16xQQ24x", code[start : start + 64 * count]):
        if kind == SHT_RELA:
            yield from (found for (found,) in struct.iter_unpack("<8xI12x", code[offset : offset + size]))


@pytest.mark.parametrize("level", LEVELS)
def test_kernels_build_for(level, programs, monkeypatch):
    triple = f"{'aarch64' if level == 'neon' else 'x86_64'}-unknown-linux-gnu"
    for code in object_files(programs, triple, level, monkeypatch):
        assert code[:4] == b"\x7fELF"
        assert code[18] == (183 if level == "neon" else 62)  # the machine that the header names


def test_kernels_for_windows_reach_any_address(programs, monkeypatch):
    """Its linker aborts the process when a 32-bit relocation does not reach."""
    monkeypatch.setattr(linker, "_HAS_JIT_LINK", False)
    triple = "x86_64-pc-windows-msvc" + ("" if sys.platform == "win32" else "-elf")  # which llvmlite adds there
    files = object_files([*programs[:2], programs[-1]], triple, "avx2", monkeypatch)
    kinds = {kind for code in files for kind in relocation_kinds(code)}
    assert kinds - {R_X86_64_PC64} == {R_X86_64_64}


@pytest.mark.other_cpus
@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="these are levels of x86")
@pytest.mark.parametrize("level", ["avx512", "avx2", "x86-64"])
def test_kernels_pass_for(level):
    """A level that this CPU lacks still runs its lane counts and tiles."""
    if LEVELS[level][2] == current_target().vector_bytes:
        pytest.skip("the other tests run at this level")
    tests = [
        "tests/fuzz/programs/test_programs.py::test_random_programs_agree[0]",
        "tests/compiler/test_attention.py::test_it_is_found_in_plain_code[shared heads]",
        "tests/compiler/test_large_shapes.py",
        "tests/backends/cpu/test_numerics.py",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", "not long_float32", *tests],
        env=os.environ | {"AUTODIFF_TARGET": level},
        cwd=Path(__file__).parents[3],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:]
