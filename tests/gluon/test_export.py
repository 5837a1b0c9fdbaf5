import json
import math
import pickle
import warnings
from pathlib import Path

import pytest

import autodiff as mx
from autodiff import nd, sym
from autodiff.core.modes import switched
from autodiff.gluon import HybridBlock, SymbolBlock, nn
from tests.support import Apply, assert_close, both_dialects, refuses, values
from tests.support.exportable import BLOCKS, Affine, chain
from tests.support.model_files import recorded, unpack
from tests.symbol import programs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def imported(prefix, names="data", **options):
    block = SymbolBlock.imports(f"{prefix}-symbol.json", names, f"{prefix}-0000.params", **options)
    block.hybridize(strict=True)
    return block


def round_trip(block, folder, *inputs):
    block.initialize(mx.init.Normal(0.5))
    block.hybridize(strict=True)
    block(*inputs)
    assert block.export(folder / "net") == (f"{folder}/net-symbol.json", f"{folder}/net-0000.params")
    block.hybridize(False)
    return imported(folder / "net", "data" if len(inputs) == 1 else [f"data{at}" for at in range(len(inputs))])


def first(result):
    return result[0] if isinstance(result, list | tuple) else result


@pytest.mark.parametrize(
    "generation, name",
    [*[(at, kind) for at in (1, 2) for kind in programs.GLUON_KINDS], (1, "unrolled"), (2, "indexed")],
)
def test_mxnets_exports_give_its_outputs(generation, name, tmp_path):
    x = (nd if generation == 1 else mx.np).array(programs.draw(2, 4, 3))
    output = imported(unpack(generation, tmp_path) / name)(x)
    assert type(output) is type(x)
    assert_close(output, recorded(generation)[name])


@pytest.mark.parametrize("array", [nd.array, mx.np.array], ids=["legacy", "numpy"])
@pytest.mark.parametrize("name", BLOCKS)
def test_an_export_serves_another_batch_size_with_mxnets_operators(name, array, tmp_path):
    (make, shape), _ = BLOCKS[name], mx.npx.set_np() if array is mx.np.array else None
    block = make()
    restored, x = round_trip(block, tmp_path, array(values(*shape))), array(values(3, *shape[1:]))
    restored.hybridize(False)
    assert_close(first(restored(x)), first(block(x)))


def test_exported_names_follow_the_generation(tmp_path):
    for generation, array in ((1, nd.array), (2, mx.np.array)):
        mx.npx.set_np(generation == 2, generation == 2)
        round_trip(programs.gluon_network(mx, "mlp"), tmp_path, array(values(2, 4, 3)))
        assert (
            nd.load(tmp_path / "net-0000.params").keys()
            == nd.load(unpack(generation, tmp_path) / "mlp-0000.params").keys()
        )


def written(x):
    y = x * 2
    y[0, 1:] = x[1, :2]
    y[1][0] = 7
    return y


@pytest.mark.parametrize("function", [lambda x: x * math.sqrt(len(x)), lambda x: x * 2 if len(x) < 9 else x, written])
def test_a_forward_that_needs_sizes_is_exported_for_those_alone(function, tmp_path):
    rows = 2 if function is written else 1  # for one row, `len` of a Symbol happens to be right
    x = nd.array(values(rows, 3))
    with pytest.warns(UserWarning, match=rf"only inputs of shape \({rows}, 3\)"):
        restored = round_trip(Apply(function), tmp_path, x)
    assert_close(restored(x), function(x))
    assert "is_np_shape" not in (tmp_path / "net-symbol.json").read_text()
    assert bytes.fromhex("cafa93f9") not in (tmp_path / "net-0000.params").read_bytes()  # NumPy mode's records
    with refuses(ValueError, rf"'data' has shape \(4, 3\).*only for \({rows}, 3\)"):
        restored(nd.ones((4, 3)))


