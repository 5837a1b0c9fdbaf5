import json

import pytest

import autodiff as mx
from autodiff import autograd, nd
from autodiff.gluon import nn
from tests.support import Apply, assert_close, refuses, values

X = values(2, 3)


def network(key):
    net = nn.Sequential()
    net.register_child(nn.HybridSequential(nn.Dense(2, activation="relu")), key)
    net.add(nn.Dense(1))
    return net


def test_load_matches_children_by_position_and_hybridizes_those_that_were(tmp_path):
    saved, loaded = network("first"), network("other")
    saved.initialize(mx.init.Normal(1))
    saved[0].hybridize()
    expected = saved(nd.array(X))
    saved.save(tmp_path / "net")
    loaded.load(tmp_path / "net")
    assert_close(loaded(nd.array(X)), expected)
    assert [child._active for child in loaded] == [True, False]
    with refuses(ValueError, "net-model.json.*'hybridsequential1'.* has Dense with 0, at '0'"):
        nn.Sequential(nn.Dense(2), nn.Dense(1)).load(tmp_path / "net")


def test_load_reads_mxnets_outline_and_refuses_other_files(tmp_path):
    dense = {"orig_name": "dense0", "hybridized": True, "symbol": "{}", "children": {}}
    outline = {"sequential0": {"orig_name": "sequential0", "children": {"dense0": "old"}, "dense1": dense}}
    (tmp_path / "net-model.json").write_text(json.dumps(outline))
    nd.save(tmp_path / "net-model.params", {"old.weight": nd.ones((1, 3)), "old.bias": nd.ones(1)})
    net = nn.Sequential(nn.Dense(1))
    net.load(tmp_path / "net")
    assert_close(net(nd.array(X)), X.sum(axis=1, keepdims=True) + 1)
    for text in "{", "[]", "[" * 100_000:
        (tmp_path / "net-model.json").write_text(text)
        with refuses(ValueError, "Give the prefix"):
            net.load(tmp_path / "net")


@pytest.mark.parametrize("hybridize", [False, True])
def test_op_hook_sees_each_result_of_the_real_call(hybridize, space):
    net, seen = nn.Sequential(nn.HybridSequential(nn.Dense(8), nn.BatchNorm(), nn.Dropout(0.5))), []
    net.initialize()
    net.hybridize(hybridize, strict=True)
    handle = net.register_op_hook(lambda *report: seen.append(report))
    with autograd.record():
        y = net(space.array(X))
    y.backward()
    names = [("dense0_fwd_output", "FullyConnected"), ("batchnorm0_fwd_output", "BatchNorm")]
    assert [report[:2] for report in seen] == [*names, ("dropout0_fwd_output", "Dropout")]
    assert_close(seen[-1][2], y)
    assert_close(net[0][1].running_mean.data(), 0.1 * seen[0][2].mean(axis=0))
    handle.detach()
    net(space.array(X))
    assert len(seen) == 3


def test_op_hook_with_inputs_and_keywords():
    class Scaled(nn.HybridBlock):
        def forward(self, x, gain=1):
            return nd.relu(x * gain)

    block, seen = Scaled(), {}
    block.register_op_hook(lambda name, _, array: seen.update({name: array}), monitor_all=True)
    block(nd.array(X), gain=3)
    assert_close(seen["scaled0_relu0_data"], 3 * X)
    reads_a_value = Apply(lambda x: x * x.sum().asscalar())
    reads_a_value.register_op_hook(print)
    with refuses(RuntimeError, "reads"):
        reads_a_value(nd.array(X))
