"""`np`: arrays and operators with NumPy's semantics. The default float is float32."""

from numpy import bool_, dtype, e, inf, nan, newaxis, pi  # isort: skip
from numpy import float16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64  # isort: skip

from autodiff.core.dtypes import bfloat16 as _bfloat16
from autodiff.numpy import array_api, fft, linalg, random
from autodiff.numpy.complex_rules import *
from autodiff.numpy.creation import *
from autodiff.numpy.diagonals import *
from autodiff.numpy.einstein import *
from autodiff.numpy.elementwise import *
from autodiff.numpy.fallback import FALLBACKS as _FALLBACKS
from autodiff.numpy.histograms import *
from autodiff.numpy.insertion import *
from autodiff.numpy.inspection import *
from autodiff.numpy.joining import *
from autodiff.numpy.manipulation import *
from autodiff.numpy.multiarray import *
from autodiff.numpy.padding import *
from autodiff.numpy.products import *
from autodiff.numpy.ranges import *
from autodiff.numpy.reductions import *
from autodiff.numpy.searching import *
from autodiff.numpy.selection import *
from autodiff.numpy.standard import *
from autodiff.numpy.statistics import *
from autodiff.operators.unsupported import missing as _missing

globals().update(_FALLBACKS)
bool = bool_
NAN = NaN = nan
PINF, NINF, PZERO, NZERO = inf, -inf, 0.0, -0.0


def __getattr__(name: str) -> object:
    if name == "bfloat16":
        return _bfloat16().type
    _missing("np", name)
