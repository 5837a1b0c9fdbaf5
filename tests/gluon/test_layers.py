"""What the recorded scenarios leave out: options that MXNet lacks on a CPU, randomness and mistakes."""

import numpy as np
import pytest

import autodiff as mx
from autodiff import autograd, nd
from autodiff.gluon import nn
from tests.gluon.support import compiled, ready, sequence
from tests.support import assert_close, refuses, values


@pytest.mark.parametrize(
    "make",
    [
        lambda layout: nn.Conv2D(4, (2, 3), groups=2, layout=layout),
        lambda layout: nn.Conv2DTranspose(4, (2, 3), 2, groups=2, layout=layout),
        lambda layout: nn.AvgPool2D(layout=layout),
        lambda layout: nn.GlobalMaxPool2D(layout),
    ],
)
def test_channels_last_agrees_with_channels_first(make):
    first, last, x = ready(make("NCHW")), ready(make("NHWC")), nd.array(values(1, 6, 4, 5))
    expected = first(x).transpose((0, 2, 3, 1))
    if hasattr(first, "weight"):
        last.weight.set_data(first.weight.data().transpose((0, 2, 3, 1)))
    assert_close(last(x.transpose((0, 2, 3, 1))), expected)


def test_transposed_volume_convolution_spreads_each_input_over_its_kernel():
    layer, x = ready(nn.Conv3DTranspose(1, 2, 2)), values(1, 1, 2, 1, 3)
    assert_close(layer(nd.array(x)), np.kron(x, layer.weight.data().asnumpy()))


def test_silu_and_the_gradient_of_selu():
    x = nd.array([-2, 1])
    assert_close(nn.SiLU()(x), [-2 / (1 + np.e**2), 1 / (1 + 1 / np.e)])
    x.attach_grad()
    with autograd.record():
        y = nn.SELU()(x)
    y.backward()
    assert_close(x.grad, [1.0507010 * 1.6732632 / np.e**2, 1.0507010])


def test_dropout_acts_only_in_training_and_shares_its_mask_along_axes(space):
    layer, x = compiled(nn.Dropout(0.5, axes=(0,))), space.ones((2, 40))
    assert_close(layer(x), x)
    with autograd.train_mode():
        y = layer(x).asnumpy()
    assert set(y.ravel()) == {0, 2}
    assert_close(y[0], y[1])


def test_batch_norm_predicts_with_the_statistics_that_training_left():
    layer, x = compiled(ready(nn.BatchNorm(momentum=0, epsilon=0))), values(4, 2)
    with autograd.train_mode():
        layer(nd.array(x))
    assert_close(layer(nd.array(x[:1])), (x[:1] - x.mean(0)) / x.std(0))


def test_group_norm_with_in_channels_has_a_gain_for_each_channel():
    layer = ready(nn.GroupNorm(2, in_channels=4))
    layer.beta.set_data([1, 2, 3, 4])
    assert_close(layer(nd.ones((1, 4))), [[1, 2, 3, 4]])


@pytest.mark.parametrize("layer", [lambda: nn.Embedding(3, 1, sparse_grad=True), lambda: nn.SparseEmbedding(3, 1)])
def test_sparse_embedding_has_a_sparse_gradient(layer):
    layer = ready(layer())
    with autograd.record():
        y = layer(nd.array([2, 0, 2]))
    y.backward()
    assert_close(layer.weight.grad().data, [[1], [2]])


def test_float64_input_meets_float32_weights():
    net, x = ready(sequence(nn.Conv1D(2, 1), nn.BatchNorm(), nn.LayerNorm(), nn.Dense(2))), values(2, 2, 3)
    assert_close(net(mx.np.array(x)), net(mx.np.array(x, dtype="float64")))


@pytest.mark.parametrize("kind", [nn.Lambda, nn.HybridLambda])
@pytest.mark.parametrize("function", ["relu", lambda x: x * (x > 0), lambda x, floor=0: x * (x > floor)])
def test_lambda_takes_a_name_or_a_function(kind, function, space):
    y = kind(function)(space.array([-1, 2]))
    assert (type(y), y.tolist()) == (type(space.array([0])), [0, 2])


def test_hybrid_lambda_passes_the_namespace_to_a_function_with_one_more_argument():
    assert nn.HybridLambda(lambda ops, x, y: ops.maximum(x, y))(nd.ones(1), nd.zeros(1)).item() == 1


@pytest.mark.parametrize("kind", [nn.Concatenate, nn.HybridConcatenate, nn.Concurrent])
def test_branches_are_joined_and_so_are_those_of_a_slice(kind):
    net = kind(axis=0)
    net.add(nn.Identity(), nn.HybridLambda("negative"), nn.HybridLambda(lambda x: x * 2))
    assert net(nd.ones(1)).tolist() == [1, -1, 2]
    assert net[1:](nd.ones(1)).tolist() == [-1, 2]


def test_sequence_hands_further_results_on_and_can_be_sliced():
    net = sequence(nn.HybridLambda(lambda x: (x, x + 1)), nn.HybridLambda(lambda x, y: x * y), nn.Identity())
    assert compiled(net)(mx.np.full(1, 2)).item() == 6
    assert (len(net), list(net[1:]), type(net[1:])) == (3, [net[1], net[-1]], nn.HybridSequential)


