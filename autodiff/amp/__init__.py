"""Mixed precision: products in 16 bits, over float32 parameters. It is also `contrib.amp`."""

from typing import Any as _Any

from autodiff.amp import lists
from autodiff.amp.conversion import convert_hybrid_block, convert_model, convert_symbol
from autodiff.amp.lists import (
    list_conditional_fp32_ops,
    list_fp32_ops,
    list_loss_output_functions,
    list_lp16_fp32_ops,
    list_lp16_ops,
    list_lp16_use_fp32_params,
    list_widest_type_cast,
)
from autodiff.amp.loss_scaler import LossScaler, init_trainer, scale_loss, unscale
from autodiff.amp.policy import autocast, init
from autodiff.core.modes import modes as _modes
from autodiff.public_paths import submodule_importer as _submodule_importer

__all__ = [
    "LossScaler", "autocast", "convert_hybrid_block", "convert_model", "convert_symbol", "init", "init_trainer",
    "list_conditional_fp32_ops", "list_fp32_ops", "list_loss_output_functions", "list_lp16_fp32_ops", "list_lp16_ops",
    "list_lp16_use_fp32_params", "list_widest_type_cast", "lists", "scale_loss", "unscale",
]  # fmt: skip

_submodule = _submodule_importer(__name__)


def __getattr__(name: str) -> _Any:
    """Libraries read `amp.amp._amp_initialized` to choose constants that 16 bits can hold."""
    if name == "_amp_initialized":
        return _modes.autocast is not None
    return _submodule(name)
