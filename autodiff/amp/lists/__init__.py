"""Which operators run in which precision, for each target dtype. Operators go by the names that files have."""

from __future__ import annotations

from typing import Any

from autodiff.amp.lists import symbol_bf16, symbol_fp16
from autodiff.core.dtypes import as_dtype
from autodiff.core.errors import ArgumentError

_LISTS = {"float16": symbol_fp16, "bfloat16": symbol_bf16}


def lists_for(target_dtype: Any) -> Any:
    """The module with the lists of a target dtype."""
    dtype = as_dtype(target_dtype)
    if dtype.name not in _LISTS:
        raise ArgumentError(f"amp: {dtype} is no target dtype. Use {' or '.join(_LISTS)}.")
    return _LISTS[dtype.name]


def list_lp16_ops(target_dtype: Any) -> list[str]:
    """The operators whose float32 inputs are cast to the target dtype."""
    lists = lists_for(target_dtype)
    return symbol_fp16.FP16_FUNCS if lists is symbol_fp16 else symbol_bf16.BF16_FUNCS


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
    lists = lists_for(target_dtype)
    return symbol_fp16.FP16_FP32_FUNCS if lists is symbol_fp16 else symbol_bf16.BF16_FP32_FUNCS


def list_loss_output_functions(target_dtype: Any) -> list[str]:
    """The operators that make a gradient of their own, which a loss scale cannot reach."""
    return lists_for(target_dtype).LOSS_OUTPUT_FUNCTIONS


def list_lp16_use_fp32_params(target_dtype: Any) -> dict[str, list[str]] | None:
    """The inputs that stay float32 beside bfloat16 data, by operator. For float16 it is None, as in MXNet."""
    return None if lists_for(target_dtype) is symbol_fp16 else symbol_bf16.BF16_USE_FP32_PARAMS
