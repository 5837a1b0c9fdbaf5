"""What `np`'s operators do with complex arrays, and the functions that are about them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as onp

from autodiff.core.dtypes import Data
from autodiff.core.errors import UnsupportedError
from autodiff.engine.array import NUMPY
from autodiff.engine.operator import Operator, operator
from autodiff.engine.signature import Attrs
from autodiff.numpy import creation, elementwise
from autodiff.numpy.complex_array import COMPLEX64, COMPLEX128, RULES, ComplexArray, promoted
from autodiff.numpy.declaration import is_complex, joined
from autodiff.numpy.selection import where
from autodiff.primitives import Value
from autodiff.primitives.host_steps import host, no_gradient

__all__ = ["ComplexArray", "angle", "complex64", "complex128", "conj", "conjugate", "imag", "real"]

complex64, complex128 = COMPLEX64.type, COMPLEX128.type


def real(val: Any) -> Any:
    """A copy of the real part."""
    return creation.copy(val.real if is_complex(val) else val)


def imag(val: Any) -> Any:
    """A copy of the imaginary part."""
    return creation.copy(val.imag) if is_complex(val) else creation.zeros_like(val)


def conj(x: Any) -> Any:
    """The complex conjugate."""
    return promoted(x)[0].conj() if is_complex(x) else creation.copy(x)


conjugate = conj


def angle(z: Any, deg: bool = False) -> Any:
    """The angle of each element from the positive real axis, in radians or with `deg` in degrees."""
    radians = elementwise.arctan2(imag(z), real(z))
    return elementwise.degrees(radians) if deg else radians


# The functions that NumPy computes for us, for its branch cuts and special values, each with its derivative.
_SLOPES: dict[str, Callable[[Data], Data]] = {
    "arccos": lambda z: -1 / onp.sqrt(1 - z * z),
    "arccosh": lambda z: 1 / (onp.sqrt(z - 1) * onp.sqrt(z + 1)),
    "arcsin": lambda z: 1 / onp.sqrt(1 - z * z),
    "arcsinh": lambda z: 1 / onp.sqrt(1 + z * z),
    "arctan": lambda z: 1 / (1 + z * z),
    "arctanh": lambda z: 1 / (1 - z * z),
    "cos": lambda z: -onp.sin(z),
    "cosh": onp.sinh,
    "exp": onp.exp,
    "expm1": onp.exp,
    "log": onp.reciprocal,
    "log10": lambda z: 1 / (z * math.log(10)),
    "log1p": lambda z: 1 / (1 + z),
    "log2": lambda z: 1 / (z * math.log(2)),
    "reciprocal": lambda z: -1 / (z * z),
    "sin": onp.cos,
    "sinh": onp.cosh,
    "sqrt": lambda z: 0.5 / onp.sqrt(z),
    "tan": lambda z: 1 + onp.tan(z) ** 2,
    "tanh": lambda z: 1 - onp.tanh(z) ** 2,
}


def _evaluate(real: Data, imag: Data, function: Callable[[Data], Data]) -> tuple[Data, Data]:
    result = function(joined(real, imag))
    return onp.array(result.real), onp.array(result.imag)


def _infer(real: Value, imag: Value, **_: Any) -> list[Any]:
    return [real.spec, real.spec]


def _pull(grads: list[Value | None], outs: list[Value], real: Value, imag: Value, name: str) -> list[Value]:
    """The gradient times the conjugate of the derivative."""
    u, v = (0 if grad is None else grad for grad in grads)
    a, b = _SLOPE(real, imag, name=name).parts()
    return [a * u + b * v, a * v - b * u]


_SLOPE = host(
    "complex_slope",
    lambda real, imag, name: _evaluate(real, imag, _SLOPES[name]),
    _infer,
    no_gradient("the gradient of a complex function"),
)
_FUNCTION = host("complex_function", lambda real, imag, name: _evaluate(real, imag, getattr(onp, name)), _infer, _pull)


@operator("_npi_complex_function", NUMPY, "a complex function", outputs=2)
def _function(real: Value, imag: Value, function: str) -> list[Value]:
    """The two parts of an elementwise function of complex numbers."""
    if function not in _SLOPES or real.spec != imag.spec or real.dtype not in (onp.float32, onp.float64):
        raise UnsupportedError(f"there is no {function!r} of {real} and {imag}. Give float parts of one shape.")
    return _FUNCTION(real, imag, name=function).parts()


def _analytic(name: str) -> Callable[[ComplexArray], ComplexArray]:
    return lambda z: ComplexArray(*_function(z.real, z.imag, name))


def _product(multiply: Callable[[Any, Any], Any], x: Any, y: Any) -> ComplexArray:
    """Any product that is linear in each operand. A real operand's zeros are left out, so infinities stay."""
    a, b = promoted(x, y)
    if _is_real(y):
        return ComplexArray(multiply(a.real, b.real), multiply(a.imag, b.real))
    if _is_real(x):
        return ComplexArray(multiply(a.real, b.real), multiply(a.real, b.imag))
    real = multiply(a.real, b.real) - multiply(a.imag, b.imag)
    return ComplexArray(real, multiply(a.real, b.imag) + multiply(a.imag, b.real))


