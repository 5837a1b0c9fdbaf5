"""One step of an optimizer for one weight, with MXNet 1.9's arithmetic.

Each operator returns the new weight and changes its state arrays in place. Pass `out=weight` to change that too.
A negative `clip_gradient`, `clip_weights` or bound means none. `lazy_update` matters only to sparse gradients.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TypeAlias

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT64, DType, is_float
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import Operator, operator
from autodiff.ndarray.update_operator import mixed_precision, update_operator
from autodiff.operators import update_rules as rules
from autodiff.primitives import Value

__all__ = [
    "adam_update", "ftml_update", "ftrl_update", "lamb_update_phase1", "lamb_update_phase2", "mp_lamb_update_phase1",
    "mp_lamb_update_phase2", "mp_nag_mom_update", "mp_sgd_mom_update", "mp_sgd_update", "multi_lars",
    "nag_mom_update", "rmsprop_update", "rmspropalex_update", "sgd_mom_update", "sgd_update", "signsgd_update",
    "signum_update",
]  # fmt: skip

Numbers: TypeAlias = Mapping[str, float | Value]


def _limit(limit: float) -> float:
    return limit if limit >= 0 else math.inf


def _common(lr: float, wd: float, rescale_grad: float | Value, clip_gradient: float) -> dict[str, float | Value]:
    return {"lr": lr, "wd": wd, "rescale": rescale_grad, "clip": _limit(clip_gradient)}


def _mixes(beta1: float, beta2: float, epsilon: float) -> dict[str, float]:
    return {"mix1": 1 - beta1, "mix2": 1 - beta2, "epsilon": epsilon}


def _filled(beta1: float, beta2: float, t: int | Value, corrects_bias: bool = True) -> dict[str, float | Value]:
    """The shares that the samples of `t` steps add up to in each running mean."""
    if not corrects_bias:
        return {"filled1": 1, "filled2": 1}
    if isinstance(t, int) and t < 1:
        raise ArgumentError(f"the step count is {t}, but it starts from 1.")
    count = P.cast(t, FLOAT64)
    return {"filled1": 1 - P.power(beta1, count), "filled2": 1 - P.power(beta2, count)}


def _bounds(lower_bound: float, upper_bound: float) -> dict[str, float]:
    return {"lower": lower_bound if lower_bound >= 0 else -math.inf, "upper": _limit(upper_bound)}


def _working_dtype(weight: Value) -> DType:
    if not is_float(weight.dtype):
        raise ArgumentTypeError(f"the weight holds {weight.dtype}. Cast it to float32 first.")
    return P.widened(weight).dtype


def _scalars(numbers: Numbers, dtype: DType) -> rules.Scalars:
    return {name: P.cast(number, dtype) for name, number in numbers.items()}


def _step(rule: rules.Rule, weight: Value, grad: Value, states: list[Value], numbers: Numbers) -> list[Value]:
    """The new weight and states by `rule`, computed in at least float32 as an optimizer does."""
    dtype = _working_dtype(weight)
    s = _scalars(numbers, dtype)
    wide_states = [P.cast(state, dtype) for state in states]
    new = rule(P.cast(weight, dtype), P.cast(grad, dtype) * s["rescale"], wide_states, s)
    return [P.cast(value, old.dtype) for value, old in zip(new, [weight, *states], strict=True)]


@update_operator("sgd_update")
def sgd_update(
    weight: Value,
    grad: Value,
    lr: float,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    lazy_update: bool = True,
) -> Value:
    """`weight - lr * (grad + wd * weight)`, once `grad` is rescaled and clipped."""
    return _step(rules.sgd, weight, grad, [], _common(lr, wd, rescale_grad, clip_gradient))[0]


@update_operator("sgd_mom_update", "mom")
def sgd_mom_update(
    weight: Value,
    grad: Value,
    mom: Value,
    lr: float,
    momentum: float = 0.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    lazy_update: bool = True,
) -> list[Value]:
    """A step of gradient descent with momentum. `mom` holds the previous step."""
    return _step(rules.sgd, weight, grad, [mom], _common(lr, wd, rescale_grad, clip_gradient) | {"momentum": momentum})


@update_operator("nag_mom_update", "mom")
def nag_mom_update(
    weight: Value,
    grad: Value,
    mom: Value,
    lr: float,
    momentum: float = 0.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
) -> list[Value]:
    """A step of Nesterov's accelerated gradient."""
    return _step(rules.nag, weight, grad, [mom], _common(lr, wd, rescale_grad, clip_gradient) | {"momentum": momentum})


