"""What a Gluon 1.x block may rely on because MXNet ran it on Symbols. The values are MXNet 1.9.1's."""

import pytest

import autodiff as mx
from autodiff import autograd, gluon, nd
from autodiff.gluon import nn

both_ways = pytest.mark.parametrize("hybridize", [False, True], ids=["eager", "hybridized"])


@both_ways
def test_a_deferred_weight_may_be_changed_before_it_is_used(hybridize):
    class Binarised(nn.Dense):
        def hybrid_forward(self, F, x, weight, bias):
            return super().hybrid_forward(F, x, (weight + F.BlockGrad(F.sign(weight) - weight)) / 2, bias)

    net = Binarised(1)
    net.initialize(mx.init.Constant(3))
    net.hybridize(hybridize, strict=True)
    with autograd.record():
        y = net(nd.array([[1, 2, 3]]))
    y.backward()
    assert (y.tolist(), net.weight.grad().tolist()) == ([[3]], [[0.5, 1, 1.5]])


@both_ways
def test_names_and_sizes_that_only_symbols_have(hybridize):
    def function(F, x):
        return (F.pow(mx.sym.relu(x - 2), 2) + F.ones((0, 2))).reshape((-1, 1), name="column")

    net = nn.HybridLambda(function)
    net.hybridize(hybridize, strict=True)
    assert net(nd.array([[1, 5], [3, 0]])).tolist() == [[1], [10], [2], [1]]


def test_an_export_is_of_the_latest_call_even_of_forward_itself(tmp_path):
    net = nn.HybridLambda(lambda F, x, gain: x * gain)
    net.hybridize(strict=True)
    for gain in (2, 3, 2):
        net.forward(nd.ones(1), gain)
    graph, _ = net.export(str(tmp_path / "net"))
    assert gluon.SymbolBlock.imports(graph, ["data"])(nd.ones(1)).tolist() == [2]


def test_a_layer_given_numpy_data_answers_in_the_dialect_of_its_weights(numpy_mode):
    layer = nn.Dense(2, in_units=3)
    layer.initialize()
    assert type(layer(mx.np.ones((1, 3)).asnumpy())) is mx.np.ndarray


class Deferring(gluon.HybridBlock):
    def __init__(self, shape, function):
        super().__init__()
        self.function = function
        self.weight = self.params.get("weight", shape=shape, init="ones", allow_deferred_init=True)

    def hybrid_forward(self, F, x, weight):
        return self.function(F, F.relu(x), weight)


@both_ways
@pytest.mark.parametrize(
    ("given", "function", "shape", "total"),
    [
        ((0, 0), lambda F, x, w: x * F.exp(w - 1), (2, 3), 12),
        ((1, 0), lambda F, x, w: F.broadcast_add(x, w), (1, 3), 18),
        ((0, 4), lambda F, x, w: F.dot(x, w), (3, 4), 48),
        ((0, 4), lambda F, x, w: F.FullyConnected(x, F.transpose(w), no_bias=True, num_hidden=4), (3, 4), 48),
        ((0,), lambda F, x, w: F.FullyConnected(x, w.reshape((4, -1)), no_bias=True, num_hidden=4), (12,), 48),
        ((2, 0), lambda F, x, w: F.FullyConnected(x, F.concat(w, w, dim=0), no_bias=True, num_hidden=4), (2, 3), 48),
        ((2, 0), lambda F, x, w: x + F.split(w, 2)[1], (2, 6), 18),
    ],
    ids=["elementwise", "broadcast", "dot", "transposed", "reshaped", "joined", "split"],
)
def test_a_deferred_shape_follows_backwards_from_the_whole_graph(given, function, shape, total, hybridize):
    net = Deferring(given, function)
    net.initialize()
    net.hybridize(hybridize, strict=True)
    with autograd.record():
        y = net(nd.full((2, 3), 2)).sum()
    y.backward()
    assert (net.weight.shape, y.asscalar()) == (shape, total)
    assert net.weight.grad().sum() > 0


def test_a_shape_that_the_graph_does_not_decide_is_still_refused():
    net = Deferring((0, 0), lambda F, x, w: F.dot(x, w))
    net.initialize()
    with pytest.raises(gluon.parameter.DeferredInitializationError, match="cannot be inferred"):
        net(nd.ones((2, 3)))


def from_zero_state(F, x):
    state = F.zeros((0, 2))
    gates = F.split(F.FullyConnected(state + 1, F.ones((4, 2)), no_bias=True, num_hidden=4), 2)
    return F.elemwise_add(F.tanh(state) + gates[0], x)


@both_ways
@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize(
    ("function", "row"),
    [
        (lambda F, x: F.Group([F.split(x, 2), x])[1], [5]),
        (lambda F, x: mx.sym.Group([x + 1, x])[0], [2, 6]),
        (lambda F, x: x + mx.sym.arange(2).astype("float32", name="steps"), [1, 6]),
        (lambda F, x: mx.sym.concat(mx.sym.ones((0, 1)) * 2, x), [2, 1, 5]),
        (lambda F, x: F.where(x > 1, x, F.zeros((0, 0))), [0, 5]),
        (lambda F, x: F.concat(F.zeros((0, 2)), x, dim=0), [1, 5]),
        (from_zero_state, [3, 7]),
    ],
    ids=["group", "sym_group", "sym_creation", "joined", "chosen", "still_empty", "through_layers"],
)
def test_groups_and_batch_sizes_of_zero(function, row, rows, hybridize):
    net = nn.HybridLambda(function)
    net.hybridize(hybridize, strict=True)
    assert net(nd.array([[1, 5]] * rows)).tolist() == [row] * rows
