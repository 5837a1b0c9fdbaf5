"""A convolution is a direct sum: each output knows only its window, and exact sums stay exact."""

import numpy as onp
import pytest
from scipy.signal import correlate

from autodiff import autograd, nd
from tests.support import compiled, values, variable


def convolved(x, w, stride=1):
    return nd.Convolution(x, w, kernel=(3, 3), pad=(1, 1), stride=(stride, stride), num_filter=len(w), no_bias=True)


@pytest.mark.parametrize("value", [onp.nan, onp.inf, 1e8])
def test_an_extreme_pixel_reaches_only_its_windows(value):
    x, w = nd.array(values(2, 32, 24, 24)), nd.array(values(32, 32, 3, 3))
    block = compiled(convolved)
    before = block(x, w).asnumpy()
    x[0, 0, 9, 9] = value
    assert onp.argwhere((block(x, w).asnumpy() != before).any((0, 1))).tolist() == [
        [row, column] for row in (8, 9, 10) for column in (8, 9, 10)
    ]


def test_a_mask_is_counted_exactly():
    mask = onp.random.default_rng(0).random((32, 32, 32)) > 0.999
    counts = correlate(mask.sum(0), onp.ones((3, 3), int), "same", "direct")
    onp.testing.assert_array_equal(convolved(nd.array(mask[None]), nd.ones((32, 32, 3, 3))).asnumpy()[0, 0], counts)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("spoilt", ["weight", "head"])
def test_an_infinity_meets_the_padding_eagerly_as_it_does_compiled(spoilt, stride):
    def results(function):
        weight = onp.ones((2, 2, 3, 3))
        weight[0, 0, 0, 0] = onp.inf if spoilt == "weight" else 1
        x, w = variable(onp.ones((1, 2, 5, 5)), F=nd), variable(weight, F=nd)
        with autograd.record():
            y = function(x, w, stride)
        head = nd.ones_like(y)
        head[0, 0, 0, 0] = onp.inf if spoilt == "head" else 1
        y.backward(head)
        return y.asnumpy(), x.grad.asnumpy(), w.grad.asnumpy()

    onp.testing.assert_equal(results(convolved), results(compiled(convolved)))
