"""`vmap`, and what it composes with. `tests/operators` maps every operator."""

import numpy
import pytest

import autodiff as mx
from autodiff import autograd, gluon, nd, np, npx
from tests.support import assert_close, both_dialects, dense, refuses, values, variable

X, W = values(4, 3), values(2, 3, seed=2)


@both_dialects
def test_axes_follow_the_structure_of_arguments_and_results(F, form):
    def f(tree, x):
        return {"product": F.dot(tree["w"], x) * tree["scale"], "shared": tree["w"] * 2}

    mapped = mx.vmap(f, ({"w": None, "scale": 0}, 1), {"product": -1, "shared": None})
    found = form(mapped)({"w": F.array(W), "scale": F.array(X[:, :1])}, F.array(X.T))
    assert type(found["product"]) is type(F.array(W))
    assert_close(found["product"], W @ X.T * X[:, 0])
    assert_close(found["shared"], 2 * W)


def test_maps_nest(form):
    distances = mx.vmap(mx.vmap(lambda a, b: np.abs(a - b).sum(), (None, 0)), (0, None))
    assert_close(form(distances)(np.array(X), np.array(W)), numpy.abs(X[:, None] - W).sum(-1))


def test_the_function_is_called_once():
    calls = []
    assert_close(mx.vmap(lambda x: calls.append(x.shape) or x.sum())(np.array(X)), X.sum(1))
    assert calls == [(3,)]


def test_a_function_that_reads_values_is_called_for_each_example():
    assert_close(mx.vmap(lambda x: x if x[0] > 0 else -x)(np.array(X)), X * numpy.sign(X[:, :1]))


def test_a_trace_that_ends_after_a_map_goes_on_eagerly():
    def f(x):
        y = mx.vmap(lambda row: row * np.random.uniform(size=()))(x)
        return y if y.sum() > -100 else -y

    expected = f(np.array(X))
    mx.random.seed(0)
    with pytest.warns(mx.HybridizeWarning):
        assert_close(mx.jit(f)(np.array(X)), expected)


def test_random_draws_differ_between_examples_and_are_the_same_compiled():
    noisy = mx.vmap(lambda x: x + np.random.normal(size=(3,)))
    eager = noisy(np.zeros((50, 3)))
    mx.random.seed(0)
    assert_close(mx.jit(noisy, strict=True)(np.zeros((50, 3))), eager)
    assert len(numpy.unique(eager)) == 150


def test_no_examples(form):
    assert form(mx.vmap(lambda x: np.outer(x, x)))(np.zeros((0, 3))).shape == (0, 3, 3)


def test_per_example_gradients_and_ensembles(form, numpy_mode):
    layer = dense(W)

    def loss(values, x):
        return (layer.call_with(values, x[None]) ** 2).sum()

    each = form(mx.vmap(mx.grad(loss), (None, 0)))({"weight": np.array(W)}, np.array(X))
    assert_close(each["weight"], 2 * numpy.einsum("bo,bi->boi", X @ W.T, X))
    members = numpy.stack([W, 2 * W, -W])
    votes = form(mx.vmap(layer.call_with, (0, None)))({"weight": np.array(members)}, np.array(X))
    assert_close(votes, X @ members.transpose(0, 2, 1))


def test_gradients_pass_through_a_map(form):
    w, x = variable(W), variable(X)
    with autograd.record():
        total = form(mx.vmap(lambda row: np.exp(w @ row)))(x).sum()
    total.backward()
    assert_close(w.grad, numpy.exp(X @ W.T).T @ X)
    assert_close(x.grad, numpy.exp(X @ W.T) @ W)


def test_loops_and_branches_are_mapped(form):
    def f(row):
        sums, _ = nd.contrib.foreach(lambda x, total: (total + x, total + x), row.reshape(3, 1), nd.zeros(1))
        return nd.contrib.cond(row[0] > 0, lambda: sums, lambda: -sums).reshape(3)

    assert_close(form(mx.vmap(f))(nd.array(X)), X.cumsum(1) * numpy.sign(X[:, :1]))


