import collections
import gc
import threading
import weakref

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, nd, np
from tests.support import SumAndProduct, assert_close, both_dialects, compiled, refuses, values, variable


@both_dialects
@pytest.mark.parametrize(("grad_req", "factor"), [("write", 1), ("add", 2), ("null", 0)])
def test_grad_req(F, grad_req, factor):
    data = values(2, 3)
    x = variable(data, grad_req, F)
    for _ in range(2):
        with autograd.record():
            y = x * x + x
        y.backward()
    if F is np and grad_req == "null":
        assert x.grad is None
    else:
        assert_close(x.grad, factor * (2 * data + 1))


@both_dialects
def test_derivatives_of_any_order(F):
    data = values(4, dtype="float64")
    x = variable(data, F=F)
    with autograd.record():
        y = F.exp(2 * x)
        for order in range(1, 6):
            y = autograd.grad(y, x, create_graph=True)[0]
            assert_close(y, 2**order * onp.exp(2 * data))
    assert not x.grad.asnumpy().any()


def test_the_derivative_of_a_constant_gradient_is_zero():
    x = variable(values(3))
    with autograd.record():
        slope = autograd.grad(3 * x, x, create_graph=True)[0]
    assert_close(autograd.grad(slope, x)[0], onp.zeros(3))


def test_grad_of_an_intermediate_and_of_an_unused_variable():
    data = values(3)
    x, unused = variable(data), variable(data)
    with autograd.record():
        h = x * 2
        y = h * h
    assert_close(autograd.grad(y, [h, x], retain_graph=True), [4 * data, 8 * data])
    with pytest.raises(mx.MXNetError, match="variable 1"):
        autograd.grad(y, [x, unused])


def test_several_heads_with_their_gradients_and_marked_buffers():
    data, head = values(3), values(3, seed=1)
    x, buffer = np.array(data), np.zeros(3)
    autograd.mark_variables([x], [buffer])
    with autograd.record():
        heads = [x * 2, x * x, x]
    autograd.backward(heads, [np.array(head), None, None])
    assert_close(buffer, 2 * head + 2 * data + 1)


def test_a_second_backward_needs_retain_graph():
    x = variable(values(3))
    with autograd.record():
        y = np.tanh(x)
        first, second = y * 2, y * 3
    first.backward(retain_graph=True)
    first.backward()
    for head in (first, second):
        with pytest.raises(mx.MXNetError, match="retain_graph=True"):
            head.backward()


def test_a_state_from_a_finished_pass_is_a_constant():
    data = values(3)
    w, state = variable(data), np.ones(3)
    for power in range(3):
        with autograd.record():
            state = state * w
        state.backward()
        assert_close(w.grad, data**power)


def test_detach_and_pause_stop_gradients():
    data = values(3)
    x = variable(data)
    with autograd.record():
        with autograd.pause():
            paused = x * x
        y = x * x.detach() + x * paused
    y.backward()
    assert_close(x.grad, data + data**2)


def test_no_gradient_is_computed_through_a_zero():
    x = variable(onp.zeros(2, "float32"))
    x.grad[:] = 5
    with autograd.record():
        y = (np.sqrt(x) > 1).astype("float32")
    y.backward()
    assert_close(x.grad, onp.zeros(2))


def test_tape_entries_keep_their_operator_and_dialect():
    for F, names in ((np, ["_np_reshape", "_npi_getitem", "_npi_add"]), (nd, ["Reshape", "_getitem", "broadcast_add"])):
        x = variable(values(2, 3), F=F)
        with autograd.record():
            entry = F.reshape((x + x)[0], (3, 1))._link[0]
        for name in names:
            assert (entry.operator.name, entry.operator.dialect) == (name, x.dialect)
            entry = entry.sources[0][0]


def test_a_long_chain_needs_no_recursion():
    x = variable(onp.ones(1))
    with autograd.record():
        y = dropped = x
        for _ in range(100_000):
            y, dropped = y * 1.00001, -dropped
    del dropped  # nor does freeing one
    y.backward()
    assert x.grad.item() == pytest.approx(1.00001**100_000)


def test_modes_nest_and_belong_to_their_thread():
    seen = []

    def look():
        seen.append((autograd.is_recording(), autograd.is_training()))

    with autograd.record():
        look()
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        with autograd.predict_mode():
            look()
        with autograd.pause(), autograd.train_mode():
            look()
    look()
    assert seen == [(True, True), (False, False), (True, False), (False, True), (False, False)]


def test_numpy_semantics_switch():
    @mx.use_np
    def inside():
        return mx.is_np_array(), nd.ones(3).sum().shape

    thread = threading.Thread(target=mx.npx.set_np)
    thread.start()
    thread.join()
    assert (mx.is_np_array(), nd.ones(3).sum().shape) == (False, (1,))
    assert inside() == (True, (1,))
    assert not mx.is_np_shape()


def test_memory_shared_with_another_library_is_copied_when_saved():
    x, other = variable(values(3)), np.ones(3)
    shared = onp.asarray(other, copy=False)
    with autograd.record():
        y = x * other
    shared[:] = 7
    y.backward()
    assert_close(x.grad, onp.ones(3))


