"""Variants of batch normalisation."""

from __future__ import annotations

import functools
from typing import Any

from autodiff import primitives as P
from autodiff.core.errors import ShapeError, UnsupportedError
from autodiff.distributed import launcher
from autodiff.distributed.job import world
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.engine.signature import Training
from autodiff.operators.normalization import BATCH_NORM_TRAITS, BatchNorm, batch_normalized
from autodiff.primitives import Value
from autodiff.primitives.collectives import means_over_ranks

__all__ = ["BatchNormWithReLU", "SyncBatchNorm"]


@operator("_contrib_BatchNormWithReLU", LEGACY, **BATCH_NORM_TRAITS)
@functools.wraps(BatchNorm.body, assigned=["__annotations__"])
def BatchNormWithReLU(*inputs: Any, **attrs: Any) -> list[Value]:
    """`BatchNorm`, then ReLU."""
    result, *statistics = BatchNorm.body(*inputs, **attrs)
    return [P.relu(result), *statistics]


@operator("_contrib_SyncBatchNorm", LEGACY, **BATCH_NORM_TRAITS)
def SyncBatchNorm(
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
    ndev: int = 1,
    key: str = "",
    *,
    training: Training,
) -> list[Value]:
    """`BatchNorm` over axis 1, with the statistics of the batches of every rank of an MPI job.

    Its third result, with `output_mean_var`, is the variance itself.
    """
    means: P.Averaging | None = None
    if training and not use_global_stats:
        require_one_device_per_rank("ndev", ndev)
        if launcher.is_launched() and not data.size:  # its sums would be compiled away on this rank alone
            raise ShapeError(f"this rank's batch, of shape {data.shape}, is empty. Give every rank a sample.")
        means = means_over_ranks if launcher.is_launched() else P.own_means if data.size else None
    settings = (eps, momentum, fix_gamma, output_mean_var, 1)
    return batch_normalized(data, gamma, beta, moving_mean, moving_var, *settings, means, reports_variance=True)


def require_one_device_per_rank(option: str, count: int, owner: str | None = None) -> None:
    """Refuse a number of devices that is neither 1, the default, nor the number of ranks."""
    if count != 1 and count != world().size:
        raise UnsupportedError(
            f"{option}={count}, but statistics are shared only among MPI ranks, and there are {world().size}. "
            f"Keep each rank's batch on one device, with {option}=1."
        ).within(owner)
