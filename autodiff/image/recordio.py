"""Reading and writing RecordIO files, and the header that image records carry."""

from __future__ import annotations

import contextlib
import numbers
import os
import struct
import warnings
import weakref
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple, Self

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError, ArgumentTypeError, FormatError, MXNetError, OutOfRangeError
from autodiff.formats import images, recordio
from autodiff.formats.atomic import Path, atomic_write
from autodiff.formats.kinds import opened

__all__ = ["IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img"]

_HEADER = struct.Struct("<IfQQ")


def _commit(outputs: contextlib.ExitStack, writer: int) -> None:
    if os.getpid() == writer:  # a forked child must leave its parent's files alone
        outputs.close()


class MXRecordIO:
    """The records of the file `uri` in order, to read (`flag` "r") or to write ("w").

    A file that is being written takes its name when it is closed.
    """

    def __init__(self, uri: Path, flag: str) -> None:
        if flag not in ("r", "w"):
            raise ArgumentError(f"{type(self).__name__}: flag must be 'r' or 'w', got {flag!r}.")
        self.uri, self.flag, self.writable, self.is_open = os.path.abspath(uri), flag, flag == "w", False
        self.open()

    def open(self) -> None:
        """Open the file at its start."""
        self.close()
        if self.writable:
            self._outputs = contextlib.ExitStack()
            self._file = self._create(self.uri)
            weakref.finalize(self, _commit, self._outputs, os.getpid())
        else:
            opened(self.uri).close()
        self._offset, self.is_open = 0, True

    def _create(self, path: Path) -> BinaryIO:
        return self._outputs.enter_context(atomic_write(path))

    def close(self) -> None:
        """Finish with the file."""
        self.__exit__(None, None, None)

    def reset(self) -> None:
        """Go back to the first record; a writer starts the file anew."""
        self.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        was_open, self.is_open = self.is_open, False
        if was_open and self.writable:
            self._outputs.__exit__(*exception)

    def _require(self, flag: str) -> None:
        if not self.is_open or self.flag != flag:
            raise MXNetError(f"{type(self).__name__}: {self.uri} must be open with flag {flag!r} for that.")

    def write(self, buf: bytes) -> None:
        """Append a record."""
        self._require("w")
        if not isinstance(buf, bytes | bytearray | memoryview):
            raise ArgumentTypeError(f"{type(self).__name__}: a record is bytes, got {type(buf).__name__}. Encode it.")
        self._offset += self._file.write(recordio.encode_record(bytes(buf)))
        self._file.flush()  # or a forked child would write its copy of the buffer too

    def read(self) -> bytes | None:
        """The next record, or None after the last."""
        self._require("r")
        record, self._offset = recordio.read_record(self.uri, self._offset)
        return record

    def tell(self) -> int:
        """The offset of the next record."""
        return self._offset


class MXIndexedRecordIO(MXRecordIO):
    """Records by key, through the index file `idx_path`. `keys` lists them in order."""

    def __init__(self, idx_path: Path, uri: Path, flag: str, key_type: Callable[[Any], Any] = int) -> None:
        self.idx_path, self.key_type = os.path.abspath(idx_path), key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        """Open both files at their starts."""
        super().open()
        if self.writable:
            self._index_file = self._create(self.idx_path)
        entries = [] if self.writable else recordio.read_index(self.idx_path, self.key_type)
        self.idx = dict(entries)
        self.keys = list(self.idx)
        if hidden := [key for key, offset in entries if self.idx[key] != offset]:
            warnings.warn(
                f"MXIndexedRecordIO: {self.idx_path} repeats keys, such as {hidden[0]!r}, and a key gives only its "
                f"last record. That hides {len(hidden)} of them; read() and RecordFileDataset give them all.",
                stacklevel=3,
            )

    def _offset_of(self, idx: Any) -> int:
        self._require("r")
        if idx not in self.idx:
            raise OutOfRangeError(f"MXIndexedRecordIO: {self.idx_path} has no key {idx!r}. Use one of `keys`.")
        return self.idx[idx]

    def seek(self, idx: Any) -> None:
        """Make the record with this key the next one."""
        self._offset = self._offset_of(idx)

    def read_idx(self, idx: Any) -> bytes:
        """The record with this key."""
        record, self._offset = recordio.read_indexed(self.uri, self._offset_of(idx))
        return record

    def write_idx(self, idx: Any, buf: bytes) -> None:
        """Append a record under this key."""
        key, offset = self.key_type(idx), self._offset
        if str(key).strip().splitlines() != [str(key)]:
            raise ArgumentError(f"MXIndexedRecordIO: the key {key!r} must be one line with no space at its ends.")
        self.write(buf)
        self._index_file.write(f"{key}\t{offset}\n".encode())
        self._index_file.flush()
        self.idx[key] = offset
        self.keys.append(key)


class IRHeader(NamedTuple):
    """The head of an image record. `label` is a number or an array; `pack` sets `flag` to the array's length."""

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Any, s: bytes) -> bytes:
    """A record of `header`, any four values in `IRHeader`'s order, and the bytes `s`."""
    _, label, *ids = header
    labels = np.asarray([] if isinstance(label, numbers.Number) else label, "<f4")
    try:
        return _HEADER.pack(labels.size, label if isinstance(label, numbers.Number) else 0, *ids) + labels.tobytes() + s
    except struct.error:
        raise ArgumentError(f"recordio.pack: a header ends in two ids from 0 to 2**64 - 1, got {ids}.") from None


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """The header and the bytes that `pack` was given."""
    count = int.from_bytes(s[:4], "little")
    start = _HEADER.size + 4 * count
    if len(s) < start:
        raise FormatError(f"recordio.unpack: a record of {len(s)} bytes has no header of {start}. Write it with pack.")
    header = IRHeader(*_HEADER.unpack_from(s))
    if count:
        header = header._replace(label=np.frombuffer(s, "<f4", count, _HEADER.size).astype(np.float32))
    return header, s[start:]


def pack_img(header: Any, img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """A record of an image whose channels are in OpenCV's order, BGR. `quality` is JPEG's, or PNG's compression."""
    return pack(header, images.encode(images.swap_red_and_blue(np.asarray(img)), img_fmt, quality))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, Data]:
    """The header and the image as a NumPy array: in BGR (`iscolor` 1), grey (0), or as it was stored (-1).

    In BGR or grey it is turned upright as its EXIF data says, as by OpenCV.
    """
    header, content = unpack(s)
    pixels = images.swap_red_and_blue(images.decode(content, iscolor, upright=("JPEG", "PNG") if iscolor >= 0 else ()))
    return header, pixels[..., 0] if pixels.shape[2] == 1 else pixels
