"""RecordIO: byte strings one after another, each in parts of `u32 magic, u32 flag << 29 | length`, data and padding.

A record is cut wherever it holds the magic at a multiple of four bytes, and the magic is left out.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from autodiff.core.errors import ArgumentError, FormatError
from autodiff.formats.atomic import Path
from autodiff.formats.kinds import opened
from autodiff.formats.text_lines import bad_line, numbered_lines, unquoted, whole_number

_MAGIC = struct.pack("<I", 0xCED7230A)
_LIMIT = 1 << 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)


def encode_record(payload: bytes) -> bytes:
    """The bytes that store one record."""
    if len(payload) >= _LIMIT:
        raise ArgumentError(f"a record of {len(payload)} bytes is past the limit of 2**29 - 1. Split it.")
    parts, start, found = [], 0, -1
    while (found := payload.find(_MAGIC, found + 1)) >= 0:
        if found % 4 == 0:
            parts.append(payload[start:found])
            start = found + 4
    parts.append(payload[start:])
    flags = [_FIRST, *[_MIDDLE] * (len(parts) - 2), _LAST] if len(parts) > 1 else [_WHOLE]
    return b"".join(
        _MAGIC + struct.pack("<I", flag * _LIMIT + len(part)) + part + bytes(-len(part) % 4)
        for flag, part in zip(flags, parts, strict=True)
    )


def _next_record(file: BinaryIO) -> bytes | None:
    start = file.tell()
    parts: list[bytes] = []
    while (header := file.read(8)) or parts:
        flag, length = divmod(int.from_bytes(header[4:], "little"), _LIMIT)
        in_order = flag in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST))
        if len(header) == 8 and not (header.startswith(_MAGIC) and in_order):
            raise FormatError(f"{file.name} has no record at byte {start}. It is not RecordIO, or its index is stale.")
        if len(header) < 8 or file.tell() + length > os.fstat(file.fileno()).st_size:
            raise FormatError(f"{file.name} is cut short in the record at byte {start}. Use a whole copy.")
        parts.append(file.read(length + -length % 4)[:length])
        if flag in (_WHOLE, _LAST):
            return _MAGIC.join(parts)
    return None


def read_record(path: Path, offset: int) -> tuple[bytes | None, int]:
    """The record at `offset`, or None at the end, and the next offset. Threads and forks share no file position."""
    with opened(path) as file:
        file.seek(min(offset, os.fstat(file.fileno()).st_size))  # the system refuses offsets far past the end
        return _next_record(file), file.tell()


def read_indexed(path: Path, offset: int) -> tuple[bytes, int]:
    """As `read_record`, for an offset at which an index promises a record."""
    record, following = read_record(path, offset)
    if record is None:
        raise FormatError(f"{path} ends before byte {offset}, where its index has a record. Use a whole copy.")
    return record, following


def scan_offsets(path: Path) -> Iterator[int]:
    """The offset of each record."""
    with opened(path) as file:
        offset = 0
        while _next_record(file) is not None:
            yield offset
            offset = file.tell()


def read_index(path: Path, key_type: Callable[[str], Any] = int) -> list[tuple[Any, int]]:
    """The key and the offset on each line `key<TAB>offset` of an index file. Keys may repeat."""
    entries = []
    for number, line in numbered_lines(path):
        try:
            key, position = line.rsplit(maxsplit=1)
            offset = whole_number(unquoted(position))
            if not 0 <= offset < 2**63:
                raise ValueError
            entries.append((whole_number(unquoted(key)) if key_type is int else key_type(key), offset))
        except ValueError:
            raise bad_line(path, number, line, "a key, a tab and an offset") from None
    return entries
