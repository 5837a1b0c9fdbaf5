"""One step of an optimizer for one weight, with MXNet 1.9's arithmetic.

Each operator returns the new weight and changes its state arrays in place. Pass `out=weight` to change that too.
A negative `clip_gradient`, `clip_weights` or bound means none. `lazy_update` matters only to sparse gradients.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

from autodiff import primitives as P
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import Operator, operator
from autodiff.primitives import Value

__all__ = [
    "adam_update", "ftml_update", "ftrl_update", "lamb_update_phase1", "lamb_update_phase2", "mp_lamb_update_phase1",
    "mp_lamb_update_phase2", "mp_nag_mom_update", "mp_sgd_mom_update", "mp_sgd_update", "multi_lars",
    "nag_mom_update", "rmsprop_update", "rmspropalex_update", "sgd_mom_update", "sgd_update", "signsgd_update",
    "signum_update",
]  # fmt: skip


def update_operator(name: str, *states: str, title: str | None = None, grad: str = "grad") -> Callable[[Any], Operator]:
    """Declare an update whose gradient and `states` have the weight's shape. The body returns the states last."""
    return operator(
        name,
        LEGACY,
        title or f"nd.{name}",
        updates=states,
        weights=lambda weight, **_: dict.fromkeys((grad, *states), weight),
    )


def mixed_precision(update: Operator, gives_weight: bool = True) -> Operator:
    """The `mp_` form of `update`. It steps `weight32`, a float32 copy of the weight that follows the states."""
    parameters = list(inspect.signature(update.body).parameters.values())
    last = sum(p.annotation == "Value" and p.name != "rescale_grad" for p in parameters)
    parameters.insert(last, parameters[0].replace(name="weight32"))
    signature, grad = inspect.Signature(parameters), parameters[1].name

    def body(*args: Any, **kwargs: Any) -> list[Value]:
        given = signature.bind(*args, **kwargs).arguments
        master = given.pop("weight32")
        results = update.body(**given | {"weight": master, grad: P.cast(given[grad], master.dtype)})
        new, *states = results if isinstance(results, list) else [results]
        return [P.cast(new, given["weight"].dtype), *states, new] if gives_weight else [new, *states, master]

    vars(body)["__signature__"] = signature
    body.__annotations__ = update.body.__annotations__ | {"weight32": "Value"}
    body.__doc__ = f"`{update.__name__}` for a float16 weight, computed on its float32 copy `weight32`."
    name = f"_mp{update.name}" if update.name.startswith("_") else f"mp_{update.name}"
    title = update.title.replace(update.__name__, f"mp_{update.__name__}")
    return update_operator(name, *update.traits.updates, "weight32", title=title, grad=grad)(body)


def _within(x: Value, limit: float) -> Value:
    return P.clip(x, -limit, limit) if limit >= 0 else x


def _average(old: Value, new: Value, keep: float) -> Value:
    return keep * old + (1 - keep) * new


def _unbiased(average: Value, keep: float, t: float) -> Value:
    if t < 1:
        raise ArgumentError(f"the step count is {t}, but it starts from 1.")
    return average / (1 - keep**t)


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
    return weight - lr * (_within(grad * rescale_grad, clip_gradient) + wd * weight)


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
    mom = momentum * mom - lr * (_within(grad * rescale_grad, clip_gradient) + wd * weight)
    return [weight + mom, mom]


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
    descent = lr * (_within(grad * rescale_grad, clip_gradient) + wd * weight)
    mom = momentum * mom - descent
    return [weight + momentum * mom - descent, mom]


@update_operator("signsgd_update")
def signsgd_update(
    weight: Value, grad: Value, lr: float, wd: float = 0.0, rescale_grad: float = 1.0, clip_gradient: float = -1.0
) -> Value:
    """`weight - lr * (sign(grad) + wd * weight)`."""
    return weight - lr * (P.sign(_within(grad * rescale_grad, clip_gradient)) + wd * weight)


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
    mom = _average(mom, -(_within(grad * rescale_grad, clip_gradient) + wd * weight), momentum)
    return [weight + lr * (P.sign(mom) - wd_lh * weight), mom]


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
    grad = _within(grad * rescale_grad + wd * weight, clip_gradient)
    mean, var = _average(mean, grad, beta1), _average(var, grad * grad, beta2)
    return [weight - lr * mean / (P.sqrt(var) + epsilon), mean, var]


