"""Blocks and parameters are in no reference cycle."""

import gc
import weakref

import numpy as np

import autodiff as mx
from tests.support import assert_close, dense, values


def test_dropped_network_is_freed_at_once(numpy_mode):
    """Dropping a trained network frees it and its parameters without the cycle collector."""

    def train_and_drop(hybridize):
        layer, net = dense(values(2, 3)), mx.gluon.nn.HybridSequential()
        net.add(layer)
        net.hybridize(hybridize, strict=True)
        with mx.autograd.record():
            out = net(mx.np.ones((4, 3)))
        out.backward()
        assert_close(layer.weight.grad(), np.full((2, 3), 4.0))
        return [weakref.ref(item) for item in (net, layer, layer.weight)]

    for hybridize in (False, True):
        train_and_drop(hybridize)  # work done once per process is not counted
        gc.disable()
        try:
            assert [ref() is None for ref in train_and_drop(hybridize)] == [True, True, True]
        finally:
            gc.enable()
