"""Initializers, which fill a new parameter's array. They follow `random.seed`."""

from __future__ import annotations

import json
import logging
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Self, get_args

import numpy as np

from autodiff import ndarray
from autodiff.core import registry
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError
from autodiff.formats.atomic import Path
from autodiff.numpy import random
from autodiff.operators import recurrent

__all__ = [
    "Bilinear", "Constant", "FusedRNN", "InitDesc", "Initializer", "LSTMBias", "Load", "MSRAPrelu", "Mixed", "Normal",
    "One", "Orthogonal", "RNNFused", "Uniform", "Xavier", "Zero", "alias", "create", "register",
]  # fmt: skip

# The method that fills an array whose name has this ending.
_FILLERS = {
    "weight": "_init_weight", "bias": "_init_bias", "gamma": "_init_gamma", "beta": "_init_beta",
    "moving_mean": "_init_zero", "running_mean": "_init_zero", "moving_avg": "_init_zero",
    "moving_inv_var": "_init_zero", "moving_var": "_init_one", "running_var": "_init_one",
}  # fmt: skip


def _root_mean_square(array: Any) -> str:
    return str(np.linalg.norm(array.asnumpy().ravel()) / math.sqrt(array.size or 1))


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

    _describe: Callable[[Any], str] | None = None

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def set_verbosity(self, verbose: bool = False, print_func: Callable[[Any], str] | None = None) -> Self:
        """Log each array that is filled, as `print_func` describes it; by default, by its root mean square."""
        self._describe = (print_func or _root_mean_square) if verbose else None
        return self

    def __call__(self, desc: str, arr: Any) -> None:
        """Fill `arr`. Unless `desc` names an initializer of its own, biases and statistics get their usual values."""
        if not isinstance(desc, str):
            raise ArgumentTypeError(
                f"{type(self).__name__}: give a name and then an array, got {type(desc).__name__} first."
            )
        if isinstance(desc, InitDesc) and desc.global_init is None:
            desc.global_init = self
        if own := getattr(desc, "attrs", {}).get("__init__"):
            create(own)._init_weight(desc, arr)
        else:
            filler = next((name for ending, name in _FILLERS.items() if desc.endswith(ending)), "_init_default")
            getattr(self, filler)(desc, arr)
        if self._describe:
            logging.getLogger(__name__).info("Initialized %s: %s", desc, self._describe(arr))

    def _init_weight(self, name: str, arr: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight.")

    def _init_default(self, name: str, arr: Any) -> None:
        self._init_weight(name, arr)

    def _init_zero(self, name: str, arr: Any) -> None:
        arr[...] = 0

    def _init_one(self, name: str, arr: Any) -> None:
        arr[...] = 1

    _init_bias = _init_beta = _init_zero
    _init_gamma = _init_one

    def _require_shape(self, fits: bool, name: str, arr: Any, need: str) -> None:
        if not fits:
            raise ShapeError(
                f"{type(self).__name__} needs {need}, but {name} has shape {arr.shape}. Give it another initializer."
            )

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

    _init_weight = Initializer._init_zero


@register
@alias("ones")
class One(Initializer):
    """Fills with ones."""

    _init_weight = Initializer._init_one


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
        self._require_shape(arr.ndim >= 2, name, arr, "two axes or more")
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


@register
class Orthogonal(Initializer):
    """Draws a matrix whose rows or columns, whichever are fewer, are orthogonal and of length `scale`."""

    def __init__(self, scale: float = 1.414, rand_type: Literal["uniform", "normal"] = "uniform") -> None:
        if rand_type not in ("uniform", "normal"):
            raise ArgumentError(f"Orthogonal: got rand_type={rand_type!r}. Use 'uniform' or 'normal'.")
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale, self.rand_type = scale, rand_type

    def _init_weight(self, name: str, arr: Any) -> None:
        self._require_shape(arr.ndim >= 1, name, arr, "an axis")
        shape = (arr.shape[0], math.prod(arr.shape[1:]))
        draw = random.uniform(-1, 1, shape) if self.rand_type == "uniform" else random.normal(0, 1, shape)
        left, _, right = np.linalg.svd(draw.asnumpy().astype(float), full_matrices=False)
        arr[...] = self.scale * (left @ right).reshape(arr.shape)


@register
class Bilinear(Initializer):
    """Fills the last two axes with the kernel of bilinear upsampling."""

    def _init_weight(self, name: str, arr: Any) -> None:
        self._require_shape(arr.ndim == 4, name, arr, "four axes")
        rows, columns = (1 - abs(np.arange(size) - (size - 1) / 2) / math.ceil(size / 2) for size in arr.shape[2:])
        arr[...] = np.broadcast_to(np.outer(rows, columns), arr.shape)


@register
class LSTMBias(Initializer):
    """Fills an LSTM's bias with zeros, but for `forget_bias` in the forget gate."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: Any) -> None:
        self._require_shape(arr.ndim == 1 and arr.size % 4 == 0, name, arr, "a vector of four equal gates")
        arr[...] = np.repeat([0, self.forget_bias, 0, 0], arr.size // 4)


class _OfFlatRNN(Initializer):
    """Fills the one vector that holds all the parameters of `RNN`, piece by piece."""

    def __init__(self, sizes: tuple[Any, int, int, int, int | None], **kwargs: Any) -> None:
        if sizes[0] not in get_args(recurrent.Mode):
            raise ArgumentError(f"{type(self).__name__}: got mode={sizes[0]!r}. Use one of {get_args(recurrent.Mode)}.")
        super().__init__(**kwargs)
        self._sizes = sizes

    def _init_weight(self, name: str, arr: Any) -> None:
        base, wider = (sum(map(math.prod, recurrent.parameter_layout(n, *self._sizes).values())) for n in (0, 1))
        inputs, extra = divmod(arr.size - base, wider - base or 1)
        self._require_shape(inputs > 0 and not extra, name, arr, f"the parameters of {self._kwargs}")
        overall = getattr(name, "global_init", None)
        overall = Uniform() if overall in (None, self) else overall
        pieces = []
        for (_, role), shape in recurrent.parameter_layout(inputs, *self._sizes).items():
            init, parts = self._plan(role, shape)
            for _ in range(parts):
                piece = type(arr)(np.zeros((shape[0] // parts, *shape[1:]), arr.dtype), arr.device)
                create(init or overall)._init_weight(name, piece)
                pieces.append(piece.asnumpy().ravel())
        arr[...] = np.concatenate(pieces).reshape(arr.shape)

    def _plan(self, role: str, shape: tuple[int, ...]) -> tuple[Any, int]:
        """The initializer of a piece such as "i2h_weight", and the number of parts that it fills one by one."""
        raise NotImplementedError


def _as_json(init: Initializer | str | None) -> str | None:
    return init.dumps() if isinstance(init, Initializer) else init


@register
class FusedRNN(_OfFlatRNN):
    """Fills the flat parameters of `RNN`: each gate's matrices by `init`, or by the overall initializer for None."""

    def __init__(
        self,
        init: Initializer | str | None,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        options = {"num_hidden": num_hidden, "num_layers": num_layers, "mode": mode, "bidirectional": bidirectional}
        sizes = (mode, num_hidden, num_layers, 1 + bidirectional, None)
        super().__init__(sizes, init=_as_json(init), forget_bias=forget_bias, **options)
        self._init, self._bias = init, LSTMBias(forget_bias) if mode == "lstm" else Zero()

    def _plan(self, role: str, shape: tuple[int, ...]) -> tuple[Any, int]:
        return (self._bias, 1) if role.endswith("bias") else (self._init, shape[0] // self._sizes[1])


@register
class RNNFused(_OfFlatRNN):
    """Gluon 2.0's `FusedRNN`, with an initializer for each kind of piece. Biases are zero by default."""

    def __init__(
        self,
        mode: str,
        num_layers: int,
        state_size: int,
        bidirectional: bool = False,
        projection_size: int | None = None,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = None,
        h2h_bias_initializer: Any = None,
        h2r_weight_initializer: Any = None,
    ) -> None:
        self._inits = {
            "i2h_weight": i2h_weight_initializer,
            "h2h_weight": h2h_weight_initializer,
            "i2h_bias": i2h_bias_initializer or "zeros",
            "h2h_bias": h2h_bias_initializer or "zeros",
            "h2r_weight": h2r_weight_initializer,
        }
        options = {"mode": mode, "num_layers": num_layers, "state_size": state_size, "bidirectional": bidirectional}
        options |= {f"{role}_initializer": _as_json(init) for role, init in self._inits.items()}
        sizes = (mode, state_size, num_layers, 1 + bidirectional, projection_size)
        super().__init__(sizes, projection_size=projection_size, **options)

    def _plan(self, role: str, shape: tuple[int, ...]) -> tuple[Any, int]:
        return self._inits[role], 1


class _Chooser(Initializer):
    """Leaves each array to another initializer, which its name decides."""

    def _choose(self, name: str, arr: Any) -> Initializer:
        raise NotImplementedError

    def _init_weight(self, name: str, arr: Any) -> None:
        self._choose(name, arr)._init_weight(name, arr)


class Mixed(_Chooser):
    """Fills each array with the initializer of the first of `patterns` that matches the start of its name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Initializer | str]) -> None:
        if len(patterns) != len(initializers):
            raise ArgumentError(f"Mixed: got {len(patterns)} patterns for {len(initializers)} initializers.")
        super().__init__()
        self.map = list(zip(map(re.compile, patterns), map(create, initializers), strict=True))

    def __call__(self, desc: str, arr: Any) -> None:
        """Fill `arr` as the chosen initializer would."""
        self._choose(desc, arr)(desc, arr)

    def _choose(self, name: str, arr: Any) -> Initializer:
        for pattern, initializer in self.map:
            if pattern.match(name):
                return initializer
        raise ArgumentError(f"Mixed: no pattern matches {name}. End the patterns with '.*'.")


class Load(_Chooser):
    """Copies arrays by name from `param`, a dict or a file, and leaves any others to `default_init`."""

    def __init__(
        self, param: Mapping[str, Any] | Path, default_init: Initializer | None = None, verbose: bool = False
    ) -> None:
        super().__init__()
        arrays = param if isinstance(param, Mapping) else ndarray.load(param)
        if not isinstance(arrays, Mapping):
            raise ArgumentError(f"Load: the arrays in {param} have no names. Save them as a dict.")
        self.param = {re.sub("^(arg|aux):", "", name): array for name, array in arrays.items()}
        self.default_init = default_init and create(default_init)
        self.set_verbosity(verbose)

    def __call__(self, desc: str, arr: Any) -> None:
        """Fill `arr` with the array of that name, or as `default_init` would."""
        if desc in self.param:
            super().__call__(InitDesc(desc, {"__init__": self}), arr)
        else:
            self._choose(desc, arr)(desc, arr)

    def _choose(self, name: str, arr: Any) -> Initializer:
        if name in self.param:
            self._require_shape(self.param[name].shape == arr.shape, name, arr, f"shape {self.param[name].shape}")
            return Constant(self.param[name])
        if self.default_init is None:
            raise ArgumentError(f"Load: there is no array {name}. Give a default_init for the missing ones.")
        return self.default_init
