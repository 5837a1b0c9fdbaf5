import numpy as np
import onnx
import pytest

import autodiff as mx
from autodiff import nd, npx
from autodiff.gluon import nn, rnn
from tests.support import Apply, SumAndProduct, refuses, values
from tests.support.exportable import chain
from tests.support.onnx_runtime import assert_exports, assert_same_results, give_statistics, operators_in, runner


@pytest.fixture
def path(tmp_path):
    return tmp_path / "net.onnx"


def batches(*shape, axis=0, dialect=nd):
    return [(dialect.array(values(*shape[:axis], size, *shape[axis:])),) for size in (4, 1, 7)]


def ready(block, *inputs):
    block.initialize(mx.init.Uniform(0.5))
    block(*inputs)
    give_statistics(block)
    return block


def ports(path):
    graph = onnx.load(path).graph
    sizes = {x.name: x.type.tensor_type.shape.dim for x in [*graph.input, *graph.output]}
    return {name: tuple(x.dim_param or x.dim_value or None for x in dims) for name, dims in sizes.items()}


LAYERS = {
    "Gemm": lambda: nn.Dense(3),
    "MatMul": lambda: nn.Dense(3, flatten=False),
    "Conv": lambda: nn.Conv2D(6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2),
    "ConvTranspose": lambda: nn.Conv2DTranspose(4, 3, 2, 1, output_padding=1, use_bias=False),
    "MaxPool": lambda: nn.MaxPool2D(3, 2, ceil_mode=True),
    "AveragePool": lambda: nn.AvgPool2D(3, 2, 1),
    "GlobalAveragePool": nn.GlobalAvgPool2D,
    "BatchNormalization": lambda: nn.BatchNorm(scale=False),
    "LayerNormalization": nn.LayerNorm,
    "InstanceNormalization": lambda: nn.InstanceNorm(scale=True),
    "PRelu": lambda: nn.PReLU(in_channels=4),
    "Gelu": nn.GELU,
    "Softmax": lambda: nn.HybridLambda("softmax"),
    "Identity": lambda: nn.Dropout(0.5),
}


@pytest.mark.parametrize("dialect", [nd, mx.np], ids=["nd", "np"])
@pytest.mark.parametrize("op", LAYERS)
def test_a_layer_becomes_the_operator_that_onnx_has_for_it(op, dialect, path):
    calls = batches(4, 6, 5, dialect=dialect)
    assert_exports(ready(LAYERS[op](), *calls[0]), path, *calls)
    assert op in operators_in(path) and set(operators_in(path)) <= {op, "Identity", "Reshape", "Transpose", "Add"}


@pytest.mark.parametrize(
    "layer, op",
    [
        (lambda: rnn.LSTM(3, 2, bidirectional=True), "LSTM"),
        (lambda: rnn.GRU(3, 2, dropout=0.5), "GRU"),
        (lambda: rnn.RNN(3, bidirectional=True), "RNN"),
        (lambda: rnn.LSTM(3, projection_size=2, bidirectional=True), "Scan"),
    ],
)
def test_recurrent_layers_take_any_batch_and_length(layer, op, path):
    block = ready(layer(), nd.ones((5, 4, 2)))
    calls = [(nd.array(values(steps, size, 2)),) for steps, size in [(5, 4), (1, 1), (30, 6)]]
    assert_exports(block, path, *calls, batch_axis=1, free_axes={"data": {0: "time"}})
    assert op in operators_in(path) and ports(path)["output"][:2] == ("time", "batch")
    calls = [(x, block.begin_state(x.shape[1], nd.random.normal)) for (x,) in batches(5, 2, axis=1)]
    assert_exports(block, path, *calls, batch_axis=1)


class Halved(mx.autograd.Function):
    def forward(self, x):
        return x / 2

    def backward(self, grad):
        return grad


def written_in_place(x):
    y = mx.np.zeros((len(x), 5))
    y[:, 1::2] = x[:, :2]
    y[-1] += 1
    return y


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.reshape(x.shape[0] * 2, 3).reshape(x.shape[0], -1),
        lambda x: (x.mean(axis=0), x.sum() / len(x) ** 0.5, x.var(axis=0), x * (1 / x.size)),
        lambda x: mx.np.concatenate([x, x[::-1], x[-1:]]) + mx.np.arange(2 * len(x) + 1).reshape(-1, 1),
        lambda x: (x @ x.T + mx.np.eye(len(x))).reshape(len(x) ** 2),
        lambda x: x[mx.np.arange(len(x)), x.argmax(axis=1)],
        lambda x: {"sorted": mx.np.sort(x, axis=0), "same": x, "best": npx.topk(mx.np.tile(x, 9), k=2), "none": None},
        lambda x: npx.foreach(lambda row, total: (row * total, total + row), x, mx.np.ones(6)),
        lambda x: npx.cond(lambda y: y.sum() > 0, lambda y: y[:, y[0, :2].astype("int32") * 0], lambda y: y[:, :2], x),
        lambda x: Halved()(x) + mx.np.array([1, 2, 3, 4, 5, 6]),
        lambda x: x + mx.np.arange(50).reshape(50, 1)[: len(x)],
        written_in_place,
        lambda x: x * (len(x) % 2 + 2) + len(x) // 3,
    ],
)
def test_a_forward_may_compute_with_the_batch_size(function, path):
    assert_exports(Apply(function), path, *batches(6, dialect=mx.np))


