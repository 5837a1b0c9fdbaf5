"""NumPy's options for a ufunc: `where`, `dtype`, `casting`, `order` and `subok`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as onp

from autodiff import primitives as P
from autodiff.core.dtypes import BOOL, DType, as_dtype, promote
from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError, UnsupportedError
from autodiff.engine.array import NUMPY, Array, Operand, from_data
from autodiff.engine.attributes import is_number
from autodiff.engine.operator import write_out
from autodiff.numpy.creation import asarray, astype, full_like
from autodiff.numpy.declaration import np_operator, require_default
from autodiff.numpy.inspection import result_type
from autodiff.primitives import Value

_CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")


@np_operator(name="_npi_where", title="where", precision="widest")
def where_arrays(condition: Value, x: Value, y: Value) -> Value:
    """A choice between two arrays."""
    return P.where(condition, x, y)


class UfuncOptions(NamedTuple):
    """Options of which one at least asks for something."""

    title: str
    where: Any
    dtype: Any
    casting: Any

    @classmethod
    def take(cls, title: str, options: dict[str, Any]) -> UfuncOptions | None:
        """Remove them from `options`; None if they change nothing. Arrays are in C order, and have no subclasses."""
        require_default(title, "order", options.pop("order", "K"))
        if not isinstance(subok := options.pop("subok", True), bool):
            raise ArgumentTypeError(f"{title}: subok must be True or False, got {subok!r}.")
        where = options.pop("where", True)
        dtype = options.pop("dtype", None)
        casting = options.pop("casting", "same_kind")
        if not isinstance(casting, str) or casting not in _CASTINGS:
            raise ArgumentError(f"{title}: casting must be one of {', '.join(_CASTINGS)}; got {casting!r}.")
        if where is True and dtype is None and casting == "same_kind":
            return None
        return cls(title, where, dtype, casting)

    def call(self, function: Callable[..., Any], inputs: Sequence[Any], out: Any) -> Any:
        """The result of the ufunc `function`. Outside `where` it is what `out` held, or else 0."""
        try:
            return self._call(function, inputs, out)
        except MXNetError as error:
            raise error.within(self.title) from None

    def _call(self, function: Callable[..., Any], inputs: Sequence[Any], out: Any) -> Any:
        given = [*inputs, self.where]
        if any(isinstance(x, Operand) and not isinstance(x, Array) for x in given):
            raise UnsupportedError("where, dtype and casting are for real arrays. Use astype and where instead.")
        if not isinstance(out, Array | None):
            raise ArgumentTypeError(f"out must be an array, got {type(out).__name__}.")
        device = next((x.device for x in (*given, out) if isinstance(x, Array)), None)
        inputs = [x if is_number(x) else asarray(x, device=device) for x in inputs]
        if all(map(is_number, inputs)):
            inputs[0] = from_data(inputs[0], onp.asarray(inputs[0]).dtype, NUMPY, device)
        if self.where is True:
            result = self._computed(function, inputs)
        else:
            mask = self._mask(device)
            # Ones stand in for what is left out, so that it cannot raise or put a NaN into a gradient.
            result = self._computed(function, [x if is_number(x) else _filled(mask, x, 1) for x in inputs])
            if out is None:
                return _filled(mask, result, 0)
            result = where_arrays(mask, self._cast(result, out.dtype), out)
        return result if out is None else write_out(out, self._cast(result, out.dtype), inputs)

    def _mask(self, device: Any) -> Any:
        mask = asarray(self.where, None if hasattr(self.where, "dtype") else BOOL, device)
        if mask.dtype != BOOL:
            raise ArgumentTypeError(f"where must hold bool, got {mask.dtype}. Compare it with 0 first.")
        return mask

    def _computed(self, function: Callable[..., Any], inputs: Sequence[Any]) -> Any:
        dtype = None if self.dtype is None else as_dtype(self.dtype)
        if dtype is None or dtype == BOOL:  # a comparison gives bool, but computes in the dtype of its inputs
            result = function(*inputs)
            if dtype is None or result.dtype == BOOL:
                arrays = [x for x in inputs if isinstance(x, Array)]
                for x in arrays:
                    self._require_cast(x.dtype, promote(*[array.dtype for array in arrays]))
                return result
        result = function(*[self._cast(x, dtype) for x in inputs])
        if result.dtype != dtype:
            raise ArgumentTypeError(f"of {dtype} it gives {result.dtype}, so dtype cannot be that. Use astype instead.")
        return result

    def _require_cast(self, old: DType, new: DType) -> None:
        if not onp.can_cast(old, new, self.casting):
            raise ArgumentTypeError(f"{old} to {new} breaks the rule {self.casting!r}. Pass casting='unsafe'.")

    def _cast(self, x: Any, dtype: DType) -> Any:
        if is_number(x):
            self._require_cast(result_type(dtype, x), dtype)
            return from_data(x, dtype, NUMPY)
        self._require_cast(x.dtype, dtype)
        return x if x.dtype == dtype else astype(x, dtype)


def _filled(mask: Any, x: Any, number: int) -> Any:
    return where_arrays(mask, x, full_like(x, number))
