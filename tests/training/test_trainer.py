import copy
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import autodiff as mx
from autodiff import gluon
from autodiff.compiler import pipeline
from tests.support import assert_close, values

DEVICES = [mx.cpu(0), mx.cpu(1)]
X = values(4, 2)


def model(ctx=None, first_number=0):
    net = gluon.nn.Sequential()
    for number, (units, in_units) in enumerate([(3, 2), (1, 3)], first_number):
        net.add(gluon.nn.Dense(units, in_units=in_units, use_bias=False, prefix=f"dense{number}_"))
    net.initialize(ctx=ctx)
    for layer in net:
        layer.weight.set_data(values(*layer.weight.shape))
    return net


def backward(net, devices=DEVICES[:1]):
    with mx.autograd.record():
        losses = [net(part) ** 2 for part in gluon.utils.split_and_load(X, devices)]
    mx.autograd.backward(losses)


def train(net, trainer, steps, devices=DEVICES[:1]):
    for _ in range(steps):
        backward(net, devices)
        trainer.step(len(X))
    return np.concatenate([layer.weight.data(devices[-1]).asnumpy().ravel() for layer in net])


def scheduled(net, name="adam", **options):
    schedule = mx.lr_scheduler.FactorScheduler(1, 0.5)
    return gluon.Trainer(net.collect_params(), name, {"learning_rate": 0.1, "lr_scheduler": schedule, **options})


def test_a_step_is_one_plan_whatever_the_rate_and_batch_size(monkeypatch):
    net = model()
    trainer, programs, compile_update = gluon.Trainer(net.collect_params(), "sgd"), [], pipeline.compile_update
    monkeypatch.setattr(pipeline, "compile_update", lambda *given: programs.append(given) or compile_update(*given))
    for rate, batch_size in [(0.1, 4), (0.02, 3)]:
        backward(net)
        expected = net[0].weight.data() - rate / batch_size * net[0].weight.grad()
        trainer.set_learning_rate(rate)
        trainer.step(batch_size)
        assert_close(net[0].weight.data(), expected)
    assert len(programs) == 1


def test_a_shared_parameter_is_updated_once():
    net = model()
    backward(net)
    weight = net[0].weight
    expected = weight.data() - 0.01 * weight.grad()
    gluon.Trainer({"a": weight, "b": weight}, "sgd").step(1)
    assert_close(weight.data(), expected)


def test_stale_gradients_are_refused_or_skipped():
    net = model()
    trainer = gluon.Trainer(net.collect_params(), "sgd")
    with mx.autograd.record():
        net[0](mx.nd.array(X)).backward()
    with pytest.raises(mx.MXNetError, match=r"dense1_weight.*ignore_stale_grad"):
        trainer.step(1)
    assert_close(net[0].weight.data(), values(3, 2))
    trainer.step(1, ignore_stale_grad=True)
    trainer.step(1, ignore_stale_grad=True)
    assert_close(net[0].weight.data(), values(3, 2) - 0.01 * X.sum(0))
    assert_close(net[1].weight.data(), values(1, 3))


def test_two_devices_train_as_one():
    one, two, by_halves = model(), model(DEVICES), model(DEVICES)
    expected = train(one, scheduled(one), 2)
    assert_close(train(two, scheduled(two), 2, DEVICES), expected)
    trainer = scheduled(by_halves)
    for _ in range(2):
        backward(by_halves, DEVICES)
        trainer.allreduce_grads()
        assert_close(*by_halves[0].weight.list_grad())
        trainer.update(len(X))
    assert_close(train(by_halves, trainer, 0, DEVICES), expected)


def test_training_goes_on_after_a_cast_a_reset_and_a_copy():
    plain, net = model(), model()
    trainer = scheduled(net)
    train(net, trainer, 1)
    net.cast("float64")
    backward(net)
    trainer.step(len(X))
    net.cast("float32")
    net, trainer = copy.deepcopy((net, trainer))
    assert_close(train(net, trainer, 1), train(plain, scheduled(plain), 3))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_trainer_that_has_stepped_can_be_copied_with_its_model(duplicate):
    net = model()
    trainer = scheduled(net)
    train(net, trainer, 2)
    twin, twins_trainer = duplicate((net, trainer))
    np.testing.assert_array_equal(train(twin, twins_trainer, 2), train(net, trainer, 2))


