"""What legacy arrays mean: dtypes, shapes, names, printing and devices."""

import numpy as np
import pytest

import autodiff as mx
from autodiff import nd, npx
from autodiff.operators.index_dtypes import as_indexes
from autodiff.primitives import placeholder
from tests.support import assert_close, values

DTYPES = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_operators_keep_the_dtype(dtype):
    x = nd.array([[3, 1], [2, 7]], dtype=dtype)
    for result, expected in [
        (x + x * 2 - 1, [8, 2, 5, 20]),
        (x * 2 / x % 3, [2, 2, 2, 2]),
        (x**2, [9, 1, 4, 49]),
        (x > 2.5, [1, 0, 0, 1]),
        (nd.logical_xor(x - 1, 1), [0, 1, 0, 0]),
        (x.round().clip(2, 3), [3, 2, 2, 3]),
        (x.sum(0), [5, 8]),
        (x.argmax(1), [0, 1]),
        (nd.cumsum(x), [3, 4, 6, 13]),
        (nd.dot(x, x), [11, 10, 20, 51]),
        (x.sort(is_ascend=False), [3, 1, 7, 2]),
        (x.topk(ret_typ="mask"), [1, 0, 0, 1]),
        (x.take(x[0]), [2, 7, 2, 7]),
    ]:
        assert (result.dtype, result.asnumpy().ravel().tolist()) == (np.dtype(dtype).type, expected)


def test_arrays_are_float32_unless_made_from_ours():
    assert nd.array(np.arange(2)).dtype is nd.array([True]).dtype is np.float32
    assert nd.array(nd.array([1], dtype="int8")).dtype is np.int8


def test_integers_are_never_silently_truncated():
    x = nd.array([1, 4], dtype="int32")
    assert ((x * 0.5).tolist(), x.mean().item(), x.rsqrt().tolist()) == ([0.5, 2], 2.5, [1, 0.5])


def test_integer_division_rounds_towards_zero_and_never_traps():
    x = nd.array([-7, 7], dtype="int32")
    assert ((x / 2).tolist(), (x % 2).tolist(), (x / 0).tolist(), (x % 0).tolist()) == ([-3, 3], [1, 1], [0, 0], [0, 0])
    assert nd.divide(1, 2) == 0.5


def test_bool_arrays_count_and_select():
    mask = nd.array([2, 0, 1]).astype("bool")
    assert (mask.sum().item(), nd.arange(3)[mask].tolist()) == (2, [0, 2])
    assert nd.logical_not(mask).tolist() == [False, True, False]


def test_float16_accumulates_in_a_wider_dtype():
    x = nd.ones(4096, dtype="float16")
    assert (x.sum().item(), nd.cumsum(x)[-1].item(), (x * 256).norm().item()) == (4096, 4096, 16384)


def test_norm_neither_overflows_nor_has_a_nan_gradient():
    assert nd.array([3e30, 4e30]).norm().item() == pytest.approx(5e30)
    x = nd.zeros(2)
    x.attach_grad()
    with mx.autograd.record():
        x.norm().backward()
    assert x.grad.tolist() == [0, 0]
    x.drop_grad()
    assert x.grad is None


def test_nan_reductions_skip_nans_in_values_and_gradients():
    x = nd.array([2, np.nan, 3])
    x.attach_grad()
    with mx.autograd.record():
        total = x.nansum() + x.nanprod()
    total.backward()
    assert (total.item(), x.grad.tolist()) == (11, [4, 0, 3])


def test_indexes_widen_rather_than_round():
    assert nd.arange(300).argsort(dtype="uint8")[-1].item() == 299
    assert nd.arange(2050).topk(dtype="float16").item() == 2049
    indexes = placeholder((1,), np.dtype("int64"))
    assert [as_indexes(indexes, 2**24 + extra).dtype for extra in (1, 2)] == [np.float32, np.float64]


@pytest.mark.parametrize("is_ascend", [False, True])
def test_topk_of_long_lines_breaks_ties_and_ranks_nans_as_a_stable_sort(is_ascend):
    random = np.random.default_rng(0)
    data = random.integers(0, 40, (64, 6)).astype("float32")
    data[random.random(data.shape) < [0, 0, 0.03, 0.5, 0.97, 1]] = np.nan
    keys = np.nan_to_num(data, nan=99) * (1 if is_ascend else -1)
    found = nd.array(data).topk(0, 4, is_ascend=is_ascend)
    assert found.tolist() == keys.argsort(0, kind="stable")[:4].tolist()


