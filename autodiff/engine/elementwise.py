"""Elementwise operators, and the short path that small eager calls of them take.

That path is one mode check, one NumPy call and one tape entry. Whatever it is unsure of, or NumPy
refuses, goes the general way, which gives the same values and explains errors.
"""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core import dtypes
from autodiff.core.device_arrays import HOST, contiguous
from autodiff.core.dtypes import FLOAT32, FLOAT64, Data, is_float
from autodiff.core.errors import MXNetError
from autodiff.core.modes import modes, observation, quiet, switched
from autodiff.core.storage import write
from autodiff.engine.array import ARRAY_TYPES, LEGACY, NUMPY, Array, Dialect, Operand, from_data
from autodiff.engine.attributes import Number, is_number
from autodiff.engine.lazy_copies import WITHHELD, LazyCopy, borrowing, has_dense_rows
from autodiff.engine.lost_writes import note_write
from autodiff.engine.open_sizes import sized_by
from autodiff.engine.operator import Operator, Precision, Traits, write_out
from autodiff.engine.tape import Entry
from autodiff.ir.value import Term, Value
from autodiff.primitives.promotion import Elementwise

_SMALL = 4096  # elements; the general way records larger calls, since it frees what no gradient needs
_HUGE = 2**64  # the general way finds out whether a larger integer fits
_NO_ATTRS: dict[str, Any] = {}
_ndarray = np.ndarray
_asarray = np.asarray  # since NumPy gives a scalar for no axes


def _plain_floats(x: Array) -> Data | None:
    """The data of `x`, if the short path can take it."""
    data: Data = x._held
    if type(data) is not _ndarray or not data.size or not (data.ndim or x.dialect is NUMPY):
        return None
    if modes.tracer is not None or observation.observer is not None:
        return None
    return data if (data.dtype is FLOAT32 and modes.autocast is None) or data.dtype is FLOAT64 else None


def _on_withheld(ufunc: Callable[..., Data], *operands: Any) -> Array | None:
    """The short path for an unrecorded call on arrays and numbers, if it reads lazy copies or an unread write."""
    arrays = [x for x in operands if type(x) in ARRAY_TYPES]
    if not any(type(x._held) in WITHHELD for x in arrays) or modes.tracer or observation.observer or modes.autocast:
        return None
    first = arrays[0]
    dtype = first._held.dtype
    if (dtype is not FLOAT32 and dtype is not FLOAT64) or (modes.recording and any(x._link for x in arrays)):
        return None
    held: list[Any] = []
    for x in operands:
        if type(x) is float or (type(x) is int and abs(x) < _HUGE):
            held.append(x)
        elif type(x) is not type(first) or x._device._backend is not HOST or x._held.dtype is not dtype:
            return None
        elif type(copy := x._held) is LazyCopy and has_dense_rows(copy.saved[0]):
            held.append(copy)
        elif type(x._data) is _ndarray and x.ndim and x.size:
            held.append(x._data)
        else:
            return None
    try:
        return type(first)(contiguous(borrowing(held, lambda views: quiet().run(ufunc, *views))), first._device)
    except ValueError:
        return None


def _direct(function: Callable[..., Value]) -> Callable[..., Data] | None:
    """The NumPy function that gives what `function` does for floats, if it is one primitive."""
    if isinstance(function, Elementwise) and function.domain not in ("integer", "bits"):
        return function.evaluate
    return None


