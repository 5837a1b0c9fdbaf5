"""Arrays that are made from lists of arrays, and from other libraries' containers."""

import array

import numpy as np
import pytest

import autodiff as mx
from tests.support import assert_close, eager_and_compiled, refuses, with_gradients


@eager_and_compiled
def test_nested_np_arrays_keep_their_gradient(form):
    def nest(x):
        x = x.as_np_ndarray()
        return mx.np.array([[5 * x[0], 7], x * x, (1, 2)])

    result, gradient = with_gradients(form(nest), np.float32([2, 3]))
    assert_close(result, [[10, 7], [4, 9], [1, 2]])
    assert_close(gradient, [9, 6])


@eager_and_compiled
def test_nested_nd_arrays_keep_their_gradient(form):
    nest = form(lambda x: mx.nd.array([[x, 2 * x], [[0, 1], x]], dtype="float64"))
    result, gradient = with_gradients(nest, np.float32([2, 3]))
    assert (result.dtype, result.tolist()) == (np.float64, [[[2, 3], [4, 6]], [[0, 1], [2, 3]]])
    assert_close(gradient, [4, 4])


@pytest.mark.parametrize("space", [mx.nd, mx.np])
def test_recording_changes_neither_shape_nor_dtype(space):
    x = space.array([1, 2], dtype="int32")
    plain = space.array([x[0], x[1]])
    with mx.autograd.record():
        recorded = space.array([x[0], x[1]])
        with refuses(ValueError, "shape"):
            space.array([x, space.ones(3)])
    assert (type(recorded), recorded.dtype, recorded.tolist()) == (type(plain), plain.dtype, plain.tolist())


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless += [endless, endless]
    with mx.autograd.record(), refuses(ValueError, "nested"):
        mx.np.array(endless)


class Column:
    """What pandas and PyTorch offer NumPy."""

    def __init__(self, numbers):
        self.numbers = numbers

    def __array__(self, dtype=None, copy=None):
        return np.array(self.numbers, dtype)


@pytest.mark.parametrize("make", [mx.np.array, mx.np.asarray])
@pytest.mark.parametrize("container", [Column, lambda x: array.array("i", x), lambda x: memoryview(np.array(x))])
def test_a_typed_container_keeps_its_integers(container, make):
    assert make(container([20240101, 20240103])).tolist() == [20240101, 20240103]


def test_a_typed_container_of_floats_gives_the_default_float():
    assert mx.np.array(Column([0.5])).dtype == np.float32


@pytest.mark.parametrize("space", [mx.nd, mx.np])
@pytest.mark.parametrize("copy", [False, True])
def test_astype_takes_an_array_for_its_dtype(space, copy):
    assert space.ones(2).astype(space.ones(1, dtype="int32"), copy=copy).dtype == np.int32
