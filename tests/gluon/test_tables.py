from xml.etree import ElementTree

from autodiff import np
from autodiff.gluon import nn
from autodiff.gluon.summary import summarize
from tests.support import Apply


def cells(view):
    page = ElementTree.fromstring(view._repr_html_())
    return [[(cell.text or "").strip() for cell in row] for row in page.iter("tr")][1:], "".join(page.itertext())


def test_blocks_parameters_and_summaries_show_shapes_dtypes_and_counts(numpy_mode):
    net = nn.HybridSequential()
    net.add(nn.Dense(300), nn.BatchNorm())
    net.initialize()
    rows, text = cells(net.collect_params())
    assert rows[0] == ["0.weight", "(300, ?)", "float32", "write", ""] and "leaves out 5 of 6" in text

    rows, text = cells(summarize(net, (np.ones((2, 4)),)))
    assert rows[1] == ["Dense-1", "0", "(2, 300)", "float32", "1,500"] and "Non-trainable params: 600" in text
    rows, text = cells(net)
    assert [row[-1] for row in rows] == ["2,700", "1,500", "1,200"] and "2,700 parameters, 2,100 trainable" in text
    assert rows[1][2:4] == ["weight (300, 4), bias (300,)", "float32"]


def test_a_summary_gives_the_shapes_in_a_dict():
    rows, _ = cells(summarize(Apply(lambda x: {"mean": x, "parts": [x, x.T]}), (np.ones((2, 4)),)))
    assert rows[1][2:4] == ["mean: (2, 4), parts: [(2, 4), (4, 2)]", "float32"]
