import inspect
import random

import numpy
import pytest

import autodiff as mx
from autodiff import autograd, gluon, np
from autodiff.gluon import nn


class Forward(gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, *rest):
        return self.function(x, *rest)


def hybridized(function, strict=True):
    block = Forward(function)
    block.hybridize(strict=strict)
    return block


def causes(explanation):
    return [row[1] for row in explanation.traces.rows]


def test_a_chain_is_one_kernel_that_names_its_operators():
    block = hybridized(lambda x: np.tanh(np.exp(x) * x))
    found = block.explain(np.ones(64))
    assert found.compiled and found.reason is None and not found.host_steps.rows
    assert [(row[0], row[3]) for row in found.kernels.rows] == [("forward", "np.exp, np.multiply, np.tanh")]
    assert "3 operators in 1 kernel and no host steps" in str(found) and "np.tanh" in found.graph.svg
    assert not block._trace_cache.traces


def test_host_steps_and_the_arena():
    found = hybridized(lambda x: np.linalg.inv(x + 1) * 2).explain(np.ones((32, 32)))
    ((phase, _, runs, operator, line),) = found.host_steps.rows
    assert (phase, runs, operator) == ("forward", 1, "np.linalg.inv") and "inv(x + 1)" in line
    assert found.arena_bytes >= 32 * 32 * 4


def test_gradient_kernels_belong_to_their_own_layers():
    net = nn.HybridSequential()
    net.add(nn.Dense(24, in_units=16), nn.Dense(8, in_units=24))
    net.initialize()
    with autograd.record():
        found = net.explain(np.ones((4, 16)))
    products = [row[4] for row in found.kernels.rows if row[0] == "backward" and row[1].startswith("product")]
    assert sorted(products) == ["0", "1", "1"]  # two weights' gradients, and that of the second layer's input
    assert "not hybridized yet" in str(found)


def test_the_kernels_of_a_loop_are_listed_once_for_its_operator():
    net = gluon.rnn.GRU(4)
    net.initialize()
    with autograd.record():
        rows = net.explain(np.ones((5, 2, 3))).kernels.rows
    repeated = {(row[0], row[3]) for row in rows if row[2] == 5 and row[1].startswith("product")}
    assert repeated == {("forward", "npx.rnn"), ("backward", "npx.rnn")}


def test_a_block_without_arrays():
    found = hybridized(lambda x: x).explain(3)
    assert "0 operators in 0 kernels" in found._repr_html_()


def test_why_it_was_traced_again():
    block = hybridized(lambda x, scale=1: x * scale)
    block(np.ones(2), 1), block(np.ones(3), 1), block(np.ones(2), 2)
    with autograd.train_mode():
        found = block.explain(np.ones(3, "float64"), 1)
    assert causes(found) == [
        "the first call",
        "the shape of argument 0 is (3,), not (2,) (against trace 1)",
        "argument 1 is 2, not 1 (against trace 1)",
        "training mode is on, not off; the dtype of argument 0 is float64, not float32 (against trace 2)",
    ]
    assert [row[0] for row in block.explain(np.ones(3), 1).traces.rows] == ["1", "2 (this call)", "3"]
    block.rate, line = 0.5, inspect.currentframe().f_lineno
    block(np.ones(2), 1)
    cause = causes(block.explain(np.ones(2), 1))[-1]
    assert cause.startswith(f"test_explain.py:{line} sets the attribute 'rate' of Forward")


@pytest.mark.parametrize("called", [False, True])
def test_why_it_stays_eager(called):
    def branching(x):
        return x if x.sum() < 0 else -x

    block = hybridized(branching, strict=not called)
    if called:
        with pytest.warns(mx.HybridizeWarning):
            block(np.ones(2))
    found = block.explain(np.ones(2))
    assert not found.compiled and found.graph is None
    assert found.source == (__file__, branching.__code__.co_firstlineno + 1)
    assert "x.sum() < 0" in str(found) and "x.sum() &lt; 0" in found._repr_html_()
    with pytest.raises(mx.MXNetError, match="plot_tape"):
        mx.viz.plot_block(block, np.ones(2))


def test_a_mutable_argument_and_a_write_that_is_not_made():
    x = np.ones(2)
    assert "is given a set" in hybridized(lambda x, other: x).explain(x, set()).reason
    assert hybridized(lambda x: x.__iadd__(1)).explain(x).compiled
    assert x.tolist() == [1, 1]


class Lazy(gluon.HybridBlock):
    """Fills in an attribute on its first call, after it has moved its statistics."""

    def __init__(self, in_channels):
        super().__init__()
        self.norm, self.drop, self.table = nn.BatchNorm(in_channels=in_channels), nn.Dropout(0.5), None
        self.dense = nn.Dense(2, in_units=in_channels)

    def forward(self, x):
        x = self.dense(self.drop(self.norm(x)))
        if self.table is None:
            self.table = np.arange(2)
        return x + self.table


@pytest.mark.parametrize("in_channels", [0, 3])
def test_nothing_changes(in_channels):
    def run(explain):
        mx.random.seed(1), random.seed(1), numpy.random.seed(1)
        net, x = Lazy(in_channels), np.arange(12).reshape(4, 3)
        net.initialize()
        net.hybridize(strict=True)
        with autograd.record():
            if explain:
                assert net.explain(x).compiled and net.table is None
                assert bool(net.dense.weight._deferred_init) == (not in_channels)
            y = net(x)
        values = [p.data().tolist() for p in net.collect_params().values()]
        return y.tolist(), values, random.random(), numpy.random.rand()

    assert run(explain=True) == run(explain=False)


def test_an_attribute_set_on_every_call_is_blamed_and_put_back():
    class Counting(gluon.HybridBlock):
        count = 0

        def forward(self, x):
            self.count += 1
            return x * self.count

    block = Counting()
    assert "sets the attribute 'count'" in block.explain(np.ones(1)).reason and block.count == 0


def test_a_plain_block_says_so():
    assert "plain Block" in str(nn.Sequential().explain(np.ones(1)))


@pytest.mark.parametrize("bound", [0, 1])
def test_an_operator_that_the_compiler_rewrites_is_still_named(bound):
    block = hybridized(lambda x: x / np.maximum(x.sum(), bound))
    assert "np.maximum" in str(block.explain(np.ones((4, 8))).kernels)
