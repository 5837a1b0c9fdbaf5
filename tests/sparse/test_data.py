"""Sparse arrays in files and iterators, and the helpers that make them for tests."""

import numpy as np
import pytest
import scipy.sparse

import autodiff as mx
from autodiff import nd
from tests.sparse import scenarios
from tests.sparse.support import RECORDED, both_storages, holey, stored
from tests.support import assert_close, refuses

utils = mx.test_utils


def test_a_saved_file_is_mxnets_byte_for_byte(tmp_path):
    scenarios.save_arrays(mx, tmp_path / "arrays")
    assert (tmp_path / "arrays").read_bytes().hex() == RECORDED["file"]
    loaded = nd.load(tmp_path / "arrays")
    for stype in scenarios.STYPES:
        assert (loaded[stype].stype, loaded[stype].tolist()) == (stype, scenarios.A.tolist())
        assert mx.npx.load(tmp_path / "arrays")[stype].tolist() == scenarios.A.tolist()


@both_storages
def test_a_file_holds_only_what_is_stored(stype, tmp_path):
    nd.save(tmp_path / "huge", {"x": nd.zeros((4, 2**40), stype=stype)})
    assert nd.load(tmp_path / "huge")["x"].shape == (4, 2**40)
    with refuses(ValueError, "past the limit of 4 GiB"):
        mx.npx.load(tmp_path / "huge")


def test_a_file_with_a_bad_index_is_refused(tmp_path):
    nd.save(tmp_path / "x", nd.sparse.csr_matrix(([1], [77], [0, 1]), (1, 78)))
    with refuses(ValueError, "is damaged: indices has 79"):
        nd.load_frombuffer((tmp_path / "x").read_bytes().replace(bytes([77]), bytes([79])))


@pytest.mark.parametrize("with_labels", [False, True])
def test_libsvm_batches_are_mxnets(with_labels, tmp_path):
    assert scenarios.libsvm_epochs(mx, tmp_path, with_labels) == RECORDED["libsvm"][with_labels]


def read(folder, content, **options):
    (folder / "file").write_bytes(content)
    return mx.io.LibSVMIter(data_libsvm=folder / "file", data_shape=(3,), **{"batch_size": 2} | options)


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf1 0:0.5 2:1\r\n-1 1:2\r\n",
        "1 0:0.5 2:1\n-1 1:2".encode("utf-16"),
        b"# made by \xe9\n\n+1\t2:1.0  0:5e-1 \r-1.0 qid:4 1:+2#last\n\n",
        b"1 0:.5 2\n-1 1:2\n",
    ],
)
def test_variants_of_a_libsvm_file(content, tmp_path):
    (batch,) = read(tmp_path, content)
    assert (batch.data[0].tolist(), batch.label[0].tolist()) == ([[0.5, 0, 1], [0, 2, 0]], [1, -1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"1 0:1\n1 3:1", "line 2 has the column 3, and the shape given has columns 0 to 2"),
        (b"1 -1:1", "line 1 has '-1:1' where column:value belongs"),
        (b"1 0:1,5", "line 1 has '0:1,5'"),
        (b"1 0:", "line 1 has '0:'"),
        (b"1 1:1 1:2", "the column 1 twice"),
        (b"1 1:1e99", "too large for float32"),
        (b"label features\n1 0:1", "line 1 has 'label' where a label belongs"),
        (b"# nothing\n", "no examples"),
    ],
)
def test_a_bad_libsvm_file_is_refused(content, message, tmp_path):
    with refuses(ValueError, f"file.*{message}"):
        read(tmp_path, content)


def test_the_parts_of_a_libsvm_file_hold_each_example_once(tmp_path):
    parts = [read(tmp_path, b"1\n2\n3\n4\n5", batch_size=1, num_parts=2, part_index=at) for at in range(2)]
    assert [[batch.label[0].item() for batch in part] for part in parts] == [[1, 2, 3], [4, 5]]


@pytest.mark.parametrize(
    "make", [lambda x: stored(x, "csr"), lambda x: stored(x, "row_sparse"), scipy.sparse.csr_array]
)
def test_batches_of_a_sparse_array(make):
    x = holey(7, 3)
    batches = list(mx.io.NDArrayIter(make(x), np.arange(7), 3, shuffle=True))
    assert [batch.pad for batch in batches] == [0, 0, 2]
    for batch in batches:
        assert batch.data[0].stype == getattr(make(x), "stype", "csr")
        assert_close(batch.data[0], x[batch.label[0].asnumpy().astype(int)])


def test_random_sparse_arrays():
    np.random.seed(0)
    matrix, (indptr, indices, data) = utils.rand_sparse_ndarray((10, 20), "csr", 0.25, shuffle_csr_indices=True)
    assert np.count_nonzero(matrix.asnumpy()) == indptr[-1] == len(indices) == len(data) == 50
    skewed = utils.rand_ndarray((6, 16), "csr", 0.3, distribution="powerlaw")
    assert np.diff(skewed.indptr.asnumpy()).tolist() == [2, 4, 8, 12, 1, 1]  # as in MXNet
    assert 30 < len(utils.rand_ndarray((100, 2, 2), "row_sparse", 0.5, "float64").indices) < 70
    rows = utils.create_sparse_array((3, 1), "row_sparse", 2, [2, 0], modifier_func=lambda x: x + 1)
    assert rows.tolist() == [[3], [0], [3]]
    assert utils.create_sparse_array_zd((3, 1), "row_sparse", 0).data.size == 0
    assert utils.assign_each2([1, 2], [3, 4], max).tolist() == [3, 4]
    with refuses(ValueError, "density 2"):
        utils.rand_ndarray((2, 2), "csr", 2)


def test_the_checks_of_symbols_and_optimizers_take_storages():
    x, w = holey(4, 3), holey(3, 2, seed=1)
    product = mx.sym.dot(mx.sym.var("x"), mx.sym.var("w"))
    location = {"x": stored(x, "csr"), "w": stored(w, "row_sparse")}
    assert utils.check_symbolic_forward(2 * mx.sym.var("x"), [location["x"]], [2 * x])[0].stype == "csr"
    expected = {"w": x.T @ np.ones((4, 2))}
    grads = utils.check_symbolic_backward(
        product, location, [np.ones((4, 2))], expected, grad_stypes={"w": "row_sparse"}
    )
    assert grads["w"].stype == "row_sparse"
    utils.check_numeric_gradient(product, location, grad_stype_dict={"w": "row_sparse"}, rtol=1e-3, atol=1e-4)
    utils.compare_optimizer(mx.optimizer.Adam(), mx.optimizer.Adam(), (20, 2), "float32", "row_sparse", "row_sparse")
    with pytest.raises(AssertionError):  # a lazy update leaves rows that decay would move
        decaying = [mx.optimizer.SGD(wd=1) for _ in range(2)]
        utils.compare_optimizer(*decaying, (60, 2), "float32", g_stype="row_sparse")
