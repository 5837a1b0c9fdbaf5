"""NumPy-mode operators as Symbols and in JSON. The names and attributes here are those that MXNet writes."""

import json

import numpy as np
import pytest

import autodiff as mx
from autodiff import symbol
from tests.support import assert_close, refuses, values

X = values(2, 3)
pytestmark = pytest.mark.usefixtures("numpy_mode")


@pytest.mark.parametrize(
    ("call", "name", "attrs"),
    [
        ("var(x, 0, None, None, 1)", "_npi_var", {"axis": "(0,)", "ddof": "1"}),
        ("zeros_like(x)", "_npi_full_like", {"fill_value": "0"}),
        ("swapaxes(x, 1, -2)", "_npi_swapaxes", {"dim1": "1", "dim2": "-2"}),
        ("flip(x)", "_npi_flip", {"axis": "None"}),
        ("where(x > 0, x, 2)", "_npi_where_rscalar", {"scalar": "2"}),
        ("clip(x, 0, None)", "_npi_clip", {"a_min": "0", "a_max": "inf"}),
        ("argsort(x)", "_npi_argsort", {"dtype": "int64"}),
        ("median(x)", "_npi_percentile", {"interpolation": "midpoint", "q_scalar": "50.0"}),
    ],
)
def test_written_as_mxnet_reads_it(call, name, attrs):
    text = eval(f"np.{call}", {"np": symbol.np, "x": symbol.var("x").as_np_ndarray()}).tojson()
    node = json.loads(text)["nodes"][-1]
    assert (node["op"], node["attrs"]) == (name, attrs)
    assert_close(symbol.load_json(text).eval(x=mx.np.array(X))[0], eval(f"np.{call}", {"np": np, "x": X}))


@pytest.mark.parametrize(
    ("name", "attrs", "inputs", "expected"),
    [
        ("_npi_concatenate", {"axis": "None", "num_args": "2"}, 2, np.append(X, X)),
        ("_npi_concatenate", {"axis": "0", "num_args": "2"}, 2, np.vstack([X, X])),
        ("_npi_hsplit", {"axis": "1", "indices": "[]", "sections": "3", "squeeze_axis": "False"}, 1, X[:, :1]),
        ("_npi_pad", {"pad_width": "((1, 0), (0, 0))", "constant_value": "2"}, 1, np.vstack([[2] * 3, X])),
        ("_np_repeat", {"repeats": "2", "axis": "1"}, 1, X.repeat(2, 1)),
        ("_npi_mean", {"axis": "[0]", "dtype": "float32", "initial": "None", "keepdims": "0"}, 1, X.mean(0)),
        ("_npi_full", {"shape": "(2,)", "value": "1.5", "dtype": "float32"}, 0, [1.5, 1.5]),
        ("_npi_linspace", {"start": "0", "stop": "1", "num": "3", "endpoint": "True"}, 0, [0, 0.5, 1]),
        ("_npi_arange", {"start": "0", "stop": "2", "step": "1", "repeat": "1", "infer_range": "0"}, 0, [0, 1]),
    ],
)
def test_reads_what_mxnet_writes(name, attrs, inputs, expected):
    nodes = [{"op": "null", "name": "x", "inputs": []}]
    nodes += [{"op": name, "name": "y", "attrs": attrs, "inputs": [[0, 0, 0]] * inputs}]
    graph = {"nodes": nodes, "arg_nodes": [0], "heads": [[1, 0, 0], [0, 0, 0]], "attrs": {"is_np_shape": ["int", 1]}}
    assert_close(symbol.load_json(json.dumps(graph)).eval(x=mx.np.array(X))[0], expected)


def test_functions_that_need_an_array_refuse_a_symbol():
    for function in (symbol.np.nonzero, symbol.np.cov):
        with refuses(NotImplementedError, "Symbol"):
            function(symbol.var("x").as_np_ndarray())