def test_a_negative_batch_size_climbs_the_gradient():
    net = model()
    backward(net)
    expected = net[0].weight.data() + 0.01 * net[0].weight.grad()
    gluon.Trainer(net.collect_params(), "sgd").step(-1)
    assert_close(net[0].weight.data(), expected)


@pytest.mark.parametrize("name", ["adam", "lamb"])
def test_skipping_weights_at_random_compiles_little_until_the_choice_settles(name, monkeypatch):
    weights = [gluon.Parameter(shape=(3,), init=mx.init.Constant(number + 1)) for number in range(10)]
    for weight in weights:
        weight.initialize()
    expected, one_by_one = [weight.data().copy() for weight in weights], mx.optimizer.Updater(mx.optimizer.create(name))
    trainer, programs, compile_update = gluon.Trainer(weights, name), [], pipeline.compile_update
    monkeypatch.setattr(pipeline, "compile_update", lambda *given: programs.append(given) or compile_update(*given))

    def step(chosen):
        with mx.autograd.record():
            losses = [weights[at].data() ** 2 for at in chosen]
        mx.autograd.backward(losses)
        trainer.step(1, ignore_stale_grad=True)
        for at in chosen:
            one_by_one(at, 2 * expected[at], expected[at])

    random = np.random.RandomState(0)
    for _ in range(20):
        step(random.permutation(10)[:7].tolist())
    assert len(programs) <= 5  # one of them for `one_by_one`
    programs.clear()
    for _ in range(40):
        step(range(10))
    assert len(programs) == 1
    for weight, reference in zip(weights, expected, strict=True):
        np.testing.assert_array_equal(weight.data().asnumpy(), reference.asnumpy())


class Remembering(mx.optimizer.Optimizer):
    calls = 0

    def create_state(self, index, weight):
        return {"sum": mx.nd.zeros_like(weight), "more": [np.float32(1), np.ones(2), None]}

    def update(self, index, weight, grad, state):
        self._update_count(index)
        self.calls += 1
        state["sum"] += grad
        weight -= state["sum"] * (0.01 / self.calls)


mx.optimizer.register(Remembering)


@pytest.mark.parametrize(("name", "options"), [("adam", {}), ("lars", {"momentum": 0.9}), ("remembering", {})])
def test_states_resume_exactly_even_when_names_sort_differently(tmp_path, name, options):
    net, again = model(), model(first_number=9)
    trainer, resumed = scheduled(net, name, **options), scheduled(again, name, **options, learning_rate=7, wd=1)
    train(net, trainer, 2)
    trainer.save_states(tmp_path / "states")
    for layer, source in zip(again, net, strict=True):
        layer.weight.set_data(source.weight.data())
    resumed.load_states(tmp_path / "states")
    assert resumed.learning_rate == 0.05
    if name == "remembering":  # its arithmetic depends on the order of its calls
        assert resumed.optimizer.calls == 4
        assert_close(resumed._updaters[0].states[1]["sum"], trainer._updaters[0].states[0]["sum"])
    else:
        np.testing.assert_array_equal(train(again, resumed, 2), train(net, trainer, 2))


def test_a_file_in_the_first_format_still_loads():
    updater = mx.optimizer.Updater(mx.optimizer.SGD())
    updater.set_states((Path(__file__).parent.parent / "fixtures" / "sgd_format_1.states").read_bytes())
    assert (updater.optimizer.momentum, updater.optimizer.num_update) == (0.5, 1)
    assert updater.states[0].tolist() == [-0.25, -0.5]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: pickle.dumps({0: None}), "pickle"),
        (lambda content: b"", "not a file of optimizer states"),
        (lambda content: content[:-1], "cut short"),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), "damaged"),
        (lambda content: content[:8] + b"\x02" + content[9:], "format 2"),
    ],
)
def test_damaged_states_are_refused(damage, message):
    updater = mx.optimizer.Updater(mx.optimizer.SGD())
    with pytest.raises(mx.MXNetError, match=message):
        updater.set_states(damage(updater.get_states()))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda net: scheduled(net, "sgd"), "with Adam, but this optimizer has SGD"),
        (lambda net: gluon.Trainer(net.collect_params(), "adam"), "FactorScheduler"),
        (lambda net: scheduled(net[0]), "2 parameters, not 1"),
    ],
)
def test_states_of_another_setup_are_refused(tmp_path, make, message):
    scheduled(model()).save_states(tmp_path / "states")
    with pytest.raises(mx.MXNetError, match=f"states: .*{message}"):
        make(model()).load_states(tmp_path / "states")


