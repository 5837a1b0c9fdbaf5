"""NumPy's `.npy` and `.npz`, as MXNet 2.0 writes them: with bfloat16, and sparse arrays as folders.

`numpy.load` knows neither, and allocates whatever a header asks for.
"""

from __future__ import annotations

import ast
import re
import zipfile
from collections.abc import Mapping
from typing import IO, BinaryIO

import numpy as np

from autodiff.core.dtypes import NUMPY_DTYPES, Data, is_bfloat16
from autodiff.core.errors import FormatError
from autodiff.core.sparse_data import SparseData
from autodiff.formats.raw_arrays import BEST_DEFLATION, RAW_BFLOAT16, Cursor, sparse_data
from autodiff.formats.zip_archives import zip_archive

_BFLOAT16_SPELLINGS = ("<b2", [("bfloat16", "<u2")])
_LONGEST_HEADER = 10_000
_PYTHON_2_LONG = re.compile(r"(?<=\d)L\b")  # as in the shape (2L, 3L)


def read_npy(cursor: Cursor) -> Data:
    """One array."""
    magic, major, _ = cursor.unpack("6sBB", "an array's header")
    (length,) = cursor.unpack("H" if major == 1 else "I", "an array's header")
    if magic != b"\x93NUMPY" or length > _LONGEST_HEADER:
        raise FormatError("an array's header is damaged.")
    text = cursor.take(length, "an array's header")
    try:
        header = ast.literal_eval(_PYTHON_2_LONG.sub("", text.decode().strip()))
        shape, transposed = tuple(map(int, header["shape"])), header["fortran_order"]
        dtype = RAW_BFLOAT16 if header["descr"] in _BFLOAT16_SPELLINGS else np.dtype(header["descr"])
    except (SyntaxError, ValueError, TypeError, KeyError, OverflowError, RecursionError, MemoryError):
        raise FormatError(f"an array's header is damaged: {text[:80]!r}.") from None
    if dtype is not RAW_BFLOAT16 and dtype.newbyteorder("=") not in NUMPY_DTYPES:
        raise FormatError(f"it holds elements of type {dtype}. Only real numbers are loaded, and nothing is unpickled.")
    return cursor.array(shape[::-1], dtype).T.copy() if transposed else cursor.array(shape, dtype)


def read_npz(file: BinaryIO, size: int, keeps_bfloat16: bool = False) -> dict[str, Data | SparseData]:
    """The arrays of an archive of `size` bytes, by name."""
    found, sparse = {}, []
    with zip_archive(file) as archive:
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
        if sum(member.compress_size for member in members) > size:
            raise zipfile.BadZipFile("its members claim more bytes than it has")
        for member in members:
            if not member.filename.endswith(".npy"):
                raise FormatError(f"it is a zip archive, and {member.filename!r} is no array. Unpack it first.")
            if _marks_sparse_array(archive, member):
                sparse.append(member.filename.removesuffix("format.npy"))
                continue
            most = member.compress_size * (BEST_DEFLATION if member.compress_type else 1)
            with archive.open(member) as stream:
                found[member.filename[:-4]] = read_npy(Cursor(stream, min(member.file_size, most), keeps_bfloat16))
    bundles = {}
    for folder in sparse:
        shape, values, indices = (found.pop(folder + part, None) for part in ("shape", "data", "indices"))
        if shape is None or values is None or indices is None or shape.dtype.kind not in "iu":
            raise FormatError(f"the sparse array {folder!r} lacks its shape, data or indices.")
        data = sparse_data(tuple(shape.reshape(-1).tolist()), values, indices, found.pop(f"{folder}indptr", None))
        bundles[folder.removesuffix("/") or "arr_0"] = data
    return {**found, **bundles}


def _marks_sparse_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    """MXNet garbles the header of this member, so only its end is read."""
    is_short_format = member.filename.rpartition("/")[2] == "format.npy" and member.file_size < _LONGEST_HEADER
    return is_short_format and archive.read(member).endswith((b"\ncsr", b"\nrow_sparse"))


def write_npy(file: IO[bytes], data: Data) -> None:
    """Write one array. bfloat16 is spelled as a record of one field, which NumPy can open too."""
    if is_bfloat16(data.dtype):
        data = data.view(np.uint16).astype("<u2", copy=False).view(_BFLOAT16_SPELLINGS[1])
    np.lib.format.write_array(file, data, allow_pickle=False)


def write_npz(file: BinaryIO, arrays: Mapping[str, Data]) -> None:
    """Write an uncompressed archive. Unlike `numpy.savez`, it takes any name."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=data.nbytes >= 2**30) as member:
                write_npy(member, data)
