"""Variants of batch normalisation."""

from __future__ import annotations

import functools
from typing import Any

from autodiff import primitives as P
from autodiff.core.errors import UnsupportedError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.engine.signature import Training
from autodiff.ndarray.normalization import BATCH_NORM_TRAITS, BatchNorm
from autodiff.primitives import Value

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
    """`BatchNorm` over axis 1, for a batch that is not split among devices."""
    if ndev != 1 and training and not use_global_stats:
        raise UnsupportedError(f"statistics are not shared among {ndev} devices. Keep the batch on one, with ndev=1.")
    settings = (eps, momentum, fix_gamma, use_global_stats, output_mean_var)
    return BatchNorm.body(data, gamma, beta, moving_mean, moving_var, *settings, training=training)
