"""`autograd.Function` inside a hybridized block."""

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, np
from autodiff.core.errors import HybridizeError, HybridizeWarning
from tests.support import Apply, SumAndProduct, assert_close, both_dialects, compiled, values, variable


class Gate(autograd.Function):
    """The identity, with a gradient that is scaled, and blocked where the input is negative."""

    def __init__(self, scale):
        self.scale = scale

    def forward(self, x):
        self.open = x > 0
        return x

    def backward(self, grad):
        return np.array(grad.asnumpy() * self.open.asnumpy() * self.scale)


@both_dialects
def test_each_compiled_call_has_its_own_saved_arrays(F):
    block = compiled(lambda x, y: SumAndProduct()(x * 2, y)[1] + 1)
    pairs = [[variable(values(3, seed=seed + at), F=F) for at in (0, 1)] for seed in (0, 2, 4)]
    with autograd.record():
        results = [block(x, y) for x, y in pairs]
    for result, (x, y) in [*zip(results, pairs, strict=True)] * 2:
        result.backward(retain_graph=True)
        assert_close(result, 2 * x.asnumpy() * y.asnumpy() + 1)
        assert_close(x.grad, 2 * y.asnumpy())
        assert_close(y.grad, 2 * x.asnumpy())


def test_backward_may_read_values_and_attributes(tmp_path):
    block = compiled(lambda x: Gate(-3)(Gate(2)(x) + 1))
    for seed in range(3):
        x = variable(data := values(6, seed=seed))
        with autograd.record():
            y = block(x)
        y.backward()
        assert_close(y, data + 1)
        assert_close(x.grad, -6.0 * (data > 0))
    with pytest.warns(UserWarning, match="only the forward of Gate"):
        graph, _ = block.export(str(tmp_path / "gate"))
    assert_close(mx.gluon.SymbolBlock.imports(graph, ["data"])(x), data + 1)


class Reading(Gate):
    def forward(self, x):
        return np.array(super().forward(x).asnumpy())


@pytest.mark.parametrize(
    ("make", "reason"),
    [(lambda: Gate(onp.array(2.0)), "mutable object"), (lambda: Gate([2.0]), "mutable"), (lambda: Reading(2), "reads")],
)
def test_what_cannot_be_replayed_runs_eagerly(make, reason):
    x, block = variable(values(6)), Apply(lambda x: make()(x * 3))
    block.hybridize()
    with autograd.record():
        with pytest.raises(HybridizeError, match=reason):
            compiled(block.function)(x)
        with pytest.warns(HybridizeWarning, match=reason):
            y = block(x)
    y.backward()
    assert_close(x.grad, 6.0 * (values(6) > 0))


def test_an_instance_that_outlives_the_call_is_the_one_that_runs():
    class Watch(autograd.Function):
        def forward(self, x):
            return x

        def backward(self, grad):
            self.seen = grad
            return grad

    watch = Watch()
    block = Apply(lambda x: watch(x + 1) * 5)
    block.hybridize()
    with autograd.record():
        y = block(variable(values(2)))
    y.backward()
    assert_close(watch.seen, [5, 5])
