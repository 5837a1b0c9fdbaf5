"""Deferred compute as an API."""

import gc
import weakref

import numpy as onp
import pytest

import autodiff as mx
from autodiff import autograd, gluon, nd, np, sym
from autodiff import deferred_compute as dc
from tests.support import assert_close, both_dialects, compiled, refuses, values

X, OTHER = values(2, 3), values(2, 3) ** 2


def named(array, name="x"):
    dc.set_variable(array, sym.var(name))
    return array


def is_computed(array):
    return isinstance(array._data, onp.ndarray)


def in_place(F, x):
    y = x * 2
    y += 1
    y[0] = 5
    return y


PROGRAMS = {
    "arithmetic": (lambda F, x: F.exp(x) * x + 1, lambda x: onp.exp(x) * x + 1),
    "no_input": (lambda F, x: F.arange(3) + x, lambda x: onp.arange(3) + x),
    "views": (lambda F, x: (x + 1).reshape(3, 2)[1] * x[0, :2], lambda x: (x + 1).reshape(3, 2)[1] * x[0, :2]),
    "strided": (lambda F, x: x.T[::2].sum(axis=1), lambda x: x.T[::2].sum(axis=1)),
    "several_results": (lambda F, x: F.split(x, 3, axis=1)[2], lambda x: x[:, 2:]),
    "other_dialect": (lambda F, x: (x * 2).as_np_ndarray().as_nd_ndarray() + 1, lambda x: x * 2 + 1),
    "mask": (lambda F, x: (x + 1).as_np_ndarray()[x.as_np_ndarray() > 0.1] * 2, lambda x: (x + 1)[x > 0.1] * 2),
    "in_place": (in_place, lambda x: onp.stack([onp.full(3, 5), x[1] * 2 + 1])),
}


@both_dialects
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_result_has_its_values_and_a_graph_that_binds(F, name):
    program, reference = PROGRAMS[name]
    x = named(F.array(X))
    with dc.context():
        y = program(F, x)
    assert (y.shape, is_computed(y)) == (reference(X).shape, False)
    assert_close(y, reference(X))
    assert_close(dc.get_symbol(y).eval(x=F.array(OTHER))[0], reference(OTHER))


def test_the_symbol_has_mxnets_names_and_gradients():
    x = named(np.array(X))
    with mx.name.NameManager(), dc.context():
        square = x * x
        outputs = [square, square * x.detach()]
    graph = dc.get_symbol(outputs, sym_cls=sym.np._Symbol)
    assert (type(graph), graph.list_inputs()) == (sym.np._Symbol, ["x"])
    assert graph.list_outputs() == ["node_0_output", "node_2_output"]
    executor = sym.load_json(graph.tojson())._bind(mx.cpu(), {"x": x}, {"x": np.zeros_like(x)})
    executor.forward(is_train=True)
    executor.backward()
    assert_close(executor.grad_dict["x"], 2 * X + 2 * X * X)


def test_only_what_is_read_is_computed():
    with dc.context():
        huge, first = np.ones((2**25, 2**25)) + 1, np.ones(2) + 1
        second, unread = first * 2, first * 3
        assert second.tolist() == [4, 4]
        later = second + 1
    assert [is_computed(x) for x in (huge, first, unread, later)] == [False, True, False, False]
    assert huge.shape == (2**25, 2**25)
    assert dc.get_symbol(later).eval()[0].tolist() == [5, 5]


def test_a_later_write_changes_views_but_no_result():
    x = nd.ones(2)
    with dc.context():
        first = x + 1
        second, views = first * 2, [x.reshape(1, 2), first.reshape(1, 2)]
    x[:] = 7
    first += 10
    assert [y.tolist() for y in (first, second, *views)] == [[12, 12], [4, 4], [[7, 7]], [[12, 12]]]