def test_a_checkpoint_is_told_from_a_states_file(tmp_path):
    trainer = scheduled(model())
    trainer.save_checkpoint(tmp_path / "run")
    with pytest.raises(mx.MXNetError, match=r"Use Trainer\.load_checkpoint"):
        trainer.load_states(tmp_path / "run")


def without_kvstore(params):
    net = model(DEVICES)
    train(net, gluon.Trainer(net.collect_params(), "sgd", kvstore=None), 1, DEVICES)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda params: gluon.Trainer(model(), "sgd"), "collect_params"),
        (lambda params: gluon.Trainer(params, "sgd", kvstore="dist_async"), "parameter server"),
        (lambda params: gluon.Trainer(params, "sgd", compression_params={"type": "2bit"}), "compression"),
        (lambda params: gluon.Trainer(params, mx.optimizer.SGD(), {"wd": 1}), "built already"),
        (lambda params: gluon.Trainer(params, "sgd").step(0), "other than 0"),
        (lambda params: gluon.Trainer([gluon.Parameter("w")], "sgd").step(1), "not initialised"),
        (without_kvstore, "drift apart"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(mx.MXNetError, match=message):
        call(model().collect_params())


@pytest.mark.parametrize("hybridized", [False, True])
def test_update_refuses_gradients_that_were_not_summed(hybridized):
    net = gluon.nn.Dense(1, in_units=2, use_bias=False)
    net.initialize("zeros", DEVICES)
    net.hybridize(hybridized, strict=True)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1})
    for _ in range(3):  # nor does an earlier sum serve
        with mx.autograd.record():
            losses = [net(part) for part in gluon.utils.split_and_load(X, DEVICES)]
        mx.autograd.backward(losses)
        with pytest.raises(ValueError, match=r"have not been summed\. Call allreduce_grads"):
            trainer.update(1)
        trainer.allreduce_grads()
    net.weight.grad(DEVICES[0])[:] *= 2
    trainer.update(1)
    assert_close(net.weight.data(DEVICES[1]), [-2 * X.sum(0)])


def test_update_takes_gradients_that_the_program_has_summed():
    net, whole = model(DEVICES), model()
    backward(net, DEVICES)
    for layer in net:
        total = sum(grad.asnumpy() for grad in layer.weight.list_grad())
        for grad in layer.weight.list_grad():
            grad[:] = total
    backward(whole)
    expected = whole[0].weight.data().asnumpy() - whole[0].weight.grad().asnumpy()
    gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1}).update(1)
    assert_close(net[0].weight.data(DEVICES[1]), expected)


@pytest.mark.parametrize("form", [lambda step: step, partial(mx.jit, strict=True)], ids=["eager", "compiled"])
@pytest.mark.parametrize(("options", "expected"), [({}, 1 - 8 / 1024), ({"multi_precision": False}, 1)])
def test_a_bfloat16_weight_keeps_small_steps_by_default(form, options, expected):
    weight = gluon.Parameter(shape=(1,), init="ones", dtype="bfloat16")
    weight.initialize()
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1 / 1024, **options})

    @form
    def step(x):
        with mx.autograd.record():
            loss = weight.data() * x
        loss.backward()
        trainer.step(1)
        return loss

    for _ in range(8):
        step(mx.nd.ones(1, dtype="bfloat16"))
    assert weight.data().item() == expected


@pytest.mark.parametrize("saved", [None, False, True])
@pytest.mark.parametrize("loading", [None, False, True])
def test_states_resume_under_any_multi_precision(saved, loading, tmp_path):
    nets = [model(), model()]
    for net in nets:
        net.cast("bfloat16")
    first, second = (
        gluon.Trainer(net.collect_params(), "adam", {"multi_precision": given})
        for net, given in zip(nets, (saved, loading), strict=True)
    )
    train(nets[0], first, 2)
    first.save_checkpoint(tmp_path / "checkpoint")
    second.load_checkpoint(tmp_path / "checkpoint")
    assert train(nets[1], second, 3).tolist() == train(nets[0], first, 3).tolist()
