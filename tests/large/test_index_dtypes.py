"""Legacy operators give indexes as floats. Past 2^24, where float32 skips odd numbers, they give float64."""

import numpy as np
import pytest

from autodiff import nd

ODD = 2**24 + 1


def marked(value):
    line = nd.zeros((1, ODD + 1))
    line[0, ODD] = value
    return line


@pytest.mark.parametrize(
    ("locate", "given"),
    [
        pytest.param(lambda x: nd.argmax(x, 1), lambda: marked(1), id="argmax"),
        pytest.param(lambda x: nd.argmin(x, 1), lambda: marked(-1), id="argmin"),
        pytest.param(nd.argmax_channel, lambda: marked(1), id="argmax_channel"),
        pytest.param(nd.topk, lambda: marked(1), id="topk"),
        pytest.param(lambda x: nd.argsort(x, is_ascend=False), lambda: marked(1), id="argsort"),
        pytest.param(lambda x: nd.ravel_multi_index(x, (2, 2**24)), lambda: nd.array([[1], [1]]), id="ravel"),
        pytest.param(lambda x: nd.unravel_index(x, (2, ODD + 2))[::-1], lambda: nd.array([2 * ODD + 2]), id="unravel"),
    ],
)
def test_indexes_widen_rather_than_round(call, locate, given):
    found = call(locate, given())
    assert (found.dtype, found.reshape(-1)[0].item()) == (np.float64, ODD)


@pytest.mark.large
def test_matches_widen_too():
    columns, _ = nd.contrib.bipartite_matching(marked(1), threshold=0.5)
    assert (columns.dtype, columns.item()) == (np.float64, ODD)


def test_indexes_stay_float32_while_it_is_exact():
    found = nd.argmax(marked(1)[:, 1:], 1)
    assert (found.dtype, found.item()) == (np.float32, ODD - 1)
