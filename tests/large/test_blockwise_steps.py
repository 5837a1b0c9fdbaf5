"""Host steps that work a block at a time give what NumPy gives at once, on the hard values too."""

import numpy as onp
import pytest

from autodiff import autograd, nd, np
from autodiff.primitives.host_steps import BLOCK
from tests.support import compiled

SPECIAL = [onp.nan, -onp.nan, onp.inf, -onp.inf, 0.0, -0.0, 1e-40, -1.5, 2.0]


def lines(shape, dtype):
    random = onp.random.default_rng(0)
    if onp.dtype(dtype).kind == "f":
        return onp.where(random.random(shape) < 1e-4, random.choice(SPECIAL, shape), random.integers(-9, 9, shape) / -4)
    return random.integers(0, 256, (*shape, onp.dtype(dtype).itemsize), "uint8").view(dtype)[..., 0]


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int32", "uint32"])
@pytest.mark.parametrize("shape", [(2 * BLOCK + 5, 2), (40, BLOCK // 16)], ids=["long lines", "many lines"])
def test_orderings(shape, dtype, descending):
    data = lines(shape, dtype).astype(dtype)
    ranks = onp.unique(data, return_inverse=True)[1].reshape(shape)  # equal for all NaNs, and for both zeros
    order = onp.argsort(-ranks if descending else ranks, 0, kind="stable")
    x = np.array(data, dtype)
    onp.testing.assert_array_equal(np.argsort(x, 0, descending), order)
    assert np.sort(x, 0, descending).asnumpy().tobytes() == onp.take_along_axis(data, order, 0).tobytes()
    for k in (2, 30):
        onp.testing.assert_array_equal(nd.topk(x.as_nd_ndarray(), 0, k, is_ascend=not descending), order[:k])


@pytest.mark.parametrize("transposed", [False, True], ids=["dense", "strided"])
def test_the_gradient_of_a_long_shuffle_returns_to_its_row(transposed):
    x = nd.arange(2 * (2**20 + 1)).reshape((-1, 2))
    x.attach_grad()
    with autograd.record():
        y = compiled(lambda x: nd.shuffle(x).T)(x) if transposed else nd.shuffle(x)
    y.backward(y)
    onp.testing.assert_array_equal(x.grad, x)
    onp.testing.assert_array_equal(onp.sort(y.asnumpy(), None), x.reshape(-1))
    assert (y.T if transposed else y)[:100].tolist() != x[:100].tolist()


def test_each_block_of_samples_gets_its_own_parameters():
    rates = nd.array([[1, 1000], [30, 5]])
    means = nd.random.poisson(rates, BLOCK + 7).mean(2)
    onp.testing.assert_allclose(means, rates, rtol=0.02)
    certain = onp.eye(3)[onp.arange(BLOCK) % 3]
    assert (nd.random.multinomial(nd.array(certain), 2).asnumpy() == onp.arange(BLOCK)[:, None] % 3).all()


def test_a_scatter_that_is_cut_for_ctrl_c_keeps_its_order():
    """The last write to a place wins, and sums miss nothing."""
    count = 3 * 2**20 + 5
    at = onp.random.default_rng(0).integers(1000, size=count)

    def write(x, at, values):
        y = x.copy()
        y[at] = values
        return y

    expected = onp.zeros(1000)
    expected[at] = onp.arange(count)
    onp.testing.assert_array_equal(compiled(write)(np.zeros(1000), np.array(at, "int64"), np.arange(count)), expected)
    table = np.zeros((1000, 1))
    table.attach_grad()
    with autograd.record():
        rows = compiled(lambda table, at: table[at])(table, np.array(at, "int64"))
    rows.backward()
    onp.testing.assert_array_equal(table.grad[:, 0], onp.bincount(at))
