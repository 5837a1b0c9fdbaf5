"""Tracing, the signature cache and the ways out of a trace."""

import copy
import gc
import random
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, nd, np
from autodiff.engine import trace_cache
from autodiff.gluon import nn
from tests.engine.test_autograd import variable
from tests.support import Apply, assert_close, compiled, values


def counted(function):
    """A compiled block, and the list that grows each time its Python code runs."""
    runs = []
    return compiled(lambda *args: runs.append(None) or function(*args)), runs


def gradients(block, *arrays):
    inputs = [variable(array) for array in arrays]
    with autograd.record():
        out = block(*inputs)
    out.backward()
    return [out, *[x.grad for x in inputs]]


def test_each_signature_is_traced_once():
    block, runs = counted(lambda x, scale: x * scale / x.shape[0])
    calls = [(np.ones(2), 1), (np.ones(3), 1), (np.ones(2, "float64"), 1), (nd.ones(2), 1), (np.ones(2), 1.0)]
    calls += [(np.ones(2), -0.0), (np.ones(2), 0.0), (np.ones(2, ctx=mx.cpu(1)), 1)]
    for x, scale in calls * 2:
        out, expected = block(x, scale), x * scale / x.shape[0]
        assert (type(out), out.dtype, out.device, str(out)) == (type(expected), expected.dtype, x.device, str(expected))
    assert len(runs) == len(calls)


def test_modes_are_part_of_the_signature():
    block, x = compiled(lambda x: x + 2 * autograd.is_training() + autograd.is_recording()), np.zeros(())
    for scope, expected in [(autograd.record, 3), (autograd.pause, 0), (autograd.train_mode, 2)] * 2:
        with scope():
            assert block(x).item() == expected


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(trace_cache, "MOST_SIGNATURES", 3)
    block = compiled(lambda x: x + 1)
    for size in range(2, 8):
        assert_close(block(np.zeros(size)), onp.ones(size))
    assert len(block._cache.calls) == 3


def test_nested_arguments_and_results():
    block, runs = counted(lambda pair, table: {"sum": (y := pair[0] + table["b"]), "all": [y, pair[1], None, "text"]})
    for _ in range(2):
        x = np.ones(2)
        out = block((x, x), {"b": x * 2})
        assert_close(out["sum"], onp.full(2, 3.0))
        assert out["all"][0] is out["sum"]
        assert out["all"][1] is x
        assert out["all"][2:] == [None, "text"]
    assert len(runs) == 1


def test_an_argument_is_never_confused_with_a_captured_array():
    captured = np.ones(2)
    block = compiled(lambda x, y: x + 10 * y + 100 * captured)
    assert_close(block(captured, captured), onp.full(2, 111.0))
    captured[:] = 3
    assert_close(block(np.ones(2), np.zeros(2)), onp.full(2, 301.0))


def test_captured_arrays_get_gradients_once_they_want_them():
    data, weight = values(3), np.ones(3)
    block = compiled(lambda x: x * weight)
    gradients(block, data)
    weight.attach_grad()
    gradients(block, data)
    assert_close(weight.grad, data)


def test_a_change_to_a_descendant_drops_the_graphs():
    class Scale(nn.HybridBlock):
        factor = 2

        def forward(self, x):
            return x * self.factor

    inner, net, x = nn.HybridSequential(), nn.HybridSequential(), np.ones(())
    inner.add(Scale())
    net.add(inner)
    net.hybridize(strict=True)
    assert net(x).item() == 2
    inner[0].factor = 3
    assert net(x).item() == 3
    inner.add(Scale())
    assert net(x).item() == 6


def test_packed_weights_follow_every_kind_of_write(numpy_mode):
    layer, data = nn.Dense(20, in_units=9, use_bias=False), values(4, 9)
    layer.initialize()
    layer.hybridize(strict=True)
    trainer = mx.gluon.Trainer(layer.collect_params(), "sgd")

    def train():
        gradients(layer, data)
        trainer.step(1)

    def share():
        onp.asarray(layer.weight.data(), copy=False)[:] *= 2

    changes = [lambda: layer.weight.set_data(values(20, 9)), train, train, lambda: layer.weight.data()[0].__imul__(3)]
    for change in [*changes, lambda: layer.initialize(force_reinit=True), share, share]:
        layer(np.array(data))
        change()
        assert_close(layer(np.array(data)), data @ layer.weight.data().asnumpy().T)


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


