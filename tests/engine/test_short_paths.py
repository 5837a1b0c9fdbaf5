"""A call that is made again, and its gradient, take short ways to the same results."""

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, nd, np, profiler
from autodiff.engine import backward
from tests.support import both_dialects, values, variable


@both_dialects
@pytest.mark.parametrize("is_profiled", [False, True])
def test_backward_through_slices_in_a_loop_handles_the_whole_array_once(is_profiled, F, monkeypatch):
    data = values(4, 30, 3)
    x, made, zeros = variable(data, F=F), [], onp.zeros
    with profiler.Profile() if is_profiled else autograd.pause(), autograd.record():
        hidden = x * 2
        steps = [hidden[:, t] if t % 2 else nd.slice_axis(hidden.as_nd_ndarray(), 1, t, t + 1) for t in range(30)]
        steps = [step**2 for step in steps]
        monkeypatch.setattr(onp, "zeros", lambda *args: made.append(args) or zeros(*args))
        monkeypatch.setattr(backward, "added", None)
        autograd.backward(steps)
    assert made == [(data.shape, data.dtype)]
    assert (x.grad.asnumpy() == 8 * data).all()


def test_rows_that_repeat_add_up_and_their_index_may_be_overwritten():
    x, index = variable(values(4, 2)), np.array([[1, -3], [3, 1]], dtype="int64")
    with autograd.record():
        lookups = [x[index], x[index[1]], x[index]]
    index[...] = 0
    autograd.backward(lookups)
    assert x.grad[:, 0].tolist() == [0, 7, 0, 3]


def test_a_cotangent_that_two_sources_share_is_not_added_to():
    x, y = variable(values(3, 2)), variable(values(3, 2))
    with autograd.record():
        column = x[:, 0]
        total = x + y
    autograd.backward([total, column])
    assert (x.grad.tolist(), y.grad.tolist()) == ([[2, 1]] * 3, [[1, 1]] * 3)


def test_an_array_that_is_given_twice_by_name_settles_no_order():
    x, y = nd.array([[1, 2], [3, 4]]), nd.array([[0, 1], [0, 0]])
    nd.dot(rhs=x, lhs=x)
    assert nd.dot(rhs=y, lhs=x).tolist() == [[0, 1], [0, 3]]


def test_a_refused_option_names_its_operator_once():
    with pytest.raises(mx.MXNetError, match=r"^np\.reshape: order='F' is not"):
        np.ones(4).reshape(2, 2, order="F")


def test_equal_numbers_of_other_signs_have_their_own_backward_steps():
    x = variable(values(2))
    for number in (0.0, -0.0):
        with autograd.record():
            y = x * number
        y.backward()
        assert onp.signbit(x.grad.asnumpy()).tolist() == [onp.signbit(number)] * 2


def test_arrays_of_no_axes_stay_arrays():
    x = variable(onp.array(2, "float32"))
    with autograd.record():
        y = np.exp(1 - x * x) + 1
    y.backward()
    y += 1
    assert (type(y.asnumpy()), y.shape, y.dtype) == (onp.ndarray, (), "float32")
    assert x.grad.item() == pytest.approx(-4 * onp.exp(-3))