def test_third_derivative_of_gammaln():
    x = nd.array([1], dtype="float64")
    x.attach_grad()
    with mx.autograd.record():
        y = nd.gammaln(x)
        for _ in range(3):
            (y,) = mx.autograd.grad(y, [x], create_graph=True)
    assert y.item() == pytest.approx(-2 * 1.2020569031595942)  # -2 zeta(3)


def test_one_number_is_a_vector_but_for_an_element_under_numpy_shapes():
    x = nd.ones(3)
    assert x.sum().shape == x[0].shape == nd.dot(x, x).shape == (1,)
    with npx.np_shape():
        assert (x.sum().shape, x[0].shape) == ((1,), ())


def test_floats_serve_as_indexes():
    x = nd.arange(6).reshape(3, 2)
    x[nd.array([2]), nd.array([0])] = 9
    assert x[x[:, 0].argsort(is_ascend=False)].tolist() == [[9, 5], [2, 3], [0, 1]]


def test_numpy_arrays_of_either_kind_mix_in():
    legacy, modern = nd.ones(2), mx.np.ones(2)
    assert (
        type(legacy + modern)
        is type(modern * legacy)
        is type(npx.relu(legacy))
        is type(nd.relu(modern))
        is mx.np.ndarray
    )
    assert type(legacy + np.ones(2, "float32")) is type(np.float32(2) * legacy) is nd.NDArray
    assert np.asarray(legacy).tolist() == [1, 1]


def test_npx_twins_keep_numpy_shapes():
    x = mx.np.array(values(2, 3))
    assert npx.gather_nd(x, mx.np.array([1, 2])).shape == npx.sigmoid(x[0, 0]).shape == ()
    assert npx.one_hot(indices=x, depth=4).shape == npx.one_hot(data=x, depth=4).shape == (2, 3, 4)


def test_fluent_methods_take_the_keywords_of_their_operators():
    data = values(1, 2, 2, 2)
    x = nd.array(data)
    assert_close(x.swapaxes(dim1=0, dim2=3).flip(axis=1).abs().sqrt(), np.sqrt(abs(data.swapaxes(0, 3)[:, ::-1])))
    assert_close(x.transpose(axes=(3, 2, 1, 0)), data.T)
    assert_close(x.pad(mode="constant", pad_width=(0,) * 7 + (1,))[..., :2], data)
    assert_close(x.broadcast_like(other=nd.ones((3, 2, 2, 2))), data.repeat(3, 0))


def test_old_spellings():
    x = nd.array([1, 2])
    assert nd._internal._Plus(x, x).tolist() == nd.op.ElementWiseSum(x, x).tolist() == [2, 4]
    assert nd._internal._RMinusScalar(x, scalar=5).tolist() == [4, 3]
    assert nd._internal._Greater_Equal(x, x).tolist() == nd._internal._NotEqualScalar(x, scalar=0).tolist() == [1, 1]
    assert nd.power(base=2, exp=x).tolist() == [2, 4]
    assert not hasattr(nd._internal, "_npi_add")


def test_printing():
    assert repr(nd.arange(4).reshape(2, 2)) == "\n[[0. 1.]\n [2. 3.]]\n<NDArray 2x2 @cpu(0)>"
    assert str(nd.ones(1, mx.cpu(1), "int32")) == "\n[1]\n<NDArray 1 @cpu(1)>"
    assert f"{nd.array([0.125]):.2f}" == "0.12"


def test_results_stay_on_their_inputs_device():
    with mx.cpu(1):
        x = nd.arange(2)
    assert x.context == (x + 1).sum().context == x.zeros_like().context == x.shape_array().context == mx.cpu(1)
    assert x.copyto(mx.cpu(0)).context == nd.eye(2).context == mx.cpu(0)
    with pytest.raises(mx.MXNetError, match=r"(?i)gpu"):
        nd.ones(1, mx.gpu(99))


@pytest.mark.parametrize(("narrow", "common"), [(False, np.float32), (True, np.float16)])
def test_multicast_reconciles_half_and_single_precision_only(narrow, common):
    arrays = [nd.ones(1, dtype=dtype) for dtype in ("int32", "float16", "float32")]
    results = nd.amp_multicast(*arrays, num_outputs=3, cast_narrow=narrow)
    assert [x.dtype for x in results] == [np.int32, common, common]
