"""Each kind of file: sound examples, the ways to damage them, and what a user would do with one."""

import functools
import io
import struct
import tarfile

import numpy as np
from PIL import Image

import autodiff as mx
from autodiff.formats.recordio import encode_record
from autodiff.formats.summary import summary
from tests.fuzz.files import mutations as M
from tests.fuzz.files.dataset_targets import dataset_targets
from tests.fuzz.files.model_targets import model_targets
from tests.fuzz.files.target import Target, written
from tests.support.model_files import recorded

_DATA_SHAPES = [(2, 4, 3), (2, 3, 9, 9), (2, 5)]


def _from_mxnet(suffix, start=b""):
    files = [x.tobytes() for number in (1, 2) for key, x in recorded(number).items() if key.endswith(suffix)]
    return [content for content in files if content.startswith(start)]


def _old_params():
    """Versions 0 and 1 of the array record."""
    tail = struct.pack("<3i6f", 1, 0, 0, *range(6)) + struct.pack("<2Q", 1, 1) + b"w"
    heads = [struct.pack("<3I", 2, 2, 3), struct.pack("<Ii2q", 0xF993FAC8, 2, 2, 3)]
    return [struct.pack("<3Q", 0x112, 0, 1) + head + tail for head in heads]


def _npy(data):
    return written(lambda path: np.save(path, data), "file.npy")


def _read_arrays(path):
    summary(path)
    mx.nd.load(path)


def _loop_symbols():
    sym, x = mx.sym, mx.sym.var("data")
    scan, _ = sym.contrib.foreach(lambda item, total: (item * total, item + total), x, sym.ones((5,)))
    branch = sym.contrib.cond(x.sum() > 0, lambda: x * 2, lambda: x - 1)
    _, last = sym.contrib.while_loop(lambda y: y.sum() < 9, lambda y: ([y], [y + 1]), [x], max_iterations=3)
    return [graph.tojson().encode() for graph in (scan, branch, last[0])]


def _read_symbol(path):
    """Loading is only the start: attributes are put to use when shapes are inferred."""
    graph = mx.sym.load(path)
    first = graph.list_inputs()[:1]
    for shape in _DATA_SHAPES:
        try:
            graph.infer_shape(**dict.fromkeys(first, shape))
            break
        except mx.MXNetError:
            continue
    graph.tojson()
    mx.gluon.SymbolBlock.imports(path, first)


def _trainer():
    weights = [mx.gluon.Parameter(name, shape=(2, 3)) for name in "ab"]
    for weight in weights:
        weight.initialize()
    return mx.gluon.Trainer(weights, "adam", {"lr_scheduler": mx.lr_scheduler.FactorScheduler(2, 0.5)})


def _update(trainer):
    for index, weight in enumerate(trainer._params):
        trainer._updaters[0](index, weight.data(), weight.data().copy())


def _states():
    trainer = _trainer()
    _update(trainer)
    return written(trainer.save_states)


def _resume(path):
    trainer = _trainer()
    trainer.load_states(path)
    _update(trainer)


def _picture(kind, mode="RGB"):
    stream, pixels = io.BytesIO(), np.arange(192, dtype="uint8").reshape(8, 8, 3)
    exif = Image.Exif()
    exif[0x0112] = 6  # turned on its side
    Image.fromarray(pixels).convert(mode).save(stream, kind, exif=exif.tobytes())
    return stream.getvalue()


def _records():
    labels = [1.0, [2.0], np.frombuffer(b"\x0a\x23\xd7\xce", "<f4")]  # the last is the magic, so its record is cut
    parts = [encode_record(mx.recordio.pack((0, x, at, 0), _picture("PNG"))) for at, x in enumerate(labels)]
    index = "".join(f"{at}\t{sum(map(len, parts[:at]))}\n" for at in range(len(parts)))
    return {"data.rec": b"".join(parts), "data.idx": index.encode()}


