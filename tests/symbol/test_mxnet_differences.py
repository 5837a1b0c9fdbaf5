"""Each case was seen in MXNet with tools/check_exports.py."""

import pytest

import autodiff as mx
from autodiff import nd, sym
from autodiff.engine.operator import OPERATORS
from autodiff.symbol import mxnet_differences
from autodiff.symbol.nodes import family
from tests.support import Apply

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

# A function, an input for which MXNet differs, one for which it agrees, and the warning.
CASES = [
    (nd.SoftmaxActivation, (2, 3, 4), (2, 3), "other results for nd.SoftmaxActivation on 3 or more axes"),
    (nd.image.flip_left_right, (2, 5, 3), (5, 2, 3), "other results for nd.image.flip_left_right of an odd width"),
    (lambda x: nd.broadcast_to(x, shape=(2, 3)), (3,), (1, 3), "refuses nd.broadcast_to with more axes"),
]


def export(function, x, folder):
    block = Apply(function)
    block.hybridize(strict=True)
    block(x)
    block.export(folder / "net")


@pytest.mark.parametrize("function, differing, agreeing, message", CASES)
def test_an_export_warns_only_of_the_shapes_that_differ(function, differing, agreeing, message, tmp_path):
    export(function, nd.ones(agreeing), tmp_path)
    with pytest.warns(UserWarning, match=message):
        export(function, nd.ones(differing), tmp_path)


def test_an_export_warns_only_of_the_dtypes_that_differ(numpy_mode, tmp_path):
    export(mx.np.std, mx.np.ones(3), tmp_path)
    with pytest.warns(UserWarning, match=r"2\.0\.0beta1 gives other results for np\.std of integers"):
        export(mx.np.std, mx.np.ones(3, dtype="int32"), tmp_path)


def test_a_symbol_warns_of_options_even_inside_a_loop():
    sym.ones_like(sym.var("x")).tojson()
    rows, _ = sym.contrib.foreach(lambda row, _: (sym.ones_like(row, dtype="int32"), []), sym.var("x"), [])
    with pytest.warns(UserWarning, match=r"other results for nd\.ones_like with dtype"):
        rows.tojson()


def test_every_rule_names_an_operator():
    named = {
        name for names, _, _ in mxnet_differences._OTHER_RESULTS + mxnet_differences._REFUSED for name in names.split()
    }
    assert named - set(map(family, OPERATORS.values())) == set()


def test_mixed_precision_casts_are_read_and_by_default_not_written():
    graph = sym.amp_cast(sym.var("x"), dtype="float16") * 2
    for remove, dtype in [(False, "float16"), (True, "float32")]:
        (found,) = sym.load_json(graph.tojson(remove_amp_cast=remove)).eval(x=nd.ones(1))
        assert (found.item(), found.asnumpy().dtype) == (2, dtype)