def test_the_tape_has_no_cycles():
    x = variable(values(3))
    gc.disable()
    try:
        with autograd.record():
            y = np.exp(np.tanh(x))
        memory = weakref.ref(y._data)
        del y
        assert memory() is None
    finally:
        gc.enable()


@both_dialects
def test_function(F):
    x, y, function = variable(values(3), F=F), variable(values(3, seed=1), F=F), SumAndProduct()
    with autograd.record():
        _, product = function(x, y)
    product.backward()
    assert_close(x.grad, y)
    assert_close(y.grad, x)
    with pytest.raises(mx.MXNetError, match="new instance"):
        function(x, y)


def test_a_function_that_fails_leaves_the_modes_alone():
    class Wrong(SumAndProduct):
        def backward(self, *grads):
            return np.ones(7), None

    with autograd.record(train_mode=False):
        y, _ = Wrong()(variable(values(3)), np.ones(3))
        with refuses(ValueError, r"Wrong.backward gave \(7,\) for input 0"):
            y.backward()
        assert (autograd.is_recording(), autograd.is_training()) == (True, False)


@pytest.mark.parametrize(
    ("call", "kind", "pattern"),
    [
        (lambda: np.ones(2).backward(), RuntimeError, "attach_grad"),
        (lambda: variable(values(2)).backward(np.ones(3)), ValueError, r"\(3,\).*\(2,\)"),
        (lambda: np.ones(2).attach_grad("sometimes"), ValueError, "sometimes"),
        (lambda: np.ones(2, "int32").attach_grad(), TypeError, "astype"),
        (lambda: np.ones((2, 3)) @ np.ones((4, 5)), ValueError, r"np.matmul: .*\(2, 3\) @ \(4, 5\)"),
        (lambda: 10**400 + np.ones(2), ValueError, "np.add: 10+ does not fit"),
        (lambda: mx.gluon.Parameter("w", shape=(None, 2)), TypeError, "'w'.*None, 2.*Use -1"),
        (lambda: mx.gluon.nn.Dense(2).collect_params("("), ValueError, "regular expression"),
        (lambda: mx.optimizer.SGD().set_learning_rate("a"), TypeError, "must be a number, got 'a'"),
        (lambda: mx.optimizer.Adam(learning_rate="0.1"), TypeError, "Adam: the learning rate"),
        (lambda: np.ones(2)[2], IndexError, "index 2"),
        (lambda: np.ones(2).sum(axis=1), IndexError, "axis 1"),
        (lambda: np.ones(2).sum(axes=1), TypeError, "Did you mean axis"),
        (lambda: np.ones(2, ctx=mx.gpu(99)), NotImplementedError, r"gpu\(99\) cannot be used"),
    ],
)
def test_errors_are_ours_and_the_builtin_kind(call, kind, pattern):
    with pytest.raises(kind, match=pattern) as caught:
        call()
    assert isinstance(caught.value, mx.MXNetError)


def test_a_function_may_return_a_named_tuple():
    Pair = collections.namedtuple("Pair", "double triple")

    class Multiples(autograd.Function):
        def forward(self, x):
            return Pair(2 * x, 3 * x)

        def backward(self, double, triple):
            return 2 * double + 3 * triple

    x = variable(values(2))
    with autograd.record():
        y = Multiples()(x).triple
    y.backward()
    assert x.grad.tolist() == [3, 3]


def test_grad_gives_a_list_and_names_a_wrong_variable():
    layer = mx.gluon.nn.Dense(1)
    x = variable(values(2, 3))
    with autograd.record():
        y = x * x
    (slope,) = autograd.grad(y, x, retain_graph=True)
    assert_close(slope, 2 * values(2, 3))
    with pytest.raises(mx.MXNetError, match=r"got a Parameter\. Pass its data"):
        autograd.grad(y, [layer.weight])


@both_dialects
def test_a_gradient_attached_to_an_intermediate(F):
    """As in MXNet: `nd` cuts the tape there, and 2.0's `np` keeps it whole."""
    x = variable(onp.array([1, 2], "float32"), F=F)
    with autograd.record():
        hidden = x * x
        hidden.attach_grad()
        out = hidden * 3
    out.backward()
    assert (hidden.grad.tolist(), x.grad.tolist()) == ([3, 3], [6, 12] if F is np else [0, 0])
    with autograd.record():
        out = hidden * 5
    out.backward()
    assert hidden.grad.tolist() == [5, 5]


@pytest.mark.parametrize("wrap", [lambda f: f, compiled], ids=["eager", "compiled"])
def test_a_gradient_may_be_attached_after_the_uses_of_an_np_array(wrap):
    x = variable(onp.array([1, 2], "float32"))
    with autograd.record():
        hidden, out = wrap(lambda x: (square := x * x, square * x))(x)
    hidden.attach_grad()
    out.backward()
    assert (hidden.grad.tolist(), x.grad.tolist()) == ([1, 2], [3, 12])
