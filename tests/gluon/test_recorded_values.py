"""`set_data` of a recorded array on a parameter that is not trained."""

import gc
from functools import partial

import numpy as np
import pytest

import autodiff as mx
from autodiff import autograd, gluon
from autodiff.engine.tape import Entry
from tests.support import assert_close, both_dialects, refuses, values, variable

X = values(3)

both_forms = pytest.mark.parametrize("hybridized", [False, True], ids=["eager", "compiled"])


class Tracking(gluon.HybridBlock):
    """Keeps a running mean of its input's squares, and multiplies by that if it `uses` it."""

    def __init__(self, uses, hybridized):
        super().__init__()
        self.uses = uses
        self.mean = gluon.Parameter("mean", "null", (3,), init="zeros")
        self.initialize()
        self.hybridize(hybridized, strict=True)

    def forward(self, x):
        self.mean.set_data(0.5 * self.mean.data() + 0.5 * x * x)
        return x * (self.mean.data() if self.uses else 2)


def entries_alive():
    gc.collect()
    return sum(issubclass(type(x), Entry) for x in gc.get_objects())


@both_dialects
@both_forms
@pytest.mark.parametrize("uses", [False, True])
def test_each_step_differentiates_its_own_assignment(F, hybridized, uses):
    block, x, mean = Tracking(uses, hybridized), variable(X, F=F), 0
    for _ in range(3):
        with autograd.record():
            y = block(x)
        y.backward()
        mean = 0.5 * mean + 0.5 * X * X
        assert_close(block.mean.data(), mean)
        assert_close(x.grad, mean + X * X if uses else np.full(3, 2))


@both_forms
@pytest.mark.parametrize("with_backward", [False, True])
def test_the_tape_does_not_grow(hybridized, with_backward):
    block, x = Tracking(with_backward, hybridized), variable(X)

    def run():
        for _ in range(5):
            with autograd.record():
                y = block(x)
            if with_backward:
                y.backward()
        return entries_alive()

    assert run() >= run()
    assert_close(block.mean.data(), (1 - 0.5**10) * X * X)


@both_forms
def test_statistics_may_move_several_times_for_one_backward_pass(hybridized):
    block, x = Tracking(False, hybridized), variable(X)
    for _ in range(2):
        with autograd.record():
            y = block(block(block(x)))
        y.backward()
        assert x.grad.tolist() == [8, 8, 8]


@both_forms
@pytest.mark.parametrize("differentiate", [lambda y, x: y.backward(), autograd.grad], ids=["backward", "grad"])
def test_a_gradient_through_two_assignments_is_refused(hybridized, differentiate):
    block, x = Tracking(True, hybridized), variable(X)
    with autograd.record():
        y = block(x) + block(x)
    with refuses(RuntimeError, "set_data: no gradient can pass"):
        differentiate(y, x)


def test_a_gradient_through_what_a_compiled_call_set_is_refused():
    block, x = Tracking(False, True), variable(X)
    with autograd.record():
        y = block(x) + block.mean.data()
    with refuses(RuntimeError, "in a compiled call that has returned"):
        y.backward()


@both_forms
@pytest.mark.parametrize("devices", [[mx.cpu(0)], [mx.cpu(1), mx.cpu(0)]])
def test_a_layer_passes_the_gradient_of_a_weight_that_was_set(hybridized, devices):
    layer, source = gluon.nn.Dense(1, in_units=3, use_bias=False), variable(X[None])
    layer.initialize(ctx=devices)
    layer.setattr("grad_req", "null")
    layer.hybridize(hybridized, strict=True)
    for factor in (2, 3):
        with autograd.record():
            layer.weight.set_data(factor * source)
            y = layer(mx.np.array([[1, 2, 3]]))
        y.backward()
        assert source.grad.tolist() == [[factor, 2 * factor, 3 * factor]]


def test_plain_values_replace_recorded_ones():
    mean, x = Tracking(False, False).mean, variable(X)
    with autograd.record():
        mean.set_data(5 * x)
        mean.set_data(x.detach())
        y = x * mean.data()
    y.backward()
    assert_close(x.grad, X)


@both_forms
def test_statistics_move_without_recording_too(hybridized):
    block, x = Tracking(False, hybridized), variable(X)
    for _ in range(2):
        with autograd.record():
            block(x)
        block(x)
    with autograd.record():
        y = block(x)
    y.backward()
    assert_close(block.mean.data(), (1 - 0.5**5) * X * X)
    assert x.grad.tolist() == [2, 2, 2]


@pytest.mark.parametrize("uses", [False, True])
def test_a_compiled_step_differentiates_its_assignment(uses):
    block, x, mean = Tracking(uses, False), variable(X), 0

    @partial(mx.jit, strict=True)
    def step(x):
        with autograd.record():
            y = block(x)
        y.backward()
        return y

    for _ in range(3):
        step(x)
        mean = 0.5 * mean + 0.5 * X * X
        assert_close(x.grad, mean + X * X if uses else np.full(3, 2))


@both_forms
@pytest.mark.parametrize("form", [lambda f: f, partial(mx.jit, strict=True)], ids=["plain", "jit"])
def test_a_transform_differentiates_an_assignment(hybridized, form):
    block, mean = Tracking(True, hybridized), 0
    slope = form(mx.grad(lambda x: block(x).sum()))
    for _ in range(3):
        mean = 0.5 * mean + 0.5 * X * X
        assert_close(slope(mx.np.array(X)), mean + X * X)
