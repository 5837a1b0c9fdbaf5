"""Searching, sorting and shuffling, and the dtypes of the indexes that they give."""

import numpy as onp
import pytest

from autodiff import nd, np
from tests.large.patterns import PERIOD, ROW, assert_holds, pattern, patterned, probes, rows_past, shared, view


@pytest.fixture(scope="module")
def x(edge):
    return patterned(rows_past(2 * edge), "uint8")


@pytest.fixture
def planted(x):
    """`x` flattened, with a 0 at the given position and 255 and 254 just after it."""
    flat, at = view(x).reshape(-1), x.size - 1001  # odd, so float32 cannot hold it
    flat[at : at + 3] = 0, 255, 254
    yield x.reshape_view(-1), at
    flat[at : at + 3] = pattern(onp.arange(at, at + 3))


def test_argmin(call, planted):
    x, at = planted
    assert call(np.argmin, x).item() == at


def test_argmin_along_the_first_axis(call, x):
    found = call(lambda x: np.argmin(x, 0), x, spare=x.size / 3)  # a partial result for every 32 rows
    assert found.tolist() == view(x)[:PERIOD].argmin(0).tolist()


def test_topk(call, planted):
    x, at = planted
    values, found = call(lambda x: nd.topk(x, k=4, ret_typ="both"), x.as_nd_ndarray())
    assert values.tolist() == [255, 254, PERIOD, PERIOD]
    assert (found.dtype, found.tolist()) == (onp.float64, [at + 1, at + 2, PERIOD - 1, 2 * PERIOD - 1])


def test_sort(call, planted):
    x, at = planted
    counts = onp.zeros(256, "int64")
    counts[1 : PERIOD + 1] = x.size // PERIOD + (onp.arange(PERIOD) < x.size % PERIOD)
    counts[pattern(onp.arange(at, at + 3))] -= 1
    counts[[0, 254, 255]] = 1
    assert_holds(call(np.sort, x), x.shape, "uint8", lambda at: onp.searchsorted(counts.cumsum(), at, "right"))


def test_argsort_of_many_lines(call, x):
    lines = x.reshape_view(-1, 256).as_nd_ndarray()

    def expected(at):
        return view(lines)[at // 256].argsort(kind="stable")[onp.arange(at.size), at % 256]

    assert_holds(call(lambda x: nd.argsort(x, dtype="uint8"), lines), lines.shape, "uint8", expected)


def test_argsort_of_one_line(call, x, edge):
    """Positions take eight bytes each, so at full size this line has 2^30 elements."""
    copies = max(edge // 2, 2**24) // PERIOD + 1
    line = x.reshape_view(-1)[: copies * PERIOD].as_nd_ndarray()
    assert_holds(call(nd.argsort, line), line.shape, "float64", lambda at: at % copies * PERIOD + at // copies)


def test_shuffle(call, edge):
    """Rows of 1024 bytes at full size, and of 16 otherwise, that start with their own number."""
    count = max(2 * edge // ROW, 2**21) + 3
    numbered = onp.zeros((count, 2 * edge // (count - 3) // 4), "uint32")
    numbered[:, 0] = numbered[:, -1] = onp.arange(count)
    mixed = view(call(nd.random.shuffle, shared(numbered.view("uint8")).as_nd_ndarray())).view("uint32")
    order = mixed[:, 0].copy()
    assert (mixed[:, -1] == order).all()
    assert (onp.sort(order) == onp.arange(count)).all()
    at = probes(count)
    assert abs(onp.corrcoef(at, order[at])[0, 1]) < 0.05
