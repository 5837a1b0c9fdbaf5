"""Cases that a record's samples cannot hold."""

import math

import numpy as np
import pytest

import autodiff as mx
from tests.support import assert_close, eager_and_compiled, refuses, values, with_gradients
from tests.support.mxnet_names import MXNET_NAMES, find


@eager_and_compiled
def test_gamma_functions_at_poles_and_infinities(form):
    x, inf, nan = mx.nd.array([0, -1, math.inf, -math.inf, math.nan, 200]), math.inf, math.nan
    np.testing.assert_array_equal(form(mx.nd.gamma)(x).asnumpy(), [inf, nan, inf, nan, nan, inf])
    np.testing.assert_allclose(form(mx.nd.gammaln)(x).asnumpy(), [inf, inf, inf, inf, nan, math.lgamma(200)], 1e-6)


@pytest.mark.filterwarnings("ignore:.*autodiff.*MXNet")
@pytest.mark.parametrize("index", [lambda x: x > 0, lambda x: x[:, 0] > 0, lambda x: (..., x[0] > 0)])
def test_a_boolean_symbol_is_a_mask(index):
    x, data = mx.sym.var("x").as_np_ndarray(), np.float32([[1, -1, 2], [-3, 4, 5]])
    chosen = np.zeros_like(data)
    chosen[index(data)] = 2
    for symbol in (x[index(x)] * 2, mx.sym.load_json((x[index(x)] * 2).tojson())):
        executor = symbol.bind(mx.cpu(), [mx.np.array(data)], [mx.np.zeros(data.shape)])
        np.testing.assert_array_equal(executor.forward(is_train=True)[0].asnumpy(), data[index(data)] * 2)
        executor.backward()
        np.testing.assert_array_equal(executor.grad_arrays[0].asnumpy(), chosen)


@eager_and_compiled
@pytest.mark.parametrize("space", [mx.nd, mx.np], ids=["nd", "np"])
def test_a_histogram_counts_integers_that_float32_would_round(space, form):
    times = 1_700_000_000 + np.array([100, 103, 500, 900, 1025])
    counts, edges = form(lambda x: space.histogram(x, 3))(space.array(times, dtype="int64"))
    expected = np.histogram(times, 3)
    assert (counts.tolist(), edges.tolist()) == (expected[0].tolist(), expected[1].astype("float32").tolist())


def test_graphs_name_masks_as_mxnet_does():
    x, mask = mx.sym.var("x"), mx.sym.var("mask")
    assert '"_npi_advanced_indexing"' in x.as_np_ndarray()[mask.as_np_ndarray()].tojson()
    assert '"_contrib_boolean_mask"' in mx.sym.contrib.boolean_mask(x, mask).tojson()


def test_diag_indices_of_a_symbol_are_one_array():
    symbol = mx.sym.np.diag_indices_from(mx.sym.var("x").as_np_ndarray())
    assert symbol.eval(x=mx.np.ones((2, 2, 2)))[0].tolist() == [[0, 1]] * 3


def test_unnesting_a_legacy_array_ends():
    with refuses(TypeError, "contains itself"):
        np.random.default_rng([mx.nd.array([1, 2], dtype="int64")])
    one = mx.nd.array([7])
    assert [item.shape for _ in range(100) for item in one] == [(1,)] * 100


@eager_and_compiled
def test_the_sparseness_penalty_uses_the_moved_average(form):
    x, mean = mx.nd.array([[0.2, 0.4, 0.9], [0.3, 0.6, 0.5]]), mx.nd.array([0.5, 0.2, 0.1])
    x.attach_grad()
    layer = form(lambda x, mean: mx.nd.IdentityAttachKLSparseReg(x, 0.1, 0.5, 0.75, moving_avg=mean))
    with mx.autograd.record():
        y = layer(x, mean)
    y.backward()
    moved = 0.75 * np.array([0.5, 0.2, 0.1]) + 0.25 * x.asnumpy().mean(0)
    np.testing.assert_allclose(mean.asnumpy(), moved, 1e-6)
    np.testing.assert_allclose(x.grad.asnumpy(), [1 + 0.5 * (0.9 / (1 - moved) - 0.1 / moved)] * 2, 1e-6)


def test_each_absent_name_says_that_it_is_not_supported():
    for path in MXNET_NAMES:
        space, _, name = path.rpartition(".")
        if find(path) is None and space != "np.ndarray":  # whose absent methods are those that MXNet's refuses
            for place in (space, "sym" + space[2:] if space.startswith("nd") else f"sym.{space}"):
                with refuses(NotImplementedError, "not supported"):
                    getattr(find(place), name)


def test_npx_has_the_device_class_of_both_generations():
    assert mx.npx.Device("cpu", 0) == mx.npx.Context("cpu", 0) == mx.cpu()


def test_legacy_reductions_keep_an_axis_under_numpy_shapes():
    nd = mx.nd
    with mx.util.np_shape(True):
        x, row = nd.ones((2, 3)), nd.ones(3)
        results = [x.sum(), x.max(), x.norm(), nd.dot(row, row), row.argmax(0), nd.pick(row, nd.ones(1), axis=0)]
        results += [nd.ones((1, 1)).squeeze(), *nd.moments(x, axes=(0, 1)), nd.linalg.sumlogdiag(nd.eye(2))]
        assert {result.shape for result in results} == {(1,)}
        assert row[0].shape == nd.linalg.det(nd.eye(2)).shape == ()


@eager_and_compiled
def test_prelu_slopes_line_up_with_the_first_axes(form):
    x, slopes = values(2, 3, 2, 3), values(2, 3, seed=1)
    result, dx, dslopes = with_gradients(form(lambda *both: mx.nd.LeakyReLU(*both, act_type="prelu")), x, slopes)
    gains = np.where(x > 0, 1, slopes[:, :, None, None])
    assert_close(result, x * gains)
    assert_close(dx, gains)
    assert_close(dslopes, np.minimum(x, 0).sum((2, 3)))


def test_an_embedding_with_sparse_grad_fills_a_dense_gradient():
    def embed(weight):
        return mx.nd.Embedding(mx.nd.array([1, 1]), weight, 2, 1, sparse_grad=True)

    assert [x.tolist() for x in with_gradients(embed, np.float32([[3], [4]]))] == [[[4], [4]], [[0], [2]]]
