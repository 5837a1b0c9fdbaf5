"""Cases that a record's samples cannot hold."""

import math

import numpy as np
import pytest

import autodiff as mx
from tests.support import compiled


@pytest.mark.parametrize("form", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_gamma_functions_at_poles_and_infinities(form):
    x, inf, nan = mx.nd.array([0, -1, math.inf, -math.inf, math.nan, 200]), math.inf, math.nan
    np.testing.assert_array_equal(form(mx.nd.gamma)(x).asnumpy(), [inf, nan, inf, nan, nan, inf])
    np.testing.assert_allclose(form(mx.nd.gammaln)(x).asnumpy(), [inf, inf, inf, inf, nan, math.lgamma(200)], 1e-6)


@pytest.mark.filterwarnings("ignore:.*autodiff.*MXNet")
def test_a_boolean_symbol_is_never_read_as_positions():
    x = mx.sym.var("x").as_np_ndarray()
    for symbol in (x[x > 0], mx.sym.load_json(x[x > 0].tojson())):
        with pytest.raises(ValueError, match=r"getitem.*cannot be a boolean index"):
            symbol.eval(x=mx.np.array([1, -1, 2]))


def test_npx_has_the_device_class_of_both_generations():
    assert mx.npx.Device("cpu", 0) == mx.npx.Context("cpu", 0) == mx.cpu()
