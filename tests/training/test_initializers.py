import logging

import numpy as np
import pytest

import autodiff as mx
from autodiff import init
from tests.support import assert_close


def filled(initializer, *shape, name="a_weight"):
    array = mx.nd.full(shape, 7)
    initializer(init.InitDesc(name), array)
    return array.asnumpy()


@pytest.mark.parametrize(
    ("initializer", "variance", "uniform"),
    [
        (init.Uniform(), 0.07**2 / 3, True),
        (init.Normal(0.3), 0.09, False),
        (init.Xavier(), 1 / 180, True),
        (init.Xavier("gaussian", "in", 2), 2 / 120, False),
        (init.Xavier(factor_type="out"), 1 / 240, True),
        (init.MSRAPrelu(slope=0.5), 1.6 / 180, False),
    ],
)
def test_distributions_and_their_json(initializer, variance, uniform):
    draws = filled(initializer, 40, 20, 2, 3)
    assert draws.var() == pytest.approx(variance, rel=0.06)
    assert abs(draws.mean()) < 0.05 * variance**0.5
    assert (abs(draws).max() <= (3 * variance) ** 0.5) == uniform
    mx.random.seed(0)
    assert_close(filled(init.create(initializer.dumps()), 40, 20, 2, 3), draws)


@pytest.mark.parametrize("shape", [(3, 2, 4), (6, 2), (4, 4)])
def test_orthogonal(shape):
    matrix = filled(init.Orthogonal(2, "normal"), *shape).reshape(shape[0], -1)
    assert_close(np.linalg.svd(matrix, compute_uv=False), np.full(min(matrix.shape), 2))


def test_bilinear_is_symmetric_for_odd_sizes():
    assert_close(filled(init.Bilinear(), 1, 1, 3, 3)[0, 0], np.outer([0.5, 1, 0.5], [0.5, 1, 0.5]))


@pytest.mark.parametrize(("name", "value"), [("weight", 3), ("bias", 0), ("gamma", 1), ("moving_var", 1), ("x", 3)])
def test_the_name_decides(name, value):
    assert filled(init.Constant(3), 2, name=f"a_{name}").tolist() == [value] * 2


def test_mixed_load_and_registered_initializers_serve_gluon(tmp_path):
    @init.register
    class Fives(init.Initializer):
        def _init_weight(self, name, array):
            array[:] = 5

    mx.nd.save(str(tmp_path / "saved"), {"arg:b": mx.nd.array([2])})
    chooser = init.Mixed(["a", ".*"], ["fives", init.Load(tmp_path / "saved", init.One())])
    params = mx.gluon.ParameterDict()
    for name in "abc":
        params.get(name, shape=1)
    params.initialize(chooser)
    assert [param.data().item() for param in params.values()] == [5, 2, 1]
    assert [filled(chooser, 1, name=name).item() for name in ("a", "b", "c", "c_bias")] == [5, 2, 1, 0]


def test_flat_rnn_parameters_piece_by_piece():
    fused = init.RNNFused("lstm", 1, 2, False, 1, init.Constant(2), "ones", None, init.LSTMBias(4), init.Constant(3))
    expected = [2] * 8 * 5 + [1] * 8 + [3] * 2 + [0] * 8 + [0, 0, 4, 4, 0, 0, 0, 0]
    assert filled(fused, 66).tolist() == filled(init.create(fused.dumps()), 66).tolist() == expected


def test_verbosity(caplog):
    with caplog.at_level(logging.INFO):
        filled(init.Constant(-2).set_verbosity(True), 4)
    assert caplog.messages == ["Initialized a_weight: 2.0"]


@pytest.mark.parametrize(
    ("initializer", "message"),
    [
        (init.Xavier(), "two axes"),
        (init.Bilinear(), "four axes"),
        (init.LSTMBias(), "four equal gates"),
        (init.FusedRNN(None, 2, 1, "gru"), "num_hidden"),
        (init.Mixed(["b"], ["zeros"]), "no pattern matches a_weight"),
        (init.Load({}), "no array a_weight"),
        (init.Load({"a_weight": mx.nd.ones(1)}), r"\(1,\).*\(3,\)"),
    ],
)
def test_an_array_that_does_not_fit(initializer, message):
    with pytest.raises(mx.MXNetError, match=message):
        filled(initializer, 3)
