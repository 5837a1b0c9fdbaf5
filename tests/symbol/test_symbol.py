import copy
import pickle

import numpy as np
import pytest

import autodiff as mx
from autodiff import sym
from autodiff.engine.operator import Operator
from tests.support import assert_close, compiled, values
from tests.support.model_files import facts
from tests.symbol import programs


@pytest.mark.parametrize("expression", programs.EXPRESSIONS)
def test_automatic_names_are_mxnets(expression):
    assert programs.names(mx, expression) == facts("names")[expression]


def test_a_block_called_on_symbols_has_mxnets_names():
    assert sorted(programs.resnet_names(mx)) == sorted(facts("resnet"))


@pytest.mark.parametrize("space", ["nd", "nd.contrib", "nd.linalg", "nd.random", "np", "np.linalg", "np.random", "npx"])
def test_every_operator_has_a_symbolic_form(space):
    arrays, symbols = mx, sym
    for part in space.split("."):
        arrays, symbols = getattr(arrays, part), symbols if part == "nd" else getattr(symbols, part)
    operators = [name for name, x in vars(arrays).items() if isinstance(x, Operator) and name[0] != "_"]
    assert operators and all(getattr(symbols, name).__wrapped__ is getattr(arrays, name) for name in operators)


def test_numpy_symbols_compute_as_numpy_does():
    x, data = sym.var("x").as_np_ndarray(), values(4, 3)
    halves = sym.np.split(sym.np.where(x > 0, x, 0.5), 2)
    y = sym.npx.relu(halves[0] - halves[1][0]).T.sum() + sym.np.ones(())
    kept = np.where(data > 0, data, 0.5)
    (result,) = y.eval(x=mx.np.array(data))
    assert isinstance(y, sym.np._Symbol) and isinstance(result, mx.np.ndarray)
    assert_close(result, np.maximum(kept[:2] - kept[2], 0).sum() + 1)


def layers():
    first = sym.FullyConnected(sym.var("a"), num_hidden=2, name="fc")
    return first, sym.BatchNorm(first, name="bn")


def test_parts_of_a_graph():
    first, net = layers()
    group = sym.Group([first, net])
    assert net.get_internals()["fc_output"].list_inputs() == ["a", "fc_weight", "fc_bias"]
    assert net.get_children().list_outputs() == ["fc_output", "bn_gamma", "bn_beta", "bn_moving_mean", "bn_moving_var"]
    assert sym.var("a").get_children() is None and group.name is None
    assert [repr(x) for x in (group, group[-1], group[:1])] == ["<Symbol group [fc, bn]>", "<Symbol bn>", "<Symbol fc>"]
    for twin in (copy.deepcopy(net), pickle.loads(pickle.dumps(net)), sym.load_json(net.tojson())):
        assert twin.tojson() == net.tojson()


def test_composition_replaces_arguments_in_a_copy():
    a, b = sym.var("a"), sym.var("b")
    whole = a - b
    assert whole(b=a * 3).eval(a=mx.nd.ones(1))[0].tolist() == [-2]
    assert whole(b * 5).eval(b=mx.nd.ones(1))[0].tolist() == [4]
    assert whole.list_arguments() == ["a", "b"]


def test_attributes_and_their_scopes():
    with mx.AttrScope(ctx_group="first", __note__="outer"), mx.AttrScope(__note__="inner"):
        x = sym.var("x", attr={"mood": "calm"}, lr_mult=2, shape=(0, 3), dtype="float16")
        y = sym.FullyConnected(x, num_hidden=4, name="fc", wd_mult=0, attr={"__note__": "own"})
    assert [x.attr(key) for key in ("mood", "lr_mult", "__note__", "__shape__")] == ["calm", "2", "inner", "(0, 3)"]
    assert y.attr_dict()["fc_weight"]["__wd_mult__"] == "0" and y.attr("num_hidden") == "4"
    assert sym.load_json(y.tojson()).attr_dict() == y.attr_dict()
    assert (y.attr("__note__"), y.attr("ctx_group"), sym.var("z").list_attr()) == ("own", "first", {})


def test_shapes_are_inferred_as_mxnet_does():
    found = programs.vision_network(mx).infer_shape(data=(2, 3, 9, 9))
    assert [list(map(list, part)) for part in found] == facts("shapes")


def test_partial_shapes():
    net = layers()[1]
    assert net.infer_shape_partial(a=(0, 4)) == ([(0, 4), (2, 4), (2,), (2,), (2,)], [(0, 2)], [(2,), (2,)])
    assert net.infer_shape_partial() == ([()] * 5, [()], [(), ()])
    with mx.np_shape():
        assert net.infer_shape_partial(a=(-1, 4))[1] == [(-1, 2)] and net.infer_shape(a=(0, 4))[1] == [(0, 2)]
    with pytest.warns(UserWarning, match="shape of a, fc_weight"):
        assert net.infer_shape() == (None, None, None)
    assert (sym.var("a") + sym.var("b")).infer_shape((2, 3))[0] == [(2, 3), (2, 3)]