def test_pause_and_detach_stop_gradients_as_they_do_eagerly():
    def function(x, y):
        with autograd.pause():
            paused = x * y
        return x * paused + y.detach() * x

    inputs = [variable(values(3)), variable(values(3, seed=1))]
    inputs[1].grad[:] = 7
    with autograd.record():
        out = compiled(function)(*inputs)
    out.backward()
    assert_close(inputs[0].grad, values(3) * values(3, seed=1) + values(3, seed=1))
    assert_close(inputs[1].grad, onp.full(3, 7.0))  # never reached, so left alone


def test_any_subset_of_the_results_may_get_a_cotangent():
    block = compiled(lambda x, y: (x * 2, np.sqrt(x * y)))
    for position in (0, 1, 0, 0):
        x, y = variable(onp.full(2, 4.0 * position)), variable(onp.ones(2))
        y.grad[:] = 7
        with autograd.record():
            results = block(x, y)
        results[position].backward()
        assert_close([x.grad[0], y.grad[0]], [[2.0, 7.0], [0.25, 1.0]][position])


def test_a_block_may_be_called_twice_before_backward_and_from_threads():
    block = compiled(lambda x: np.exp(np.tanh(x)) * x)

    def check(seed):
        data = values(40, 50, seed=seed)
        twice = gradients(lambda x: block(block(x) * 0.1), data)
        expected = gradients(lambda x: block.function(block.function(x) * 0.1), data)
        assert_close(twice, expected)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(32)))


def test_second_derivatives_use_the_same_dropout_mask():
    def penalty(function):
        mx.random.seed(3)
        x = variable(values(40))
        with autograd.record():
            slope = autograd.grad(function(x), x, create_graph=True)
            total = slope * slope
        total.backward()
        return x.grad

    block = compiled(lambda x: np.tanh(mx.npx.dropout(x, p=0.5)))
    assert_close(penalty(block), penalty(block.function))


def test_an_overwritten_input_is_refused_as_it_is_eagerly():
    weight = variable(values(20, 30))
    for function in (np.matmul, compiled(np.matmul)):
        x = np.ones((30, 20))
        with autograd.record():
            out = function(weight, x)
        x[:] = 0
        with pytest.raises(mx.MXNetError, match="overwritten"):
            out.backward()


def test_a_bad_index_raises_even_if_its_result_is_dropped():
    block = compiled(lambda x, index: [x[index], x * 2][1])
    assert_close(block(np.ones(3), np.array([2])), onp.full(3, 2.0))
    with pytest.raises(IndexError, match="index 3 is out of range"):
        block(np.ones(3), np.array([3]))


kept = []


def add_in_place(x):
    x += 1
    return x * 2


def keep(x):
    kept.append(x * 2)
    return x + 1


def differentiate(x):
    y = x * 1
    y.attach_grad()
    with autograd.record():
        return autograd.grad(y * y, y)


ESCAPES = {
    "reads an array's value": lambda x: x * 2 if (x + 1).sum() > 0 else x,
    "shape that depends on values": lambda x: (x * 2)[x > 0],
    "writes to an input": add_in_place,
    "returns a view of an input": lambda x: x[0],
    "keeps an array": keep,
    "attaches a gradient": differentiate,
    "random generator": lambda x: x * random.random(),
    "NumPy's random generator": lambda x: x * onp.random.rand(),
}


@pytest.mark.parametrize("reason", ESCAPES)
def test_what_replay_would_get_wrong_runs_eagerly_with_one_warning(reason):
    def outcomes(function):
        random.seed(0)
        onp.random.seed(0)
        kept.clear()
        inputs = [np.array(values(2, 3) + shift) for shift in (2, -2, 0)]
        return [*map(function, inputs), *inputs, *kept]

    runs = []
    block = Apply(lambda x: runs.append(None) or ESCAPES[reason](x))
    block.hybridize()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        actual = outcomes(block)
    assert len(runs) == 3  # never restarted
    (warning,) = caught
    assert reason in str(warning.message)
    assert warning.filename.endswith(("test_hybridize.py", "support.py"))
    for got, expected in zip(actual, outcomes(ESCAPES[reason]), strict=True):
        assert_close(got, expected)
    with pytest.raises(mx.MXNetError, match=reason):
        compiled(ESCAPES[reason])(np.ones((2, 3)))


