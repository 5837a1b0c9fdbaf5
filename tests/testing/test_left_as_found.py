"""A check changes nothing, whether it passes, fails or meets an error."""

import contextlib
import random

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, nd, np
from autodiff.testing import check_export, check_gradients, check_hybridize
from tests.support import assert_close, compiled, values, variable
from tests.testing import faults
from tests.testing.faults import Host, batch

CHECKS = [check_hybridize, check_gradients, check_export]


def refuses_large_batches(x):
    return np.sin(x) if len(x) < 7 else 1 / 0


def training_run(function, interruption, hybridized):
    """All that two steps give, with `interruption` before each, and between its forward and backward passes."""
    mx.random.seed(1)
    random.seed(1)
    onp.random.seed(1)
    net, x, seen = Host(function), variable(values(6, 4)), []
    net.hybridize(hybridized, strict=True)
    net.head.setattr("grad_req", "add")
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd")
    interruption(net, x)
    for _ in range(2):
        with autograd.record():
            out = net(x)
            interruption(net, x)
        out.backward()
        trainer.step(1)
        parameters = net.collect_params().values()
        seen += [out, x.grad, *[p.data() for p in parameters], *[p.grad() for p in parameters if p.grad_req != "null"]]
        seen = [item.copy() for item in seen]
    assert [block._active for block in (net, net.head)] == [hybridized] * 2
    assert not hybridized or net._trace_cache.strict
    draws = [np.random.uniform().item(), random.random(), onp.random.rand()]
    return [(type(x), x.dtype, x.asnumpy().tobytes()) for x in seen], draws


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(
    ("function", "hybridized", "rows"),
    [
        (np.sin, True, 6),
        (lambda x: faults.bad_slope(faults.bad_forward(x * 30)), False, 6),
        (refuses_large_batches, True, 7),
    ],
    ids=["passing", "failing", "raising"],
)
def test_training_goes_on_as_if_there_had_been_no_check(check, function, hybridized, rows, numpy_mode):
    def interruption(net, x):
        with contextlib.suppress(AssertionError, ZeroDivisionError):
            check(net, x if rows == 6 else np.ones((rows, 4)))

    assert training_run(function, interruption, hybridized) == training_run(function, lambda *_: None, hybridized)


@pytest.mark.parametrize("check", CHECKS)
def test_deferred_parameters_stay_deferred(check):
    layer = mx.gluon.nn.Dense(2)
    layer.initialize()
    check(layer, batch(nd))
    assert layer(nd.ones((1, 9))).shape == (1, 2)


@pytest.mark.parametrize("check", CHECKS)
def test_traces_are_neither_dropped_nor_added(check):
    block = compiled(lambda x: x * 2)
    traces = block._trace_cache.history.traces
    block(np.ones(3))
    check(block, np.ones(4))
    block(np.ones(3))
    assert len(traces) == 1
    block(np.ones(4))
    assert len(traces) == 2


@pytest.mark.parametrize("check", [check_hybridize, check_gradients])
def test_the_gradient_of_a_captured_array_is_kept_wherever_it_hides(check):
    near, far = variable(values(4)), variable(values(4, seed=1))
    near.grad[:], far.grad[:] = 7, 8
    fetch = {0: far}.get
    check(lambda x: x * near * fetch(0), batch())
    assert_close([near.grad, far.grad], [onp.full(4, 7.0), onp.full(4, 8.0)])
