"""`mx.util`, `mx.base`, `mx.registry` and the comparisons of `mx.test_utils`."""

import numpy as np
import pytest

import autodiff as mx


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
