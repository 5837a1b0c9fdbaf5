"""Quantising blocks and Symbols."""

import logging

import numpy as onp
import pytest
from autodiff.contrib import quantization

import autodiff as mx
from autodiff import autograd, gluon, nd
from autodiff.gluon import nn
from tests.support import assert_close, both_dialects, refuses, values

IMAGES = values(8, 4, 6, 6)


def network():
    mx.random.seed(0)
    net = nn.HybridSequential(nn.Conv2D(8, 3, padding=1), nn.BatchNorm(), nn.Dense(8, "relu"), nn.Dense(3))
    net.initialize(mx.init.Xavier())
    net(nd.array(IMAGES))
    return net


def as_graph(net, **options):
    return quantization.quantize_net(net, **{"data_shapes": [IMAGES.shape], **options})


def in_place(net, **options):
    quantization.quantize_layers(net, **options)
    return net


both_ways = pytest.mark.parametrize("quantize", [as_graph, in_place])


def parameters(net, dtype):
    return [x.data().asnumpy() for x in net.collect_params().values() if x.dtype == dtype]


def ranges(net):
    return [x.data().asnumpy() for name, x in net.collect_params().items() if "data_range" in name]


@both_ways
@pytest.mark.parametrize(
    "F, options",
    [
        (nd, {}),
        (mx.np, {"calib_mode": "naive"}),
        (nd, {"calib_mode": "entropy", "quantized_dtype": "int8"}),
        (mx.np, {"weights_only": True}),
    ],
)
def test_it_is_near_the_float_network_and_compiles(quantize, F, options):
    net, x = network(), F.array(IMAGES)
    expected = net(x)
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(x, F.zeros(8)), batch_size=4)
    quantized = quantize(net, calib_data=loader, **options)
    quantized.hybridize(strict=True)
    assert [x.shape for x in parameters(quantized, "int8")] == [(8, 4, 3, 3), (8, 288), (3, 8)]
    assert len(ranges(quantized)) == 3 * ("calib_mode" in options)
    assert type(quantized(x)) is type(x)
    assert_close(quantized(x), expected, 0.05)


def test_a_graph_is_a_copy():
    net = network()
    assert type(as_graph(net)) is gluon.SymbolBlock
    assert not parameters(net, "int8")


@both_ways
@pytest.mark.parametrize("granularity, second", [("channel-wise", [127, -32]), ("tensor-wise", [0, 0])])
def test_each_channel_has_its_own_scale(quantize, granularity, second):
    net = nn.Dense(3, in_units=2)
    net.initialize()
    net.weight.set_data(nd.array([[-254, 20], [0.4, -0.1], [0, 0]]))
    quantized = quantize(net, quantize_granularity=granularity, calib_data=nd.ones((1, 2)))
    assert parameters(quantized, "int8")[0].tolist() == [[-127, 10], second, [0, 0]]
    assert quantized(nd.zeros((1, 2))).asnumpy().tolist() == [[0, 0, 0]]


@both_ways
@pytest.mark.parametrize(
    "limit, high", [({}, 3), ({"num_calib_batches": 1}, 1), ({"num_calib_examples": 9}, 2)], ids=str
)
def test_naive_ranges_are_the_extremes_of_the_batches_that_count(quantize, limit, high):
    batches = (IMAGES.clip(-0.5, 1) * factor for factor in (1, 2, 3))  # which can be read only once
    quantized = quantize(network(), calib_data=batches, calib_mode="naive", **limit)
    assert ranges(quantized)[0].tolist() == [-high / 2, high]


def entropy_range(*batches):
    net = nn.Dense(1, in_units=1)
    net.initialize()
    return ranges(in_place(net, calib_data=[x.reshape(-1, 1) for x in batches], calib_mode="entropy"))[0]


def test_entropy_leaves_out_outliers_and_nothing_else():
    random = onp.random.default_rng(0)
    low, high = entropy_range(random.normal(size=50_000) / 4, random.normal(size=50_000), onp.array([60.0]))
    assert -5 < low < -3 and 3 < high < 12
    assert entropy_range(random.uniform(5, 6, 50_000)).tolist() == pytest.approx([0, 6], abs=0.05)
    assert entropy_range(random.integers(4, size=1000) / 3).tolist() == pytest.approx([0, 1], abs=0.01)
    assert entropy_range(onp.zeros(5)).tolist() == [0, 0]


