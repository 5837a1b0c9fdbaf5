import copy
import importlib
import pickle
import warnings

import numpy as np
import pytest

import autodiff as mx
from autodiff import autograd, gluon, nd
from autodiff.gluon import nn, rnn
from tests.gluon.support import compiled, ready, sequence
from tests.support import assert_close, refuses, values


class Scoped(nn.HybridBlock):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.hidden, self.norm = nn.Dense(3), nn.BatchNorm()
            self.offset = self.params.get_constant("offset", [1, 2, 3])

    def hybrid_forward(self, F, x, offset):
        return F.broadcast_add(self.norm(self.hidden(x)), offset)


class Bare(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.gain = gluon.Parameter(shape=(-1,), init="ones", allow_deferred_init=True)

    def infer_shape(self, x):
        self.gain.shape = x.shape[1:]

    def forward(self, x):
        return x * self.gain.data()


def test_keys_follow_the_flag_and_lookups_take_either():
    net = Scoped(prefix="net_")
    assert list(net.collect_params())[:3] == ["net_offset", "net_dense0_weight", "net_dense0_bias"]
    assert net.collect_params()["hidden.weight"] is net.hidden.weight
    mx.npx.set_np()
    assert list(net.collect_params())[:3] == ["offset", "hidden.weight", "hidden.bias"]
    assert net.collect_params()["net_dense0_weight"] is net.hidden.weight


@pytest.mark.parametrize("pattern", [".*dense.*", r"hidden\..*"])
def test_select_matches_either_name(pattern):
    net = Scoped()
    assert list(net.collect_params(pattern).values()) == [net.hidden.weight, net.hidden.bias]


def test_bare_parameters_are_collected_under_steady_keys_and_get_their_shape():
    net = compiled(ready(sequence(Bare(), Bare())))
    assert_close(net(nd.ones((2, 3))), np.ones((2, 3)))
    assert list(net.collect_params()) == ["0.gain", "1.gain"]
    net.cast("float64")
    assert list(net.collect_params()) == ["0.gain", "1.gain"]


def test_infer_shape_computes_nothing_and_moves_no_statistic():
    net = ready(Scoped())
    with autograd.train_mode():
        net.infer_shape(nd.ones((2, 5)))
    assert net.hidden.weight.data().shape == (3, 5)
    assert net.norm.running_var.data().tolist() == [1, 1, 1]


def test_params_argument_shares_a_whole_tree():
    first = Scoped()
    second = Scoped(params=first.collect_params())
    assert list(second.collect_params().values()) == list(first.collect_params().values())


@pytest.mark.parametrize("numpy_keys", [False, True])
def test_shared_parameters_sum_their_gradients(numpy_keys):
    mx.npx.set_np(numpy_keys, numpy_keys)
    net = compiled(ready(sequence(nn.Dense(1, use_bias=False), nn.Dense(1, use_bias=False)), init=mx.init.Constant(3)))
    x = nd.ones((1, 1))
    net(x)
    assert net[1].share_parameters(net[0].collect_params()) is net[1]
    with autograd.record():
        y = net(x)
    y.backward()
    assert net[1].weight.grad().item() == 6
    assert list(net.collect_params()) == (["0.weight", "1.weight"] if numpy_keys else ["dense0_weight"])


def test_sharing_what_does_not_fit_is_reported():
    layer = nn.Dense(2)
    with refuses(ValueError, "shape"):
        layer.share_parameters(nn.Dense(3).params)
    with pytest.warns(UserWarning, match="no place for .*other"):
        layer.share_parameters({"other": gluon.Parameter()})


def test_cast_recompiles_and_keeps_batch_norm_out_of_float16():
    net = compiled(ready(Scoped()))
    before = net(nd.array(values(2, 4)))
    net.cast("float64")
    after = net(nd.array(values(2, 4), dtype="float64"))
    assert after.dtype == net.hidden.weight.grad().dtype == np.float64
    assert_close(before, after)
    net.cast("float16")
    assert (net.hidden.weight.dtype, net.norm.gamma.dtype) == (np.float16, np.float32)


def test_apply_visits_children_first_and_setattr_reaches_every_parameter():
    net, seen = sequence(nn.Dense(1, "relu")), []
    assert net.apply(lambda block: seen.append(block.name)) is net
    assert seen == ["dense0_relu", "dense0", "hybridsequential0"]
    net.setattr("lr_mult", 0.5)
    assert net[0].weight.lr_mult == net[0].bias.lr_mult == 0.5


def test_hooks_fire_on_every_call_until_detached():
    net, calls, x = compiled(sequence(nn.Activation("relu"))), [], nd.array([-1, 2])
    before = net.register_forward_pre_hook(lambda block, inputs: calls.append(inputs[0].tolist()))
    with net.register_forward_hook(lambda block, inputs, output: calls.append(output.tolist())):
        net(x), net(x)
    before.detach()
    net(x)
    assert calls == [[-1, 2], [0, 2]] * 2


def test_hook_of_a_child_fires_after_compilation():
    net, calls = sequence(nn.Activation("relu")), []
    net.hybridize()
    net(nd.ones(1))
    net[0].register_forward_hook(lambda *arguments: calls.append(arguments[0]))
    with pytest.warns(mx.HybridizeWarning, match="hook"):
        net(nd.ones(1))
    assert calls == [net[0]]


def test_summary_counts_shared_and_frozen_parameters_and_leaves_the_block_compiled(capsys):
    first = nn.Dense(4)
    net = compiled(ready(sequence(first, nn.BatchNorm(), nn.Dense(4, params=first.params))))
    net(nd.ones((2, 4)))
    trace = net._trace_cache.latest
    net.summary(nd.ones((2, 4)))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[3:7] == ["Input (2, 4) 0", "Dense-1 (2, 4) 20", "BatchNorm-2 (2, 4) 16", "Dense-3 (2, 4) 20"]
    assert [int(line.split()[-1]) for line in lines[8:13]] == [56, 48, 8, 20, 36]
    net(nd.ones((2, 4)))
    assert net._trace_cache.latest is trace


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_copy_of_a_hybridized_block_is_independent_and_trains(duplicate, space):
    net, x = compiled(ready(sequence(Scoped(), nn.Dense(1, use_bias=False)))), space.array(values(2, 4))
    expected = net(x)
    twin = duplicate(net)
    assert_close(twin(x), expected)
    assert twin._active and type(twin[0].hidden.weight.data()) is type(x)
    with autograd.record():
        y = twin(x)
    y.backward()
    assert_close(twin[1].weight.grad(), [[2, 4, 6]], 1e-4)
    assert not net[1].weight.grad().asnumpy().any()
    twin._children.popitem()
    assert twin(x).shape == (2, 3)
    assert_close(net(x), expected)


def test_copy_of_a_deferred_block_initialises_by_itself():
    layer = ready(rnn.GRU(2))
    assert copy.deepcopy(layer)(nd.ones((1, 1, 3))).shape == (1, 1, 2)
    assert layer.l0_i2h_weight.shape == (6, 0)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda net: net._children.update({"1": nn.HybridLambda("negative")}), -2),
        (lambda net: net._children.pop("1"), 2),
        (lambda net: net._children.move_to_end("0"), 4),
        (lambda net: setattr(net, "_children", {"only": net[1]}), 2),
        (lambda net: (net._children.pop("0"), net.add(nn.HybridLambda("negative"))), -2),
    ],
)
def test_writing_to_the_table_of_children_is_seen_by_compiled_ancestors(change, expected):
    inner = sequence(nn.HybridLambda(lambda x: x * 2), nn.HybridLambda(lambda x: x + 1))
    net = compiled(sequence(inner))
    assert net(nd.ones(1)).item() == 3
    change(inner)
    assert net(nd.ones(1)).item() == expected


