"""Inception, version 3 (Szegedy et al., 2015)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from autodiff.gluon import nn
from autodiff.gluon.model_zoo.vision.catalogue import Classifier, chain, conv, model, side_by_side

__all__ = ["Inception3", "inception_v3"]

_ROW, _COLUMN = (1, 7), (7, 1)


def _unit(channels: int, kernel: Any = 1, stride: int = 1, padded: bool = True) -> nn.Block:
    """Convolution, normalisation and rectifier. It keeps the image's size, unless it strides or is not `padded`."""
    sizes = kernel if isinstance(kernel, tuple) else (kernel, kernel)
    padding = [size // 2 if padded and stride == 1 else 0 for size in sizes]
    return chain([conv(channels, sizes, stride, padding), nn.BatchNorm(epsilon=0.001), nn.Activation("relu")])


def _branch(*units: tuple[Any, ...]) -> nn.Block:
    return chain(_unit(*unit) for unit in units)


def _smoothed(channels: int) -> nn.Block:
    return chain([nn.AvgPool2D(3, 1, 1), _unit(channels)])


def _module_a(pooled: int) -> Iterator[nn.Block]:
    yield _branch((64, 1))
    yield _branch((48, 1), (64, 5))
    yield _branch((64, 1), (96, 3), (96, 3))
    yield _smoothed(pooled)


def _module_b() -> Iterator[nn.Block]:
    yield _branch((384, 3, 2))
    yield _branch((64, 1), (96, 3), (96, 3, 2))
    yield chain([nn.MaxPool2D(3, 2)])


def _module_c(width: int) -> Iterator[nn.Block]:
    yield _branch((192, 1))
    yield _branch((width, 1), (width, _ROW), (192, _COLUMN))
    yield _branch((width, 1), (width, _COLUMN), (width, _ROW), (width, _COLUMN), (192, _ROW))
    yield _smoothed(192)


def _module_d() -> Iterator[nn.Block]:
    yield _branch((192, 1), (320, 3, 2))
    yield _branch((192, 1), (192, _ROW), (192, _COLUMN), (192, 3, 2))
    yield chain([nn.MaxPool2D(3, 2)])


def _module_e() -> Iterator[nn.Block]:
    yield _branch((320, 1))
    for trunk in ([(384, 1)], [(448, 1), (384, 3)]):
        yield chain([_branch(*trunk), side_by_side(_branch((384, kernel)) for kernel in ((1, 3), (3, 1)))])
    yield _smoothed(192)


class Inception3(Classifier):
    """Modules of parallel branches with different kernels, for images of 299 by 299."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        modules = {f"A{number}": _module_a(pooled) for number, pooled in enumerate((32, 64, 64), 1)}
        modules["B"] = _module_b()
        modules |= {f"C{number}": _module_c(width) for number, width in enumerate((128, 160, 160, 192), 1)}
        modules |= {"D": _module_d(), "E1": _module_e(), "E2": _module_e()}
        with self.name_scope():
            self.features = chain([_unit(32, 3, 2), _unit(32, 3, padded=False), _unit(64, 3), nn.MaxPool2D(3, 2)])
            self.features.add(_unit(80), _unit(192, 3, padded=False), nn.MaxPool2D(3, 2))
            self.features.add(*[side_by_side(branches, f"{name}_") for name, branches in modules.items()])
            self.features.add(nn.AvgPool2D(8), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


inception_v3 = model("inceptionv3", Inception3)
