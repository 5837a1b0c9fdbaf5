"""Arrays with a size of 0, and the legacy reshape, to which 0 is a code."""

import numpy as np
import pytest

import autodiff as mx
from tests.support import Apply, assert_close, values

eager_and_hybridized = pytest.mark.parametrize("hybridize", [False, True], ids=["eager", "hybridized"])


ZERO_SIZE_VIEWS = {
    "first": lambda x: x[0],
    "last": lambda x: x[-1],
    "two_indices": lambda x: x[1, 1],
    "slice": lambda x: x[1:],
    "inner_slices": lambda x: x[:, 1:3, :, ::2],
    "reshape": lambda x: x.reshape((6, 0, 5)),
    "reshape_moves_the_zero": lambda x: x.reshape((0, 7)),
}


@eager_and_hybridized
@pytest.mark.parametrize("view", list(ZERO_SIZE_VIEWS))
@pytest.mark.parametrize("shape", [(2, 3, 0, 5), (2, 2, 4, 0, 128)])
def test_view_of_zero_size_input(numpy_mode, shape, view, hybridize):
    """In NumPy mode 0 is a real size: indexing and reshape give NumPy's shape, and backward runs."""
    data = np.zeros(shape, dtype="float32")
    expected = ZERO_SIZE_VIEWS[view](data)
    block = Apply(ZERO_SIZE_VIEWS[view])
    block.hybridize(hybridize, strict=True)
    x = mx.np.zeros(data.shape)
    assert_close(block(x), expected)
    x.attach_grad()
    with mx.autograd.record():
        out = block(x)
    out.backward()
    assert_close(out, expected)
    assert_close(x.grad, data)


@eager_and_hybridized
@pytest.mark.parametrize(
    "space, dialect, names",
    [(mx.np, "numpy", ["_npi_getitem", "_np_reshape"]), (mx.nd, "legacy", ["_getitem", "_reshape_view"])],
)
def test_views_record_operators_of_their_own_dialect(numpy_mode, space, dialect, names, hybridize):
    """The tape, the traced graph and get_symbol agree; to a legacy reshape, 0 is still a code."""
    block = Apply(lambda x: x[0].reshape((0, -1) if dialect == "legacy" else (0, 7)))
    block.hybridize(hybridize, strict=True)
    x = space.zeros((2, 2, 4, 0, 128))
    x.attach_grad()
    with mx.autograd.record():
        out = block(x)
    entry = out._link[0]
    calls = entry.attrs["graph"]().nodes if hybridize else [entry.sources[0][0], entry]
    assert [(call.operator.name, call.operator.dialect.name) for call in calls] == [(name, dialect) for name in names]
    assert out.shape == ((2, 0) if dialect == "legacy" else (0, 7))
    shown = mx.autograd.get_symbol(out).debug_str()
    assert all(name in shown for name in names) and shown.count(f"# {dialect}") == 2


def test_hybridized_block_takes_empty_and_filled_input_in_turn(numpy_mode):
    """An empty call leaves nothing behind that spoils a filled one, nor the other way round."""
    block = Apply(lambda x: x[0] * 3)
    block.hybridize(strict=True)
    for steps in (0, 4, 0, 1):
        data = values(2, steps, 3, seed=steps)
        x = mx.np.array(data)
        x.attach_grad()
        with mx.autograd.record():
            out = block(x)
        out.backward()
        assert_close(out, data[0] * 3)
        assert_close(x.grad, np.stack([np.full((steps, 3), 3.0), np.zeros((steps, 3))]))


@pytest.mark.parametrize("numpy_semantics", [False, True])
@pytest.mark.parametrize("spec, shape", [((0, -1), (2, 12)), ((-1, 0, 2), (4, 3, 2))], ids=["first", "middle"])
def test_legacy_reshape_zero_copies_the_dimension(numpy_semantics, spec, shape):
    """For mx.nd and mx.sym, 0 in a reshape still means "keep this dimension", in either mode."""
    mx.npx.set_np(numpy_semantics, numpy_semantics)
    data, head = values(2, 3, 4), values(*shape, seed=1)
    x = mx.nd.array(data)
    assert_close(x.reshape(spec), data.reshape(shape))
    x.attach_grad()
    with mx.autograd.record():
        out = mx.nd.reshape(x, shape=spec)
    out.backward(mx.nd.array(head))
    assert_close(out, data.reshape(shape))
    assert_close(x.grad, head.reshape(data.shape))
    graph = mx.sym.reshape(mx.sym.Variable("x"), shape=spec)
    assert graph.infer_shape(x=data.shape)[1] == [shape]


def test_empty_slices_can_be_reduced_and_updated(numpy_mode):
    """A sum over an empty slice has NumPy's shape, and adding into an empty slice does nothing."""
    target, source = values(2, 5), values(2, 4, 3, seed=1)
    x, y = mx.np.array(target), mx.np.array(source)
    assert_close(y[:, :0].sum(axis=1), np.zeros((2, 3)))
    assert_close(y[:, :0].sum(axis=-1), np.zeros((2, 0)))
    for width in range(3):
        x[:, :width] += y[:, :width].sum(axis=-1)
        target[:, :width] += source[:, :width].sum(axis=-1)
        assert_close(x, target)
