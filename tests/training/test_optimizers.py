import copy
import pickle
from functools import partial

import numpy as np
import pytest

import autodiff as mx
from tests.support import assert_close, values
from tests.support.scenarios import matches_mxnet
from tests.training import scenarios

test_matches_mxnet = pytest.mark.filterwarnings("ignore:.*replaces the schedule's base_lr")(
    matches_mxnet(scenarios, "training", 1e-4)
)


def after(optimizer, grads, start=None, index=0):
    weight, updater = mx.nd.array(values(3) if start is None else start), mx.optimizer.get_updater(optimizer)
    for grad in grads:
        updater(index, mx.nd.array(grad), weight)
    return weight.asnumpy()


GRADS = [values(3, seed=seed) for seed in (1, 2, 3, 4)]


def test_update_takes_one_weight_or_lists():
    sgd = mx.optimizer.SGD(learning_rate=0.5, momentum=0.9)
    weights, grad = [mx.nd.ones(3) for _ in range(3)], mx.nd.array(GRADS[0])
    states = [sgd.create_state(index, weight) for index, weight in enumerate(weights)]
    sgd.update(0, weights[0], grad, states[0])
    sgd.update([1, 2], weights[1:], [grad, grad], states[1:])
    for weight, state in zip(weights, states, strict=True):
        assert_close(weight, 1 - 0.5 * GRADS[0])
        assert_close(state, -0.5 * GRADS[0])


def test_keywords_of_both_generations_agree():
    old = mx.optimizer.RMSProp(gamma1=0.5, gamma2=0.3, centered=True)
    new = mx.optimizer.create("RMSProp", rho=0.5, momentum=0.3, centered=True)
    assert_close(after(new, GRADS), after(old, GRADS))
    assert_close(
        after(mx.optimizer.AdaGrad(epsilon=2), GRADS[:1]), values(3) - 0.01 * GRADS[0] / np.sqrt(GRADS[0] ** 2 + 2)
    )


@pytest.mark.parametrize(("index", "rate", "decay"), [(0, 3, 0.5), (1, 1, 0), (2, 2, 4)])
def test_multipliers_by_name_and_index(index, rate, decay):
    sgd = mx.optimizer.SGD(learning_rate=1, wd=0.5, param_idx2name={0: "a_weight", 1: "a_bias", 2: "b_bias"})
    sgd.set_lr_mult({"a_weight": 3, 2: 2})
    sgd.set_wd_mult({"b_bias": 8})
    assert_close(after(sgd, GRADS[:1], index=index), values(3) - rate * (GRADS[0] + decay * values(3)))


class OneAtATime(mx.optimizer.Optimizer):
    def update(self, index, weight, grad, state):
        self._update_count(index)
        weight[:] -= self._get_lr(index) * grad


class InLists(mx.optimizer.Optimizer):
    def step(self, indices, weights, grads, states):
        self._update_count(indices)
        for weight, grad, rate in zip(weights, grads, self._get_lrs(indices), strict=True):
            weight[:] -= rate * grad


class Wrapping(mx.optimizer.SGD):
    def update(self, index, weight, grad, state):
        super().update(index, weight, grad * 2, state)


@pytest.mark.parametrize("kind", [mx.optimizer.SGD, OneAtATime, InLists, Wrapping])
@pytest.mark.parametrize("master", [False, True])
def test_small_steps_in_float16_need_a_master_copy(kind, master):
    mx.optimizer.Optimizer.register(kind)
    optimizer = mx.optimizer.create(kind.__name__, learning_rate=1e-4, multi_precision=master)
    weight, updater = mx.nd.ones(2, dtype="float16"), mx.optimizer.Updater(optimizer)
    for _ in range(20):
        updater([0], [mx.nd.ones(2, dtype="float16")], [weight])
    expected = 1 - master * 20e-4 * (2 if kind is Wrapping else 1)
    assert weight.tolist() == [np.float16(expected)] * 2
    assert optimizer.num_update == 20


def set_data(layer, path):
    layer.weight.set_data(mx.nd.full((1, 2), 5, dtype="float16"))


def write_a_view(layer, path):
    layer.weight.data()[0][:] = 5


def load_parameters(layer, path):
    mx.nd.save(path, {"weight": mx.nd.full((1, 2), 5, dtype="float16")})
    layer.load_parameters(path)


