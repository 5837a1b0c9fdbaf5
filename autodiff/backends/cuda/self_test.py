"""The test that a GPU passes before it is used: a loop, a reduction, a scatter and a product, against NumPy."""

from __future__ import annotations

import numpy as np

from autodiff import primitives as P
from autodiff.core.device_arrays import HOST, Backend, moved_to
from autodiff.core.dtypes import Data
from autodiff.core.errors import DeviceError
from autodiff.ir.interpreter import Interpreter
from autodiff.ir.program import Program
from autodiff.primitives import Value

_TOLERANCE = 1e-5


def _trial(x: Value, rows: Value) -> dict[str, Value]:
    return {
        "an elementwise function": P.exp(x) * 0.75,
        "a sum": P.reduce_sum(x, 0),
        "a scatter": P.scatter(x, rows, x, 0, accumulate=True),
        "a matrix product": P.contract(x, "ij", x, "ik", "jk"),
    }


def self_test(gpu: Backend) -> None:
    """Raise unless the GPU computes what the CPU does."""
    random = np.random.default_rng(0)
    eighths = (random.integers(-8, 9, (96, 12)) / 8).astype(np.float32)  # whose products are exact even in TF32
    data: list[Data] = [eighths, random.integers(7, size=(96, 1))]
    inputs = [P.placeholder(x.shape, x.dtype) for x in data]
    trials = _trial(*inputs)
    program = Program(inputs, trials.values())
    results = gpu.compile(program).run([moved_to(gpu, x) for x in data])
    for name, result, expected in zip(trials, results, Interpreter(program)(data), strict=True):
        if not np.allclose(moved_to(HOST, result), expected, _TOLERANCE, _TOLERANCE):
            raise DeviceError(
                f"it fails its self-test, since {name} differs from the CPU's. Use cpu(), and check the card, its "
                "driver and the versions of NVIDIA's wheels."
            )
