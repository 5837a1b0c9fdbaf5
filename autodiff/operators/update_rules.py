"""The arithmetic of each optimizer that is also an `nd.*_update` operator, said once for both.

A rule takes the weight, its rescaled gradient, its states and some scalars `s` of the weight's dtype.
It gives the new weight, then the new states.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

from autodiff import primitives as P
from autodiff.ir.sources import uniform_value
from autodiff.primitives import Value

Scalars: TypeAlias = dict[str, Value]
Rule: TypeAlias = Callable[[Value, Value, list[Value], Scalars], list[Value]]


def within(x: Value, limit: Value) -> Value:
    """`x` held between `-limit` and `limit`."""
    return x if uniform_value(limit) == math.inf else P.clip(x, -limit, limit)


def clipped(grad: Value, s: Scalars) -> Value:
    """A gradient held within `clip_gradient`."""
    return within(grad, s["clip"])


def blend(mean: Value, sample: Value, share: Value) -> Value:
    """A running mean after it takes in `share` of a sample."""
    return mean + share * (sample - mean)


def moments(grad: Value, states: list[Value], s: Scalars) -> tuple[Value, Value]:
    """The running means of the gradient and of its square, once they have taken in `grad`."""
    return blend(states[0], grad, s["mix1"]), blend(states[1], grad * grad, s["mix2"])


def norm(x: Value) -> Value:
    """The Euclidean length of all the elements."""
    return P.sqrt(P.reduce_sum(x * x))


def sgd(weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
    """One step down the gradient, or along the velocity if `states` holds one."""
    step = s["lr"] * (clipped(grad, s) + s["wd"] * weight)
    if not states:
        return [weight - step]
    velocity = s["momentum"] * states[0] - step
    return [weight + velocity, velocity]


def nag(weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
    """One step down the gradient and one along the new velocity."""
    (stepped,) = sgd(weight, grad, [], s)
    if not states:
        return [stepped]
    _, velocity = sgd(weight, grad, states, s)
    moved = stepped + s["momentum"] * velocity
    # The velocity that is kept decays the weight where it arrives.
    return [moved, sgd(moved, grad, states, s)[1]]


def signum(weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
    """One step of the same size in every element."""
    if not states:
        return [weight - s["lr"] * (P.sign(clipped(grad, s)) + (s["wd"] + s["wd_lh"]) * weight)]
    direction = blend(states[0], -(clipped(grad, s) + s["wd"] * weight), s["mix"])
    return [weight + s["lr"] * (P.sign(direction) - s["wd_lh"] * weight), direction]


def adam(weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
    """One step along the mean gradient, scaled by its typical size."""
    mean, power = moments(clipped(grad + s["wd"] * weight, s), states, s)
    return [weight - s["rate"] * mean / (P.sqrt(power) + s["epsilon"]), mean, power]


def adamw(weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
    """Adam's step, and the decay beside it, which the bias correction in `rate` does not touch."""
    mean, power = moments(clipped(grad, s), states, s)
    step = s["rate"] * mean / (P.sqrt(power) + s["epsilon"])
    return [weight - (step + s["lr"] * s["wd"] * weight), mean, power]