@pytest.mark.parametrize(
    "function, reason",
    [
        (lambda x: x.reshape(4, 6), "with batch=3 it fails at .*test_blocks"),
        (lambda x: sum(row for row in x), r"test_blocks.py:\d+ needs batch as a plain number"),
        (lambda x: x * 2 if len(x) > 100 else x + 2, "does something else with batch=128"),
        (lambda x: x[:32], "does something else with batch=32"),
        (lambda x: x + mx.np.array(np.ones((len(x), 1))), r"test_blocks.py:\d+ needs batch as a plain number"),
    ],
)
def test_a_batch_size_that_is_built_in_is_refused(function, reason, path):
    first = batches(6, dialect=mx.np)[0]
    with refuses(NotImplementedError, f"free batch axis: .*{reason}.*batch_axis=None"):
        mx.onnx.export(Apply(function), path, *first)
    assert_exports(Apply(function), path, first, batch_axis=None)
    assert ports(path)["data"] == (4, 6)


def test_a_batch_of_one_that_is_special_is_refused(path):
    with refuses(NotImplementedError, "batch of 1"):
        mx.onnx.export(Apply(mx.np.squeeze), path, mx.np.ones((1, 3)))
    mx.onnx.export(Apply(lambda x: x.squeeze(2)), path, mx.np.ones((1, 3, 1)))
    assert ports(path)["output"] == ("batch", 3)


def test_names_and_arguments_that_have_no_batch(path):
    block = Apply(lambda pair, scale, table: (pair[0] * scale + pair[1], table.sum(axis=0)))
    calls = [([x, x * 2], 3, nd.array(values(2, 3))) for (x,) in batches(5)]
    mx.onnx.export(block, path, *calls[0], input_names=["a", "b", "table"], output_names=["y", "total"])
    assert ports(path) == {"a": ("batch", 5), "b": ("batch", 5), "table": (2, 3), "y": ("batch", 5), "total": (3,)}
    assert_same_results(runner(path)(*calls[2][0], calls[2][2]), block(*calls[2]))


def test_export_uses_the_latest_call_predicts_and_disturbs_nothing(path):
    x = nd.array([[0, 2], [1, 1], [3, 0]], dtype="int32")
    net = ready(chain(nn.Embedding(4, 3), nn.BatchNorm(), nn.Dropout(0.5)), x)
    net.hybridize(strict=True)
    expected = net(x)
    mx.random.seed(3)
    draw = nd.random.uniform().item()
    mx.random.seed(3)
    with mx.autograd.record():
        mx.onnx.export(net, path)
    assert nd.random.uniform().item() == draw
    assert_same_results(runner(path)(x[:2]), expected[:2])
    assert_same_results(runner(path)(x), net(x))
    assert net[0].weight.name in [x.name for x in onnx.load(path).graph.initializer]


@pytest.mark.parametrize(
    "inputs, options, message",
    [
        ((), {}, "inputs are not known"),
        ((np.ones(2),), {}, "an input is of type"),
        ((nd.ones(2),), {"batch_axis": 1}, r"batch axes \[1\] do not fit"),
        ((nd.ones(2),), {"batch_axis": [0, 0]}, "do not fit"),
        ((nd.ones(2),), {"free_axes": {"x": {0: "n"}}}, "fits none of the inputs"),
        ((nd.ones((2, 3)),), {"free_axes": {"data": {1: "batch"}}}, "sizes 2 and 3"),
        ((nd.ones(2),), {"input_names": ["a", "b"]}, "Name each"),
        ((nd.ones(2),), {"output_names": "data"}, "a name of its own"),
    ],
)
def test_bad_arguments(inputs, options, message, path):
    with pytest.raises(mx.MXNetError, match=message):
        mx.onnx.export(Apply(nd.relu), path, *inputs, **options)


@pytest.mark.parametrize(
    ("function", "shape", "axis"),
    [
        (lambda x: x * (3 if x.shape[0] == 1 else 2), (1, 4), "batch"),
        (lambda x: x if x.shape[1] == 1 else x + 1, (2, 1), "time"),
    ],
)
def test_any_way_of_setting_a_size_of_one_apart_is_refused(path, function, shape, axis):
    with refuses(NotImplementedError, f"{axis} of 1"):
        mx.onnx.export(Apply(function), path, nd.ones(shape), free_axes={"data": {1: "time"}})


