"""IDX, the format of the MNIST files: two zero bytes, a type code, a count of axes, then big-endian sizes and data."""

from __future__ import annotations

import gzip
import os
import zlib
from typing import BinaryIO, cast

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import FormatError
from autodiff.formats import kinds
from autodiff.formats.atomic import Path, atomic_write
from autodiff.formats.raw_arrays import BEST_DEFLATION, Cursor

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: Path) -> Data:
    """The array in an IDX file, gzipped or not, whatever its name says."""
    with kinds.reading(path) as file:
        packed, size = file.read(2) == b"\x1f\x8b", file.seek(0, os.SEEK_END)
        file.seek(0)
        if not packed:
            return _read(file, size)
        try:
            with gzip.open(file) as stream:  # unpacked only as far as the header says, since it may expand greatly
                return _read(cast(BinaryIO, stream), size * BEST_DEFLATION)
        except (OSError, EOFError, zlib.error) as cause:
            raise FormatError(f"it is a damaged gzip file ({cause}). Fetch it again.") from None


def write_idx(path: Path, data: Data) -> None:
    """Write whole numbers from 0 to 255 as an IDX file."""
    with atomic_write(path) as file:
        file.write(bytes([0, 0, 0x08, data.ndim]) + np.array(data.shape, ">u4").tobytes())
        file.write(data.astype(np.uint8).tobytes())


def _read(stream: BinaryIO, most_bytes: int) -> Data:
    head = stream.read(4)
    if len(head) < 4 or head[:2] != b"\0\0" or head[2] not in _DTYPES:
        raise FormatError(f"it is not an IDX file: it starts with {head!r}.")
    cursor = Cursor(stream, most_bytes - len(head))
    shape = tuple(int.from_bytes(cursor.take(4, "the shape")) for _ in range(head[3]))
    data = cursor.array(shape, np.dtype(_DTYPES[head[2]]))
    if stream.read(1):
        raise FormatError(f"it goes on after its array of shape {shape}. Fetch it again.")
    return data