def adabelief(weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
    """One step along the mean gradient, scaled by its typical deviation."""
    grad = clipped(grad + s["wd"] * weight, s)
    mean = blend(states[0], grad, s["mix1"])
    spread = blend(states[1], (grad - mean) * (grad - mean), s["mix2"]) + s["epsilon"]
    return [weight - s["rate"] * mean / (P.sqrt(spread) + s["epsilon"]), mean, spread]


def adagrad(weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
    """One step that shrinks as gradients add up. A state of one column gives each row one rate."""
    grad = clipped(grad, s)
    history = states[0] + (grad * grad if states[0].shape == grad.shape else P.reduce_mean(grad * grad, 1, True))
    return [weight - s["lr"] * (grad / P.sqrt(history + s["epsilon"]) + s["wd"] * weight), history]


def rmsprop(weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
    """One step down the gradient, scaled by its typical size; or by its deviation, if there are three states."""
    grad = clipped(grad + s["wd"] * weight, s)
    power = blend(states[0], grad * grad, s["mix"])
    if len(states) == 1:
        return [within(weight - s["lr"] * grad / P.sqrt(power + s["epsilon"]), s["limit"]), power]
    mean = blend(states[1], grad, s["mix"])
    variance = P.relu(power - mean * mean)  # rounding can take a steady gradient's below zero
    velocity = s["momentum"] * states[2] - s["lr"] * grad / P.sqrt(variance + s["epsilon"])
    return [within(weight + velocity, s["limit"]), power, mean, velocity]


def _unless_rate_is_zero(new: list[Value], old: list[Value], s: Scalars) -> list[Value]:
    """Leave everything as it was where a rule that divides by the learning rate would give NaN."""
    return [P.where(P.equal(s["lr"], 0), before, after) for after, before in zip(new, old, strict=True)]


def ftrl(weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
    """The weight that is best for all the gradients so far."""
    grad = clipped(grad, s)
    history = states[1] + grad * grad
    pull = states[0] + grad - (P.sqrt(history) - P.sqrt(states[1])) * weight / s["lr"]
    best = (P.sign(pull) * s["lamda1"] - pull) / ((s["beta"] + P.sqrt(history)) / s["lr"] + s["wd"])
    new = [P.where(P.absolute(pull) <= s["lamda1"], 0, best), pull, history]
    return _unless_rate_is_zero(new, [weight, *states], s)


def ftml(weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
    """The weight that is best for the recent gradients."""
    grad = clipped(grad + s["wd"] * weight, s)
    power = blend(states[1], grad * grad, s["mix2"])
    scale = s["filled1"] / s["lr"] * (P.sqrt(power / s["filled2"]) + s["epsilon"])
    pull = blend(states[2], grad, s["mix1"]) - (scale - (1 - s["mix1"]) * states[0]) * weight
    return _unless_rate_is_zero([-pull / scale, scale, power, pull], [weight, *states], s)


def lars_trust(size: Value, slope: Value, s: Scalars, rescale: float = 1) -> Value:
    """What LARS multiplies a rate by, for a weight of length `size` and a gradient of length `slope * rescale`."""
    trust = s["eta"] * size / (slope * rescale + s["wd"] * size + s["epsilon"])
    return P.where((size > 0) & (slope > 0), trust, 1)


def lamb_trust(size: Value, length: Value, s: Scalars) -> Value:
    """The length of a weight, held between the bounds, over that of its direction; or 1 if either is zero."""
    size = P.clip(size, s["lower"], s["upper"])
    return P.where(P.truth(size) & P.truth(length), size / length, 1)


def _at_length_of(weight: Value, direction: Value, s: Scalars) -> Value:
    return lamb_trust(norm(weight), norm(direction), s) * direction


def lamb_direction(weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
    """Adam's direction with the decay added, in place of a new weight."""
    mean, power = moments(clipped(grad, s), states, s)
    direction = mean / s["filled1"] / (P.sqrt(power / s["filled2"]) + s["epsilon"])
    return [direction + s["wd"] * weight, mean, power]


def lamb(weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
    """One step whose length is the learning rate times the weight's."""
    direction, mean, power = lamb_direction(weight, grad, states, s)
    return [weight - s["lr"] * _at_length_of(weight, direction, s), mean, power]


def lans(weight: Value, grad: Value, states: list[Value], s: Scalars) -> list[Value]:
    """A blend of LAMB's steps along the mean gradient and along the latest one, both of unit length."""
    length = norm(grad)
    grad = grad / P.where(length > 0, length, 1)
    steady, mean, power = lamb_direction(weight, grad, states, s)
    latest = clipped(grad, s) / (P.sqrt(power / s["filled2"]) + s["epsilon"]) + s["wd"] * weight
    step = blend(_at_length_of(weight, steady, s), _at_length_of(weight, latest, s), s["mix1"])
    return [weight - s["lr"] * step, mean, power]
