"""Softmax over a part of each row, given by a length or a mask."""

import numpy as np
import pytest
from scipy.special import softmax

import autodiff as mx
from tests.support import assert_close, refuses, values, variable


def softmax_api(api):
    """Set the mode that `api` needs; return its array constructor and its softmax."""
    mx.npx.set_np(api != "nd", api != "nd")
    return (mx.nd.array, mx.nd.softmax) if api == "nd" else (mx.np.array, mx.npx.softmax)


@pytest.mark.parametrize("api", ["nd", "npx"])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_softmax_with_integer_length(api, dtype):
    """Each row is normalised over its first `length` entries; the rest have value and gradient 0."""
    array, op = softmax_api(api)
    scores, head, lengths = values(4, 5), values(4, 5, seed=1), [3, 5, 1, 0]
    expected = np.zeros((4, 5))
    for row, n in enumerate(lengths):
        if n:
            expected[row, :n] = softmax(scores[row, :n])
    x, length = array(scores), array(lengths, dtype=dtype)
    x.attach_grad()
    with mx.autograd.record():
        out = op(x, length=length, use_length=True)
    out.backward(array(head))
    assert_close(out, expected)
    assert_close(x.grad, expected * (head - (head * expected).sum(axis=1, keepdims=True)))


@pytest.mark.parametrize("api", ["nd", "npx"])
def test_softmax_with_float_length_asks_for_integers(api):
    """A float length is refused with a message that says "integer", and later calls still work."""
    array, op = softmax_api(api)
    scores = values(2, 3)
    with refuses(TypeError, rf"{api}\.softmax: .*integer.*astype"):
        op(array(scores), length=array([2, 3], dtype="float32"), use_length=True).asnumpy()
    assert_close(op(array(scores)), softmax(scores, axis=-1))


@pytest.mark.parametrize("api", ["nd", "npx"])
def test_softmax_with_too_few_lengths_raises(api):
    """There must be one length for each row."""
    array, op = softmax_api(api)
    with refuses(ValueError, rf"{api}\.softmax: length has shape \(2,\), .* needs \(4,\)"):
        op(array(values(4, 3)), length=array([2, 3], dtype="int32"), use_length=True).asnumpy()


def test_masked_log_softmax_keeps_masked_entries_out(numpy_mode):
    """Masked entries give -inf and zero gradient, however large, and a fully masked row no NaN."""
    scores = np.array([[0.5, 900, -1], [2, 1, 0], [3, -4, 5]], dtype="float32")
    mask = np.array([[True, False, True], [True, True, True], [False, False, False]])
    head = values(3, 3) * mask
    expected, expected_grad = np.full((3, 3), -np.inf), np.zeros((3, 3))
    for row, keep in enumerate(mask[:2]):
        log_p = scores[row, keep] - np.log(np.exp(scores[row, keep]).sum())
        expected[row, keep] = log_p
        expected_grad[row, keep] = head[row, keep] - np.exp(log_p) * head[row].sum()
    x, keep = variable(scores), mx.np.array(mask, dtype="bool")
    with mx.autograd.record():
        out = mx.npx.masked_log_softmax(x, keep)
    out.backward(mx.np.array(head))
    assert_close(out, expected)
    assert_close(x.grad, expected_grad)
