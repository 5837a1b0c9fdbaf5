"""Parameter files and exports, read in NumPy mode."""

import numpy as np

import autodiff as mx
from tests.support import assert_close, dense, values


def test_parameters_saved_in_legacy_mode_load_in_numpy_mode(tmp_path):
    """A file written in legacy mode fills a lazily shaped layer in NumPy mode."""
    weight, bias, data = values(2, 3), values(2, seed=1), values(4, 3, seed=2)
    path = str(tmp_path / "layer.params")
    mx.nd.save(path, {"weight": mx.nd.array(weight), "bias": mx.nd.array(bias)})
    mx.npx.set_np()
    layer = mx.gluon.nn.Dense(2)
    layer.load_parameters(path)
    out = layer(mx.np.array(data))
    assert isinstance(out, mx.np.ndarray)
    assert_close(out, data @ weight.T + bias)


def test_export_and_import_in_numpy_mode(numpy_mode, tmp_path):
    """A network exported in NumPy mode comes back as one that takes and gives mx.np arrays."""
    first, second = values(4, 3), values(2, 4, seed=1)
    net = mx.gluon.nn.HybridSequential()
    net.add(dense(first), mx.gluon.nn.Activation("tanh"), dense(second))
    net.hybridize(strict=True)
    net(mx.np.ones((5, 3)))
    stem = str(tmp_path / "net")
    net.export(stem)
    restored = mx.gluon.SymbolBlock.imports(stem + "-symbol.json", ["data"], stem + "-0000.params")
    for rows in (5, 2):
        data = values(rows, 3, seed=2)
        out = restored(mx.np.array(data))
        assert isinstance(out, mx.np.ndarray)
        assert_close(out, np.tanh(data @ first.T) @ second.T)