def initialize_again(layer, path):
    layer.initialize(mx.init.Constant(5), force_reinit=True)


@pytest.mark.parametrize("kind", [mx.optimizer.SGD, OneAtATime])
@pytest.mark.parametrize("write", [set_data, write_a_view, load_parameters, initialize_again])
def test_the_master_copy_follows_a_write_to_its_weight(kind, write, tmp_path):
    layer = mx.gluon.nn.Dense(1, in_units=2, use_bias=False, dtype="float16")
    layer.initialize(mx.init.One())
    trainer = mx.gluon.Trainer(layer.collect_params(), kind(learning_rate=0.25, multi_precision=True))
    for step in range(3):
        if step == 2:
            write(layer, str(tmp_path / "net.params"))
        with mx.autograd.record():
            y = layer(mx.nd.ones((1, 2), dtype="float16"))
        y.backward()
        trainer.step(1)
    assert layer.weight.data().tolist() == [[4.75, 4.75]]


def test_the_master_copy_keeps_its_digits_where_a_write_changes_nothing():
    weight = mx.nd.ones(2, dtype="float16")
    updater = mx.optimizer.Updater(mx.optimizer.SGD(learning_rate=2**-13, multi_precision=True))
    for _ in range(8):
        weight[0] = 3
        updater(0, mx.nd.ones(2, dtype="float16"), weight)
        updater.set_states(updater.get_states())
    assert weight[1].item() == 1 - 2**-10


@pytest.mark.parametrize(
    ("dialect", "options", "factor"),
    [(mx.np, {"learning_rate": 0.1}, 0.1), (mx.np, {}, 1), (mx.nd, {"learning_rate": 0.1}, 1)],
)
def test_adadelta_applies_its_rate_to_np_weights_alone(dialect, options, factor):
    weight = dialect.zeros(1)
    mx.optimizer.Updater(mx.optimizer.AdaDelta(**options))(0, dialect.ones(1), weight)
    assert weight.item() == pytest.approx(-factor * np.sqrt(1e-5 / (0.1 + 1e-5)))


@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "ftrl", "ftml", "adadelta"])
@pytest.mark.parametrize("schedule", scenarios.SCHEDULERS)
def test_a_schedule_without_a_rate_takes_the_one_its_optimizer_is_given(schedule, optimizer):
    name, options = scenarios.SCHEDULERS[schedule]
    make = partial(getattr(mx.lr_scheduler, name), **options | {"warmup_begin_lr": 0})
    taken = mx.optimizer.create(optimizer, learning_rate=0.3, lr_scheduler=make()).lr_scheduler
    assert [*map(taken, range(20))] == [*map(make(base_lr=0.3), range(20))]


def test_an_optimizers_default_rate_leaves_a_cosine_schedule_alone():
    assert mx.optimizer.Adam(lr_scheduler=mx.lr_scheduler.CosineScheduler(9)).learning_rate == 0.01


def test_langevin_noise_has_the_rate_as_its_variance_and_follows_the_seed():
    runs = []
    for seed in (1, 1, 2):
        mx.random.seed(seed)
        runs.append(after(mx.optimizer.SGLD(learning_rate=0.25), [np.full(4000, 8)], np.zeros(4000)))
    assert (runs[0].mean(), runs[0].var()) == pytest.approx((-1, 0.25), abs=0.03)
    assert np.array_equal(runs[0], runs[1]) and not np.array_equal(runs[0], runs[2])


def test_lbsgd_steps_by_the_mean_of_several_gradients():
    def optimizer():
        return mx.optimizer.LBSGD(batch_scale=2, warmup_epochs=1, updates_per_epoch=4, learning_rate=0.1)

    assert_close(after(optimizer(), GRADS[:1]), values(3))
    steps = 1.5 * np.mean(GRADS[:2], 0) + 2 * np.mean(GRADS[2:], 0)
    assert_close(after(optimizer(), GRADS), values(3) - 0.1 * steps)


def test_adamw_decays_by_the_rate_without_the_bias_correction():
    weight, mean, power = values(3).astype(float), 0, 0
    for count, grad in enumerate(GRADS, 1):
        mean, power = 0.9 * mean + 0.1 * grad, 0.999 * power + 0.001 * grad**2
        weight -= 0.1 * (mean / (1 - 0.9**count) / np.sqrt(power / (1 - 0.999**count)) + 0.5 * weight)
    assert_close(after(mx.optimizer.AdamW(learning_rate=0.1, wd=0.5, epsilon=0), GRADS), weight)