def test_replaced_attribute_stops_being_a_child_or_parameter():
    net = Scoped()
    net.norm = net.hidden.bias = None
    del net.offset
    assert list(net.collect_params().values()) == [net.hidden.weight]


@pytest.mark.parametrize("container", [lambda layer: [layer], lambda layer: {"key": (1, layer)}])
def test_blocks_hidden_in_a_plain_container_are_reported(container):
    net, layer = Scoped(), nn.Dense(1)
    net.layers = container(layer)
    with pytest.warns(UserWarning, match=r"Scoped\.layers .*register_child") as caught:
        net.collect_params()
    assert caught[0].filename == __file__
    net.register_child(layer)
    with warnings.catch_warnings(action="error"):
        assert layer.weight in net.collect_params().values()


def test_a_parameter_hidden_in_a_plain_container_is_reported():
    net = Scoped()
    net.scales = [mx.gluon.Parameter(shape=(1,))]
    with pytest.warns(UserWarning, match=r"Scoped\.scales is a plain list"):
        net.collect_params()


def test_assigning_a_child_before_init_says_so():
    class Hasty(nn.Block):
        def __init__(self):
            self.layer = nn.Dense(1)

    with refuses(ValueError, r"super\(\).__init__"):
        Hasty()


def test_optimize_for_compiles_and_refuses_other_backends():
    net = ready(nn.Dense(1))
    net.optimize_for(nd.ones((1, 2)), backend="MKLDNN", static_alloc=True, strict=True)
    assert net._trace_cache.latest is not None
    with refuses(NotImplementedError, "TensorRT"):
        net.hybridize(backend="TensorRT")


