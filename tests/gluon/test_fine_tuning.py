import copy
import pickle

import numpy
import pytest
from scipy import special

import autodiff as mx
from autodiff import autograd, gluon, np
from autodiff.gluon import lora, nn
from tests.support import assert_close, dense, refuses, values

X = values(4, 3)


def network():
    net = nn.HybridSequential(nn.Dense(5, "tanh", in_units=3), nn.HybridSequential(nn.Dense(2, in_units=5)))
    net.initialize(mx.init.Normal(1))
    net.hybridize(strict=True)
    return net


def train(net, trainer, steps):
    for _ in range(steps):
        with autograd.record():
            loss = (net(np.array(X)) ** 2).sum()
        loss.backward()
        trainer.step(1)


def test_blocks_are_listed_by_structural_name_and_a_shared_one_once():
    net = network()
    net.add(net[1][0])
    assert [name for name, _ in net.named_blocks()] == ["", "0", "0.act", "1", "1.0"]


def test_a_compiled_chain_uses_a_replaced_child():
    net = nn.HybridSequential(nn.Identity(), nn.HybridSequential(nn.Identity()))
    net.hybridize(strict=True)
    net(np.array(X))
    net[1][-1] = dense(2 * numpy.eye(3, dtype="float32"))
    assert_close(net(np.array(X)), 2 * X)
    assert [name for name, _ in net.named_blocks()] == ["", "0", "1", "1.0"]
    with refuses(IndexError, "index 2 is out of range for 2 children"):
        net[2] = nn.Identity()
    with refuses(TypeError, "one child at a time"):
        net[:1] = [nn.Identity()]


@pytest.mark.parametrize("smoothing", [0, 0.2])
def test_ignored_labels_are_left_out_of_the_mean_and_the_gradient(space, smoothing):
    scores, labels = values(3, 2, 4), numpy.array([[1, 3], [-100, 2], [-100, -100]])
    targets = numpy.eye(4)[labels % 4] * (1 - smoothing) + smoothing / 4
    weights = numpy.array([[0.5, 0.5], [0, 1], [0, 0]])[..., None]
    loss = gluon.loss.SoftmaxCELoss(ignore_index=-100, label_smoothing=smoothing)
    loss.hybridize(strict=True)
    x = space.array(scores)
    x.attach_grad()
    with autograd.record():
        result = loss(x, space.array(labels, dtype="int64"))
    result.backward()
    assert (type(result), result.dtype) == (type(x), x.dtype)
    assert_close(result, -(weights * targets * special.log_softmax(scores, -1)).sum((1, 2)))
    assert_close(x.grad, weights * (special.softmax(scores, -1) - targets))
    with refuses(IndexError, "index -1 is out of range"):
        loss(x, space.array(labels * 0 - 1, dtype="int64"))


def test_label_smoothing_of_distributions():
    targets = special.softmax(values(4, 3, seed=1), -1)
    loss = gluon.loss.SoftmaxCELoss(sparse_label=False, label_smoothing=0.3)
    assert_close(loss(np.array(X), np.array(targets)), -((targets * 0.7 + 0.1) * special.log_softmax(X, -1)).sum(1))
    with refuses(ValueError, "sparse_label must be True"):
        gluon.loss.SoftmaxCELoss(sparse_label=False, ignore_index=0)


def test_a_trainer_clips_the_mean_gradient_of_all_parameters_at_every_step():
    params = [gluon.Parameter(shape=(1,), init="zeros") for _ in range(2)]
    for parameter in params:
        parameter.initialize()
    trainer = gluon.Trainer(params, "sgd", {"learning_rate": 1}, clip_norm=1)
    for length, expected in [(10, 1), (1, 1.5), (40, 2.5)]:
        with autograd.record():
            loss = -length * (0.6 * params[0].data() + 0.8 * params[1].data())
        loss.backward()
        trainer.step(2)
        assert [x.data().item() for x in params] == pytest.approx([0.6 * expected, 0.8 * expected])
    with refuses(ValueError, "clip_norm must be a positive number"):
        gluon.Trainer(params, "sgd", clip_norm=0)


