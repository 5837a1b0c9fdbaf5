"""Initializers, which fill a new parameter's array. They follow `random.seed`."""

from __future__ import annotations

import json
import math
from typing import Any, Literal

from autodiff import registry
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.numpy import random

__all__ = [
    "Constant",
    "InitDesc",
    "Initializer",
    "MSRAPrelu",
    "Normal",
    "One",
    "Uniform",
    "Xavier",
    "Zero",
    "create",
    "register",
]


class InitDesc(str):
    """A parameter's name, with its attributes and the initializer that was asked for overall."""

    attrs: dict[str, Any]
    global_init: Initializer | None

    def __new__(
        cls, name: str, attrs: dict[str, Any] | None = None, global_init: Initializer | None = None
    ) -> InitDesc:
        """Attach `attrs` and `global_init` to `name`."""
        desc = super().__new__(cls, name)
        desc.attrs, desc.global_init = attrs or {}, global_init
        return desc


class Initializer:
    """The base class. A subclass defines `_init_weight(name, array)`, which writes to the array."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def __call__(self, desc: str, arr: Any) -> None:
        """Fill `arr`. Unless `desc` names an initializer of its own, biases and statistics get their usual values."""
        own = getattr(desc, "attrs", {}).get("__init__")
        if own:
            create(own)._init_weight(desc, arr)
        elif desc.endswith(("bias", "beta", "moving_mean", "running_mean")):
            arr[...] = 0
        elif desc.endswith(("gamma", "moving_var", "running_var")):
            arr[...] = 1
        else:
            self._init_weight(desc, arr)

    def _init_weight(self, name: str, arr: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight.")

    def dumps(self) -> str:
        """The JSON from which `create` makes this initializer again."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=lambda array: array.tolist())


register = registry.get_register_func(Initializer, "initializer")
alias = registry.get_alias_func(Initializer, "initializer")
create = registry.get_create_func(Initializer, "initializer")


@register
class Constant(Initializer):
    """Fills with a number, or with an array that broadcasts."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, name: str, arr: Any) -> None:
        arr[...] = self.value


@register
@alias("zeros")
class Zero(Initializer):
    """Fills with zeros."""

    def _init_weight(self, name: str, arr: Any) -> None:
        arr[...] = 0


@register
@alias("ones")
class One(Initializer):
    """Fills with ones."""

    def _init_weight(self, name: str, arr: Any) -> None:
        arr[...] = 1


@register
class Uniform(Initializer):
    """Draws evenly from `[-scale, scale)`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: Any) -> None:
        arr[...] = random.uniform(-self.scale, self.scale, arr.shape)


@register
class Normal(Initializer):
    """Draws from a normal distribution with mean 0 and standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: Any) -> None:
        arr[...] = random.normal(0, self.sigma, arr.shape)


@register
class Xavier(Initializer):
    """Draws with scale `sqrt(magnitude / fan)`, where the fan counts inputs, outputs or their mean."""

    def __init__(
        self,
        rnd_type: Literal["uniform", "gaussian"] = "uniform",
        factor_type: Literal["avg", "in", "out"] = "avg",
        magnitude: float = 3,
    ) -> None:
        if rnd_type not in ("uniform", "gaussian") or factor_type not in ("avg", "in", "out"):
            raise ArgumentError(
                f"Xavier: got rnd_type={rnd_type!r} and factor_type={factor_type!r}. "
                "Use 'uniform' or 'gaussian', and 'avg', 'in' or 'out'."
            )
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type, self.factor_type, self.magnitude = rnd_type, factor_type, float(magnitude)

    def _init_weight(self, name: str, arr: Any) -> None:
        if arr.ndim < 2:
            raise ShapeError(
                f"Xavier: {name} has shape {arr.shape}, but a fan needs two axes. Give it another initializer."
            )
        fan_out, fan_in = (size * math.prod(arr.shape[2:]) for size in arr.shape[:2])
        fan = {"avg": (fan_in + fan_out) / 2, "in": fan_in, "out": fan_out}[self.factor_type]
        scale = math.sqrt(self.magnitude / (fan or 1))
        (Uniform if self.rnd_type == "uniform" else Normal)(scale)._init_weight(name, arr)


@register
class MSRAPrelu(Xavier):
    """He's initialisation, for layers followed by a rectifier whose negative side has this `slope`."""

    def __init__(self, factor_type: Literal["avg", "in", "out"] = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope**2))
        self._kwargs = {"factor_type": factor_type, "slope": slope}
