"""MobileNet (Howard et al., 2017) and MobileNetV2 (Sandler et al., 2018). `multiplier` scales every width."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from autodiff.gluon import nn
from autodiff.gluon.dialects import of_kind
from autodiff.gluon.model_zoo.vision.catalogue import Classifier, chain, conv, factory, model

__all__ = [
    "MobileNet", "MobileNetV2", "get_mobilenet", "get_mobilenet_v2", "mobilenet0_5", "mobilenet0_25", "mobilenet0_75",
    "mobilenet1_0", "mobilenet_v2_0_5", "mobilenet_v2_0_25", "mobilenet_v2_0_75", "mobilenet_v2_1_0",
]  # fmt: skip

# Channels, repeats, and the stride of the first repeat.
_STAGES = [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)]
_STAGES_V2 = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]


def _steps(stages: list[tuple[int, int, int]], multiplier: float) -> Iterator[tuple[int, int, int]]:
    """The input channels, output channels and stride of each unit."""
    before = 32
    for channels, repeats, stride in stages:
        for repeat in range(repeats):
            yield int(before * multiplier), int(channels * multiplier), 1 if repeat else stride
            before = channels


def _normalized(channels: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> list[nn.Block]:
    return [conv(channels, kernel, stride, kernel // 2, groups=groups), nn.BatchNorm()]


class MobileNet(Classifier):
    """Depthwise and pointwise convolutions in turn."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain([*_normalized(int(32 * multiplier), 3, 2), nn.Activation("relu")])
            for before, after, stride in _steps(_STAGES, multiplier):
                self.features.add(*_normalized(before, 3, stride, before), nn.Activation("relu"))
                self.features.add(*_normalized(after), nn.Activation("relu"))
            self.features.add(nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes)


class RELU6(nn.HybridBlock):
    """A rectifier that stops at 6."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        return of_kind(F.clip(x, 0, 6, name="relu6"), x)


class LinearBottleneck(nn.HybridBlock):
    """Widens `t` times, filters each channel, and narrows again; it adds its input if the shapes agree."""

    def __init__(self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_shortcut, wide = stride == 1 and in_channels == channels, in_channels * t
        with self.name_scope():
            self.out = nn.HybridSequential()
            self.out.add(*_normalized(wide), RELU6(), *_normalized(wide, 3, stride, wide), RELU6())
            self.out.add(*_normalized(channels))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The unit's result."""
        return of_kind(F.elemwise_add(self.out(x), x), x) if self.use_shortcut else self.out(x)


class MobileNetV2(Classifier):
    """A stack of `LinearBottleneck`s."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)

        def features() -> Iterator[nn.Block]:
            yield from (*_normalized(int(32 * multiplier), 3, 2), RELU6())
            for index, (before, after, stride) in enumerate(_steps(_STAGES_V2, multiplier)):
                yield LinearBottleneck(before, after, 6 if index else 1, stride)
            yield from (*_normalized(int(1280 * max(multiplier, 1))), RELU6(), nn.GlobalAvgPool2D())

        def output() -> Iterator[nn.Block]:
            yield from (conv(classes, 1, prefix="pred_"), nn.Flatten())

        with self.name_scope():
            self.features, self.output = chain(features(), "features_"), chain(output(), "output_")


def get_mobilenet(multiplier: float, *args: Any, **kwargs: Any) -> Any:
    """A `MobileNet` of any width; the other arguments are those of `mobilenet1_0`."""
    return factory(f"mobilenet{float(multiplier)}", MobileNet, multiplier)(*args, **kwargs)


def get_mobilenet_v2(multiplier: float, *args: Any, **kwargs: Any) -> Any:
    """A `MobileNetV2` of any width; the other arguments are those of `mobilenet_v2_1_0`."""
    return factory(f"mobilenetv2_{float(multiplier)}", MobileNetV2, multiplier)(*args, **kwargs)


_WIDTHS = (0.25, 0.5, 0.75, 1.0)
mobilenet0_25, mobilenet0_5, mobilenet0_75, mobilenet1_0 = (model(f"mobilenet{w}", MobileNet, w) for w in _WIDTHS)
mobilenet_v2_0_25, mobilenet_v2_0_5, mobilenet_v2_0_75, mobilenet_v2_1_0 = (
    model(f"mobilenetv2_{w}", MobileNetV2, w) for w in _WIDTHS
)
