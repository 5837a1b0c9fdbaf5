"""`np`: arrays and operators with NumPy's semantics. The default float is float32."""

from numpy import bool_, dtype, e, float16, float32, float64, inf, int8, int16, int32, int64, nan, newaxis, pi, uint8

from autodiff.numpy import random
from autodiff.numpy.creation import *
from autodiff.numpy.elementwise import *
from autodiff.numpy.manipulation import *
from autodiff.numpy.multiarray import *
from autodiff.numpy.products import *
from autodiff.numpy.reductions import *
