"""SqueezeNet (Iandola et al., 2016)."""

from __future__ import annotations

from typing import Any

from autodiff.gluon import nn
from autodiff.gluon.model_zoo.vision.catalogue import Classifier, chain, model, side_by_side
from autodiff.gluon.nn import options

__all__ = ["SqueezeNet", "squeezenet1_0", "squeezenet1_1"]

# The first convolution's channels and kernel, and the width of each fire module, in groups that begin by pooling.
_VERSIONS = {
    "1.0": (96, 7, [[16, 16, 32], [32, 48, 48, 64], [64]]),
    "1.1": (64, 3, [[16, 16], [32, 32], [48, 48, 64, 64]]),
}


def _rectified(channels: int, kernel: int, stride: int = 1, padding: int = 0) -> list[nn.Block]:
    return [nn.Conv2D(channels, kernel, stride, padding), nn.Activation("relu")]


def _fire(width: int) -> nn.Block:
    squeeze = chain(_rectified(width, 1))
    return chain([squeeze, side_by_side(chain(_rectified(4 * width, size, 1, size // 2)) for size in (1, 3))])


class SqueezeNet(Classifier):
    """Version "1.0" or the cheaper "1.1", for images of 224 by 224."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        channels, kernel, groups = _VERSIONS[options.choice(self, "version", version, list(_VERSIONS))]
        with self.name_scope():
            self.features = chain(_rectified(channels, kernel, 2))
            for widths in groups:
                self.features.add(nn.MaxPool2D(3, 2, ceil_mode=True), *map(_fire, widths))
            self.features.add(nn.Dropout(0.5))
            self.output = chain([*_rectified(classes, 1), nn.AvgPool2D(13), nn.Flatten()])


squeezenet1_0 = model("squeezenet1.0", SqueezeNet, "1.0")
squeezenet1_1 = model("squeezenet1.1", SqueezeNet, "1.1")
