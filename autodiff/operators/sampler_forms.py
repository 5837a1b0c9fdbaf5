"""How random operators are made from distributions, and the legacy forms: from numbers, from arrays, and `_like`."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Any

from autodiff import primitives as P
from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import FLOAT32, DType
from autodiff.engine.array import LEGACY, Array, Dialect
from autodiff.engine.attributes import DataType, Ints, Number
from autodiff.engine.operator import Operator, Traits
from autodiff.engine.signature import Key
from autodiff.primitives import Value
from autodiff.primitives.distributions import Distribution, Noise


class Sampler(Operator):
    """An operator that takes the shape and dtype of `out`, unless it is given others."""

    def __call__(self, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """Call the operator."""
        if isinstance(out, Array):
            given = self.signature.positional[: len(args)]
            shape_name = "size" if "size" in self.signature.parsers else "shape"
            for name, value in ((shape_name, out.shape), ("dtype", out.dtype)):
                if name not in given and kwargs.get(name) is None:
                    kwargs[name] = value
        return super().__call__(*args, out=out, **kwargs)


def declare(
    kind: type[Operator],
    name: str,
    dialect: Dialect,
    title: str,
    body: Callable[..., Value],
    declared: list[Parameter],
    **traits: Any,
) -> Operator:
    """An operator whose body has the `declared` parameters, and a key."""
    parameters = [*declared, by_name("key", Key, Parameter.empty)]
    body.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    body.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return kind(name, dialect, body, title, Traits(**traits))


def by_position(name: str, annotation: Any, default: Any = Parameter.empty) -> Parameter:
    """A parameter for `declare` that may be given by position."""
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)


def by_name(name: str, annotation: Any, default: Any = None) -> Parameter:
    """A keyword-only parameter for `declare`."""
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


_SHAPE = by_position("shape", Ints | None, None)
DTYPE = by_name("dtype", DataType | None)


def from_numbers(name: str, distribution: Distribution, **defaults: float) -> Operator:
    """`nd.random_<name>`, whose parameters are numbers."""

    def body(*arguments: Any, dtype: DType | None, key: Value) -> Value:
        *values, shape = arguments
        return distribution.sample(Noise(key, shape or (), dtype or FLOAT32), dict(zip(defaults, values, strict=True)))

    body.__doc__ = distribution.draw.__doc__
    declared = [*[by_position(each, Number, default) for each, default in defaults.items()], _SHAPE, DTYPE]
    traits = {"aliases": (f"random_{name}",), "heavy": True}
    return declare(Sampler, f"_random_{name}", LEGACY, f"nd.random.{name}", body, declared, **traits)


def shaped_like(sampler: Operator) -> Operator:
    """`nd.random.<name>_like`: an operator from `from_numbers` that takes the shape and dtype of an array."""

    def body(data: Value, *values: float, key: Value) -> Value:
        return sampler.body(*values, data.shape, dtype=data.dtype, key=key)

    body.__doc__ = f"{sampler.__doc__} They have the shape and dtype of `data`."
    own = [parameter for parameter in signature(sampler.body).parameters.values() if parameter.annotation is Number]
    declared = [by_position("data", Value), *own]
    return declare(Operator, f"{sampler.name}_like", LEGACY, f"{sampler.title}_like", body, declared, heavy=True)


def leading(parameter: Value, ndim: int) -> Value:
    """`parameter` on the first of `ndim` axes, which is where legacy operators put it."""
    return P.reshape(parameter, parameter.shape + (1,) * (ndim - parameter.ndim))


def from_arrays(name: str, distribution: Distribution, *names: str) -> Operator:
    """`nd.sample_<name>`, whose parameters are arrays. They get no gradient."""

    def body(*arguments: Any, key: Value) -> Value:
        *arrays, shape, dtype = arguments
        batch = broadcast_shapes(*[array.shape for array in arrays])
        noise = Noise(key, batch + (shape or ()), dtype or FLOAT32)
        spread = [leading(P.broadcast_to(P.stop_gradient(array), batch), len(noise.shape)) for array in arrays]
        return distribution.sample(noise, dict(zip(names, spread, strict=True)))

    body.__doc__ = f"{distribution.draw.__doc__} Each element of the parameters gets a block of `shape` samples."
    declared = [*[by_position(each, Value) for each in names], _SHAPE, by_position("dtype", DataType | None, None)]
    traits = {"aliases": (f"sample_{name}",), "heavy": True}
    return declare(Operator, f"_sample_{name}", LEGACY, f"nd.sample_{name}", body, declared, **traits)
