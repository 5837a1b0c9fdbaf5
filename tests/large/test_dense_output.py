"""A Dense layer whose result reaches past 2^31, apart from the other floats so that their array is gone."""

from autodiff import gluon, init, np
from tests.large.patterns import ROW, assert_holds, pattern, patterned, rows_past


def test_dense_with_a_huge_output(call, edge):
    shape = rows_past(edge)
    layer = gluon.nn.Dense(ROW, in_units=2, use_bias=False)
    layer.initialize(init.Constant(np.stack([np.arange(ROW), np.ones(ROW)], 1)))
    result = call(layer, patterned((shape[0], 2), "float32"))
    assert_holds(result, shape, "float32", lambda at: pattern(at // ROW * 2) * (at % ROW) + pattern(at // ROW * 2 + 1))
