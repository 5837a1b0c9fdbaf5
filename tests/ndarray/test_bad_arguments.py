"""Arguments that would make a kernel divide by zero or read outside its array."""

import numpy as np

import autodiff as mx
from tests.support import assert_close, refuses, values


def test_group_norm_with_no_groups_raises():
    """num_groups=0 is refused as a bad argument, not divided by."""
    data = values(2, 4, 6)
    x, gamma, beta = mx.nd.array(data), mx.nd.ones((4,)), mx.nd.zeros((4,))
    expected = (data - data.mean(axis=2, keepdims=True)) / np.sqrt(data.var(axis=2, keepdims=True) + 1e-5)
    assert_close(mx.nd.GroupNorm(x, gamma, beta, num_groups=4, eps=1e-5), expected)
    with refuses(ValueError, "GroupNorm: .* cannot form 0 groups"):
        mx.nd.GroupNorm(x, gamma, beta, num_groups=0).asnumpy()


def test_index_list_out_of_range_raises():
    """An index past either end raises inside a list just as it does on its own."""
    data = values(4, 2)
    x = mx.nd.array(data)
    assert_close(x[[3, -4]], data[[3, -4]])
    for indices in ([1, 4], [-5], [10**6]):
        with refuses(IndexError, f"index {indices[-1]} is out of range for an axis of size 4"):
            x[indices].asnumpy()
