"""A compiled call on the tape."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, nd, np
from autodiff.gluon import nn
from tests.support import assert_close, compiled, gradients, values, variable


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
            slope = autograd.grad(function(x), x, create_graph=True)[0]
            total = slope * slope
        total.backward()
        return x.grad

    block = compiled(lambda x: np.tanh(mx.npx.dropout(x, p=0.5)))
    assert_close(penalty(block), penalty(block.function))


def test_activations_are_freed_with_their_result():
    block, x = compiled(lambda x: np.exp(np.exp(x)) * 2), variable(values(5))
    gradients(block, values(5))
    gc.disable()
    try:
        with autograd.record():
            out = block(x)
        references = [weakref.ref(block), weakref.ref(out._link[0].differentiable)]
        del out, block
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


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
        slope = autograd.grad(first + second, second, create_graph=True)[0]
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
        total = y + autograd.grad(y, x)[0]
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        total.backward()


def test_a_gradient_buffer_that_the_tape_saved_is_written_last():
    x, y = variable(values(2)), variable(values(2, seed=1))
    x.grad[:] = 3
    with autograd.record():
        out = compiled(np.multiply)(x, y * x.grad)
    out.backward()
    assert_close([x.grad, y.grad], [3 * values(2, seed=1), 3 * values(2)])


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


def test_a_call_is_one_tape_entry_that_fills_the_gradient_buffer():
    x = variable(values(3))
    buffer = x.grad[:]
    with autograd.record():
        out = compiled(lambda x: np.exp(x * 2) + 1)(x)
    assert list(out._link[0].sources) == [x._link]
    out.backward()
    assert_close(buffer, 2 * onp.exp(2 * values(3)))


def test_a_second_derivative_moves_no_statistics():
    norm, data = nn.BatchNorm(momentum=0.5, in_channels=2), values(4, 2)
    norm.initialize()
    x = variable(data)
    with autograd.record():
        slope = autograd.grad(compiled(lambda x: norm(x) ** 3)(x), x, create_graph=True)[0]
    slope.backward()
    assert_close(norm.running_mean.data(), data.mean(axis=0) / 2)


def test_each_pending_call_keeps_its_own_activations():
    block, inputs = compiled(lambda x: np.exp(np.tanh(x)) * 2), [variable(values(30, seed=at)) for at in range(3)]
    with autograd.record():
        outs = [block(x) for x in inputs]
    for at in (1, 0, 2):
        block(variable(values(30, seed=9)))
        outs[at].backward()
        inner = onp.tanh(values(30, seed=at))
        assert_close(inputs[at].grad, 2 * onp.exp(inner) * (1 - inner**2))


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_gradient_reads_a_state_as_it_was_before_the_call_updated_it(create_graph):
    def gradient(wrap):
        x, mean = nd.array(values(3, 4)), nd.full(4, 0.3)
        x.attach_grad()
        with autograd.record():
            y, _ = wrap(lambda x: (nd.IdentityAttachKLSparseReg(nd.sigmoid(x), moving_avg=mean), x * 2))(x)
            return autograd.grad(y, [x], create_graph=create_graph)[0]

    assert_close(gradient(compiled), gradient(lambda function: function))


def test_an_index_that_only_an_unused_result_read_may_be_overwritten():
    x, index = nd.ones(3), nd.array([1])
    x.attach_grad()
    with autograd.record():
        y, _ = compiled(lambda x, index: (x * x, nd.take(x, index, mode="raise")))(x, index)
    index[:] = 9
    y.backward()
    assert x.grad.tolist() == [2, 2, 2]
