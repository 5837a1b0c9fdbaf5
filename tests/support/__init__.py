"""What the tests of several subjects, and the tools, share. Nothing here imports a test module or a tool."""

import pytest

from autodiff import nd, np
from tests.support.assertions import TOLERANCE, assert_close, refuses
from tests.support.blocks import Apply, compiled, dense
from tests.support.data import positive, values
from tests.support.differentiation import SumAndProduct, gradients, variable, with_gradients

both_dialects = pytest.mark.parametrize("F", [np, nd], ids=["np", "nd"])
eager_and_compiled = pytest.mark.parametrize("form", [lambda function: function, compiled], ids=["eager", "compiled"])
