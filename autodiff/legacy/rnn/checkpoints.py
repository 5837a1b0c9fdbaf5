"""Checkpoints with an array for each gate, which fused and plain cells can both load."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from autodiff import symbol as sym
from autodiff.formats.atomic import Path
from autodiff.legacy.callback import every
from autodiff.legacy.model import load_checkpoint, save_checkpoint
from autodiff.legacy.rnn.base import BaseRNNCell

__all__ = ["do_rnn_checkpoint", "load_rnn_checkpoint", "rnn_unroll", "save_rnn_checkpoint"]


def _listed(cells: Any) -> list[BaseRNNCell]:
    return [cells] if isinstance(cells, BaseRNNCell) else list(cells)


def save_rnn_checkpoint(
    cells: Any, prefix: Path, epoch: int, symbol: Any, arg_params: Mapping[str, Any], aux_params: Mapping[str, Any]
) -> None:
    """`model.save_checkpoint`, after `unpack_weights` of a cell or of each in a list."""
    for cell in _listed(cells):
        arg_params = cell.unpack_weights(arg_params)
    save_checkpoint(prefix, epoch, symbol, arg_params, aux_params)


def load_rnn_checkpoint(cells: Any, prefix: Path, epoch: int) -> tuple[sym.Symbol, dict[str, Any], dict[str, Any]]:
    """`model.load_checkpoint`, and then `pack_weights` of a cell or of each in a list."""
    symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
    for cell in _listed(cells):
        arg_params = cell.pack_weights(arg_params)
    return symbol, arg_params, aux_params


def do_rnn_checkpoint(cells: Any, prefix: Path, period: int = 1) -> Callable[..., None]:
    """An `epoch_end_callback` that calls `save_rnn_checkpoint` every `period` epochs."""
    return every(period, lambda epoch, *model: save_rnn_checkpoint(cells, prefix, epoch, *model))


def rnn_unroll(
    cell: BaseRNNCell,
    length: int,
    inputs: Any = None,
    begin_state: Any = None,
    input_prefix: str = "",
    layout: str = "NTC",
) -> tuple[Any, list[Any]]:
    """`cell.unroll`, by default over new variables named `t0_data` and so on, after `input_prefix`."""
    if inputs is None:
        inputs = [sym.var(f"{input_prefix}t{step}_data") for step in range(length)]
    return cell.unroll(length, inputs, begin_state, layout)
