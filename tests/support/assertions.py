"""Comparing arrays, and expecting our errors."""

import contextlib

import numpy as np
import pytest

import autodiff as mx

TOLERANCE = {"bfloat16": 3e-2, "float16": 4e-3, "float32": 2e-5, "float64": 1e-10}


def assert_close(actual, expected, tolerance=None):
    """Equal shapes, and values within the rounding of `actual`'s dtype."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    tolerance = tolerance or TOLERANCE.get(actual.dtype.name, 0)
    scale = np.abs(expected[np.isfinite(expected)].astype("complex128")).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale)


@contextlib.contextmanager
def refuses(kind, match):
    """Expect an `MXNetError` that is also the built-in error `kind`, with a message that matches."""
    with pytest.raises(mx.MXNetError, match=match) as caught:
        yield caught
    assert isinstance(caught.value, kind), f"{caught.typename} is no {kind.__name__}"
