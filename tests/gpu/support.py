"""Running a function of primitives, or random programs, on a GPU."""

import numpy as np

from autodiff.core.device_arrays import HOST, moved_to
from autodiff.ir.program import Program
from autodiff.primitives import Spec
from tests.fuzz.programs.checking import check
from tests.fuzz.programs.generation import seeded_case


def runner(function, arrays, device):
    """A function that gives the results of `function` for NumPy `arrays`, computed on `device`."""
    backend = device._backend
    program = Program.trace(function, [Spec(x.shape, x.dtype) for x in arrays])
    plan = backend.compile(program)
    return lambda: [moved_to(HOST, y) for y in plan.run([moved_to(backend, x) for x in arrays])]


def normal(*shape, dtype="float32"):
    return np.asarray(np.random.default_rng(shape).standard_normal(shape), dtype)


def agree(seeds, device):
    """How many of these programs ran; the rest were refused alike."""
    ran = 0
    for seed in seeds:
        case = seeded_case(seed, ["float32", "float32", "float64", "float16", "int32"][seed % 5])
        try:
            with device:
                ran += check(case.function(), case.inputs, **dict(case.options) | {"passes": True})
        except Exception as error:
            error.add_note(repr(case))
            raise
    return ran
