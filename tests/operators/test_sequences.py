"""SequenceLast, SequenceMask and SequenceReverse."""

import numpy as np
import pytest

import autodiff as mx
from tests.support import assert_close, refuses, values

LENGTHS = [2, 4, 1]  # three sequences, padded to four steps


length_types = pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])


def run_sequence_op(op, data, lengths, dtype, head, **options):
    """Return the output of a sequence operator and the gradient of its data."""
    x, length = mx.nd.array(data), mx.nd.array(lengths, dtype=dtype)
    x.attach_grad()
    with mx.autograd.record():
        out = op(x, sequence_length=length, use_sequence_length=True, **options)
    out.backward(mx.nd.array(head))
    return out, x.grad


@length_types
@pytest.mark.parametrize("axis", [0, 1])
def test_sequence_last(axis, dtype):
    """SequenceLast picks step length - 1 of each sequence, and only that step gets gradient."""
    data, head = values(4, 3, 2), values(3, 2, seed=1)
    picked = (np.array(LENGTHS) - 1, np.arange(3))
    expected_grad = np.zeros_like(data)
    expected_grad[picked] = head
    out, grad = run_sequence_op(mx.nd.SequenceLast, data.swapaxes(0, axis), LENGTHS, dtype, head, axis=axis)
    assert_close(out, data[picked])
    assert_close(grad, expected_grad.swapaxes(0, axis))


@length_types
@pytest.mark.parametrize("axis", [0, 1])
def test_sequence_mask(axis, dtype):
    """SequenceMask fills the steps past each length, which may be 0, and stops their gradient."""
    lengths = [2, 4, 0]
    data, head = values(4, 3, 2).swapaxes(0, axis), values(4, 3, 2, seed=1).swapaxes(0, axis)
    keep = (np.arange(4)[:, None] < np.array(lengths))[:, :, None].swapaxes(0, axis)
    out, grad = run_sequence_op(mx.nd.SequenceMask, data, lengths, dtype, head, axis=axis, value=-7)
    assert_close(out, np.where(keep, data, -7))
    assert_close(grad, head * keep)


@length_types
def test_sequence_reverse(dtype):
    """SequenceReverse turns round the steps within each length and leaves the padding alone."""

    def reverse(array):
        result = array.copy()
        for i, n in enumerate(LENGTHS):
            result[:n, i] = array[:n, i][::-1]
        return result

    data, head = values(4, 3, 2), values(4, 3, 2, seed=1)
    out, grad = run_sequence_op(mx.nd.SequenceReverse, data, LENGTHS, dtype, head)
    assert_close(out, reverse(data))
    assert_close(grad, reverse(head))


def test_sequence_operators_without_lengths():
    """Without lengths every sequence is taken to be full."""
    data = values(4, 3, 2)
    x = mx.nd.array(data)
    assert_close(mx.nd.SequenceLast(x), data[-1])
    assert_close(mx.nd.SequenceMask(x), data)
    assert_close(mx.nd.SequenceReverse(x), data[::-1])


@pytest.mark.parametrize("name", ["SequenceLast", "SequenceReverse"])
@pytest.mark.parametrize("length", [5, 3e9, -1], ids=["one_too_long", "past_int32", "negative"])
def test_sequence_length_out_of_range_raises(name, length):
    """A length below 0 or above the number of steps is an error, never a stray read or write."""
    op, x, lengths = getattr(mx.nd, name), mx.nd.array(values(4, 3, 2)), mx.nd.array([2, length, 1])
    with refuses(IndexError, f"{name}: sequence_length holds {int(length)}, but there are 4 steps"):
        op(x, sequence_length=lengths, use_sequence_length=True).asnumpy()


def test_sequence_mask_with_lengths_out_of_range():
    """A length past the last step masks nothing, which programs rely on; a negative one is an error."""
    data = values(4, 3, 2)
    x = mx.nd.array(data)
    assert_close(mx.nd.SequenceMask(x, mx.nd.array([4, 5, 3e9]), use_sequence_length=True), data)
    with refuses(IndexError, "SequenceMask: sequence_length holds -1, .* from 0 to 4"):
        mx.nd.SequenceMask(x, mx.nd.array([2, -1, 1]), use_sequence_length=True).asnumpy()


def test_sequence_last_of_an_empty_sequence_raises():
    """A sequence of length 0 has no last step."""
    x, lengths = mx.nd.array(values(4, 3, 2)), mx.nd.array([2, 0, 1])
    with refuses(IndexError, "SequenceLast: sequence_length holds 0, .* from 1 to 4"):
        mx.nd.SequenceLast(x, sequence_length=lengths, use_sequence_length=True).asnumpy()