@update_operator("signsgd_update")
def signsgd_update(
    weight: Value, grad: Value, lr: float, wd: float = 0.0, rescale_grad: float = 1.0, clip_gradient: float = -1.0
) -> Value:
    """`weight - lr * (sign(grad) + wd * weight)`."""
    return _step(rules.signum, weight, grad, [], _common(lr, wd, rescale_grad, clip_gradient) | {"wd_lh": 0})[0]


@update_operator("signum_update", "mom")
def signum_update(
    weight: Value,
    grad: Value,
    mom: Value,
    lr: float,
    momentum: float = 0.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    wd_lh: float = 0.0,
) -> list[Value]:
    """A step of `lr` along the sign of the momentum. `wd_lh` decays the weight apart from the momentum."""
    numbers = _common(lr, wd, rescale_grad, clip_gradient) | {"mix": 1 - momentum, "wd_lh": wd_lh}
    return _step(rules.signum, weight, grad, [mom], numbers)


@update_operator("adam_update", "mean", "var")
def adam_update(
    weight: Value,
    grad: Value,
    mean: Value,
    var: Value,
    lr: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    lazy_update: bool = True,
) -> list[Value]:
    """A step of Adam. Fold the bias correction into `lr`."""
    numbers = _common(lr, wd, rescale_grad, clip_gradient) | _mixes(beta1, beta2, epsilon) | {"rate": lr}
    return _step(rules.adam, weight, grad, [mean, var], numbers)


def _scaled_adam(name: str, rule: rules.Rule, doc: str) -> Operator:
    def body(
        weight: Value,
        grad: Value,
        mean: Value,
        var: Value,
        rescale_grad: Value,
        lr: float,
        eta: float,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        wd: float = 0.0,
        clip_gradient: float = -1.0,
    ) -> list[Value]:
        scale = P.cast(_scalar(rescale_grad, "rescale_grad"), _working_dtype(weight))
        # Here `lr` leaves the decay alone, as a bias correction does, and `eta` is the rate of the whole step.
        numbers = _common(eta, wd, scale, clip_gradient) | _mixes(beta1, beta2, epsilon) | {"rate": eta * lr}
        new = _step(rule, weight, grad, [mean, var], numbers)
        usable = P.truth(scale) & (P.absolute(scale) < math.inf)
        return [P.where(usable, *pair) for pair in zip(new, [weight, mean, var], strict=True)]

    body.__doc__ = f"{doc} `eta` scales the whole step, which is skipped if `rescale_grad` is 0, infinite or NaN."
    return update_operator(f"_{name}", "mean", "var", title=f"nd.contrib.{name}")(body)


adamw_update = _scaled_adam("adamw_update", rules.adamw, "A step of Adam with decoupled weight decay.")
adabelief_update = _scaled_adam("adabelief_update", rules.adabelief, "A step of AdaBelief.")


@update_operator("rmsprop_update", "n")
def rmsprop_update(
    weight: Value,
    grad: Value,
    n: Value,
    lr: float,
    gamma1: float = 0.95,
    epsilon: float = 1e-8,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    clip_weights: float = -1.0,
    *,
    rho: float | None = None,
) -> list[Value]:
    """A step of RMSProp. `n` averages the squared gradient; `rho` is 2.0's name for `gamma1`."""
    own = {"mix": 1 - (gamma1 if rho is None else rho), "epsilon": epsilon, "limit": _limit(clip_weights)}
    return _step(rules.rmsprop, weight, grad, [n], _common(lr, wd, rescale_grad, clip_gradient) | own)


@update_operator("rmspropalex_update", "n", "g", "delta")
def rmspropalex_update(
    weight: Value,
    grad: Value,
    n: Value,
    g: Value,
    delta: Value,
    lr: float,
    gamma1: float = 0.95,
    gamma2: float = 0.9,
    epsilon: float = 1e-8,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    clip_weights: float = -1.0,
    *,
    rho: float | None = None,
    momentum: float | None = None,
) -> list[Value]:
    """A step of centred RMSProp with momentum. `rho` and `momentum` are 2.0's names for `gamma1` and `gamma2`."""
    own = {"mix": 1 - (gamma1 if rho is None else rho), "epsilon": epsilon, "limit": _limit(clip_weights)}
    own["momentum"] = gamma2 if momentum is None else momentum
    return _step(rules.rmsprop, weight, grad, [n, g, delta], _common(lr, wd, rescale_grad, clip_gradient) | own)


@update_operator("ftrl_update", "z", "n")
def ftrl_update(
    weight: Value,
    grad: Value,
    z: Value,
    n: Value,
    lr: float,
    lamda1: float = 0.01,
    beta: float = 1.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
) -> list[Value]:
    """A step of follow-the-regularised-leader, with the L1 penalty `lamda1`."""
    numbers = _common(lr, wd, rescale_grad, clip_gradient) | {"lamda1": lamda1, "beta": beta}
    return _step(rules.ftrl, weight, grad, [z, n], numbers)