def test_averaged_weights_are_applied_restored_and_resumed(tmp_path):
    layer = dense(numpy.zeros((1, 1), "float32"))
    layer.cast("float16")
    layer.hybridize(strict=True)
    average, one = gluon.utils.EMA(layer.collect_params(), decay=0.75), np.ones((1, 1), "float16")
    with refuses(ValueError, "no averages yet"), average.applied():
        pass
    for value in (4, 8, 1):
        layer.weight.set_data(one * value)
        average.update()
    with average.applied():
        assert layer(one).item() == 4
        with refuses(ValueError, "outside applied"):
            average.update()
    assert layer(one).item() == 1
    average.save(tmp_path / "average")
    resumed = gluon.utils.EMA(layer.collect_params(), decay=0.9999)
    resumed.load(tmp_path / "average")
    resumed.update()
    assert [x.item() for x in resumed.averages.values()] == pytest.approx([3.9997])
    with refuses(ValueError, "only one of the file and this EMA"):
        gluon.utils.EMA([layer.weight]).load(tmp_path / "average")


def test_adapters_start_as_no_change_train_alone_and_merge(tmp_path):
    net, x = network(), np.array(X)
    before, weight, names = net(x), net[0].weight.data().asnumpy(), list(net.collect_params())
    adapters = lora.add_adapters(net, "0", rank=2, alpha=6)
    assert list(adapters) == ["0.adapter.down.weight", "0.adapter.up.weight"]
    assert {p for p in net.collect_params().values() if p.grad_req != "null"} == set(adapters.values())
    assert_close(net(x), before)
    train(net, gluon.Trainer(adapters, "adam", {"learning_rate": 0.02}), 10)
    after = net(x)
    assert (after**2).sum() < (before**2).sum() * 0.7
    assert_close(net[0].weight.data(), weight)
    down, up = (p.data().asnumpy() for p in adapters.values())
    adapters.save(tmp_path / "adapters")
    lora.merge_adapters(net)
    assert list(net.collect_params()) == names
    assert_close(net[0].weight.data(), weight + 3 * up @ down)
    assert_close(net(x), after)
    net[0].weight.set_data(weight)
    lora.add_adapters(net, "0", rank=2, alpha=6).load(tmp_path / "adapters")
    assert_close(net(x), after)


def test_merging_leaves_a_tied_embedding_alone():
    net = nn.HybridSequential(nn.Embedding(3, 2), nn.Dense(3, in_units=2))
    net[1].weight = net[0].weight
    net.initialize()
    lora.add_adapters(net)["1.adapter.up.weight"].set_data(np.ones((3, 8)))
    adapted = net(np.arange(3))
    lora.merge_adapters(net)
    assert_close(net(np.arange(3)), adapted)


def test_a_refused_selection_changes_nothing():
    net = network()
    with refuses(ValueError, r"no Dense layer .* \['0', '1.0'\]"):
        lora.add_adapters(net, "query")
    with refuses(ValueError, "rank must be at least 1"):
        lora.add_adapters(net, rank=0)
    with refuses(ValueError, "has no adapters"):
        lora.merge_adapters(net)
    assert {p.grad_req for p in net.collect_params().values()} == {"write"}


def tied_network():
    net = nn.HybridSequential(nn.Dense(3, in_units=3), nn.Dense(3, in_units=3))
    net[1].weight = net[0].weight
    net.initialize(mx.init.Normal(1))
    return net


COPIES = {
    "original": lambda net: net,
    "pickle": lambda net: pickle.loads(pickle.dumps(net)),
    "deep copy": copy.deepcopy,
    "shallow copy of a layer": lambda net: nn.HybridSequential(layer := copy.deepcopy(net[0]), copy.copy(layer)),
}


@pytest.mark.parametrize("name", ["pickle", "deep copy"])
def test_merging_keeps_the_weight_of_a_layer_that_was_copied_without_its_twin(name):
    layer = COPIES[name](tied_network()[1])
    weight = layer.weight
    lora.add_adapters(layer)
    lora.merge_adapters(layer)
    assert layer.weight is weight


@pytest.mark.parametrize("name", COPIES)
def test_merging_into_a_part_unties_its_weight_and_a_tied_network_refuses_the_file(name, tmp_path):
    net = COPIES[name](tied_network())
    for parameter in lora.add_adapters(net[1]).values():
        parameter.set_data(values(*parameter.shape))
    expected = net(np.array(X)).asnumpy()
    with mx.amp.autocast("bfloat16"):
        lora.merge_adapters(net[1])
    assert_close(net(np.array(X)), expected)
    net.save_parameters(tmp_path / "merged.params")
    with refuses(mx.MXNetError, r"'0\.weight' and '1\.weight' have different values"):
        tied_network().load_parameters(tmp_path / "merged.params")
