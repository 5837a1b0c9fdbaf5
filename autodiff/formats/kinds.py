"""Telling files apart by their first bytes, whatever their names say."""

from __future__ import annotations

import codecs
import contextlib
import io
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from autodiff.core.errors import ArgumentTypeError, FormatError, MissingFileError, MXNetError
from autodiff.formats.atomic import Path

PARAMS, NPZ, NPY, JSON = "MXNet's binary array list", "a zip archive", "a NumPy array file", "JSON text"
SAFETENSORS = "a safetensors file"
ARRAY_KINDS = (PARAMS, NPZ, NPY, SAFETENSORS)

_SIGNATURES = {
    (0x112).to_bytes(8, "little"): PARAMS,
    b"PK\x03\x04": NPZ,
    b"PK\x05\x06": NPZ,
    b"\x93NUMPY": NPY,
    b"version https://git-lfs": "a Git LFS pointer, whose contents `git lfs pull` fetches",
    b"\x1f\x8b": "compressed with gzip, and must be unpacked first",
    b"\x89HDF": "an HDF5 file",
    b"\x0a\x23\xd7\xce": "a RecordIO file",
    **{bytes([0x80, protocol]): "a Python pickle, which is never loaded" for protocol in range(2, 6)},
}
_TEXT_SIGNATURES = {b"{": JSON, b"<": "HTML or XML, perhaps the error page of a failed download"}


def kind_of(head: bytes) -> str:
    """What a file that starts with `head` is, in words."""
    if head[4:9] == b"\0\0\0\0{":  # first, since its header's length can look like any signature
        return SAFETENSORS
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return kind
    if not head:
        return "empty"
    first = head.lstrip(codecs.BOM_UTF8 + codecs.BOM_UTF16 + b"\0 \t\r\n")[:1]
    return _TEXT_SIGNATURES.get(first, f"of an unknown kind, starting with {head[:8]!r}")


def peek_kind(file: BinaryIO) -> str:
    """What an open file is. It is left at its start."""
    head = file.read(4096)
    file.seek(0)
    return kind_of(head)


def wrong_kind(found: str, expected: str) -> FormatError:
    """The error for a file that is not what the caller reads."""
    return FormatError(f"expected {expected}, but it is {found}.")


@contextlib.contextmanager
def naming(path: Path | None) -> Iterator[None]:
    """Put the file's name, if there is one, before the message of any of our errors that the block raises."""
    try:
        yield
    except MXNetError as error:
        if path is not None:
            error.args = (f"{os.fspath(path)}: {error}",)
        raise


def opened(path: Path, mode: str = "rb", **options: Any) -> Any:
    """As `open`. The error for a missing file is an `MXNetError` too, which programs written for MXNet catch."""
    try:
        return open(path, mode, **options)
    except FileNotFoundError as error:
        raise MissingFileError(error.errno, error.strerror, error.filename) from None


@contextlib.contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """`path`, open for reading and seekable, with errors that name it."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentTypeError(f"expected the path of a file, got {type(path).__name__}.")
    with opened(path) as file, naming(path):
        yield file if file.seekable() else io.BytesIO(file.read())
