"""Checks for programs that use this library, with the commonest helpers of `test_utils`."""

from autodiff.test_utils import (
    almost_equal,
    assert_allclose,
    assert_almost_equal,
    assert_exception,
    default_context,
    default_device,
    default_dtype,
    download,
    list_gpus,
    rand_ndarray,
    rand_shape_nd,
    same,
    same_array,
)
from autodiff.testing.exported import *
from autodiff.testing.gradients import *
from autodiff.testing.hybridized import *
from autodiff.testing.reports import *
