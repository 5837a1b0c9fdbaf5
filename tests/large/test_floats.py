"""Arithmetic, sums and Dense in float32, past 2^31."""

import numpy as onp
import pytest

from autodiff import gluon, init, nd, np
from tests.large.patterns import PERIOD, ROW, assert_holds, pattern, patterned, rows_past, view


@pytest.fixture(scope="module")
def x(edge):
    x = patterned(rows_past(edge), "float32")
    view(x)[...] *= onp.float32(0.01)  # so that sums must round
    return x


def elements(at):
    return (pattern(at).astype("float32") * onp.float32(0.01)).astype("float64")


def test_creation(call, x):
    made = call(lambda _: nd.linspace(0, 1, x.size), np.ones(1))
    assert_holds(made, (x.size,), "float32", lambda at: at / (x.size - 1), rtol=1e-7)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        pytest.param(np.exp, onp.exp, id="exp"),
        pytest.param(np.log, onp.log, id="log"),
        pytest.param(lambda x: x**3, lambda x: x**3, id="cube"),
        pytest.param(lambda x: x**1.5, lambda x: x**1.5, id="power"),
    ],
)
def test_functions(call, x, function, reference):
    assert_holds(call(function, x), x.shape, "float32", lambda at: reference(elements(at)), rtol=1e-6)


def test_broadcast_division(call, x):
    divisors = nd.arange(1, len(x) + 1).reshape((-1, 1))
    quotients = call(nd.broadcast_div, x.as_nd_ndarray(), divisors)
    assert_holds(quotients, x.shape, "float32", lambda at: elements(at) / (at // ROW + 1), rtol=1e-6)


def sum_of(first, stride, count):
    """The float64 sum of `count` elements that lie `stride` apart, from each position in `first`."""
    steps = onp.arange(PERIOD)
    times = count // PERIOD + (steps < count % PERIOD)
    return elements(first[:, None] + stride * steps) @ times


@pytest.mark.parametrize(
    ("shape", "axis"), [((-1,), 0), ((-1, ROW), 0), ((-1, ROW), 1), ((4, -1), 0), ((-1, 2), 0)], ids=str
)
@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_sums_and_means_along_any_axis(call, x, reduce, shape, axis):
    lines = x.reshape_view(shape)
    count, stride = lines.shape[axis], lines.size // len(lines) if axis == 0 else 1

    def expected(at):
        return sum_of(at if axis == 0 else at * count, stride, count) / (count if reduce == "mean" else 1)

    totals = 4 * (x.size / 28 + x.size / count)  # bytes, of partial sums and of those that a mean divides
    result = call(lambda x: getattr(np, reduce)(x, axis, keepdims=True), lines, spare=totals)
    assert_holds(result.reshape_view(-1), (x.size // count,), "float32", expected, rtol=1e-5)


def dense(units, weights):
    layer = gluon.nn.Dense(units, in_units=weights.shape[1])
    layer.initialize(init.Zero())
    layer.weight.set_data(np.array(weights))
    layer.bias.set_data(np.arange(units))
    return layer


def test_dense_on_a_huge_input(call, x):
    weights = onp.random.default_rng(0).uniform(size=(2, ROW)).astype("float32")

    def expected(at):
        return (elements(at[:, None] // 2 * ROW + onp.arange(ROW)) * weights[at % 2]).sum(1) + at % 2

    result = call(dense(2, weights), x, spare=len(x) * 2 * 4)
    assert_holds(result, (len(x), 2), "float32", expected, rtol=1e-5)
