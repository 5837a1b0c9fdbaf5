"""`npx`: what NumPy lacks, such as network operators and devices, for `np` arrays."""

from autodiff.core.devices import Device, cpu, cpu_pinned, current_device, gpu, num_gpus
from autodiff.core.devices import Device as Context
from autodiff.core.devices import current_device as current_context
from autodiff.ndarray import waitall
from autodiff.numpy_extension import image as image
from autodiff.numpy_extension import random as random
from autodiff.numpy_extension.activations import *
from autodiff.numpy_extension.debugging import *
from autodiff.numpy_extension.files import *
from autodiff.numpy_extension.general import *
from autodiff.numpy_extension.network import *
from autodiff.numpy_extension.random import scalar_poisson, tensor_poisson
from autodiff.numpy_extension.semantics import *
from autodiff.numpy_extension.transformer import *
from autodiff.operators.unsupported import missing as _missing


def __getattr__(name: str) -> object:
    _missing("npx", name)
