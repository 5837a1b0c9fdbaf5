"""`nd`: the legacy arrays and operators of MXNet 1.x."""

import importlib as _importlib
from typing import Any as _Any

from autodiff.ndarray import _internal as _internal
from autodiff.ndarray import contrib as contrib
from autodiff.ndarray import linalg as linalg
from autodiff.ndarray import random as random
from autodiff.ndarray import sparse as sparse
from autodiff.ndarray.creation import *
from autodiff.ndarray.custom import Custom as Custom
from autodiff.ndarray.densities import *
from autodiff.ndarray.elementwise import *
from autodiff.ndarray.grouped_updates import *
from autodiff.ndarray.linalg_names import *
from autodiff.ndarray.manipulation import *
from autodiff.ndarray.ndarray import *
from autodiff.ndarray.ordering import *
from autodiff.ndarray.output_layers import *
from autodiff.ndarray.products import *
from autodiff.ndarray.reductions import *
from autodiff.ndarray.selection import *
from autodiff.ndarray.slicing import *
from autodiff.ndarray.updates import *
from autodiff.operators import image as image
from autodiff.operators.convolution import *
from autodiff.operators.ctc import *
from autodiff.operators.files import *
from autodiff.operators.histograms import *
from autodiff.operators.layers import *
from autodiff.operators.normalization import *
from autodiff.operators.pooling import *
from autodiff.operators.recurrent import *
from autodiff.operators.regions import *
from autodiff.operators.resizing import *
from autodiff.operators.sampling import *
from autodiff.operators.sequences import *
from autodiff.operators.sharing import *
from autodiff.operators.softmaxes import *
from autodiff.operators.unsupported import missing as _missing
from autodiff.operators.warping import *


def __getattr__(name: str) -> _Any:
    """`F.np` and `F.npx`, for a `hybrid_forward` that is written in NumPy mode, and `nd.op`, which is `nd`."""
    if name in ("np", "npx", "numpy", "numpy_extension", "op"):
        return _importlib.import_module(__name__ if name == "op" else f"autodiff.{name}")
    if name == "pow":  # only `sym` has it in MXNet, and here `F` is always this module
        return globals()["power"]
    if name == "Group":  # likewise
        return _importlib.import_module("autodiff.symbol").Group
    _missing("nd", name)
