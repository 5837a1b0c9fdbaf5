"""Writes in place: a gradient sees the values that its call did, and no write is lost."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, gluon, nd, np
from autodiff.core import storage
from tests.support import assert_close, both_dialects, compiled, values, variable
from tests.support.writes import WRITES

eager_and_compiled = pytest.mark.parametrize("wrap", [lambda f: f, compiled], ids=["eager", "compiled"])


@eager_and_compiled
@pytest.mark.parametrize("columns", [3, 3000])
@pytest.mark.parametrize("write", WRITES)
def test_a_saved_input_may_be_overwritten(write, columns, wrap):
    data = values(2, columns)
    x, other = variable(values(2, columns, seed=1)), np.array(data)
    with autograd.record():
        y = wrap(lambda x, other: x * x * other)(x, other)
    WRITES[write](other)
    assert (other.asnumpy() != data).any()
    with autograd.record():
        (slope,) = autograd.grad(y, x, create_graph=True)
    y.backward(retain_graph=True)
    assert_close(x.grad, 2 * x.asnumpy() * data)
    assert_close(autograd.grad(slope, x)[0], 2 * data)


@eager_and_compiled
def test_a_buffer_may_be_refilled_and_a_result_overwritten(wrap):
    function, weight, buffer, outputs = (
        wrap(lambda w, x: np.exp(w * x)),
        variable(onp.array([0.5], "float32")),
        np.zeros(1),
        [],
    )
    for number in (1, 2, 3):
        buffer[...] = number
        with autograd.record():
            outputs.append(function(weight, buffer))
        outputs[-1][...] = 0
    autograd.backward(outputs)
    assert_close(weight.grad, [sum(number * onp.exp(number / 2) for number in (1, 2, 3))])


def test_a_function_gets_back_the_values_that_it_saved():
    class Square(autograd.Function):
        def forward(self, x):
            self.save_for_backward(2, x)
            return x * x

        def backward(self, grad):
            factor, x = self.saved_tensors
            return grad * factor * x

    x = variable(onp.array([3], "float32"))
    with autograd.record():
        y = Square()(x)
    x[...] = 0
    y.backward()
    assert x.grad.tolist() == [6]


@both_dialects
@eager_and_compiled
def test_an_intermediate_may_be_changed_while_recording(F, wrap):
    def function(x):
        hidden = F.exp(x)
        before = hidden * hidden
        hidden *= x
        hidden += x
        hidden[1] = 0
        return hidden + before

    x = variable(data := values(3), F=F)
    with autograd.record():
        y = wrap(function)(x)
    y.backward()
    assert_close(x.grad, ((1 + data) * onp.exp(data) + 1) * [1, 0, 1] + 2 * onp.exp(2 * data))


@both_dialects
@pytest.mark.filterwarnings("ignore::autodiff.HybridizeWarning")
def test_what_a_gradient_would_miss_is_refused(F):
    block = gluon.nn.HybridLambda(lambda x: x.__iadd__(1))
    block.hybridize()
    x = variable(values(3), F=F)
    with autograd.record():
        for write in (lambda: x.__iadd__(1), lambda: block(x)):
            with pytest.raises(mx.MXNetError, match="is a variable"):
                write()
        with pytest.raises(mx.MXNetError, match="shares its memory"):
            F.zeros((2, 3))[0][:] = x
    assert_close(x, values(3))


def test_nothing_is_copied_once_the_tape_is_freed():
    x = variable(values(3))
    with autograd.record():
        y = x * x
    x[...] = 1
    assert not storage.storage_of(x._data).readers
    with autograd.record():
        y = x * x
    y.backward()
    x[...] = 2
    assert y._link[0].saved == ()


def test_a_prediction_during_a_write_leaves_no_stale_weights():
    layer, x = gluon.nn.Dense(64, in_units=64, use_bias=False), np.ones((8, 64))
    layer.initialize()
    layer.hybridize(strict=True)
    weight = layer.weight.data()._data

    def slow_write():
        server = threading.Thread(target=layer, args=(x,))
        server.start()
        server.join()
        weight[...] = 1

    storage.write(weight, slow_write)
    assert_close(layer(x), onp.full((8, 64), 64))


def test_threads_lose_no_addition():
    weight, total = np.ones((256, 256)), np.zeros((256, 256))
    weight.attach_grad("add")

    def work(_):
        for _ in range(100):
            with autograd.record():
                y = weight * 1
            y.backward()
            total.__iadd__(1.0)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert weight.grad.min().item() == total.min().item() == 400


@both_dialects
@pytest.mark.filterwarnings("ignore:you are shuffling")
@pytest.mark.parametrize("shape", [(12,), (12, 2)])
@pytest.mark.parametrize("generator", [random.Random, onp.random.default_rng, onp.random.RandomState])
def test_a_shuffle_keeps_every_row(generator, shape, F):
    x = F.array(data := values(*shape))
    generator(0).shuffle(x)
    assert x.tolist() != data.tolist()
    assert sorted(x.tolist()) == sorted(data.tolist())


@eager_and_compiled
def test_rows_that_are_copied_one_after_the_other_are_no_swap(wrap):
    def function(x):
        x = x * 1
        x[0] = x[1]
        x[1] = x[0]
        x[2], x[3] = x[3], x[2]
        return x

    assert wrap(function)(np.arange(4).reshape(4, 1)).ravel().tolist() == [1, 1, 3, 2]


@both_dialects
def test_a_write_to_a_copied_slice_is_not_lost_silently(F):
    x = F.zeros((2, 2))
    with pytest.raises(mx.MXNetError, match="would not reach its array"):
        F.exp(x[:, 0], out=x[:, 0])
    with pytest.warns(UserWarning, match="leaves its array as it was"):
        x[:, 0][...] = 1
    x[:, 0] += 1
    column = x[:, 0]
    F.negative(column, out=column)
    assert (x.tolist(), column.tolist()) == ([[1, 0], [1, 0]], [-1, -1])


def test_descending_into_a_legacy_array_ends():
    item = nd.ones(3)
    with pytest.raises(mx.MXNetError, match="contains itself"):
        for _ in itertools.repeat(None, 100):
            item = item[0]


@eager_and_compiled
def test_a_function_may_keep_an_input_that_is_then_changed(wrap):
    class Square(autograd.Function):
        def forward(self, x):
            self.x = x
            return x * x

        def backward(self, grad):
            return grad * self.x * 2

    def function(x):
        hidden = x * 1
        hidden += Square()(hidden)
        return hidden

    x = variable(onp.array([1, 2], "float32"))
    with autograd.record():
        y = wrap(function)(x)
    y.backward()
    assert x.grad.tolist() == [3, 5]
