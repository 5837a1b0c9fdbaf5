"""Seeded comparisons with NumPy, for the functions with more cases than a record can hold."""

import itertools

import numpy as np
import pytest

import autodiff as mx
from tests.support import assert_close, values

PAD_OPTIONS = {
    "constant": [{}, {"constant_values": ((1, 2), (3, 4))}],
    "edge": [{}],
    "wrap": [{}],
    **{mode: [{}, {"reflect_type": "odd"}] for mode in ("reflect", "symmetric")},
    "linear_ramp": [{}, {"end_values": (5, -4)}],
    **{mode: [{}, {"stat_length": (2, 9)}] for mode in ("maximum", "minimum", "mean", "median")},
}
EXTREMES = np.array([np.nan, -np.inf, -800, -1, -0.0, 0.5, 800, np.inf])


@pytest.mark.parametrize("mode", PAD_OPTIONS)
def test_pad(mode):
    random = np.random.default_rng(0)
    for options, dtype, _ in itertools.product(PAD_OPTIONS[mode], ["float32", "int32"], range(5)):
        data, widths = (values(*random.integers(1, 5, 2)) * 20).astype(dtype), random.integers(0, 10, (2, 2))
        result = mx.np.pad(mx.np.array(data), widths, mode, **options)
        assert result.dtype == dtype
        assert_close(result, np.pad(data, widths, mode, **options))


def test_einsum():
    random = np.random.default_rng(0)
    for _ in range(150):
        sizes = dict(zip("abcD", random.choice([0, 1, 2, 3], 4, p=[0.05, 0.15, 0.4, 0.4]), strict=True))
        terms = ["".join(random.choice(list(sizes), random.integers(0, 4))) for _ in range(random.integers(1, 5))]
        batches = [[(), (2,), (3, 1), (1, 2)][random.integers(4)] for _ in terms]
        dtype = random.choice(["float64", "int64", "bool"])
        shapes = [(*batch, *map(sizes.get, term)) for batch, term in zip(batches, terms, strict=True)]
        arrays = [
            np.asarray(values(*shape, seed=seed) * 2).astype("int64").astype(dtype) for seed, shape in enumerate(shapes)
        ]
        kept = "".join(label for label in random.permutation(sorted(set("".join(terms)))) if random.random() < 0.5)
        subscripts = ",".join(f"...{term}" for term in terms) + random.choice(["", f"->{kept}..."])
        result = mx.np.einsum(subscripts, *map(mx.np.array, arrays))
        assert result.dtype == dtype
        assert_close(result, np.einsum(subscripts, *arrays))


@pytest.mark.parametrize("method", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantile(method):
    data = values(9, 4, 2)
    data[0, 0, 0] = np.nan
    for q, axis in itertools.product([0, 1, 1 / 3, 0.5, [0.0625, 0.25, 0.99]], [None, 0, 1, (2, 0)]):
        result = mx.np.quantile(mx.np.array(data), q, axis, interpolation=method, keepdims=True)
        assert_close(result, np.quantile(data, q, axis, method=method, keepdims=True))


def test_the_median_beside_infinity():
    data = np.array([[1, np.inf], [np.inf, np.inf], [-np.inf, 2]])
    assert mx.np.median(mx.np.array(data), 1).tolist() == np.median(data, 1).tolist()


@pytest.mark.parametrize("name", ["logaddexp", "fmax", "fmin", "maximum", "copysign", "hypot", "logical_xor"])
def test_pairs_of_extreme_values(name):
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(EXTREMES[:, None], EXTREMES)
    assert_close(getattr(mx.np, name)(mx.np.array(EXTREMES[:, None]), mx.np.array(EXTREMES)), expected)


def test_interp_on_and_beyond_the_points():
    points, heights = np.array([-1, 0.5, 0.5, 800]), np.array([3.0, 4, 6, 7])
    for count, ends in itertools.product([2, 4], [{}, {"left": -9, "right": 9}]):
        result = mx.np.interp(mx.np.array(EXTREMES), points[:count], heights[:count], **ends)
        assert_close(result, np.interp(EXTREMES, points[:count], heights[:count], **ends))


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "all", "any", "argmax", "argmin", "cumsum", "squeeze"])
def test_a_0d_array_takes_the_first_and_last_axis(name):
    for axis in (0, -1):
        assert_close(getattr(mx.np, name)(mx.np.array(2.5), axis), getattr(np, name)(np.array(2.5), axis))
    with pytest.raises(mx.MXNetError, match="axis 1 is out of range"):
        getattr(mx.np, name)(mx.np.array(2.5), 1)


def test_norms_of_empty_matrices_and_the_condition_of_zeros():
    for order, shape in itertools.product([1, 2, np.inf, "fro", "nuc"], [(0, 3), (3, 0)]):
        assert mx.np.linalg.norm(mx.np.zeros(shape), order).tolist() == 0
    for order in (2, -2):
        assert mx.np.linalg.cond(mx.np.zeros((2, 2)), order).item() == np.linalg.cond(np.zeros((2, 2)), order)


@pytest.mark.parametrize("order", [1, -1, np.inf, "fro"])
def test_the_condition_of_a_singular_matrix_is_infinite(order):
    stack = np.array([[[1, 1], [1, 1]], [[2, 1], [0, 3]]], "float32")
    np.testing.assert_allclose(mx.np.linalg.cond(mx.np.array(stack), order), np.linalg.cond(stack, order), rtol=1e-6)


def test_a_scalar_repeats_along_its_last_axis():
    assert mx.np.repeat(mx.np.array(3.0), 2, axis=-1).tolist() == np.repeat(np.array(3.0), 2, axis=-1).tolist()


def test_rounding_keeps_large_floats():
    assert mx.np.around(mx.np.array([2.0**120, 0.125, 2.5]), 30).tolist() == [2.0**120, 0.125, 2.5]


def test_deleting_by_an_array_keeps_gradients():
    x = mx.np.arange(4)
    x.attach_grad()
    with mx.autograd.record():
        y = mx.np.delete(x, mx.np.array([1, 1, -1], "int64"))
    y.backward()
    assert x.grad.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize(
    "call",
    [
        "np.append(x, x[0])", "np.vsplit(x, 3)[1]", "np.fliplr(x)", "np.flipud(x)", "np.ravel(x)", "np.positive(x)",
        "np.unique_all(x[0]).counts", "np.unique_inverse(x[0]).inverse_indices", "np.unique_values(x[:1, 0])",
        "np.where(x > 0)[1]", "np.linspace(0, 1, 5, False, True)[1]", "np.stack(x, 1)", "np.hstack(x)", "x.mT",
        "x.clip(max=0)", "x.round(1)", "x.take([1], 1)", "x.repeat(2, 0)", "x.cumsum(1)", "x.var(0, None, None, 1)",
        "x.argsort(0)", "x.nonzero()[0]", "x.diagonal(1)", "x.all(0)", "x.transpose(1, 0)", "x.swapaxes(0, 1)",
    ],
)  # fmt: skip
def test_methods_and_shorthands(call):
    data = values(3, 4)
    assert_close(eval(call, {"np": mx.np, "x": mx.np.array(data)}), eval(call, {"np": np, "x": data}))


def test_a_list_operand_is_as_precise_as_the_widest_array():
    assert mx.np.where(mx.np.ones(1), [0.1], mx.np.zeros(1, "float64")).item() == 0.1
