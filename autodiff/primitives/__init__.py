"""Dialect-free operations on symbolic values. Operator bodies use them as `P.name`.

Primitives read no mode: 0 is a size, `()` is a shape, and indexes are int64.
"""

from autodiff.ir.sources import *
from autodiff.ir.value import *
from autodiff.primitives.arithmetic import *
from autodiff.primitives.checks import *
from autodiff.primitives.contraction import *
from autodiff.primitives.convolution import *
from autodiff.primitives.gathering import *
from autodiff.primitives.normalization import *
from autodiff.primitives.promotion import *
from autodiff.primitives.randomness import *
from autodiff.primitives.reductions import *
from autodiff.primitives.scans import *
from autodiff.primitives.sliding import *
from autodiff.primitives.spacing import *
from autodiff.primitives.transcendental import *
from autodiff.primitives.views import *
