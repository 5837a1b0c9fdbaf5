"""Reading zip archives, with one error for every kind of damage."""

from __future__ import annotations

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, BinaryIO

from autodiff.core.errors import FormatError


@contextlib.contextmanager
def zip_archive(file: BinaryIO) -> Iterator[zipfile.ZipFile]:
    """The archive in `file`. Damage may show only when the `with` block reads a member."""
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except FormatError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as cause:
        raise FormatError(f"it is a truncated or damaged zip archive ({cause}). Copy or download it again.") from None


@contextlib.contextmanager
def zip_member(file: BinaryIO, name: str) -> Iterator[IO[bytes]]:
    """One member of the archive in `file`."""
    with zip_archive(file) as archive:
        if name not in archive.namelist():
            raise FormatError(f"it is damaged or lacks a file: there is no {name!r}. Delete it to fetch it again.")
        with archive.open(name) as member:
            yield member
