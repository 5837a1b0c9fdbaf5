"""LLVM for every back end: one lock round it, and the cache of what it has compiled."""

from __future__ import annotations

import collections
import functools
import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from autodiff.compiler.codegen.disk_cache import DiskCache
from autodiff.core.shutdown import after_exit_handlers
from autodiff.core.sources import PACKAGE_FOLDER

CODE_GENERATORS = ("ir", "primitives", "compiler", "backends")  # the packages that decide a kernel's code

lock = threading.RLock()  # LLVM's own lock covers single calls only, and has no fork handler
counts: collections.Counter[str] = collections.Counter()  # of libraries "compiled" and "read" from disk

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
# Exit destroys LLVM's globals, which would crash a daemon thread inside it. So wait for that one, and let no other in.
after_exit_handlers(lock.acquire)


@functools.cache
def llvm_binding() -> Any:
    """llvmlite's binding, with every target ready. Hold `lock` to use it."""
    from llvmlite import binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


@functools.cache
def _disk() -> DiskCache | None:
    return DiskCache.from_environment()


def generator_sources() -> list[Path]:
    """The files of `CODE_GENERATORS`, at any depth."""
    found = (path for package in CODE_GENERATORS for path in (PACKAGE_FOLDER / package).rglob("*.py*"))
    return sorted(path for path in found if path.parent.name != "__pycache__")


@functools.cache
def _generator_version() -> bytes:
    """A digest of everything but the description that decides a kernel's code."""
    digest = hashlib.sha256(repr(llvm_binding().llvm_version_info).encode())
    for source in generator_sources():
        digest.update(source.read_bytes())
    return digest.digest()


def cached_code(description: Any, make: Callable[[], bytes]) -> bytes:
    """What the disk holds for a `description` whose repr is stable, or else what `make` gives. Hold `lock`."""
    disk = _disk()
    key = hashlib.sha256(_generator_version() + repr(description).encode()).hexdigest()[:40]
    code = disk and disk.read(key)
    counts["read" if code else "compiled"] += 1
    if not code:
        code = make()
        if disk:
            disk.write(key, code)
    return code
