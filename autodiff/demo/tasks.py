"""What the demo can train on, and with which network."""

from __future__ import annotations

import gzip
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import FormatError
from autodiff.formats.idx import read_idx
from autodiff.gluon import nn


class Examples(NamedTuple):
    """Images scaled to `[0, 1]`, and their classes."""

    images: Data
    labels: Data


class Task(NamedTuple):
    """Data, a maker of networks for it, and how long to train."""

    title: str
    train: Examples
    test: Examples
    network: Callable[[], nn.HybridSequential]
    epochs: int
    batch_size: int


def _chain(*layers: nn.HybridBlock) -> nn.HybridSequential:
    net = nn.HybridSequential()
    net.add(*layers)
    return net


def digits() -> Task:
    """The handwritten digits that come with the package, a random fifth of them held out."""
    lines = gzip.decompress(resources.files("autodiff.demo").joinpath("digits.csv.gz").read_bytes()).splitlines()
    table = np.random.default_rng(0).permutation(np.loadtxt(lines, np.int64, delimiter=","))
    test, train = (Examples((x[:, :-1] / 16).astype("float32"), x[:, -1]) for x in np.split(table, [len(table) // 5]))

    def network() -> nn.HybridSequential:
        hidden = [layer for _ in range(2) for layer in (nn.Dense(128), nn.PReLU(in_channels=128), nn.Dropout(0.2))]
        return _chain(*hidden, nn.Dense(10))

    title = "Handwritten digits (Alpaydin and Kaynak, UCI Machine Learning Repository, CC BY 4.0)"
    return Task(title, train, test, network, epochs=40, batch_size=32)


def _find(directory: Path, prefixes: tuple[str, ...], kind: str) -> Path:
    for path in sorted(directory.iterdir()):
        if path.is_file() and any(f"{prefix}-{kind}" in path.name.lower() for prefix in prefixes):
            return path
    raise FormatError(
        f"{directory} has no file named like {prefixes[0]}-{kind}-idx*. Name a folder of MNIST-style files."
    )


def _examples(directory: Path, *prefixes: str) -> Examples:
    images, labels = (read_idx(_find(directory, prefixes, kind)) for kind in ("images", "labels"))
    if images.ndim != 3 or labels.shape != images.shape[:1] or not images.size:
        raise FormatError(
            f"{directory} has images {images.shape} and labels {labels.shape}. Give one label for each 2-d image."
        )
    return Examples(images[:, None].astype("float32") / 255, labels.astype("int64"))


def idx_images(directory: Path) -> Task:
    """The training and test images in a folder of IDX files, such as Fashion-MNIST's."""
    train, test = _examples(directory, "train"), _examples(directory, "t10k", "test")

    def stage(channels: int) -> list[nn.HybridBlock]:
        conv = nn.Conv2D(channels, 3, padding=1, use_bias=False)
        return [conv, nn.BatchNorm(), nn.PReLU(in_channels=channels), nn.MaxPool2D()]

    def network() -> nn.HybridSequential:
        head = [nn.Dense(128), nn.PReLU(in_channels=128), nn.Dense(int(train.labels.max()) + 1)]
        return _chain(*stage(16), *stage(48), *head)

    return Task(f"Images from {directory}", train, test, network, epochs=3, batch_size=64)
