"""Operators on sparse arrays give MXNet's storage, and the values and gradients of their dense forms."""

import itertools

import numpy as np
import pytest

import autodiff as mx
from autodiff import autograd, nd
from tests.sparse import scenarios
from tests.sparse.support import RECORDED, both_storages, holey, slopes, stored
from tests.support import Apply, assert_close, compiled, refuses, values

EXPRESSIONS = scenarios.OF_ONE + scenarios.OF_TWO


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_storage_values_and_gradients(expression):
    def function(*arrays):
        return scenarios.evaluate(nd, expression, arrays)

    def results(stypes):
        arrays = [stored(x, stype) for x, stype in zip((scenarios.A, scenarios.B), stypes, strict=False)]
        return [function(*arrays)] if "detach" in expression else slopes(function, arrays)

    dense, *others = found = [results(stypes) for stypes in scenarios.operands(expression)]
    assert "".join(each[0].stype[0] for each in found) == RECORDED["stypes"][expression]
    for sparse in others:
        for actual, expected in zip(sparse, dense, strict=True):
            assert actual.dtype == expected.dtype
            assert_close(actual, expected)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int32"])
@pytest.mark.parametrize("flips", list(itertools.product([False, True], repeat=2)))
def test_products_of_any_sizes(flips, dtype):
    a, b = ((4 * holey(*shape, seed=seed)).astype(dtype) for seed, shape in enumerate([(4, 50), (50, 3)]))
    given = [np.ascontiguousarray(x.T) if flip else x for x, flip in zip((a, b), flips, strict=True)]
    for stypes in itertools.product(scenarios.STYPES, repeat=2):
        arrays = [*map(stored, given, stypes)]
        product = nd.dot(*arrays, *flips)
        assert product.dtype == np.dtype(dtype)
        assert_close(product, a.astype(float) @ b.astype(float))
        if dtype == "float64":
            _, left, right = slopes(lambda x, y: nd.dot(x, y, *flips), arrays)
            seed = values(4, 3, seed=9)
            assert_close(left.T if flips[0] else left, seed @ b.T)
            assert_close(right.T if flips[1] else right, a.T @ seed)


@pytest.mark.parametrize("shape", [(200,), (200, 2, 3), (200, 0)])
def test_a_wide_matrix_times_any_number_of_axes(shape):
    a = np.zeros((3, 200), "float32")
    a[[0, 2, 2], [150, 7, 150]] = 1, 2, 3
    for stype in "default", "row_sparse":
        weight = stored(holey(*shape, seed=2), stype)
        weight.attach_grad(stype="row_sparse")
        with autograd.record():
            product = nd.dot(stored(a, "csr"), weight)
        product.backward()
        assert_close(product, np.tensordot(a, weight.asnumpy(), 1))
        assert weight.grad.indices.tolist() == [7, 150]
        assert_close(weight.grad, np.tensordot(a.T, np.ones(product.shape), 1))


def test_a_matrix_too_large_to_be_dense():
    size = 10**6
    x = nd.sparse.csr_matrix(([1, 2, 3], ([0, 5, 5], [size - 1, 0, 9])), shape=(size, size))
    assert ((2 * x + x.square())[5].data.tolist(), x.sum().item(), x[5, 9].item()) == ([8, 15], 6, 3)
    assert nd.dot(x, nd.arange(size))[:6].tolist() == [size - 1, 0, 0, 0, 0, 27]
    assert nd.dot(x, x, transpose_a=True, forward_stype="csr").data.tolist() == [4, 6, 6, 9, 1]
    with refuses(MemoryError, "does not fit in memory as a dense one"):
        nd.sparse.zeros("row_sparse", (2**40, 2**18)).asnumpy()


@both_storages
def test_reductions(stype):
    x = holey(5, 4)
    for axis, keepdims in itertools.product([None, 0, 1, -1, (0, 1)], [False, True]):
        forms = {
            nd.sum: np.sum(x, axis, keepdims=keepdims),
            nd.mean: np.mean(x, axis, keepdims=keepdims),
            nd.norm: np.linalg.norm(x, None, axis, keepdims),
            nd._internal._square_sum: np.sum(x * x, axis, keepdims=keepdims),
        }
        for function, expected in forms.items():
            assert_close(function(stored(x, stype), axis=axis, keepdims=keepdims), np.atleast_1d(expected))
        _, grad = slopes(lambda a: nd._internal._square_sum(a, axis=axis, keepdims=keepdims), [stored(x, stype)])  # noqa: B023
        seed = values(*np.atleast_1d(np.sum(x, axis, keepdims=keepdims)).shape, seed=9)
        assert_close(grad, 2 * x * seed.reshape(np.sum(x, axis, keepdims=True).shape))
    assert_close(nd.sum(stored(x, stype), axis=0, exclude=True), x.sum(1))