@pytest.mark.parametrize(
    ("F", "function"),
    [
        (nd, lambda x: x.reshape((x.shape[0] * 3, -1)) + nd.ones((x.shape[0] * 3 // 3, 1)).sum()),
        (nd, lambda x: x.reshape(x.shape[::-1]) / len(x) + nd.arange(len(x))),
        (mx.np, lambda x: x.reshape(len(x), 2, -1).sum() / (len(x) + 1) ** 0.5),
        (mx.np, lambda x: mx.np.concatenate([mx.np.broadcast_to(x[:, :1], (len(x), 2)), mx.np.zeros(x.shape)], 1)),
        (mx.np, lambda x: (len(x) - x) * mx.np.arange(1, len(x) + 1)[:, None]),
    ],
)
def test_a_forward_that_reads_the_batch_size_is_exported_for_any(F, function, tmp_path):
    with switched(np_shape=F is mx.np, np_array=F is mx.np), warnings.catch_warnings(action="error"):
        restored = round_trip(Apply(function), tmp_path, F.array(values(4, 6)))
        for rows in (1, 2, 9):
            x = F.array(values(rows, 6))
            assert_close(restored(x), function(x))


@pytest.mark.parametrize("reads_shape", [False, True])
def test_gradients_stop_where_they_did(reads_shape, tmp_path):
    def function(x, y):
        with mx.autograd.pause():
            frozen = x * x
        return frozen * x * y.detach() * y + (x.shape[0] if reads_shape else 0)

    x, y = nd.array([2]), nd.array([3])
    restored = round_trip(Apply(function), tmp_path, x, y)
    x.attach_grad()
    y.attach_grad()
    with mx.autograd.record():
        restored(x, y).backward()
    assert (x.grad.item(), y.grad.item()) == (36, 24)


def test_export_leaves_no_mark_and_keeps_dropout(tmp_path):
    net = chain(nn.BatchNorm(), nn.Dropout(0.5), Apply(lambda x: x + 0 * nd.random.uniform()))
    restored = round_trip(net, tmp_path, nd.ones((8, 8)))
    net.hybridize(strict=True)
    with mx.autograd.record():
        net(nd.array(values(8, 8)))
    before, state = net[0].running_mean.data().tolist(), mx.core.random_keys.keys.state
    net.export(tmp_path / "again")
    assert (before, state) == (net[0].running_mean.data().tolist(), mx.core.random_keys.keys.state)
    with mx.autograd.train_mode():
        assert 10 < (restored(nd.array(values(8, 8))) == 0).sum().item() < 54


def test_what_cannot_be_exported_says_why(tmp_path):
    block = Apply(lambda x: x * 2 if x.sum() > 0 else x)
    with refuses(ValueError, r"Call hybridize\(\), then"):
        block.export(tmp_path / "net")
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning):
        block(nd.ones(2))
    with pytest.raises(mx.MXNetError, match=r"cannot be exported: its forward reads .*test_export\.py"):
        block.export(tmp_path / "net")
    assert not list(tmp_path.iterdir())


def test_an_imported_checkpoint_needs_no_label_to_predict_and_trains_with_one(tmp_path):
    prefix, x = unpack(1, tmp_path) / "vision", nd.array(programs.draw(2, 3, 9, 9))
    predictor, trainee = imported(prefix), imported(prefix, ["data", "softmax_label"])
    assert_close(pickle.loads(pickle.dumps(predictor))(x), recorded(1)["vision"])
    with mx.autograd.record():
        with pytest.raises(mx.MXNetError, match="softmax_label"):
            predictor(x)
        trainee(x, nd.array([2, 0])).backward()
    assert_close(trainee.collect_params()["conv_weight"].grad(), recorded(1)["vision_grad/conv_weight"], 1e-3)


def test_a_symbol_block_shares_initialises_nests_and_exports(tmp_path):
    net, data, x = (
        chain(nn.Dense(3), nn.Activation("tanh"), Affine(with_input=True)),
        sym.var("data"),
        nd.array(values(2, 4)),
    )
    net.initialize()
    expected = net(x)
    cut = SymbolBlock(net[:2](data), data, net.collect_params())
    assert list(cut.collect_params().values()) == [net[0].weight, net[0].bias]
    assert_close(cut(x), expected[1])
    fresh = chain(SymbolBlock(sym.BatchNorm(sym.FullyConnected(data, num_hidden=2)), data), nn.Dense(1))
    restored = round_trip(fresh, tmp_path, x)
    assert [x.data().tolist() for x in fresh[0].collect_params(".*(gamma|var)").values()] == [[1, 1], [1, 1]]
    restored.export(tmp_path / "again")
    assert_close(imported(tmp_path / "again")(x), fresh(x))


def test_hybrid_forward_gets_the_namespace_of_its_input():
    class Which(HybridBlock):
        def hybrid_forward(self, F, x):
            return x + (F is sym and isinstance(x, sym.Symbol))

    block = Which()
    block.hybridize(strict=True)
    assert block(nd.zeros(1)).item() == 0 and block(sym.var("x")).eval(x=nd.zeros(1))[0].item() == 1


def test_parameters_that_do_not_fit_name_their_file(tmp_path):
    prefix = unpack(1, tmp_path) / "vision"
    stored = nd.load(f"{prefix}-0000.params")
    nd.save(f"{prefix}-0000.params", stored | {"arg:conv_bias": nd.ones(5)})
    with refuses(ValueError, r"vision-0000\.params: node 'conv'.*bias has shape \(5,\)"):
        imported(prefix)(nd.ones((2, 3, 9, 9)))
    del stored["arg:conv_bias"]
    nd.save(f"{prefix}-0000.params", stored)
    with refuses(ValueError, r"vision-0000\.params: there are no values for 'conv_bias'"):
        imported(prefix)
    with refuses(ValueError, r"vision-symbol\.json: it has no input named \['x'\]"):
        imported(prefix, "x")


def test_a_state_of_open_size_is_added_elementwise_so_that_mxnet_infers_it(tmp_path):
    def step(F, x):
        state = F.zeros((x.shape[0] if F is nd else 0, 2))
        return F.broadcast_add(F.relu(x) + F.cos(F.where(x, state, state)), F.mean(x, axis=0, keepdims=True))

    block = nn.HybridLambda(step)
    block.hybridize(strict=True)
    block(nd.ones((1, 2)))
    graph, _ = block.export(tmp_path / "step")
    operators = [node["op"] for node in json.loads(Path(graph).read_text())["nodes"]]
    assert [name for name in operators if name.endswith("_add")] == ["elemwise_add", "broadcast_add"]
    assert imported(tmp_path / "step")(nd.ones((3, 2))).tolist() == [[3, 3]] * 3


def test_a_function_is_exported_as_its_forward(tmp_path):
    class PerColumn(mx.autograd.Function):
        def forward(self, x):
            self.save_for_backward(x)
            return x.sign() / x.shape[1], -x

        def backward(self, *grads):
            return grads[0]

    block, x = Apply(lambda x: sum(PerColumn()(x))), nd.array([[3, -2]])
    block.hybridize(strict=True)
    block(x)
    with pytest.warns(UserWarning, match="only the forward"):
        block.export(tmp_path / "net")
    assert_close(imported(tmp_path / "net")(x), [[-2.5, 1.5]])


class ClippedSign(mx.autograd.Function):
    """`scale * sign(x) * y`, with a straight gradient where `x` is small, and none for `y`."""

    def forward(self, x, scale, y):
        self.save_for_backward(abs(x) < 5, scale * y)
        return scale * ((x > 0) * 2.0 - 1) * y

    def backward(self, grad):
        is_small, slope = self.saved_tensors
        return grad * is_small * slope, None, None


class ReadsValues(ClippedSign):
    def backward(self, grad):
        return grad * grad.sum().item(), None, None


class Draws(ClippedSign):
    def backward(self, grad):
        return mx.nd.Dropout(grad.as_nd_ndarray(), mode="always"), None, None


class ReadsShape(ClippedSign):
    def forward(self, x, scale, y):
        return super().forward(x, scale, y).reshape((x.shape[0],))


def with_function(kind, F, hybridized, folder):
    block = Apply(lambda x, y, z: kind()(2 * x, 3, y) * z + x)
    block.hybridize(strict=True)
    inputs = [F.array(x) for x in ([3, -2], [1, 2], [5, 7])]
    block(*inputs)
    with pytest.warns(UserWarning, match=f"only the forward of {kind.__name__}"):
        block.export(folder / "net")
    nodes = json.loads((folder / "net-symbol.json").read_text("utf-8"))["nodes"]
    assert [node["op"] for node in nodes if kind.__name__ in str(node)] == ["_copy"]
    loaded = imported(folder / "net", ["data0", "data1", "data2"])
    loaded.hybridize(hybridized, strict=True)
    assert loaded(*inputs).tolist() == [18, -44]
    return loaded, inputs


@both_dialects
@pytest.mark.parametrize("hybridized", [False, True])
def test_an_exported_function_keeps_a_backward_of_operators(F, hybridized, tmp_path):
    loaded, inputs = with_function(ClippedSign, F, hybridized, tmp_path)
    for block in (loaded, pickle.loads(pickle.dumps(loaded))):
        for x in inputs:
            x.attach_grad()
        with mx.autograd.record():
            out = block(*inputs)
        out.backward()
        assert [x.grad.tolist() for x in inputs] == [[1, 85], [0, 0], [3, -6]]


@both_dialects
@pytest.mark.parametrize("kind", [ReadsValues, Draws, ReadsShape])
@pytest.mark.parametrize("hybridized", [False, True])
def test_any_other_exported_function_refuses_a_gradient(F, kind, hybridized, tmp_path):
    loaded, (x, y, z) = with_function(kind, F, hybridized, tmp_path)
    z.attach_grad()
    with mx.autograd.record():
        out = loaded(x, y, z)
    out.backward()
    assert z.grad.tolist() == [3, -6]
    x.attach_grad()
    with refuses(RuntimeError, f"only the forward of {kind.__name__}"):
        with mx.autograd.record():
            out = loaded(x, y, z)
        out.backward()


def test_a_saved_result_has_the_functions_own_derivative_in_a_graph():
    class Growing(mx.autograd.Function):
        def forward(self, x):
            self.save_for_backward(y := x.round())
            return y

        def backward(self, grad):
            return grad * self.saved_tensors[0]

    with pytest.warns(UserWarning, match="MXNet reads only the forward"):
        text = Growing()(sym.var("data")).tojson()
    block, x = SymbolBlock(sym.load_json(text), sym.var("data")), nd.array([2.25])
    x.attach_grad()
    with mx.autograd.record():
        (slope,) = mx.autograd.grad(block(x), x, create_graph=True)
    slope.backward()
    assert (slope.item(), x.grad.item()) == (2, 2)


@pytest.mark.parametrize(
    "damage",
    [
        *[{"__function_inputs__": text} for text in ("{", "3", '[["data", 5]]', "[[[], 0]]")],
        *[{"__function_backward__": text} for text in ("{", sym.var("stranger").tojson())],
    ],
)
def test_a_damaged_note_of_a_function_is_refused(damage):
    notes = {"__function__": "Sign", "__function_inputs__": '[["data", 0]]', **damage}
    nodes = [
        {"op": "null", "name": "data", "inputs": []},
        {"op": "_copy", "name": "function", "attrs": notes, "inputs": [[0, 0, 0]]},
    ]
    with refuses(ValueError, "__function_inputs__ are damaged"):
        sym.load_json(json.dumps({"nodes": nodes, "arg_nodes": [0], "heads": [[1, 0, 0]]}))
