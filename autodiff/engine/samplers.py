"""Random operators made from distributions, in each of MXNet's calling conventions, and their seed."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from autodiff import primitives as P
from autodiff.core.axes import broadcast_shapes
from autodiff.core.devices import usable
from autodiff.core.dtypes import FLOAT32, DType, Shape
from autodiff.core.errors import ArgumentTypeError
from autodiff.core.modes import modes
from autodiff.core.random_keys import keys
from autodiff.engine.array import LEGACY, NUMPY, Array, Dialect
from autodiff.engine.attributes import DataType, Ints, Number
from autodiff.engine.operator import Operator, Traits
from autodiff.engine.signature import Key
from autodiff.primitives import Value
from autodiff.primitives.distributions import Distribution, Noise

_BATCH_MARK = -2  # in a file from MXNet 2.0, a size that starts with this comes before the parameters' shape


def seed(seed_state: int, ctx: Any = "all", *, device: Any = "all") -> None:
    """Make what follows repeatable, eagerly and hybridized alike. All CPU devices share one generator."""
    if not isinstance(seed_state, numbers.Integral):
        raise ArgumentTypeError(f"random.seed: the seed must be an integer, got {seed_state!r}.")
    for given in {ctx, device} - {"all"}:
        usable(given)
    if modes.tracer is not None:
        modes.tracer.materialize("seeds the generator")
    keys.seed(int(seed_state))


class Sampler(Operator):
    """An operator that takes the shape and dtype of `out`, unless it is given others."""

    def __call__(self, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        """Call the operator."""
        if isinstance(out, Array):
            given = self.signature.positional[: len(args)]
            for name, value in (
                ("size" if "size" in self.signature.parsers else "shape", out.shape),
                ("dtype", out.dtype),
            ):
                if name not in given and kwargs.get(name) is None:
                    kwargs[name] = value
        return super().__call__(*args, out=out, **kwargs)


def _declare(
    kind: type[Operator],
    name: str,
    dialect: Dialect,
    title: str,
    body: Callable[..., Value],
    declared: list[Parameter],
    **traits: Any,
) -> Operator:
    """An operator whose body has the `declared` parameters, and a key."""
    parameters = [*declared, _named("key", Key, Parameter.empty)]
    body.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    body.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return kind(name, dialect, body, title, Traits(**traits))


def _positional(name: str, annotation: Any, default: Any = Parameter.empty) -> Parameter:
    return Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)


def _named(name: str, annotation: Any, default: Any = None) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


_SHAPE = _positional("shape", Ints | None, None)
_DTYPE = _named("dtype", DataType | None)


def from_numbers(name: str, distribution: Distribution, **defaults: float) -> Operator:
    """`nd.random_<name>`, whose parameters are numbers."""

    def body(*arguments: Any, dtype: DType | None, key: Value) -> Value:
        *values, shape = arguments
        return distribution.sample(Noise(key, shape or (), dtype or FLOAT32), dict(zip(defaults, values, strict=True)))

    body.__doc__ = distribution.draw.__doc__
    declared = [*[_positional(each, Number, default) for each, default in defaults.items()], _SHAPE, _DTYPE]
    traits = {"aliases": (f"random_{name}",), "heavy": True}
    return _declare(Sampler, f"_random_{name}", LEGACY, f"nd.random.{name}", body, declared, **traits)


def shaped_like(sampler: Operator) -> Operator:
    """`nd.random.<name>_like`: an operator from `from_numbers` that takes the shape and dtype of an array."""

    def body(data: Value, *values: float, key: Value) -> Value:
        return sampler.body(*values, data.shape, dtype=data.dtype, key=key)

    body.__doc__ = f"{sampler.__doc__} They have the shape and dtype of `data`."
    declared = [_positional("data", Value), *[*sampler.body.__signature__.parameters.values()][:-3]]  # type: ignore[attr-defined]
    return _declare(Operator, f"{sampler.name}_like", LEGACY, f"{sampler.title}_like", body, declared, heavy=True)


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
    declared = [*[_positional(each, Value) for each in names], _SHAPE, _positional("dtype", DataType | None, None)]
    traits = {"aliases": (f"sample_{name}",), "heavy": True}
    return _declare(Operator, f"_sample_{name}", LEGACY, f"nd.sample_{name}", body, declared, **traits)


def broadcast_noise(key: Value, size: Shape | None, dtype: DType | None, parameters: list[Value]) -> Noise:
    """The noise for a NumPy-mode call: of `size` if that is given, else of the parameters' shape."""
    shape = broadcast_shapes((), *[parameter.shape for parameter in parameters])
    if size:
        shape = size[1:] + shape if size[0] == _BATCH_MARK else size
    return Noise(key, shape, dtype or FLOAT32)


def from_either(
    name: str,
    title: str,
    distribution: Distribution,
    *names: str,
    default: float | None = None,
    gradient: bool = True,
    batched: bool = False,
) -> Callable[..., Any]:
    """A NumPy-mode sampler, called with a number or an array for each parameter, and then keywords.

    As in MXNet's files, a number is an attribute, whose `default` must be MXNet's, and the arrays are the inputs in
    order. With `batched`, the size comes before the parameters' shape.
    """

    def body(*inputs: Value | None, size: Shape | None, dtype: DType | None, key: Value, **fixed: Any) -> Value:
        arrays = [x if gradient else P.stop_gradient(x) for x in inputs if x is not None]
        unset = [each for each in names if fixed[each] is None]
        if len(unset) != len(arrays):
            raise ArgumentTypeError(f"{' and '.join(unset or names)} must be one number or one array.")
        noise = broadcast_noise(key, (_BATCH_MARK, *size) if batched and size else size, dtype, arrays)
        return distribution.sample(noise, fixed | dict(zip(unset, arrays, strict=True)))

    body.__doc__ = distribution.draw.__doc__
    declared = [_positional(f"input{position + 1}", Value | None, None) for position in range(len(names))]
    declared += [*[_named(each, float | None, default) for each in names], _named("size", Ints | None), _DTYPE]
    sampler = _declare(Sampler, name, NUMPY, title, body, declared, heavy=True)

    def call(*parameters: Any, **options: Any) -> Any:
        options |= {each: x if isinstance(x, numbers.Real) else None for each, x in zip(names, parameters, strict=True)}
        return sampler(*[x for x in parameters if not isinstance(x, numbers.Real)], **options)

    return call
