"""Which operators run in which precision, for each target dtype. Operators go by the names that files have."""

from __future__ import annotations

from typing import Any

from autodiff.amp.lists import symbol_fp16
from autodiff.core.dtypes import FLOAT16, as_dtype
from autodiff.core.errors import ArgumentError

_LISTS = {FLOAT16: symbol_fp16}


def lists_for(target_dtype: Any) -> Any:
    """The module with the lists of a target dtype."""
    dtype = as_dtype(target_dtype)
    if dtype not in _LISTS:
        raise ArgumentError(f"amp: {dtype} is no target dtype. Use {' or '.join(map(str, _LISTS))}.")
    return _LISTS[dtype]


def list_lp16_ops(target_dtype: Any) -> list[str]:
    """The operators whose float32 inputs are cast to the target dtype."""
    return lists_for(target_dtype).FP16_FUNCS


def list_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators whose 16-bit inputs are cast to float32."""
    return lists_for(target_dtype).FP32_FUNCS


def list_conditional_fp32_ops(target_dtype: Any) -> list[tuple[str, str, list[str]]]:
    """The operators that run in float32 for some values of a setting, each with that setting and those values."""
    return lists_for(target_dtype).CONDITIONAL_FP32_FUNCS


def list_widest_type_cast(target_dtype: Any) -> list[str]:
    """The operators that run in float32 if one of their inputs is float32."""
    return lists_for(target_dtype).WIDEST_TYPE_CASTS


def list_lp16_fp32_ops(target_dtype: Any) -> list[str]:
    """The operators that take their inputs as they come."""
    return lists_for(target_dtype).FP16_FP32_FUNCS


def list_loss_output_functions(target_dtype: Any) -> list[str]:
    """The operators that make a gradient of their own, which a loss scale cannot reach."""
    return lists_for(target_dtype).LOSS_OUTPUT_FUNCTIONS


def list_lp16_use_fp32_params(target_dtype: Any) -> None:
    """None, as in MXNet: an operator that runs in float16 gets its weights in float16 too."""
    lists_for(target_dtype)
