"""MXNet's helpers for tests. For checks of your own blocks, see `autodiff.testing`."""

from autodiff.legacy.test_utils.consistency import *
from autodiff.legacy.test_utils.data import *
from autodiff.legacy.test_utils.distributions import *
from autodiff.legacy.test_utils.matrices import *
from autodiff.legacy.test_utils.symbols import *
from autodiff.testing.comparisons import *
from autodiff.testing.samples import *
from autodiff.testing.surroundings import *

# isort: split
from autodiff.legacy.test_utils.sparse import *  # its `rand_ndarray` makes sparse arrays too
