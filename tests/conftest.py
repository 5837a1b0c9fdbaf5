import pytest

import autodiff as mx


@pytest.fixture(autouse=True)
def clean_modes():
    mx.npx.reset_np()
    mx.random.seed(0)
    yield
    mx.npx.reset_np()


@pytest.fixture
def numpy_mode():
    mx.npx.set_np()
