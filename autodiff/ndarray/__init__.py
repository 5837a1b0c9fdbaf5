"""`nd`: the legacy arrays and operators of MXNet 1.x."""

import importlib as _importlib
from typing import Any as _Any

from autodiff.ndarray import _internal as _internal
from autodiff.ndarray import contrib as contrib
from autodiff.ndarray import image as image
from autodiff.ndarray import linalg as linalg
from autodiff.ndarray import random as random
from autodiff.ndarray import sparse as sparse
from autodiff.ndarray.convolution import *
from autodiff.ndarray.creation import *
from autodiff.ndarray.ctc import *
from autodiff.ndarray.custom import Custom as Custom
from autodiff.ndarray.densities import *
from autodiff.ndarray.elementwise import *
from autodiff.ndarray.files import *
from autodiff.ndarray.grouped_updates import *
from autodiff.ndarray.histograms import *
from autodiff.ndarray.layers import *
from autodiff.ndarray.linalg_names import *
from autodiff.ndarray.manipulation import *
from autodiff.ndarray.ndarray import *
from autodiff.ndarray.normalization import *
from autodiff.ndarray.ordering import *
from autodiff.ndarray.output_layers import *
from autodiff.ndarray.pooling import *
from autodiff.ndarray.products import *
from autodiff.ndarray.recurrent import *
from autodiff.ndarray.reductions import *
from autodiff.ndarray.regions import *
from autodiff.ndarray.resizing import *
from autodiff.ndarray.sampling import *
from autodiff.ndarray.selection import *
from autodiff.ndarray.sequences import *
from autodiff.ndarray.sharing import *
from autodiff.ndarray.slicing import *
from autodiff.ndarray.softmaxes import *
from autodiff.ndarray.unsupported import missing as _missing
from autodiff.ndarray.updates import *
from autodiff.ndarray.warping import *


def __getattr__(name: str) -> _Any:
    """`F.np` and `F.npx`, for a `hybrid_forward` that is written in NumPy mode, and `nd.op`, which is `nd`."""
    if name in ("np", "npx", "op"):
        return _importlib.import_module(__name__ if name == "op" else f"autodiff.{name}")
    _missing("nd", name)
