"""Gluon 2.0's recurrent API, and Gluon 1.x's names in graphs. Names and shapes are those that MXNet gives."""

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, gluon, np
from autodiff.gluon import nn, rnn
from tests.support import assert_close, compiled, refuses, values

X = values(5, 2, 7)


def stack(*cells):
    stacked = rnn.HybridSequentialRNNCell()
    for cell in cells:
        stacked.add(cell)
    return stacked


def both_ways(size):
    return rnn.BidirectionalCell(rnn.GRUCell(size), rnn.GRUCell(size))


@pytest.mark.parametrize(
    ("make", "layer", "is_bidirect", "widths"),
    [
        (lambda: rnn.LSTMCell(3), 0, False, [7]),
        (lambda: rnn.RNNCell(3), 1, True, [6]),
        (lambda: rnn.LSTMPCell(3, 2), 1, False, [2]),
        (lambda: rnn.ZoneoutCell(rnn.ResidualCell(rnn.GRUCell(7))), 0, False, [7]),
        (lambda: rnn.VariationalDropoutCell(rnn.GRUCell(3)), 1, True, [6]),
        (lambda: both_ways(3), 1, False, [6, 6]),
        (lambda: rnn.Conv1DRNNCell((2, 7), 3, 3, 3), 0, False, [2]),
        # Where sizes differ, MXNet 2.0 takes each cell's own size for its input's, and then fails.
        (lambda: stack(rnn.GRUCell(3), rnn.DropoutCell(0.1), both_ways(4), rnn.GRUCell(5)), 0, False, [7, 3, 3, 8]),
    ],
)
def test_infer_shape_as_a_layer(make, layer, is_bidirect, widths):
    cell = make()
    cell.initialize()
    cell.infer_shape(layer, np.array(X), is_bidirect)
    assert [x.data().shape[1] for x in cell.collect_params(".*i2h_weight").values()] == widths


def test_infer_shape_still_takes_the_arguments_of_a_step():
    cell = rnn.GRUCell(3)
    cell.initialize()
    cell.infer_shape(mx.nd.ones((2, 7)), cell.begin_state(2))
    assert cell.i2h_weight.shape == (9, 7)


def test_a_users_cell_may_define_infer_shape_as_a_layer(numpy_mode):
    class Scaling(rnn.HybridRecurrentCell):
        def __init__(self):
            super().__init__()
            self.gain = gluon.Parameter("gain", shape=(-1,), init="ones", allow_deferred_init=True)

        def infer_shape(self, i, x, is_bidirect):
            self.gain.shape = x.shape[-1:]

        def forward(self, x, states):
            return x * self.gain.data(), states

    cell = Scaling()
    cell.initialize()
    assert_close(cell(np.array(X[0]), [])[0], X[0])


@pytest.mark.parametrize(
    ("make", "outputs"),
    [
        (lambda: rnn.RNNCell(3, prefix="r_"), "r_t0_out r_t1_out r_t1_out"),
        (lambda: rnn.LSTMCell(3, prefix="r_"), "r_t0_out r_t1_out r_t1_out r_t1_state"),
        (lambda: rnn.LSTMPCell(3, 2, prefix="r_"), "r_t0_out r_t1_out r_t1_out r_t1_state"),
        (lambda: rnn.Conv1DGRUCell((2, 5), 3, 3, 3, prefix="r_"), "r_t0_out r_t1_out r_t1_out"),
        (lambda: rnn.DropoutCell(0.5, prefix="r_"), "r_t0_fwd r_t1_fwd"),
    ],
)
def test_outputs_in_a_graph_are_named_by_their_step(make, outputs):
    steps, states = make().unroll(2, [mx.sym.var("a"), mx.sym.var("b")])
    assert mx.sym.Group([*steps, *states]).list_outputs() == [f"{name}_output" for name in outputs.split()]


@pytest.mark.parametrize("hybridize", [False, True])
def test_rnn_param_reads_and_writes_the_matrices(hybridize, numpy_mode):
    net = nn.HybridSequential(rnn.RNN(1, activation="relu"))
    net.initialize()
    net.hybridize(hybridize, strict=True)
    packed, x = net.collect_params()["0.rnn_param"], np.ones((1, 1, 2))
    assert packed.shape == (-1,)
    packed.set_data(np.array([1, 2, 3, 4, 5]))  # two input weights, one for the state, and two biases
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1})

    def step():
        with autograd.record():
            y = net(x)
        y.backward()
        net[0].rnn_param.grad()[:1] *= 2
        trainer.step(1)
        return y.item()

    assert (step(), packed.shape) == (12, (5,))
    flat = packed.data()
    assert (flat.tolist(), packed.grad().tolist()) == ([-1, 1, 3, 3, 4], [2, 1, 0, 1, 1])
    flat[0] = 10
    assert (net(x).item(), step(), flat.tolist()) == (18, 18, [8, 0, 3, 2, 3])
    with autograd.record():
        penalty = np.square(packed.data()).sum()
    penalty.backward()
    assert net[0].l0_i2h_weight.grad().tolist() == [[16, 0]]


def test_rnn_param_is_frozen_and_shared_as_one():
    first, second = rnn.GRU(3), rnn.GRU(3)
    second.rnn_param = first.rnn_param
    second.rnn_param.grad_req = "null"
    assert {x.grad_req for x in first.collect_params().values()} == {"null"}
    with refuses(ValueError, "same structure"):
        rnn.GRU(3, 2).rnn_param = first.rnn_param
    with refuses(ValueError, r"has 72 parameters, got an array of shape \(5,\)"):
        rnn.GRU(3, input_size=3).rnn_param.set_data(onp.zeros(5))


def test_np_layers_are_saved_as_one_vector_and_nd_layers_by_matrix(tmp_path):
    layer, path = rnn.LSTM(3, 2, bidirectional=True, projection_size=2), tmp_path / "layer.params"
    layer.initialize()
    expected = layer(np.array(X))
    layer.save_parameters(path)
    ((name, flat),) = mx.nd.load(path).items()
    assert (name, flat.shape) == ("rnn_param", (480,))
    for name, matrix in gluon.utils.split_rnn_params(flat, "lstm", 2, 7, 3, True, 2).items():
        assert_close(matrix, getattr(layer, name).data())
    fresh = rnn.LSTM(3, 2, bidirectional=True, projection_size=2)
    fresh.load_parameters(path)
    assert_close(fresh(mx.nd.array(X)), expected)
    fresh.save_parameters(path)
    assert "_unfused.1.r_cell.h2r_weight" in mx.nd.load(path)


@pytest.mark.parametrize("lengths", [None, [2, 5]])
def test_dynamic_unroll_is_unroll(lengths, space):
    cell, x = rnn.LSTMCell(3, input_size=7), space.array(X.swapaxes(0, 1))
    cell.initialize()
    lengths, start = lengths and space.array(lengths), [space.ones((2, 3))] * 2
    expected, expected_states = cell.unroll(5, x, start, merge_outputs=True, valid_length=lengths)
    loop = compiled(lambda x, start, lengths: rnn.dynamic_unroll(cell, x, start, layout="NTC", valid_length=lengths))
    found, states = loop(x, start, lengths)
    assert type(found) is type(x)
    assert_close(found, expected)
    assert_close(states, expected_states)
