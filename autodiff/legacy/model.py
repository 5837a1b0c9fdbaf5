"""`model`: checkpoints, each a `prefix-symbol.json` and a `prefix-0007.params`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from autodiff import symbol as sym
from autodiff.core.errors import FormatError
from autodiff.engine.array import LEGACY
from autodiff.formats import kinds
from autodiff.formats.array_files import load_named_stored
from autodiff.formats.atomic import Path
from autodiff.operators.files import as_arrays
from autodiff.public_paths import submodule_importer as _submodule_importer
from autodiff.symbol.checkpoints import params_path, with_roles, write_checkpoint

__all__ = ["BatchEndParam", "load_checkpoint", "load_params", "save_checkpoint"]


class BatchEndParam(NamedTuple):
    """What a callback gets after a batch."""

    epoch: int
    nbatch: int
    eval_metric: Any
    locals: Any


def save_checkpoint(
    prefix: Path,
    epoch: int,
    symbol: sym.Symbol | None,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
    remove_amp_cast: bool = True,
) -> None:
    """Write a graph, unless it is None, and the values of its arguments and auxiliary states at an epoch."""
    text = None if symbol is None else symbol.tojson(remove_amp_cast)
    write_checkpoint(prefix, epoch, text, with_roles(arg_params, aux_params))


def read_params(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments and the auxiliary states in a checkpoint's file."""
    found: dict[str, dict[str, Any]] = {"arg": {}, "aux": {}}
    for key, array in as_arrays(load_named_stored(path), LEGACY).items():
        role, colon, name = key.partition(":")
        if not colon or role not in found:
            with kinds.naming(path):
                raise FormatError(f"{key!r} lacks a checkpoint's 'arg:' or 'aux:'. Use a block's load_parameters.")
        found[role][name] = array
    return found["arg"], found["aux"]


def load_params(prefix: Path, epoch: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments and the auxiliary states of a checkpoint."""
    return read_params(params_path(prefix, epoch))


def load_checkpoint(prefix: Path, epoch: int) -> tuple[sym.Symbol, dict[str, Any], dict[str, Any]]:
    """The graph, the arguments and the auxiliary states of a checkpoint."""
    return sym.load(f"{os.fspath(prefix)}-symbol.json"), *load_params(prefix, epoch)


__getattr__ = _submodule_importer(__name__)