@update_operator("ftml_update", "d", "v", "z")
def ftml_update(
    weight: Value,
    grad: Value,
    d: Value,
    v: Value,
    z: Value,
    lr: float,
    beta1: float = 0.6,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    *,
    t: int,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_grad: float = -1.0,
) -> list[Value]:
    """Step number `t` of follow-the-moving-leader."""
    numbers = _common(lr, wd, rescale_grad, clip_grad) | _mixes(beta1, beta2, epsilon) | _filled(beta1, beta2, t)
    return _step(rules.ftml, weight, grad, [d, v, z], numbers)


@update_operator("lamb_update_phase1", "mean", "var")
def lamb_update_phase1(
    weight: Value,
    grad: Value,
    mean: Value,
    var: Value,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-6,
    *,
    t: int,
    bias_correction: bool = True,
    wd: float,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
) -> list[Value]:
    """The direction of step number `t` of LAMB, to be given to `lamb_update_phase2`."""
    own = _mixes(beta1, beta2, epsilon) | _filled(beta1, beta2, t, bias_correction)
    return _step(rules.lamb_direction, weight, grad, [mean, var], _common(1, wd, rescale_grad, clip_gradient) | own)


@update_operator("lamb_update_phase2", grad="g")
def lamb_update_phase2(
    weight: Value, g: Value, r1: Value, r2: Value, lr: float, lower_bound: float = -1.0, upper_bound: float = -1.0
) -> Value:
    """A step along `g`, scaled by `r1 / r2`: the norm of the weight, held between the bounds, over that of `g`."""
    dtype = _working_dtype(weight)
    lengths = {"r1": _scalar(r1, "r1"), "r2": _scalar(r2, "r2")}
    s = _scalars({"lr": lr, **lengths, **_bounds(lower_bound, upper_bound)}, dtype)
    step = s["lr"] * rules.lamb_trust(s["r1"], s["r2"], s) * P.cast(g, dtype)
    return P.cast(P.cast(weight, dtype) - step, weight.dtype)


def layerwise_update(name: str, rule: rules.Rule) -> Operator:
    """A whole step of LAMB or LANS for one weight, which MXNet offers only for several at once."""

    def body(
        weight: Value,
        grad: Value,
        mean: Value,
        var: Value,
        lr: float,
        wd: float,
        t: int,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        bias_correction: bool = True,
        rescale_grad: float = 1.0,
        clip_gradient: float = -1.0,
        lower_bound: float = -1.0,
        upper_bound: float = -1.0,
    ) -> list[Value]:
        own = _mixes(beta1, beta2, epsilon) | _filled(beta1, beta2, t, bias_correction)
        numbers = _common(lr, wd, rescale_grad, clip_gradient) | own | _bounds(lower_bound, upper_bound)
        return _step(rule, weight, grad, [mean, var], numbers)

    title = f"nd.contrib.multi_{name}_update"
    return update_operator(f"_{name}_update", "mean", "var", title=title, registered=False)(body)


def _scalar(x: Value, name: str) -> Value:
    if x.size != 1:
        raise ShapeError(f"{name} has shape {x.shape}. Give an array of one element.")
    return P.reshape(x, ())


@operator("multi_lars", LEGACY, weights=lambda lrs, **_: dict.fromkeys(("weights_sum_sq", "grads_sum_sq", "wds"), lrs))
def multi_lars(
    lrs: Value,
    weights_sum_sq: Value,
    grads_sum_sq: Value,
    wds: Value,
    eta: float,
    eps: float,
    rescale_grad: float = 1.0,
) -> Value:
    """Each layer's learning rate under LARS, from the sums of squares of its weight and its gradient."""
    s = _scalars({"eta": eta, "epsilon": eps, "wd": wds}, P.as_float(lrs).dtype)
    return lrs * rules.lars_trust(P.sqrt(weights_sum_sq), P.sqrt(grads_sum_sq), s, rescale_grad)


mp_sgd_update = mixed_precision(sgd_update)
mp_sgd_mom_update = mixed_precision(sgd_mom_update)
mp_nag_mom_update = mixed_precision(nag_mom_update)
mp_adamw_update = mixed_precision(adamw_update)
mp_adabelief_update = mixed_precision(adabelief_update)
mp_lamb_update_phase1 = mixed_precision(lamb_update_phase1, gives_weight=False)
mp_lamb_update_phase2 = mixed_precision(lamb_update_phase2)