def _read_records(path):
    list(mx.io.ImageRecordIter(path_imgrec=path, data_shape=(3, 8, 8), batch_size=2, preprocess_threads=1))


def _read_indexed(path):
    records = path.with_suffix(".rec")
    with mx.recordio.MXIndexedRecordIO(path, records, "r") as file:
        for key in file.keys:
            mx.recordio.unpack_img(file.read_idx(key))
    list(mx.gluon.data.vision.ImageRecordDataset(records))


def _read_list(path):
    mx.gluon.data.vision.ImageListDataset(path.parent, path)
    list(mx.image.ImageIter(2, (3, 8, 8), path_imglist=path, path_imgrec=path.with_suffix(".rec")))


def _read_csv(path):
    for dtype in ("float32", "int32"):
        list(mx.io.CSVIter(data_csv=path, data_shape=(3,), batch_size=2, dtype=dtype))


def _cifar():
    stream, member = io.BytesIO(), tarfile.TarInfo("cifar-10-batches-bin/test_batch.bin")
    member.size = 3073
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(member, io.BytesIO(bytes(member.size)))
    return stream.getvalue()


@functools.cache
def targets():
    vision, records, matrix = mx.gluon.data.vision, _records(), np.arange(6, dtype="float32").reshape(2, 3)
    arrays = [matrix, matrix.T, matrix.astype(">i8"), np.array(True), np.zeros((0, 2), "float16")]
    tensors = written(lambda path: mx.nd.save(path, {"w": mx.nd.array(matrix), "b": mx.nd.ones(2)}), "f.safetensors")
    pictures = [_picture(kind) for kind in ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")]
    pictures += [_picture("PNG", "P"), _picture("PNG", "I;16"), _picture("JPEG", "CMYK")]
    table = "1,2,3\n4, 5.0 ,-6\r\n7,8,9,\n"
    return (
        dataset_targets(pictures[0])
        | model_targets()
        | {
            "params": Target("f", _from_mxnet(".params", b"\x12") + _old_params() * 3, [M.anywhere], _read_arrays),
            "npy": Target("f", list(map(_npy, arrays)), [M.in_npy], _read_arrays),
            "npz": Target("f", _from_mxnet(".params", b"PK\3"), [M.in_zip, M.in_zip, M.anywhere], _read_arrays),
            "safetensors": Target("f", [tensors], [M.in_safetensors, M.anywhere], _read_arrays),
            "symbol": Target("f", _from_mxnet("-symbol.json") + _loop_symbols(), [M.in_graph], _read_symbol),
            "states": Target("f", [_states()], [M.in_states] * 5 + [M.anywhere], _resume),
            "records": Target("data.rec", [records["data.rec"]], [M.anywhere], _read_records),
            "index": Target("data.idx", [records["data.idx"]], [M.in_text], _read_indexed, records),
            "list": Target(
                "data.lst", [b"0\t1\ta.png\n1\t2.5\tb c.png\n2\t0\td.png\n"], [M.in_text], _read_list, records
            ),
            "csv": Target("f", [table.encode(), table.encode("utf-16"), b'"1";2;3\n'], [M.in_text], _read_csv),
            "image": Target("f", pictures, [M.anywhere], mx.image.imread),
            "mnist": Target(
                "t10k-images-idx3-ubyte.gz",
                [struct.pack(">4I", 0x803, 2, 3, 3) + bytes(18)],
                [M.anywhere, M.gzipped],
                lambda path: list(vision.MNIST(path.parent, train=False)),
                {"t10k-labels-idx1-ubyte": struct.pack(">2I", 0x801, 2) + bytes(2)},
            ),
            "cifar": Target(
                "cifar-10-binary.tar.gz",
                [_cifar()],
                [M.gzipped, M.in_tar],
                lambda path: list(vision.CIFAR10(path.parent, train=False)),
            ),
        }
    )
