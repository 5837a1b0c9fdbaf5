"""Row-sparse gradients, and what takes them: optimizers, Parameters, stores and Modules."""

import tracemalloc

import numpy as np
import pytest

import autodiff as mx
from autodiff import autograd, gluon, nd
from autodiff.backends.interpreter import InterpreterBackend
from autodiff.gluon import nn
from tests.sparse import scenarios
from tests.sparse.scenarios import OPTIMIZERS, TABLE
from tests.sparse.support import RECORDED, holey, stored
from tests.support import assert_close, both_dialects, eager_and_compiled, refuses, values


def strictly(block):
    block.hybridize(strict=True)


def table_of(weights=TABLE, **options):
    table = nn.Embedding(*weights.shape, dtype=weights.dtype, sparse_grad=True)
    table.initialize(mx.init.Constant(weights), **options)
    return table


def step(table, trainer, rows):
    with autograd.record():
        loss = table(nd.array(rows, table.weight.list_ctx()[0])) ** 2
    loss.backward()
    trainer.step(1)


@pytest.mark.parametrize("hybridize", [None, strictly])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_table_trains_as_in_mxnet(name, hybridize):
    assert_close(np.float32(scenarios.trained_table(mx, name, hybridize)), RECORDED["tables"][name])


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_row_sparse_weight_is_updated_as_in_mxnet(name):
    assert_close(np.float32(scenarios.updated_row_sparse_weight(mx, name)), RECORDED["weights"][name])


@pytest.mark.parametrize("name", scenarios.UPDATES)
def test_update_operators_give_mxnets_numbers(name):
    assert_close(np.float32(scenarios.update_operator(mx, name)), RECORDED["updates"][name])


@pytest.mark.parametrize("name", ["adam", "eager adam", "lars"])
def test_a_table_trains_on_another_device(name, monkeypatch):
    monkeypatch.setattr(mx.cpu(77), "_backend", InterpreterBackend())
    with mx.cpu(77):
        assert_close(np.float32(scenarios.trained_table(mx, name, strictly)), RECORDED["tables"][name])
        product = nd.dot(stored(holey(4, 6), "csr") * 2, nd.array(TABLE))
    assert product.context == mx.cpu(77)
    assert_close(product, 2 * holey(4, 6) @ TABLE)


@both_dialects
@eager_and_compiled
def test_lookups_of_one_table_add_up(F, form):
    table = table_of()
    net = form(lambda a, b: table(a).sum() + 2 * table(b).sum())
    for a, b in [([1, 3], [[3, 5]]), ([0], [[0]]), ([2, 2, 4], [[4, 1, 1, 1]]), ([5] * 5, [[2, 3, 2]])]:
        with autograd.record():
            loss = net(F.array(a), F.array(b))
        loss.backward()
        counts = np.bincount(a, minlength=6) + 2 * np.bincount(b[0], minlength=6)
        assert table.weight.grad().indices.tolist() == np.flatnonzero(counts).tolist()
        assert table.weight.grad().tolist() == np.outer(counts, [1, 1]).tolist()


@eager_and_compiled
def test_a_table_that_is_used_densely_too(form):
    table = table_of()
    net = form(lambda rows: table(rows).sum() + 3 * table.weight.data()[4].sum())
    with autograd.record():
        loss = net(nd.array([1, 1]))
    loss.backward()
    assert (table.weight.grad().indices.tolist(), table.weight.grad().data.tolist()) == ([1, 4], [[2, 2], [3, 3]])


@eager_and_compiled
@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_the_operator_serves_any_gradient_and_second_derivatives(form, stype):
    table, scale = nd.array(TABLE), nd.ones(1)
    table.attach_grad(stype=stype)
    scale.attach_grad()
    net = form(lambda table, scale: scale * nd.Embedding(nd.array([1, 4, 1]), table, 6, 2, sparse_grad=True) ** 3)
    counts = np.array([0, 2, 0, 0, 1, 0])[:, None]
    with autograd.record():
        cubes = net(table, scale)
    cubes.backward(retain_graph=True)
    assert_close(table.grad, 3 * counts * TABLE**2)
    assert_close(scale.grad, [np.sum(counts * TABLE**3)])
    assert_close(autograd.grad(cubes, [table], retain_graph=True)[0], 3 * counts * TABLE**2)
    autograd.grad(cubes, [table], create_graph=True)[0].backward()
    assert_close(table.grad, 6 * counts * TABLE)


