import numpy as np
import pytest

import autodiff as mx
from autodiff import nd, npx, sym
from tests.support import Apply, assert_close, compiled, refuses, values


def results_and_gradients(function, arrays, make=nd.array):
    inputs = [make(array) for array in arrays]
    for x in inputs:
        x.attach_grad()
    mx.random.seed(3)
    with mx.autograd.record():
        results = function(*inputs)
        total = sum((y * y).sum() for y in results)
    total.backward()
    return [*results, *[x.grad for x in inputs]]


def assert_compiles_to(count, function, arrays, make=nd.array):
    """The compiled function equals the eager one, and its graph has `count` control flow nodes."""
    block = compiled(function)
    eager, replayed = (results_and_gradients(form, arrays, make) for form in (function, block))
    for expected, actual in zip(eager, replayed, strict=True):
        assert type(actual) is type(expected)
        assert np.isfinite(expected.asnumpy()).all()
        assert_close(actual, expected)
    assert sum("body" in node.attrs for node in block._trace_cache.latest.graph.nodes) == count


def recurrence(F, x, w, h):
    scaled = w * 0.5
    (outputs,), last = F.contrib.foreach(lambda row, h: ([h + row], F.tanh(F.dot(h, scaled) + row)), x, h)
    return outputs, last


def halving(F, x, w, h):
    outputs, (last,) = F.contrib.while_loop(lambda h: F.sum(h * h) > 1, lambda h: (F.dot(h, w), [h * 0.5]), [h], 4)
    return outputs, last + F.sum(x, axis=0)


def branching(F, x, w, h):
    return F.contrib.cond(F.sum(h * h) > 1, lambda: [F.dot(h, w), h], lambda: [F.sum(x, axis=0), h * 2])


ARRAYS = [values(4, 2, 3), values(3, 3), values(2, 3)]
each_construct = pytest.mark.parametrize("program", [recurrence, halving, branching])


@each_construct
def test_a_construct_is_one_node_with_gradients_for_what_it_captures(program):
    assert_compiles_to(1, lambda *inputs: [y * 1 for y in program(nd, *inputs)], ARRAYS)


@each_construct
def test_a_construct_on_symbols_survives_json(program):
    symbol = sym.load_json(sym.Group(program(sym, *map(sym.var, "xwh"))).tojson())
    arrays = dict(zip("xwh", map(nd.array, ARRAYS), strict=True))
    for actual, expected in zip(symbol.eval(**arrays), program(nd, *arrays.values()), strict=True):
        assert_close(actual, expected)


def test_numpy_mode_nests_and_keeps_scalars(numpy_mode):
    def step(item, total):
        return item, npx.cond(lambda x: x > 0, lambda x: total + mx.np.log(x), lambda x: total * x, item)

    assert_compiles_to(1, lambda x: npx.foreach(step, x, mx.np.ones(())), [values(5)], mx.np.array)


def test_a_state_that_starts_untracked_still_carries_gradients():
    def program(x):
        return nd.contrib.foreach(lambda row, state: (state, state * 2 + row), x, nd.zeros(1))

    assert_compiles_to(1, program, [values(3)])


def test_parameters_of_a_body_are_initialised_and_trained():
    gradients = []
    for wrap in (Apply, compiled):
        mx.random.seed(0)
        layer = mx.gluon.nn.Dense(2)
        layer.initialize()
        block = wrap(lambda x, layer=layer: nd.contrib.foreach(lambda row, _: (layer(row), []), x, [])[0])
        with mx.autograd.record():
            out = block(nd.array(ARRAYS[0]))
        out.backward()
        gradients.append(layer.weight.grad())
    assert_close(gradients[0], np.tile(ARRAYS[0].sum((0, 1)), (2, 1)))
    assert_close(gradients[1], gradients[0])


def test_a_foreach_whose_state_grows_is_unrolled():
    def step(row, state):
        return row, nd.concat(state, row, dim=0)

    assert_compiles_to(0, lambda x: nd.contrib.foreach(step, x, nd.ones(4)), [values(3, 4)])


CONSTRUCTS = {
    "foreach": lambda step, x: nd.contrib.foreach(lambda row, s: ([], step(s) + row), x, x)[1],
    "while_loop": lambda step, x: nd.contrib.while_loop(
        lambda s, n: n + nd.random.uniform() < x[0, 0], lambda s, n: ([], [step(s), n + 1]), [x, nd.zeros(1)], 5
    )[1][0],
    "cond": lambda step, x: nd.contrib.cond(x[0, 0] > 2, lambda: step(step(x)), lambda: x * nd.random.uniform()),
    "cond in foreach": lambda step, x: nd.contrib.foreach(
        lambda row, s: ([], nd.contrib.cond(row[0] > 2, lambda: step(s), lambda: s * 2)), x, x
    )[1],
}


