"""How NumPy-mode random operators are made from distributions. Each parameter is a number or an array."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from autodiff import primitives as P
from autodiff.core.axes import broadcast_shapes
from autodiff.core.dtypes import FLOAT32, DType, Shape
from autodiff.core.errors import ArgumentTypeError
from autodiff.engine.array import NUMPY
from autodiff.engine.attributes import Ints
from autodiff.operators.sampler_forms import DTYPE, Sampler, by_name, by_position, declare
from autodiff.primitives import Value
from autodiff.primitives.distributions import Distribution, Noise

_BATCH_MARK = -2  # in a file from MXNet 2.0, a size that starts with this comes before the parameters' shape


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
    declared = [by_position(f"input{position + 1}", Value | None, None) for position in range(len(names))]
    declared += [*[by_name(each, float | None, default) for each in names], by_name("size", Ints | None), DTYPE]
    sampler = declare(Sampler, name, NUMPY, title, body, declared, heavy=True)

    def call(*parameters: Any, **options: Any) -> Any:
        options |= {each: x if isinstance(x, numbers.Real) else None for each, x in zip(names, parameters, strict=True)}
        return sampler(*[x for x in parameters if not isinstance(x, numbers.Real)], **options)

    return call
