"""The dtype of arithmetic with Python's numbers."""

import numpy as np

import autodiff as mx
from tests.support import assert_close


def test_float_scalar_promotes_integer_and_boolean_arrays(numpy_mode):
    """Arithmetic with a Python float gives floats; the scalar is never truncated."""
    for dtype in ("int32", "int64", "uint8", "bool"):
        data = np.array([3, 0, 1]).astype(dtype)
        x = mx.np.array(data, dtype=dtype)
        for compute in (lambda a: a * 2.5, lambda a: 0.25 * a, lambda a: a + 0.75):
            out = compute(x)
            assert_close(out, compute(data))
            assert out.asnumpy().dtype.kind == "f"