def test_getnnz_counts_what_is_stored():
    x = nd.sparse.csr_matrix(([0, 1, 2], [1, 0, 1], [0, 1, 1, 3]))
    assert [nd.contrib.getnnz(x, axis=axis).tolist() for axis in (None, 0, 1)] == [[3], [1, 2], [1, 0, 2]]


def test_retain():
    x = holey(6, 2)
    kept, grad = slopes(lambda a: a.retain(nd.array([4, 0, 4])), [stored(x, "row_sparse")])
    assert kept.indices.tolist() == grad.indices.tolist() == [0, 4]
    assert_close(kept.data, x[[0, 4]])
    assert_close(grad.data, values(6, 2, seed=9)[[0, 4]])
    with refuses(ValueError, "retain: indices has 6, which is out of range"):
        stored(x, "row_sparse").retain(nd.array([6]))


def test_a_lookup_in_a_row_sparse_table():
    table = stored(holey(6, 2), "row_sparse")
    table.attach_grad()
    with autograd.record():
        rows = nd.Embedding(nd.array([[4, 0], [4, 1]]), 2 * table, 6, 2)
    rows.backward()
    assert_close(rows, 2 * holey(6, 2)[[[4, 0], [4, 1]]])
    assert (table.grad.indices.tolist(), table.grad.data.tolist()) == ([0, 1, 4], [[2, 2], [2, 2], [4, 4]])
    with refuses(IndexError, "index 6 is out of range"):
        nd.Embedding(nd.array([6]), table, 6, 2)


@both_storages
def test_what_does_not_keep_zero_is_dense(stype):
    x = stored(scenarios.A, stype)
    assert_close(x.clip(1, 2), np.ones((3, 3)))
    assert np.isnan((x / 0).asnumpy()[1]).all()


@both_storages
def test_bad_calls_raise_the_dense_operators_errors(stype):
    x = stored(holey(3, 4), stype)
    with refuses(ValueError, "nd.dot: .*differ in size"):
        nd.dot(x, nd.ones((3, 2)))
    with refuses(ValueError, r"nd.elemwise_add: shapes \(3, 4\) and \(4, 3\) differ"):
        nd.elemwise_add(x, stored(holey(4, 3), stype))


def test_a_profile_lists_sparse_calls():
    x, weight = stored(holey(3, 4), "csr"), nd.ones((4, 2))
    with mx.profiler.Profile() as profile:
        nd.dot(x, weight)
    assert "nd.dot" in str(profile)


def test_second_derivatives():
    a, w = holey(4, 3), nd.array(values(3, 2))
    w.attach_grad()
    with autograd.record():
        (slope,) = autograd.grad(nd.dot(stored(a, "csr"), w) ** 2, [w], create_graph=True)
    slope.backward()
    assert_close(slope, 2 * a.T @ a @ w.asnumpy())
    assert_close(w.grad, 2 * a.T @ a @ np.ones((3, 2)))


@both_storages
def test_the_tape_keeps_what_is_overwritten(stype):
    x, w = stored(holey(4, 3), stype), nd.ones((3, 1))
    w.attach_grad()
    with autograd.record():
        y = nd.dot(x, w)
    mx.gluon.utils.clip_global_norm([x], 0.01)
    x[:] = 1
    y.backward()
    assert_close(w.grad, holey(4, 3).sum(0)[:, None])


@both_storages
def test_np_arrays_take_sparse_operands(stype):
    x = holey(3, 4)
    total = mx.np.ones((3, 4)) - stored(x, stype)
    assert type(total) is type(stored(x, stype) * total) is mx.np.ndarray
    assert_close(total, 1 - x)


@both_storages
@pytest.mark.parametrize(
    "program",
    [
        lambda x: nd.dot(x * 2, nd.ones((4, 2))),
        lambda x: x,
        lambda x: nd.ones((1, 3)) + 1 if x.stype != "default" else None,
    ],
)
def test_a_block_with_a_sparse_argument_runs_eagerly(stype, program):
    x = stored(holey(3, 4), stype)
    block = Apply(program)
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning, match="sparse array"):
        results = [block(x) for _ in range(3)]
    for result in results:
        assert result.stype == program(x).stype
        assert_close(result, program(x))
    with pytest.raises(mx.error.HybridizeError, match="sparse array"):
        compiled(program)(x)


@pytest.mark.parametrize(
    "program",
    [
        lambda x, held: nd.dot(held, x.T),
        lambda x, held: held,
        lambda x, held: held.detach(),
        lambda x, held: x.tostype("row_sparse"),
        lambda x, held: nd.zeros((2, 2), stype="csr"),
        lambda x, held: nd.dot(x, x.T, forward_stype="csr"),
    ],
)
def test_a_block_that_holds_or_makes_a_sparse_array_runs_eagerly(program):
    x, held = nd.array(values(3, 4)), stored(holey(3, 4), "csr")
    block = Apply(lambda x: program(x, held))
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning, match="sparse array"):
        results = [block(x) for _ in range(3)]
    for result in results:
        assert result.stype == program(x, held).stype
        assert_close(result, program(x, held))
