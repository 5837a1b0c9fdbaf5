"""Plain stacks of convolutions: AlexNet (Krizhevsky et al., 2012) and VGG (Simonyan and Zisserman, 2014)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from autodiff import initializer
from autodiff.core.errors import ArgumentError
from autodiff.gluon import nn
from autodiff.gluon.model_zoo.vision.catalogue import Classifier, chain, get_model, model

__all__ = [
    "VGG", "AlexNet", "alexnet", "get_vgg", "vgg11", "vgg11_bn", "vgg13", "vgg13_bn", "vgg16", "vgg16_bn", "vgg19",
    "vgg19_bn",
]  # fmt: skip


def _hidden_layers(init: Any = None) -> Iterator[nn.Block]:
    for _ in range(2):
        yield nn.Dense(4096, "relu", weight_initializer=init)
        yield nn.Dropout(0.5)


class AlexNet(Classifier):
    """Five convolutions and three dense layers, for images of 224 by 224."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain([nn.Conv2D(64, 11, 4, 2, activation="relu"), nn.MaxPool2D(3, 2)])
            self.features.add(nn.Conv2D(192, 5, 1, 2, activation="relu"), nn.MaxPool2D(3, 2))
            self.features.add(*[nn.Conv2D(channels, 3, 1, 1, activation="relu") for channels in (384, 256, 256)])
            self.features.add(nn.MaxPool2D(3, 2), nn.Flatten(), *_hidden_layers())
            self.output = nn.Dense(classes)


class VGG(Classifier):
    """Stages of `layers[i]` 3 by 3 convolutions with `filters[i]` channels, each of which halves the image."""

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if len(layers) != len(filters):
            raise ArgumentError(f"VGG: layers={layers} and filters={filters} must be equally long.")
        with self.name_scope():
            self.features = chain([])
            for count, channels in zip(layers, filters, strict=True):
                for _ in range(count):
                    init = initializer.Xavier("gaussian", "out", 2)
                    self.features.add(nn.Conv2D(channels, 3, padding=1, weight_initializer=init))
                    self.features.add(*[nn.BatchNorm()] if batch_norm else [], nn.Activation("relu"))
                self.features.add(nn.MaxPool2D())
            self.features.add(*_hidden_layers("normal"))
            self.output = nn.Dense(classes, weight_initializer="normal")


def _plain_and_normalized(*layers: int) -> tuple[Any, Any]:
    name, filters = f"vgg{sum(layers) + 3}", (64, 128, 256, 512, 512)
    return model(name, VGG, layers, filters), model(f"{name}_bn", VGG, layers, filters, batch_norm=True)


alexnet = model("alexnet", AlexNet)
vgg11, vgg11_bn = _plain_and_normalized(1, 1, 2, 2, 2)
vgg13, vgg13_bn = _plain_and_normalized(2, 2, 2, 2, 2)
vgg16, vgg16_bn = _plain_and_normalized(2, 2, 3, 3, 3)
vgg19, vgg19_bn = _plain_and_normalized(2, 2, 4, 4, 4)


def get_vgg(num_layers: int, *args: Any, batch_norm: bool = False, **kwargs: Any) -> Any:
    """The VGG of 11, 13, 16 or 19 layers."""
    return get_model(f"vgg{num_layers}{'_bn' * batch_norm}", *args, **kwargs)
