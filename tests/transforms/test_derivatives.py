"""`grad`, `vjp`, `jvp`, `jacobian` and `hessian`, against derivatives worked out by hand."""

import collections
import dataclasses

import numpy
import pytest

import autodiff as mx
from autodiff import autograd, nd, np
from tests.support import SumAndProduct, assert_close, both_dialects, compiled, dense, refuses, values, variable

X, Y, W = values(3), values(3, seed=1), values(2, 3, seed=2)
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Line:
    slope: object
    offsets: list


def cubes(x):
    return (x**3).sum()


@both_dialects
def test_grad_keeps_the_dialect_and_leaves_its_argument_off_the_tape(F, form):
    x = F.array(X)
    found = form(mx.grad(cubes))(x)
    assert type(found) is type(x)
    assert (x.grad, x._link, found._link) == (None, None, None)
    assert_close(found, 3 * X**2)


def test_argnums_has_aux_and_keywords(form):
    def f(x, y, scale):
        return (x * y * y).sum() * scale, {"sum": x + y}

    def both(x, y):
        return mx.value_and_grad(f, argnums=(1, 0), has_aux=True)(x, y, scale=2)

    (value, aux), (of_y, of_x) = form(both)(np.array(X), np.array(Y))
    for actual, expected in [(value, 2 * X @ Y**2), (aux["sum"], X + Y), (of_y, 4 * X * Y), (of_x, 2 * Y**2)]:
        assert_close(actual, expected)


def test_gradients_have_the_structure_of_their_argument(form):
    def f(tree):
        line = tree["line"]
        return (line.slope * line.offsets[0]).sum() + tree["pair"].left.sum()

    x, y = np.array(X), np.array(Y)
    found = form(mx.grad(f))({"line": Line(x, [y, None]), "pair": Pair(x, y)})
    assert (type(found["line"]), type(found["pair"]), found["line"].offsets[1]) == (Line, Pair, None)
    assert_close(found["line"].slope, Y)
    assert_close(found["line"].offsets[0], X)
    assert_close(found["pair"].left, numpy.ones(3))
    assert_close(found["pair"].right, numpy.zeros(3))


def test_derivatives_of_any_order_of_a_float(form):
    third = mx.grad(mx.grad(mx.grad(np.sin)))
    assert_close(third(0.5), -numpy.cos(0.5))
    assert_close(form(third)(np.array(0.5)), -numpy.cos(0.5))


def test_an_inner_gradient_is_not_confused_with_an_outer_one(form):
    def outer(x):
        return x * mx.grad(lambda y: x + y)(x)

    assert_close(form(mx.grad(outer))(np.array(3.0)), 1)


def test_a_function_may_branch_on_values():
    def f(x):
        while x < 10:
            x = x * x
        return x

    assert_close(mx.grad(f)(2.0), 32)
    assert_close(mx.hessian(f)(2.0), 48)
    assert_close(mx.jvp(f, (2.0,), (0.5,))[1], 16)


def test_vjp_can_be_pulled_twice(form):
    def f(w, x):
        result, pullback = mx.vjp(lambda w, x: np.tanh(w @ x), w, x)
        return result, pullback(np.ones(2)), pullback(np.array([1, 0]))[1]

    result, (of_w, of_x), first_row = form(f)(np.array(W), np.array(X))
    slope = 1 - numpy.tanh(W @ X) ** 2
    assert_close(result, numpy.tanh(W @ X))
    assert_close(of_w, numpy.outer(slope, X))
    assert_close(of_x, slope @ W)
    assert_close(first_row, slope[0] * W[0])


@both_dialects
def test_jvp(F, form):
    def f(x, y):
        return mx.jvp(lambda x: [F.sin(x) * x, F.ones(2)], (x,), (y,))

    (value, _), (slope, flat) = form(f)(F.array(X), F.array(Y))
    assert_close(value, numpy.sin(X) * X)
    assert_close(slope, (numpy.cos(X) * X + numpy.sin(X)) * Y)
    assert_close(flat, numpy.zeros(2))


