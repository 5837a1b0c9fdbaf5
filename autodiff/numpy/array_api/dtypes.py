"""The standard's dtypes, and its questions about them and about devices."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as onp

from autodiff.core.devices import Device, cpu, current_device, gpu, num_gpus
from autodiff.core.dtypes import BOOL, FLOAT32, FLOAT64, INT8, INT32, INT64, UINT8, UINT64, DType, promote
from autodiff.ir.value import MAX_DIMENSIONS
from autodiff.numpy import inspection
from autodiff.numpy.complex_array import COMPLEX64, COMPLEX128, ComplexArray, part_dtype
from autodiff.numpy.standard import isdtype

__all__ = [
    "__array_namespace_info__", "bool", "can_cast", "complex64", "complex128", "finfo", "float32", "float64", "int8",
    "int16", "int32", "int64", "result_type", "uint8", "uint16", "uint32", "uint64",
]  # fmt: skip

bool, int8, int16, int32, int64 = BOOL, INT8, onp.dtype("int16"), INT32, INT64
uint8, uint16, uint32, uint64 = UINT8, onp.dtype("uint16"), onp.dtype("uint32"), UINT64
float32, float64, complex64, complex128 = FLOAT32, FLOAT64, COMPLEX64, COMPLEX128

_ALL = (bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64, complex64, complex128)


def _real_form(thing: Any) -> Any:
    """What stands for the parts of a complex array, dtype or number; anything else as it is."""
    if isinstance(thing, ComplexArray | complex):
        return thing.real
    return (isinstance(thing, onp.dtype | type | str) and part_dtype(thing)) or thing


def result_type(*arrays_and_dtypes: Any) -> DType:
    """The dtype that arithmetic on these arrays, dtypes and Python numbers gives."""
    reals = list(map(_real_form, arrays_and_dtypes))
    dtype = inspection.result_type(*reals)
    if all(real is given for real, given in zip(reals, arrays_and_dtypes, strict=True)):
        return dtype
    return onp.result_type(promote(dtype, float32), complex64)


def can_cast(from_: Any, to: Any, /) -> builtins.bool:
    """Whether the dtype `to` holds every value of an array or dtype."""
    return builtins.bool(onp.can_cast(result_type(from_), result_type(to)))


def finfo(type: Any, /) -> Any:
    """The limits of a float dtype, or of the parts of a complex one."""
    return inspection.finfo(_real_form(type))


class Info:
    """What this namespace can do. Every device has the same dtypes."""

    def capabilities(self) -> dict[str, Any]:
        """The optional features. Shapes that depend on data keep a hybridized block eager."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_DIMENSIONS}

    def default_device(self) -> Device:
        """Where new arrays go."""
        return current_device()

    def devices(self) -> list[Device]:
        """The CPU, and any GPUs."""
        return [cpu(), *map(gpu, range(num_gpus()))]

    def default_dtypes(self, *, device: Device | None = None) -> dict[str, DType]:
        """The dtypes that Python's numbers and indexes get."""
        return {"real floating": float32, "complex floating": complex64, "integral": int64, "indexing": int64}

    def dtypes(self, *, device: Device | None = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes by name, or those of a `kind` that `isdtype` takes."""
        return {dtype.name: dtype for dtype in _ALL if kind is None or isdtype(dtype, kind)}


def __array_namespace_info__() -> Info:
    """What this namespace can do."""
    return Info()
