"""Checks for programs that use this library; this package is also `test_utils`."""

from autodiff.testing.comparisons import *
from autodiff.testing.exported import *
from autodiff.testing.gradients import *
from autodiff.testing.hybridized import *
from autodiff.testing.reports import *
