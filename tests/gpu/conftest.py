"""These tests run on the emulator, or with `--card` on a real GPU. They need a process of their own."""

from pathlib import Path

import pytest

import autodiff as mx
from tests.gpu import emulator as emulation


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.emulated_gpu)


@pytest.fixture(scope="session")
def stand_ins(pytestconfig):
    return None if pytestconfig.option.card else emulation.install()


@pytest.fixture(autouse=True)
def gpu(stand_ins):
    mx.nd.zeros(1, mx.gpu())
    yield mx.gpu()
    mx.nd.waitall()  # which raises if the test left faulty work in the queue


@pytest.fixture
def emulator(stand_ins):
    if stand_ins is None:
        pytest.skip("needs the emulator")
    return stand_ins


@pytest.fixture
def card(stand_ins):
    if stand_ins is not None:
        pytest.skip("needs a real GPU")


@pytest.fixture
def other_gpu():
    if mx.num_gpus() < 2:
        pytest.skip("needs two GPUs")
    return mx.gpu(1)


@pytest.fixture
def twice(stand_ins):
    """Calls a function that gives NumPy arrays in both thread orders, or twice on a card. All bits must agree."""

    def call(function):
        first = function()
        try:
            if stand_ins:
                stand_ins.backwards = True
            second = function()
        finally:
            if stand_ins:
                stand_ins.backwards = False
        assert [x.tobytes() for x in first] == [x.tobytes() for x in second], "two runs differ"
        return first

    return call