def test_per_example_gradients_of_convolutions(form, numpy_mode):
    net = gluon.nn.HybridSequential(gluon.nn.Conv2D(2, 3, activation="tanh"), gluon.nn.MaxPool2D(), gluon.nn.Dense(2))
    net.initialize()
    images, labels = np.array(values(3, 1, 2, 6, 6)), np.array([[0], [1], [1]])
    net(images[0])
    start = {name: x.data() for name, x in net.collect_params().items()}

    def loss(values, x, y):
        return -npx.pick(npx.log_softmax(net.call_with(values, x)), y).sum()

    each = form(mx.vmap(mx.grad(loss), (None, 0, 0)))(start, images, labels)
    for at in range(3):
        with autograd.record():
            own = loss({}, images[at], labels[at])
        own.backward()
        for name, parameter in net.collect_params().items():
            assert_close(each[name][at], parameter.grad())


def test_a_bad_index_of_one_example_is_refused(form):
    with refuses(IndexError, "7"):
        form(mx.vmap(lambda row, at: row[at]))(np.array(X), np.array([0, 1, 7, 2], "int64"))


def test_one_trace_serves_every_number_of_examples():
    f = mx.jit(mx.vmap(mx.grad(lambda x: (x**3).sum())), strict=True)
    for size in range(2, 12):
        assert_close(f(np.array(values(size, 3))), 3 * values(size, 3) ** 2)
    assert len(f.explain(np.array(X)).traces.rows) <= 3


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: mx.vmap(np.add)(x, x.T), ValueError, "argument 0 has size 4, and axis 0 of argument 1 has size 3"),
        (lambda x: mx.vmap(np.add, (0,))(x, x), ValueError, r"in_axes=\(0,\) does not fit 2"),
        (lambda x: mx.vmap(np.sin, 2)(x), ValueError, r"in_axes has 2 for argument 0, of shape \(4, 3\)"),
        (lambda x: mx.vmap(np.sin, None)(x), ValueError, "no argument is mapped"),
        (lambda x: mx.vmap(np.add)(x, 1.0), TypeError, "argument 1 is a float"),
        (lambda x: mx.vmap(np.sin, out_axes=None)(x), ValueError, "differs between examples"),
        (lambda x: mx.vmap(np.sin, out_axes=3)(x), ValueError, "out_axes has 3"),
        (lambda x: mx.vmap(np.sin, ({"a": 0},))({"b": x}), ValueError, "same structure"),
    ],
)
def test_misuse_names_the_argument(call, kind, message):
    with refuses(kind, message):
        call(np.array(X))


@pytest.mark.parametrize("updates", [False, True])
def test_an_array_that_the_function_keeps_has_values(form, updates, numpy_mode):
    class Positions(gluon.HybridBlock):
        table = None

        def forward(self, x):
            if self.table is None:
                self.table = np.arange(3)
            if updates:
                total[...] += x
            return x + self.table

    net, total = Positions(), np.zeros(3)
    assert_close(form(mx.vmap(net))(np.array(X)), X + numpy.arange(3))
    assert_close(net(np.array(X[0])), X[0] + numpy.arange(3))


def test_a_loop_calls_once_for_each_example_and_pairs_results_by_key():
    calls = []

    def f(x):
        calls.append(x)
        return {"a": x, "b": 0 * x} if x > 0 else {"b": 0 * x, "a": x}

    assert mx.vmap(f)(np.array([1, -2]))["a"].tolist() == [x.item() for x in calls] == [1, -2]
    with refuses(TypeError, "a later example's result"):
        mx.vmap(lambda x: {bool(x > 0): x})(np.array([1, -2]))
    with refuses(ValueError, r"\(1,\) for one example, and \(2,\)"):
        mx.vmap(lambda x: x[x > 0])(np.array([[1, -2], [3, 4]]))


def test_statistics_move_for_each_example(numpy_mode):
    layer = gluon.nn.BatchNorm(in_channels=3, momentum=0.5)
    layer.initialize()
    data = values(2, 4, 3)
    with autograd.train_mode():
        mx.jit(mx.vmap(layer), strict=True)(np.array(data))
    assert_close(layer.running_mean.data(), data[0].mean(0) / 4 + data[1].mean(0) / 2)
