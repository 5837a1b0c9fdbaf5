"""`runtime`: what this installation can do, under the names of MXNet's build options."""

from __future__ import annotations

import collections
import importlib.util
from typing import NamedTuple

import numpy as np

from autodiff.core.devices import num_gpus
from autodiff.core.errors import ArgumentError

__all__ = ["Feature", "Features", "feature_list"]

_INSTRUCTIONS = {
    "CPU_SSE": "sse", "CPU_SSE2": "sse2", "CPU_SSE3": "sse3", "CPU_SSE4_1": "sse4.1", "CPU_SSE4_2": "sse4.2",
    "CPU_SSE4A": "sse4a", "CPU_AVX": "avx", "CPU_AVX2": "avx2", "SSE": "sse", "F16C": "f16c",
}  # fmt: skip
_BLAS = {"BLAS_OPEN": "openblas", "BLAS_ATLAS": "atlas", "BLAS_MKL": "mkl", "BLAS_APPLE": "accelerate"}
_ALWAYS = ("LAPACK", "INT64_TENSOR_SIZE", "PROFILER")
_NEVER = (
    "CUDNN", "NCCL", "CUDA_RTC", "TENSORRT", "CUTENSOR", "OPENMP", "JEMALLOC", "MKLDNN", "ONEDNN", "OPENCV", "CAFFE",
    "CXX14", "SIGNAL_HANDLER", "DEBUG", "TVM_OP",
)  # fmt: skip


class Feature(NamedTuple):
    """An option's name, and whether it is on."""

    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def feature_list() -> list[Feature]:
    """Every option. "CUDA" means that a GPU can be used, and "DIST_KVSTORE" that the `mpi` extra is installed."""
    import llvmlite.binding

    instructions = llvmlite.binding.get_host_cpu_features()
    blas = np.show_config(mode="dicts")["Build Dependencies"]["blas"]["name"].lower()
    found = {"CUDA": num_gpus() > 0, "DIST_KVSTORE": importlib.util.find_spec("mpi4py") is not None}
    found |= {name: instructions.get(flag, False) for name, flag in _INSTRUCTIONS.items()}
    found |= {name: library in blas for name, library in _BLAS.items()}
    found |= dict.fromkeys(_ALWAYS, True) | dict.fromkeys(_NEVER, False)
    return [Feature(*option) for option in found.items()]


class Features(collections.OrderedDict[str, Feature]):
    """`feature_list`, by name."""

    def __init__(self) -> None:
        super().__init__((feature.name, feature) for feature in feature_list())

    def is_enabled(self, feature_name: str) -> bool:
        """Whether an option is on. Its name may be in either case."""
        if feature_name.upper() not in self:
            raise ArgumentError(f"Features: {feature_name!r} is unknown. Use one of {', '.join(self)}.")
        return self[feature_name.upper()].enabled

    def __repr__(self) -> str:
        return str(list(self.values()))
