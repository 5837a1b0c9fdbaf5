"""Huge arrays whose every element is known from its position, and checks that read only a sample of them."""

import math

import numpy as np

import autodiff as mx

PERIOD = 251  # a prime, so a position that wrapped at a power of two finds another value
ROW = 1024


def rows_past(index):
    """The shape of a matrix whose last rows lie past `index`."""
    return (index // ROW + 3, ROW)


def pattern(positions):
    """The elements at these flat positions: 1 to 251."""
    return positions % PERIOD + 1


def patterned(shape, dtype):
    """An `np` array that holds the pattern."""
    flat = np.empty(math.prod(shape), dtype)
    piece = pattern(np.arange(PERIOD * 256)).astype(dtype)
    for start in range(0, flat.size, piece.size):
        flat[start : start + piece.size] = piece[: flat.size - start]
    return shared(flat.reshape(shape))


def shared(data):
    return mx.nd.from_numpy(data).as_np_ndarray()


def view(array):
    return np.asarray(array, copy=False)


def probes(size):
    """Flat positions: round each power of two, at both ends, and spread over the rest."""
    centres = np.array([0, size, *2 ** np.arange(20, 34)])
    near = (centres[:, None] + np.arange(-300, 300)).ravel()
    return np.union1d(near[(near >= 0) & (near < size)], np.random.default_rng(0).integers(size, size=20_000))


def assert_holds(array, shape, dtype, expected, rtol=0):
    """`expected` gives the elements at flat positions."""
    data = view(array)
    assert (data.shape, data.dtype) == (shape, dtype)
    at = probes(data.size)
    np.testing.assert_allclose(data.reshape(-1)[at], expected(at), rtol=rtol)
