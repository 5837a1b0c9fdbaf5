"""float16 calls are as accurate as rounding the float64 call, in values and gradients."""

import numpy as np
import pytest
from scipy import special

import autodiff as mx
from autodiff import nd, npx
from autodiff.gluon import loss
from tests.support import compiled, eager_and_compiled, with_gradients

WIDE_RANGE = np.float16([-300, -14, -11.5, -6, -4, -3, -1, -1e-3, 2e-3, 0.5, 3, 6, 9, 300])


def assert_rounded(found, exact):
    assert found.dtype == np.float16
    np.testing.assert_allclose(found, exact, rtol=2e-3, atol=2.5e-7)


def _mish(x):
    return x * np.tanh(np.logaddexp(x, 0))


FUNCTIONS = {
    "sigmoid": (nd.sigmoid, special.expit),
    "tanh": (nd.tanh, np.tanh),
    "arctan": (nd.arctan, np.arctan),
    "softsign": (nd.softsign, lambda x: x / (1 + abs(x))),
    "mish": (nd.mish, _mish),
    "gelu": (lambda x: nd.LeakyReLU(x, act_type="gelu"), lambda x: x * special.ndtr(x)),
    "arctan2": (lambda x: mx.np.arctan2(x.as_np_ndarray(), 280.0), lambda x: np.arctan2(x, 280)),
    "large divisor": (lambda x: x / 100_000, lambda x: x / 100_000),
    "small factor": (lambda x: x * 1e-8, lambda x: x * 1e-8),
}


@eager_and_compiled
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_keep_their_tails(name, form):
    function, reference = FUNCTIONS[name]
    x = WIDE_RANGE.astype("float64")
    result, gradient = with_gradients(form(function), WIDE_RANGE)
    assert_rounded(result, reference(x))
    assert_rounded(gradient, (reference(x + 1e-5) - reference(x - 1e-5)) / 2e-5)


def test_a_density_of_large_counts():
    counts = np.float16([280, 300, 330])
    found = nd.random_pdf_poisson(nd.array([counts], dtype="float16"), nd.array([300], dtype="float16"))
    exact = counts.astype("float64")
    assert_rounded(found.asnumpy()[0], np.exp(exact * np.log(300) - 300 - special.gammaln(exact + 1)))


def _cosine_loss(a, b):
    return 1 - (a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b)


LOSSES = {
    "cosine": (lambda a, b: loss.CosineEmbeddingLoss()(a, b, a[:, 0] > 0), _cosine_loss, [300, 400], [400, 300]),
    "divergence": (loss.KLDivLoss(False), lambda a, b: -(special.log_softmax(a) * b).sum(), [1, 2, 3], [0, 1, 0]),
    "squares": (loss.L2Loss(), lambda a, b: np.mean((a - b) ** 2) / 2, [400, 0, 0], [0, 0, 1]),
    "certain": (loss.SigmoidBCELoss(True), lambda a, b: -np.log(np.where(b, a, 1 - a)).mean(), [1, 0.25], [1, 0]),
    "triplet": (lambda a, b: loss.TripletLoss()(a, b, -b), lambda a, b: 1 - 4 * (a * b).sum(), [300, 2], [0, -1]),
}


@eager_and_compiled
@pytest.mark.parametrize("name", LOSSES)
def test_losses_whose_terms_leave_the_range(name, form):
    block, reference, pred, label = LOSSES[name]
    result, gradient, _ = with_gradients(form(block), np.float16([pred]), np.float16([label]))
    pred, label = np.float64(pred), np.float64(label)
    slopes = [(reference(pred + h, label) - reference(pred - h, label)) / 2e-5 for h in 1e-5 * np.eye(len(pred))]
    assert_rounded(result.ravel(), [reference(pred, label)])
    assert_rounded(gradient[0], slopes)


@pytest.mark.parametrize("function", [npx.relu, lambda x: mx.np.maximum(x, 0), lambda x: mx.np.minimum(-x, -0.0)])
def test_a_tie_of_zeros_has_the_sign_that_it_has_compiled(function):
    x = mx.np.array([-0.0] * 4, dtype="float16")
    assert function(x).asnumpy().tobytes() == compiled(function)(x).asnumpy().tobytes()


@eager_and_compiled
@pytest.mark.parametrize(("dtype", "low", "high"), [("float16", 1, 2), ("float32", 2**20, 2**20 + 1)])
def test_uniform_samples_stay_below_the_upper_bound(dtype, low, high, form):
    mx.random.seed(0)
    draw = form(lambda x: nd.random.uniform(low, high, shape=20_000, dtype=dtype) + x)
    samples = draw(nd.zeros(1, dtype=dtype)).asnumpy()
    assert (samples.min(), samples.max()) == (low, np.nextafter(np.array(high, dtype), 0, dtype=dtype))


def test_a_symbol_block_keeps_batch_statistics_in_float32():
    data = mx.sym.var("data")
    net = mx.gluon.SymbolBlock(mx.sym.BatchNorm(mx.sym.FullyConnected(data, num_hidden=1, name="fc"), name="bn"), data)
    net.initialize(mx.init.One())
    net(nd.ones((2, 1)))
    net.collect_params()["bn_moving_var"].set_data(nd.array([250_000]))
    net.cast("float16")
    assert net.collect_params()["fc_weight"].dtype == np.float16
    assert_rounded(net(nd.full((1, 1), 1000, dtype="float16")).asnumpy(), [[2]])
