"""DenseNet (Huang et al., 2017)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autodiff.gluon import nn
from autodiff.gluon.model_zoo.vision.catalogue import Classifier, chain, conv, model, side_by_side

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201"]


def _preactivated(channels: int, kernel: int) -> list[nn.Block]:
    return [nn.BatchNorm(), nn.Activation("relu"), conv(channels, kernel, 1, kernel // 2)]


def _growing(growth: int, widening: int, dropout: float) -> nn.Block:
    layers = _preactivated(widening * growth, 1) + _preactivated(growth, 3) + ([nn.Dropout(dropout)] if dropout else [])
    return side_by_side([nn.Identity(), chain(layers)])


class DenseNet(Classifier):
    """Stages of `block_config[i]` layers, each of which appends `growth_rate` channels to its input."""

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        channels = num_init_features
        with self.name_scope():
            self.features = chain(
                [conv(channels, 7, 2, 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(3, 2, 1)]
            )
            for stage, count in enumerate(block_config, 1):
                layers = (_growing(growth_rate, bn_size, dropout) for _ in range(count))
                self.features.add(chain(layers, f"stage{stage}_"))
                channels = (channels + count * growth_rate) // 2
                if stage < len(block_config):
                    self.features.add(chain([*_preactivated(channels, 1), nn.AvgPool2D()]))
            self.features.add(nn.BatchNorm(), nn.Activation("relu"), nn.AvgPool2D(7), nn.Flatten())
            self.output = nn.Dense(classes)


densenet121 = model("densenet121", DenseNet, 64, 32, (6, 12, 24, 16))
densenet161 = model("densenet161", DenseNet, 96, 48, (6, 12, 36, 24))
densenet169 = model("densenet169", DenseNet, 64, 32, (6, 12, 32, 32))
densenet201 = model("densenet201", DenseNet, 64, 32, (6, 12, 48, 32))
