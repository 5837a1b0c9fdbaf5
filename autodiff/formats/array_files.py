"""Reading a file of arrays in whichever container it has."""

from __future__ import annotations

import collections
import os
from typing import BinaryIO, TypeAlias

from autodiff.core.dtypes import Data
from autodiff.core.errors import FormatError
from autodiff.core.sparse_data import SparseData
from autodiff.formats import kinds
from autodiff.formats.atomic import Path
from autodiff.formats.npz import read_npy, read_npz
from autodiff.formats.params import read_params
from autodiff.formats.raw_arrays import Cursor, densified
from autodiff.formats.safetensors_files import read_safetensors

Stored: TypeAlias = Data | list[Data | SparseData] | dict[str, Data | SparseData]


def read_arrays(file: BinaryIO, keeps_bfloat16: bool = False) -> Stored:
    """What a seekable file holds: named arrays, a list of them, or the one array of an `.npy` file."""
    kind, size = kinds.peek_kind(file), file.seek(0, os.SEEK_END)
    file.seek(0)
    if kind == kinds.NPY:
        return read_npy(Cursor(file, size, keeps_bfloat16))
    if kind == kinds.NPZ:
        return read_npz(file, size, keeps_bfloat16)
    if kind == kinds.SAFETENSORS:
        return dict(read_safetensors(file, keeps_bfloat16))
    if kind != kinds.PARAMS:
        raise kinds.wrong_kind(kind, "saved arrays (a .params, .safetensors, .npz or .npy file)")
    arrays, names = read_params(Cursor(file, size, keeps_bfloat16))
    for name, count in collections.Counter(names).most_common(1):
        if count > 1:
            raise FormatError(f"it has {count} arrays named {name!r}.")
    return dict(zip(names, arrays, strict=True)) if names else arrays


def load_arrays(path: Path, keeps_bfloat16: bool = False) -> Stored:
    """What the file at `path` holds."""
    with kinds.reading(path) as file:
        return read_arrays(file, keeps_bfloat16)


def load_named_arrays(path: Path) -> dict[str, Data]:
    """The arrays of a file of parameters, by name, and all dense."""
    found = load_named_stored(path)
    with kinds.naming(path):
        return {name: densified(data) for name, data in found.items()}


def load_named_stored(path: Path) -> dict[str, Data | SparseData]:
    """The arrays of a file of parameters, by name, each in the storage that it was saved from."""
    with kinds.reading(path) as file:
        found = read_arrays(file)
        if not isinstance(found, dict) and not (isinstance(found, list) and not found):
            raise FormatError("its arrays have no names, so they are not parameters. Read it with nd.load.")
        return found if isinstance(found, dict) else {}
