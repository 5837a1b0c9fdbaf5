"""From a kernel's description to PTX, by way of the cache on disk. The driver compiles that for its own card."""

from __future__ import annotations

import functools
import hashlib
import importlib
import re
from typing import Any

from autodiff.backends.cuda import driver
from autodiff.backends.cuda.forms import BLOCK, KernelForm
from autodiff.compiler.codegen.llvm import cached_code, llvm_binding, lock

ENTRY = b"entry"

_C_FUNCTIONS = re.compile(r'declare \w+ @"(\w+)"')  # unlike LLVM's own, their names have no dot
_WRAPPER = """
declare void @kernel(ptr)
define ptx_kernel void @entry(ptr byval([{words} x i64]) align 8 %words) {{
  call void @kernel(ptr %words)
  ret void
}}
!nvvm.annotations = !{{!0}}
!0 = !{{ptr @entry, !"maxntidx", i32 {block}}}
"""


def kernel_source(form: KernelForm) -> str:
    """The IR of a kernel. The generator, and llvmlite's IR layer with it, loads only if something is compiled."""
    return str(importlib.import_module(f"{__package__}.generator").generate(form))


def image(form: KernelForm) -> bytes:
    """What the driver loads for a kernel."""
    with lock:
        return cached_code((form, _libdevice_version()), lambda: assembly(form).encode())


@functools.cache
def _libdevice() -> bytes:
    return driver.libdevice().read_bytes()


@functools.cache
def _libdevice_version() -> str:
    return hashlib.sha256(_libdevice()).hexdigest()


@functools.cache
def _machine() -> Any:
    """The oldest card that we support, since later ones run its PTX. Version 8.1 allows long parameters."""
    family = llvm_binding().Target.from_triple("nvptx64-nvidia-cuda")
    return family.create_target_machine("sm_75", "+ptx81", opt=3)


def assembly(form: KernelForm) -> str:
    """The PTX of a kernel. What it calls of C's maths library comes from libdevice."""
    source = kernel_source(form)
    called = set(_C_FUNCTIONS.findall(source))
    for name in called:
        source = source.replace(f'@"{name}"', f'@"__nv_{name}"')
    with lock:
        llvm = llvm_binding()
        machine = _machine()
        module = llvm.parse_assembly(source)
        # The wrapper is a module of its own, since each numbers its metadata from 0.
        libraries = [llvm.parse_assembly(_WRAPPER.format(words=form.words, block=BLOCK))]
        libraries += [llvm.parse_bitcode(_libdevice())] if called else []
        for each in (module, *libraries):
            each.triple = machine.triple
            each.data_layout = str(machine.target_data)
        for library in libraries:
            module.link_in(library)
        for function in module.functions:
            if not function.is_declaration and function.name != ENTRY.decode():
                function.linkage = "internal"
        module.verify()
        builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
        unused = llvm.create_new_module_pass_manager()
        unused.add_global_dead_code_eliminate_pass()
        for passes in (unused, builder.getModulePassManager()):
            passes.run(module, builder)
        return str(machine.emit_assembly(module))