@pytest.mark.parametrize("name", CONSTRUCTS)
def test_bodies_that_draw_and_move_statistics_compile_and_leave_all_as_eager_code_does(name):
    histories = []
    for wrap in (Apply, compiled):
        mx.random.seed(3)
        layers = mx.gluon.nn.HybridSequential()
        layers.add(mx.gluon.nn.BatchNorm(), mx.gluon.nn.Dropout(0.4), mx.gluon.nn.Dense(4))
        layers.initialize()
        head = mx.gluon.nn.Dense(2)  # initialised after the draws
        head.initialize()
        layers(nd.ones((3, 4)))
        block = wrap(lambda x: head(nd.Dropout(CONSTRUCTS[name](layers, nd.Dropout(x, p=0.01)))))  # noqa: B023
        histories.append([])
        for first in (3, 0, 9, 1.5):
            x = nd.array(values(3, 4))
            x[0, 0] = first
            x.attach_grad()
            with mx.autograd.record():
                y = block(x)
            y.backward()
            histories[-1] += [y, x.grad, layers[0].running_mean.data().copy(), nd.random.uniform()]
    assert len(block._trace_cache.latest.graph.nodes) < 12
    for expected, found in zip(*histories, strict=True):
        assert_close(found, expected, 1e-3)


def test_the_way_not_taken_raises_nothing():
    def lookup(table, index):
        return [nd.contrib.cond(index < 3, lambda: nd.Embedding(index, table, 3, 2), lambda: table[:1] * 0)]

    for index in (1, 7):
        assert_compiles_to(1, lookup, [values(3, 2), [index]])
    with refuses(IndexError, "index -2"):
        compiled(lookup)(nd.ones((3, 2)), nd.array([-2]))


def test_steps_past_the_end_of_a_while_loop_raise_nothing():
    def walk(table):
        step = lambda i: (nd.Embedding(i, table, 3, 2), i + 1)  # noqa: E731
        return [nd.contrib.while_loop(lambda i: i < 3, step, nd.zeros(1), 5)[0]]

    assert_compiles_to(1, walk, [values(3, 2)])


def test_branches_of_different_shapes_run_eagerly():
    def program(x):
        return nd.contrib.cond(x.sum() > 0, lambda: x * 2, lambda: x.sum())

    with pytest.raises(mx.MXNetError, match="Keep the shapes"):
        compiled(program)(nd.ones(2))
    block = Apply(program)
    block.hybridize()
    with pytest.warns(mx.HybridizeWarning, match="calls cond"):
        assert [block(nd.ones(2) * sign).tolist() for sign in (1, -1)] == [[2, 2], [-2]]


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda x: nd.contrib.foreach(lambda row, s: (row, s), [x, x[:2]], []), "first axes have one length"),
        (lambda x: nd.contrib.foreach(lambda row, s: row, x, []), "must return a pair"),
        (lambda x: nd.contrib.foreach(lambda row, s: (row, []), x, x), "1 new state"),
        (lambda x: nd.contrib.foreach(lambda row, s: (row, s), [1, 2], []), "got int"),
        (lambda x: nd.contrib.while_loop(lambda y: y.sum(), lambda y: (y, y), x), "max_iterations=None"),
        (lambda x: nd.contrib.cond(x, lambda: x, lambda: x), "one number"),
    ],
)
def test_bad_calls(call, pattern):
    for form in (call, compiled(call)):
        with pytest.raises(mx.MXNetError, match=pattern):
            form(nd.ones(3))


def taken(x, index):
    return nd.take(x, index, mode="raise")


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: nd.contrib.foreach(lambda row, s: ((taken(*row), row[0] * 2)[1], s), [x, i], [])[0],
        lambda x, i: nd.contrib.foreach(lambda row, s: (taken(*row), s + row[0]), [x, i], x[0])[1],
        lambda x, i: (nd.contrib.foreach(lambda row, s: (taken(*row), s), [x, i], []), x * 2)[1],
        lambda x, i: (nd.contrib.cond(x.sum() > 0, lambda: taken(x[0], i), lambda: i * 1), x * 2)[1],
    ],
    ids=["in the body", "emitted", "the loop", "the branch"],
)
def test_an_index_is_checked_even_if_what_it_takes_is_unused(function):
    block, x = compiled(function), nd.ones((3, 4))
    assert_close(block(x, nd.ones((3, 1))), function(x, nd.ones((3, 1))))
    with refuses(IndexError, "9"):
        block(x, nd.array([[0], [9], [1]]))


def test_one_loop_may_be_called_for_different_results():
    data, start = mx.sym.var("data"), mx.sym.var("start")
    results = mx.sym.contrib.foreach(lambda row, state: (row * 2, state + 1), data, start)
    loop = mx.gluon.SymbolBlock(mx.sym.Group(list(results)), [data, start])

    def both(x, state):
        tripled = nd.contrib.foreach(lambda row, state: (row * 3, state), x, state)[0]
        return loop(x, state)[0], loop(tripled, state)[1]

    x, state = values(3, 40, 50), values(4)
    doubled, last = compiled(both)(nd.array(x), nd.array(state))
    assert_close(doubled, x * 2)
    assert_close(last, state + 3)
