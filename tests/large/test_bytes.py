"""Creating, moving and combining one-byte elements, past 2^32."""

import math

import numpy as onp
import pytest

from autodiff import nd, np
from tests.large.patterns import PERIOD, ROW, assert_holds, pattern, patterned, rows_past, view


@pytest.fixture(scope="module")
def x(edge):
    return patterned(rows_past(2 * edge), "uint8")


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        pytest.param(lambda size: nd.zeros(size, dtype="uint8"), lambda at: 0, id="zeros"),
        pytest.param(lambda size: np.full(size, 7, "uint8"), lambda at: 7, id="full"),
        pytest.param(lambda size: np.arange(5, size + 5, dtype="uint8"), lambda at: (at + 5) % 256, id="arange"),
    ],
)
def test_creation(call, x, make, expected):
    assert_holds(call(lambda _: make(x.size), np.ones(1)), (x.size,), "uint8", expected)


def test_a_slice_at_the_far_end(call, x):
    tail = call(lambda x: x.reshape_view(-1)[-5000::7], x)
    assert_holds(tail, (715,), "uint8", lambda at: pattern(x.size - 5000 + 7 * at))


def test_a_slice_of_nearly_everything(call, x):
    wide = ROW - 1
    shifted = call(lambda x: nd.slice(x.as_nd_ndarray(), (0, 1), (None, None)), x)
    assert_holds(shifted, (len(x), wide), "uint8", lambda at: pattern(at // wide * ROW + at % wide + 1))


def test_slice_assignment(call, x):
    def assign(x):
        y = x.reshape(-1)
        y[-200:-100] = np.arange(100, dtype="uint8")
        return y

    def expected(at):
        offset = at - (x.size - 200)
        return onp.where((offset >= 0) & (offset < 100), offset, pattern(at))

    assert_holds(call(assign, x), (x.size,), "uint8", expected)


def test_take_at_far_indexes(call, x, edge):
    at = onp.array([0, edge - 1, edge, edge + 1, 2 * edge, 2 * edge + 1, x.size - 1])
    assert call(np.take, x, np.array(at, "int64")).tolist() == pattern(at).tolist()
    legacy = call(lambda x, at: nd.take(x.reshape_view(-1).as_nd_ndarray(), at), x, nd.array(at, dtype="float64"))
    assert legacy.tolist() == pattern(at).tolist()


def test_take_with_as_many_indexes(call, x):
    table = np.array(onp.arange(PERIOD + 1)[::-1], "uint8")
    taken = call(lambda table, x: np.take(table, x, mode="raise"), table, x)
    assert_holds(taken, x.shape, "uint8", lambda at: PERIOD - pattern(at))


def test_expand_dims(call, x):
    assert_holds(call(lambda x: np.expand_dims(x, 1), x), (len(x), 1, ROW), "uint8", pattern)


def test_squeeze(call, x):
    assert_holds(call(np.squeeze, x.reshape_view(1, -1, 1)), (x.size,), "uint8", pattern)


def test_elementwise(call, x):
    assert_holds(call(lambda x: x * x, x), x.shape, "uint8", lambda at: pattern(at) ** 2 % 256)


def test_clip(call, x):
    assert_holds(call(lambda x: np.clip(x, 20, 200), x), x.shape, "uint8", lambda at: pattern(at).clip(20, 200))


def test_the_sum_and_the_mean_of_integers(call, x):
    periods, rest = divmod(x.size, PERIOD)
    total = periods * math.comb(PERIOD + 1, 2) + math.comb(rest + 1, 2)
    assert call(lambda x: np.sum(x, dtype="int64"), x).item() == total
    assert call(np.mean, x).item() == pytest.approx(total / x.size, rel=1e-6)


@pytest.fixture
def batch(x):
    """Steps by sequences, and lengths that end in the last few steps, but for one."""
    lengths = len(x) - onp.arange(ROW) % 3
    lengths[5] = 2
    return x.as_nd_ndarray(), nd.array(lengths), lengths


def test_sequence_mask(call, batch):
    x, given, lengths = batch
    masked = call(lambda x, given: nd.SequenceMask(x, given, True, 255), x, given)
    assert_holds(masked, x.shape, "uint8", lambda at: onp.where(at // ROW < lengths[at % ROW], pattern(at), 255))


def test_sequence_reverse(call, batch):
    x, given, lengths = batch

    def expected(at):
        step, end = at // ROW, lengths[at % ROW]
        return pattern(onp.where(step < end, end - 1 - step, step) * ROW + at % ROW)

    assert_holds(call(lambda x, given: nd.SequenceReverse(x, given, True), x, given), x.shape, "uint8", expected)


def test_sequence_last_needs_memory_for_its_output_only(call, batch):
    x, given, lengths = batch
    last = call(lambda x, given: nd.SequenceLast(x, given, True), x, given)
    assert_holds(last, (ROW,), "uint8", lambda at: pattern((lengths[at] - 1) * ROW + at))
    assert (view(call(nd.SequenceLast, x)) == view(x)[-1]).all()
