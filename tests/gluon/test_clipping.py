"""`clip_global_norm` at the ends of the float range, and on what it cannot clip."""

import numpy as np
import pytest

import autodiff as mx


def test_clipping_copes_with_huge_and_infinite_gradients():
    huge = [mx.np.array([3e30]), mx.np.array([4e30])]
    assert mx.gluon.utils.clip_global_norm(huge, 1, check_isfinite=False).item() == pytest.approx(5e30)
    assert huge[0].item() == pytest.approx(0.6)
    with pytest.warns(UserWarning, match="inf"):
        mx.gluon.utils.clip_global_norm([mx.nd.array([np.inf])], 1)


@pytest.mark.parametrize("item", [mx.gluon.Parameter(), "weight", None])
def test_what_is_not_an_array_is_refused(item):
    with pytest.raises(mx.MXNetError, match=r"expected arrays.*p\.grad\(\)"):
        mx.gluon.utils.clip_global_norm([item], 1)
