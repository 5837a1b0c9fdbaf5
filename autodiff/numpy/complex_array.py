"""Complex arrays, as pairs of real ones. Kernels and the tape see only those, so they compile and have gradients."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as onp

from autodiff.core.devices import Device
from autodiff.core.dtypes import FLOAT32, FLOAT64, Data, DType, Shape
from autodiff.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from autodiff.engine.array import Array, Operand
from autodiff.engine.operator import Operator
from autodiff.engine.signature import Attrs
from autodiff.numpy import creation, dispatch
from autodiff.numpy.declaration import ComplexOperand, joined
from autodiff.numpy.methods import NumpyMethods

COMPLEX64, COMPLEX128 = onp.dtype("complex64"), onp.dtype("complex128")

# What each operator does with complex inputs, given itself, them and its attributes. `complex_rules` fills it.
RULES: dict[str, Callable[[Operator, list[Any], Attrs], Any]] = {}


def part_dtype(dtype: Any) -> DType | None:
    """The dtype of the parts, if `dtype` names a complex one."""
    try:
        return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(onp.dtype(dtype))
    except (TypeError, ValueError, SyntaxError):
        return None


def _in_place(method: Callable[[Any, Any], Any]) -> Any:
    def assign(self: ComplexArray, other: Any) -> Any:
        self[...] = method(self, other)
        return self

    return assign


@dataclasses.dataclass(eq=False, repr=False)
class ComplexArray(NumpyMethods, ComplexOperand):
    """An array of complex64 or complex128, such as `x + 1j * y` or a result of `np.fft`.

    Gradients flow through it to the real arrays that it was made from.
    """

    real: Any
    imag: Any

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self.real.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.real.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.real.size

    @property
    def dtype(self) -> DType:
        """complex64 or complex128."""
        return COMPLEX128 if self.real.dtype == FLOAT64 else COMPLEX64

    @property
    def device(self) -> Device:
        """Where the array lives."""
        return self.real.device

    _device = device

    def _mapped(self, function: Callable[[Any], Any]) -> ComplexArray:
        return ComplexArray(function(self.real), function(self.imag))

    def _compose(self, operator: Operator, inputs: list[Any], attrs: Attrs, name: str | None) -> Any:
        if operator.name not in RULES:
            raise UnsupportedError("it takes no complex arrays. Use their real, imag or abs.")
        return RULES[operator.name](operator, inputs, attrs)

    def conj(self) -> ComplexArray:
        """The complex conjugate."""
        return ComplexArray(self.real.copy(), -self.imag)

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        """The elements in another complex dtype, or as bool; without `copy`, this array if it has that dtype."""
        parts = part_dtype(dtype)
        if parts is not None:
            return self if parts == self.real.dtype and not copy else self._mapped(lambda x: x.astype(parts))
        if onp.dtype(dtype) != bool:
            raise ArgumentTypeError(f"astype: {onp.dtype(dtype)} would lose the imaginary part. Use real or abs.")
        return self != 0

    def to_device(self, device: Device, *, stream: None = None) -> ComplexArray:
        """The array on `device`."""
        return self._mapped(lambda x: x.to_device(device, stream=stream))

    def detach(self) -> ComplexArray:
        """The same memory, cut off from the tape."""
        return self._mapped(Array.detach)

    def asnumpy(self) -> Data:
        """A copy, as a NumPy array."""
        return joined(self.real.asnumpy(), self.imag.asnumpy())

    def item(self) -> complex:
        """The only element, as a Python number."""
        return complex(self.real.item(), self.imag.item())

    def tolist(self) -> Any:
        """The elements as nested lists."""
        return self.asnumpy().tolist()

    __complex__ = item
    __iadd__ = _in_place(NumpyMethods.__add__)
    __isub__ = _in_place(NumpyMethods.__sub__)
    __imul__ = _in_place(NumpyMethods.__mul__)
    __itruediv__ = _in_place(NumpyMethods.__truediv__)
    __ipow__ = _in_place(NumpyMethods.__pow__)

    def __bool__(self) -> bool:
        return bool(self.real) or bool(self.imag)

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator[ComplexArray]:
        return map(ComplexArray, self.real, self.imag)

    def __getitem__(self, key: Any) -> ComplexArray:
        return self._mapped(lambda x: x[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        value = as_complex(value, self.real.dtype, self.device)
        self.real[key] = value.real
        self.imag[key] = value.imag

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Data:
        if copy is False:
            raise ArgumentError("the parts of a complex array lie apart, so NumPy needs a copy. Leave copy=False out.")
        return onp.asarray(joined(onp.asarray(self.real), onp.asarray(self.imag)), dtype)

    def __array_ufunc__(self, ufunc: onp.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return dispatch.call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return dispatch.call_function(function, args, kwargs)

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return dispatch.array_namespace(api_version)

    def __repr__(self) -> str:
        return f"array({onp.array2string(self.asnumpy(), separator=', ', prefix='array(')}, dtype={self.dtype})"

    def __str__(self) -> str:
        return str(self.asnumpy())


def common_parts(*terms: Any) -> DType:
    """The dtype of the parts of a result of these arrays and numbers."""
    is_wide = any(getattr(term, "dtype", FLOAT32) in (FLOAT64, COMPLEX128) for term in terms)
    return FLOAT64 if is_wide else FLOAT32


def as_complex(x: Any, parts: DType, device: Device | None = None) -> ComplexArray:
    """An array, a number or nested lists as a complex array, which may share memory with `x`."""
    if isinstance(x, ComplexArray):
        return x._mapped(lambda part: creation.asarray(part, parts, device))
    if isinstance(x, Array):
        real = creation.asarray(x, parts, device)
        return ComplexArray(real, creation.zeros_like(real))
    if isinstance(x, Operand):
        raise UnsupportedError("a Symbol cannot be complex. Compute with arrays.")
    try:
        values = onp.asarray(x).astype(COMPLEX128, casting="same_kind")
    except (TypeError, ValueError) as cause:
        raise ArgumentTypeError(f"cannot make a complex array from this {type(x).__name__}: {cause}") from None
    return ComplexArray(creation.array(values.real, parts, device), creation.array(values.imag, parts, device))


def promoted(*terms: Any) -> list[ComplexArray]:
    """Arrays and numbers as complex arrays of one dtype."""
    device = next((term.device for term in terms if isinstance(term, Array | ComplexArray)), None)
    return [as_complex(term, common_parts(*terms), None if isinstance(term, Operand) else device) for term in terms]