def test_sequence_hands_several_legacy_results_on_as_one_argument():
    net = sequence(nn.HybridLambda(lambda x: [x, x + 1]), nn.HybridLambda(lambda pair: [pair[0] * pair[1]]))
    assert [x.item() for x in compiled(net)(nd.full(1, 2))] == [6]


@pytest.mark.parametrize("base", [nn.HybridSequential, nn.HybridConcurrent, nn.Identity])
def test_a_subclass_of_a_container_overrides_either_method(base):
    class Old(base):
        def hybrid_forward(self, F, x):
            return super().hybrid_forward(F, x) + 1

    class New(base):
        def forward(self, x):
            return super().forward(x) + 1

    for net in (Old(), New()):
        net.register_child(nn.Identity())
        assert net(nd.ones(1)).item() == compiled(net)(nd.ones(1)).item() == 2


def test_a_slice_keeps_a_subclasss_forward_and_a_concatenations_axis():
    class Each(nn.HybridSequential):
        def __init__(self):
            super().__init__()
            self.add(*[nn.Identity() for _ in range(3)])

        def hybrid_forward(self, F, x):
            return [block(x) for block in self]

    class Wide(nn.HybridConcurrent):
        def __init__(self, count):
            super().__init__(axis=0)
            self.add(*[nn.Identity() for _ in range(count)])

    x = nd.ones((1, 1))
    assert (len(Each()[1:](x)), Wide(3)[1:](x).shape) == (2, (2, 1))


def test_no_hybrid_block_hides_a_subclasss_hybrid_forward():
    spaces = (nn, mx.gluon.rnn, mx.gluon.loss, mx.gluon.model_zoo.vision, mx.gluon.data.vision.transforms)
    kinds = {kind for space in spaces for kind in vars(space).values() if isinstance(kind, type)}
    hiding = [kind for kind in kinds if issubclass(kind, nn.HybridBlock) and kind.forward is not nn.HybridBlock.forward]
    assert set(hiding) <= {nn.SymbolBlock}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Dense(0), "Dense: units must be at least 1, got 0"),
        (lambda: nn.Dense(2.5), "Dense: units must be an integer"),
        (lambda: nn.Activation("rulu"), "Activation: .*'rulu'"),
        (lambda: nn.LeakyReLU(-1), "alpha"),
        (lambda: nn.Dropout(1.5), "between 0 and 1"),
        (lambda: nn.Conv2D(4, (3, 3, 3)), "Conv2D: kernel_size must be one integer or 2"),
        (lambda: nn.Conv1D(4, 3, strides=0), "strides must be at least 1"),
        (lambda: nn.Conv2D(4, 3, groups=3), "groups=3 must divide"),
        (lambda: nn.MaxPool2D(layout="NCW"), "'NCHW' or 'NHWC'"),
        (lambda: nn.GroupNorm(0), "num_groups"),
        (lambda: nn.SyncBatchNorm(num_devices=2), "num_devices=2"),
        (lambda: nn.HybridLambda("no_such"), "no operator 'no_such'"),
        (lambda: nn.Sequential().add(print), "must be a Block"),
        (lambda: ready(nn.Dense(1, in_units=2))(nd.ones((1, 3))), r"\(1, 2\).*\(1, 3\)"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(mx.MXNetError, match=message):
        make()


@pytest.mark.parametrize("chain", [nn.Sequential, nn.HybridSequential])
def test_a_chain_takes_its_layers_or_a_prefix_by_position(chain):
    net = chain(nn.Dense(2), nn.Dense(3), prefix="net_")
    net.initialize()
    assert (net(mx.nd.ones((4, 5))).shape, len(net[1:]), net.prefix) == ((4, 3), 1, "net_")
    assert (len(chain("old_", None)), chain("old_").prefix) == (0, "old_")
    with refuses(TypeError, r"got list.*add\(\)"):
        chain([nn.Dense(2)])
    with refuses(TypeError, r"add\(\)"):
        nn.Concatenate(nn.Dense(2))


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_softsign_has_its_limits_at_infinity(dtype, hybridized):
    layer = nn.Activation("softsign")
    layer.hybridize(hybridized, strict=True)
    x = nd.array([-np.inf, 1, np.inf, np.nan], dtype=dtype)
    x.attach_grad()
    with mx.autograd.record():
        y = layer(x)
    y.backward()
    np.testing.assert_array_equal(y.asnumpy(), [-1, 0.5, 1, np.nan])
    np.testing.assert_array_equal(x.grad.asnumpy(), [0, 0.25, 0, np.nan])


@pytest.mark.parametrize("hybridized", [False, True])
@pytest.mark.parametrize("gelu", [False, True])
def test_gated_activations_have_their_limits_at_infinity(gelu, hybridized):
    layer = nn.GELU() if gelu else nn.Activation("mish")
    layer.hybridize(hybridized, strict=True)
    x = nd.array([-np.inf, -1e30, 1e30, np.inf, np.nan])
    x.attach_grad()
    with mx.autograd.record():
        y = layer(x)
    y.backward()
    np.testing.assert_array_equal(y.asnumpy(), np.float32([0, 0, 1e30, np.inf, np.nan]))
    np.testing.assert_array_equal(x.grad.asnumpy(), [0, 0, 1, 1, np.nan])