@eager_and_compiled
def test_a_lookup_in_a_loop_keeps_a_row_whose_gradient_is_zero(form):
    table = table_of()
    net = form(lambda *data: nd.contrib.foreach(lambda item, states: (table(item[0]) * item[1], states), data, [])[0])
    with autograd.record():
        masked = net(nd.array([[1], [2]]), nd.array([[1], [0]]))
    masked.backward()
    assert (table.weight.grad().indices.tolist(), table.weight.grad().data.tolist()) == ([1, 2], [[1, 1], [0, 0]])


def test_accumulating_clipping_and_zeroing():
    table = table_of()
    table.weight.grad_req = "add"
    for rows in [1, 3], [3]:
        with autograd.record():
            looked_up = table(nd.array(rows))
        looked_up.backward()
    grad = table.weight.grad()
    assert gluon.utils.clip_global_norm([grad], 1) == pytest.approx(10**0.5)
    assert_close(grad.data, np.array([[1, 1], [2, 2]]) / 10**0.5)
    table.weight.zero_grad()
    assert grad.indices.size == 0


def test_batches_of_any_size_and_a_restart(tmp_path):
    weights = values(300, 2)
    table = table_of(weights)
    trainer = gluon.Trainer(table.collect_params(), "sgd", {"learning_rate": 0.1, "momentum": 0.5})
    velocity = np.zeros_like(weights)
    for count in 3, 200, 0, 40, 17, 1:
        rows = np.random.default_rng(count).permutation(300)[:count]
        step(table, trainer, rows)
        velocity[rows] = 0.5 * velocity[rows] - 0.2 * weights[rows]
        weights[rows] += velocity[rows]
        if count == 40:
            trainer.save_states(tmp_path / "states")
            trainer = gluon.Trainer(table.collect_params(), "sgd")
            trainer.load_states(tmp_path / "states")
    assert_close(table.weight.data(), weights)


def test_a_half_precision_table_keeps_its_small_steps():
    table = table_of(np.ones((3, 1), "float16"))
    trainer = gluon.Trainer(table.collect_params(), "sgd", {"learning_rate": 5e-5, "multi_precision": True})
    for _ in range(10):
        step(table, trainer, [1])
    assert table.weight.data().tolist() == np.float16([[1], [0.999], [1]]).tolist()


@pytest.mark.parametrize("hybridize", [False, True])
def test_a_step_makes_nothing_as_large_as_the_table(hybridize):
    table = nn.Embedding(2**18, 4, sparse_grad=True)
    table.initialize(mx.init.One())
    table.hybridize(hybridize, strict=True)
    trainer = gluon.Trainer(table.collect_params(), "adam")
    step(table, trainer, [1, 2])
    tracemalloc.start()
    step(table, trainer, [3, 4])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**18


def test_copies_on_two_devices_sum_their_rows():
    table = table_of(ctx=[mx.cpu(0), mx.cpu(1)])
    trainer = gluon.Trainer(table.collect_params(), "sgd", {"learning_rate": 1, "wd": 1})
    with autograd.record():
        losses = [table(nd.array(rows, mx.cpu(at))) for at, rows in enumerate([[0, 2], [2]])]
    autograd.backward(losses)
    trainer.step(1)
    for copy in table.weight.list_data():
        assert_close(copy, [[-1, -1], TABLE[1], [-2, -2], *TABLE[3:]])


def test_a_users_optimizer_gets_the_sparse_gradient():
    class Plain(mx.optimizer.Optimizer):
        def update(self, index, weight, grad, state):
            weight[grad.indices] -= grad.data

    table = table_of()
    step(table, gluon.Trainer(table.collect_params(), Plain()), [2])
    assert_close(table.weight.data(), TABLE * np.array([1, 1, -1, 1, 1, 1])[:, None])


