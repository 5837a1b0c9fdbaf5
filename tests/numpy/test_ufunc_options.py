import numpy as np
import pytest

import autodiff as mx
from tests.support import assert_close, eager_and_compiled, gradients, refuses

NAMES = {"x": np.float32([4, -1.5, 9]), "i": np.int8([100, 2, -3]), "m": np.array([True, False, True])}


def evaluate(expression, module, **names):
    return eval(expression, vars(module) | {name: module.array(x) for name, x in NAMES.items()} | names)


@pytest.mark.parametrize(
    "expression",
    [
        "add(x, x, where=True, casting='same_kind', order='K', dtype=None, subok=True)",
        "negative(x, order='C', subok=False)",
        "sqrt(x, out=ones(3, 'float32'), where=m)",
        "sqrt(x, ones((2, 3), 'float64'), where=[True, False, True])",
        "add(x, 1, out=x, where=False)",
        "power(i * 0 + 2, i // 50, out=zeros_like(i), where=i >= 0)",
        "add(i, i, dtype='int32')",
        "multiply(i, 0.5, dtype='float32')",
        "exp(1, dtype='float32')",
        "add(x, x, dtype='int32', casting='unsafe')",
        "multiply(x, 1.5, out=zeros(3, 'int64'), casting='unsafe')",
        "less(x, 0.5, dtype='bool')",
        "add(x, i, casting='safe')",
    ],
)
def test_options_mean_what_they_do_in_numpy(expression):
    ours, expected = evaluate(expression, mx.np), evaluate(expression, np)
    assert ours.dtype == expected.dtype
    assert_close(ours, expected)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("add(x, x, dtype='int32')", "np.add: float32 to int32 breaks the rule 'same_kind'"),
        ("add(i, 0.5, dtype='int8')", "breaks the rule"),
        ("add(x, i, casting='no')", "int8 to float32 breaks the rule 'no'"),
        ("add(x, x, out=zeros(3, 'float16'), casting='safe')", "float32 to float16"),
        ("sqrt(i, dtype='int32')", "dtype cannot be that"),
        ("sqrt(x, where=x)", "where must hold bool"),
        ("add(x, x, axis=0)", "no argument 'axis'"),
    ],
)
def test_what_numpy_refuses_is_refused(expression, message):
    with pytest.raises(TypeError):
        evaluate(expression, np)
    with refuses(TypeError, message):
        evaluate(expression, mx.np)


def test_fortran_order_is_refused():
    with refuses(NotImplementedError, "order='F'"):
        evaluate("sqrt(x, order='F')", mx.np)


@eager_and_compiled
def test_what_is_left_out_is_zero_and_spoils_no_gradient(form):
    result, slope = gradients(form(lambda x: mx.np.divide(8, x, where=x != 0)), np.float32([2, 0]))
    assert (result.tolist(), slope.tolist()) == ([4, 0], [-2, 0])
