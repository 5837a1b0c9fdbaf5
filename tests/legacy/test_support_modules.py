"""`mx.util`, `mx.base`, `mx.registry` and the comparisons of `mx.test_utils`."""

import numpy as np
import pytest

import autodiff as mx
from tests.legacy import scenarios
from tests.support import assert_close


def test_comparisons_suit_the_dtype():
    utils, x = mx.test_utils, mx.nd.ones(3)
    assert utils.almost_equal(x, 1.0005) and not utils.almost_equal(x.astype("float64"), 1.0005)
    with pytest.raises(AssertionError, match="ours and theirs"):
        utils.assert_almost_equal(x, np.full(3, 1.01), names=("ours", "theirs"))
    utils.assert_exception(utils.assert_almost_equal, AssertionError, x, 1, use_broadcast=False)
    assert utils.same_array(x, x.detach()) and not utils.same_array(x, x.copy()) and utils.same(x, x.copy())
    assert utils.rand_ndarray(utils.rand_shape_nd(3, 1)).shape == (1, 1, 1)


def test_environment_and_shapes(monkeypatch):
    monkeypatch.setenv("MXNET_HOME", "before")
    mx.util.setenv("MXNET_HOME", "after")
    assert mx.util.getenv("MXNET_HOME") == mx.base.data_dir() == "after"
    assert not mx.gluon.utils.shape_is_known((2, 0))
    with mx.util.np_shape():
        assert mx.gluon.utils.shape_is_known((2, 0)) and not mx.gluon.utils.shape_is_known((2, -1))


def test_a_registry_of_ones_own():
    class Base:
        def __init__(self, size=0):
            self.size = size

    mx.registry.get_alias_func(Base, "thing")("other")(Base)
    assert mx.registry.get_create_func(Base, "thing")('["Other", {"size": 2}]').size == 2
    assert mx.registry.get_registry(Base) == {"other": Base}


def test_feed_forward_saves_and_trains_on(tmp_path):
    model = mx.model.FeedForward(scenarios.linear_classifier(mx), num_epoch=1, epoch_size=3)
    seen = []
    model.fit(scenarios.batches(mx), batch_end_callback=lambda at: seen.append((at.epoch, at.nbatch)))
    model.save(tmp_path / "net")
    loaded = mx.model.FeedForward.load(tmp_path / "net", 1, num_epoch=2)
    assert_close(loaded.predict(scenarios.batches(mx)), model.predict(scenarios.batches(mx)))
    loaded.fit(scenarios.batches(mx), batch_end_callback=lambda at: seen.append((at.epoch, at.nbatch)))
    assert seen == [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1)]


def test_a_loader_as_an_iterator_fills_its_last_batch_with_zeros():
    loader = mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(np.ones((3, 2)), np.arange(1, 4)), 2)
    found = [(batch.pad, batch.label[0].tolist()) for batch in mx.contrib.io.DataLoaderIter(loader)]
    assert found == [(0, [1, 2]), (1, [3, 0])]


def test_logger_is_set_up_once(tmp_path):
    for _ in range(2):
        logger = mx.log.get_logger("set up once", str(tmp_path / "log"), level=mx.log.INFO)
    logger.info("hello")
    logger.handlers.pop().close()
    (line,) = (tmp_path / "log").read_text().splitlines()
    assert line.startswith("I") and line.endswith("] hello")


def test_the_current_attribute_scope():
    with mx.AttrScope(group="a"), mx.AttrScope(rank="1"):
        assert mx.attribute.current().get({"rank": "2"}) == {"group": "a", "rank": "2"}


def test_matrices_have_the_properties_that_they_are_named_for():
    np.random.seed(0)
    utils = mx.test_utils
    turn, symmetric = utils.new_orthonormal_matrix_2d(4), utils.new_sym_matrix_with_real_eigvals_nd((2, 4, 4))
    assert_close(turn @ turn.T, utils.get_identity_mat_batch(4)[1])
    assert_close(symmetric, symmetric.swapaxes(1, 2))
    assert np.linalg.eigvals(utils.new_matrix_with_real_eigvals_nd((2, 3, 5, 5))).dtype == "float64"
    assert utils.create_2d_np_tensor(2, 3).tolist() == [[0, 0, 0], [1, 1, 1]]
    assert utils.assign_each2(np.arange(2), np.ones(2, int), lambda a, b: (a + b) / 2).tolist() == [0.5, 1]
