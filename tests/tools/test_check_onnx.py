"""Whole networks agree with ONNX Runtime."""

import pytest

import autodiff as mx
from tools import check_onnx


@pytest.mark.parametrize("names", [("race", "mlp-infer", "narrow-lstm", "odd-transformer"), ("zoo", "mobilenet0.25")])
def test_a_sample_of_whole_networks(names, capsys):
    with mx.np_shape(False), mx.np_array(False):
        assert check_onnx.main(*names) == 0
    assert capsys.readouterr().out.count("ok") == len(names) - 1