@both_dialects
def test_jacobian_has_the_result_s_axes_first(F, form):
    of_w, of_x = form(mx.jacobian(lambda w, x: F.dot(w, x * x), argnums=(0, 1)))(F.array(W), F.array(X))
    assert_close(of_w, numpy.einsum("ij,k->ijk", numpy.eye(2), X * X))
    assert_close(of_x, 2 * W * X)


def test_hessian_of_a_dict(form):
    found = form(mx.hessian(lambda p: (p["x"] ** 2 * p["y"]).sum()))({"x": np.array(X), "y": np.array(Y)})
    for row, column, diagonal in [("x", "x", 2 * Y), ("x", "y", 2 * X), ("y", "x", 2 * X), ("y", "y", 0 * X)]:
        assert_close(found[row][column], numpy.diag(diagonal))


def test_hessian_vector_products_by_both_routes(form):
    def f(x, v):
        forward = mx.jvp(mx.grad(cubes), (x,), (v,))[1]
        return forward, mx.grad(lambda x: mx.grad(cubes)(x) @ v)(x)

    for product in form(f)(np.array(X), np.array(Y)):
        assert_close(product, 6 * X * Y)


@pytest.mark.parametrize("inner", [cubes, compiled(cubes), mx.jit(cubes, strict=True)], ids=["eager", "block", "jit"])
def test_a_gradient_is_on_the_tape_while_recording(inner, form):
    x = variable(X)
    with autograd.record():
        total = (form(mx.grad(inner))(x) ** 2).sum()
    total.backward()
    assert_close(x.grad, 36 * X**3)
    assert_close(mx.hessian(inner)(np.array(X)), numpy.diag(6 * X))


def test_a_block_s_own_gradients_stay_as_they_are(form, numpy_mode):
    layer = dense(W)
    assert_close(form(mx.grad(lambda x: layer(x).sum()))(np.array([X])), W.sum(0, keepdims=True))
    assert not layer.weight.grad().any()


def test_a_gradient_for_inputs_trains_the_parameters(form, numpy_mode):
    layer = dense(W)
    with autograd.record():
        loss = (form(mx.grad(lambda x: layer(x).sum()))(np.array([X])) ** 2).sum()
    loss.backward()
    assert_close(layer.weight.grad(), numpy.tile(2 * W.sum(0), (2, 1)))


def test_call_with_learns_through_a_step_of_learning(form, numpy_mode):
    layer = dense(numpy.ones((1, 1), "float32"))

    def loss(values):
        return (layer.call_with(values, np.array([[2.0]])) ** 2).sum()

    def after_a_step(values):
        return loss({"weight": values["weight"] - 0.1 * mx.grad(loss)(values)["weight"]})

    assert_close(form(mx.grad(after_a_step))({"weight": np.array([[3.0]])})["weight"], [[8 * 0.2**2 * 3]], 1e-4)
    assert_close(layer.weight.data(), [[1]])


def test_a_custom_function_has_derivatives_of_every_order(form):
    def f(x):
        return (SumAndProduct()(x, x * x)[1] ** 2).sum()

    assert_close(form(mx.grad(mx.grad(mx.grad(f))))(np.array(1.5)), 120 * 1.5**3)


