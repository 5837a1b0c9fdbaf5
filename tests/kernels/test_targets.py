"""Kernels for other CPUs than this one."""

import os
import platform
import subprocess
import sys

import pytest

from autodiff import compiler
from autodiff.compiler import assembly, contractions, loop_tiling, vectorising
from autodiff.engine.routine import seeded_gradients
from autodiff.runtime import linker
from autodiff.runtime.target import LEVELS, Target
from tests.compiler.random_programs import Builder


@pytest.mark.parametrize("level", LEVELS)
def test_kernels_build_for(level, monkeypatch):
    cpu, _, vector_bytes, registers = LEVELS[level]
    target = Target(f"{'aarch64' if level == 'neon' else 'x86_64'}-unknown-linux-gnu", cpu, "", vector_bytes, registers)
    compiler.compile_program(Builder(0).build()[0])  # the replay loop is loaded for this CPU
    forms = set()
    monkeypatch.setattr(linker, "load", lambda form, _: forms.add(form) or linker.Library((0,), None))
    for module in (contractions, loop_tiling, vectorising):
        monkeypatch.setattr(module, "current_target", lambda: target)
    for seed in range(12):
        program, arrays = Builder(seed, ["float32", "float64", "float16"][seed % 3]).build()
        compiler.compile_program(program, *seeded_gradients(program, (True,) * len(arrays), (0, 1)))
    assert len({type(form) for form in forms}) == 2
    for form in forms:
        code = linker.machine_code(assembly.kernel_source(form), target)
        assert code[:4] == b"\x7fELF"
        assert code[18] == (183 if level == "neon" else 62)  # the machine that the header names


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="these are levels of x86")
@pytest.mark.parametrize("level", ["avx512", "avx2", "x86-64"])
def test_kernels_pass_for(level):
    """A level that this CPU lacks still runs its lane counts and tiles."""
    tests = [
        "tests/compiler/test_random_programs.py",
        "tests/compiler/test_large_shapes.py",
        "tests/kernels/test_numerics.py",
    ]
    settings = {"AUTODIFF_TARGET": level, "AUTODIFF_TEST_PROGRAMS": "200:220"}
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", "not long_float32", *tests],
        env=os.environ | settings,
        cwd=os.path.dirname(os.path.dirname(os.path.dirname(__file__))),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:]