class Unary(Operator):
    """An elementwise function of one array."""

    def __init__(
        self, title: str, name: str, dialect: Dialect, function: Callable[[Value], Value], doc: str, **traits: Any
    ) -> None:
        body = self._body(function)
        body.__doc__ = doc
        super().__init__(name, dialect, body, title, Traits(**traits))
        self._ufunc = _direct(function)

    @staticmethod
    def _body(function: Callable[[Value], Value]) -> Callable[..., Value]:
        """`function` with a name for its input."""

        def body(data: Value) -> Value:
            return function(data)

        return body

    def _of_number(self, number: Any) -> Any:
        """The result for a lone number."""
        return super().__call__(number)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Apply it to an array; a second argument is `out`."""
        kind = self.dialect.array_type
        if len(args) == 1 and not kwargs:
            x = args[0]
            if type(x) is kind and self._ufunc and (data := _plain_floats(x)) is not None:
                if x._link is None or not modes.recording:
                    return kind(_asarray(quiet().run(self._ufunc, data)), x._device)
                if data.size <= _SMALL:
                    out = _asarray(quiet().run(self._ufunc, data))
                    entry = Entry(self, _NO_ATTRS, (x._link,), (data, out))
                    return kind(out, x._device, (entry, 0))
            elif type(x) is kind and self._ufunc and (result := _on_withheld(self._ufunc, x)) is not None:
                return result
            if is_number(x):
                return self._of_number(x)
        if len(args) == 2:
            return super().__call__(args[0], out=args[1], **kwargs)
        return super().__call__(*args, **kwargs)


class ScalarForm(Operator):
    """A function of an array and a number, which comes first if it `is_reflected`."""

    on_arrays: str  # the name of the operator that takes an array for the number
    is_reflected: bool


class Binary:
    """An elementwise function of two arrays, or of an array and a number.

    MXNet serialises three operators for it, whose `names` are those of `arrays`, of `with_scalar` and of
    `scalar_first`. The last is None if the order does not matter, or `mirror` is the function with the other order.
    `shortcut` is the primitive that gives the same on floats, where `function` is not one itself.
    """

    def __init__(
        self,
        title: str,
        names: tuple[str, str, str | None],
        dialect: Dialect,
        function: Callable[[Term, Term], Value],
        doc: str,
        aliases: tuple[tuple[str, ...], ...] = ((), (), ()),
        shortcut: Elementwise | None = None,
        precision: Precision = "widest",
    ) -> None:
        def arrays(lhs: Value, rhs: Value) -> Value:
            return function(lhs, rhs)

        def with_scalar(data: Value, scalar: Number = 1.0, is_int: bool | None = None) -> Value:
            return function(data, _typed(scalar, is_int, data, dialect))

        def scalar_first(data: Value, scalar: Number = 1.0, is_int: bool | None = None) -> Value:
            return function(_typed(scalar, is_int, data, dialect), data)

        def declare(position: int, body: Callable[..., Value]) -> Operator:
            body.__doc__ = doc
            declared = (ScalarForm if position else Operator)(
                str(names[position]), dialect, body, title, Traits(aliases[position], precision=precision)
            )
            if isinstance(declared, ScalarForm):
                declared.on_arrays, declared.is_reflected = names[0], position == 2
            return declared

        self.title = title
        self.dialect = dialect
        self.__doc__ = doc
        self.__name__ = title.rpartition(".")[2]
        self.arrays = declare(0, arrays)
        self.with_scalar = declare(1, with_scalar)
        self.scalar_first = declare(2, scalar_first) if names[2] else self.with_scalar
        self._ufunc = _direct(shortcut or function)
        self.method = self._method()
        self.methods = (self.method, self._reflected(), self._in_place())  # as in __add__, __radd__, __iadd__

    def mirror(self, other: Binary) -> None:
        """Declare that `other(y, x)` is `self(x, y)`, as with `less` and `greater`."""
        self.scalar_first = other.with_scalar
        other.scalar_first = self.with_scalar

    def __call__(self, lhs: Any, rhs: Any, out: Any = None, *, name: str | None = None) -> Any:
        """Apply it to arrays or numbers."""
        if out is None and name is None and type(lhs) is self.dialect.array_type:
            result = self.method(lhs, rhs)
            if result is not NotImplemented:
                return result
        result = self._general(lhs, rhs, name)
        try:
            return result if out is None else write_out(out, result, (lhs, rhs))
        except MXNetError as error:
            raise error.within(self.title) from None

    def _general(self, lhs: Any, rhs: Any, name: str | None = None) -> Any:
        if is_number(lhs) and is_number(rhs):
            return on_number(lambda x: self.with_scalar(x, rhs), lhs, self.dialect)
        if is_number(rhs):
            return self.with_scalar(lhs, rhs, name=name)
        if is_number(lhs):
            return self.scalar_first(rhs, lhs, name=name)
        return self.arrays(sized_by(lhs, rhs), sized_by(rhs, lhs), name=name)

    def _accepts(self, other: object) -> bool:
        """Whether `other` is ours to handle; when the dialects are mixed, NumPy's wins."""
        if isinstance(other, Operand):
            return self.dialect is NUMPY or other.dialect is LEGACY
        return isinstance(other, numbers.Real | np.ndarray | np.generic | list | tuple)

    def _method(self) -> Callable[[Any, Any], Any]:
        ufunc = self._ufunc
        arrays = self.arrays
        with_scalar = self.with_scalar

        def method(x: Any, y: Any) -> Any:
            try:
                if ufunc and (a := _plain_floats(x)) is not None:
                    kind = type(x)
                    if type(y) is kind and type(b := y._held) is _ndarray and b.dtype is a.dtype and b.size:
                        if not modes.recording or (x._link is None and y._link is None):
                            return kind(_asarray(quiet().run(ufunc, a, b)), x._device)
                        if a.size <= _SMALL and b.size <= _SMALL:
                            out = _asarray(quiet().run(ufunc, a, b))
                            entry = Entry(arrays, _NO_ATTRS, (x._link, y._link), (a, b, out))
                            return kind(out, x._device, (entry, 0))
                    elif type(y) is float or type(y) is int:
                        result = _with_number(with_scalar, x, y, ufunc, a, y)
                        if result is not None:
                            return result
            except (AttributeError, TypeError, ValueError, OverflowError):
                pass
            if ufunc and (result := _on_withheld(ufunc, x, y)) is not None:
                return result
            return self._general(x, y) if self._accepts(y) else NotImplemented

        return method

    def _reflected(self) -> Callable[[Any, Any], Any]:
        def reflected(y: Any, x: Any) -> Any:
            fits = type(x) is float or (type(x) is int and abs(x) < _HUGE)
            if fits and self._ufunc and isinstance(y, Array) and (data := _plain_floats(y)) is not None:
                result = _with_number(self.scalar_first, y, x, self._ufunc, x, data)
                if result is not None:
                    return result
            if fits and self._ufunc and (result := _on_withheld(self._ufunc, x, y)) is not None:
                return result
            return self._general(x, y) if self._accepts(x) else NotImplemented

        return reflected

    def _in_place(self) -> Callable[[Any, Any], Any]:
        def in_place(x: Any, y: Any) -> Any:
            if not isinstance(x, Array) or not (isinstance(y, Array) or self._accepts(y)):
                return NotImplemented
            is_noted = modes.recording or modes.written is not None
            data = None if is_noted or type(x._data) is not _ndarray else _plain_floats(x)
            if self._ufunc and data is not None and (other := _like(data, y)) is not None:
                write(data, quiet().run, self._ufunc, data, other, data)
                if x._origin is not None:
                    note_write(x)
                return x
            return self(x, y, out=x)

        return in_place