def test_a_size_left_open_comes_from_the_graph_and_not_from_a_matching_axis():
    state = sym.FullyConnected(sym.zeros((0, 2)), num_hidden=3, name="h")
    net = sym.Group([sym.sum(sym.var("x"), axis=0) + state, state])
    assert net.infer_shape(x=(5, 4, 3))[1] == [(4, 3), (4, 3)]
    assert sym.zeros((0, 2)).eval()[0].shape == (0, 2)


def test_where_gives_an_open_size_to_its_choices():
    state, mask = sym.zeros((0, 2)), sym.var("mask")
    assert sym.where(mask, state, state + 1).infer_shape(mask=(3, 2))[1] == [(3, 2)]
    assert sym.where(mask, state, sym.var("y")).infer_shape(mask=(3,), y=(3, 2))[1] == [(3, 2)]


def test_a_recurrent_layers_input_width_is_inferred_through_its_packed_weights():
    layer = mx.gluon.rnn.LSTM(2, bidirectional=True, prefix="")
    net = layer(sym.var("x"))
    shapes = dict(zip(net.list_arguments(), net.infer_shape(x=(3, 4, 5))[0], strict=True))
    assert shapes["l0_i2h_weight"] == shapes["r0_i2h_weight"] == (8, 5)


def test_dtypes():
    half, single = np.float16, np.float32
    assert layers()[1].infer_type(a=half) == ([half] * 3 + [single] * 2, [half], [single] * 2)
    assert layers()[1].infer_type_partial() == ([None] * 5, [None], [None] * 2)
    assert sym.Embedding(sym.var("a"), input_dim=2, output_dim=3).infer_type("int32")[:2] == (
        [np.int32, single],
        [single],
    )
    assert (sym.var("a").as_np_ndarray() > 0).infer_type(a=half)[1] == [np.bool_]


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda a: bool(a), "has no value"),
        (lambda a: a + mx.nd.ones(2), "cannot hold values"),
        (lambda a: sym.split(a, 2) + 1, "2 outputs"),
        (lambda a: a[1], "selects none"),
        (lambda a: a["b"], "0 outputs are named 'b'"),
        (lambda a: sym.FullyConnected(a), "FullyConnected.*num_hidden is missing"),
        (lambda a: sym.relu(a, axis=1), "no argument 'axis'"),
        (lambda a: sym.var("b", size=3), "__size__"),
        (lambda a: mx.AttrScope(lr_mult=2), "must be a string"),
        (lambda a: a.infer_shape(b=(1,)), "no variable 'b'"),
        (lambda a: layers()[1].infer_shape(a=(3, 4), fc_weight=(2, 5)), r"'fc'.*weight has shape \(2, 5\)"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(mx.MXNetError, match=message):
        mistake(sym.var("a"))


def test_get_symbol_replays_what_was_recorded():
    x, constant = mx.nd.array(values(2, 3)), mx.nd.array(values(4, 3))
    x.attach_grad()
    with mx.autograd.record():
        y = compiled(lambda z: mx.nd.tanh(z) * 2)(mx.nd.FullyConnected(x, constant, num_hidden=4, no_bias=True))
        y = mx.nd.Dropout(y, 0.5) + x.sum()
    graph = mx.autograd.get_symbol(y)
    expected = 2 * np.tanh(values(2, 3) @ values(4, 3).T) + values(2, 3).sum()
    assert graph.list_arguments() == ["var0", "var1"]
    assert_close(graph.eval(var0=x, var1=constant)[0], expected)
    with pytest.raises(mx.MXNetError, match="no array on the tape"):
        mx.autograd.get_symbol(constant)


def test_the_inputs_include_auxiliary_states():
    inputs = sym.BatchNorm(sym.var("x"), name="bn").get_inputs()
    assert [x.name for x in inputs] == ["x", "bn_gamma", "bn_beta", "bn_moving_mean", "bn_moving_var"]


def test_a_variable_is_given_once_and_composed_only_with_a_symbol():
    net = sym.var("a") * 2
    with pytest.raises(TypeError, match="'a' must be a Symbol, got int"):
        net(a=3)
    with pytest.raises(ValueError, match="both in order and by name"):
        net.infer_shape((2,), a=(3,))
    with pytest.raises(TypeError, match=r"indexed with 1\.5"):
        net[1.5]
    with pytest.raises(NotImplementedError, match="attr_dict"):
        net.list_attr(recursive=True)
