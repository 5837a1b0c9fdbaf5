"""MXNet's helpers for tests. For checks of your own blocks, see `autodiff.testing`."""

from autodiff.test_utils.comparisons import *
from autodiff.test_utils.consistency import *
from autodiff.test_utils.distributions import *
from autodiff.test_utils.samples import *
from autodiff.test_utils.surroundings import *
from autodiff.test_utils.symbols import *
