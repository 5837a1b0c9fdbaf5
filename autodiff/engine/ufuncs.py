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
from autodiff.core.dtypes import FLOAT32, FLOAT64
from autodiff.core.errors import MXNetError
from autodiff.core.modes import modes, quiet, switched
from autodiff.core.storage import note_write
from autodiff.engine.array import LEGACY, NUMPY, Array, Dialect, Operand, from_data
from autodiff.engine.attributes import Number, is_number
from autodiff.engine.operator import Operator, Traits, write_out
from autodiff.engine.tape import Entry
from autodiff.primitives.promotion import Elementwise
from autodiff.primitives.value import Term, Value

_SMALL = 4096  # elements; the general way records larger calls, since it frees what no gradient needs
_HUGE = 2**64  # the general way finds out whether a larger integer fits
_NO_ATTRS: dict[str, Any] = {}
_ndarray = np.ndarray
_SINGLE, _DOUBLE = FLOAT32, FLOAT64  # the short path's dtypes; a running profiler closes it by clearing them


def _direct(function: Callable[..., Any]) -> Any:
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
        if len(args) == 1 and type(x := args[0]) is kind and self._ufunc and not kwargs and modes.tracer is None:
            data = x._data
            if type(data) is _ndarray and (data.dtype is _SINGLE or data.dtype is _DOUBLE) and data.ndim:
                if x._link is None or not modes.recording:
                    return kind(quiet().run(self._ufunc, data), x._device)
                if data.size <= _SMALL:
                    out = quiet().run(self._ufunc, data)
                    return kind(out, x._device, (Entry(self, _NO_ATTRS, (x._link,), (data, out)), 0))
        if len(args) == 1 and not kwargs and is_number(args[0]):
            return self._of_number(args[0])
        if len(args) == 2:
            return super().__call__(args[0], out=args[1], **kwargs)
        return super().__call__(*args, **kwargs)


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
    ) -> None:
        def arrays(lhs: Value, rhs: Value) -> Value:
            return function(lhs, rhs)

        def with_scalar(data: Value, scalar: Number = 1.0, is_int: bool | None = None) -> Value:
            return function(data, _typed(scalar, is_int, data, dialect))

        def scalar_first(data: Value, scalar: Number = 1.0, is_int: bool | None = None) -> Value:
            return function(_typed(scalar, is_int, data, dialect), data)

        def declare(position: int, body: Callable[..., Value]) -> Operator:
            body.__doc__ = doc
            return Operator(str(names[position]), dialect, body, title, Traits(aliases[position]))

        self.title, self.dialect, self.__doc__, self.__name__ = title, dialect, doc, title.rpartition(".")[2]
        self.arrays, self.with_scalar = declare(0, arrays), declare(1, with_scalar)
        self.scalar_first = declare(2, scalar_first) if names[2] else self.with_scalar
        self._ufunc = _direct(shortcut or function)
        self.method = self._method()
        self.methods = (self.method, self._reflected(), self._in_place())  # as in __add__, __radd__, __iadd__

    def mirror(self, other: Binary) -> None:
        """Declare that `other(y, x)` is `self(x, y)`, as with `less` and `greater`."""
        self.scalar_first, other.scalar_first = other.with_scalar, self.with_scalar

    def __call__(self, lhs: Any, rhs: Any, out: Any = None, *, name: str | None = None) -> Any:
        """Apply it to arrays or numbers."""
        if out is None and name is None and type(lhs) is self.dialect.array_type:
            result = self.method(lhs, rhs)
            if result is not NotImplemented:
                return result
        result = self._general(lhs, rhs, name)
        try:
            return result if out is None else write_out(out, result)
        except MXNetError as error:
            raise error.within(self.title) from None

    def _general(self, lhs: Any, rhs: Any, name: str | None = None) -> Any:
        if is_number(lhs) and is_number(rhs):
            return on_number(lambda x: self.with_scalar(x, rhs), lhs, self.dialect)
        if is_number(rhs):
            return self.with_scalar(lhs, rhs, name=name)
        if is_number(lhs):
            return self.scalar_first(rhs, lhs, name=name)
        return self.arrays(lhs, rhs, name=name)

    def _accepts(self, other: Any) -> bool:
        """Whether `other` is ours to handle; when the dialects are mixed, NumPy's wins."""
        if isinstance(other, Operand):
            return self.dialect is NUMPY or other.dialect is LEGACY
        return isinstance(other, numbers.Real | np.ndarray | np.generic | list | tuple)

    def _method(self) -> Callable[[Any, Any], Any]:
        ufunc, arrays, with_scalar = self._ufunc, self.arrays, self.with_scalar

        def method(x: Any, y: Any) -> Any:
            try:
                a, kind = x._data, type(x)
                on_host = modes.tracer is None and type(a) is _ndarray
                if ufunc and on_host and (a.dtype is _SINGLE or a.dtype is _DOUBLE) and a.ndim:
                    if type(y) is kind and y._data.dtype is a.dtype:
                        if not modes.recording or (x._link is None and y._link is None):
                            return kind(quiet().run(ufunc, a, y._data), x._device)
                        if a.size <= _SMALL and y._data.size <= _SMALL:
                            out = quiet().run(ufunc, a, y._data)
                            entry = Entry(arrays, _NO_ATTRS, (x._link, y._link), (a, y._data, out))
                            return kind(out, x._device, (entry, 0))
                    elif type(y) is float or type(y) is int:
                        result = _with_number(with_scalar, x, y, ufunc, a, y)
                        if result is not None:
                            return result
            except (AttributeError, TypeError, ValueError, OverflowError):
                pass
            return self._general(x, y) if self._accepts(y) else NotImplemented

        return method

    def _reflected(self) -> Callable[[Any, Any], Any]:
        def reflected(y: Any, x: Any) -> Any:
            if (type(x) is float or (type(x) is int and abs(x) < _HUGE)) and self._is_plain(y):
                result = _with_number(self.scalar_first, y, x, self._ufunc, x, y._data)
                if result is not None:
                    return result
            return self._general(x, y) if self._accepts(x) else NotImplemented

        return reflected

    def _is_plain(self, x: Any) -> bool:
        """Whether `x` is a real float array that the short path can take."""
        if not self._ufunc or modes.tracer is not None or not isinstance(x, Array) or type(x._data) is not _ndarray:
            return False
        return x._data.ndim > 0 and (x._data.dtype is _SINGLE or x._data.dtype is _DOUBLE)

    def _in_place(self) -> Callable[[Any, Any], Any]:
        def in_place(x: Any, y: Any) -> Any:
            if not isinstance(x, Array) or not (isinstance(y, Array) or self._accepts(y)):
                return NotImplemented
            if not modes.recording and self._is_plain(x):
                same = self._is_plain(y) and (y.shape, y._data.dtype) == (x.shape, x._data.dtype)
                if same or type(y) is float:
                    note_write(x._data)
                    quiet().run(self._ufunc, x._data, y._data if same else y, x._data)
                    return x
            # The gradient may need the old elements, so a recorded call reads a copy.
            return self(x.copy() if modes.recording else x, y, out=x)  # type: ignore[attr-defined]

        return in_place


def _with_number(operator: Operator, x: Array, number: float, ufunc: Any, first: Any, second: Any) -> Array | None:
    if x._link is None or not modes.recording:
        return type(x)(quiet().run(ufunc, first, second), x._device)
    if x._data.size > _SMALL:
        return None
    out = quiet().run(ufunc, first, second)
    entry = Entry(operator, {"scalar": number, "is_int": None}, (x._link,), (x._data, out))
    return type(x)(out, x._device, (entry, 0))


def on_number(call: Callable[[Array], Any], number: Any, dialect: Dialect) -> Any:
    """A function of numbers alone gives a number, in full precision, and is no part of a trace."""
    with switched(tracer=None, device=None):
        result = call(from_data(number, np.asarray(number).dtype, dialect))
        return (call(from_data(number, FLOAT64, dialect)) if result.dtype == FLOAT32 else result).item()


def _typed(scalar: dtypes.Scalar, is_int: bool | None, data: Value, dialect: Dialect) -> dtypes.Scalar:
    """Files spell every scalar as a float. A whole one leaves legacy integers as they are."""
    whole = isinstance(scalar, float) and scalar.is_integer() and data.dtype.kind != "f"
    return int(scalar) if whole and (is_int or dialect is LEGACY) else scalar
