"""When a block is traced again, and when it is not."""

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, nd, np
from autodiff.gluon import nn
from autodiff.tracing import trace_cache
from tests.support import assert_close, compiled, gradients, values


def counted(function):
    """A compiled block, and the record of its traces."""
    block = compiled(function)
    return block, block._trace_cache.history.traces


def test_each_signature_is_traced_once():
    block, runs = counted(lambda x, scale: x * scale / x.shape[0])
    calls = [(np.ones(2), 1), (np.ones(3), 1), (np.ones(2, "float64"), 1), (nd.ones(2), 1), (np.ones(2), 1.0)]
    calls += [(np.ones(2), -0.0), (np.ones(2), 0.0), (np.ones(2, ctx=mx.cpu(1)), 1)]
    for x, scale in calls * 2:
        out, expected = block(x, scale), x * scale / x.shape[0]
        assert (type(out), out.dtype, out.device, str(out)) == (type(expected), expected.dtype, x.device, str(expected))
    assert len(runs) == len(calls)


def test_modes_are_part_of_the_signature():
    block, x = compiled(lambda x: x + 2 * autograd.is_training() + autograd.is_recording()), np.zeros(())
    for scope, expected in [(autograd.record, 3), (autograd.pause, 0), (autograd.train_mode, 2)] * 2:
        with scope():
            assert block(x).item() == expected


def test_the_cache_is_bounded_and_keeps_what_was_used_last(monkeypatch):
    monkeypatch.setattr(trace_cache, "MOST_SIGNATURES", 3)
    block = compiled(lambda x: x + int(x.size))
    for size in (2, 3, 4, 2, 5, 2, 6, 2):
        assert_close(block(np.zeros(size)), onp.full(size, float(size)))
    assert len(block._trace_cache.traces) == 3
    assert len(block._trace_cache.history.traces) == 5


def test_nested_arguments_and_results():
    block, runs = counted(lambda pair, table: {"sum": (y := pair[0] + table["b"]), "all": [y, pair[1], None, "text"]})
    for _ in range(2):
        x = np.ones(2)
        out = block((x, x), {"b": x * 2})
        assert_close(out["sum"], onp.full(2, 3.0))
        assert out["all"][0] is out["sum"]
        assert out["all"][1] is x
        assert out["all"][2:] == [None, "text"]
    assert len(runs) == 1


def test_an_argument_is_never_confused_with_a_captured_array():
    captured = np.ones(2)
    block = compiled(lambda x, y: x + 10 * y + 100 * captured)
    assert_close(block(captured, captured), onp.full(2, 111.0))
    captured[:] = 3
    assert_close(block(np.ones(2), np.zeros(2)), onp.full(2, 301.0))


def test_captured_arrays_get_gradients_once_they_want_them():
    data, weight = values(3), np.ones(3)
    block = compiled(lambda x: x * weight)
    gradients(block, data)
    weight.attach_grad()
    gradients(block, data)
    assert_close(weight.grad, data)


def test_a_change_to_a_descendant_drops_the_graphs():
    class Scale(nn.HybridBlock):
        factor = 2

        def forward(self, x):
            return x * self.factor

    inner, net, x = nn.HybridSequential(), nn.HybridSequential(), np.ones(())
    inner.add(Scale())
    net.add(inner)
    net.hybridize(strict=True)
    assert net(x).item() == 2
    inner[0].factor = 3
    assert net(x).item() == 3
    inner.add(Scale())
    assert net(x).item() == 6


@pytest.mark.cpu_only
def test_packed_weights_follow_every_kind_of_write(numpy_mode):
    layer, data = nn.Dense(20, in_units=9, use_bias=False), values(4, 9)
    layer.initialize()
    layer.hybridize(strict=True)
    trainer = mx.gluon.Trainer(layer.collect_params(), "sgd")

    def train():
        gradients(layer, data)
        trainer.step(1)

    def share():
        onp.asarray(layer.weight.data(), copy=False)[:] *= 2

    changes = [lambda: layer.weight.set_data(values(20, 9)), train, train, lambda: layer.weight.data()[0].__imul__(3)]
    for change in [*changes, lambda: layer.initialize(force_reinit=True), share, share]:
        layer(np.array(data))
        change()
        assert_close(layer(np.array(data)), data @ layer.weight.data().asnumpy().T)


def test_one_array_given_twice_is_one_array():
    block, x = compiled(lambda a, b: a * 2 if a is b else a + b * 10), np.ones(())
    assert [block(x, y).item() for y in (x, x.copy(), x)] == [2, 11, 2]


def test_a_parameter_may_change_its_grad_req_or_be_used_outside_between_steps(numpy_mode):
    layer, x = nn.Dense(1, in_units=2, use_bias=False), np.ones((1, 2))
    layer.initialize()
    layer.hybridize(strict=True)
    for request, outside, expected in [
        ("write", 0, 1),
        ("write", 0, 1),
        ("write", 5, 6),
        ("add", 0, 7),
        ("write", 0, 1),
    ]:
        layer.weight.grad_req = request
        with autograd.record():
            out = layer(x) + outside * layer.weight.data().sum() if outside else layer(x)
        out.backward()
        assert_close(layer.weight.grad(), onp.full((1, 2), expected))


def test_which_inputs_want_gradients_is_part_of_the_signature():
    block, runs = counted(np.multiply)
    for wanted in (0, 1, 0, 1):
        inputs = [np.array(values(3, seed=at)) for at in range(2)]
        inputs[wanted].attach_grad()
        with autograd.record():
            out = block(*inputs)
        out.backward()
        assert_close(inputs[wanted].grad, values(3, seed=1 - wanted))
    assert len(runs) == 2


def nested_layer():
    inner, net = nn.HybridSequential(), nn.HybridSequential()
    inner.add(nn.Dense(1, in_units=2, weight_initializer="ones"))
    net.add(inner)
    net.initialize()
    net.hybridize(strict=True)
    assert net(np.ones((1, 2))).item() == 2
    return net, inner[0]


def test_a_new_dtype_or_hook_below_drops_the_ancestors_graphs():
    net, layer = nested_layer()
    layer.cast("float64")
    assert net(np.ones((1, 2))).dtype == "float64"
    with layer.register_forward_hook(print), pytest.raises(mx.MXNetError, match="calls a hook of Dense"):
        net(np.ones((1, 2)))
    assert net(np.ones((1, 2))).item() == 2


def test_a_change_to_a_layers_settings_drops_the_graphs():
    net, x = nn.HybridSequential(), nd.array(values(4, 3))
    net.add(nn.BatchNorm(epsilon=0))
    net.initialize()
    net.hybridize(strict=True)
    assert_close(net(x), x)
    net[0]._kwargs["eps"] = 3
    assert_close(net(x), x / 2)


def test_a_warm_call_walks_no_blocks(monkeypatch):
    net, _ = nested_layer()
    for walker in ("_descendants", "_run_forward", "collect_params"):
        monkeypatch.delattr(mx.gluon.Block, walker)
    assert net(np.full((1, 2), 3.0)).item() == 6


def test_a_parameter_of_another_block_is_fetched_on_each_call_and_gets_its_gradient():
    _, layer = nested_layer()
    block, data = compiled(lambda x: x * layer.weight.data()), values(1, 2)
    for factor, change in [(1, lambda: None), (3, lambda: layer.initialize(force_reinit=True))]:
        change()
        layer.weight.set_data(onp.full((1, 2), factor))
        assert_close(gradients(block, data), [factor * data, onp.full((1, 2), factor)])
        assert_close(layer.weight.grad(), data)
