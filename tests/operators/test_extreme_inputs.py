"""Values far from zero, and gradients at zeros, infinities and padding."""

import numpy as np
import pytest

import autodiff as mx
from autodiff import autograd, nd
from autodiff.gluon import loss, rnn
from tests.support import assert_close, eager_and_compiled, values, with_gradients

INF, NAN = np.inf, np.nan


def _ones_and_zeros(size):
    return nd.ones(size), nd.zeros(size)


STATISTICS = nd.zeros(20), nd.ones(20)


def _batch_norm(x):
    with autograd.train_mode():
        return nd.BatchNorm(x, *_ones_and_zeros(20), *STATISTICS, axis=0)


SPREADS = {
    "layer": lambda x: nd.LayerNorm(x, *_ones_and_zeros(11)),
    "group": lambda x: nd.GroupNorm(x, *_ones_and_zeros(1)),
    "instance": lambda x: nd.InstanceNorm(x, *_ones_and_zeros(1)),
    "batch": _batch_norm,
    "moments": lambda x: nd.moments(x, axes=2)[1],
    "var": lambda x: x.as_np_ndarray().var(2),
    "std": lambda x: x.as_np_ndarray().std(2, ddof=1),
}


@eager_and_compiled
@pytest.mark.parametrize("name", SPREADS)
def test_constant_rows_far_from_zero_have_no_spread(name, form):
    rows = (values(20, 1, 1) * 1e5).repeat(11, axis=2)
    assert not form(SPREADS[name])(nd.array(rows)).asnumpy().any()


@eager_and_compiled
def test_a_large_running_mean_does_not_swamp_beta(form):
    predict = form(lambda x, beta, mean: nd.BatchNorm(x, nd.ones(1), beta, mean, nd.zeros(1), eps=1e-5))
    assert_close(predict(nd.full((2, 1), 123456.7), nd.array([0.3]), nd.array([123456.7])), [[0.3], [0.3]])


def test_the_mean_of_moments_may_be_infinite():
    assert nd.moments(nd.array([INF, 1]))[0].asscalar() == INF


def _in_np(function):
    return lambda *arrays: function(*[x.as_np_ndarray() for x in arrays])


SLOPES = {
    "std": (_in_np(lambda x: x.std(1)), [[[1, 1], [1, 3]]], [[[0, 0], [-0.5, 0.5]]]),
    "smooth_l1": (nd.smooth_l1, [[INF, 0.5, -1, -INF]], [[1, 0.5, -1, -1]]),
    "huber": (lambda x: loss.HuberLoss()(x, nd.zeros(4)), [[INF, 0.5, -1, -INF]], [[1, 0.5, -1, -1]]),
    "prelu": (lambda x, a: nd.LeakyReLU(x, a, act_type="prelu"), [[INF, -2], [0.5]], [[1, 0.5], [-2]]),
    "hypot": (nd.hypot, [[0, 3], [0, 4]], [[0, 0.6], [0, 0.8]]),
    "arctan2": (_in_np(mx.np.arctan2), [[0, 1e-30], [0, 1e-30]], [[0, 5e29], [0, -5e29]]),
    "half norm": (_in_np(lambda x: mx.np.linalg.norm(x, 0.5)), [[0, 1, 4]], [[0, 3, 1.5]]),
    "negative norm": (_in_np(lambda x: mx.np.linalg.norm(x, -1)), [[0, 1, 4]], [[0, 0, 0]]),
    "cumprod": (_in_np(mx.np.cumprod), [[2, 0, 3, 0, 5]], [[1, 8, 0, 0, 0]]),
}


@eager_and_compiled
@pytest.mark.parametrize("name", SLOPES)
def test_slopes_at_zeros_and_infinities(name, form):
    function, inputs, slopes = SLOPES[name]
    for found, expected in zip(with_gradients(form(function), *map(np.float32, inputs))[1:], slopes, strict=True):
        assert_close(found, expected)


def _with_padding(number):
    steps = values(3, 2, 4)
    steps[2, 0] = number
    return steps


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("fused", [True, False])
def test_nan_in_the_padding_reaches_no_recurrent_gradient(fused, hybridize):
    net = rnn.LSTM(2, bidirectional=True, use_sequence_length=True) if fused else rnn.GRUCell(2)
    net.initialize()
    net.hybridize(hybridize, strict=True)
    lengths = nd.array([2, 3], dtype="int32")

    def run(x):
        return net(x, None, lengths) if fused else net.unroll(3, x, None, "TNC", True, lengths)[0]

    def gradients(padding):
        of_inputs = with_gradients(run, _with_padding(padding))
        return [*of_inputs, *[weight.grad().asnumpy() for weight in net.collect_params().values()]]

    for found, expected in zip(gradients(NAN), gradients(0), strict=True):
        assert np.array_equal(found, expected)


def test_nan_in_the_padding_reaches_no_ctc_gradient():
    def run(x):
        return loss.CTCLoss("TNC")(x, nd.array([[1], [2]]), nd.array([2, 3]))

    assert np.array_equal(with_gradients(run, _with_padding(NAN))[1], with_gradients(run, _with_padding(0))[1])


def test_ctc_loss_of_no_labels_is_that_of_blanks_for_as_long_as_the_data_lasts():
    """MXNet gives uninitialised memory."""
    scores = np.log(np.full((3, 1, 4), 0.25, "float32"))
    value, gradient = with_gradients(
        lambda x: nd.CTCLoss(x, nd.zeros((1, 2)), nd.array([2]), use_data_lengths=True), scores
    )
    np.testing.assert_allclose(value, [2 * np.log(4)], rtol=1e-6)
    np.testing.assert_allclose(gradient[:, 0], [[-0.75, 0.25, 0.25, 0.25]] * 2 + [[0] * 4], atol=1e-6)


def test_correlation_of_equal_images_has_mxnets_one_sided_slope():
    ones = np.ones((1, 1, 3, 3), "float32")
    _, first, second = with_gradients(lambda a, b: nd.Correlation(a, b, is_multiply=False), ones, ones)
    assert (first.ravel().tolist(), second.ravel().tolist()) == ([0, 0, 0, 0, 9, 0, 0, 0, 0], [-1] * 9)


def test_a_cast_to_integers_is_flat():
    """MXNet passes the gradient through, truncated: 0 for 0.5 and 2 for 2.5. Finite differences give 0."""
    _, gradient = with_gradients(lambda x: x.astype("int32").astype("float32") * 2.5 + x, np.float32([1.3, 2.6]))
    assert gradient.tolist() == [1, 1]
