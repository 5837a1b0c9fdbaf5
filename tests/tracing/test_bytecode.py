"""Each version of Python has its own instructions for these."""

import pytest

from autodiff.tracing.bytecode import mentions


@pytest.mark.parametrize("default", ["", ", None", ", 1", ", -1", ", 0.5", ", ''", ", y"])
def test_a_spelled_out_getattr_names_only_its_attribute(default):
    found = mentions(eval(f"lambda x, y: getattr(x.inner, 'scale'{default})").__code__)
    assert (set(found.attributes), found.globals) == ({"inner", "scale"}, {})


def test_a_template_that_is_returned_names_its_attributes():
    assert set(mentions((lambda: "{0.scale}").__code__).attributes) == {"scale"}


def test_only_two_variables_compare_identities():
    assert not mentions((lambda x: (x is None, x is True)).__code__).compares_identities
    assert mentions((lambda x, y: x is y).__code__).compares_identities
