"""Which results share memory with their inputs, and what writing in place does."""

import copy
import gc
import pickle

import numpy as np
import pytest

import autodiff as mx
from autodiff import nd, npx
from tests.support import refuses

VIEWS = {
    "row": lambda x: x[1],
    "rows": lambda x: x[0:1],
    "element": lambda x: x[1, 0, 2],
    "iteration": lambda x: next(iter(x)),
    "reshape": lambda x: x.reshape(0, -1),
    "flatten": lambda x: x.flatten(inplace=True),
    "expand_dims": lambda x: x.expand_dims(-2, inplace=True),
    "squeeze": lambda x: x.squeeze(1, inplace=True),
    "detach": lambda x: x.detach(),
    "astype": lambda x: x.astype("float32", copy=False),
    "as_np_ndarray": lambda x: x.as_np_ndarray(),
    "as_in_context": lambda x: x.as_in_context(mx.cpu()),
    "capsule": lambda x: nd.from_dlpack(x.to_dlpack_for_write()),
    "dlpack": npx.from_dlpack,
}
COPIES = {
    "column": lambda x: x[:, :, 0:1],
    "strided": lambda x: x[0, 0, ::2],
    "listed": lambda x: x[[0]],
    "T": lambda x: x.T,
    "reshape": lambda x: nd.reshape(x, (-1,)),
    "flatten": lambda x: x.flatten(),
    "expand_dims": lambda x: x.expand_dims(0),
    "squeeze": lambda x: x.squeeze(),
    "slice": lambda x: x.slice(0, 1),
    "slice_axis": lambda x: x.slice_axis(0, 0, None),
    "split": lambda x: x.split(2, axis=0)[0],
    "concat": nd.concat,
    "add_n": nd.add_n,
    "tile": lambda x: x.tile(1),
    "broadcast_to": lambda x: x.broadcast_to((2, 1, 3)),
    "sum": lambda x: x.sum(1),
    "astype": lambda x: x.astype("float32"),
    "tostype": lambda x: x.tostype("default"),
    "array": nd.array,
    "asnumpy": lambda x: x.asnumpy(),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "another device": lambda x: x.as_in_context(mx.cpu(1)),
}


pytestmark = pytest.mark.filterwarnings("ignore:this slice is not contiguous", "ignore:this writes to a copy")


def writes_through(derive):
    x = nd.zeros((2, 1, 3))
    derive(x)[...] = 1
    return x.sum().item() > 0


@pytest.mark.parametrize("name", VIEWS)
def test_views(name):
    assert writes_through(VIEWS[name])


@pytest.mark.parametrize("name", COPIES)
def test_copies(name):
    assert not writes_through(COPIES[name])


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_in_place_operators_keep_the_array_and_reach_its_views(dtype):
    x = original = nd.array([[8, 4], [2, 6]], dtype=dtype)
    row = x[1]
    x += nd.array([2, 4], dtype=dtype)
    x *= 3
    x -= x[0]
    x /= 2
    x %= 4
    assert x is original
    assert (row.tolist(), x.dtype) == ([3, 3], np.dtype(dtype))


def test_an_in_place_result_must_fit():
    x = nd.ones(2, dtype="int32")
    with pytest.raises(mx.MXNetError, match="cannot be written to an array of shape"):
        x += nd.ones((3, 2), dtype="int32")
    with pytest.raises(mx.MXNetError, match="Cast it first"):
        x *= 0.5
    assert x.tolist() == [1, 1]


def test_overlapping_assignment_reads_before_it_writes():
    x = nd.arange(5)
    x[1:] = x[:-1]
    assert x.tolist() == [0, 0, 1, 2, 3]
    assert nd.reverse(x, 0, out=x).tolist() == [3, 2, 1, 0, 0]


def test_slice_assign_and_onehot_encode_write_in_place():
    x = nd.onehot_encode(nd.array([2, 0]), nd.ones((2, 3)))
    assert x.slice_assign(nd.array([[5], [6]]), (None, 1), (None, 2), (None, None)) is x
    x.slice_assign_scalar(7, (1, 2), (2, 3), (1, 1))
    assert x.tolist() == [[0, 5, 1], [1, 6, 7]]


@pytest.mark.parametrize("space", [nd, npx])
def test_from_numpy_shares_only_what_it_may(space):
    source = np.arange(6, dtype="int16").reshape(2, 3)
    shared, copied = space.from_numpy(source), space.from_numpy(source.T, zero_copy=False)
    source[0, 0] = 9
    assert (shared[0, 0].item(), copied[0, 0].item(), shared.dtype) == (9, 0, np.int16)
    source.flags.writeable = False
    space.from_numpy(source)[:] = 0
    assert source[0, 0] == 9
    with refuses(ValueError, "zero_copy=False"):
        space.from_numpy(source.T)
    with refuses(TypeError, "from_numpy: dtype"):
        space.from_numpy(np.zeros(1, "complex64"))


def test_a_gradient_survives_a_write_by_another_library():
    source = np.array([1, 2], "float32")
    x = nd.from_numpy(source)
    x.attach_grad()
    with mx.autograd.record():
        y = x * x
    source[:] = 0
    y.backward()
    assert x.grad.tolist() == [2, 4]


def test_a_capsule_keeps_its_memory_alive_and_serves_once():
    capsule = nd.to_dlpack_for_read(nd.arange(1000))
    x = nd.from_dlpack(capsule)
    with refuses(TypeError, "not used before"):
        nd.from_dlpack(capsule)
    del capsule
    gc.collect()
    assert np.from_dlpack(x).tolist() == list(range(1000))


def test_pickling_keeps_the_class_dtype_and_device():
    x = nd.array([[1, 2]], mx.cpu(1), "uint8")
    restored = pickle.loads(pickle.dumps(x))
    assert (type(restored), restored.dtype, restored.context, restored.tolist()) == (
        nd.NDArray,
        np.uint8,
        mx.cpu(1),
        [[1, 2]],
    )
    assert pickle.loads(pickle.dumps(nd.mp_sgd_update)) is nd.mp_sgd_update
