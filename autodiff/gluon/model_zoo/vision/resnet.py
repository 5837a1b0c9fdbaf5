"""Residual networks (He et al., 2015), and version 2 (2016), which normalises before each convolution."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from autodiff.core.errors import ArgumentError
from autodiff.gluon import nn
from autodiff.gluon.model_zoo.vision.catalogue import Classifier, chain, conv, get_model, model

__all__ = [
    "BasicBlockV1", "BasicBlockV2", "BottleneckV1", "BottleneckV2", "ResNetV1", "ResNetV2", "get_resnet", "resnet18_v1",
    "resnet18_v2", "resnet34_v1", "resnet34_v2", "resnet50_v1", "resnet50_v2", "resnet101_v1", "resnet101_v2",
    "resnet152_v1", "resnet152_v2",
]  # fmt: skip


def _conv3(channels: int, stride: int, in_channels: int) -> nn.Conv2D:
    return conv(channels, 3, stride, 1, in_channels=in_channels)


class _Unit(nn.HybridBlock):
    """A residual unit. With `downsample`, a 1 by 1 convolution gives its input the shape of its result."""

    downsample: nn.Block | None

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._add_body(self._convolutions(channels, stride, in_channels))
        self.downsample = self._shortcut(conv(channels, 1, stride, in_channels=in_channels)) if downsample else None

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        return [_conv3(channels, stride, in_channels), _conv3(channels, 1, channels)]

    def _add_body(self, convolutions: list[nn.Conv2D]) -> None:
        raise NotImplementedError

    def _shortcut(self, projection: nn.Block) -> nn.Block:
        return projection


class BasicBlockV1(_Unit):
    """A residual unit of two 3 by 3 convolutions, each followed by batch normalisation."""

    def _add_body(self, convolutions: list[nn.Conv2D]) -> None:
        self.body = chain([convolutions[0], nn.BatchNorm()])
        for convolution in convolutions[1:]:
            self.body.add(nn.Activation("relu"), convolution, nn.BatchNorm())

    def _shortcut(self, projection: nn.Block) -> nn.Block:
        return chain([projection, nn.BatchNorm()])

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The unit's result."""
        return F.Activation(self.body(x) + (x if self.downsample is None else self.downsample(x)), act_type="relu")


class BottleneckV1(BasicBlockV1):
    """A residual unit that narrows to a quarter of its channels around one 3 by 3 convolution."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        return [nn.Conv2D(channels // 4, 1, stride), _conv3(channels // 4, 1, channels // 4), nn.Conv2D(channels, 1)]


class BasicBlockV2(_Unit):
    """A residual unit of two 3 by 3 convolutions, each after batch normalisation and a rectifier."""

    def _add_body(self, convolutions: list[nn.Conv2D]) -> None:
        self._depth = len(convolutions)
        for number, convolution in enumerate(convolutions, 1):
            setattr(self, f"bn{number}", nn.BatchNorm())
            setattr(self, f"conv{number}", convolution)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The unit's result."""
        y = x
        for number in range(1, self._depth + 1):
            y = F.Activation(getattr(self, f"bn{number}")(y), act_type="relu")
            if number == 1 and self.downsample is not None:
                x = self.downsample(y)
            y = getattr(self, f"conv{number}")(y)
        return y + x


class BottleneckV2(BasicBlockV2):
    """`BottleneckV1` in the order of version 2, with the stride on the 3 by 3 convolution."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        return [conv(channels // 4, 1), _conv3(channels // 4, stride, channels // 4), conv(channels, 1)]


class _ResNet(Classifier):
    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if len(channels) != len(layers) + 1:
            raise ArgumentError(f"{type(self).__name__}: channels={channels} must be one longer than layers={layers}.")

        def stem() -> list[nn.Block]:
            if thumbnail:
                return [_conv3(channels[0], 1, 0)]
            return [conv(channels[0], 7, 2, 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(3, 2, 1)]

        def units(stage: int) -> Iterator[nn.Block]:
            before, after = channels[stage - 1 : stage + 1]
            yield block(after, min(stage, 2), before != after, in_channels=before, prefix="")
            yield from (block(after, 1, False, in_channels=after, prefix="") for _ in range(layers[stage - 1] - 1))

        with self.name_scope():
            self.features = chain([*self._opening(), *stem()])
            self.features.add(*[chain(units(stage), f"stage{stage}_") for stage in range(1, len(channels))])
            self.features.add(*self._closing())
            self.output = nn.Dense(classes, in_units=channels[-1])

    def _opening(self) -> list[nn.Block]:
        return []

    def _closing(self) -> list[nn.Block]:
        return [nn.GlobalAvgPool2D()]


class ResNetV1(_ResNet):
    """A stem of `channels[0]`, then stages of `layers[i]` units of class `block`. `thumbnail` suits small images."""


class ResNetV2(_ResNet):
    """`ResNetV1` for the units of version 2, with batch normalisation at both ends."""

    def _opening(self) -> list[nn.Block]:
        return [nn.BatchNorm(scale=False, center=False)]

    def _closing(self) -> list[nn.Block]:
        return [nn.BatchNorm(), nn.Activation("relu"), nn.GlobalAvgPool2D(), nn.Flatten()]


def _both_versions(depth: int, *layers: int) -> tuple[Any, Any]:
    first, second, widening = (BasicBlockV1, BasicBlockV2, 1) if depth < 50 else (BottleneckV1, BottleneckV2, 4)
    sizes = layers, (64, *[widening * channels for channels in (64, 128, 256, 512)])
    return model(f"resnet{depth}_v1", ResNetV1, first, *sizes), model(f"resnet{depth}_v2", ResNetV2, second, *sizes)


resnet18_v1, resnet18_v2 = _both_versions(18, 2, 2, 2, 2)
resnet34_v1, resnet34_v2 = _both_versions(34, 3, 4, 6, 3)
resnet50_v1, resnet50_v2 = _both_versions(50, 3, 4, 6, 3)
resnet101_v1, resnet101_v2 = _both_versions(101, 3, 4, 23, 3)
resnet152_v1, resnet152_v2 = _both_versions(152, 3, 8, 36, 3)


def get_resnet(version: int, num_layers: int, *args: Any, **kwargs: Any) -> Any:
    """The residual network of version 1 or 2 with 18, 34, 50, 101 or 152 layers."""
    return get_model(f"resnet{num_layers}_v{version}", *args, **kwargs)
