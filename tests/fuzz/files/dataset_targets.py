"""The files of sparse tables, text and detection."""

import io
import struct
import zipfile

import autodiff as mx
from autodiff.formats.recordio import encode_record
from tests.fuzz.files import mutations as M
from tests.fuzz.files.target import Target

_VECTORS = b"the 0.5 -1 2e-3\nof 1 2 3\n"
_ARTICLE = b" = Title = \n\n one two <unk> two \n three one \n"


def _read_libsvm(path):
    for batch in mx.io.LibSVMIter(data_libsvm=path, data_shape=(8,), batch_size=2):
        mx.nd.dot(batch.data[0], mx.nd.ones((8, 1)))


def _read_wikitext(path):
    list(mx.gluon.contrib.data.WikiText2(path.parent, "test", seq_len=2))


def _read_mnist(path):
    list(mx.io.MNISTIter(image=path, label=path.with_name("labels"), batch_size=1))


def _read_detections(path):
    options = {"rand_crop_prob": 0.5, "rand_pad_prob": 0.5, "rand_mirror_prob": 0.5, "preprocess_threads": 1}
    list(mx.io.ImageDetRecordIter(path_imgrec=path, data_shape=(3, 8, 8), batch_size=2, **options))


def _in_label(random, content):
    """Another number in the first label of a file of records."""
    at = 32 + 4 * random.randrange(7)
    number = random.choice([0, -1, 0.5, 1, 3, 2**24, 1e30, float("inf"), float("nan")])
    return content[:at] + struct.pack("<f", number) + content[at + 4 :]


def _archive(file, member, text, read):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(member), text, zipfile.ZIP_DEFLATED)
    return Target(file, [stream.getvalue()], [M.zipped(member)], read, quick_count=20)


def _read_glove(path):
    (path.parent / "glove").mkdir()
    path.rename(path.parent / "glove" / path.name)
    mx.contrib.text.embedding.GloVe("glove.6B.50d.txt", path.parent)


def dataset_targets(picture):
    detection = encode_record(mx.recordio.pack((0, [2, 5, 1, 0.1, 0.2, 0.7, 0.9], 0, 0), picture))
    table = b"1 0:1.5 7:-2\n0 # none\n-1:0.5 qid:3 2:1e3\n"
    images, labels = struct.pack(">4I", 0x803, 2, 3, 3) + bytes(18), struct.pack(">2I", 0x801, 2) + bytes(2)
    vectors = mx.contrib.text.embedding.CustomEmbedding
    return {
        "libsvm": Target("f", [table], [M.in_text], _read_libsvm, quick_count=30),
        "vectors": Target("f", [_VECTORS, b"2 3\n" + _VECTORS], [M.in_text], vectors, quick_count=30),
        "vectors-zip": _archive("glove.6B.zip", "glove.6B.50d.txt", _VECTORS, _read_glove),
        "wikitext": Target("wiki.test.tokens", [_ARTICLE], [M.in_text], _read_wikitext, quick_count=30),
        "wikitext-zip": _archive("wikitext-2-v1.zip", "wikitext-2/wiki.test.tokens", _ARTICLE, _read_wikitext),
        "mnist-iterator": Target("f", [images], [M.anywhere, M.gzipped], _read_mnist, {"labels": labels}, 30),
        "detections": Target("f.rec", [detection * 2], [M.anywhere, _in_label], _read_detections, quick_count=30),
    }
