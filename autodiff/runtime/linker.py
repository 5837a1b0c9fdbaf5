"""From LLVM IR to addresses that can be called, by way of the caches in memory and on disk."""

from __future__ import annotations

import atexit
import collections
import functools
import hashlib
import itertools
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from autodiff.runtime.disk_cache import DiskCache
from autodiff.runtime.target import Target, current_target

_MOST_KEPT = 2048  # loaded libraries that no Plan holds
_CODE_GENERATORS = ("primitives", "kernels", "runtime", "backends/cuda")

lock = threading.RLock()  # LLVM's own lock covers single calls only, and has no fork handler
_loaded: dict[Any, Library] = {}
_serials = itertools.count()
counts: collections.Counter[str] = collections.Counter()  # of libraries "compiled" and "read" from disk

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
# Exit destroys LLVM's globals, which would crash a daemon thread inside it. So wait for that one, and let no other in.
atexit.register(lock.acquire)


class Library(NamedTuple):
    """Loaded code. Dropping it unmaps the code, so whatever keeps an address keeps this too."""

    address: int
    tracker: Any


@functools.cache
def llvm_binding() -> Any:
    """llvmlite's binding, with every target ready. Hold `lock` to use it."""
    from llvmlite import binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


@functools.cache
def _machine(target: Target) -> Any:
    family = llvm_binding().Target.from_triple(target.triple)
    return family.create_target_machine(target.cpu, target.features, opt=2, reloc="pic", codemodel="small", jit=True)


@functools.cache
def _jit() -> Any:
    # The older linker maps a kernel's code and constants apart, and aborts if over 2 GB lie between them.
    return llvm_binding().create_lljit_compiler(use_jit_link=sys.platform != "win32", suppress_errors=True)


@functools.cache
def _disk() -> DiskCache | None:
    return DiskCache.from_environment()


@functools.cache
def _generator_version() -> bytes:
    """A digest of everything but the description that decides a kernel's code."""
    digest, package = hashlib.sha256(repr(llvm_binding().llvm_version_info).encode()), Path(__file__).parent.parent
    for folder in _CODE_GENERATORS:
        for source in sorted((package / folder).glob("*.py*")):
            digest.update(source.read_bytes())
    return digest.digest()


def machine_code(ir: str, target: Target) -> bytes:
    """The object file for a module of IR."""
    with lock:
        machine, module = _machine(target), llvm_binding().parse_assembly(ir)
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        return bytes(machine.emit_object(module))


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


def load(description: Any, generate: Callable[[], str]) -> Library:
    """The code for a hashable `description`, whose repr is stable. `generate` gives its IR if no cache has it."""
    library = _loaded.get(description)
    if library is not None:
        return library
    with lock:
        target = current_target()
        code = cached_code((description, target), lambda: machine_code(generate(), target))
        builder = llvm_binding().JITLibraryBuilder().add_object_img(code).add_current_process()
        tracker = builder.export_symbol("kernel").link(_jit(), f"library{next(_serials)}")
        if len(_loaded) >= _MOST_KEPT:
            del _loaded[next(iter(_loaded))]
        library = _loaded[description] = Library(tracker["kernel"], tracker)
        return library
