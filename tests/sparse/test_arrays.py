"""Making, converting, indexing and writing sparse arrays."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse

import autodiff as mx
from autodiff import autograd, nd
from autodiff.ndarray.sparse import csr_matrix, row_sparse_array
from tests.sparse.support import both_storages, holey, slopes, stored
from tests.support import assert_close, refuses, values

X = holey(6, 4)
SCIPYS = scipy.sparse.csr_matrix(X)


def parts(matrix):
    return [np.asarray(x).tolist() for x in (matrix.data, matrix.indices, matrix.indptr)]


@pytest.mark.parametrize(
    "make",
    [
        lambda: csr_matrix(X),
        lambda: csr_matrix(X.tolist()),
        lambda: csr_matrix(nd.array(X)),
        lambda: csr_matrix(stored(X, "row_sparse")),
        lambda: csr_matrix((SCIPYS.data, SCIPYS.indices, SCIPYS.indptr), shape=(6, 4)),
        lambda: csr_matrix((nd.array(SCIPYS.data), nd.array(SCIPYS.indices), nd.array(SCIPYS.indptr))),
        lambda: csr_matrix((X[X != 0][::-1], [x[::-1] for x in X.nonzero()])),
        lambda: csr_matrix(SCIPYS.tocsc()),
        lambda: csr_matrix(SCIPYS.tolil()),
        lambda: nd.array(scipy.sparse.coo_array(X)),
        lambda: nd.sparse.array(SCIPYS),
        lambda: nd.array(csr_matrix(X)),
        lambda: nd.array(X).tostype("csr"),
    ],
)
def test_ways_to_make_a_matrix(make):
    x = make()
    assert (type(x), x.stype, x.shape, x.dtype) == (nd.sparse.CSRNDArray, "csr", (6, 4), np.float32)
    assert x.indices.dtype == x.indptr.dtype == np.int64
    assert parts(x) == parts(x.asscipy()) == parts(SCIPYS)
    assert repr(x) == "\n<CSRNDArray 6x4 @cpu(0)>"
    x.check_format()


def test_ways_to_make_a_row_sparse_array():
    rows = np.flatnonzero(X.any(1))
    for source in X, nd.array(X), stored(X, "csr"), SCIPYS, (X[rows], rows), (X[rows[::-1]], nd.array(rows[::-1])):
        x = row_sparse_array(source)
        assert (type(x), x.shape, x.indices.tolist()) == (nd.sparse.RowSparseNDArray, (6, 4), rows.tolist())
        assert_close(x.data, X[rows])


def test_dtypes_and_zeros():
    assert csr_matrix(X.astype("int8")).dtype == row_sparse_array(X, dtype="int8").dtype == np.int8
    assert nd.array(SCIPYS.astype("float64")).dtype == np.float64
    for x in (
        csr_matrix((2, 3)),
        row_sparse_array((2, 3)),
        nd.sparse.empty("csr", (2, 3)),
        nd.zeros((2, 3), stype="csr"),
    ):
        assert (x.data.size, x.tolist()) == (0, [[0] * 3] * 2)
    assert nd.sparse.zeros("default", (2,)).stype == "default"


def test_unsorted_columns_are_sorted_and_scipys_repeats_add_up():
    assert parts(csr_matrix(([1, 2], [1, 0], [0, 2]))) == [[2, 1], [0, 1], [0, 2]]
    repeated = scipy.sparse.csr_matrix(([1, 2, 4], [1, 0, 1], [0, 3]))
    assert (
        parts(csr_matrix(repeated))
        == parts(csr_matrix(([1, 2, 4], ([0, 0, 0], [1, 0, 1]))))
        == [[2, 5], [0, 1], [0, 2]]
    )
    assert repeated.indices.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: csr_matrix(([1], [2], [0, 1]), (1, 2)), "indices has 2, which is out of range"),
        (lambda: csr_matrix(([1], [-1], [0, 1]), (1, 2)), "indices has -1"),
        (lambda: csr_matrix(([1], [0.5], [0, 1]), (1, 2)), "indices has 0.5"),
        (lambda: csr_matrix(([1], [np.nan], [0, 1])), "indices has nan"),
        (lambda: csr_matrix(([1], ["a"], [0, 1])), "must hold whole numbers"),
        (lambda: csr_matrix(([1, 2], [1, 1], [0, 2])), "row 0 has the column 1 twice"),
        (lambda: csr_matrix(([1, 2], [1], [0, 1])), "one value for each"),
        (lambda: csr_matrix(([1], [1], [1, 1])), "must run from 0 to 1"),
        (lambda: csr_matrix(([1], [1], [0, 9])), "must run from 0 to 1"),
        (lambda: csr_matrix(([1], [1], [0, 9, 1])), "falls from 9 to 1"),
        (lambda: csr_matrix(([1], [1], [0, 1]), (2, 2)), "needs 3"),
        (lambda: csr_matrix(([], [], [0, 0])), "Give shape"),
        (lambda: csr_matrix(([1], ([2], [0])), (2, 2)), "rows has 2"),
        (lambda: csr_matrix(([1], ([0, 1], [0]))), "one row and one column"),
        (lambda: csr_matrix(scipy.sparse.csr_matrix(([1], [7], [0, 1]), (1, 2))), "indices has 7"),
        (lambda: nd.array(scipy.sparse.csc_matrix(([1], [7], [0, 1]), (2, 1))), "indices has 7"),
        (lambda: csr_matrix(X, (2, 2)), "Leave shape out"),
        (lambda: csr_matrix(([1], [1], [0, 1], [])), "a tuple must be"),
        (lambda: nd.ones(3).tostype("csr"), "two axes"),
        (lambda: nd.ones(3).tostype("coo"), "stype must be"),
        (lambda: nd.zeros((2, -1), stype="csr"), "no negative size"),
        (lambda: row_sparse_array(([[1]], [3]), (3, 1)), "indices has 3"),
        (lambda: row_sparse_array(([[1], [2]], [1, 1])), "the row 1 twice"),
        (lambda: row_sparse_array(([[1]], [[1]])), "one axis"),
        (lambda: row_sparse_array(([[1, 2]], [1]), (3, 1)), r"data has the shape \(1, 2\)"),
        (lambda: nd.sparse.array(X), "expected a sparse array"),
    ],
)
def test_malformed_arrays_are_refused(make, message):
    with refuses((ValueError, TypeError), f"^nd.*{message}"):
        make()


@both_storages
def test_copies_are_independent(stype):
    x = stored(X, stype)
    target = nd.zeros((6, 4), stype=stype)
    copies = [x.copy(), x.tostype(stype), x.copyto(mx.cpu(1)), x.copyto(target), copy.deepcopy(x), copy.copy(x)]
    copies += [pickle.loads(pickle.dumps(x)), x.astype("float32"), nd.array(x), nd.array(X).copyto(x.zeros_like())]
    alias = x.detach()
    mx.gluon.utils.clip_global_norm([x], 0)
    x.data[:] = 5
    assert not alias.asnumpy().any()
    for each in copies:
        assert each.stype == stype
        assert_close(each, X)
    assert (copies[2].context, copies[3] is target) == (mx.cpu(1), True)
    assert_close(target.copyto(nd.ones((6, 4))), X)


KEYS = np.s_[1, -1, np.int64(2), 1:4, -2:99, 4:2, ::-2, [5, 1, -1], np.s_[2, 1:3], np.s_[1:, -1]]


@pytest.mark.parametrize("key", KEYS, ids=str)
def test_a_part_of_a_matrix_is_scipys(key):
    part = csr_matrix(X)[key]
    assert part.shape == SCIPYS[key].shape
    assert parts(part) == parts(SCIPYS[key])


@both_storages
def test_other_reads_are_those_of_a_dense_array(stype):
    x = stored(X, stype)
    assert x[:] is x
    assert x[1, 2].item() == X[1, 2]
    assert_close(x[:, ::2], X[:, ::2])
    assert_close(x[nd.array([4, 1])], X[[4, 1]])
    assert_close(x.reshape(-1), X.ravel())
    assert_close(x.as_np_ndarray(), X)
    for key in 6, -7, [6], (0, 4):
        with refuses(IndexError, "out of range"):
            x[key]


@both_storages
def test_writes_keep_the_storage(stype):
    x = nd.zeros((6, 4), stype=stype)
    for value in X, nd.array(X), stored(X, "csr"), stored(X, "row_sparse"), SCIPYS, X.astype("float64"):
        x[:] = 0
        assert x.data.size == 0
        x[:] = value
        assert_close(x, X)
    same = x
    x += x
    x *= 3
    x -= nd.ones((6, 4))
    x /= 2
    x[2] = 7
    assert x is same
    assert_close(x, np.where(np.arange(6)[:, None] == 2, 7, 3 * X - 0.5))
    assert_close(nd.relu(nd.array(X), out=x), np.maximum(X, 0))
    assert (x.stype, x.dtype) == (stype, np.float32)
    with refuses(ValueError, "shape"):
        x[:] = nd.ones((5, 4))


def test_a_write_to_a_row_leaves_it_stored():
    x = row_sparse_array(([[1], [2]], [0, 2]), (4, 1))
    x[0] = 0
    x[3] = 5
    assert (x.indices.tolist(), x.data.tolist()) == ([0, 2, 3], [[0], [2], [5]])


@pytest.mark.parametrize("grad_stype", [None, "default", "csr", "row_sparse"])
@pytest.mark.parametrize("stype", ["default", "csr", "row_sparse"])
def test_a_gradient_has_the_storage_that_was_asked_for(stype, grad_stype):
    x = stored(X, stype)
    _, grad = slopes(lambda a: a.tostype("csr").tostype("row_sparse")[1:] * 2, [x], grad_stype)
    assert grad.stype == (grad_stype or stype)
    assert_close(grad, np.vstack([np.zeros(4), 2 * values(5, 4, seed=9)]))
    x.attach_grad("add", grad_stype)
    for _ in range(2):
        with autograd.record():
            y = x * 3
        assert_close(autograd.grad(y, [x], retain_graph=True)[0], np.full((6, 4), 3))
        y.backward(stored(X, "csr"))
    assert_close(x.grad, 6 * X)
