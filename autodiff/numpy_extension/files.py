"""Saving `np` arrays to files, and loading them."""

from __future__ import annotations

from typing import Any

from autodiff.core.errors import ArgumentError
from autodiff.engine.array import NUMPY, Array
from autodiff.formats.array_files import load_arrays
from autodiff.formats.atomic import Path, atomic_write
from autodiff.formats.npz import write_npy, write_npz
from autodiff.formats.safetensors_files import names_safetensors
from autodiff.operators.files import as_arrays, values_to_save, write_list

__all__ = ["load", "save", "savez"]


def save(file: Path, arr: Any) -> None:
    """Save one array as `.npy`, or a list or dict of arrays as `nd.save` does."""
    with atomic_write(file) as stream:
        if isinstance(arr, Array) and not names_safetensors(file):
            write_npy(stream, values_to_save([arr])[0])
        else:
            write_list(stream, arr, names_safetensors(file))


def savez(file: Path, /, *args: Any, **kwds: Any) -> None:
    """Save arrays as `.npz`. Those given by position are named `arr_0`, `arr_1` and so on."""
    unnamed = {f"arr_{position}": array for position, array in enumerate(args)}
    for name in unnamed.keys() & kwds.keys():
        raise ArgumentError(f"npx.savez: {name} is also the name of an array given by position. Choose another.")
    arrays = unnamed | kwds
    with atomic_write(file) as stream:
        write_npz(stream, dict(zip(arrays, values_to_save(arrays.values()), strict=True)))


def load(file: Path, *, keep_bfloat16: bool = False) -> Any:
    """The array, the list or the dict of arrays in a file that any version of MXNet, NumPy or safetensors saved.

    bfloat16 is loaded as float32, which holds each of its values, unless `keep_bfloat16` is set.
    """
    return as_arrays(load_arrays(file, keep_bfloat16), NUMPY)
