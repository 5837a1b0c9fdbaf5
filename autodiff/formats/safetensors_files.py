"""Named arrays in the safetensors container, through the `safetensors` library."""

from __future__ import annotations

import io
import json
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
_REMEDY = "Copy or download it again."


def _library(module: str) -> Any:
    return import_extra(module, "safetensors", "A .safetensors file")


def names_safetensors(path: Path) -> bool:
    """Whether a file that is about to be written asks for this container."""
    return os.fsdecode(path).lower().endswith(".safetensors")


def read_safetensors(file: BinaryIO, keeps_bfloat16: bool = False) -> dict[str, Data]:
    """The arrays, in the order of their names."""
    library, found = _library("safetensors"), {}
    try:
        entries = _entries_on_disk(library, file) if hasattr(file, "name") else library.deserialize(file.read())
    except library.SafetensorError as cause:
        raise FormatError(f"it is a truncated or damaged safetensors file ({cause}). {_REMEDY}") from None
    for name, entry in sorted(entries, key=lambda pair: pair[0]):
        if entry["dtype"] not in _DTYPES:
            raise FormatError(
                f"{name!r} has elements of type {entry['dtype']}. Save it as one of {', '.join(_DTYPES)}."
            )
        check_shape(shape := tuple(entry["shape"]))
        data = np.empty(shape, _DTYPES[entry["dtype"]])
        source = file if "start" in entry else io.BytesIO(entry.pop("data"))
        source.seek(entry.get("start", 0))
        if source.readinto(data.reshape(-1).view(np.uint8)) != data.nbytes:  # type: ignore[attr-defined]
            raise FormatError(f"it ends within {name!r}. {_REMEDY}")
        found[name] = native(data, keeps_bfloat16)
    return found


def _entries_on_disk(library: Any, file: BinaryIO) -> list[tuple[str, Any]]:
    """Where each array starts. The library checks the file, but reading through it takes twice the memory."""
    with library.safe_open(os.fsdecode(file.name), "numpy") as checked:
        names = checked.keys()
    file.seek(0)
    length = int.from_bytes(file.read(8), "little")
    header = json.loads(file.read(length))
    return [(name, header[name] | {"start": 8 + length + header[name]["data_offsets"][0]}) for name in names]


def write_safetensors(file: BinaryIO, arrays: Mapping[str, Data]) -> None:
    """Write C-contiguous arrays. Those that share memory are each written whole."""
    if _RESERVED_NAME in arrays:
        raise ArgumentError(f"save: safetensors keeps the name {_RESERVED_NAME!r} for itself. Choose another.")
    file.write(_library("safetensors.numpy").save(dict(arrays)))
