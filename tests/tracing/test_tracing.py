"""What a trace holds: deferred arrays, their modes, writes and loops."""

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, nd, np
from autodiff.gluon import nn, rnn
from autodiff.primitives import Kind
from tests.support import assert_close, compiled, refuses, values


def in_place(x):
    y = x * 2
    row, whole = y[0], y.detach()
    y += 1
    row *= 3
    y[1, ::2] = x[1, 0]
    whole[:, 1] -= row[:2]
    table = np.array([[1.0, 2.0, 3.0]])
    table += 1
    return y * table + row + whole


def test_writes_to_intermediates_and_their_views_compile():
    block, x = compiled(in_place), np.array(values(2, 3))
    for _ in range(2):
        assert_close(block(x), in_place(x))


def test_a_bad_index_raises_even_if_its_result_is_dropped():
    block = compiled(lambda x, index: [x[index], x * 2][1])
    assert_close(block(np.ones(3), np.array([2])), onp.full(3, 2.0))
    with refuses(IndexError, "index 3 is out of range"):
        block(np.ones(3), np.array([3]))


def test_the_graph_prints_verifies_and_interprets():
    block, data = (
        compiled(lambda x: nd.reshape(x.as_nd_ndarray(), (0, -1)).as_np_ndarray().reshape(-1) * 2),
        values(2, 1, 3),
    )
    block(np.array(data))
    graph = block._trace_cache.latest.graph
    graph.verify()
    assert str(graph).splitlines() == [
        "graph(%0)",
        "  %1 = Reshape(%0, shape=(0, -1))  # legacy",
        "  %2 = _np_reshape(%1, newshape=(-1,))  # numpy",
        "  %3 = _npi_multiply_scalar(%2, scalar=2)  # numpy",
        "  return %3",
    ]
    assert_close(graph.evaluate([np.array(data)])[0], 2 * data.ravel())
    assert "float32[6] = multiply(" in str(block._trace_cache.latest.differentiable.program)
    graph.nodes.reverse()
    with pytest.raises(ValueError, match="not defined before it"):
        graph.verify()


def test_hybrid_forward_runs_once_with_nd_on_arrays_that_know_their_shape():
    class Looking(nn.HybridBlock):
        def hybrid_forward(self, F, x):
            hidden = F.concat(x, x, dim=0).astype("float64")
            assert (F, hidden.shape, hidden.dtype) == (nd, (2,), onp.float64)
            return hidden

    block = Looking()
    block.hybridize(strict=True)
    assert [block(nd.full((1,), n)).asnumpy().tolist() for n in (1, 2)] == [[1, 1], [2, 2]]
    assert len(block._trace_cache.history.traces) == 1


def test_each_call_keeps_the_training_mode_that_it_was_made_in():
    def function(x):
        with autograd.train_mode():
            dropped = mx.npx.dropout(x, p=0.5)
        with autograd.predict_mode():
            return dropped, mx.npx.dropout(x, p=0.5)

    block = compiled(function)
    for scope in (autograd.train_mode, autograd.predict_mode):
        with scope():
            assert [set(x.tolist()) for x in block(np.ones(64))] == [{0, 2}, {1}]


def test_replays_draw_what_eager_calls_would_even_for_dropped_results():
    def function(x):
        np.random.uniform(size=2)
        return x + np.random.randint(0, 1000, size=4)

    series = []
    for form in (function, compiled(function)):
        mx.random.seed(7)
        series.append([form(np.zeros(4)).tolist() for _ in range(3)] + [np.random.uniform().item()])
    assert series[0] == series[1]
    assert series[0][0] != series[0][1]


def test_a_loop_is_one_node_whatever_its_length():
    block = compiled(lambda x: nd.contrib.foreach(lambda item, total: (item + total,) * 2, x, nd.zeros(2))[0])
    sizes = []
    for steps in (3, 40):
        assert_close(block(nd.array(values(steps, 2))), values(steps, 2).cumsum(axis=0))
        sizes.append(len(block._trace_cache.latest.graph.nodes))
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("kind", [rnn.RNN, rnn.GRU, rnn.LSTM])
def test_a_recurrent_layer_is_one_loop_whatever_its_length(kind):
    layer, sizes = kind(2, input_size=2), []
    layer.initialize()
    layer.hybridize(strict=True)
    for length in (3, 40):
        layer(nd.array(values(length, 1, 2)))
        call = layer._trace_cache.latest
        steps = call.graph.lower(call.specs).program.steps
        assert [step.params["loop"].length for step in steps if step.primitive.kind is Kind.LOOP] == [length]
        sizes.append(len(steps))
    assert sizes[0] == sizes[1]


def test_results_belong_to_the_caller_even_if_they_are_constants():
    block = compiled(lambda x: (np.ones(2), np.array([1.0, 1.0]), x * 1))
    for _ in range(3):
        for result in block(np.ones(2)):
            assert result.tolist() == [1, 1]
            result += 5


def test_a_forward_that_belongs_to_no_module_compiles():
    namespace = {"nn": nn}
    exec("class Twice(nn.HybridBlock):\n    def forward(self, x): return x * 2", namespace)
    block = namespace["Twice"]()
    block.hybridize(strict=True)
    assert block(np.ones(())).item() == 2
