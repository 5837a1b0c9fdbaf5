"""From LLVM IR to addresses that can be called, by way of the caches in memory and on disk."""

from __future__ import annotations

import ctypes
import functools
import itertools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from autodiff.backends.cpu.runtime.target import Target, current_target
from autodiff.compiler.codegen.llvm import cached_code, llvm_binding, lock
from autodiff.core.caches import remember

_MOST_KEPT = 2048  # loaded libraries that no Plan holds
# Windows has only the older linker. That may map code over 2 GB from what it uses, so all addresses must be absolute.
_HAS_JIT_LINK = sys.platform != "win32"

_loaded: dict[Any, Library] = {}
_serials = itertools.count()


class Library(NamedTuple):
    """Loaded code. Dropping it unmaps the code, so whatever keeps an address keeps this too."""

    address: int
    tracker: Any


@functools.cache
def _machine(target: Target) -> Any:
    family = llvm_binding().Target.from_triple(target.triple)
    reloc, codemodel = ("pic", "small") if _HAS_JIT_LINK else ("static", "jitdefault")
    return family.create_target_machine(target.cpu, target.features, 2, reloc, codemodel, jit=True)


@functools.cache
def _jit() -> Any:
    return llvm_binding().create_lljit_compiler(use_jit_link=_HAS_JIT_LINK, suppress_errors=True)


@functools.cache
def _renamed_functions() -> dict[str, int | None]:
    """The addresses of the C library's functions that it exports under another name."""
    if sys.platform != "win32":
        return {}
    return {"hypotf": ctypes.cast(ctypes.CDLL("ucrtbase")._hypotf, ctypes.c_void_p).value}


def machine_code(ir: str, target: Target) -> bytes:
    """The object file for a module of IR."""
    with lock:
        machine = _machine(target)
        module = llvm_binding().parse_assembly(ir)
        module.triple = machine.triple  # which on Windows asks for ELF
        module.data_layout = str(machine.target_data)
        module.verify()
        return bytes(machine.emit_object(module))


def load(description: Any, generate: Callable[[], str]) -> Library:
    """The code for a hashable `description`, whose repr is stable. `generate` gives its IR if no cache has it."""
    library = _loaded.get(description)
    if library is not None:
        return library
    with lock:
        target = current_target()
        code = cached_code((description, target), lambda: machine_code(generate(), target))
        builder = llvm_binding().JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in _renamed_functions().items():
            builder.import_symbol(name, address)
        tracker = builder.export_symbol("kernel").link(_jit(), f"library{next(_serials)}")
        return remember(_loaded, description, Library(tracker["kernel"], tracker), _MOST_KEPT)
