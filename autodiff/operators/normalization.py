"""Operators that standardise or rescale their input."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from autodiff import primitives as P
from autodiff.core.axes import normalize_axes, normalize_axis
from autodiff.core.dtypes import FLOAT64, Shape, floating
from autodiff.core.errors import ArgumentError, ShapeError, UnsupportedError
from autodiff.engine.array import LEGACY
from autodiff.engine.attributes import Ints
from autodiff.engine.operator import operator
from autodiff.engine.signature import Training
from autodiff.operators.input_checks import with_an_axis
from autodiff.primitives import Value

__all__ = ["LRN", "BatchNorm", "BatchNorm_v1", "GroupNorm", "InstanceNorm", "L2Normalization", "LayerNorm", "moments"]


def one_per_channel(*names: str) -> Callable[..., dict[str, Shape]]:
    """The `weights` rule of inputs that hold a number for each index on the `axis` attribute, by default 1."""
    return lambda data, axis=1, **_: dict.fromkeys(names, (data[normalize_axis(axis, len(data))],))


def _output_count(output_mean_var: bool, **_: Any) -> int:
    return 3 if output_mean_var else 1


def _require_axes(data: Value, least: int) -> None:
    if data.ndim < least:
        raise ShapeError(
            f"data of shape {data.shape} has too few axes. Give it {least} or more, batch and channels first."
        )


def _scaled(standard: Value, gamma: Value, beta: Value, axis: int) -> Value:
    return standard * P.along(gamma, axis, standard.ndim) + P.along(beta, axis, standard.ndim)


def _like(data: Value, result: Value) -> Value:
    return P.cast(result, floating(data.dtype))


BATCH_NORM_TRAITS: dict[str, Any] = {
    "outputs": _output_count,
    "weights": one_per_channel("gamma", "beta", "moving_mean", "moving_var"),
    "updates": ("moving_mean", "moving_var"),
    "heavy": True,
}


@operator("BatchNorm", LEGACY, aliases=("BatchNorm_v1", "CuDNNBatchNorm"), **BATCH_NORM_TRAITS)
def BatchNorm(
    data: Value,
    gamma: Value,
    beta: Value,
    moving_mean: Value,
    moving_var: Value,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    axis: int = 1,
    cudnn_off: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
    *,
    training: Training,
) -> list[Value]:
    """Standardise each channel on `axis`, then scale it by `gamma`, unless `fix_gamma`, and shift it by `beta`.

    Training uses the batch's mean and biased variance, and moves the running ones towards them in
    place; otherwise, or with `use_global_stats`, the running ones are used. `output_mean_var` also
    returns the mean and the inverse standard deviation that were used.
    """
    if min_calib_range is not None or max_calib_range is not None:
        raise UnsupportedError("MXNet's int8 form is not supported. Leave out min_calib_range and max_calib_range.")
    means = P.own_means if training and not use_global_stats and data.size else None
    settings = (eps, momentum, fix_gamma, output_mean_var, axis)
    return batch_normalized(data, gamma, beta, moving_mean, moving_var, *settings, means)


def batch_normalized(
    data: Value,
    gamma: Value,
    beta: Value,
    moving_mean: Value,
    moving_var: Value,
    eps: float,
    momentum: float,
    fix_gamma: bool,
    output_mean_var: bool,
    axis: int,
    means: P.Averaging | None,
    reports_variance: bool = False,
) -> list[Value]:
    """The results of `BatchNorm`, from the batch's statistics as `means` takes them, or else from the running ones."""
    axis = normalize_axis(axis, data.ndim)
    gamma = P.full(gamma.shape, 1, gamma.dtype) if fix_gamma else gamma
    if means:
        standard, mean, variance = P.standardize(data, [x for x in range(data.ndim) if x != axis], eps, means)
        mean, variance = P.reshape(mean, [-1]), P.reshape(variance, [-1])
        result, inverse = _scaled(standard, gamma, beta, axis), 1 / P.sqrt(variance + eps)
        moving_mean = moving_mean * momentum + mean * (1 - momentum)
        moving_var = moving_var * momentum + variance * (1 - momentum)
    else:
        mean, variance = P.widened(moving_mean), P.widened(moving_var)
        inverse = 1 / P.sqrt(variance + eps)
        centred = P.widened(data) - P.along(mean, axis, data.ndim)  # first, or a large mean would swamp beta
        result = _scaled(centred, gamma * inverse, beta, axis)
    statistics = [mean, variance if reports_variance else inverse]
    return [_like(data, result), *(statistics if output_mean_var else []), moving_mean, moving_var]


BatchNorm_v1 = BatchNorm


