import numpy as np
import pytest

import autodiff as mx
from tests.support import refuses
from tests.support.model_files import facts
from tests.symbol import programs


def test_batches_are_mxnets(tmp_path):
    assert programs.batches(mx, tmp_path) == facts("batches")


def test_shuffling_keeps_examples_with_their_labels():
    np.random.seed(0)
    batches = list(mx.io.NDArrayIter(np.arange(20), -np.arange(20), 5, shuffle=True))
    data, labels = ([x for batch in batches for x in getattr(batch, part)[0].tolist()] for part in ("data", "label"))
    assert data != sorted(data) == list(range(20)) and labels == [-x for x in data]


def read(folder, content, **options):
    (folder / "table.csv").write_bytes(content)
    return mx.io.CSVIter(data_csv=folder / "table.csv", data_shape=(2,), batch_size=2, **options).next().data[0]


@pytest.mark.parametrize(
    "content",
    [
        b"1,2.5\n-3,4e1",
        b"1,\t2.5\n \t\n-3,\t40\n",
        b'\xef\xbb\xbf"1", 2.5,\r\n\r\n-3,40,\r\n',
        b"\n1;2.5\r-3;40\r;\r",
        "1\t2.5\n-3\t40".encode("utf-16"),
    ],
)
def test_ordinary_variants_of_a_table_read_the_same(content, tmp_path):
    assert read(tmp_path, content).tolist() == [[1, 2.5], [-3, 40]]


def test_large_integers_stay_exact(tmp_path):
    assert read(tmp_path, b"9007199254740993,2.0", dtype="int64").tolist()[0] == [2**53 + 1, 2]
    assert read(tmp_path, b"9.007199254740993e+15,-1.20e+01", dtype="int64").tolist()[0] == [2**53 + 1, -12]


@pytest.mark.parametrize("cell", [b"1.5", b"1.25e+01", b"nan", b"inf", b"1e999999999", b"3e9", b"x"])
def test_a_cell_that_is_no_int32_is_refused(cell, tmp_path):
    with pytest.raises(ValueError, match="column 2"):
        read(tmp_path, b"1," + cell, dtype="int32")


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "no rows"),
        (b"x,y\n1,2", "line 1, column 1 has 'x'"),
        (b"1,2\n,4", "line 2, column 1 has ''"),
        (b"1,2\n,\n3,4", "line 2 has only empty cells"),
        (b"1\t2\n\t\n3\t4", "line 2 has only empty cells"),
        (b'1,2\n""\n3,4', "line 2 has only empty cells"),
        (b"1,5\t2,5", "column 1 has '1,5'"),
        (b"1;2,5", "column 2 has '2,5'"),
        (b"1,2\n3,4,5", "line 2 has 3 numbers"),
    ],
)
def test_a_bad_table_is_named_with_its_line(content, cause, tmp_path):
    with refuses(ValueError, rf"table\.csv: .*{cause}"):
        read(tmp_path, content)


def test_arrays_must_have_one_length():
    with refuses(ValueError, "same number of examples"):
        mx.io.NDArrayIter(np.ones(3), np.ones(2))


def test_an_error_in_a_prefetching_thread_reaches_the_caller():
    class Failing(mx.io.NDArrayIter):
        def next(self):
            raise KeyError("from the thread")

    with pytest.raises(KeyError, match="from the thread"):
        mx.io.PrefetchingIter(Failing(np.ones(2))).next()


def test_the_iterators_that_mxnet_has_in_cpp_share_a_class():
    kinds = (mx.io.CSVIter, mx.io.ImageRecordIter, mx.io.NDArrayIter, mx.image.ImageIter)
    assert [issubclass(kind, mx.io.MXDataIter) for kind in kinds] == [True, True, False, False]


def test_shuffling_follows_our_seed_until_numpy_has_one():
    def order(seed):
        mx.random.seed(seed)
        return next(mx.io.NDArrayIter(np.arange(20), batch_size=20, shuffle=True)).data[0].tolist()

    before = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.MT19937())
    try:
        assert order(1) == order(1) != order(2)
        np.random.seed(3)
        assert order(1) == np.random.RandomState(3).permutation(20).tolist()
    finally:
        np.random.set_bit_generator(before)