def _scaled_adam(name: str, decoupled: bool, doc: str) -> Operator:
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
        scale = P.cast(_scalar(rescale_grad, "rescale_grad"), weight.dtype)
        grad = _within(grad * scale if decoupled else grad * scale + wd * weight, clip_gradient)
        new_mean = _average(mean, grad, beta1)
        spread = grad if decoupled else grad - new_mean
        new_var = _average(var, spread * spread, beta2) + (0 if decoupled else epsilon)
        step = lr * new_mean / (P.sqrt(new_var) + epsilon) + (wd * weight if decoupled else 0)
        usable = P.truth(scale) & (P.absolute(scale) < math.inf)
        return [P.where(usable, *pair) for pair in ((weight - eta * step, weight), (new_mean, mean), (new_var, var))]

    body.__doc__ = f"{doc} `eta` scales the whole step, which is skipped if `rescale_grad` is 0, infinite or NaN."
    return update_operator(f"_{name}", "mean", "var", title=f"nd.contrib.{name}")(body)


adamw_update = _scaled_adam("adamw_update", True, "A step of Adam with decoupled weight decay.")
adabelief_update = _scaled_adam("adabelief_update", False, "A step of AdaBelief.")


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
    grad = _within(grad * rescale_grad + wd * weight, clip_gradient)
    n = _average(n, grad * grad, gamma1 if rho is None else rho)
    return [_within(weight - lr * grad / P.sqrt(n + epsilon), clip_weights), n]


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
    grad, keep = _within(grad * rescale_grad + wd * weight, clip_gradient), gamma1 if rho is None else rho
    n, g = _average(n, grad * grad, keep), _average(g, grad, keep)
    delta = (gamma2 if momentum is None else momentum) * delta - lr * grad / P.sqrt(n - g * g + epsilon)
    return [_within(weight + delta, clip_weights), n, g, delta]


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
    grad = _within(grad * rescale_grad, clip_gradient)
    squares = n + grad * grad
    z = z + grad - (P.sqrt(squares) - P.sqrt(n)) * weight / lr
    shrunk = (P.sign(z) * lamda1 - z) / ((beta + P.sqrt(squares)) / lr + wd)
    return [P.where(P.absolute(z) <= lamda1, 0, shrunk), z, squares]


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
    grad = _within(grad * rescale_grad + wd * weight, clip_grad)
    v = _average(v, grad * grad, beta2)
    stiffness = (P.sqrt(_unbiased(v, beta2, t)) + epsilon) * (1 - beta1**t) / lr
    z = _average(z, grad, beta1) - (stiffness - beta1 * d) * weight
    return [-z / stiffness, stiffness, v, z]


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
    grad = _within(grad * rescale_grad, clip_gradient)
    first, second = mean, var = _average(mean, grad, beta1), _average(var, grad * grad, beta2)
    if bias_correction:
        first, second = _unbiased(mean, beta1, t), _unbiased(var, beta2, t)
    return [first / (P.sqrt(second) + epsilon) + wd * weight, mean, var]


@update_operator("lamb_update_phase2", grad="g")
def lamb_update_phase2(
    weight: Value, g: Value, r1: Value, r2: Value, lr: float, lower_bound: float = -1.0, upper_bound: float = -1.0
) -> Value:
    """A step along `g`, scaled by `r1 / r2`: the norm of the weight, held between the bounds, over that of `g`."""
    r1, r2 = _scalar(r1, "r1"), _scalar(r2, "r2")
    r1 = P.clip(r1, lower_bound if lower_bound >= 0 else -math.inf, upper_bound if upper_bound >= 0 else math.inf)
    return P.cast(weight - lr * P.where(P.truth(r1) & P.truth(r2), r1 / r2, 1) * g, weight.dtype)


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
    length = P.sqrt(weights_sum_sq)
    trust = eta * length / (P.sqrt(grads_sum_sq) * rescale_grad + wds * length + eps)
    return P.where((length > 0) & (grads_sum_sq > 0), lrs * trust, lrs)


mp_sgd_update = mixed_precision(sgd_update)
mp_sgd_mom_update = mixed_precision(sgd_mom_update)
mp_nag_mom_update = mixed_precision(nag_mom_update)
mp_adamw_update = mixed_precision(adamw_update)
mp_adabelief_update = mixed_precision(adabelief_update)
mp_lamb_update_phase1 = mixed_precision(lamb_update_phase1, gives_weight=False)
mp_lamb_update_phase2 = mixed_precision(lamb_update_phase2)
