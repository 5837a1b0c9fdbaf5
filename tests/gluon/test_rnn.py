import numpy as np
import pytest

import autodiff as mx
from autodiff import autograd, nd
from autodiff.gluon import nn, rnn
from tests.gluon.support import compiled, ready
from tests.support import assert_close, values


class Counting(rnn.HybridRecurrentCell):
    """Adds each input to its state, which starts at `start`."""

    def __init__(self, width, start=0):
        super().__init__()
        self.width, self.start = width, start

    def state_info(self, batch_size=0):
        return [{"shape": (batch_size, self.width), "__layout__": "NC"}]

    def begin_state(self, **kwargs):
        return [state + self.start for state in super().begin_state(**kwargs)]

    def hybrid_forward(self, F, inputs, states):
        return inputs + states[0], [inputs + states[0]]


class Unrolling(nn.HybridBlock):
    def __init__(self, cell, length):
        super().__init__()
        self.cell, self.length = cell, length

    def hybrid_forward(self, F, x):
        return self.cell.unroll(self.length, x, merge_outputs=True)[0]


@pytest.mark.parametrize("make", [lambda: rnn.LSTM(3, 2), lambda: rnn.ZoneoutCell(rnn.LSTMCell(3))])
def test_begin_state_follows_the_flag_and_its_options(make):
    block = make()
    for state in block.begin_state(batch_size=4, func=nd.ones, ctx=mx.cpu(1), dtype="float64"):
        assert (state.shape[-2:], state.context, state.dtype, state.min().item()) == ((4, 3), mx.cpu(1), np.float64, 1)
    mx.npx.set_np()
    assert [type(state) for state in block.begin_state(4)] == [mx.np.ndarray] * 2


def test_symbolic_begin_states_can_be_variables():
    states = rnn.LSTMCell(3, prefix="cell_").begin_state(2, func=mx.sym.var)
    assert [state.name for state in states] == ["cell_begin_state_0", "cell_begin_state_1"]


def test_unroll_from_symbolic_zeros_of_unknown_batch_size():
    cell, x = ready(rnn.ZoneoutCell(rnn.LSTMCell(2), 0.1, 0.1)), nd.array(values(3, 2, 4))
    expected = cell.unroll(2, x, merge_outputs=True)[0]
    data, zeros = mx.sym.var("data"), cell.begin_state(batch_size=0, func=mx.sym.zeros)
    graph = cell.unroll(2, data, zeros, merge_outputs=True)[0]
    assert_close(mx.gluon.SymbolBlock(graph, data, cell.collect_params())(x), expected)


def test_layer_with_sequence_lengths_agrees_with_its_cells():
    layer = ready(rnn.GRU(2, bidirectional=True, input_size=3, use_sequence_length=True), init=mx.init.Normal(1))
    cell = rnn.BidirectionalCell(rnn.GRUCell(2), rnn.GRUCell(2))
    cell.share_parameters({name.replace("0_", "_cell.", 1): p for name, p in layer._reg_params.items()})
    x, lengths = nd.array(values(4, 2, 3)), nd.array([2, 4])
    outputs, (state,) = compiled(layer)(x, layer.begin_state(2), sequence_length=lengths)
    expected, states = cell.unroll(4, x, layout="TNC", valid_length=lengths)
    assert_close(outputs, expected)
    assert_close(state, nd.stack(*states))


def test_layer_takes_one_state_without_a_list_and_follows_cast():
    layer, x = ready(rnn.RNN(2)), nd.array(values(3, 1, 2), dtype="float64")
    layer.cast("float64")
    (state,) = layer.begin_state(1)
    assert state.dtype == np.float64
    assert_close(layer(x, state)[0], layer(x))


def test_unroll_starts_from_a_subclass_s_own_begin_state():
    stack = rnn.SequentialRNNCell()
    stack.add(Counting(1, start=10))
    assert compiled(Unrolling(stack, 3))(nd.ones((1, 3, 1))).reshape(-1).tolist() == [11, 12, 13]


def test_channels_last_cell_agrees_with_channels_first():
    first, last = (
        ready(rnn.Conv1DGRUCell((2, 4), 3, 2, 3)),
        ready(rnn.Conv1DGRUCell((4, 2), 3, 2, 3, conv_layout="NWC")),
    )
    for name in ("i2h_weight", "h2h_weight"):
        last.params[name].set_data(first.params[name].data().swapaxes(1, 2))
    x = nd.array(values(1, 2, 2, 4))
    assert_close(Unrolling(last, 2)(x.swapaxes(2, 3)).swapaxes(2, 3), Unrolling(first, 2)(x))


def test_zoneout_keeps_previous_values_in_training_only():
    x, net = nd.ones((1, 3, 50)), compiled(Unrolling(rnn.ZoneoutCell(Counting(50), 0.5, 0), 3))
    assert_close(net(x), nd.cumsum(x, axis=1))
    with autograd.train_mode():
        y = net(x).asnumpy()[0]
        _, (state,) = rnn.ZoneoutCell(Counting(50), 0, 0.5).unroll(3, x)
    for step, previous in enumerate([np.zeros(50), y[0], y[1]]):
        kept = y[step] == previous
        assert 10 < kept.sum() < 40 and (y[step][~kept] == step + 1).all()
    assert set(state.asnumpy().ravel()) == {0, 1, 2, 3}