@both_ways
def test_layers_can_be_excluded(quantize):
    def shapes(net, **options):
        return [x.shape[0] for x in parameters(quantize(net, **options), "int8")]

    net = network()
    assert shapes(net, exclude_layers=[net[3].name]) == [8, 8]
    assert shapes(network(), exclude_layers_match=["dense"]) == [8]
    assert shapes(network(), exclude_operators=["Convolution"]) == [8, 3]


@both_ways
@pytest.mark.parametrize("mode, count", [("full", 2), ("smart", 1)])
def test_layers_that_gain_nothing_stay_floats(quantize, mode, count):
    net = nn.HybridSequential(nn.Conv2D(4, 1, groups=4), nn.Conv2D(3, 1), nn.Conv2D(2, 1))
    net.initialize()
    net(nd.array(IMAGES))
    assert len(parameters(quantize(net, quantize_mode=mode), "int8")) == count


@both_ways
def test_a_weight_that_is_tied_to_an_embedding_stays_for_it(quantize):
    net = nn.HybridSequential(nn.Embedding(5, 4), nn.Dense(5, use_bias=False, flatten=False))
    net[1].weight = net[0].weight
    net.initialize()
    ids, table = nd.array([[0, 3]]), net[0].weight.data().asnumpy()
    assert_close(quantize(net, calib_data=ids)(ids), table[None, [0, 3]] @ table.T, 0.02)


@both_ways
def test_it_saves_loads_and_exports(quantize, tmp_path):
    x = nd.array(IMAGES)
    saved, other = (quantize(network(), calib_data=[x * factor], calib_mode="naive") for factor in (1, 9))
    saved.hybridize(strict=True)
    expected = saved(x)
    with pytest.warns(UserWarning, match="autodiff"):
        graph, weights = saved.export(tmp_path / "net")
    assert_close(gluon.SymbolBlock.imports(graph, "data", weights)(x), expected)
    other = other if quantize is in_place else gluon.SymbolBlock.imports(graph, "data")
    saved.save_parameters(tmp_path / "net.params")
    other.load_parameters(tmp_path / "net.params")
    assert_close(other(x), expected)


@both_ways
@pytest.mark.parametrize("mode", ["none", "naive"])
def test_onnx_has_quantize_and_dequantize_nodes(quantize, mode, tmp_path):
    pytest.importorskip("onnxruntime")
    from tests.support.onnx_runtime import operators_in, runner

    net = quantize(network(), calib_data=[IMAGES], calib_mode=mode)
    path = mx.onnx.export(net, tmp_path / "net.onnx", nd.array(IMAGES[:2]))
    assert [operators_in(path).count(op) for op in ("QuantizeLinear", "DequantizeLinear")] == [3, 6]
    assert_close(runner(path)(IMAGES)[0], net(nd.array(IMAGES)), 0.02)


@both_ways
@pytest.mark.parametrize("hybridize", [False, True])
def test_a_gradient_is_refused(quantize, hybridize):
    net = quantize(network())
    net.hybridize(hybridize)
    with refuses(RuntimeError, "a quantised layer has no gradient"):
        with autograd.record():
            y = net(nd.array(IMAGES))
        y.backward()


@both_dialects
def test_a_range_that_is_found_at_run_time_is_each_examples_own(F):
    net, x = in_place(network()), IMAGES.copy()
    x[1] *= 1000
    x[2, 0, 0, 0] = onp.nan
    found = net(F.array(x)).asnumpy()
    assert_close(found[:1], net(F.array(x[:1])))
    assert onp.isnan(found).all(axis=1).tolist() == [row == 2 for row in range(8)]


@both_ways
@pytest.mark.parametrize(
    "options, kind, message",
    [
        ({"calib_mode": "naive"}, ValueError, "needs calib_data"),
        ({"calib_mode": "naive", "calib_data": []}, ValueError, "calib_data is empty"),
        ({"calib_mode": "naive", "calib_data": [IMAGES[:0]]}, ValueError, "calib_data is empty"),
        ({"calib_mode": "entropy", "calib_data": [IMAGES, IMAGES * onp.inf]}, ValueError, "an infinity or a NaN"),
        ({"calib_mode": "naive", "calib_data": [["a"]]}, TypeError, "Give an array"),
        ({"calib_mode": "naive", "calib_data": [IMAGES], "weights_only": True}, ValueError, "nothing to calibrate"),
        ({"calib_mode": "best"}, ValueError, "'none', 'naive', 'entropy'"),
        ({"quantized_dtype": "int4"}, ValueError, "quantized_dtype is 'int4'"),
        ({"num_calib_batches": 0}, ValueError, "positive integer"),
        ({"exclude_layers": "dense"}, TypeError, "list of strings"),
        ({"exclude_layers_match": ["("]}, ValueError, "no regex"),
    ],
)
def test_a_bad_request_changes_nothing(quantize, options, kind, message):
    net = network()
    with refuses(kind, f"^quantize_.*{message}"):
        quantize(net, **options)
    assert not parameters(net, "int8")