def test_flatten_and_regroup_use_the_formats_of_mxnet():
    x, pair = nd.ones(1), mx.sym.Group([mx.sym.var("a"), mx.sym.var("b")])
    leaves, fmt = gluon.block._flatten([x, [x, None], (x,), pair], "input")
    assert (list(map(id, leaves)), fmt) == (list(map(id, [x, x, None, x, pair])), [0, [0, -1], [0], 2])
    assert gluon.block._regroup([1, 2, None, 3, 4, 5], fmt) == [1, [2, None], [3], [4, 5]]
    with refuses(ValueError, "too few"):
        gluon.block._regroup([1], fmt)
    with refuses(ValueError, "input holds a int"):
        gluon.block._flatten([1], "input")


def test_formats_of_a_call_give_an_imported_block_the_same_nesting(tmp_path):
    cell, arguments = compiled(ready(rnn.LSTMCell(2))), (nd.ones((1, 3)), [nd.ones((1, 2))] * 2)
    expected = cell(*arguments)
    assert cell._in_format == cell._out_format == [0, [0, 0]]
    graph, values = cell.export(tmp_path / "cell")
    imported = gluon.SymbolBlock.imports(graph, ["data0", "data1", "data2"], values)
    imported._in_format, imported._out_format = cell._in_format, cell._out_format
    _, (_, memory) = imported(*arguments)
    assert_close(memory, expected[1][1])


def test_an_imported_block_puts_back_the_nones_among_its_results(tmp_path):
    class Gappy(nn.HybridBlock):
        def hybrid_forward(self, F, x):
            return None, [x * 2], None

    block = compiled(Gappy())
    block(nd.ones(1))
    imported = gluon.SymbolBlock.imports(block.export(tmp_path / "gappy")[0], "data")
    imported._out_format = block._out_format
    before, (doubled,), after = imported(nd.ones(1))
    assert (before, doubled.asscalar(), after) == (None, 2, None)


def test_repr_shows_the_tree():
    net = sequence(sequence(nn.Conv2D(4, 3, 2, 1, groups=2, in_channels=6, use_bias=False)), rnn.LSTM(3, 2))
    assert repr(net).splitlines() == [
        "HybridSequential(",
        "  (0): HybridSequential(",
        "    (0): Conv2D(6 -> 4, kernel_size=(3, 3), stride=(2, 2), padding=(1, 1), groups=2, bias=False)",
        "  )",
        "  (1): LSTM(None -> 3, TNC, num_layers=2)",
        ")",
    ]


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("block", "HybridBlock"),
        ("block", "SymbolBlock"),
        ("parameter", "ParameterDict"),
        ("parameter", "tensor_types"),
        ("nn.basic_layers", "BatchNorm"),
        ("nn.conv_layers", "GlobalAvgPool2D"),
        ("nn.activations", "Activation"),
        ("rnn.rnn_cell", "LSTMCell"),
        ("contrib.nn", "HybridConcurrent"),
        ("contrib.rnn", "VariationalDropoutCell"),
    ],
)
def test_import_paths_of_mxnet(path, name):
    found = getattr(importlib.import_module(f"autodiff.gluon.{path}"), name)
    assert found is next(getattr(module, name) for module in (gluon, nn, rnn) if hasattr(module, name))


@pytest.mark.parametrize("name", ["_cache", "_describe", "_dispatch", "_register", "_run", "_source"])
def test_a_subclass_may_use_private_names_that_mxnet_leaves_free(name, tmp_path):
    class Own(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            setattr(self, name, (3,))
            self.dense = nn.Dense(1, weight_initializer="ones")

        def forward(self, x):
            return self.dense(x) * getattr(self, name)[0]

    net = Own()
    net.initialize()
    net.hybridize(strict=True)
    assert_close(net(nd.ones((1, 2))), [[6]])
    net.save_parameters(tmp_path / "own")
    net.load_parameters(tmp_path / "own")
    assert "Dense" in repr(net)
    assert getattr(net, name) == (3,)


@pytest.mark.parametrize("value", [3, nd.ones((2, 2)), [nn.Dense(1)]])
def test_a_parameter_or_child_is_not_replaced_by_a_plain_value(value):
    net = Scoped()
    before = dict(net.collect_params())
    with pytest.raises(TypeError, match=r"Dense\.weight is a Parameter.*set_data"):
        net.hidden.weight = value
    with pytest.raises(TypeError, match=r"Scoped\.hidden is a Dense"):
        net.hidden = value
    assert dict(net.collect_params()) == before
