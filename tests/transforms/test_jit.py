"""`jit` and `checkpoint`."""

import gc
import weakref

import numpy
import pytest

import autodiff as mx
from autodiff import autograd, gluon, np
from tests.support import assert_close, compiled, dense, refuses, values, variable

X, W = values(4, 3), values(2, 3, seed=2)


def test_jit_is_a_decorator_that_keeps_the_name_and_guards_state():
    settings = {"scale": 2}

    @mx.jit(strict=True)
    def scaled(x, *, offset=0):
        """Words."""
        return x * settings["scale"] + offset

    assert (scaled.__name__, scaled.__doc__) == ("scaled", "Words.")
    for scale in (2, 2, 3, 4, 5):
        settings["scale"] = scale
        assert_close(scaled(np.array(X), offset=1), X * scale + 1)


def test_jit_falls_back_and_explains():
    def f(x):
        return x if x.sum() > 0 else -x

    jitted = mx.jit(f)
    with pytest.warns(mx.HybridizeWarning, match="f cannot be compiled"):
        assert_close(jitted(np.array(X)), X * numpy.sign(X.sum()))
    assert "value" in str(jitted.explain(np.array(X)))
    with refuses(Exception, "f cannot be compiled"):
        mx.jit(f, strict=True)(np.array(X))


def test_blocks_and_objects_are_arguments_that_are_not_kept_alive(numpy_mode):
    class Model:
        scale = 1

        @mx.jit(strict=True)
        def run(self, layer, x):
            return layer(x) * self.scale

    model = Model()
    for scale, layer in enumerate([dense(W), dense(W), dense(W)]):
        model.scale = scale
        for _ in range(2):
            assert_close(model.run(layer, np.array(X)), X @ W.T * scale)
    gone = weakref.ref(layer.weight.data())
    del layer
    gc.collect()
    assert gone() is None


def test_checkpoint_keeps_no_activation():
    seen = []

    def f(x):
        inner = np.exp(x)
        seen.append(weakref.ref(inner._data))
        return np.sin(inner) * 2

    x = variable(X)
    with autograd.record():
        y = mx.checkpoint(f)(x)
    assert seen[0]() is None
    y.backward()
    assert_close(x.grad, 2 * numpy.cos(numpy.exp(X)) * numpy.exp(X))


def test_checkpoint_has_higher_derivatives_and_maps(form):
    f = mx.checkpoint(lambda x: (x**4).sum())
    assert_close(form(mx.vmap(mx.hessian(f)))(np.array(X)), 12 * X[:, None] ** 2 * numpy.eye(3))


def layers(wrap, depth=2, width=3):
    mx.random.seed(1)
    nn = gluon.nn
    parts = [[nn.Dense(width, "tanh"), nn.BatchNorm(), nn.Dropout(0.3), nn.Dense(width, "tanh")] for _ in range(depth)]
    net = nn.HybridSequential(*[wrap(nn.HybridSequential(*part)) for part in parts])
    net.initialize(mx.init.Xavier())
    return net


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_checkpointed_block_draws_alike_and_moves_statistics_once(hybridized, numpy_mode):
    found = []
    for net in (layers(lambda block: block), None):
        net = net or layers(mx.checkpoint)
        net.hybridize(hybridized, strict=True)
        for _ in range(2):
            with autograd.record():
                loss = (net(np.array(X)) ** 2).sum()
            loss.backward()
        found.append({name: p.data() if p.grad_req == "null" else p.grad() for name, p in net.collect_params().items()})
    assert found[0].keys() == found[1].keys()
    for name, expected in found[0].items():
        numpy.testing.assert_allclose(found[1][name], expected, 1e-3, 1e-5)


def test_a_hybridized_checkpoint_saves_less(numpy_mode):
    saved = []
    for wrap in (lambda block: block, mx.checkpoint):
        net = layers(wrap, 3, 64)
        net.hybridize(strict=True)
        with autograd.record():
            saved.append(net(np.ones((256, 64)))._link[0].lease.plan.saved_size)
    assert saved[1] < saved[0] / 2


def test_a_checkpoint_that_would_give_another_result_is_refused():
    x, scale = variable(X), [2]
    with autograd.record():
        y = mx.checkpoint(lambda x: np.sin(x * scale[0]))(x)
    scale[0] = 3
    with refuses(Exception, "checkpoint: the function gave another result"):
        y.backward()


def test_a_checkpoint_whose_parameter_was_written_is_refused_though_its_result_is_the_same():
    gate, weight = variable(numpy.zeros(3, "float32")), np.ones(3)
    with autograd.record():
        y = mx.checkpoint(lambda x: x + gate * weight)(np.ones(3))
    weight *= 5
    with refuses(Exception, "was written to before the backward"):
        y.backward()