def test_a_custom_gradient_is_the_one_that_is_differentiated(form):
    class Doubled(autograd.Function):
        def forward(self, x):
            self.save_for_backward(x)
            return x * x

        def backward(self, grad):
            return 4 * self.saved_tensors[0] * grad

    assert_close(form(mx.hessian(lambda x: Doubled()(x).sum()))(np.array(X)), 4 * numpy.eye(3))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: mx.grad(np.sin)(x), TypeError, r"grad: the result has shape \(3,\)"),
        (lambda x: mx.grad(lambda x: [x.sum()])(x), TypeError, "the result is a list"),
        (lambda x: mx.grad(lambda x: x.argmax())(x), TypeError, "the result holds int64"),
        (lambda x: mx.grad(cubes)(3), TypeError, "argument 0 is an integer"),
        (lambda x: mx.grad(cubes)({"n": x.astype("int32")}), TypeError, r"argument 0\['n'\] holds int32"),
        (lambda x: mx.grad(cubes, argnums=1)(x), ValueError, "argnums=1 does not fit"),
        (lambda x: mx.grad(cubes, has_aux=True)(x), TypeError, "must return a pair"),
        (lambda x: mx.grad(lambda x: x.sum().item())(x), TypeError, "the result is a float"),
        (lambda x: mx.jacobian(nd.MakeLoss)(x.as_nd_ndarray()), Exception, "nd.MakeLoss gives its own gradient"),
        (lambda x: mx.grad(3), TypeError, "expected a function"),
        (lambda x: mx.jvp(cubes, x, x), TypeError, "must be tuples"),
        (lambda x: mx.jvp(cubes, (x,), (x[:2],)), ValueError, r"tangent of primals\[0\] has shape \(2,\)"),
        (lambda x: mx.vjp(np.sin, x)[1]([x]), TypeError, "cotangent has a list"),
        (lambda x: dense(W).call_with({"wieght": x}, x), ValueError, "no parameter 'wieght'.*'weight'"),
        (lambda x: dense(W).call_with({"weight": x}, x), ValueError, r"'weight' has shape \(3,\)"),
    ],
)
def test_misuse_names_the_argument(call, kind, message, numpy_mode):
    with refuses(kind, message):
        call(np.array(X))


def test_gradients_inside_forward_compile():
    def forward(x):
        x.attach_grad()
        with autograd.record():
            y = nd.sin(x).sum()
            (first,) = autograd.grad(y, [x], create_graph=True)
        first.backward()
        return first.detach() + x.grad

    block = compiled(forward)
    for data in (X, Y, values(5), values(7)):
        assert_close(block(nd.array(data)), numpy.cos(data) - numpy.sin(data))


def test_higher_derivatives_of_a_hybridized_block_are_plans(monkeypatch):
    block, x = compiled(lambda x: np.tanh(x) * x**3), variable(X)

    def third():
        with autograd.record():
            y = block(x)
            for _ in range(2):
                (y,) = autograd.grad(y, [x], create_graph=True)
        y.backward()

    third()
    monkeypatch.setattr(mx.ir.interpreter.Interpreter, "__call__", None)
    third()
    t, s = numpy.tanh(X), 1 - numpy.tanh(X) ** 2
    assert_close(x.grad, 6 * t + 18 * X * s - 18 * X**2 * t * s + X**3 * s * (6 * t**2 - 2))


def test_a_recorded_gradient_reads_the_activations_of_later_calls_and_reaches_what_eager_code_does(numpy_mode):
    found = []
    for hybridized in (False, True):
        mx.random.seed(0)
        net = mx.gluon.nn.HybridSequential(*[mx.gluon.nn.Dense(4, "tanh") for _ in range(2)], mx.gluon.nn.Dense(1))
        net.initialize(mx.init.Xavier())
        net.hybridize(hybridized, strict=True)
        for seed in range(4):
            x = variable(values(5, 3, seed=seed))
            with autograd.record():
                y = net(x)
                for _ in range(2):
                    (y,) = autograd.grad(y, [x], create_graph=True)
                loss = (y * y).sum()
            for parameter in net.collect_params().values():
                parameter.grad()[...] = 7
            loss.backward()
            found.append([x.grad, *[parameter.grad().copy() for parameter in net.collect_params().values()]])
    assert net._trace_cache.latest.differentiable._exposing
    for eager, replayed in zip(found[:4], found[4:], strict=True):
        for expected, actual in zip(eager, replayed, strict=True):
            assert_close(actual, expected)
