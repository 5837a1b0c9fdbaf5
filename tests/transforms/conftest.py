import pytest

import autodiff as mx


def _always_compiled(function):
    """The second call, which is a replay."""
    compiled = mx.jit(function, strict=True)
    return lambda *args: [compiled(*args), compiled(*args)][1]


@pytest.fixture(params=[lambda function: function, _always_compiled], ids=["eager", "jit"])
def form(request):
    return request.param
