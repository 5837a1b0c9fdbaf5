"""The array API standard, 2024.12, for `np` arrays: what `x.__array_namespace__()` gives.

Most names are `np`'s own. The others differ where `np` follows MXNet, as in making floats of Python's integers.
"""

from numpy import e, inf, nan, newaxis, pi

from autodiff.numpy import fft
from autodiff.numpy.array_api import linalg
from autodiff.numpy.array_api.creation import *
from autodiff.numpy.array_api.dtypes import *
from autodiff.numpy.array_api.functions import *
from autodiff.numpy.complex_rules import conj, imag, real
from autodiff.numpy.creation import positive
from autodiff.numpy.diagonals import tril, triu
from autodiff.numpy.inspection import iinfo
from autodiff.numpy.joining import concat, stack
from autodiff.numpy.products import matmul, tensordot
from autodiff.numpy.reductions import all, any, argmax, argmin, max, mean, min
from autodiff.numpy.searching import argsort, nonzero, sort
from autodiff.numpy.selection import take, take_along_axis
from autodiff.numpy.standard import *
from autodiff.numpy.statistics import std, var

from autodiff.numpy.elementwise import (  # isort: skip
    abs, acos, acosh, add, asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_or,
    bitwise_right_shift, bitwise_xor, ceil, copysign, cos, cosh, divide, equal, exp, expm1, floor, floor_divide,
    greater, greater_equal, hypot, isfinite, isinf, isnan, less, less_equal, log, log1p, log2, log10, logaddexp,
    logical_and, logical_not, logical_or, logical_xor, maximum, minimum, multiply, negative, nextafter, not_equal, pow,
    reciprocal, remainder, round, sign, sin, sinh, sqrt, square, subtract, tan, tanh, trunc,
)  # fmt: skip
from autodiff.numpy.manipulation import (  # isort: skip
    broadcast_arrays, broadcast_to, flip, moveaxis, permute_dims, repeat, roll, squeeze, tile,
)  # fmt: skip

__array_api_version__ = "2024.12"
