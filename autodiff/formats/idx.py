"""IDX, the format of the MNIST files: two zero bytes, a type code, a count of axes, then big-endian sizes and data."""

from __future__ import annotations

import gzip
import math
import os
import zlib
from pathlib import Path

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import FormatError

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: str | os.PathLike[str]) -> Data:
    """The array in an IDX file, gzipped or not, whatever its name says."""
    content = Path(path).read_bytes()
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as cause:
            raise FormatError(f"{path} is a damaged gzip file ({cause}). Fetch it again.") from None
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in _DTYPES or content[3] > 32:
        raise FormatError(f"{path} is not an IDX file: it starts with {content[:4]!r}.")
    dtype, start = np.dtype(_DTYPES[content[2]]), 4 + 4 * content[3]
    shape = tuple(int.from_bytes(content[at : at + 4]) for at in range(4, start, 4))
    needed = start + math.prod(shape) * dtype.itemsize
    if len(content) != needed:
        raise FormatError(f"{path} holds {len(content)} bytes, but its shape {shape} takes {needed}. Fetch it again.")
    return np.frombuffer(content, dtype, offset=start).reshape(shape).astype(dtype.newbyteorder("="))
