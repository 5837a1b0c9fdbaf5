"""The CPU's tests of elementwise kernels, the vector maths and long sums, with a GPU as the default device."""

import pytest

from tests.backends.cpu.test_numerics import *  # noqa: F403


@pytest.fixture(autouse=True)
def by_default(gpu):
    with gpu:
        yield
