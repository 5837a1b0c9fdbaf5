"""Which inputs are cast, and that eager code, compiled code and Symbols cast alike."""

import concurrent.futures
import functools
import json

import numpy as onp
import pytest

import autodiff as mx
from autodiff import amp, autograd, gluon, nd, np
from autodiff.core.modes import Modes
from tests.support import assert_close, compiled, eager_and_compiled, refuses, values


def rounded(array, dtype="float16"):
    return onp.asarray(array).astype(dtype).astype("float64")


@pytest.fixture
def restored(monkeypatch):
    monkeypatch.setattr(Modes, "autocast", None)


@pytest.mark.parametrize("dtype", [np.float16, np.bfloat16])
@pytest.mark.parametrize("form", [lambda function: function, compiled, functools.partial(mx.jit, strict=True)])
def test_a_product_is_rounded_to_16_bits_and_what_follows_is_float32(form, dtype):
    x, w = (onp.random.default_rng(seed).normal(size=(3, 4)).astype("float32") for seed in (0, 1))
    weight = nd.array(w)
    weight.attach_grad()

    def layer(x, weight):
        product = nd.FullyConnected(x, weight, no_bias=True, num_hidden=3)
        return product, nd.exp(product)

    with amp.autocast(dtype), autograd.record():
        product, grown = form(layer)(nd.array(x), weight)
    grown.backward()
    expected = rounded(rounded(x, dtype) @ rounded(w, dtype).T, dtype)
    assert (product.dtype, grown.dtype, weight.grad.dtype) == (dtype, onp.float32, onp.float32)
    assert_close(grown, onp.exp(expected))
    assert_close(weight.grad, rounded(rounded(onp.exp(expected), dtype).T @ rounded(x, dtype), dtype))


@pytest.mark.parametrize(
    ("function", "given", "expected"),
    [
        (lambda x: x @ x, "float32", "float16"),
        (lambda x: x @ x, "float64", "float64"),
        (lambda x: x @ x, "int32", "int32"),
        (lambda x: np.einsum("ij,jk", x, x), "float32", "float16"),
        (lambda x: x.sum(), "float16", "float32"),
        (lambda x: np.exp(x[0, 0]), "float16", "float32"),
        (lambda x: x**2, "float16", "float32"),
        (lambda x: x * x + 1, "float16", "float16"),
        (mx.npx.softmax, "float16", "float32"),
        (lambda x: mx.npx.activation(x, "softrelu"), "float16", "float32"),
        (lambda x: mx.npx.activation(x, "relu"), "float16", "float16"),
    ],
)
@eager_and_compiled
def test_an_operator_has_the_precision_that_it_declares(function, given, expected, form):
    x = np.ones((2, 2), given)
    shape = function(x).shape  # which also lets the eager path remember a call without casts
    with amp.autocast():
        found = form(function)(x)
    assert (found.dtype, found.shape) == (expected, shape)
    assert function(x).dtype == given


def test_one_block_has_a_trace_for_each_policy():
    block, x = compiled(lambda x: x @ x), np.ones((2, 2))
    dtypes = []
    for policy in [{}, {"enabled": False}, {"fp32_ops": ["_npi_matmul"]}, {}]:
        with amp.autocast(**policy):
            dtypes.append(block(x).dtype.name)
    assert dtypes == ["float16", "float32", "float32", "float16"]
    assert len(block._trace_cache.traces) == 3


@eager_and_compiled
def test_a_forward_may_switch_it_on_and_off(form):
    def forward(x):
        with amp.autocast():
            low = x @ x
            with amp.autocast(enabled=False):
                return low, x @ x

    assert [x.dtype.name for x in form(forward)(np.ones((2, 2)))] == ["float16", "float32"]


@eager_and_compiled
def test_lists_replace_the_usual_ones(form):
    def forward(x):
        return nd.relu(x), nd.FullyConnected(x, x, no_bias=True, num_hidden=2), nd.Activation(nd.relu(x), "tanh")

    with amp.autocast(target_precision_ops=["relu"], conditional_fp32_ops=[("Activation", "act_type", ["tanh"])]):
        assert [x.dtype for x in form(forward)(nd.ones((2, 2)))] == [onp.float16, onp.float32, onp.float32]


def test_a_usual_list_may_be_changed(monkeypatch):
    monkeypatch.setattr(amp.lists.symbol_fp16, "FP32_FUNCS", [*amp.list_fp32_ops("float16"), "tanh"])
    with amp.autocast():
        assert nd.tanh(nd.ones(1, dtype="float16")).dtype == onp.float32


