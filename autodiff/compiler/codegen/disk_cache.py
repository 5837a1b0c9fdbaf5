"""Machine code on disk: one checksummed file for each kernel, renamed into place.

Any failure is a miss, so a damaged, full, read-only or shared directory costs only time.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

from autodiff.core.errors import ArgumentError

_SUFFIX = ".kernel"
_DIGEST_BYTES = 32
_SAMPLED_FILES = 1000
_DEFAULT_MEGABYTES = 256


class DiskCache:
    """A directory of at most `limit` bytes; the files used longest ago go first."""

    def __init__(self, directory: Path, limit: int) -> None:
        self.directory = directory
        self.limit = limit
        self._size: int | None = None  # an estimate, since other processes write here too

    @classmethod
    def from_environment(cls) -> DiskCache | None:
        """The cache that `AUTODIFF_CACHE_DIR` and `AUTODIFF_CACHE_MB` describe; None if there is nowhere for one."""
        megabytes = os.environ.get("AUTODIFF_CACHE_MB") or str(_DEFAULT_MEGABYTES)
        if not megabytes.isdecimal():
            raise ArgumentError(f"AUTODIFF_CACHE_MB is {megabytes!r}. Give a whole number; 0 switches the cache off.")
        import platformdirs

        chosen = os.environ.get("AUTODIFF_CACHE_DIR") or platformdirs.user_cache_dir(
            "autodiff", appauthor=False, opinion=False
        )
        directory = os.path.expanduser(chosen)
        if not int(megabytes) or directory.startswith("~"):  # as for a user who has no home
            return None
        return cls(Path(directory), int(megabytes) << 20)

    def read(self, key: str) -> bytes | None:
        """What was stored under `key`, if it is whole."""
        path = self.directory / (key + _SUFFIX)
        try:
            stored = path.read_bytes() if path.is_file() else b""  # a pipe or a device might never end
        except OSError:
            return None
        if stored[:_DIGEST_BYTES] != _digest(key, stored[_DIGEST_BYTES:]):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return stored[_DIGEST_BYTES:]

    def write(self, key: str, code: bytes) -> None:
        """Store `code`, if the directory allows."""
        with contextlib.suppress(OSError):
            self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            handle, scratch = tempfile.mkstemp(".part" + _SUFFIX, dir=self.directory)
            try:
                with open(handle, "wb") as file:
                    file.write(_digest(key, code) + code)
                os.replace(scratch, self.directory / (key + _SUFFIX))
            except BaseException:
                Path(scratch).unlink(missing_ok=True)
                raise
            self._size = self._sampled_size() if self._size is None else self._size + _DIGEST_BYTES + len(code)
            if self._size > self.limit:
                self._trim()

    def _sampled_size(self) -> int:
        """Measuring every file of a full cache would take a second."""
        names = [name for name in os.listdir(self.directory) if name.endswith(_SUFFIX)]
        sample = [(self.directory / name).lstat().st_size for name in names[:_SAMPLED_FILES]]
        return sum(sample) * len(names) // max(len(sample), 1)

    def _trim(self) -> None:
        files = []
        for path in self.directory.glob("*" + _SUFFIX):
            with contextlib.suppress(OSError):
                status = path.stat()
                files.append((status.st_mtime_ns, status.st_size, path))
        self._size = sum(size for _, size, _ in files)
        if self._size <= self.limit:
            return
        for _, size, path in sorted(files):
            if self._size <= 0.8 * self.limit:
                break
            path.unlink(missing_ok=True)
            self._size -= size


def _digest(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()
