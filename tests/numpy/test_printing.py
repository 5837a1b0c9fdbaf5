"""The expected texts are what MXNet prints."""

import numpy as np
import pytest

import autodiff as mx


@pytest.mark.parametrize(
    ("data", "dtype", "shown", "plain"),
    [
        ([1.5, 2], None, "array([1.5, 2. ])", "[1.5 2. ]"),
        ([1.5], "float64", "array([1.5], dtype=float64)", "[1.5]"),
        (1, "int64", "array(1, dtype=int64)", "1"),
        (2.5, None, "array(2.5)", "2.5"),
        ([True], "bool", "array([ True])", "[ True]"),
        ([], None, "array([])", "[]"),
        (np.zeros((0, 2)), "float32", "array([], shape=(0, 2))", "[]"),
        ([[1, 1], [1, 1]], "int32", "array([[1, 1],\n       [1, 1]], dtype=int32)", "[[1 1]\n [1 1]]"),
    ],
)
def test_repr_and_str(data, dtype, shown, plain):
    x = mx.np.array(data, dtype, mx.cpu(1))
    assert (repr(x), str(x), f"{x}") == (shown, plain, plain)


def test_print_options_and_format_specs():
    with np.printoptions():
        mx.np.set_printoptions(2, threshold=5, edgeitems=1)
        assert repr(mx.np.arange(10) / 7) == "array([0.  , ..., 1.29])"
    assert f"{mx.np.array(1 / 3):.2f}" == "0.33"
