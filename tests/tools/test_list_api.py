"""The API reference is current and complete."""

import inspect

from tests.support.mxnet_names import MXNET_NAMES
from tools import list_api


def test_the_api_reference_is_current():
    assert list_api.PAGE.read_text("utf-8") == list_api.page(), "Run: python -m tools.list_api"


def test_every_public_name_has_a_docstring():
    operator_modules = {name.rpartition(".")[0] for name in MXNET_NAMES if "rray." not in name}
    things = {
        f"{path}.{name}": thing
        for path in [*list_api.MODULES, *operator_modules]
        for name, thing in list_api.public_names(path).items()
    }
    for path, cls in list(things.items()):
        if inspect.isclass(cls):
            things |= {f"{path}.{name}": inspect.getattr_static(cls, name) for name in list_api.members(cls)}
    assert len(things) > 3000
    assert not [path for path, thing in things.items() if thing.__doc__ in (None, "", type(thing).__doc__)]
