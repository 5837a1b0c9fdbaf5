"""Every way in which threads share a loop, and every layout of a product, against NumPy."""

import numpy as np
import pytest

from autodiff import primitives as P
from autodiff.backends.cuda import tiling
from tests.gpu.support import normal, runner
from tests.support import assert_close

REDUCTIONS = [
    ((1,), None), ((37, 3000), 1), ((3, 70_001), 1), ((200_000,), None), ((5000, 12), 0), ((40_000, 3), 0),
    ((70, 1001), 0), ((9, 3), 1), ((600, 64), 1), ((6, 16, 9, 20), (0, 2, 3)), ((50, 7, 24, 8), (0, 2)),
]  # fmt: skip
PRODUCTS = """
    ij,jk->ik ij,kj->ik ji,jk->ki ij,j->i j,jk->k j,j-> bij,bjk->bik ibj,kjb->kbi bij,jk->bik bij,bik->jk
    bhij,bkhj->bihk i,k->ik oij,jk->iko
"""


@pytest.fixture(params=["int32", "int64"])
def indexes(request, monkeypatch):
    """Arrays past 2 GiB get kernels with wider arithmetic."""
    if request.param == "int64":
        monkeypatch.setattr(tiling, "_is_narrow", lambda loop: False)


@pytest.mark.parametrize(("shape", "axes"), REDUCTIONS)
def test_reductions(shape, axes, gpu, twice, indexes):
    x = normal(*shape)
    folds = runner(lambda x: [P.reduce_sum(x * x, axes), P.reduce_max(x, axes), P.reduce_any(x > 3, axes)], [x], gpu)
    total, largest, any_large = twice(folds)
    np.testing.assert_allclose(total, (x.astype("float64") ** 2).sum(axes), rtol=1e-6)
    np.testing.assert_array_equal(largest, x.max(axes))
    np.testing.assert_array_equal(any_large, (x > 3).any(axes))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float16", "float64"])
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions_of_every_width(dtype, axis, gpu, twice):
    x = (abs(normal(1200, 520)) * 3).astype(dtype)
    total, least = twice(runner(lambda x: [P.reduce_sum(x, axis), P.reduce_min(x, axis)], [x], gpu))
    assert_close(total, x.sum(axis, "float64" if "float" in dtype else dtype))
    np.testing.assert_array_equal(least, x.min(axis))


@pytest.mark.parametrize("shape", [(5, 7, 11), (3, 4, 8), (2, 129, 12)])
def test_strided_and_shifted_operands(shape, gpu, twice, indexes):
    x = normal(*shape)

    def mixed(x):
        later, earlier = P.slice_axis(P.pad(x, [(0, 0), (0, 0), (0, 1)]), 2, 1, None), P.flip(x, 2)
        return [P.transpose(x, (2, 0, 1)) * 2, later - earlier + x, x + P.cast(P.positions(shape, 2), x.dtype)]

    expected = [x.transpose(2, 0, 1) * 2, np.pad(x, [(0, 0), (0, 0), (0, 1)])[..., 1:] - x[..., ::-1] + x]
    expected.append(x + np.arange(shape[2], dtype=x.dtype))
    for got, wanted in zip(twice(runner(mixed, [x], gpu)), expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("accumulate", [False, True])
@pytest.mark.parametrize(
    ("base", "index", "axis"),
    [((50, 8), (700, 1), 0), ((50, 7), (301, 1), 0), ((1000,), (3000,), 0), ((3,), (99,), 0), ((6, 40), (6, 90), 1),
     ((9, 12), (33, 12), 0), ((4, 5000, 8), (4, 1, 1), 1)],
)  # fmt: skip
def test_a_scatter_makes_its_writes_in_order(base, index, axis, accumulate, gpu, twice, indexes):
    arrays = [normal(*base), np.random.default_rng(0).integers(base[axis], size=index)]
    arrays.append(normal(*P.with_size(base, axis, index[axis])))
    expected, key = arrays[0].copy(), list(np.indices(arrays[2].shape))
    key[axis] = np.broadcast_to(arrays[1], arrays[2].shape)
    (np.add.at if accumulate else np.ndarray.__setitem__)(expected, tuple(key), arrays[2])
    (result,) = twice(runner(lambda *given: [P.scatter(*given, axis, accumulate)], arrays, gpu))
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
@pytest.mark.parametrize("formula", PRODUCTS.split())
def test_products(formula, dtype, gpu, twice):
    sizes = dict(zip("bhijko", (3, 2, 5, 9, 7, 1), strict=True))
    left, right, out = formula.replace("->", ",").split(",")
    a, b = ((normal(*map(sizes.get, labels)) * 3).astype(dtype) for labels in (left, right))
    (product,) = twice(runner(lambda a, b: [P.contract(a, left, b, right, out)], [a, b], gpu))
    assert_close(product, np.einsum(formula, a.astype("float64"), b.astype("float64")))


def test_products_of_views_that_cublas_cannot_address(gpu):
    a, b = normal(4, 6, 10), normal(1, 1, 5)

    def awkward(a, b):
        return [P.matmul(P.sliced(P.flip(a, 0), {2: slice(None, None, 2)}), P.broadcast_to(b, (4, 5, 5)))]

    assert_close(runner(awkward, [a, b], gpu)()[0], a[::-1, :, ::2] @ np.broadcast_to(b, (4, 5, 5)))


def test_float32_products_are_not_rounded_unless_asked(gpu, monkeypatch):
    a = normal(128, 256)

    def error():
        (product,) = runner(lambda a: [P.contract(a, "ij", a, "kj", "ik")], [a], gpu)()
        return abs(product - a.astype("float64") @ a.T).max()

    assert error() < 5e-4
    monkeypatch.setattr(gpu._backend.lowering, "tf32", True)
    assert 2e-3 < error() < 1
