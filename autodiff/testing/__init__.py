"""Checks for programs that use this library; this package is also `test_utils`."""

from autodiff.testing.comparisons import *
