"""Named arrays in the safetensors container, through the `safetensors` library."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np

from autodiff.core.dtypes import NUMPY_DTYPES, Data
from autodiff.core.errors import ArgumentError, FormatError
from autodiff.core.extras import import_extra
from autodiff.formats.atomic import Path
from autodiff.formats.raw_arrays import RAW_BFLOAT16, check_shape, native

_DTYPES = {"BOOL": np.dtype(bool), "BF16": RAW_BFLOAT16} | {
    f"{dtype.kind.upper()}{8 * dtype.itemsize}": dtype.newbyteorder("<") for dtype in NUMPY_DTYPES if dtype.kind != "b"
}
_RESERVED_NAME = "__metadata__"


def _library(module: str) -> Any:
    return import_extra(module, "safetensors", "A .safetensors file")


def names_safetensors(path: Path) -> bool:
    """Whether a file that is about to be written asks for this container."""
    return os.fsdecode(path).lower().endswith(".safetensors")


def read_safetensors(file: BinaryIO, keeps_bfloat16: bool = False) -> dict[str, Data]:
    """The arrays, in the order of their names."""
    library, found = _library("safetensors"), {}
    try:
        stored = dict(library.deserialize(file.read()))
    except library.SafetensorError as cause:
        raise FormatError(
            f"it is a truncated or damaged safetensors file ({cause}). Copy or download it again."
        ) from None
    for name in sorted(stored):
        entry = stored.pop(name)
        if entry["dtype"] not in _DTYPES:
            raise FormatError(
                f"{name!r} has elements of type {entry['dtype']}. Save it as one of {', '.join(_DTYPES)}."
            )
        check_shape(shape := tuple(entry["shape"]))
        found[name] = native(
            np.frombuffer(entry["data"], _DTYPES[entry["dtype"]]).reshape(shape).copy(), keeps_bfloat16
        )
    return found


def write_safetensors(file: BinaryIO, arrays: Mapping[str, Data]) -> None:
    """Write C-contiguous arrays. Those that share memory are each written whole."""
    if _RESERVED_NAME in arrays:
        raise ArgumentError(f"save: safetensors keeps the name {_RESERVED_NAME!r} for itself. Choose another.")
    file.write(_library("safetensors.numpy").save(dict(arrays)))
