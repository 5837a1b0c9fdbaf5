"""The operators' test records, through ONNX Runtime."""

import re

import numpy as np
import pytest

import autodiff as mx
from autodiff import nd
from tests.operators import records  # noqa: F401
from tests.operators.record import RECORDS
from tests.support import Apply, refuses
from tests.support.onnx_runtime import assert_exports, runner

# The operators that docs/exchange.md says are refused, by their paths.
REFUSED = re.compile(
    r"random|sample|shuffle|zipfian|_update|linalg|gamma|erfinv|gcd|lcm|fft|ROI|MultiBoxTarget|bipartite|dynamic_reshape"
    r"|nonzero|boolean_mask|unique|bincount|delete|NDArray\[\]|cumprod|cumulative_prod|nextafter|searchsorted|debug_print"
)


@pytest.mark.parametrize("record", [x for x in RECORDS if any(c.arrays for c in x.samples)], ids=lambda x: x.path)
def test_a_file_gives_what_the_operator_does(record, tmp_path):
    for call in [call for call in record.samples if call.arrays]:
        block, inputs = Apply(lambda *x, call=call: call.on(record.function, x)), list(map(record.array, call.arrays))
        try:
            assert_exports(block, tmp_path / "call.onnx", inputs, batch_axis=None)
        except NotImplementedError as error:
            assert REFUSED.search(record.path) and "cannot be exported" in str(error)


MOMENTUM = nd.zeros((2, 2))
FLOATS = np.array([-np.inf, -7.5, -2, -1, -1e-6, -0.0, 0, 1e-9, 0.4, 0.5, 2, 2.5, 60, np.inf, np.nan], "float32")


@pytest.mark.parametrize("name", ["log1p", "expm1", "cbrt", "trunc", "rint", "log2", "sign"])
def test_a_formula_holds_at_the_edges(name, tmp_path):
    (found,) = runner(mx.onnx.export(Apply(getattr(mx.np, name)), tmp_path / "f.onnx", mx.np.ones(2)))(FLOATS)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, getattr(np, name)(FLOATS), rtol=2e-6)


@pytest.mark.parametrize(
    "name, dtype",
    [(name, "float32") for name in ("arctan2", "copysign", "hypot")]
    + [
        (name, dtype)
        for name in ("fmod", "remainder", "floor_divide")
        for dtype in ("float32", "int8", "int64", "uint8")
    ]
    + [
        (name, dtype)
        for name in ("left_shift", "right_shift", "maximum", "less")
        for dtype in ("int8", "int64", "uint8")
    ]
    + [(name, "bool") for name in ("add", "multiply", "less", "equal", "bitwise_xor")],
)
def test_a_formula_of_two_holds_for_signs_and_zeros(name, dtype, tmp_path):
    numbers = FLOATS[1:-2] if dtype == "float32" else np.array([-100, -7, -2, 0, 1, 3, 7, 70]).astype(dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(numbers, numbers))
    path = mx.onnx.export(Apply(getattr(np, name)), tmp_path / "f.onnx", *[mx.np.ones(2, dtype)] * 2)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(runner(path)(x, y)[0], getattr(np, name)(x, y), rtol=2e-6)


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda x: mx.np.linalg.inv(x.as_np_ndarray()), r"np\.linalg\.inv at .*test_operators\.py:\d+ cannot be"),
        (lambda x: x + nd.random.gamma(shape=(1,)), r"nd\.random\.gamma at .*draws random numbers"),
        (lambda x: nd.Dropout(x, mode="always"), r"nd\.Dropout at .*draws random numbers"),
        (lambda x: nd.sgd_mom_update(x, x, MOMENTUM, lr=1), r"nd\.sgd_mom_update at .*in place"),
        (lambda x: nd.contrib.boolean_mask(x, x[0]), r"cannot be exported.*nd\.contrib\.boolean_mask"),
        (lambda x: x if x.sum() > 0 else -x, r"cannot be exported.*reads an array's value at .*test_operators"),
        (lambda x: x * np.random.rand(), "cannot be exported.*random generator"),
    ],
)
def test_what_cannot_be_exported_is_named(function, message, tmp_path):
    with refuses(NotImplementedError, message):
        mx.onnx.export(Apply(function), tmp_path / "f.onnx", nd.ones((2, 2)))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("options", [{"topk": 20}, {"force_suppress": True}])
def test_suppression_among_many_boxes_with_tied_scores(options, tmp_path):
    def boxes(batch):
        random = np.random.default_rng(batch)
        labels, corners = random.integers(0, 4, (batch, 60, 2)), random.random((batch, 60, 2))
        return [nd.array(np.concatenate([labels, corners, corners + 0.4], axis=2))]

    block = Apply(lambda x: nd.contrib.box_nms(x, 0.3, id_index=0, **options))
    assert_exports(block, tmp_path / "nms.onnx", boxes(1), boxes(3))


@pytest.mark.parametrize("name", ["max", "min"])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_an_extreme_keeps_a_nan(name, axis, tmp_path):
    x = np.array([[np.nan, 1, 2], [3, np.nan, 4], [5, 6, np.inf]], "float32")
    block = Apply(lambda x: getattr(mx.np, name)(x, axis))
    (found,) = runner(mx.onnx.export(block, tmp_path / "net.onnx", mx.np.array(x)))(x)
    np.testing.assert_array_equal(found, getattr(np, name)(x, axis))
