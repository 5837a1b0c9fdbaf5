"""The optimizer update operators, against what MXNet gave."""

import numpy as np
import pytest

import autodiff as mx
from autodiff import nd
from autodiff.ir.program import Program
from tests.ndarray.update_cases import GROUPED, SINGLE, run
from tests.ndarray.update_results import FIXTURE
from tests.support import assert_close, values


@pytest.mark.parametrize("name", SINGLE | GROUPED)
def test_results_and_states_are_mxnets(name):
    arrays = run(nd, name)
    expected = np.split(FIXTURE[name], np.cumsum([array.size for array in arrays[:-1]]))
    if name in ("contrib.adamw_update", "contrib.adabelief_update"):  # MXNet leaves its working in `grad`
        expected[2] = SINGLE[name][0][1].ravel()
    if name == "mp_lamb_update_phase2":  # MXNet forgets to step `weight32`
        assert_close(arrays[0].ravel(), arrays.pop().ravel())
        arrays.append(expected[-1])
    assert "".join(array.dtype.char for array in arrays) == FIXTURE[f"{name}/dtypes"]
    for array, reference in zip(arrays, expected, strict=True):
        assert_close(array.ravel(), reference)


def test_out_steps_the_weight_in_place():
    weight, mom = nd.ones(3), nd.zeros(3)
    view = weight[1:]
    for _ in range(2):
        assert nd.sgd_mom_update(weight, nd.ones(3), mom, lr=0.25, momentum=0.5, out=weight) is weight
    assert (view.tolist(), mom.tolist()) == ([0.375] * 2, [-0.375] * 3)


OPTIMIZERS = {
    "sgd_mom_update": ("sgd", {"momentum": 0.9}, 1),
    "nag_mom_update": ("nag", {"momentum": 0.9}, 1),
    "signum_update": ("signum", {"momentum": 0.9, "wd_lh": 0.1}, 1),
    "rmsprop_update": ("rmsprop", {"gamma1": 0.8}, 1),
    "ftrl_update": ("ftrl", {"lamda1": 0.01}, 2),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_operator_steps_as_its_optimizer_does(name):
    kind, own, state_count = OPTIMIZERS[name]
    settings = {"wd": 0.3, "rescale_grad": 0.5, "clip_gradient": 0.4, **own}
    updater = mx.optimizer.Updater(mx.optimizer.create(kind, learning_rate=0.1, **settings))
    expected, weight, states = nd.array(values(5)), nd.array(values(5)), [nd.zeros(5) for _ in range(state_count)]
    for seed in (1, 2, 3):
        grad = nd.array(values(5, seed=seed))
        updater(0, grad, expected)
        getattr(nd, name)(weight, grad, *states, lr=0.1, out=weight, **settings)
    assert_close(weight, expected)


@pytest.mark.parametrize("in_place", [False, True])
def test_a_changing_rate_or_step_count_builds_nothing(in_place, monkeypatch):
    weight, grad, states = nd.ones(2), nd.ones(2), [nd.zeros(2) for _ in range(3)]

    def step(t):
        nd.ftml_update(weight, grad, *states, lr=0.5 / t, wd=0.1 / t, t=t, out=weight if in_place else None)
        return nd.sgd_update(grad, grad, lr=0.5 / t, rescale_grad=1 / t)

    step(1)
    monkeypatch.setattr(Program, "__init__", lambda *_: pytest.fail("a Program was built"))
    assert step(2).tolist() == [0.875] * 2


def test_a_step_count_of_zero_and_a_weight_of_integers_are_refused():
    with pytest.raises(mx.MXNetError, match=r"nd.ftml_update: the step count is 0"):
        nd.ftml_update(*[nd.ones(2) for _ in range(5)], lr=0.1, t=0)
    with pytest.raises(mx.MXNetError, match=r"nd.sgd_update: the weight holds int32"):
        nd.sgd_update(nd.ones(2, dtype="int32"), nd.ones(2), lr=0.1)


def test_lamb_for_several_weights_can_be_hybridized():
    def step(F, weight, grad, mean, var):
        return nd.contrib.multi_lamb_update([weight], [grad], [mean], [var], [1], [0.5], [0])

    block = mx.gluon.nn.HybridLambda(step)
    block.hybridize(strict=True)
    assert_close(block(nd.full(2, 4), nd.ones(2), nd.zeros(2), nd.zeros(2)), np.full(2, 2))


def test_the_float32_copy_keeps_steps_too_small_for_float16():
    weight, copy = nd.ones(1, dtype="float16"), nd.ones(1)
    for _ in range(8):
        nd.mp_sgd_update(weight, nd.ones(1, dtype="float16"), copy, lr=2**-13, out=weight)
    assert weight.item() == copy.item() == 1 - 2**-10


@pytest.mark.parametrize("scale", [0, np.inf, np.nan])
def test_adamw_skips_a_step_whose_scale_overflowed(scale):
    weight, mean, var = nd.ones(2), nd.ones(2), nd.ones(2)
    nd.contrib.adamw_update(weight, nd.ones(2) * 3, mean, var, scale, lr=1, eta=1, wd=0.1, out=weight)
    assert weight.tolist() == mean.tolist() == var.tolist() == [1, 1]


def test_rmsprop_takes_the_keywords_of_both_generations():
    def step(**settings):
        return nd.rmspropalex_update(*[nd.full(2, x) for x in (1, 2, 3, 0.5, 1)], lr=0.1, **settings).tolist()

    assert step(rho=0.5, momentum=0.3) == step(gamma1=0.5, gamma2=0.3) != step()


def test_a_miscounted_group_changes_nothing():
    mom = nd.zeros(2)
    with pytest.raises(mx.MXNetError, match=r"nd.multi_sgd_mom_update: there are 2 weights"):
        nd.multi_sgd_mom_update(*[nd.ones(2), nd.ones(2), mom] * 2, lrs=[1], wds=[0, 0], num_weights=2)
    assert mom.tolist() == [0, 0]


def test_reset_arrays_and_accumulated_finiteness():
    x, verdict = nd.array([1, np.inf]), nd.ones(1)
    nd.all_finite(x, init_output=False, out=verdict)
    nd.reset_arrays(x, num_arrays=1)
    assert nd.all_finite(x, init_output=False, out=verdict).item() == 0
    assert nd.all_finite(x, out=verdict).item() == 1


def test_multi_lars_tests_for_a_zero_gradient_before_it_rescales():
    one = mx.nd.ones(1)
    assert mx.nd.multi_lars(one, 4 * one, one, one, eta=0.5, eps=2, rescale_grad=0).tolist() == [0.25]
