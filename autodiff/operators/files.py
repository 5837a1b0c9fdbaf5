"""Saving arrays to files, and loading them."""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

from autodiff.core.devices import current_device
from autodiff.core.errors import ArgumentTypeError
from autodiff.core.modes import modes
from autodiff.core.sparse_data import SparseData
from autodiff.engine.array import LEGACY, NUMPY, Array, Dialect
from autodiff.engine.storage_types import sparse_array
from autodiff.formats.array_files import Stored, load_arrays, read_arrays
from autodiff.formats.atomic import Path, atomic_write
from autodiff.formats.params import write_params
from autodiff.formats.raw_arrays import densified
from autodiff.formats.safetensors_files import names_safetensors, write_safetensors

__all__ = ["load", "load_frombuffer", "save"]


def values_to_save(arrays: Iterable[Any], keeps_sparse: bool = False) -> list[Any]:
    """The elements of each array; with `keeps_sparse`, only what a sparse one stores."""
    found = []
    for array in arrays:
        if not isinstance(array, Array):
            raise ArgumentTypeError(f"save: expected arrays, got a {type(array).__name__}. Make one with array().")
        is_kept = keeps_sparse and isinstance(array._data, SparseData)
        found.append(array._buffer("saves an array") if is_kept else array._read("saves an array"))
    return found


def write_list(file: BinaryIO, data: Any, as_safetensors: bool = False) -> None:
    """Write an array, a list or a dict of them; by default in the version that MXNet reads in their mode."""
    names = list(data) if isinstance(data, Mapping) else []
    arrays = list(data.values() if isinstance(data, Mapping) else data if isinstance(data, list | tuple) else [data])
    for name in names:
        if not isinstance(name, str):
            raise ArgumentTypeError(f"save: the keys must be strings, got {name!r}.")
    values = values_to_save(arrays, keeps_sparse=not as_safetensors)
    if as_safetensors and not isinstance(data, Mapping):
        raise ArgumentTypeError("save: a .safetensors file holds named arrays. Give a dict, or use another suffix.")
    if as_safetensors:
        write_safetensors(file, dict(zip(names, values, strict=True)))
    else:
        write_params(file, values, names, modes.np_shape or any(array.dialect is NUMPY for array in arrays))


def as_arrays(stored: Stored | SparseData, dialect: Dialect) -> Any:
    """What a file held, as our arrays over the same memory. Only the legacy dialect has sparse ones."""
    if isinstance(stored, dict):
        return {name: as_arrays(data, dialect) for name, data in stored.items()}
    if isinstance(stored, list):
        return [as_arrays(data, dialect) for data in stored]
    if isinstance(stored, SparseData) and dialect is LEGACY:
        return sparse_array(stored, current_device())
    return dialect.array_type(densified(stored), current_device())


def save(fname: Path, data: Any) -> None:
    """Save an array, a list of arrays or a dict of them in MXNet's binary format.

    A dict is saved as safetensors instead if the file's name ends in `.safetensors`.
    """
    with atomic_write(fname) as file:
        write_list(file, data, names_safetensors(fname))


def _list_or_dict(stored: Stored) -> Any:
    return as_arrays(stored if isinstance(stored, list | dict) else [stored], LEGACY)


def load(fname: Path, *, keep_bfloat16: bool = False) -> Any:
    """The list or the dict of arrays in a file that any version of MXNet, NumPy or safetensors saved.

    bfloat16 is loaded as float32, which holds each of its values, unless `keep_bfloat16` is set.
    """
    return _list_or_dict(load_arrays(fname, keep_bfloat16))


def load_frombuffer(buf: bytes, *, keep_bfloat16: bool = False) -> Any:
    """As `load`, from the contents of a file."""
    return _list_or_dict(read_arrays(io.BytesIO(buf), keep_bfloat16))
