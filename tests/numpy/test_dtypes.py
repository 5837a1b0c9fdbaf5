"""Promotion, default dtypes, exact comparisons and float16."""

import io
import itertools
import math
import operator

import numpy as np
import pytest

import autodiff as mx
from tests.support import assert_close, compiled, refuses

DTYPES = [*mx.np.boolean_dtypes, *mx.np.numeric_dtypes]
COMPARISONS = [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge]


def promoted(first, second):
    """NumPy's rule, except that an integer never widens a float."""
    if (first.kind == "f") != (second.kind == "f"):
        return first if first.kind == "f" else second
    return np.promote_types(first, second)


@pytest.mark.parametrize("form", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_promotion_of_every_pair(form):
    assert len(DTYPES) == 12
    pairs = list(itertools.product(range(len(DTYPES)), repeat=2))
    arrays = [mx.np.array([0, 1, 1], dtype) for dtype in DTYPES]
    products = form(lambda *inputs: [inputs[i] * inputs[j] for i, j in pairs])(*arrays)
    for (i, j), product in zip(pairs, products, strict=True):
        assert product.dtype == promoted(DTYPES[i], DTYPES[j]) == mx.np.result_type(arrays[i], DTYPES[j])
        assert product.tolist() == [0, 1, 1]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_python_numbers_never_widen_and_are_never_truncated(dtype):
    x, real = mx.np.ones(2, dtype), dtype.kind == "f"
    assert (x * 3).dtype == mx.np.result_type(x, 3) == ("int64" if dtype.kind == "b" else dtype)
    assert ((x * 0.5).dtype, (x * 0.5).tolist()) == (dtype if real else "float64", [0.5, 0.5])
    assert (x / 2).dtype == mx.np.sqrt(x).dtype == x.mean().dtype == x.std().dtype == (dtype if real else "float32")
    for result in (mx.np.where(x, x, 0), mx.np.where(x, 1.0, x), mx.np.clip(x, 0.0, 1), mx.np.tril(x), mx.np.pad(x, 1)):
        assert result.dtype == dtype
    assert mx.np.where(x, 0.5, x).tolist() == mx.np.clip(x, 0, 0.5).tolist() == [0.5, 0.5]


def test_default_dtypes():
    made = [mx.np.array([1]), mx.np.arange(2), mx.np.empty(2), mx.np.full(2, 0.5), mx.np.where(mx.np.ones(2), 1, 0)]
    assert {x.dtype.name for x in made} == {"float32"}
    assert mx.np.full(2, 1).dtype == mx.np.asarray(3).dtype == "int64"
    assert mx.np.array(np.array([16777217])).tolist() == [16777217]
    assert mx.np.array(np.zeros(1)).dtype == "float64"
    like = mx.np.empty_like(mx.np.ones(2, "int8"), shape=(3, 1))
    assert (like.shape, like.dtype) == ((3, 1), "int8")
    table = mx.np.genfromtxt(io.StringIO("1,2\n3,4"), delimiter=",")
    assert (table.tolist(), table.dtype) == ([[1, 2], [3, 4]], "float32")


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
def test_comparing_with_an_integer_outside_the_dtype(dtype):
    data = np.array([np.iinfo(dtype).min, 1, np.iinfo(dtype).max], dtype)
    for compare, number in itertools.product(COMPARISONS, (-(2**70), -129, -1, 256, 2**63, 2**70)):
        assert compare(mx.np.array(data), number).tolist() == [compare(x, number) for x in data.tolist()]
        assert compare(number, mx.np.array(data)).tolist() == [compare(number, x) for x in data.tolist()]
    assert compiled(lambda x: (x < 2**70) & (x != -(2**70)))(mx.np.array(data)).all()
    with refuses(ValueError, f"does not fit in {dtype}"):
        mx.np.array(data) + 2**70


def test_comparing_signed_with_unsigned_64_bit_integers_is_exact():
    signed, unsigned = np.array([[-1], [2**63 - 1], [5]]), np.array([2**63, 2**64 - 1, 5], "uint64")
    for compare, (a, b) in itertools.product(COMPARISONS, [(signed, unsigned), (unsigned, signed)]):
        assert compare(mx.np.array(a), mx.np.array(b)).tolist() == compare(a, b).tolist()


@pytest.mark.parametrize("form", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_float16_accumulates_in_float32(form):
    def totals(x):
        wide = mx.np.stack([x * 300, x * -300])
        factors = mx.np.concatenate([x[:2] * 512, x[:2] / 512])
        sums = [x.sum(), x.cumsum()[-1], x @ x, mx.np.einsum("i,i,i", x, x, x)]
        return [*sums, (x * 60000).mean(), mx.np.average(x * 60000, 0, x), wide.std(), factors.prod()]

    results = form(totals)(mx.np.ones(5000, "float16"))
    assert {x.dtype.name for x in results} == {"float16"}
    assert [x.item() for x in results] == [5000] * 4 + [60000, 60000, 300, 1]


@pytest.mark.parametrize("form", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_float16_scatters_and_sums_of_arrays_accumulate_in_float32(form):
    def totals(x, index):
        return [x[index], mx.npx.index_add(x * 0, index[None], x[index]), mx.npx.add_n(x * 2048, *[x] * 8)]

    x = mx.np.ones(1, "float16")
    x.attach_grad()
    with mx.autograd.record():
        taken, *sums = form(totals)(x, mx.np.zeros(5000, "int64"))
    taken.backward()
    assert [(y.dtype, y.item()) for y in [x.grad, *sums]] == [("float16", total) for total in (5000, 5000, 2056)]


def test_float16_fallbacks_accumulate_in_float32():
    x = mx.np.ones((5000, 2), "float16")
    totals = [mx.np.nansum(x, 0), mx.np.nancumsum(x, axis=0)[-1]]
    assert [(y.dtype, y.tolist()) for y in totals] == [("float16", [5000, 5000])] * 2


def test_functions_of_numbers_give_numbers_even_in_a_trace():
    assert [mx.np.sqrt(2), mx.np.divide(1, 3), mx.np.add(1, 2), mx.np.isnan(1)] == [math.sqrt(2), 1 / 3, 3, False]
    assert_close(compiled(lambda x: x / mx.np.sqrt(4) * mx.np.power(2, 3))(mx.np.ones(1)), [4])


def test_questions_about_arrays():
    x = mx.np.zeros((2, 3), "float16")
    assert (mx.np.shape(x), mx.np.ndim([[1]]), mx.np.size(x), mx.np.size(x, -1)) == ((2, 3), 2, 6, 3)
    assert (mx.np.finfo(x).max, mx.np.iinfo(mx.np.int8).min) == (65504, -128)
    assert (mx.np.can_cast(x, "float32"), mx.np.can_cast("int32", "float32")) == (True, False)
    half = mx.np.array(-2.5)
    assert (round(half).item(), math.floor(half), math.ceil(half), math.trunc(half)) == (-2, -3, -2, -2)


def test_round_gives_an_array():
    x = mx.np.array([1.26, 2.5], dtype="float64")
    assert (round(x, 1).tolist(), round(x).tolist()) == ([1.3, 2.5], [1, 2])


@pytest.mark.parametrize("F", [mx.nd, mx.np])
def test_an_array_stands_for_its_dtype(F):
    like = F.ones(2, dtype="int32")
    made = F.zeros(2, dtype=like), F.array([1], dtype=like), F.array(F.ones(2), dtype=like), F.full(2, 1, dtype=like)
    assert all(x.dtype == like.dtype for x in made)