def test_gradients_and_views_survive_materialising():
    def function(x):
        y, scratch = np.tanh(mx.npx.dropout(x, p=0.3)), np.zeros((2, 3))
        row = scratch[1]
        scale = y.sum().item()
        scratch += scale
        return y * row

    block, results = Apply(function), []
    block.hybridize()
    for form in (function, block):
        mx.random.seed(5)
        with warnings.catch_warnings(action="ignore"):
            results.append(gradients(form, values(2, 3)))
    assert_close(*results)


def test_an_attribute_may_be_set_once_but_not_each_time():
    class Lazy(nn.HybridBlock):
        mask, calls = None, 0

        def forward(self, x, count):
            if self.mask is None:
                self.mask = np.ones(x.shape) * 3
            self.calls += count
            return x * self.mask + self.calls

    block = Lazy()
    block.hybridize(strict=True)
    assert [block(np.ones(()), 0).item() for _ in range(3)] == [3, 3, 3]
    assert block._cache.calls
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning, match="sets the attribute 'calls'"):
        assert [block(np.ones(()), 1).item() for _ in range(4)] == [4, 5, 6, 7]


def test_clearing_an_attribute_does_not_read_its_array():
    class Scratch(nn.HybridBlock):
        def forward(self, x):
            self.doubled = x * 2
            result, self.doubled = self.doubled + 1, None
            return result

    block = Scratch()
    block.hybridize(strict=True)
    assert block(np.ones(())).item() == 3


def test_a_hook_keeps_the_parent_eager_and_its_children_compiled():
    net, seen = nn.HybridSequential(), []
    net.add(Apply(lambda x: x * 2))
    net[0].register_forward_hook(lambda block, inputs, output: seen.append(output.item()))
    net.hybridize()
    with pytest.warns(mx.HybridizeWarning, match="hook"):
        for number in (1, 2):
            net(np.array(number))
    assert seen == [2, 4]
    assert net[0]._cache.calls


def test_mutable_arguments_are_not_frozen():
    block = Apply(lambda x, more: more.append(x * 2) or x + 1 if isinstance(more, list) else x + more[0])
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning):
        assert [block(np.ones(()), onp.full(1, n)).item() for n in (1.0, 2.0)] == [2, 3]
        block(np.ones(()), collected := [])
    assert [x.item() for x in collected] == [2]


def test_an_error_in_forward_leaves_no_trace_behind():
    def failing(x):
        kept.append(x * 2)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        compiled(failing)(np.ones(()))
    assert (kept[-1] + 1).item() == 3


def test_activations_are_freed_with_their_result():
    block, x = compiled(lambda x: np.exp(np.exp(x)) * 2), variable(values(5))
    gradients(block, values(5))
    gc.disable()
    try:
        with autograd.record():
            out = block(x)
        references = [weakref.ref(block), weakref.ref(out._link[0].routine)]
        del out, block
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_the_graph_prints_verifies_and_interprets():
    block, data = (
        compiled(lambda x: nd.reshape(x.as_nd_ndarray(), (0, -1)).as_np_ndarray().reshape(-1) * 2),
        values(2, 1, 3),
    )
    block(np.array(data))
    graph = block._cache.latest.graph
    graph.verify()
    assert str(graph).splitlines() == [
        "graph(%0)",
        "  %1 = Reshape(%0, shape=(0, -1))  # legacy",
        "  %2 = _np_reshape(%1, newshape=(-1,))  # numpy",
        "  %3 = _npi_multiply_scalar(%2, scalar=2)  # numpy",
        "  return %3",
    ]
    assert_close(graph.evaluate([np.array(data)])[0], 2 * data.ravel())
    assert "float32[6] = multiply(" in str(block._cache.latest.routine.program)
    graph.nodes.reverse()
    with pytest.raises(ValueError, match="not defined before it"):
        graph.verify()


def outcome(scenario, function):
    try:
        return [x.asnumpy().tolist() for x in scenario(function)]
    except mx.MXNetError as error:
        return type(error)


def second_head_later(function):
    x = variable(onp.full(1, 2.0))
    with autograd.record():
        first, second = function(x)
    first.backward()
    with autograd.record():
        loss = second * second + x
    loss.backward()
    return [x.grad]


def gradient_of_a_result(function):
    x = variable(onp.full(1, 2.0))
    with autograd.record():
        first, second = function(x)
        slope = autograd.grad(first + second, second, create_graph=True)
    return [slope, autograd.grad(slope, [x, second])[0]]


