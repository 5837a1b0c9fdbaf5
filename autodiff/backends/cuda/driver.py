"""NVIDIA's driver: whether it can be used, and its failures as Python errors."""

from __future__ import annotations

import functools
import os
import sys
from pathlib import Path
from typing import Any

from autodiff.core.errors import DeviceError, MissingExtraError, OutOfMemoryError, UnsupportedError
from autodiff.core.extras import import_extra

LEAST_VERSION = 13_000  # CUDA 13.0, as the driver counts
STREAM = 1  # CU_STREAM_LEGACY, the default stream which other libraries' work is ordered with too

_LIBDEVICE = "nvidia/cu13/nvvm/libdevice/libdevice.10.bc"
_OUT_OF_MEMORY = 2

_started_in: list[int] = []  # the process that initialised the driver


def libdevice() -> Path:
    """NVIDIA's maths library, from its wheel. A toolkit on the machine does not count: the extra is the opt-in."""
    for folder in sys.path:
        if (path := Path(folder, _LIBDEVICE)).is_file():
            return path
    raise MissingExtraError(
        'A GPU needs NVIDIA\'s wheels. In a clone of autodiff, run: python -m pip install ".[cuda]"'
    )


@functools.cache
def bindings() -> Any:
    """The driver's functions, once it is initialised."""
    libdevice()
    api = import_extra("cuda.bindings.driver", "cuda", "A GPU")
    try:
        version = checked(api.cuDriverGetVersion())
    except RuntimeError as cause:
        raise UnsupportedError(f"NVIDIA's driver for the GPU cannot be loaded ({cause}). Install it.") from None
    if version < LEAST_VERSION:
        raise UnsupportedError(
            f"the GPU's driver supports CUDA {version // 1000}.{version % 1000 // 10}, and autodiff needs 13.0. "
            "Install NVIDIA's driver 580 or later."
        )
    (status,) = api.cuInit(0)
    if status:
        raise UnsupportedError(f"NVIDIA's driver finds no GPU that it can use ({status.name}). Check nvidia-smi.")
    _started_in.append(os.getpid())
    return api


def is_forked() -> bool:
    """Whether this process was forked from one that had initialised the driver, which does not survive that."""
    return bool(_started_in) and _started_in[0] != os.getpid()


def fork_error() -> DeviceError:
    """What any use of a GPU raises after a fork."""
    return DeviceError(
        "a GPU cannot be used in a process that was forked after its parent looked for one. Keep the data of "
        "workers on the CPU, give a DataLoader thread_pool=True, or start processes with multiprocessing's 'spawn'."
    )


def device_count() -> int:
    """The number of GPUs that this process can use."""
    try:
        return 0 if is_forked() else int(checked(bindings().cuDeviceGetCount()))
    except UnsupportedError:
        return 0


def checked(returned: tuple[Any, ...]) -> Any:
    """The result of one of the driver's functions, which returns it after a status."""
    status = returned[0]
    if not status:
        return returned[1] if len(returned) == 2 else returned[1:]
    if status == _OUT_OF_MEMORY:
        raise OutOfMemoryError("the GPU is out of memory. Use a smaller batch, or free it of other processes.")
    raise DeviceError(
        f"NVIDIA's driver reports {status.name}. The cause may be earlier work, since a GPU runs behind the program. "
        "If later calls fail too, restart the process."
    )
