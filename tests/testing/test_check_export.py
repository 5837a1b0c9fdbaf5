"""`check_export` passes faithful files, and finds and locates what an export gets wrong."""

import pytest

import autodiff as mx
from autodiff import nd, np
from autodiff.gluon import SymbolBlock, nn
from autodiff.testing import CheckFailed, check_export
from tests.support import values
from tests.testing.faults import Host, Legacy, batch, line_of


def failure(*args, **options):
    with pytest.raises(CheckFailed) as caught:
        check_export(*args, **options)
    return caught.value.report


def test_a_round_trip_at_another_batch_size(numpy_mode):
    net = nn.HybridSequential()
    net.add(nn.Dense(5), nn.BatchNorm(), nn.Dropout(0.5))
    net.initialize()
    assert [row.case for row in check_export(net, batch()).rows] == ["predict (6x4)", "predict (7x4)"]


def test_hybrid_forward_with_nested_arguments_and_results():
    assert check_export(Legacy(), *Legacy.inputs()).rows[-1][:3] == ("predict (5x2, 5x4, 5x2)", "outputs", 3)


def test_an_imported_model_keeps_its_input_names():
    pixels = mx.sym.var("pixels")
    assert check_export(SymbolBlock(mx.sym.tanh(pixels), pixels), batch(nd))


def test_a_file_for_one_shape_fails_unless_that_is_enough(numpy_mode):
    net = Host(lambda x: x / float(x.shape[0]))
    report = failure(net, batch())
    assert "in predict (7x4), only the imported model raises" in report.problem
    assert "serves only inputs of shape (6, 4)" in report.notes[0]
    assert check_export(net, batch(), shapes=[])


def test_a_block_that_cannot_be_exported_fails_with_the_reason():
    assert "reads an array's value" in failure(lambda x: x * x.sum().item(), batch()).problem


def test_another_computation_on_symbols_is_located():
    class TwoFaced(nn.HybridBlock):
        def hybrid_forward(self, F, x):
            shifted = F.exp(x) - 1
            rectified = F.relu(shifted) if F is nd else F.abs(shifted)  # export's own trial has no negative numbers
            return F.sqrt(rectified + 1)

    net = nn.HybridSequential()
    net.add(TwoFaced())
    culprit = failure(net, batch(nd)).culprit
    assert (culprit.operator, culprit.path) == ("nd.relu", "HybridSequential.0 (TwoFaced)")
    assert line_of(culprit).startswith("rectified =")


def test_a_damaged_parameter_is_located_at_the_layer_that_reads_it(monkeypatch):
    net, imports = Legacy(), SymbolBlock.imports

    def damaging(*args):
        imported = imports(*args)
        imported.collect_params()[net.dense.bias.name].set_data(values(3))
        return imported

    monkeypatch.setattr(SymbolBlock, "imports", damaging)
    culprit = failure(net, *Legacy.inputs()).culprit
    assert (culprit.operator, culprit.path) == ("nd.FullyConnected", "Legacy.dense (Dense)")


def test_bad_calls_are_refused():
    with pytest.raises(mx.MXNetError, match="Make it a HybridBlock"):
        check_export(nn.Sequential(), batch())
    with pytest.raises(mx.MXNetError, match="no batch to enlarge"):
        check_export(np.sin, np.ones(()))
