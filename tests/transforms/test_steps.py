"""A whole training step under `jit` leaves everything as the eager function does."""

import gc
import signal
import weakref

import numpy
import pytest

import autodiff as mx
from autodiff import autograd, gluon, np
from autodiff.compiler.plan import Plan
from autodiff.gluon.contrib.estimator import Estimator
from tests.support import assert_close, refuses, values

pytestmark = pytest.mark.usefixtures("numpy_mode")
nn = gluon.nn


class Training:
    def __init__(self, optimizer="adam", **settings):
        mx.random.seed(3)
        first = nn.Dense(6, in_units=4, use_bias=False)
        self.net = nn.HybridSequential(first, nn.BatchNorm(), nn.Activation("tanh"), nn.Dropout(0.2), nn.Dense(3))
        self.net.initialize(mx.init.Xavier())
        self.parameters = self.net.collect_params()
        self.trainer = gluon.Trainer(self.parameters, optimizer, {"learning_rate": 0.05} | settings)
        self.loss_of = gluon.loss.SoftmaxCrossEntropyLoss()

    def gradients(self, x, y):
        with autograd.record():
            loss = self.loss_of(self.net(x), y)
        loss.backward()
        return loss

    def step(self, x, y):
        loss = self.gradients(x, y)
        self.trainer.step(len(x))
        return loss

    def clipped(self, x, y):
        self.gradients(x, y)
        norm = gluon.utils.clip_global_norm([p.grad() for p in self.parameters.values() if p.grad_req != "null"], 0.5)
        self.trainer.step(1)
        return norm

    def accumulated(self, x, y):
        losses = [self.gradients(x[part], y[part]) for part in (slice(2), slice(2, None))]
        self.trainer.step(len(x))
        self.net.zero_grad()
        return np.concatenate(losses)

    def at_a_rate(self, x, y, rate):
        self.trainer.set_learning_rate(rate)
        return self.step(x, y)

    def state(self):
        parameters, optimizer = self.parameters.values(), self.trainer.optimizer
        arrays = [p.data() for p in parameters] + [p.grad() for p in parameters if p.grad_req != "null"]
        arrays += [
            x for state in self.trainer._updaters[0].states.values() for x in mx.optimizer.fused.arrays_in(state)
        ]
        counts = [optimizer.num_update, self.trainer.learning_rate, *optimizer._index_update_count.values()]
        return [x.asnumpy() for x in arrays] + [numpy.array(counts, "float32")]


def batch(seed, size=5):
    return np.array(values(size, 4, seed=seed)), np.array(numpy.random.default_rng(seed).integers(3, size=size))


def compare(make, method, calls):
    """The compiled method, once it has done what the eager one does."""
    found = []
    for form in (lambda function: function, mx.jit(strict=True)):
        training = make()
        step = form(getattr(training, method))
        results = [step(*arguments) for arguments in calls]
        found.append([*results, *training.state(), np.random.uniform(size=2)])
    for expected, actual in zip(*found, strict=True):
        assert type(actual) is type(expected)
        assert_close(numpy.float32(actual), expected, 2e-4)
    return step


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "nadam", "lamb", "sgld"])
def test_a_step_is_the_eager_one(optimizer):
    def make():
        return Training(optimizer, wd=0.01, lr_scheduler=mx.lr_scheduler.FactorScheduler(2, 0.5))

    compare(make, "step", [batch(seed) for seed in range(6)])


def test_a_step_is_one_plan(monkeypatch):
    step = compare(Training, "step", [batch(seed) for seed in range(3)])
    calls, begin, arguments = [], Plan.begin, batch(0)
    monkeypatch.setattr(Plan, "begin", lambda *given: calls.append(1) or begin(*given))
    for other in ("run", "forward", "backward"):
        monkeypatch.setattr(Plan, other, None)
    step(*arguments)
    assert calls == [1]


def test_one_trace_serves_every_batch_size_and_rate():
    step = compare(Training, "at_a_rate", [(*batch(size, size), 0.1 / size) for size in range(3, 13)])
    assert len(step.explain(*batch(0), 0.3).traces.rows) <= 4


def test_clipping_by_the_global_norm():
    compare(Training, "clipped", [batch(seed) for seed in range(4)])


def test_gradients_accumulate():
    def make():
        training = Training("sgd", momentum=0.9)
        training.parameters.setattr("grad_req", "add")
        return training

    compare(make, "accumulated", [batch(seed) for seed in range(4)])
    compare(make, "gradients", [batch(seed) for seed in range(4)])


def test_changes_between_steps_are_followed(tmp_path):
    def run(form):
        training = Training()
        step = form(training.step)
        changes = [
            lambda: training.trainer.save_states(str(tmp_path / "states")),
            lambda: training.trainer.set_learning_rate(0.2),
            lambda: setattr(training.net[4].weight, "lr_mult", 0.1),
            lambda: training.net[0].weight.set_data(np.ones((6, 4))),
            lambda: setattr(training.trainer.optimizer, "clip_gradient", 0.01),
            lambda: training.trainer.load_states(str(tmp_path / "states")),
            lambda: setattr(training.net[4].bias, "grad_req", "null"),
            lambda: training.step(*batch(9)),
        ]
        for seed, change in enumerate(changes):
            step(*batch(seed))
            step(*batch(seed))
            change()
        step(*batch(0))
        return training.state()

    for actual, expected in zip(run(mx.jit(strict=True)), run(lambda function: function), strict=True):
        assert_close(actual, expected, 1e-3)