def _is_real(x: Any) -> bool:
    return isinstance(x, int | float) or (hasattr(x, "dtype") and x.dtype.kind != "c")


def _divide(x: Any, y: Any) -> ComplexArray:
    a, b = promoted(x, y)
    if _is_real(y):
        return a._mapped(lambda part: part / b.real)
    length = abs(b)  # its square could overflow
    return a * (b / length).conj() / length


def _power(x: Any, y: Any) -> ComplexArray:
    base, exponent = promoted(x, y)
    is_zero = base == 0
    result = elementwise.exp(elementwise.log(where(is_zero, 1, base)) * exponent)
    at_zero = where(exponent == 0, 1, where(exponent.real > 0, 0, math.nan))
    return where(is_zero, at_zero, result)


def _by_parts(function: Callable[[Any, Any], Any], join: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(x: Any, y: Any) -> Any:
        a, b = promoted(x, y)
        return join(function(a.real, b.real), function(a.imag, b.imag))

    return apply


elementwise.add.complex_form = _by_parts(elementwise.add, ComplexArray)
elementwise.subtract.complex_form = _by_parts(elementwise.subtract, ComplexArray)
elementwise.equal.complex_form = _by_parts(elementwise.equal, elementwise.logical_and)
elementwise.not_equal.complex_form = _by_parts(elementwise.not_equal, elementwise.logical_or)
elementwise.multiply.complex_form = lambda x, y: _product(elementwise.multiply, x, y)
elementwise.divide.complex_form = _divide
elementwise.power.complex_form = _power


def _sign(z: ComplexArray) -> ComplexArray:
    length = abs(z)
    return z / where(length == 0, 1, length)


_UNARY: dict[str, Callable[[ComplexArray], Any]] = {name: _analytic(name) for name in _SLOPES} | {
    "absolute": lambda z: elementwise.hypot(z.real, z.imag),
    "isfinite": lambda z: elementwise.isfinite(z.real) & elementwise.isfinite(z.imag),
    "isinf": lambda z: elementwise.isinf(z.real) | elementwise.isinf(z.imag),
    "isnan": lambda z: elementwise.isnan(z.real) | elementwise.isnan(z.imag),
    "sign": _sign,
    "square": lambda z: z * z,
}


def _unary(op: Operator, inputs: list[Any], attrs: Attrs) -> Any:
    return _UNARY[op.name.removeprefix("_npi_")](inputs[0])


def _on_each_part(moved: slice) -> Callable[[Operator, list[Any], Attrs], Any]:
    """The rule of an operator that moves or adds the elements of some inputs; the others are indexes or masks."""

    def rule(op: Operator, inputs: list[Any], attrs: Attrs) -> Any:
        if attrs.get("initial") is not None or attrs.get("dtype") is not None:
            raise UnsupportedError("initial and dtype are for real arrays. Leave them out, and use astype.")
        reals, imags = list(inputs), list(inputs)
        arrays = promoted(*inputs[moved])
        reals[moved] = [z.real for z in arrays]
        imags[moved] = [z.imag for z in arrays]
        real, imag = op.apply(reals, attrs), op.apply(imags, attrs)
        return list(map(ComplexArray, real, imag)) if isinstance(real, list) else ComplexArray(real, imag)

    return rule


def _bilinear(op: Operator, inputs: list[Any], attrs: Attrs) -> Any:
    return _product(lambda x, y: op.apply([x, y], attrs), *inputs)


def _conjugating(op: Operator, inputs: list[Any], attrs: Attrs) -> Any:
    return _bilinear(op, [conj(inputs[0]), inputs[1]], attrs)


def _on_truth(op: Operator, inputs: list[Any], attrs: Attrs) -> Any:
    return op.apply([inputs[0] != 0], attrs)


def _broadcast(op: Operator, inputs: list[Any], attrs: Attrs) -> Any:
    reals = op.apply([x.real if is_complex(x) else x for x in inputs], attrs)
    return [x.broadcast_to(real.shape) if is_complex(x) else real for x, real in zip(inputs, reals, strict=True)]


def _filled(op: Operator, inputs: list[Any], attrs: Attrs) -> Any:
    filled = op.apply([inputs[0].real], attrs)
    return promoted(filled)[0] if attrs["dtype"] is None else filled


_FAMILIES = {
    _unary: " ".join(_UNARY),
    _on_each_part(slice(1)): """
        around broadcast_to copy cumsum diag diagonal diff expand_dims flip matrix_diagonal matrix_trace
        matrix_transpose mean moveaxis negative repeats reshape_view roll squeeze sum swapaxes take take_along_axis
        tile trace transpose tril triu
    """,
    _on_each_part(slice(None)): "concatenate stack",
    _on_each_part(slice(1, None)): "where",
    _bilinear: "cross dot kron matmul tensordot tensordot_int_axes",
    _conjugating: "vecdot",
    _on_truth: "all any nonzero",
    _filled: "full_like",
    _broadcast: "broadcast_arrays",
}
RULES.update({f"_npi_{name}": rule for rule, names in _FAMILIES.items() for name in names.split()})
RULES["_np_reshape"] = _on_each_part(slice(1))