def test_other_mistakes_are_named():
    with refuses(ValueError, "Give calib_data or data_shapes"):
        quantization.quantize_net(network())
    with refuses(NotImplementedError, "LayerOutputCollector"):
        as_graph(network(), LayerOutputCollector=object())
    with pytest.warns(UserWarning, match="'typo'.* cannot be excluded"):
        as_graph(network(), exclude_layers=["typo"])
    with refuses(ValueError, r"exclude_layers has \['typo'\]"):
        in_place(network(), exclude_layers=["typo"])
    net = network()
    net[3].weight.data()[0, 0] = onp.nan
    with refuses(ValueError, "holds an infinity or a NaN"):
        in_place(net)


def test_a_cast_leaves_int8_weights():
    net, x = in_place(network()), nd.array(IMAGES)
    expected = net(x)
    net.cast("bfloat16")
    assert len(parameters(net, "int8")) == 3
    assert_close(net(x.astype("bfloat16")).astype("float32"), expected, 0.05)


def test_a_symbol_is_calibrated_on_an_iterator_and_runs_in_a_module(caplog):
    hidden = mx.sym.BatchNorm(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=8, name="first"), name="norm")
    graph = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(hidden, num_hidden=3, name="second"), name="softmax")
    batches = mx.io.NDArrayIter(IMAGES, onp.zeros(8), 4)

    def module(graph):
        made = mx.mod.Module(graph)
        made.bind(batches.provide_data, batches.provide_label, for_training=False)
        return made

    original = module(graph)
    original.init_params(mx.init.Xavier())
    expected = original.predict(batches)
    options = {"calib_data": batches, "excluded_sym_names": ["second"], "logger": logging.getLogger()}
    with caplog.at_level(logging.INFO):
        graph, arguments, states = quantization.quantize_model(graph, *original.get_params(), **options)
    assert "Quantised 1 layers" in caplog.text
    assert {"first_weight_quantize", "second_weight"} <= set(arguments) and "first_weight" not in arguments
    quantized = module(mx.sym.load_json(graph.tojson()))
    quantized.set_params(arguments, states)
    assert_close(quantized.predict(batches), expected, 0.03)


@pytest.mark.parametrize("way", ["eager", "hybridized", "onnx"])
@pytest.mark.parametrize("mode", ["none", "naive"])
@pytest.mark.parametrize("make", [lambda: nn.Dense(2), lambda: nn.Conv2D(2, 3)])
def test_a_nan_passes_through_a_layer_in_its_own_example(make, mode, way, tmp_path):
    layer, data = make(), values(3, 4, 3, 3)
    layer.initialize()
    layer(nd.array(data))
    quantization.quantize_layers(layer, calib_data=nd.array(data), calib_mode=mode)
    layer.hybridize(way == "hybridized", strict=True)
    example = nd.array(data)
    data[1, 0, 1, 1] = onp.nan
    if way == "onnx":
        pytest.importorskip("onnxruntime")
        from tests.support.onnx_runtime import runner

        (found,) = runner(mx.onnx.export(layer, tmp_path / "layer.onnx", example))(data)
    else:
        found = layer(nd.array(data)).asnumpy()
    assert onp.isnan(found).reshape(3, 2).tolist() == [[False] * 2, [True] * 2, [False] * 2]


def test_tiny_float16_weights_keep_their_size():
    layer = nn.Dense(1, in_units=4, use_bias=False, dtype="float16")
    layer.initialize(mx.init.Constant(1.1e-5))
    quantization.quantize_layers(layer, weights_only=True)
    assert layer(nd.full((1, 4), 1000, dtype="float16")).asscalar() == pytest.approx(0.044, rel=0.02)


def test_an_unknown_operator_cannot_be_excluded():
    with refuses(ValueError, r"exclude_operators holds \['Dense'\]"):
        quantization.quantize_layers(network(), exclude_operators=["Dense"])