@pytest.mark.parametrize("drop_states", [0, 1e-9])
def test_variational_masks_last_for_one_sequence(drop_states):
    net = compiled(Unrolling(rnn.VariationalDropoutCell(Counting(50), 0.5, drop_states, 0.5), 2))
    with autograd.train_mode():
        first, second = (net(nd.ones((1, 2, 50))).asnumpy()[0] for _ in range(2))
    assert set(first[0]) == {0, 4}
    assert_close(first[1], 2 * first[0])
    assert (first != second).any()


def test_stepped_masks_last_until_reset_though_the_cell_is_hybridized():
    cell, x, state = compiled(rnn.VariationalDropoutCell(Counting(50), 0, 0.5)), nd.zeros((1, 50)), [nd.ones((1, 50))]
    with autograd.train_mode():
        first, again = (cell(x, state)[0].asnumpy() for _ in range(2))
        cell.reset()
        fresh = cell(x, state)[0].asnumpy()
    assert (first == again).all() and (first != fresh).any()


def test_remembered_masks_are_never_baked_into_an_outer_trace():
    stack, arguments = rnn.HybridSequentialRNNCell(), (nd.ones((1, 4)), [nd.zeros((1, 4))])
    stack.add(rnn.VariationalDropoutCell(Counting(4), 0.5))
    with autograd.train_mode():
        stack(*arguments)
        with pytest.raises(mx.MXNetError, match="remembers"):
            compiled(stack)(*arguments)


@pytest.mark.parametrize(("merged_in", "merge"), [(True, None), (True, False), (False, None), (False, True)])
def test_dropout_cell_gives_the_form_asked_for(merged_in, merge):
    x = nd.ones((2, 3, 20))
    with autograd.train_mode():
        outputs, states = rnn.DropoutCell(0.5).unroll(3, x if merged_in else [x[:, 0]] * 3, merge_outputs=merge)
    assert isinstance(outputs, nd.NDArray) == (merged_in if merge is None else merge)
    assert (set(outputs[1].asnumpy().ravel()), states) == ({0, 2}, [])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rnn.LSTM(2, layout="NCT"), "LSTM: layout"),
        (lambda: rnn.RNN(2, activation="sigmoid"), "RNN: activation"),
        (lambda: rnn.GRU(2, projection_size=1), "GRU: .*projection"),
        (lambda: ready(rnn.GRU(2))(nd.ones((2, 2))), "Lay it out TNC"),
        (lambda: ready(rnn.GRU(2))(nd.ones((1, 1, 1)), None, nd.ones(1)), "use_sequence_length"),
        (lambda: ready(rnn.LSTM(2))(nd.ones((1, 1, 1)), [nd.ones((1, 1, 2))]), "expected 2 states, got 1"),
        (lambda: ready(rnn.GRU(2))(nd.ones((1, 3, 1)), [nd.ones((1, 1, 2))]), r"\(1, 1, 2\)"),
        (lambda: ready(rnn.RNNCell(2))(nd.ones((1, 1)), nd.ones((1, 2))), "a list of 1"),
        (lambda: Counting(1).unroll(2, nd.ones((1, 3, 1))), "no 2 steps"),
        (lambda: Counting(1).unroll(2, [nd.ones((1, 1))]), "has 1 steps"),
        (lambda: Counting(1).unroll(2, nd.ones((1, 2, 1)), valid_length=nd.array([3])), "length"),
        (lambda: rnn.BidirectionalCell(Counting(1), Counting(1))(nd.ones(1), []), "Call unroll"),
        (lambda: rnn.ResidualCell(nn.Dense(1)), "expected a recurrent cell"),
        (lambda: rnn.Conv1DRNNCell((1, 3), 1, 1, 2), "h2h_kernel must be odd"),
        (lambda: rnn.Conv1DRNNCell((1, 3), 1, 4, 1), "does not fit"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()


def test_an_lstm_takes_its_later_options_by_position():
    common = (3, 1, "TNC", 0, False, 2, None, None, "zeros", "zeros")
    assert rnn.LSTM(*common, 2).state_info(1)[0]["shape"] == (1, 1, 2)


def test_arguments_take_their_positions_of_mxnet():
    inits = None, None, "zeros", "zeros"
    assert rnn.GRU(2, 1, "TNC", 0, False, 3, *inits, "float64").l0_i2h_weight.dtype == np.float64
    first = rnn.LSTMCell(2, *inits, 3, "first_")
    assert first.i2h_weight.name == "first_i2h_weight"
    assert rnn.LSTMCell(2, *inits, 3, "second_", first.params).i2h_weight is first.i2h_weight
    assert rnn.RNNCell(2, "tanh", *inits, 3, "plain_").prefix == "plain_"
    with pytest.raises(ValueError, match="activation= by name"):
        rnn.GRUCell(2, *inits, 3, "relu")
