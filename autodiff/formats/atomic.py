"""Writing a file so that a reader, or a crash, finds either the old contents or all of the new."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from autodiff.core.errors import MissingFileError
from autodiff.formats import partial_files

Path: TypeAlias = "str | os.PathLike[str]"


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block ends without an error."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as stream:  # a pipe or a device must not be replaced
            yield stream
        return
    target = os.path.realpath(path)  # so that a link stays a link
    folder, writer = os.path.dirname(target), os.getpid()
    partial_files.remove_abandoned(folder)
    temporary = partial_files.new_name(folder)
    try:
        with partial_files.create(temporary) as file:
            with contextlib.suppress(OSError):
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # which renames no open file; elsewhere, closing would drop the lock
                file.close()
            os.replace(temporary, target)
    except OSError as error:
        if error.errno and error.filename in (None, temporary):
            kind = MissingFileError if isinstance(error, FileNotFoundError) else OSError
            raise kind(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        if os.getpid() == writer:  # a forked child must leave its parent's save alone
            with contextlib.suppress(OSError):
                os.remove(temporary)