def test_an_object_that_is_made_for_one_call_lasts_through_it():
    class Settings:
        scale = 2

    scaled = mx.jit(lambda x, settings=None: x if settings is None else x * settings.scale)
    for _ in range(12):
        assert scaled(np.ones(1), Settings()).item() == 2


def test_an_export_holds_a_checkpoint_s_function_and_refuses_a_gradient(tmp_path, numpy_mode):
    blocks = [compiled(lambda x, f=f: f(x) * len(x)) for f in (mx.checkpoint(np.sin), mx.grad(np.sum))]
    for block in blocks:
        block(np.array(X))
    graph, parameters = blocks[0].export(tmp_path / "net")
    assert_close(gluon.SymbolBlock.imports(graph, "data", parameters)(np.array(X)), 4 * numpy.sin(X))
    with refuses(Exception, "cannot hold autograd.grad"):
        blocks[1].export(tmp_path / "net")


@pytest.mark.parametrize("wrap", [lambda f: f, mx.jit(strict=True)], ids=["eager", "jit"])
def test_a_checkpoint_that_writes_to_its_argument_passes_the_write_on(wrap):
    def square_of_double(h):
        h *= 2
        return h * h

    def step(x):
        with autograd.record():
            h = x * 1
            loss = mx.checkpoint(square_of_double)(h).sum() + (10 * h).sum()
        loss.backward()

    x = variable(X)
    wrap(step)(x)
    assert_close(x.grad, 8 * X + 20)


@pytest.mark.parametrize("write", [lambda state: state.__iadd__(1), lambda state: state.__setitem__(0, state[0] + 1)])
def test_a_checkpoint_moves_a_users_own_state_once(write):
    state, x = np.ones(1), variable(X)

    def scaled(h):
        with autograd.pause():
            write(state)
        return h * state

    with autograd.record():
        y = mx.checkpoint(scaled)(x)
    y.backward()
    assert state.item() == 2
    assert_close(x.grad, numpy.full_like(X, 2))


def test_parameters_that_are_reached_through_collect_params_are_guarded():
    net = dense(W)

    @mx.jit(strict=True)
    def penalty():
        trained = [p for p in net.collect_params().values() if p.grad_req != "null"]
        return sum([p.wd_mult * (p.data() ** 2).sum() for p in trained], np.zeros(()))

    assert penalty().item() == pytest.approx((W**2).sum())
    net.weight.wd_mult = 5.0
    assert penalty().item() == pytest.approx(5 * (W**2).sum())
    net.weight.grad_req = "null"
    assert penalty().item() == 0


def test_a_setting_that_it_gives_to_parameters_stays_a_plain_number():
    net = dense(W)
    call = mx.jit(lambda x, rate: (net.setattr("lr_mult", rate), net(x))[1], strict=True)
    for rate in (1.0, 1.0, 0.5, 0.5, 0.25, 1.0):
        call(np.array(X), rate)
        assert (type(net.weight.lr_mult), net.weight.lr_mult) == (float, rate)


def test_freezing_for_a_part_of_each_call_is_an_effect():
    net = dense(W)

    def step(x):
        net.weight.grad_req = "null"
        with autograd.record():
            y = net(x)
        y.backward()
        net.weight.grad_req = "write"

    call, x = mx.jit(step), variable(X)
    with pytest.warns(mx.HybridizeWarning, match="changes the grad_req"):
        for _ in range(3):
            net.weight.grad()[...] = 1
            call(x)
            assert not net.weight.grad().any()
            assert_close(x.grad, numpy.tile(W.sum(0), (4, 1)))


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        (lambda g, length: g * length, numpy.float32([0.6, 0.8]) * 5),
        (lambda g, length: length * g, numpy.float32([0.6, 0.8]) * 5),
        (lambda g, length: np.minimum(g * 8, length), numpy.float32([4.8, 5])),
        (lambda g, length: np.full(1, length), numpy.float32([5])),
        (lambda g, length: length / 2, 2.5),
        (lambda g, length: length > 1, True),
        (lambda g, length: [g.asnumpy(), length][1], 5.0),
    ],
)
def test_the_length_that_clipping_gives_is_a_float(use, expected):
    def clip(x):
        g = x * 1
        return use(g, gluon.utils.clip_global_norm([g], 1.0))

    with pytest.warns(mx.HybridizeWarning, match="reads an array's value"):
        found = mx.jit(clip)(np.array([3.0, 4.0]))
    assert getattr(found, "dtype", type(found)) == getattr(expected, "dtype", type(expected))
    numpy.testing.assert_allclose(found, expected, rtol=1e-6)
