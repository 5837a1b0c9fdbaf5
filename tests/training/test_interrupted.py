"""Ctrl-C, as a real signal, at each call of a Python function in turn."""

import itertools
import signal
import sys

import pytest

import autodiff as mx
from autodiff import gluon, nd

DEVICES = [mx.cpu(0), mx.cpu(1)]


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def interrupted(work, call_number, files):
    """Whether `work` made that many calls from or to `files`. If so, Ctrl-C was pressed there."""
    calls, pressed = itertools.count(), []

    def press(frame, event, argument):
        is_counted = any(file in x.f_code.co_filename for x in (frame, frame.f_back) for file in files)
        # An exception in a generator or in the exit of a `with` would test Python's clean-up, not ours.
        is_plain = not frame.f_code.co_name.startswith(("__", "<", "forget", "_remove"))
        if is_counted and is_plain and next(calls) == call_number:
            pressed.append(True)
            signal.raise_signal(signal.SIGINT)

    before = sys.gettrace()
    sys.settrace(press)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    assert not pressed
    return False


def backward(weights):
    with mx.autograd.record():
        losses = [copy * 1 for weight in weights for copy in weight.list_data()]
    mx.autograd.backward(losses)


@pytest.mark.parametrize("devices", [DEVICES[:1], DEVICES])
@pytest.mark.parametrize("earlier_steps", [0, 1])
def test_a_step_is_made_and_counted_or_not_begun(earlier_steps, devices):
    adam = mx.optimizer.Adam(learning_rate=1)  # which takes 1 from a weight whose gradient is steady
    for call_number in itertools.count():
        weights = [gluon.Parameter(shape=(1,), init="zeros") for _ in range(2)]
        for weight in weights:
            weight.initialize(ctx=devices)
        adam.num_update, adam._index_update_count = 0, {}
        trainer = gluon.Trainer(weights, adam)
        for _ in range(earlier_steps):
            backward(weights)
            trainer.step(1)
        backward(weights)
        stopped = interrupted(lambda trainer=trainer: trainer.step(1), call_number, ["trainer.py", "fused.py"])
        trainer.step(1, ignore_stale_grad=True)  # which does nothing if the gradients were used
        found = [copy.item() for weight in weights for copy in weight.list_data()]
        assert found == pytest.approx([-1 - earlier_steps] * len(found), rel=1e-4), call_number
        assert adam.num_update == 1 + earlier_steps
        if not stopped:
            break
    assert call_number > 5


def test_a_step_for_fewer_weights_that_was_stopped_does_not_narrow_the_next():
    sgd = mx.optimizer.SGD(learning_rate=1)
    for call_number in itertools.count():
        weights = [gluon.Parameter(shape=(1,), init="zeros") for _ in range(2)]
        for weight in weights:
            weight.initialize()
        trainer = gluon.Trainer(weights, sgd)
        backward(weights)
        trainer.step(1)
        backward(weights[:1])
        stopped = interrupted(lambda trainer=trainer: trainer.step(1, True), call_number, ["updater.py"])
        backward(weights)
        trainer.step(1)
        assert weights[1].data().item() == -2
        if not stopped:
            break


CHANGES = {
    "first call": lambda layer: layer(nd.ones((1, 2))),
    "cast": lambda layer: layer.weight.cast("float64"),
    "move": lambda layer: layer.weight.reset_ctx(DEVICES),
    "initialize": lambda layer: layer.weight.initialize(ctx=DEVICES, force_reinit=True),
    "freeze": lambda layer: setattr(layer.weight, "grad_req", "null"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_parameter_stays_whole(change):
    for call_number in itertools.count():
        layer = gluon.nn.Dense(1, in_units=0 if change == "first call" else 2, use_bias=False)
        layer.initialize()
        stopped = interrupted(lambda layer=layer: CHANGES[change](layer), call_number, ["parameter.py"])
        if change == "first call":
            CHANGES[change](layer)
        weight = layer.weight
        found = [(copy.device, copy.dtype, copy.grad is None) for copy in weight.list_data()]
        assert found == [(device, weight.dtype, weight.grad_req == "null") for device in weight.list_ctx()]
        if not stopped:
            break
    assert call_number > 0


class Faltering(mx.optimizer.Optimizer):
    """Takes 1 from each weight in two writes, and once calls `trouble` between those of the second weight."""

    def __init__(self, trouble):
        super().__init__()
        self.troubles = {1: trouble}

    def update(self, index, weight, grad, state):
        weight -= 0.5
        self.troubles.pop(index, int)()
        weight[:] = weight - 0.5


def press(times):
    for _ in range(times):
        signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("devices", [DEVICES[:1], DEVICES])
@pytest.mark.parametrize(
    ("trouble", "error", "stopped", "retried"),
    [
        (lambda: press(1), KeyboardInterrupt, [-1, -1, -1], [-1, -1, -1]),
        (lambda: press(2), KeyboardInterrupt, [-1, -0.5, 0], [-1, -0.5, -1]),
        (lambda: 1 / 0, ZeroDivisionError, [-1, -0.5, 0], [-1, -0.5, -1]),
    ],
    ids=["Ctrl-C", "Ctrl-C twice", "error"],
)
def test_a_users_optimizer_updates_no_weight_twice(trouble, error, stopped, retried, devices):
    weights = [gluon.Parameter(shape=(1,), init="zeros") for _ in range(3)]
    for weight in weights:
        weight.initialize(ctx=devices)
    trainer = gluon.Trainer(weights, Faltering(trouble))
    backward(weights)
    with pytest.raises(error):
        trainer.step(1)
    assert [weight.data(devices[-1]).item() for weight in weights] == stopped
    with pytest.raises(mx.MXNetError, match="ignore_stale_grad=True"):
        trainer.step(1)
    trainer.step(1, ignore_stale_grad=True)
    assert [weight.data(devices[-1]).item() for weight in weights] == retried
