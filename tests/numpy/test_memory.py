"""Views against copies, in-place operators, `out`, and memory shared with other libraries."""

import operator

import numpy as np
import pytest

import autodiff as mx
from tests.support import assert_close, compiled, refuses, values


def matrix():
    return mx.np.arange(12).reshape(3, 4)


VIEWS = ["x[0]", "x[1:]", "x[1, 1:3]", "x[1, 2]", "x[...]", "x[None]", "x.detach()", "x.reshape_view(4, 3)"]
VIEWS += ["x.as_nd_ndarray().as_np_ndarray()", "np.asarray(x)", "x.astype('float32', copy=False)", "np.from_dlpack(x)"]
COPIES = ["x[:, 0]", "x[::2]", "x.T", "x[[0]]", "x[x > 0]", "x.reshape(4, 3)", "x.flatten()", "x.copy()", "+x"]
COPIES += ["np.array(x)", "np.asarray(x, copy=True)", "x.astype('float32')", "np.squeeze(x)", "np.split(x, 1)[0]"]
COPIES += ["np.broadcast_to(x, (3, 4))", "np.clip(x)", "np.diff(x, 0)", "np.concatenate([x])", "np.trim_zeros(x[1])"]


@pytest.mark.parametrize("expression", VIEWS + COPIES)
@pytest.mark.filterwarnings("ignore:this slice is not contiguous")
def test_only_views_write_through(expression):
    x = matrix()
    result = eval(expression, {"np": mx.np, "x": x})
    assert mx.np.shares_memory(x, result) == (expression in VIEWS)
    result[...] = -1
    assert (-1 in x) == (expression in VIEWS)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift", "matmul"]
)
def test_python_operators_plain_reflected_and_in_place(name):
    dtype = "int32" if name in ("and", "or", "xor", "lshift", "rshift") else "float32"
    a, b = np.array([[5, 2], [7, 3]], dtype), np.array([[1, 2], [3, 2]], dtype)
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    for other in [b, b.tolist(), mx.np.array(b)] + ([] if name == "matmul" else [2, np.int32(2)]):
        x, right = mx.np.array(a), np.asarray(other)
        assert_close(plain(x, other), plain(a, right))
        assert_close(plain(other, x), plain(right, a))
        assert type(plain(other, x)) is mx.np.ndarray
        row = x[0]
        assert in_place(x, other) is x
        assert x.dtype == dtype
        assert_close(row, plain(a, right)[0])


@pytest.mark.parametrize("attempt", ["x &= 1", "x <<= x", "1 | x", "~x"])
def test_floats_have_no_bits(attempt):
    with pytest.raises(mx.MXNetError, match="needs integers"):
        exec(attempt, {"x": matrix()})


def test_in_place_operators_neither_truncate_nor_grow():
    counts = mx.np.ones(2, "int32")
    with refuses(TypeError, "cannot be written to a int32"):
        counts /= 2
    with refuses(ValueError, r"shape \(3, 2\) cannot be written"):
        counts += mx.np.ones((3, 2), "int32")
    assert counts.tolist() == [1, 1]


def test_in_place_updates_of_an_intermediate_compile():
    def update(x):
        y = x * 1
        y += 1
        y[0] *= 2
        mx.np.sqrt(y, y)
        return y

    expected = np.arange(12.0).reshape(3, 4) + 1
    expected[0] *= 2
    assert_close(compiled(update)(matrix()), np.sqrt(expected))


@pytest.mark.parametrize(
    "call",
    [
        "exp(x, out)", "add(x, 1, out)", "around(x, 1, out)", "clip(x, 0, 1, out)", "dot(x, x, out)",
        "sum(x[None], 0, None, out)", "mean(x[None], 0, None, out)", "max(x[None], 0, out)", "cumsum(x, 0, None, out)",
        "std(np.stack([x, -x]), 0, None, out)", "concatenate([x[:1], x[1:]], 0, out)", "stack([x[1], x[0]], 0, out)",
        "median(x[None], 0, out)", "einsum('ij->ji', x, out=out)", "take(x, [1, 0], 0, out=out)",
        "matmul(x, x, out)", "cumprod(x, 0, out=out)",
    ],
)  # fmt: skip
def test_out_receives_the_result(call):
    expected = eval(f"np.{call}", {"np": np, "x": values(2, 2), "out": np.zeros((2, 2), "float32")})
    out = mx.np.zeros((2, 2))
    assert eval(f"np.{call}", {"np": mx.np, "x": mx.np.array(values(2, 2)), "out": out}) is out
    assert_close(out, expected)


def test_keepdims_may_come_before_out_as_in_mxnet_1():
    out = mx.np.zeros((1, 4))
    assert mx.np.max(matrix(), 0, True).shape == mx.np.sum(matrix(), 0, None, True).shape == (1, 4)
    assert mx.np.max(matrix(), 0, True, out).tolist() == out.tolist() == [[8, 9, 10, 11]]
    with refuses(TypeError, r"np\.max: keepdims is given twice"):
        mx.np.max(matrix(), 0, None, True, keepdims=False)


def test_slice_assign_and_nan_to_num_write_in_place():
    x = mx.np.zeros((2, 3))
    x.slice_assign(mx.np.array([[1, 2]]), (0, 1), (1, None), (1, 1)).slice_assign_scalar(np.nan, (1,), (2,), (1,))
    mx.np.nan_to_num(x, copy=False, nan=7)
    assert x.tolist() == [[0, 1, 2], [7, 7, 7]]


def test_dlpack_shares_memory_both_ways():
    x, data = mx.np.zeros(2), np.zeros(2, "int64")
    np.from_dlpack(x)[0] = 5
    mx.np.from_dlpack(data)[1] = 6
    assert (x.tolist(), data.tolist()) == ([5, 0], [0, 6])
    assert mx.np.from_dlpack(np.arange(4)[::2]).tolist() == [0, 2]


def test_a_write_through_dlpack_does_not_change_a_gradient():
    x = mx.np.array([2.0])
    x.attach_grad()
    shared = np.from_dlpack(x)
    with mx.autograd.record():
        y = x * x
    shared[0] = 100
    y.backward()
    assert x.grad.tolist() == [4]