def test_two_networks_train_against_each_other():
    class Adversaries(Training):
        def __init__(self):
            super().__init__()
            self.maker = nn.Dense(4, in_units=2)
            self.maker.initialize()
            self.other = gluon.Trainer(self.maker.collect_params(), "sgd", {"momentum": 0.9})

        def both(self, x, y):
            with autograd.record():
                fake = self.maker(np.random.normal(size=(5, 2)))
                loss = self.loss_of(self.net(x), y) + self.loss_of(self.net(fake.detach()), 0 * y)
            loss.backward()
            self.trainer.step(5)
            with autograd.record():
                loss = self.loss_of(self.net(fake), y)
            loss.backward()
            self.other.step(5)
            return self.maker.weight.data() + loss.sum()

    compare(Adversaries, "both", [batch(seed) for seed in range(4)])


def test_an_estimator_makes_whole_steps_of_a_hybridized_network(monkeypatch):
    calls, commit, found = [], Plan.commit, []
    monkeypatch.setattr(Plan, "commit", lambda *given: calls.append(1) or commit(*given))
    for hybridized in (False, True):
        training = Training()
        training.net.hybridize(hybridized, strict=True)
        estimator = Estimator(training.net, training.loss_of, trainer=training.trainer)
        history = estimator.fit([batch(seed, size) for seed, size in enumerate([5, 5, 5, 3])], epochs=2)
        found.append([*training.state(), numpy.float32(history.batch_losses)])
    assert len(calls) >= 6
    for expected, actual in zip(*found, strict=True):
        assert_close(actual, expected, 1e-3)


def warm():
    training = Training()
    step = mx.jit(training.step, strict=True)
    for seed in range(3):
        step(*batch(seed))
    return training, step


def weights(training):
    return [p.data().asnumpy() for p in training.parameters.values() if p.grad_req != "null"]


def test_a_bad_label_leaves_the_weights():
    training, step = warm()
    before = weights(training)
    with refuses(IndexError, "7"):
        step(batch(0)[0], np.array([0, 1, 7, 0, 0], batch(0)[1].dtype))
    numpy.testing.assert_equal(weights(training), before)
    assert training.trainer.optimizer.num_update == 3


@pytest.mark.parametrize(("stage", "count"), [("begin", 3), ("commit", 4)])
def test_ctrl_c_leaves_no_step_or_a_whole_one(monkeypatch, stage, count):
    expected = Training()
    for seed in range(count):
        expected.step(*batch(seed))
    training, step = warm()
    run = getattr(Plan, stage)
    monkeypatch.setattr(Plan, stage, lambda *given: [run(*given), signal.raise_signal(signal.SIGINT)][0])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    with pytest.raises(KeyboardInterrupt):
        step(*batch(3))
    signal.signal(signal.SIGINT, handler)
    assert training.trainer.optimizer.num_update == count
    for actual, wanted in zip(weights(training), weights(expected), strict=True):
        assert_close(actual, wanted, 2e-4)


def test_a_stale_gradient_is_refused_as_eagerly():
    training, _ = warm()
    with pytest.raises(UserWarning, match="no backward pass has reached"):
        mx.jit(lambda x: [training.trainer.step(1), x + 1][1])(np.ones(2))


def test_a_loss_scale_is_each_replay_s_own():
    class Scaled(Training):
        def __init__(self):
            super().__init__("sgd")
            mx.amp.init_trainer(self.trainer)
            self.trainer._amp_loss_scaler._scale_seq_len = 2

        def scaled(self, x, y, clips):
            with autograd.record(), mx.amp.scale_loss(self.loss_of(self.net(x), y), self.trainer) as loss:
                loss.backward()
            if clips:
                mx.amp.unscale(self.trainer)
                gluon.utils.clip_global_norm([self.net[4].weight.grad()], 0.1)
            self.trainer.step(len(x))
            return loss

    compare(Scaled, "scaled", [(*batch(seed), seed > 4) for seed in range(10)])


def test_a_schedule_is_asked_once_for_each_step(tmp_path):
    asked = []
    training = Training("sgd", lr_scheduler=lambda count: asked.append(count) or 0.1)
    step = mx.jit(training.step, strict=True)
    for size in (2, 2, 3, 4):
        step(*batch(0, size))
    assert asked == [1, 2, 3, 4]


def test_states_are_saved_after_a_scheduled_step(tmp_path):
    training = Training(lr_scheduler=mx.lr_scheduler.FactorScheduler(2, 0.5))
    mx.jit(training.step, strict=True)(*batch(0))
    training.trainer.save_states(str(tmp_path / "states"))
    training.step(*batch(0))
    training.trainer.load_states(str(tmp_path / "states"))
    assert training.trainer.optimizer.num_update == 1


@pytest.mark.parametrize("is_seen_first", [True, False])
def test_settings_that_change_round_a_step_apply_in_their_order(is_seen_first):
    def run(form):
        training = Training("sgd")
        optimizer = training.trainer.optimizer

        def later():
            optimizer.set_learning_rate(0.5)
            return optimizer.num_update

        def frozen(x, y):
            training.net[0].weight.lr_mult = 0
            training.step(x, y)
            training.net[0].weight.lr_mult = 1
            return later()

        step = form(frozen if is_seen_first else lambda x, y: [training.step(x, y), later()][1])
        assert [step(*batch(seed)) for seed in range(3)] == [1, 2, 3]
        return training.state()

    with pytest.warns(mx.HybridizeWarning, match="uses an optimizer's settings"):
        for actual, expected in zip(run(mx.jit), run(lambda function: function), strict=True):
            assert_close(actual, expected, 2e-4)


def test_a_dropped_trainer_takes_its_states_along():
    training, step = warm()
    state = weakref.ref(next(iter(training.trainer._updaters[0].states.values()))[0])
    training.trainer = gluon.Trainer(training.parameters, "sgd")
    gc.collect()
    assert state() is None
    step(*batch(0))
    assert training.trainer.optimizer.num_update == 1
