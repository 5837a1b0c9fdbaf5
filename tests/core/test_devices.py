"""The attributes of MXNet's `Context`."""

from concurrent.futures import ThreadPoolExecutor

import autodiff as mx
from tests.support import refuses


def test_default_ctx_is_the_current_device():
    assert mx.Context.default_ctx == mx.cpu()
    with mx.cpu(1):
        assert mx.Context.default_ctx == mx.cpu(3).default_ctx == mx.cpu(1)


def test_setting_default_ctx_moves_this_threads_new_arrays():
    with mx.cpu(), ThreadPoolExecutor(1) as pool:
        mx.Context.default_ctx = mx.cpu(2)
        assert mx.nd.ones(1).context == mx.cpu(2)
        assert pool.submit(mx.current_context).result() == mx.cpu()
        with refuses(TypeError, "expected a device"):
            mx.Context.default_ctx = "cpu"


def test_the_tables_of_device_types_are_mxnets():
    assert mx.Context.devtype2str == {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
    assert mx.cpu().devstr2type == {"cpu": 1, "gpu": 2, "cpu_pinned": 3, "cpu_shared": 5}