def test_a_row_sparse_parameter(tmp_path):
    parameters = gluon.ParameterDict()
    weight = parameters.get("w", shape=(6, 2), stype="row_sparse", grad_stype="row_sparse")
    weight.initialize(mx.init.Constant(TABLE))
    trainer = gluon.Trainer(parameters, "sgd", {"learning_rate": 1, "wd": 1})
    x = nd.sparse.csr_matrix(([2, 3], [4, 1], [0, 2]), (1, 6))
    with autograd.record():
        rows = weight.row_sparse_data(x.indices)
        y = nd.dot(x, rows)
    y.backward()
    trainer.step(1)
    assert (rows.indices.tolist(), rows.data.tolist()) == ([1, 4], TABLE[[1, 4]].tolist())
    parameters.save(tmp_path / "saved")
    weight.set_data(nd.zeros((6, 2), stype="row_sparse"))
    parameters.load(tmp_path / "saved")
    assert_close(weight.list_row_sparse_data(nd.array([4, 0, 1]))[0].data, [TABLE[0], [-3, -3], [-2, -2]])
    assert weight.var().attr("__storage_type__") == "1"
    with refuses(RuntimeError, "row_sparse_data"):
        weight.data()
    with refuses(ValueError, "'w': row_id has 6"):
        weight.row_sparse_data(nd.array([6]))


def test_a_store_of_rows():
    store = mx.kv.create()
    store.init(["a", "b"], [stored(TABLE, "row_sparse"), nd.array(TABLE)])
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1, wd=1))
    grads = [nd.sparse.row_sparse_array((np.ones((2, 2), "float32"), rows), (6, 2)) for rows in ([0, 2], [2, 3])]
    store.push(["a", "b"], [grads, grads])
    expected = np.array([[-1, -1], TABLE[1], [-2, -2], [-1, -1], *TABLE[4:]])
    outs = [nd.zeros((6, 2), stype="row_sparse") for _ in range(3)]
    store.row_sparse_pull(
        ["a", "b"], [outs[:2], outs[2]], row_ids=[[nd.array([2, 1, 2]), nd.array([5])], nd.array([0])]
    )
    for out, rows in zip(outs, [[1, 2], [5], [0]], strict=True):
        assert out.indices.tolist() == rows
        assert_close(out.data, expected[rows])
    with pytest.warns(UserWarning, match="skips the sparse arrays"):
        store.pull("a", outs[0])
    assert outs[0].indices.tolist() == [1, 2]
    store.pull("a", outs[0], ignore_sparse=False)
    assert_close(outs[0], expected)
    with refuses(ValueError, "row_ids has 6"):
        store.row_sparse_pull("a", outs[0], row_ids=nd.array([6]))
    with refuses(ValueError, "Give row_sparse arrays"):
        store.row_sparse_pull("a", nd.zeros((6, 2)), row_ids=nd.array([0]))


def test_a_module_trains_as_in_mxnet():
    found = scenarios.factorization_machine(mx)
    for name, (stype, grad_stype, weights) in RECORDED["module"].items():
        assert found[name][:2] == [stype, grad_stype]
        assert_close(np.float32(found[name][2]), weights)


def test_binding_infers_storage():
    x, w = mx.sym.var("x"), mx.sym.var("w", stype="row_sparse")
    graph = mx.sym.Group([2 * x, mx.sym.sparse.retain(w, mx.sym.var("rows")), x + 1])
    executor = mx.sym.load_json(graph.tojson()).simple_bind(
        mx.cpu(), stype_dict={"x": "csr"}, x=(6, 2), w=(6, 2), rows=(1,)
    )
    outputs = executor.forward(True, x=nd.array(TABLE), w=nd.array(TABLE), rows=nd.array([3]))
    executor.backward()
    assert [y.stype for y in executor.arg_arrays + outputs] == ["csr", "row_sparse", "default"] * 2
    assert_close(outputs[0], 2 * TABLE)
    assert outputs[1].indices.tolist() == executor.grad_dict["w"].indices.tolist() == [3]
    assert_close(executor.grad_dict["x"], np.full((6, 2), 3))


def test_symbols_and_sparse_constants():
    with refuses(NotImplementedError, "a Symbol cannot hold a sparse array"):
        mx.sym.zeros((2, 2), stype="csr")
    x = nd.array(TABLE)
    x.attach_grad()
    with autograd.record():
        y = 2 * x.tostype("csr")
    (doubled,) = autograd.get_symbol(y).eval(var0=x)
    assert (doubled.stype, doubled.tolist()) == ("csr", (2 * TABLE).tolist())


def test_a_bound_embedding_has_a_row_sparse_gradient():
    executor = table_of()(mx.sym.var("data")).simple_bind(mx.cpu(), data=(2,))
    executor.forward(True, data=nd.array([4, 2]))
    executor.backward()
    assert executor.grad_arrays[1].indices.tolist() == [2, 4]
