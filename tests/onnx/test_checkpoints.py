import importlib

import numpy as np
import onnx
import pytest

import autodiff as mx
from autodiff import cli, nd, sym
from tests.support import assert_close, refuses, values
from tests.support.model_files import recorded, unpack
from tests.support.onnx_runtime import runner
from tests.symbol import programs

WEIGHT, BIAS = values(100, 3), values(100)
PARAMS = {"arg:fc_weight": nd.array(WEIGHT), "fc_bias": nd.array(BIAS), "unused": nd.ones(1)}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dense(data=None):
    return sym.FullyConnected(sym.var("x") if data is None else data, num_hidden=100, flatten=False, name="fc")


def input_shape(path):
    return tuple(x.dim_param or x.dim_value for x in onnx.load(path).graph.input[0].type.tensor_type.shape.dim)


@pytest.mark.parametrize("kind", programs.GLUON_KINDS)
@pytest.mark.parametrize("generation", [1, 2])
def test_the_command_converts_mxnets_files(generation, kind, tmp_path, capsys):
    prefix = unpack(generation, tmp_path) / kind
    command = ["export", str(prefix), "--shape", "2,4,3"]
    if (generation, kind) == (2, "gru"):  # Gluon 2.0 wrote the size of the first state into the graph
        assert cli.main(command) == 1 and "pass --fixed" in capsys.readouterr().err
        assert cli.main([*command, "--fixed"]) == 0
    else:
        assert cli.main(command) == 0 and "float32 ('batch', 4, 3)" in capsys.readouterr().out
    assert_close(runner(f"{prefix}.onnx")(programs.draw(2, 4, 3))[0], recorded(generation)[kind], 1e-4)


def test_the_commands_options_and_failures(capsys):
    dense().save("graph.json")
    nd.save("values.safetensors", PARAMS)
    command = ["export", "graph.json", "values.safetensors", "-o", "out.onnx", "--shape"]
    assert cli.main([*command, "(2, 5, 3)", "--batch-axis", "1"]) == 0 and input_shape("out.onnx") == (2, "batch", 3)
    assert cli.main([*command, "2x3:float32", "--fixed"]) == 0 and input_shape("out.onnx") == (2, 3)
    assert cli.main([*command, "2,4"]) == 1 and "weight has shape (100, 3)" in capsys.readouterr().err
    assert cli.main(["export", "absent", "--shape", "1"]) == 1 and "absent-symbol.json" in capsys.readouterr().err


@pytest.mark.parametrize(
    "options, shape",
    [
        ({"in_shapes": [(4, 5, 3)], "run_shape_inference": True}, ("batch", 5, 3)),
        ({"input_shape": [(2, 5, 3)], "input_type": np.float32, "dynamic": False}, (2, 5, 3)),
        ({"in_shapes": [(1, 1, 3)], "dynamic": True, "dynamic_input_shapes": [(None, None, 3)]}, ("batch", "size1", 3)),
        ({"in_shapes": [(2, 9, 3)], "dynamic_input_shapes": [(2, "n", 3)], "large_model": True}, (2, "n", 3)),
    ],
)
def test_mxnets_arguments(options, shape, tmp_path):
    assert importlib.import_module("autodiff.contrib.onnx").export_model is mx.onnx.export_model
    assert mx.contrib.onnx.export_model(dense(), PARAMS, **options) == "model.onnx"
    assert input_shape("model.onnx") == shape
    assert (tmp_path / "model.onnx.data").exists() == ("large_model" in options)
    assert bool(onnx.load("model.onnx").graph.value_info) == ("run_shape_inference" in options)
    assert_close(runner("model.onnx")(values(2, 5, 3))[0], values(2, 5, 3) @ WEIGHT.T + BIAS)


def test_a_label_is_no_input_and_outputs_keep_their_names(capsys):
    graph = sym.Group([sym.SoftmaxOutput(scores := dense(), name="softmax"), scores])
    mx.onnx.export_model(graph, [PARAMS, {}], [(1, 3)], [np.float32], "m.onnx", True)
    assert "Gemm(x, fc_weight, fc_bias)" in capsys.readouterr().out
    assert [x.name for x in onnx.load("m.onnx").graph.output] == ["softmax", "fc"]
    powers = np.exp(values(5, 3) @ WEIGHT.T + BIAS)
    assert_close(runner("m.onnx")(values(5, 3))[0], powers / powers.sum(1, keepdims=True))


def test_a_graph_for_one_batch_size_is_refused_only_if_a_free_one_was_asked_for():
    graph = dense(sym.reshape(sym.var("x"), shape=(4, 3)))
    with refuses(NotImplementedError, r"free batch axis.*dynamic=False"):
        mx.onnx.export_model(graph, PARAMS, [(4, 3)], dynamic=True)
    with pytest.warns(UserWarning, match=r"serves only inputs of shapes \[\(4, 3\)\]"):
        assert input_shape(mx.onnx.export_model(graph, PARAMS, [(4, 3)])) == (4, 3)


@pytest.mark.parametrize(
    "params, options, message",
    [
        ({"fc_bias": nd.ones(100)}, {}, r"are \['x', 'fc_weight'\]"),
        (3, {}, "params must be"),
        (PARAMS, {"in_shapes": None}, "0 shape"),
        (PARAMS, {"in_shapes": [(None, 3)]}, "an input's shape"),
        (PARAMS, {"dynamic_input_shapes": [(None, 4)]}, "do not fit"),
        (PARAMS, {"dynamic_input_shapes": [(None, 3)], "dynamic": False}, "Leave one of them out"),
    ],
)
def test_bad_arguments(params, options, message):
    with pytest.raises(mx.MXNetError, match=message):
        mx.onnx.export_model(dense(), params, **{"in_shapes": [(1, 3)]} | options)
