"""Models by name, and the pieces that they are all built of."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from autodiff.core.errors import ArgumentError
from autodiff.gluon import nn
from autodiff.gluon.model_zoo.hub import HUB_WEIGHTS
from autodiff.gluon.model_zoo.model_store import load_pretrained

Factory: TypeAlias = Callable[..., Any]

_MODELS: dict[str, Factory] = {}


class Classifier(nn.HybridBlock):
    """A network in two parts, so that `features` can be used without `output`."""

    features: nn.HybridSequential
    output: nn.HybridBlock

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The score of each class."""
        return self.output(self.features(x))


def chain(layers: Iterable[nn.Block], prefix: str | None = "", container: Any = nn.HybridSequential) -> Any:
    """A container of `layers`. A generator runs inside its name scope, so its layers get the prefix."""
    block = container(prefix=prefix)
    with block.name_scope():
        block.add(*layers)
    return block


def side_by_side(branches: Iterable[nn.Block], prefix: str = "") -> Any:
    """Branches whose results are joined on the channel axis."""
    return chain(branches, prefix, lambda prefix: nn.HybridConcurrent(1, prefix))


def conv(channels: int, kernel: Any, stride: int = 1, padding: Any = 0, **kwargs: Any) -> nn.Conv2D:
    """A convolution with no bias, as suits one that batch normalisation follows."""
    return nn.Conv2D(channels, kernel, stride, padding, use_bias=False, **kwargs)


def factory(name: str, architecture: Factory, *args: Any, **settings: Any) -> Factory:
    """The function that makes the model whose weights MXNet published as `name`."""

    def build(pretrained: bool = False, ctx: Any = None, root: Any = None, *, device: Any = None, **kwargs: Any) -> Any:
        net = architecture(*args, **settings | kwargs)
        if pretrained:
            load_pretrained(net, name, root, ctx or device)
        return net

    build.__doc__ = f"A new {name}. With `pretrained`, it has the weights of MXNet's file in the folder `root`."
    if hub := HUB_WEIGHTS.get(name):
        build.__doc__ += f"\n\nWithout `root` or that file, it has those of {hub.repository},\n{hub.credit}."
    return build


def model(name: str, *args: Any, **settings: Any) -> Factory:
    """A `factory` that `get_model` knows."""
    return _MODELS.setdefault(name, factory(name, *args, **settings))


def get_model(name: str, *args: Any, **kwargs: Any) -> Any:
    """The model of this name, such as "resnet18_v1"; the other arguments go to its function."""
    if name.lower() not in _MODELS:
        raise ArgumentError(f"get_model: there is no model {name!r}. Use one of {', '.join(sorted(_MODELS))}.")
    return _MODELS[name.lower()](*args, **kwargs)
