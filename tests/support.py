"""What many tests need: repeatable data, comparisons, and a function as a hybridized block."""

import numpy as np

import autodiff as mx

TOLERANCE = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-10}


def values(*shape, seed=0, dtype="float32"):
    """Distinct values of both signs with sizes in 0.2 to 1.5, so that no kink or tie is near."""
    random = np.random.default_rng([seed, *shape])
    sizes = random.permutation(np.linspace(0.2, 1.5, int(np.prod(shape)) + 2)[1:-1]).reshape(shape)
    return np.asarray((sizes + random.uniform(0, 1e-4, shape)) * random.choice([-1, 1], shape), dtype)


def positive(*shape, seed=0):
    return np.asarray(np.abs(values(*shape, seed=seed)))


def assert_close(actual, expected, tolerance=None):
    """Equal shapes, and values within the rounding of `actual`'s dtype."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    tolerance = tolerance or TOLERANCE.get(actual.dtype.name, 0)
    scale = np.abs(expected[np.isfinite(expected)].astype("float64")).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * scale)


class Apply(mx.gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def compiled(function):
    """`function` as a block that raises rather than run eagerly."""
    block = Apply(function)
    block.hybridize(strict=True)
    return block
