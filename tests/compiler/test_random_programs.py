"""Each pass, and the whole compiler, against the NumPy interpreter. AUTODIFF_TEST_PROGRAMS=start:stop runs others."""

import os

import numpy as np
import pytest

from autodiff import compiler
from autodiff.compiler.pipeline import PASSES
from autodiff.engine.routine import seeded_gradients
from autodiff.primitives.interpreter import Interpreter
from autodiff.primitives.program import Program
from tests.compiler.random_programs import Builder

SEEDS = range(*map(int, os.environ.get("AUTODIFF_TEST_PROGRAMS", "0:120").split(":")))
RARE_SEEDS = [2666]  # a reshape that needs a copy, bound for a strided place


def assert_all_close(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got, wanted, rtol=1e-8, atol=1e-9 * (1 + np.abs(wanted).max(initial=0)))


@pytest.mark.parametrize("seed", [*SEEDS, *RARE_SEEDS])
def test_passes_and_plans_keep_values_and_gradients(seed):
    program, arrays = Builder(seed).build()
    seeds, grads = seeded_gradients(program, (True,) * len(arrays), (0, 1))
    cotangents = [np.asarray(np.random.default_rng(seed).normal(size=x.shape)) for x in seeds]
    joint = Program([*program.inputs, *seeds], [*program.outputs, *grads.values()])
    expected = Interpreter(joint)(arrays + cotangents)
    for step in PASSES:
        joint = step(joint)
        joint.verify()
        assert_all_close(Interpreter(joint)(arrays + cotangents), expected)

    inference = compiler.compile_program(program, steady=range(1, len(arrays)))
    training = compiler.compile_program(program, seeds, grads)
    outputs, lease = training.forward(arrays)
    saved = [x if at in training.reads else None for at, x in enumerate(arrays + outputs)]
    for _ in range(2):
        assert_all_close(inference.run(arrays), expected[:2])
        found = [np.full(x.shape, np.nan) for x in grads.values()]
        training.backward(saved, lease, cotangents, found)
        assert_all_close(outputs + found, expected)