def test_lengths_are_not_rounded():
    steps = 2051  # which float16 lacks
    net = gluon.rnn.RNN(1, use_sequence_length=True, input_size=1)
    net.initialize(mx.init.Constant(0.5))
    with amp.autocast():
        out, _ = net(nd.ones((steps + 2, 1, 1)), net.begin_state(1), nd.array([steps]))
    assert (out.asnumpy() != 0).sum() == steps


def test_init_holds_in_every_thread_and_libraries_can_tell(restored):
    from autodiff.contrib.amp import amp as inner

    assert not inner._amp_initialized
    mx.contrib.amp.init()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: np.ones((1, 1)) @ np.ones((1, 1))).result().dtype == onp.float16
    assert inner._amp_initialized


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"target_dtype": "float64"}, ValueError, "float64 is no target dtype"),
        ({"fp32_ops": ["sofmax"]}, ValueError, "no operator 'sofmax'"),
        ({"fp32_ops": "softmax"}, TypeError, "expected a list"),
        ({"fp32_ops": ["dot"], "target_precision_ops": ["dot"]}, ValueError, "dot is listed for both"),
        ({"conditional_fp32_ops": [("Activation", "kind", ["relu"])]}, ValueError, "no setting 'kind'"),
        ({"conditional_fp32_ops": ["Activation"]}, TypeError, "is a list such as"),
    ],
)
def test_a_policy_that_makes_no_sense_is_refused(options, kind, message, restored):
    with refuses(kind, message):
        amp.init(**options)


@pytest.fixture
def net():
    net = gluon.nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(gluon.nn.Conv1D(3, 2), gluon.nn.BatchNorm(), gluon.nn.Dense(4), gluon.nn.LayerNorm(), gluon.nn.Dense(2))
    net.initialize(mx.init.Normal(0.5))
    net.hybridize(strict=True)
    return net


def casts(graph):
    nodes = json.loads(graph.tojson(remove_amp_cast=False))["nodes"]
    return [node["attrs"]["dtype"] for node in nodes if node["op"] == "amp_cast"]


def test_an_export_keeps_the_casts_only_if_asked(net, tmp_path):
    x = nd.array(values(2, 2, 5))
    full = net(x)
    with amp.autocast():
        mixed = net(x)
        kept, dropped = (net.export(tmp_path / str(remove), remove_amp_cast=remove) for remove in (False, True))
    assert 0 < abs(mixed - full).max() < 0.02
    assert_close(gluon.SymbolBlock.imports(kept[0], "data", kept[1])(x), mixed, 1e-6)
    assert_close(gluon.SymbolBlock.imports(dropped[0], "data", dropped[1])(x), full)


@pytest.mark.parametrize("narrow", [False, True])
def test_a_converted_block_casts_by_itself(net, narrow):
    net(nd.ones((1, 2, 5)))
    converted, x = amp.convert_hybrid_block(net, cast_optional_params=narrow), nd.array(values(3, 2, 5))
    converted.hybridize(strict=True)
    with amp.autocast():
        expected = net(x).astype("float32")
    assert_close(converted(x), expected)
    stored = {name for name, x in converted.collect_params().items() if x.dtype == onp.float16}
    assert stored == {name for name in net.collect_params() if narrow and name.endswith(("weight", "bias"))}
    assert all(x.dtype == onp.float32 for x in net.collect_params().values())


def test_a_converted_symbol_binds_with_float32_weights_and_keeps_its_names():
    hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, name="first")
    graph = mx.sym.FullyConnected(mx.sym.softmax(hidden) + hidden, num_hidden=2, name="last")
    converted = amp.convert_symbol(graph)
    assert converted.list_arguments() == graph.list_arguments()
    assert casts(converted) == ["float16"] * 3 + ["float32"] * 2 + ["float16"] * 3 + ["float32"]
    executor = converted.simple_bind(mx.cpu(), data=(5, 3))
    assert {x.dtype for x in executor.arg_arrays + executor.forward()} == {onp.float32}
    assert casts(amp.convert_symbol(graph, excluded_sym_names=["first"])) == ["float16"] * 3 + ["float32"]
    narrow = amp.convert_symbol(graph, data_names=["data"], cast_optional_params=True)
    assert narrow.infer_type(data="float32")[0] == [onp.float32] + [onp.float16] * 4
    with refuses(ValueError, "no node is so named"):
        amp.convert_symbol(graph, excluded_sym_names=["second"])


def test_positions_are_counted_in_float32():
    with amp.autocast("bfloat16"):
        steps = nd.contrib.arange_like(nd.ones((1, 512), dtype="bfloat16"), axis=1)
    assert steps.asnumpy().tolist() == list(range(512))
