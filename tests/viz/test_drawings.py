import itertools
import random
import re
from xml.etree import ElementTree

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, gluon, nd, np, sym, viz
from autodiff.gluon import nn
from autodiff.viz.boxes import Box, Role
from autodiff.viz.layout import lay_out
from tests.support import refuses

HOSTILE = '<script>"\\&\x00'


def boxes(drawing):
    """The texts in each box, and the radius of its corners."""
    groups = ElementTree.fromstring(drawing.svg).findall("{*}g")
    return [([x.text for x in group.findall("{*}text")], group.find("{*}rect").get("rx")) for group in groups]


def titles(drawing):
    return [texts[0] for texts, _ in boxes(drawing)]


def variable(*shape):
    x = np.ones(shape)
    x.attach_grad()
    return x


@pytest.fixture(scope="module")
def resnet():
    net = gluon.model_zoo.vision.ResNetV1(gluon.model_zoo.vision.BasicBlockV1, [2, 2, 2, 2], [4, 4, 8, 12, 16])
    net.initialize()
    return net


def test_a_number_on_the_left_is_told_from_one_on_the_right():
    x = variable(2)
    with autograd.record():
        y = 1 / (x / 2)
    assert titles(viz.plot_tape(y))[1:] == ["np.true_divide 2", "np.true_divide(1, \u2026)"]


def test_dialects_differ_in_words_and_in_shape():
    x = variable(2, 3)
    with autograd.record():
        y = nd.relu(np.exp(x).as_nd_ndarray())
    (source, _), (first, round_), (second, square) = boxes(viz.plot_tape(y, {"x": x}))
    assert (source, first, second) == (["x", "(2, 3)"], ["np.exp", "(2, 3)", "NumPy"], ["nd.relu", "(2, 3)", "legacy"])
    assert square == "0" != round_
    y.backward()
    with pytest.raises(mx.MXNetError, match="before backward"):
        viz.plot_tape(y)


def test_the_tape_holds_hybridized_calls_functions_draws_and_gradients():
    class Same(autograd.Function):
        def forward(self, x):
            return x * 1

    x, net = variable(2, 3), nn.Dense(4, activation="relu")
    net.initialize()
    net.hybridize(strict=True)
    with autograd.record():
        y = Same()(mx.npx.dropout(net(net(x)[:, :3]), p=0.5))
        slope = autograd.grad(np.sin(x), x, create_graph=True)[0]
    found = titles(viz.plot_tape(y, net.collect_params()))
    assert found.count("npx.fully_connected") == 2 and found[-2:] == ["npx.dropout", "Same"]
    assert sum(title.endswith("weight") for title in found) == 1
    assert "gradient of np.sin" in titles(viz.plot_tape(slope))


def test_a_resnet_is_folded_by_block(resnet):
    drawing = viz.plot_block(resnet, np.ones((1, 3, 32, 32)))
    assert titles(drawing).count("BasicBlockV1") == 8 and len(titles(drawing)) == 15
    assert "features.5.0" in str(drawing)
    assert titles(drawing.fold(0)) == titles(drawing.fold(onp.int64(0))) == ["input", "ResNetV1"]
    assert sum("convolution" in title for title in titles(drawing.unfold())) == 20  # 17, and 3 shortcuts


def test_graphs_without_blocks_are_folded_by_structure(resnet):
    assert len(titles(viz.plot_network(resnet(sym.var("data"))))) == 15
    y = x = variable(1)
    with autograd.record():
        for _ in range(1500):
            y = y * x
    drawing = viz.plot_tape(y)
    assert len(titles(drawing)) < 40 and sum(map(int, re.findall(r"(\d+) operators", str(drawing)))) == 1500


@pytest.mark.parametrize("seed", range(10))
def test_edges_point_down_and_nothing_overlaps(seed):
    generator, graph = random.Random(seed), []
    for _ in range(25):
        graph.append(Box(Role.OPERATOR, "", inputs=generator.sample(graph, min(len(graph), generator.randrange(4)))))
    layout = lay_out(graph, {box: (generator.uniform(30, 200), generator.uniform(20, 60)) for box in graph})
    for a, b in itertools.combinations(layout.slots, 2):
        assert a.y != b.y or abs(a.x - b.x) > (a.width + b.width) / 2

    def source(slot):
        return slot.box or source(slot.above[0])

    for slot in layout.slots:
        assert all(upper.y + upper.height < slot.y for upper in slot.above)
        assert not slot.box or set(map(source, slot.above)) == set(slot.box.inputs)
        assert slot.x + slot.width / 2 <= layout.width and slot.y + slot.height <= layout.height


@pytest.fixture
def network():
    net = sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    return sym.FullyConnected(sym.BatchNorm(net, name="norm"), num_hidden=3, name="fc")


def test_print_summary(network, capsys):
    mx.visualization.print_summary(network, {"data": (1, 3, 8, 8)}, line_length=80)
    lines = capsys.readouterr().out.splitlines()
    assert [line.split() for line in lines[3:7]] == [
        ["data(null)", "3x8x8", "0"],
        ["conv(Convolution)", "4x6x6", str(4 * 3 * 3 * 3 + 4), "data"],
        ["norm(BatchNorm)", "4x6x6", "8", "conv"],
        ["fc(FullyConnected)", "3", str(3 * 4 * 6 * 6 + 3), "norm"],
    ]
    assert lines[-2] == "Total params: 555" and lines[1].index("Output Shape") == 35 and len(lines[0]) == 80
    viz.print_summary(network)
    assert "Total params: unknown" in capsys.readouterr().out


def test_plot_network_and_its_files(network, tmp_path):
    drawing = viz.plot_network(network, shape={"data": (1, 3, 8, 8)}, node_attrs={"shape": "oval"})
    assert drawing.source.count(" -> ") == 3 and '"shape"="box"' not in drawing.source
    assert "conv_weight" in titles(viz.plot_network(network, hide_weights=False))
    assert drawing.render("net", tmp_path) == str(tmp_path / "net.svg")
    drawing.save(tmp_path / "copy.svg")
    assert (tmp_path / "net.svg").read_bytes() == (tmp_path / "copy.svg").read_bytes() == drawing.svg.encode()
    assert (tmp_path / "net").read_bytes() == drawing.source.encode()
    with refuses(NotImplementedError, "'pdf'"):
        viz.plot_network(network, save_format="pdf").render(directory=tmp_path)
    with refuses(TypeError, "plot_block"):
        viz.plot_network(nn.Dense(1))


def test_names_stay_text():
    drawing = viz.plot_network(sym.relu(sym.var(HOSTILE), name=HOSTILE), title=HOSTILE)
    assert titles(drawing)[0] == '<script>"\\&\\x00' and "<script" not in drawing.svg
    assert r'digraph "<script>\"\\&amp;\\x00" {' in drawing.source
    net = nn.HybridSequential(prefix=HOSTILE)
    net.register_child(type("<script>", (nn.Dense,), {})(2, prefix=HOSTILE), HOSTILE)
    net.initialize()
    for view in net, net.collect_params(), net.explain(np.ones((1, 2))):
        assert "<script" not in view._repr_html_() and "&lt;script" in view._repr_html_()
    assert "<script" not in viz.plot_block(net, np.ones((1, 2))).svg
