"""Running a function of primitives on a GPU."""

import numpy as np

from autodiff.core.device_arrays import HOST, moved_to
from autodiff.ir.program import Program
from autodiff.primitives import Spec


def runner(function, arrays, device):
    """A function that gives the results of `function` for NumPy `arrays`, computed on `device`."""
    backend = device._backend
    program = Program.trace(function, [Spec(x.shape, x.dtype) for x in arrays])
    plan = backend.compile(program)
    return lambda: [moved_to(HOST, y) for y in plan.run([moved_to(backend, x) for x in arrays])]


def normal(*shape, dtype="float32"):
    return np.asarray(np.random.default_rng(shape).standard_normal(shape), dtype)
