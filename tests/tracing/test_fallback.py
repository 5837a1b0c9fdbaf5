"""The way out of a trace: what runs eagerly, and that it then gives eager's answers."""

import copy
import random
import warnings

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, np
from autodiff.gluon import nn
from tests.support import Apply, assert_close, compiled, gradients, values, variable

kept = []


def keep(x):
    kept.append(x * 2)
    return x + 1


ESCAPES = {
    "reads an array's value": lambda x: x * 2 if (x + 1).sum() > 0 else x,
    "shape that depends on values": lambda x: (x * 2)[x > 0],
    "changes kept": keep,
    "random generator": lambda x: x * random.random(),
    "NumPy's random generator": lambda x: x * onp.random.rand(),
}


@pytest.mark.parametrize("reason", ESCAPES)
def test_what_replay_would_get_wrong_runs_eagerly_with_one_warning(reason):
    def outcomes(function):
        random.seed(0)
        onp.random.seed(0)
        kept.clear()
        inputs = [np.array(values(2, 3) + shift) for shift in (2, -2, 0)]
        return [*map(function, inputs), *inputs, *kept]

    block = Apply(ESCAPES[reason])
    block.hybridize()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        actual = outcomes(block)
    (warning,) = caught
    assert reason in str(warning.message)
    assert warning.filename.endswith(("test_fallback.py", "blocks.py"))
    for got, expected in zip(actual, outcomes(ESCAPES[reason]), strict=True):
        assert_close(got, expected)
    with pytest.raises(mx.MXNetError, match=reason):
        outcomes(compiled(ESCAPES[reason]))


def test_gradients_and_views_survive_materialising():
    def function(x):
        y, scratch = np.tanh(mx.npx.dropout(x, p=0.3)), np.zeros((2, 3))
        row = scratch[1]
        scale = y.sum().item()
        scratch += scale
        return y * row

    block, results = Apply(function), []
    block.hybridize()
    for form in (function, block):
        mx.random.seed(5)
        with warnings.catch_warnings(action="ignore"):
            results.append(gradients(form, values(2, 3)))
    assert_close(*results)


def test_an_attribute_may_be_set_once_but_not_each_time():
    class Lazy(nn.HybridBlock):
        mask, calls = None, 0

        def forward(self, x, count):
            if self.mask is None:
                self.mask = np.ones(x.shape) * 3
            self.calls += count
            return x * self.mask + self.calls

    block = Lazy()
    block.hybridize(strict=True)
    assert [block(np.ones(()), 0).item() for _ in range(3)] == [3, 3, 3]
    assert block._trace_cache.traces
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning, match="sets the attribute 'calls'"):
        assert [block(np.ones(()), 1).item() for _ in range(4)] == [4, 5, 6, 7]


def test_clearing_an_attribute_does_not_read_its_array():
    class Scratch(nn.HybridBlock):
        def forward(self, x):
            self.doubled = x * 2
            result, self.doubled = self.doubled + 1, None
            return result

    block = Scratch()
    block.hybridize(strict=True)
    assert block(np.ones(())).item() == 3


def test_a_hook_keeps_the_parent_eager_and_its_children_compiled():
    net, seen = nn.HybridSequential(), []
    net.add(Apply(lambda x: x * 2))
    net[0].register_forward_hook(lambda block, inputs, output: seen.append(output.item()))
    net.hybridize()
    with pytest.warns(mx.HybridizeWarning, match="hook"):
        for number in (1, 2):
            net(np.array(number))
    assert seen == [2, 4]
    assert net[0]._trace_cache.traces


def test_mutable_arguments_are_not_frozen():
    block = Apply(lambda x, more: more.append(x * 2) or x + 1 if isinstance(more, list) else x + more[0])
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning):
        assert [block(np.ones(()), onp.full(1, n)).item() for n in (1.0, 2.0)] == [2, 3]
        block(np.ones(()), collected := [])
    assert [x.item() for x in collected] == [2]


def test_an_error_in_forward_leaves_no_trace_behind():
    def failing(x):
        kept.append(x * 2)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        compiled(failing)(np.ones(()))
    assert (kept[-1] + 1).item() == 3


def test_what_eager_code_does_to_an_argument_reaches_the_caller():
    def fill(x, w):
        x[:] = w * 3
        return x

    block, x, w = Apply(fill), np.zeros(1), variable(onp.ones(1, "float32"))
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning), autograd.record():
        assert block(x, w) is x
        out = x * 2
    out.backward()
    assert w.grad.item() == 6


def test_running_statistics_with_views(numpy_mode):
    norm, data = nn.BatchNorm(momentum=0.5, in_channels=2), values(4, 2)
    norm.initialize()
    view = norm.running_mean.data()[:1]
    block = compiled(lambda x, other: (norm(x), other + 0)[1])
    with autograd.train_mode():
        block(np.array(data), np.ones(1))
        with pytest.raises(mx.MXNetError, match="shares its memory"):
            block(np.array(data), view)


class Tabled(nn.HybridBlock):
    def __init__(self, generator=None):
        super().__init__()
        self.table, self.generator = onp.ones(1, "float32"), generator

    def forward(self, x):
        return x * np.array(self.table) + (self.generator.random() if self.generator else 0)


def test_augmented_assignment_and_shallow_copies_get_new_traces():
    block, x = Tabled(), np.ones(1)
    block.hybridize(strict=True)
    block(x)
    block.table *= 5
    assert block(x).item() == 5
    twin = copy.copy(block)
    twin.table = block.table * 2
    assert [block(x).item(), twin(x).item(), block(x).item()] == [5, 10, 5]


@pytest.mark.parametrize("make", [random.Random, onp.random.RandomState, onp.random.default_rng])
def test_a_generator_that_a_block_holds_is_not_frozen(make):
    block = Tabled(make(0))
    block.hybridize(strict=True)
    with pytest.raises(mx.MXNetError, match="random generator"):
        block(np.ones(1))


def test_the_warning_names_the_line_and_other_signatures_still_compile():
    def function(x):
        return x * (x.asnumpy().max() if len(x) == 2 else 1)

    block = Apply(function)
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning) as caught:
        assert [block(np.full(size, 3.0)).sum().item() for size in (2, 3, 2, 3)] == [18, 9, 18, 9]
    assert [(x.filename, x.lineno) for x in caught] == [(__file__, function.__code__.co_firstlineno + 1)]
    assert (len(block._trace_cache.eager), len(block._trace_cache.traces)) == (1, 1)


def test_backward_inside_forward_fills_the_callers_gradient():
    block = Apply(lambda x: (x * x).backward() or x * 1)
    block.hybridize(strict=True)
    for seed in range(2):
        x = variable(values(3, seed=seed))
        with autograd.record():
            block(x)
        assert_close(x.grad, 2 * values(3, seed=seed))
