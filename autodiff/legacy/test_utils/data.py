"""Data for tests of Modules."""

from __future__ import annotations

import bz2
import os
import shutil
import tempfile
from collections.abc import Sequence

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import FormatError
from autodiff.formats import images, kinds
from autodiff.formats.atomic import Path, atomic_write
from autodiff.formats.idx import write_idx
from autodiff.formats.recordio import encode_record
from autodiff.formats.zip_archives import zip_archive
from autodiff.gluon.data.vision import CIFAR10, MNIST
from autodiff.gluon.downloads import download
from autodiff.image import recordio
from autodiff.legacy.io import DataBatch, DataIter, MNISTIter

__all__ = [
    "DummyIter",
    "get_bz2_data",
    "get_cifar10",
    "get_mnist",
    "get_mnist_iterator",
    "get_mnist_ubyte",
    "get_zip_data",
]


def get_mnist(path: Path | None = None) -> dict[str, Data]:
    """MNIST in NumPy: "train_data" and "test_data", from 0 to 1 with a channel first, "train_label" and "test_label".

    The files are in `path`, else in the current folder, else where `gluon.data.vision.MNIST` keeps and downloads them.
    """
    root = path or ("." if os.path.exists("train-images-idx3-ubyte.gz") else None)
    found = {}
    for part in "train", "test":
        dataset = MNIST(root, train=part == "train")
        found[f"{part}_data"] = dataset._data.asnumpy().transpose(0, 3, 1, 2).astype(np.float32) / 255
        found[f"{part}_label"] = dataset._label.astype(np.int8)
    return found


def _mnist_files(part: str) -> tuple[str, str]:
    return f"data/{part}-images-idx3-ubyte", f"data/{part}-labels-idx1-ubyte"


def get_mnist_ubyte() -> None:
    """Put the four unpacked files of `gluon.data.vision.MNIST` in `./data`, unless they are there."""
    for part in "train", "t10k":
        pixels, labels = _mnist_files(part)
        if not (os.path.exists(pixels) and os.path.exists(labels)):
            is_here = os.path.exists(f"{pixels}.gz")
            dataset = MNIST("data" if is_here else None, train=part == "train")
            os.makedirs("data", exist_ok=True)
            write_idx(pixels, dataset._data.asnumpy()[..., 0])
            write_idx(labels, dataset._label)


def get_mnist_iterator(
    batch_size: int, input_shape: Sequence[int], num_parts: int = 1, part_index: int = 0
) -> tuple[MNISTIter, MNISTIter]:
    """An `MNISTIter` for training and one for testing, over `get_mnist_ubyte`. Images are flat unless given 3 axes."""
    get_mnist_ubyte()
    train, test = (
        MNISTIter(
            *_mnist_files(part),
            batch_size=batch_size,
            flat=len(input_shape) != 3,
            input_shape=input_shape,
            num_parts=num_parts,
            part_index=part_index,
        )
        for part in ("train", "t10k")
    )
    return train, test


def get_cifar10() -> None:
    """Write `gluon.data.vision.CIFAR10` as `train.rec`, `test.rec` and their lists in `./data/cifar`, unless there."""
    for part in "train", "test":
        stem = f"data/cifar/{part}"
        if os.path.exists(f"{stem}.rec") and os.path.exists(f"{stem}.lst"):
            continue
        dataset = CIFAR10(train=part == "train")
        os.makedirs("data/cifar", exist_ok=True)
        with atomic_write(f"{stem}.lst") as listing, atomic_write(f"{stem}.rec") as records:
            for index, (pixels, label) in enumerate(zip(dataset._data.asnumpy(), dataset._label.tolist(), strict=True)):
                records.write(encode_record(recordio.pack((0, label, index, 0), images.encode(pixels, ".png", 1))))
                listing.write(f"{index}\t{label}\t{index}.png\n".encode())


def get_zip_data(data_dir: Path, url: str, data_origin_name: str) -> None:
    """Download a zip archive to `data_dir`, and unpack it there, unless `data_origin_name` is there."""
    if os.path.exists(os.path.join(data_dir, data_origin_name)):
        return
    os.makedirs(data_dir, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data_dir) as scratch:
        archive, unpacked = download(url, os.path.join(scratch, "archive")), os.path.join(scratch, "unpacked")
        with open(archive, "rb") as file, kinds.naming(data_origin_name), zip_archive(file) as members:
            members.extractall(unpacked)  # which keeps every path within that folder
        shutil.copytree(unpacked, data_dir, copy_function=os.replace, dirs_exist_ok=True)
        if not os.path.exists(os.path.join(data_dir, data_origin_name)):
            os.replace(archive, os.path.join(data_dir, data_origin_name))


def get_bz2_data(data_dir: Path, data_name: str, url: str, data_origin_name: str) -> None:
    """Unpack `data_origin_name` to `data_name` in `data_dir`, unless that is there. If it is missing too, fetch it."""
    target = os.path.join(data_dir, data_name)
    if os.path.exists(target):
        return
    packed = download(url, os.path.join(data_dir, data_origin_name))
    with bz2.open(packed) as source, atomic_write(target) as file:
        while True:
            try:
                chunk = source.read(1 << 20)
            except (OSError, EOFError) as cause:
                raise FormatError(
                    f"get_bz2_data: {packed} is damaged ({cause}). Delete it to fetch it again."
                ) from None
            if not chunk:
                break
            file.write(chunk)
    os.remove(packed)


class DummyIter(DataIter):
    """The first batch of `real_iter`, without end, for timing a model apart from its data."""

    def __init__(self, real_iter: DataIter) -> None:
        super().__init__(real_iter.batch_size)
        self.provide_data, self.provide_label = real_iter.provide_data, real_iter.provide_label
        self.real_iter, self.the_batch = real_iter, next(real_iter)

    def next(self) -> DataBatch:
        """The same batch."""
        return self.the_batch
