"""How reports read in pytest and in a notebook."""

import pickle
from xml.etree import ElementTree

import pytest

from autodiff import np
from autodiff.gluon import nn
from autodiff.testing import CheckFailed, check_hybridize
from tests.support import Apply
from tests.testing import faults
from tests.testing.faults import batch


def test_a_failure_is_an_assertion_that_shows_the_users_frame_alone():
    with pytest.raises(AssertionError) as caught:
        check_hybridize(lambda x: faults.bad_forward(x), batch())
    assert [str(entry.path) for entry in caught.traceback.filter(caught)] == [__file__]
    heading, operator, _, line, code, size, *_ = str(caught.value).splitlines()
    assert heading.startswith("check_hybridize(<lambda>) failed: in predict (6x4), hybridized and eager differ")
    assert operator.split() == ["operator", "bad_forward,", "forward"]
    assert __file__ in line
    assert code.strip() == "check_hybridize(lambda x: faults.bad_forward(x), batch())"
    assert "instead of" in size
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_without_raises_a_failure_is_a_false_report():
    assert not check_hybridize(faults.bad_forward, batch(), raises=False)
    assert repr(check_hybridize(np.sin, batch(), raises=False)).startswith("check_hybridize(sin) passed.")


def test_the_users_text_stays_text_in_html():
    net = nn.HybridSequential()
    net.register_child(Apply(lambda x: {"<i>": faults.bad_forward(x) if len(x) < 9 else x}), "<script>&")
    report = check_hybridize(net, batch(), raises=False)
    page = ElementTree.fromstring(CheckFailed(report)._repr_html_())
    assert {element.tag for element in page.iter()} == {"div", "span", "table", "thead", "tbody", "tr", "th", "td"}
    text = "".join(page.itertext())
    assert all(part in text for part in ("HybridSequential.<script>& (Apply)", "output['<i>']", "len(x) < 9", "FAILED"))
