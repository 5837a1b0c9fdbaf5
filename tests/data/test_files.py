"""The published datasets and RecordIO."""

import gzip
import io
import pickle
import struct
import tarfile

import numpy as np
import pytest

import autodiff as mx
from autodiff.formats.idx import read_idx
from autodiff.gluon.data import RecordFileDataset, vision
from tests.data.scenarios import RECORDS, write_records
from tests.support.downloads import sha1

pytestmark = pytest.mark.usefixtures("server")  # so that no test can reach another host

DIGITS = np.arange(24, dtype="uint8").reshape(2, 3, 4)


def idx(array, code=8):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


def test_mnist_uses_local_files_and_fetches_the_rest(server, tmp_path, monkeypatch):
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    root, labels = tmp_path / "datasets" / "fashion-mnist", gzip.compress(idx(np.array([7, 9], "uint8")))
    root.mkdir(parents=True)
    (root / "t10k-images-idx3-ubyte").write_bytes(idx(DIGITS))
    server.replies = [(200, labels, 0)] * 7
    with pytest.raises(mx.MXNetError, match="SHA-1"):
        vision.FashionMNIST(train=False)
    monkeypatch.setitem(vision.FashionMNIST._digests, "t10k", ("", sha1(labels)))
    picture, label = vision.FashionMNIST(train=False, transform=lambda x, y: (x, -y))[1]
    np.testing.assert_array_equal(picture.asnumpy(), DIGITS[1, ..., None], strict=True)
    assert (label, label.dtype) == (-9, np.int32)
    assert set(server.paths) == {"/gluon/dataset/fashion-mnist/t10k-labels-idx1-ubyte.gz"}


def test_cifar_packed_and_unpacked(tmp_path):
    planes = np.random.default_rng(0).integers(0, 256, (3, 32, 32), "uint8")
    with tarfile.open(tmp_path / "cifar-100-binary.tar.gz", "w:gz") as archive:
        member = tarfile.TarInfo("cifar-100-binary/train.bin")
        member.size = 2 + planes.size
        archive.addfile(member, io.BytesIO(bytes([4, 70]) + planes.tobytes()))
    (tmp_path / "test_batch.bin").write_bytes(bytes([3]) + planes.tobytes())
    datasets = {4: vision.CIFAR100(tmp_path), 70: vision.CIFAR100(tmp_path, True), 3: vision.CIFAR10(tmp_path, False)}
    for expected, ((picture, label),) in datasets.items():
        np.testing.assert_array_equal(picture.asnumpy(), planes.transpose(1, 2, 0))
        assert label == expected
    with pytest.raises(mx.MXNetError, match=r"test\.bin"):
        vision.CIFAR100(tmp_path, train=False)


def test_idx_is_big_endian(tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(idx(np.array([1.5, -2], ">f4"), 0x0D)))
    np.testing.assert_array_equal(read_idx(tmp_path / "a"), np.float32([1.5, -2]), strict=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"<html>", "not an IDX"), (idx(DIGITS)[:-1], "truncated"), (gzip.compress(idx(DIGITS))[:-9], "damaged gzip")],
    ids=["other", "short", "gzip"],
)
def test_damaged_idx(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(mx.MXNetError, match=message):
        read_idx(tmp_path / "a")


def test_records_in_order_by_key_and_as_a_dataset(tmp_path):
    path, index = write_records(mx, tmp_path, RECORDS), tmp_path / "a.idx"
    assert list(iter(mx.recordio.MXRecordIO(path, "r").read, None)) == RECORDS
    index.write_bytes(b"\xef\xbb\xbf" + index.read_bytes().replace(b"\n", b"\r\n\r\n"))
    reader = pickle.loads(pickle.dumps(mx.recordio.MXIndexedRecordIO(index, path, "r")))
    assert [reader.read_idx(key) for key in reader.keys[::-1]] == RECORDS[::-1]
    assert reader.read() == RECORDS[1]
    assert list(RecordFileDataset(path)) == RECORDS
    np.savetxt(index, list(reader.idx.items()), delimiter="\t")
    assert mx.recordio.MXIndexedRecordIO(index, path, "r").idx == reader.idx
    index.unlink()
    assert list(RecordFileDataset(path)) == RECORDS


def test_a_record_file_appears_whole_or_not_at_all(tmp_path):
    with pytest.raises(mx.MXNetError, match="bytes"), mx.recordio.MXRecordIO(tmp_path / "a.rec", "w") as writer:
        writer.write(b"first")
        writer.write("text")
    assert list(tmp_path.iterdir()) == []
    mx.recordio.MXRecordIO(tmp_path / "a.rec", "w").write(b"never closed")
    assert list(RecordFileDataset(tmp_path / "a.rec")) == [b"never closed"]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("a.rec", lambda content: content[:-5], "cut short"),
        ("a.rec", lambda content: content[:8], "ends before byte 8"),
        ("a.rec", lambda content: b"x" + content, "no record at byte 0"),
        ("a.idx", lambda content: content + b"9\t-4\n", "line 6"),
        ("a.idx", lambda content: b"", "is empty"),
    ],
)
def test_damaged_records(tmp_path, name, damage, message):
    path = write_records(mx, tmp_path, RECORDS)
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(mx.MXNetError, match=message):
        list(RecordFileDataset(path))


def test_headers():
    header, content = mx.recordio.unpack(mx.recordio.pack(mx.recordio.IRHeader(0, [1, 2.5], 3, 4), b"x"))
    assert (header.flag, header.label.tolist(), header[2:], content) == (2, [1, 2.5], (3, 4), b"x")
    with pytest.raises(mx.MXNetError, match="no header"):
        mx.recordio.unpack(b"short")


def test_published_labels_are_np_arrays_in_numpy_mode(tmp_path):
    (tmp_path / "test_batch.bin").write_bytes(b"".join(bytes([label]) + bytes(3072) for label in (3, 7)))
    with mx.util.np_shape(True), mx.util.np_array(True):
        dataset = vision.CIFAR10(tmp_path, train=False)
        labels = [dataset[1][1], dataset[:][1], next(iter(mx.gluon.data.DataLoader(dataset, 2)))[1]]
    assert [(type(x), x.dtype) for x in labels] == [(mx.np.ndarray, np.int32)] * 3
    assert [x.tolist() for x in labels] == [7, [3, 7], [3, 7]]


def test_a_repeated_key_hides_no_record_in_silence(tmp_path):
    paths = tmp_path / "a.idx", tmp_path / "a.rec"
    with mx.recordio.MXIndexedRecordIO(*paths, "w") as writer:
        for key, record in [(0, b"a"), (1, b"b"), (0, b"c")]:
            writer.write_idx(key, record)
    assert list(RecordFileDataset(paths[1])) == [b"a", b"b", b"c"]
    with pytest.warns(UserWarning, match="repeats keys, such as 0"):
        assert mx.recordio.MXIndexedRecordIO(*paths, "r").read_idx(0) == b"c"
