"""Dynamic loss scaling."""

import numpy as onp
import pytest

import autodiff as mx
from autodiff import amp, autograd, gluon, nd
from tests.support import assert_close, eager_and_compiled, refuses


@pytest.fixture(params=[False, True], ids=["eager", "compiled"])
def layer(request):
    layer = gluon.nn.Dense(1, in_units=2, use_bias=False)
    layer.initialize(mx.init.Zero())
    layer.hybridize(request.param, strict=True)
    return layer


def trainer_of(block, **settings):
    trainer = gluon.Trainer(block.collect_params(), "sgd", {"learning_rate": 1, **settings})
    amp.init_trainer(trainer)
    return trainer


def backward(layer, trainer, slope):
    """The loss's gradient for the weights is `slope * [1, 2]`."""
    with amp.autocast(), autograd.record():
        loss = layer(nd.array([[1, 2]])).sum() * slope
    with amp.scale_loss([loss], trainer) as scaled:
        autograd.backward(scaled)


def test_a_gradient_too_small_for_float16_reaches_the_weights(layer):
    trainer = trainer_of(layer, rescale_grad=3)
    backward(layer, trainer, 2.0**-28)
    trainer.step(2)
    assert_close(layer.weight.data(), -1.5 * 2.0**-28 * onp.array([[1, 2]]))


def test_steps_that_overflow_are_skipped_until_the_scale_fits(layer):
    trainer, seen = trainer_of(layer, momentum=0.9), []
    for _ in range(3):
        backward(layer, trainer, 1)
        trainer.step(1)
        seen.append((trainer._amp_loss_scaler.loss_scale, layer.weight.data().tolist(), trainer.optimizer.num_update))
    assert seen == [(2**15, [[0, 0]], 0), (2**14, [[0, 0]], 0), (2**14, [[-1, -2]], 1)]


def test_a_skipped_step_uses_its_gradients_up(layer):
    trainer = trainer_of(layer)
    backward(layer, trainer, 1)
    trainer.step(1)
    with refuses(UserWarning, "no backward pass has reached"):
        trainer.step(1)


def test_the_scale_doubles_after_a_run_of_good_steps(layer):
    trainer, scales = trainer_of(layer), []
    trainer._amp_loss_scaler._scale_seq_len = 2
    for _ in range(4):
        backward(layer, trainer, 2.0**-10)
        trainer.step(1)
        scales.append(trainer._amp_loss_scaler.loss_scale / 2**16)
    assert scales == [1, 2, 2, 4]
    assert_close(layer.weight.data(), -4 * 2.0**-10 * onp.array([[1, 2]]))


def test_unscaled_gradients_are_divided_once_and_a_plain_step_may_follow(layer):
    trainer = trainer_of(layer)
    backward(layer, trainer, 0.125)
    amp.unscale(trainer)
    amp.unscale(trainer)
    assert layer.weight.grad().tolist() == [[0.125, 0.25]]
    trainer.step(1)
    backward(layer, trainer, 0.125)
    trainer.step(1)
    with autograd.record():
        loss = layer(nd.array([[1, 2]]))
    loss.backward()
    trainer.step(1)
    assert layer.weight.data().tolist() == [[-1.25, -2.5]]


@eager_and_compiled
def test_an_output_layer_that_ignores_the_scale_still_takes_a_right_step(form):
    weight = gluon.Parameter("weight", shape=(1, 1), init="zeros")
    weight.initialize()
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1})
    amp.init_trainer(trainer)
    with autograd.record():
        out = form(nd.LinearRegressionOutput)(weight.data(), nd.array([[3]]))
    with amp.scale_loss(out, trainer) as scaled:
        scaled.backward()
    trainer.step(1)
    assert weight.data().tolist() == [[3]]


def test_scaling_needs_a_prepared_trainer(layer):
    with refuses(ValueError, r"Call amp.init_trainer\(trainer\) first"):
        amp.unscale(gluon.Trainer(layer.collect_params(), "sgd"))
    with refuses(TypeError, "expected a gluon.Trainer, got SGD"):
        amp.init_trainer(mx.optimizer.SGD())


def test_sparse_gradients_are_checked_and_unscaled():
    table = gluon.nn.Embedding(3, 1, sparse_grad=True)
    table.initialize(mx.init.Zero())
    trainer = trainer_of(table)
    for slope in (float("inf"), 2):
        with autograd.record():
            loss = table(nd.array([1])) * slope
        with amp.scale_loss(loss, trainer) as scaled:
            scaled.backward()
        amp.unscale(trainer)
        trainer.step(1)
    assert table.weight.data().tolist() == [[0], [-2], [0]]


def test_scaled_gradients_are_not_added_to_unscaled_ones(layer):
    layer.weight.grad_req = "add"
    trainer = trainer_of(layer)
    backward(layer, trainer, 1e-3)
    amp.unscale(trainer)
    with refuses(ValueError, "Call unscale once"):
        backward(layer, trainer, 1e-3)
    layer.zero_grad()
    backward(layer, trainer, 0.25)
    trainer.step(1)
    assert_close(layer.weight.data(), onp.float32([[-0.25, -0.5]]))