def test_nadam_moves_a_weight_alike_however_many_others_there_are():
    weights, updater = [mx.nd.array(values(3)) for _ in range(2)], mx.optimizer.Updater(mx.optimizer.Nadam())
    for grad in GRADS:
        updater([0, 1], [mx.nd.array(grad)] * 2, weights)
    assert_close(weights[1], after(mx.optimizer.Nadam(), GRADS))


@pytest.mark.parametrize(("name", "rate", "grad"), [("ftml", 0, 1), ("ftrl", 0, 1), ("adamax", 1, 0), ("lans", 1, 0)])
def test_a_zero_rate_or_gradient_leaves_the_weight(name, rate, grad):
    assert_close(after(mx.optimizer.create(name, learning_rate=rate), [np.full(3, grad)]), values(3))


def test_settings_can_change_between_updates():
    sgd, weight, grad = mx.optimizer.SGD(learning_rate=1), mx.nd.zeros(1), mx.nd.ones(1)
    updater = mx.optimizer.Updater(sgd)
    updater(0, grad, weight)
    sgd.momentum, sgd.clip_gradient = 0.5, 0.5
    updater(0, grad, weight)
    updater(0, grad, weight)
    updater.states[0] = mx.nd.array([8])
    updater(0, grad, weight)
    assert weight.item() == -1 - 0.5 - 0.75 + 3.5


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_used_updater_can_be_copied(duplicate):
    updater, weight = mx.optimizer.Updater(mx.optimizer.Adam()), mx.nd.array(values(3))
    updater(0, mx.nd.array(GRADS[0]), weight)
    duplicate(updater)(0, mx.nd.array(GRADS[1]), weight)
    assert_close(weight, after(mx.optimizer.Adam(), GRADS[:2]))


def test_a_schedule_can_be_read_in_any_order():
    schedule = mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=1)
    assert [schedule(update) for update in (7, 1, 3)] == [0.125, 1, 0.5]


SENSELESS = [
    ("adam", "beta1", 1),
    ("lamb", "beta2", 1),
    ("ftml", "beta2", 2),
    ("adamw", "epsilon", -1),
    ("nadam", "schedule_decay", -1e5),
    ("rmsprop", "gamma1", 2),
    ("adadelta", "rho", -0.1),
    ("sgd", "momentum", None),
    ("sgd", "wd", "1e-4"),
    ("sgd", "wd", float("nan")),
    ("sgd", "clip_gradient", "5"),
    ("adam", "begin_num_update", -1),
    ("adam", "begin_num_update", 0.5),
    ("lbsgd", "warmup_strategy", "cubic"),
]


@pytest.mark.parametrize(("kind", "name", "value"), SENSELESS)
def test_a_senseless_setting_is_refused_wherever_it_comes_from(kind, name, value):
    with pytest.raises(mx.MXNetError, match=f"{name} must be .*, got {value!r}"):
        mx.optimizer.create(kind, **{name: value})
    optimizer, spoiled = mx.optimizer.create(kind), mx.optimizer.create(kind)
    before = dict(vars(optimizer))
    with pytest.raises(mx.MXNetError, match=name):
        setattr(optimizer, name, value)
    vars(spoiled).update({name: value, "lr": 7})
    with pytest.raises(mx.MXNetError, match=f"optimizer states .*{name}"):
        mx.optimizer.Updater(optimizer).set_states(mx.optimizer.Updater(spoiled).get_states(dump_optimizer=True))
    assert vars(optimizer) == before


def test_a_senseless_schedule_in_a_file_is_refused():
    updater = mx.optimizer.Updater(mx.optimizer.SGD(lr_scheduler=mx.lr_scheduler.FactorScheduler(2)))
    vars(updater.optimizer.lr_scheduler)["step"] = 0
    with pytest.raises(mx.MXNetError, match="step must be at least 1"):
        updater.set_states(updater.get_states(dump_optimizer=True))


def test_settings_may_be_numpy_scalars_or_arrays_of_one_element():
    sgd = mx.optimizer.SGD(learning_rate=mx.nd.array([0.5]), wd=np.array([2.0]), begin_num_update=np.int64(3))
    assert_close(after(sgd, GRADS[:1]), -0.5 * GRADS[0])
    assert sgd.num_update == 4


