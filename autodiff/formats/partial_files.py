"""The hidden files that saves write to, and clearing away those whose writers were killed.

A writer holds a lock on its file, which the system drops however the process ends. Machines that share a folder may
not share their locks, so a file's name says which machine made it, and only that one removes it.
"""

from __future__ import annotations

import contextlib
import functools
import os
import platform
import re
import sys
import time
import zlib
from dataclasses import dataclass
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

_MACHINE = f"{zlib.crc32(os.fsencode(platform.node())):08x}"
_NAME = re.compile(rf"\.{_MACHINE}-[0-9a-f]{{16}}\.partial")
_ENTRIES_PER_SAVE = 100  # a larger folder is listed less often, so that filling one takes linear time
_SECONDS_TO_RENAME = 600  # on Windows, where a file must be closed first


@dataclass
class _Folder:
    saves_until_listed: int = 0


@functools.lru_cache(maxsize=1024)
def _folder(path: str) -> _Folder:
    return _Folder()


def new_name(folder: str) -> str:
    """A path in `folder` that no other save has."""
    return os.path.join(folder, f".{_MACHINE}-{os.urandom(8).hex()}.partial")


def create(path: str) -> BinaryIO:
    """A new file, which `remove_abandoned` spares while it is open."""
    while True:
        file = open(path, "xb")  # noqa: SIM115
        if sys.platform != "win32":
            with contextlib.suppress(OSError):  # where there are no locks, nothing is removed either
                fcntl.flock(file, fcntl.LOCK_EX)
        if os.path.exists(path):  # else it looked abandoned just before it was locked
            return file
        file.close()


def remove_abandoned(folder: str) -> None:
    """Delete what killed saves of this machine have left in `folder`."""
    known = _folder(folder)
    known.saves_until_listed -= 1
    if known.saves_until_listed > 0:
        return
    try:
        names = os.listdir(folder)
    except OSError:
        return
    known.saves_until_listed = len(names) // _ENTRIES_PER_SAVE
    for name in filter(_NAME.fullmatch, names):
        with contextlib.suppress(OSError):
            _remove_unless_in_use(os.path.join(folder, name))


def _remove_unless_in_use(path: str) -> None:
    if sys.platform == "win32":
        if time.time() - os.path.getmtime(path) > _SECONDS_TO_RENAME:
            os.remove(path)  # which fails for an open file
    else:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            os.remove(path)
        finally:
            os.close(descriptor)
