"""Data for tests of Modules."""

from __future__ import annotations

import os

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.formats.atomic import Path
from autodiff.gluon.data.vision import MNIST
from autodiff.legacy.io import DataBatch, DataIter

__all__ = ["DummyIter", "get_mnist"]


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


class DummyIter(DataIter):
    """The first batch of `real_iter`, without end, for timing a model apart from its data."""

    def __init__(self, real_iter: DataIter) -> None:
        super().__init__(real_iter.batch_size)
        self.provide_data, self.provide_label = real_iter.provide_data, real_iter.provide_label
        self.real_iter, self.the_batch = real_iter, next(real_iter)

    def next(self) -> DataBatch:
        """The same batch."""
        return self.the_batch
