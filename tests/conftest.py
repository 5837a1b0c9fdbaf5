import compileall
import gc
import importlib

import pytest

import autodiff as mx
from tests.support.downloads import server  # noqa: F401


def pytest_addoption(parser):
    parser.addoption("--card", action="store_true", help="run the emulated_gpu tests on a real GPU instead")
    parser.addoption("--on-gpu", action="store_true", help="make a GPU the default device: emulated, but with --card")


@pytest.fixture(autouse=True)
def default_device(request):
    if not request.config.option.on_gpu:
        yield
        return
    if request.node.get_closest_marker("cpu_only"):
        pytest.skip("is about the CPU")
    if not request.config.option.card:
        importlib.import_module("tests.gpu.emulator").install()
    with mx.gpu():
        yield
    mx.nd.waitall()


@pytest.fixture(autouse=True, scope="session")
def quick_imports():
    """Where PYTHONDONTWRITEBYTECODE is set, each process that a test starts would spend a second on compiling us."""
    compileall.compile_dir(mx.__path__[0], quiet=2)


@pytest.fixture(autouse=True, scope="module")
def short_collections():
    """Or each collection would walk every module, every test and every cache."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def clean_modes():
    mx.npx.reset_np()
    mx.random.seed(0)
    yield
    mx.npx.reset_np()


@pytest.fixture
def numpy_mode():
    mx.npx.set_np()
