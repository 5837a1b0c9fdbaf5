"""Other people's MXNet programs, unedited. Install the requirements files here, and run `pytest -m downstream`."""

import os
import sys

import pytest

import autodiff.compat


@pytest.fixture(scope="session")
def mxnet():
    """This package as `import mxnet` gives it. Import the other packages after asking for it, inside the test."""
    autodiff.compat.install()
    return sys.modules["mxnet"]


@pytest.fixture(scope="session")
def mxnet_python():
    """An interpreter that has the real MXNet 1.9.1."""
    return os.environ.get("AUTODIFF_MXNET_PYTHON") or pytest.skip("AUTODIFF_MXNET_PYTHON names no interpreter")
