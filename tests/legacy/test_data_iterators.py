"""MNISTIter, ImageDetRecordIter and the data sets of test_utils. Layouts are those that MXNet 1.9.1 gives."""

import bz2
import gzip
import io
import os
import struct
import zipfile

import numpy as np
import pytest

import autodiff as mx
from tests.support import assert_close, refuses

PIXELS = np.arange(200, 242, dtype="uint8").reshape(7, 2, 3)


@pytest.fixture(autouse=True)
def empty_folders(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MXNET_HOME", str(tmp_path / "home"))


def write_mnist(folder):
    folder.mkdir(parents=True)
    for part in "train", "t10k":
        images, labels = struct.pack(">4I", 2051, 7, 2, 3) + PIXELS.tobytes(), struct.pack(">2I7B", 2049, 7, *range(7))
        (folder / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        (folder / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels))
    return folder / "train-images-idx3-ubyte.gz", folder / "train-labels-idx1-ubyte.gz"


def epoch(batches):
    batches.reset()
    pairs = [(batch.data[0].asnumpy(), batch.label[0].asnumpy()) for batch in batches]
    return [np.concatenate(arrays) for arrays in zip(*pairs, strict=True)]


def test_mnist_iter(tmp_path):
    files = write_mnist(tmp_path / "files")
    data, labels = epoch(mx.io.MNISTIter(*files, batch_size=2, shuffle=False))
    assert_close(data, PIXELS[:6, None] / 256)
    assert labels.tolist() == [0, 1, 2, 3, 4, 5]
    part = mx.io.MNISTIter(*files, batch_size=2, flat=True, num_parts=2, part_index=1, seed=3)
    data, labels = epoch(part)
    assert sorted(labels) == [3, 4, 5, 6] and labels.tolist() == epoch(part)[1].tolist() != [3, 4, 5, 6]
    assert_close(data, PIXELS[labels.astype(int)].reshape(4, 6) / 256)
    assert part.getlabel().tolist() == labels[-2:].tolist() and part.getdata().shape == (2, 6)
    with refuses(ValueError, "no batch of 128"):
        mx.io.MNISTIter(*files)
    with refuses(ValueError, "one with a label for each"):
        mx.io.MNISTIter(*files[::-1])


def test_get_mnist_iterator_unpacks_gluons_files(tmp_path):
    write_mnist(tmp_path / "home/datasets/mnist")
    train, test = mx.test_utils.get_mnist_iterator(7, (6,))
    assert train.provide_data[0].shape == (7, 6) and len(os.listdir("data")) == 4
    data, labels = epoch(test)
    assert_close(data, PIXELS[labels.astype(int)].reshape(7, 6) / 256)


def test_get_cifar10_writes_records_of_gluons_files(tmp_path):
    pytest.importorskip("PIL")
    folder, row = tmp_path / "home/datasets/cifar10", np.arange(1, 3074).astype("uint8")
    folder.mkdir(parents=True)
    for name in "test_batch", *[f"data_batch_{number}" for number in range(1, 6)]:
        (folder / f"{name}.bin").write_bytes(row.tobytes())
    mx.test_utils.get_cifar10()
    data, labels = epoch(
        mx.io.ImageRecordIter(path_imgrec="data/cifar/train.rec", data_shape=(3, 32, 32), batch_size=5)
    )
    assert_close(data, [row[1:].reshape(3, 32, 32)] * 5)
    assert labels.tolist() == [1] * 5 and (tmp_path / "data/cifar/test.lst").read_text() == "0\t1\t0.png\n"


def test_archives_are_fetched_once_and_unpacked_within_their_folder(tmp_path, server):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("set/a.txt", "a")
        members.writestr("../b.txt", "b")
    server.replies += [(200, archive.getvalue(), 0), (200, bz2.compress(b"c"), 0), (200, b"junk", 0), (200, b"junk", 0)]
    for _ in range(2):
        mx.test_utils.get_zip_data("data", f"{server.url}/set.zip", "set.zip")
        mx.test_utils.get_bz2_data("data", "c.txt", f"{server.url}/c.bz2", "c.bz2")
    assert [(tmp_path / "data" / name).read_text() for name in ("set/a.txt", "b.txt", "c.txt")] == ["a", "b", "c"]
    with refuses(ValueError, "damaged zip archive"):
        mx.test_utils.get_zip_data("other", f"{server.url}/set.zip", "set.zip")
    with refuses(ValueError, "damaged"):
        mx.test_utils.get_bz2_data("other", "c.txt", f"{server.url}/c.bz2", "c.bz2")
    assert os.listdir("other") == ["c.bz2"]


def detections(pictures_and_labels, **options):
    pytest.importorskip("PIL")
    records = mx.recordio.MXRecordIO("boxes.rec", "w")
    for index, (picture, label) in enumerate(pictures_and_labels):
        records.write(mx.recordio.pack_img((0, label, index, 0), picture[..., ::-1], 1, ".png"))
    records.close()
    return mx.io.ImageDetRecordIter(path_imgrec="boxes.rec", **{"data_shape": (3, 6, 6), "batch_size": 2} | options)


def test_detection_labels_start_with_their_images_size_and_their_length():
    red = np.full((16, 8, 3), [200, 100, 0], "uint8")
    stored = [(red, [3, 5, 9, 0, 0.1, 0.1, 0.3, 0.3, 2, 0.5, 0.5, 0.9, 1]), (red[:2, :4], [2, 5, 0, 0, 0, 0.25, 1])]
    options = {"resize_mode": "shrink", "mean_r": 100, "std_r": 2, "scale": 0.5, "rand_mirror_prob": 1}
    data, labels = epoch(detections(stored, label_pad_width=14, label_pad_value=-2, **options))
    assert_close(labels[0], [3, 6, 3, 13, 3, 5, 9, 0, 0.7, 0.1, 0.9, 0.3, 2, 0.1, 0.5, 0.5, 1, -2])
    assert_close(labels[1], [3, 2, 4, 7, 2, 5, 0, 0.75, 0, 1, 1, *[-2] * 7])
    assert_close(data[1, 0], np.pad(np.full((2, 4), 25), [(0, 4), (0, 2)]))
    with refuses(ValueError, "up to 13 numbers"):
        detections(stored, label_pad_width=5)
    with refuses(NotImplementedError, "mean_img is not supported"):
        detections(stored, mean_img="mean.nd")
    with refuses(ValueError, "min_crop_scales has 2 values"):
        detections(stored, min_crop_scales=(0.1, 0.2), num_crop_sampler=3)


@pytest.mark.parametrize("emit", ["center", "overlap"])
def test_boxes_follow_their_objects_through_every_augmentation(emit):
    picture = np.zeros((40, 60, 3), "uint8")
    picture[8:24, 12:42] = 255
    moves = {"rand_mirror_prob": 0.5, "rand_pad_prob": 0.5, "max_pad_scale": 1.5, "fill_value": 0, "rand_crop_prob": 1}
    crops = {
        "num_crop_sampler": 2,
        "min_crop_scales": 0.5,
        "min_crop_object_coverages": (0.5, 1),
        "crop_emit_mode": emit,
    }
    colours = {"random_illumination_prob": 1, "max_random_illumination": 20, "random_contrast_prob": 1}
    stored = [(picture, [2, 5, 1, 0.2, 0.2, 0.7, 0.6])] * 16
    data, labels = epoch(detections(stored, data_shape=(3, 50, 50), max_random_contrast=0.1, **moves | crops | colours))
    for image, label in zip(data, labels, strict=True):
        rows, columns = np.nonzero(image[0] > 127)
        bright = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(label[7:] * 50, bright, atol=1)
    assert len({label.tobytes() for label in labels}) == 16
