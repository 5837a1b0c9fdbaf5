"""Two GPUs, emulated on the CPU. `install()` loads stand-ins for NVIDIA's libraries, which the real back end calls.

Kernels are the back end's own IR, compiled for the host with the GPU's instructions bound to threads.c.
"""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

from autodiff.backends.cpu.runtime import linker
from autodiff.backends.cuda import driver, ptx

SOURCES = Path(__file__).parent
_ACCESS = re.compile(r'^(.*(?:load|store) (<[^>]*>|\w+).*ptr addrspace\(1\) )(%"[^"]+"), align (\d+)$', re.M)
_SETTINGS = {
    ctypes.c_int: "backwards capability captures devices version",
    ctypes.c_long: "capacity graph_launches launches queued",
    ctypes.c_double: "product_error",
}


def toolkit():
    """The folder of NVIDIA's wheels."""
    return driver.libdevice().parents[2]


def _build(soname, sources):
    """A shared library, which is kept between runs and processes."""
    folder = Path(tempfile.gettempdir(), f"autodiff-emulator-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    assert folder.stat().st_uid == os.getuid()
    text = b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]"))) + bytes(toolkit())
    path = folder / f"{hashlib.sha256(text).hexdigest()[:16]}-{soname}"
    if not path.exists():
        draft = f"{path}.{os.getpid()}"
        options = ["-O2", "-Wall", "-Werror", "-shared", "-fPIC", f"-Wl,-soname,{soname}", f"-I{toolkit() / 'include'}"]
        subprocess.run(["cc", *options, *[SOURCES / name for name in sources], "-o", draft], check=True)
        os.replace(draft, path)
    return ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)


def _checked_access(match):
    """A load or a store whose address passes through `emulated_access`."""
    before, kind, address, alignment = match.groups()
    checked = f'%"checked.{match.start()}"'
    size = f"ptrtoint (ptr getelementptr ({kind}, ptr null, i32 1) to i64)"
    call = f"call ptr addrspace(1) @emulated_access(ptr addrspace(1) {address}, i64 {size}, i64 {alignment})"
    return f"  {checked} = {call}\n{before}{checked}, align {alignment}"


class Emulator:
    """The loaded stand-ins. Their settings and counts are attributes."""

    def __init__(self):
        self.forms = {}  # the code of every kernel that was loaded
        self._driver = _build("libcuda.so.1", ["driver.c", "threads.c"])
        self._blas = _build("libcublas.so.13", ["cublas.c"])
        ptx.image = self._image

    def _image(self, form):
        source = ptx.kernel_source(form)
        cooperates = "nvvm.barrier" in source or "nvvm.shfl" in source
        source = re.sub(r"llvm\.nvvm\.([\w.]+)", lambda name: "emulated_" + name[1].replace(".", "_"), source)
        source = _ACCESS.sub(_checked_access, source)
        source += "\ndeclare ptr addrspace(1) @emulated_access(ptr addrspace(1), i64, i64)"
        library = linker.load(hashlib.sha256(source.encode()).hexdigest(), lambda: source)
        self.forms.setdefault(form, []).append(library)
        return f"emulated {library.address:#x} {form.words} {cooperates:d}".encode()

    def recover(self):
        """Clear the error of a failed device, which a real one would keep."""
        self._driver.emulator_recover()


def _setting(kind, name):
    def cell():
        return kind.in_dll(ctypes.CDLL(None), f"emulator_{name}")

    return property(lambda self: cell().value, lambda self, value: setattr(cell(), "value", value))


for _kind, _names in _SETTINGS.items():
    for _name in _names.split():
        setattr(Emulator, _name, _setting(_kind, _name))

install = functools.cache(Emulator)
