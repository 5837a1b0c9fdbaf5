"""An eager autograd engine with Gluon and a compiling `hybridize()`: `import autodiff as mx`."""

from typing import TYPE_CHECKING, Any

from autodiff import autograd, ndarray, numpy, numpy_extension, random
from autodiff import ndarray as nd
from autodiff import numpy as np
from autodiff import numpy_extension as npx
from autodiff.core.devices import Device, cpu, cpu_pinned, current_device, gpu, num_gpus
from autodiff.core.devices import Device as Context
from autodiff.core.devices import current_device as current_context
from autodiff.core.errors import HybridizeWarning, MXNetError
from autodiff.core.tracebacks import shorten_uncaught_errors
from autodiff.distributed.job import abort_on_exception
from autodiff.numpy_extension import is_np_array, is_np_shape, np_array, np_shape, set_np_shape, use_np, use_np_shape
from autodiff.public_paths import install_public_paths, name_lister, submodule_importer

if TYPE_CHECKING:
    from autodiff import gluon, initializer, optimizer
    from autodiff import initializer as init

__version__ = "0.1.0"

install_public_paths()
shorten_uncaught_errors()
abort_on_exception()
_submodule = submodule_importer(__name__)
__dir__ = name_lister(__name__)


def __getattr__(name: str) -> Any:
    """A subpackage, or a class from one, imported when it is first used."""
    return _submodule("attribute").AttrScope if name == "AttrScope" else _submodule(name)
