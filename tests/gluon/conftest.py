import pytest

import autodiff as mx


@pytest.fixture(autouse=True)
def fresh_names():
    with mx.name.NameManager():
        yield


@pytest.fixture(params=["nd", "np"])
def space(request):
    return getattr(mx, request.param)