@pytest.mark.parametrize("scenario", [second_head_later, gradient_of_a_result])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x * 2, x * 3),
        lambda x: ((y := x * 2) * y, y),
        lambda x: ((y := x * x) * 2, y * 3),
        lambda x: (x * x, x.copy()),
    ],
    ids=["apart", "behind", "shared", "copy"],
)
def test_several_results_act_as_separate_tape_entries(scenario, function):
    assert outcome(scenario, compiled(function)) == outcome(scenario, function)


def test_backward_that_reaches_no_variable_is_refused():
    x = variable(values(2))
    with autograd.record():
        y = x * x
        total = y + autograd.grad(y, x)
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        total.backward()


def test_a_gradient_buffer_that_the_tape_saved_is_written_last():
    x, y = variable(values(2)), variable(values(2, seed=1))
    x.grad[:] = 3
    with autograd.record():
        out = compiled(np.multiply)(x, y * x.grad)
    out.backward()
    assert_close([x.grad, y.grad], [3 * values(2, seed=1), 3 * values(2)])


def test_what_eager_code_does_to_an_argument_reaches_the_caller():
    def fill(x, w):
        x[:] = w * 3
        return x

    block, x, w = Apply(fill), np.zeros(1), variable(onp.ones(1, "float32"))
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning), autograd.record():
        assert block(x, w) is x
        out = x * 2
    out.backward()
    assert w.grad.item() == 6


def test_one_array_given_twice_is_one_array():
    block, x = compiled(lambda a, b: a * 2 if a is b else a + b * 10), np.ones(())
    assert [block(x, y).item() for y in (x, x.copy(), x)] == [2, 11, 2]


def test_running_statistics_with_views(numpy_mode):
    norm, data = nn.BatchNorm(momentum=0.5, in_channels=2), values(4, 2)
    norm.initialize()
    view = norm.running_mean.data()[:1]
    block = compiled(lambda x, other: (norm(x), other + 0)[1])
    with autograd.train_mode():
        block(np.array(data), np.ones(1))
        with pytest.raises(mx.MXNetError, match="shares its memory"):
            block(np.array(data), view)


def test_a_state_without_a_cotangent_adds_no_nan():
    def total(x):
        return nd.contrib.foreach(lambda item, s: (item, [s[0] + item, nd.sqrt(s[1] * item)]), x, [nd.ones(1)] * 2)[1][
            0
        ]

    x = variable(onp.array([[1], [0], [2]], "float32"), F=nd)
    with autograd.record():
        out = compiled(total)(x)
    out.backward()
    assert_close(x.grad, onp.ones((3, 1)))


class Tabled(nn.HybridBlock):
    def __init__(self, generator=None):
        super().__init__()
        self.table, self.generator = onp.ones(1, "float32"), generator

    def forward(self, x):
        return x * np.array(self.table) + (self.generator.random() if self.generator else 0)


def test_augmented_assignment_and_shallow_copies_get_new_traces():
    block, x = Tabled(), np.ones(1)
    block.hybridize(strict=True)
    block(x)
    block.table *= 5
    assert block(x).item() == 5
    twin = copy.copy(block)
    twin.table = block.table * 2
    assert [block(x).item(), twin(x).item(), block(x).item()] == [5, 10, 5]


@pytest.mark.parametrize("make", [random.Random, onp.random.RandomState, onp.random.default_rng])
def test_a_generator_that_a_block_holds_is_not_frozen(make):
    block = Tabled(make(0))
    block.hybridize(strict=True)
    with pytest.raises(mx.MXNetError, match="random generator"):
        block(np.ones(1))


def test_a_parameter_may_change_its_grad_req_or_be_used_outside_between_steps(numpy_mode):
    layer, x = nn.Dense(1, in_units=2, use_bias=False), np.ones((1, 2))
    layer.initialize()
    layer.hybridize(strict=True)
    for request, outside, expected in [
        ("write", 0, 1),
        ("write", 0, 1),
        ("write", 5, 6),
        ("add", 0, 7),
        ("write", 0, 1),
    ]:
        layer.weight.grad_req = request
        with autograd.record():
            out = layer(x) + outside * layer.weight.data().sum() if outside else layer(x)
        out.backward()
        assert_close(layer.weight.grad(), onp.full((1, 2), expected))