def test_a_method_serves_as_a_schedule():
    sgd = mx.optimizer.SGD(learning_rate=9, lr_scheduler={1: 0.5, 2: 0.25}.get)
    assert_close(after(sgd, GRADS[:2]), values(3) - 0.5 * GRADS[0] - 0.25 * GRADS[1])


def test_an_update_of_no_weights_does_not_count():
    sgd = mx.optimizer.SGD()
    sgd.update([], [], [], [])
    assert sgd.num_update == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mx.optimizer.create("adamm"), "no optimizer 'adamm'"),
        (lambda: mx.optimizer.Adam(momentum=0.9), "Adam.*momentum"),
        (lambda: mx.optimizer.SGD().update(0, mx.nd.ones(3), mx.nd.ones(2), None), r"SGD.*\(3,\).*\(2,\)"),
        (lambda: mx.optimizer.Adam().update(0, mx.nd.ones(3), mx.nd.ones(3), None), "create_state"),
        (lambda: mx.optimizer.SGD().update(0, mx.nd.ones(3, dtype="int32"), mx.nd.ones(3), None), "int32"),
        (lambda: after(mx.optimizer.Optimizer(), GRADS), "Define update or step"),
        (lambda: after(mx.optimizer.contrib.GroupAdaGrad(), GRADS), "matrices"),
        (lambda: mx.optimizer.SGD(lr_scheduler=mx.lr_scheduler.PolyScheduler(5)).set_learning_rate(1), "scheduler"),
        (lambda: mx.optimizer.Adam(lr_scheduler=0.1), "must be a function"),
        (lambda: mx.lr_scheduler.MultiFactorScheduler([5, 5]), "rising"),
        (lambda: mx.lr_scheduler.FactorScheduler(0), "at least 1"),
        (lambda: mx.lr_scheduler.CosineScheduler(9, warmup_mode="cubic"), "cubic"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call()


def test_the_attribute_names_of_gluon_1():
    adagrad, lars = mx.optimizer.AdaGrad(eps=0.25), mx.optimizer.LARS(eps=0.25)
    assert (adagrad.float_stable_eps, lars.eps) == (0.25, 0.25)
    adagrad.float_stable_eps = lars.eps = 0.5
    assert (adagrad.epsilon, lars.epsilon) == (0.5, 0.5)
    assert mx.lr_scheduler.PolyScheduler(8, warmup_steps=3).max_steps == 5


def test_update_takes_a_plain_state_for_a_bfloat16_weight():
    sgd, weight = mx.optimizer.SGD(learning_rate=0.25, momentum=0.5), mx.nd.ones(2, dtype="bfloat16")
    state = sgd.create_state(0, weight)
    for _ in range(2):
        sgd.update(0, weight, mx.nd.ones_like(weight), state)
    assert weight.tolist() == [1 - 0.25 - 0.375] * 2


@pytest.mark.parametrize(
    ("name", "options", "text"),
    [("sgd", {"learning_rate": 0.2}, "SGD: its learning_rate, 0.2,"), ("adam", {}, "default learning_rate, 0.001,")],
)
def test_a_rate_that_replaces_a_schedules_own_warns(name, options, text):
    with pytest.warns(UserWarning, match=f"{text} replaces the schedule's base_lr, 0.5") as caught:
        mx.optimizer.create(name, lr_scheduler=mx.lr_scheduler.FactorScheduler(9, base_lr=0.5), **options)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "options", "schedule"),
    [
        ("sgd", {}, partial(mx.lr_scheduler.FactorScheduler, base_lr=0.5)),
        ("adam", {"learning_rate": 0.5}, partial(mx.lr_scheduler.FactorScheduler, base_lr=0.5)),
        ("adam", {"learning_rate": 0.5}, mx.lr_scheduler.FactorScheduler),
        ("adam", {}, partial(mx.lr_scheduler.CosineScheduler, base_lr=0.5)),
        ("ftrl", {}, partial(mx.lr_scheduler.FactorScheduler, base_lr=0.5)),
    ],
)
def test_a_schedule_that_loses_no_rate_gives_no_warning(name, options, schedule):
    assert mx.optimizer.create(name, lr_scheduler=schedule(9), **options).learning_rate == 0.5
