import json

import pytest

import autodiff as mx
from autodiff import nd, sym
from tests.support.model_files import recorded

TEXT = recorded(1)["file/mlp-symbol.json"].tobytes().decode()


def graph(*calls, version=10901, heads=None):
    """A variable `x`, then a node for each (operator, inputs, other fields)."""
    nodes = [{"op": "null", "name": "x", "inputs": []}]
    nodes += [{"op": op, "name": f"n{at}", "inputs": edges} | more for at, (op, edges, more) in enumerate(calls, 1)]
    dated = {"attrs": {"mxnet_version": ["int", version]}} if version else {}
    return json.dumps({"nodes": nodes, "heads": heads or [[len(calls), 0]]} | dated)


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        b"\n\n" + json.dumps(json.loads(TEXT), indent="\t", sort_keys=True).encode(),
    ],
    ids=["bom", "utf16", "crlf", "tabs"],
)
def test_ordinary_variants_read_the_same(content, tmp_path):
    (tmp_path / "net.json").write_bytes(content)
    assert sym.load(tmp_path / "net.json").tojson() == sym.load_json("\ufeff" + TEXT).tojson()


def test_the_oldest_files_are_upgraded():
    variable = ("null", [], {})
    notes = {"attr": {"lr_mult": "0.5", "gamma_wd_mult": "0"}, "backward_source_id": -1}
    norm = ("BatchNorm", [[0, 0], [1, 0], [2, 0]], {"param": {"fix_gamma": "FALSE"}} | notes)
    net = sym.load_json(graph(variable, variable, norm, ("argmax", [[3, 0]], {"param": {"axis": "-1"}}), version=None))
    assert net.list_auxiliary_states() == ["n3_moving_mean", "n3_moving_var"]
    assert net.attr_dict()["n3"] == {"fix_gamma": "False", "lr_mult": "0.5", "__lr_mult__": "0.5"}
    assert net.attr_dict()["n1"]["__wd_mult__"] == "0" and net.infer_shape(x=(4, 3))[1] == [(1,)]
    newer = sym.load_json(graph(("argmax", [[0, 0]], {"attr": {"axis": "-1"}}), version=905))
    assert newer.infer_shape(x=(4, 3))[1] == [(4,)]


@pytest.mark.parametrize("spelling", ["(3L, 2L)", "[3,2]", "(3,2,)"])
def test_old_names_and_spellings(spelling):
    text = graph(("_Plus", [[0, 0], [0, 0]], {}), ("Reshape", [[1, 0]], {"attrs": {"shape": spelling}}))
    assert sym.load_json(text).eval(x=nd.arange(6))[0].tolist() == [[0, 2], [4, 6], [8, 10]]


def test_indexing_by_arrays_reads_as_mxnet_writes_it():
    pairs = graph(("stack", [[0, 0], [0, 0]], {}), ("_npi_advanced_indexing_multiple", [[1, 0], [1, 0]], {}))
    assert sym.load_json(pairs).eval(x=nd.array([1, 0], dtype="int64"))[0].tolist() == [0, 1]
    masked = graph(("_contrib_boolean_mask", [[0, 0], [0, 0]], {}))
    assert sym.load_json(masked).eval(x=nd.array([3, 0, 5]))[0].tolist() == [3, 5]


def test_a_file_keeps_its_semantics_of_shapes(numpy_mode):
    assert sym.load_json(graph(("sum", [[0, 0]], {}))).eval(x=nd.ones(3))[0].shape == (1,)


def test_a_deep_graph_in_any_order_loads_and_saves():
    net = sym.load_json(graph(*[("negative", [[(at + 2) % 3001, 0]], {}) for at in range(3000)], heads=[[1, 0]]))
    assert len(sym.load_json(net.tojson()).get_internals()) == 3001


BAD_GRAPHS = {
    "it is empty": "",
    "Git LFS pointer": "version https://git-lfs.github.com/spec/v1\n",
    "binary array list": "\x12\1\0\0\0\0\0\0",
    "truncated or damaged": TEXT[:300],
    "truncated or damaged: maximum recursion": '{"a":' * 10**5,
    "has no list 'nodes'": '{"layers": []}',
    "cyclic: node 'n2'": graph(("relu", [[2, 0]], {}), ("relu", [[1, 0]], {})),
    "dangling: node 'n1' reads node 7": graph(("relu", [[7, 0]], {})),
    "dangling: it reads output 1 of 'x'": graph(("relu", [[0, 1]], {})),
    r"\[-1, 0\] in its inputs": graph(("relu", [[-1, 0]], {})),
    "lacks: 'First', 'Second'": graph(("Second", [[0, 0]], {}), ("First", [[1, 0]], {})),
    "'n1'.*1 input.*lhs, rhs": graph(("dot", [[0, 0]], {})),
    "'n1'.*no argument 'size'": graph(("relu", [[0, 0]], {"attrs": {"size": "1"}})),
    "'n1'.*num_outputs is missing": graph(("split", [[0, 0]], {})),
    "1,000,000,000 outputs": graph(("split", [[0, 0]], {"attrs": {"num_outputs": "1000000000"}})),
    "'n1'.*shape must be": graph(("Reshape", [[0, 0]], {"attrs": {"shape": "__import__('os').getpid()"}})),
}


@pytest.mark.parametrize("cause", BAD_GRAPHS)
def test_a_bad_graph_is_named_with_its_cause(cause, tmp_path):
    (tmp_path / "bad.json").write_text(BAD_GRAPHS[cause])
    with pytest.raises(mx.MXNetError, match=rf"bad\.json: .*{cause}"):
        sym.load(tmp_path / "bad.json")


def test_what_we_write_is_what_mxnet_wrote():
    def essentials(text):
        return [(node["op"], node["name"], [edge[:2] for edge in node["inputs"]]) for node in json.loads(text)["nodes"]]

    assert essentials(sym.load_json(TEXT).tojson()) == essentials(TEXT)
    joined = json.loads(sym.Activation(sym.concat(sym.var('"\n'), sym.var("b"))).tojson())["nodes"]
    assert [joined[0]["name"], joined[2]["attrs"], joined[3]["attrs"]] == [
        '"\n',
        {"num_args": "2"},
        {"act_type": "relu"},
    ]


def test_an_operator_that_mxnet_lacks_is_pointed_out():
    with pytest.warns(UserWarning, match=r"MXNet 1\.9\.1 lacks mish"):
        assert sym.load_json(sym.mish(sym.var("x")).tojson()).list_arguments() == ["x"]


def test_an_operators_attributes_may_be_any_objects():
    notes = {"__init__": mx.init.Xavier(), "lr_mult": 0.5}  # as in MXNet, only what `dumps` gives names an initializer
    graph = sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc", attr=notes)
    net = mx.gluon.SymbolBlock(sym.load_json(graph.tojson()), sym.var("data"))
    net.initialize(mx.init.Constant(3))
    assert (net(mx.nd.ones((1, 2))).item(), net.collect_params()["fc_weight"].lr_mult) == (6, 0.5)