def test_a_branch_on_the_examples_batch_is_refused(path):
    block = Apply(lambda x: x + 1 if x.shape[0] == 32 else x)
    with refuses(NotImplementedError, "something else with batch=31"):
        mx.onnx.export(block, path, nd.ones((32, 1)), free_axes={"data": {1: "time"}})


def test_a_blocks_own_call_is_exported(path):
    class Doubling(Apply):
        def __call__(self, x):
            return super().__call__(x * 2)

    assert_exports(Doubling(lambda x: x + 1), path, *batches(3))


def test_a_hook_is_not_dropped(path):
    block = Apply(lambda x: x + 1)
    block.register_forward_hook(lambda block, inputs, output: output.__imul__(2))
    with refuses(NotImplementedError, "calls a hook of Apply"):
        mx.onnx.export(block, path, nd.ones(2))


@pytest.mark.parametrize(
    "options",
    [
        {"batch_axis": "0"},
        {"batch_axis": 0.5},
        {"free_axes": [1]},
        {"free_axes": {"data": [1]}},
        {"free_axes": {"data": {1: 3}}},
        {"free_axes": {"data": {"time": "time"}}},
        {"input_names": [3]},
        {"output_names": [""]},
    ],
)
def test_malformed_options_are_refused(path, options):
    with pytest.raises(mx.MXNetError, match=r"batch axes|free_axes|names"):
        mx.onnx.export(Apply(lambda x: x + 1), path, nd.ones((2, 3)), **options)


def test_no_input_type_means_float32(path):
    mx.onnx.export_model(mx.sym.var("x") + 1, {}, [(2, 3)], None, path)
    assert runner(path)(np.ones((2, 3), "float32"))[0].dtype == "float32"


TABLE = mx.np.ones(300)


@pytest.mark.parametrize(
    ("function", "steps"),
    [
        (lambda x: x[:, -32:].sum(axis=1), 8),
        (lambda x: x[:, max(x.shape[1] - 32, 0) :].sum(axis=1), 8),
        (lambda x: x[:, -32:].sum(axis=1), 64),
        (lambda x: x / min(x.shape[1], 5000), 8),
        (lambda x: (x + TABLE[: x.shape[1]]) / min(x.shape[1], 200), 8),
    ],
)
def test_a_cap_far_from_the_example_is_refused(function, steps, tmp_path):
    with refuses(NotImplementedError, "time"):
        mx.onnx.export(Apply(function), tmp_path / "f.onnx", mx.np.ones((2, steps)), free_axes={"data": {1: "time"}})


def test_a_longest_and_a_shortest_input_are_no_caps(tmp_path):
    block = Apply(lambda x: (x + TABLE[: x.shape[1]])[:, 3:].mean(axis=1))
    path = mx.onnx.export(block, tmp_path / "f.onnx", mx.np.ones((2, 20)), free_axes={"data": {1: "time"}})
    assert runner(path)(np.ones((1, 250), "float32"))[0].tolist() == [2]


def test_sizes_that_the_network_refuses_are_refused_by_the_file(tmp_path):
    def forward(x):
        assert x.shape[1] <= 100
        return x.sum(axis=1)

    path = mx.onnx.export(Apply(forward), tmp_path / "f.onnx", mx.np.ones((2, 20)), free_axes={"data": {1: "time"}})
    assert runner(path)(np.ones((1, 100), "float32"))[0].tolist() == [100]
    with pytest.raises(Exception, match="Gather"):
        runner(path)(np.ones((1, 101), "float32"))


class Product(SumAndProduct):
    def forward(self, x, y):
        return super().forward(x, y)[1]

    def backward(self, grad):
        return super().backward(0, grad)


@pytest.mark.parametrize("product", [lambda x, y: SumAndProduct()(x, y)[1], lambda x, y: Product()(x, y)])
def test_a_function_is_exported_as_its_forward(product, path, tmp_path):
    block = Apply(lambda x: product(x, 2 * x))
    x = values(4, 3)
    assert_same_results(runner(mx.onnx.export(block, path, nd.array(x)))(x), nd.array(2 * x * x))
    block.hybridize(strict=True)
    block(nd.array(x))
    with pytest.warns(UserWarning, match="only the forward"):
        files = block.export(tmp_path / "net")
    mx.onnx.export_model(*files, [x.shape], "float32", path)
    assert_same_results(runner(path)(x), nd.array(2 * x * x))


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("index", [-1, 5])
def test_an_embedding_refuses_an_index_out_of_range(index, dtype, path):
    layer = nn.Embedding(5, 2)
    layer.initialize()
    run = runner(mx.onnx.export(layer, path, nd.zeros(2, dtype=dtype)))
    assert_same_results(run(np.array([0, 4], dtype)), layer.weight.data()[[0, 4]])
    with pytest.raises(Exception, match="out of data bounds"):
        run(np.array([0, index], dtype))