def _like(data: Data, operand: object) -> Data | float | None:
    """`operand` for NumPy, if combining it with `data` changes neither shape nor dtype."""
    if type(operand) is float:
        return operand
    other = _plain_floats(operand) if isinstance(operand, Array) and type(operand._data) is _ndarray else None
    if other is None or other.shape != data.shape or other.dtype != data.dtype:
        return None
    return other


def _with_number(
    operator: Operator, x: Array, number: float, ufunc: Callable[..., Data], first: Data | float, second: Data | float
) -> Array | None:
    if x._link is None or not modes.recording:
        return type(x)(_asarray(quiet().run(ufunc, first, second)), x._device)
    data: Any = first if type(first) is _ndarray else second
    if data.size > _SMALL:
        return None
    out = _asarray(quiet().run(ufunc, first, second))
    entry = Entry(operator, {"scalar": number, "is_int": None}, (x._link,), (data, out))
    return type(x)(out, x._device, (entry, 0))


def on_number(call: Callable[[Array], Any], number: Any, dialect: Dialect) -> Any:
    """A function of numbers alone gives a number, in full precision, and is no part of a trace."""
    with switched(tracer=None, device=None):
        result = call(from_data(number, np.asarray(number).dtype, dialect))
        if result.dtype == FLOAT32:
            result = call(from_data(number, FLOAT64, dialect))
        return result.item()


def _typed(scalar: dtypes.Scalar, is_int: bool | None, data: Value, dialect: Dialect) -> dtypes.Scalar:
    """Files spell every scalar as a float. A whole one leaves legacy integers as they are."""
    whole = isinstance(scalar, float) and not is_float(data.dtype) and scalar.is_integer()
    return int(scalar) if whole and (is_int or dialect is LEGACY) else scalar
