"""The engine needs nothing of a back end but its protocol: here the second one, the interpreter, is a device's."""

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, gluon, nd, np
from autodiff.backends.interpreter import InterpreterBackend
from autodiff.core.device_arrays import HOST, DeviceArray
from autodiff.gluon import nn, rnn
from tests.support import assert_close, values


@pytest.fixture
def device(monkeypatch):
    monkeypatch.setattr(mx.cpu(77), "_backend", InterpreterBackend())
    return mx.cpu(77)


NETWORKS = {
    "convnet": (lambda: [nn.Conv2D(3, 3), nn.BatchNorm(), nn.Dropout(0.3), nn.MaxPool2D(), nn.Dense(2)], (4, 2, 6, 6)),
    "recurrent": (lambda: [rnn.LSTM(3), nn.LayerNorm(), nn.Dense(2)], (4, 2, 5)),
}


def trained(name, device, hybridize):
    mx.random.seed(0)
    layers, shape = NETWORKS[name]
    net = nn.HybridSequential()
    net.add(*layers())
    net.initialize(ctx=device)
    net.hybridize(hybridize, strict=True)
    trainer = gluon.Trainer(net.collect_params(), "nag", {"momentum": 0.9, "learning_rate": 0.1})
    x = np.array(values(*shape), ctx=device)
    for _ in range(3):
        with autograd.record():
            loss = (net(x) - 1) ** 2
        loss.backward()
        trainer.step(len(x))
    return net(x)


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_training_gives_what_the_cpu_does_and_never_calls_it(name, hybridize, device, monkeypatch):
    expected = trained(name, mx.cpu(), hybridize)
    for method in ("compile", "compile_update"):
        monkeypatch.setattr(HOST, method, lambda *_, **__: pytest.fail("the CPU's compiler was used"), raising=False)
    found = trained(name, device, hybridize)
    assert type(found._data) is DeviceArray
    assert_close(found.asnumpy(), expected.asnumpy(), 1e-4)


def test_views_writes_and_gradients_across_memories(device):
    x = nd.arange(6).reshape(2, 3)
    x.attach_grad()
    with autograd.record():
        y = x.as_in_context(device) ** 2
    y.backward()
    assert x.grad.tolist() == [[0, 2, 4], [6, 8, 10]]
    y[1][1:] = -1
    onp.testing.assert_array_equal(y.asnumpy(), [[0, 1, 4], [9, -1, -1]])
    with pytest.raises(mx.MXNetError, match=r"on cpu\(0\) and on cpu\(77\)"):
        x + y