def test_random_draws_follow_the_calls_and_not_the_reads():
    expected = [np.random.uniform(size=2).tolist() for _ in range(2)]
    mx.random.seed(0)
    with dc.context():
        first, second = (np.random.uniform(size=2) for _ in range(2))
    assert [second.tolist(), first.tolist()] == expected[::-1]


def test_a_long_chain_is_computed_and_lets_go_of_its_inputs():
    x = np.zeros(1)
    memory = weakref.ref(x._data)
    with dc.context():
        for _ in range(2000):
            x = x + 1
    assert x.item() == 2000
    gc.collect(0)
    assert memory() is None


def test_a_block_becomes_a_symbol_block():
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Dense(2, in_units=3), gluon.nn.BatchNorm(in_channels=2))
    net.initialize()
    net.hybridize()
    x, parameters = named(nd.array(X)), list(net.collect_params().values())
    dc.set_variable([p.data() for p in parameters], [p.var() for p in parameters])
    with dc.context(), autograd.train_mode():
        y = net(x)
    assert_close(net[1].running_mean.data(), 0.1 * (X @ net[0].weight.data().asnumpy().T).mean(axis=0))
    twin = gluon.SymbolBlock(dc.get_symbol(y), sym.var("x"), net.collect_params())
    assert_close(twin(nd.array(OTHER)), net(nd.array(OTHER)))


def test_deferred_arrays_serve_compiled_and_recorded_code():
    with dc.context():
        argument, captured, variable = (np.ones(2) * factor for factor in (2, 3, 4))
    variable.attach_grad()
    with autograd.record():
        y = compiled(lambda x, z: x * z * captured)(argument, variable)
    y.backward()
    assert (y.tolist(), variable.grad.tolist()) == ([24, 24], [6, 6])


def test_the_mode_nests_and_has_mxnets_other_name():
    assert mx._deferred_compute is dc
    with dc.context():
        with dc.context(False):
            assert not dc.is_deferred_compute()
            assert is_computed(np.ones(1))
        assert (dc.set_deferred_compute(False), dc.set_deferred_compute(True)) == (True, False)
    assert not dc.is_deferred_compute()


def test_a_bad_shape_is_refused_at_the_call_and_a_bad_index_at_each_read():
    with dc.context():
        with refuses(ValueError, "inner sizes differ"):
            np.ones((2, 3)) @ np.ones((2, 3))
        taken = np.take(np.ones(2), np.full(1, 5), mode="raise")
    for _ in range(2):
        with refuses(IndexError, "5"):
            taken.asnumpy()


def test_misuse_is_refused():
    x, unnamed = named(np.ones(2)), np.ones(2)
    x.attach_grad()
    sparse = nd.ones((1, 1)).tostype("csr")
    with dc.context():
        y = x + unnamed
        with refuses(NotImplementedError, "takes dense arrays"):
            nd.dot(sparse, nd.ones((1, 1)))
        with refuses(NotImplementedError, "is an input or shares its memory"):
            x += 1
        with autograd.record(), refuses(RuntimeError, "cannot be recorded"):
            x * 2
    with refuses(ValueError, r"np.add reads an array of shape \(2,\) that stands for no variable"):
        dc.get_symbol(y)
    with refuses(ValueError, "stands for x already"):
        named(x, "z")
    with refuses(ValueError, "is a result, not a variable"):
        dc.set_variable(unnamed, sym.var("a") + 1)
    dc.clear([x, y])
    with refuses(ValueError, "array 0 has no history"):
        dc.get_symbol(y)
    assert (y.tolist(), dc.get_symbol(named(x, "z")).name) == ([2, 2], "z")


@pytest.mark.parametrize("part", [lambda y: y, lambda y: y[:1]])
def test_a_result_that_is_written_to_outside_loses_its_history(part):
    x = named(np.ones(2))
    with dc.context():
        y = x * 2
    part(y)[...] = 3
    with dc.context():
        z = y * 3
    assert z[0].item() == 9
    with refuses(ValueError, "write to results only while deferring"):
        dc.get_symbol(z)
