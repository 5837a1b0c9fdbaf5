"""Checks for programs that use this library, with the commonest helpers of `test_utils`."""

from autodiff.testing.comparisons import (
    almost_equal,
    assert_allclose,
    assert_almost_equal,
    assert_exception,
    same,
    same_array,
)
from autodiff.testing.exported import *
from autodiff.testing.gradients import *
from autodiff.testing.hybridized import *
from autodiff.testing.reports import *
from autodiff.testing.samples import download, rand_ndarray, rand_shape_nd
from autodiff.testing.surroundings import default_context, default_device, default_dtype, list_gpus
