"""A `forward` that changes Python state, or whose arguments are equal without being alike, gives eager's answers."""

import random
import types
import warnings

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, np
from autodiff.gluon import nn
from tests.support import assert_close, compiled, values

GENERATOR = onp.random.default_rng(0)


class Stateful(nn.HybridBlock):
    def __init__(self, step):
        super().__init__()
        self.step, self.log, self.table, self.seen = step, [], {"counts": [0]}, set()
        self.weights, self.generators = onp.ones(3, "float32"), [random.Random(0)]
        self.schedule = types.SimpleNamespace(rate=1.0)
        self.scale = mx.gluon.Parameter("scale", shape=(3,), init="ones")
        self.initialize()

    def forward(self, x):
        return self.step(self, x)


def count(self, x):
    self.table["counts"][0] += 1
    return x * self.table["counts"][0]


def anneal(self, x):
    self.schedule.rate /= 2
    return x * self.schedule.rate


def write_to_a_numpy_array(self, x):
    self.weights[0] += 1
    return x * np.array(self.weights)


def set_after_use(self, x):
    scaled = x * self.scale.data()
    self.scale.set_data(onp.full(3, 2.0))
    return scaled


def initialise_again(self, x):
    self.scale.initialize(mx.init.Normal(), force_reinit=True)
    return x * self.scale.data()


def make_a_layer(self, x):
    layer = nn.Dense(3)
    layer.initialize()
    return layer(x)


EFFECTS = {
    "changes Stateful.log": lambda self, x: self.log.append(1) or x * len(self.log),
    "changes Stateful.seen": lambda self, x: self.seen.add(len(self.seen)) or x * len(self.seen),
    "changes Stateful.table": count,
    "changes Stateful.weights": write_to_a_numpy_array,
    "changes Stateful.schedule": anneal,
    "sets a parameter": set_after_use,
    "initialises the parameter 'scale'": initialise_again,
    "initialises the parameter": make_a_layer,
    "random generator": lambda self, x: x * self.generators[0].random(),
    "NumPy's random generator": lambda self, x: x * GENERATOR.random(),
    "leaves a mode switched": lambda self, x: x + autograd.set_training(True),
    "seeds": lambda self, x: mx.random.seed(3) or x + np.random.uniform(size=3),
}


@pytest.mark.parametrize("reason", EFFECTS)
def test_an_effect_that_replay_would_drop_runs_eagerly(reason, monkeypatch):
    def outcomes(hybridized):
        mx.random.seed(0)
        monkeypatch.setitem(globals(), "GENERATOR", onp.random.default_rng(0))
        block, found = Stateful(EFFECTS[reason]), []
        block.hybridize(hybridized)
        for _ in range(4):
            with autograd.predict_mode():
                found.append(block(np.array(values(2, 3))) + autograd.is_training())
        return found

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_close(np.stack(outcomes(True)), np.stack(outcomes(False)))
    (warning,) = caught
    assert reason in str(warning.message)


def test_a_table_that_is_filled_once_for_each_shape_compiles():
    def masked(self, x):
        self.table["rank"] = (x.ndim, 1.5)
        if len(x) not in self.table:
            self.table[len(x)] = np.arange(len(x))
        return x * self.table[len(x)]

    block = Stateful(masked)
    block.hybridize(strict=True)
    for size in (2, 3) * 2:
        block(np.ones(size))
    for size in (2, 3):
        block(np.ones(size))
    traces = len(block._trace_cache.history.traces)
    assert [block(np.ones(size)).tolist() for size in (2, 3)] == [[0, 1], [0, 1, 2]]
    assert len(block._trace_cache.history.traces) == traces


def test_a_parent_that_changes_a_childs_list_is_noticed():
    net = Stateful(lambda self, x: self.child.log.append(1) or self.child(x))
    net.child = Stateful(lambda self, x: x * 2)
    net.hybridize()
    with pytest.warns(mx.HybridizeWarning, match=r"Stateful\.log"):
        assert [net(np.ones(())).item() for _ in range(4)] == [2] * 4
    assert len(net.child.log) == 4


def test_equal_keys_and_ranges_are_told_apart():
    block, x = compiled(lambda x, table: x * next(iter(table))), np.ones(1, "int32")
    assert [block(x, {key: None}).dtype.kind for key in (1, 1.0)] == ["i", "f"]
    block = compiled(lambda x, steps: x * steps.stop)
    assert [block(x, range(0, stop, 2)).item() for stop in (3, 4)] == [3, 4]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_relu_of_negative_zero_is_zero(dtype):
    assert not onp.signbit(compiled(mx.npx.relu)(np.array([-0.0], dtype)).asnumpy())


def test_a_zoneout_cell_that_remembers_its_output_compiles_in_a_loop(numpy_mode):
    cell = mx.gluon.rnn.ZoneoutCell(mx.gluon.rnn.RNNCell(2, input_size=3), 0.4, 0.3)
    cell.initialize()

    def forward(x):
        cell.reset()
        return mx.npx.foreach(cell, x, [mx.np.ones((2, 2))])[0]

    block, found = compiled(forward), []
    for function in (block, forward):
        mx.random.seed(0)
        with mx.autograd.train_mode():
            found.append([function(mx.np.array(values(3, 2, 3, seed=seed))).asnumpy() for seed in range(4)])
    assert_close(*found)