@operator(
    "LayerNorm", LEGACY, outputs=_output_count, weights=one_per_channel("gamma", "beta"), heavy=True, precision="full"
)
def LayerNorm(
    data: Value, gamma: Value, beta: Value, axis: int = -1, eps: float = 1e-5, output_mean_var: bool = False
) -> Value | list[Value]:
    """Standardise each line along `axis`, then scale and shift it. `output_mean_var` adds the mean and deviation."""
    standard, mean, variance = P.standardize(data, [axis], eps)
    result = _like(data, _scaled(standard, gamma, beta, axis))
    return [result, _like(data, mean), _like(data, P.sqrt(variance + eps))] if output_mean_var else result


def _group_weights(data: Shape, num_groups: int, **_: Any) -> dict[str, Shape]:
    if len(data) < 2 or num_groups < 1 or data[1] % num_groups:
        raise ShapeError(
            f"data of shape {data} cannot form {num_groups} groups. num_groups must divide the channels on axis 1."
        )
    return dict.fromkeys(("gamma", "beta"), (num_groups,))


@operator(
    "GroupNorm",
    LEGACY,
    outputs=_output_count,
    weights=_group_weights,
    flexible=("gamma", "beta"),
    heavy=True,
    precision="full",
)
def GroupNorm(
    data: Value, gamma: Value, beta: Value, num_groups: int = 1, eps: float = 1e-5, output_mean_var: bool = False
) -> Value | list[Value]:
    """Standardise each sample's groups of channels, then scale and shift them.

    `gamma` and `beta` hold a number for each group or for each channel. `output_mean_var` also
    returns each group's mean and standard deviation.
    """
    batch, channels, *_ = data.shape
    if not {gamma.shape, beta.shape} <= {(num_groups,), (channels,)}:
        raise ShapeError(
            f"gamma and beta have shapes {gamma.shape} and {beta.shape}. "
            f"Give one number for each of the {num_groups} groups or of the {channels} channels."
        )
    size = channels // num_groups
    standard, mean, variance = P.standardize(data, range(2, data.ndim), eps, P.GroupMeans(num_groups))
    by_group = (P.reshape(x, (num_groups, x.size // num_groups)) for x in (gamma, beta))
    gamma, beta = (P.reshape(P.broadcast_to(x, (num_groups, size)), [channels]) for x in by_group)
    result = _like(data, _scaled(standard, gamma, beta, 1))
    each = [P.reshape(x, (batch, num_groups, size)) for x in (mean, P.sqrt(variance + eps))]
    statistics = [_like(data, P.reduce_mean(x, 2)) for x in each]
    return [result, *statistics] if output_mean_var else result


@operator("InstanceNorm", LEGACY, weights=one_per_channel("gamma", "beta"), heavy=True, precision="full")
def InstanceNorm(data: Value, gamma: Value, beta: Value, eps: float = 1e-3) -> Value:
    """Standardise each channel of each sample over its spatial axes, then scale and shift it."""
    _require_axes(data, 3)
    return _like(data, _scaled(P.standardize(data, range(2, data.ndim), eps)[0], gamma, beta, 1))


@operator("L2Normalization", LEGACY, heavy=True, precision="full")
def L2Normalization(
    data: Value, eps: float = 1e-10, mode: Literal["instance", "channel", "spatial"] = "instance"
) -> Value:
    """Divide by the Euclidean norm of each sample, of each position's channels, or of each channel's positions."""
    _require_axes(data, {"instance": 1, "channel": 2, "spatial": 3}[mode])
    axes = {"instance": range(1, data.ndim), "channel": range(1, 2), "spatial": range(2, data.ndim)}[mode]
    wide = P.widened(data)
    return _like(data, wide / P.sqrt(P.reduce_sum(wide * wide, axes, keepdims=True) + eps))


@operator("LRN", LEGACY, heavy=True, precision="full")
def LRN(data: Value, alpha: float = 1e-4, beta: float = 0.75, knorm: float = 2, *, nsize: int) -> Value:
    """Local response normalisation: divide by `(knorm + alpha * mean square of nsize nearby channels) ** beta`."""
    _require_axes(data, 2)
    if nsize < 1 or nsize % 2 == 0:
        raise ArgumentError(f"nsize must be a positive odd number, so that the window has a centre, got {nsize}.")
    wide = P.moveaxis(P.widened(data), 1, -1)
    energy = P.sum_pool(wide * wide, [P.Window(nsize, 1, nsize // 2, nsize // 2)])
    return _like(data, P.moveaxis(wide * P.exp(-beta * P.log(knorm + energy * (alpha / nsize))), -1, 1))


@operator("moments", LEGACY, outputs=2, heavy=True, precision="full")
@P.rounded_once
def moments(data: Value, axes: Ints | None = None, keepdims: bool = False) -> list[Value]:
    """The mean and the biased variance over `axes`, by default all."""
    over = normalize_axes(axes or None, data.ndim)
    mean = P.reduce_mean(P.cast(data, FLOAT64), over, keepdims=True)  # which may be infinite, unlike a variance
    statistics = [mean, P.mean_and_variance(P.precise(data), over)[1]]
    return [_like(data, x if keepdims else with_an_axis(P.squeeze(x, over))) for x in statistics]
