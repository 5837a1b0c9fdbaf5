"""Writing the pair of files that holds a model."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import Any

from autodiff.formats.atomic import Path, atomic_write
from autodiff.operators.files import write_list


def params_path(prefix: Path, epoch: int, suffix: str = "params") -> str:
    """The name of the file that belongs to an epoch."""
    return f"{os.fspath(prefix)}-{epoch:04d}.{suffix}"


def with_roles(arguments: Mapping[str, Any], states: Mapping[str, Any]) -> dict[str, Any]:
    """Arrays under the names that a checkpoint has for them."""
    return {f"arg:{name}": x for name, x in arguments.items()} | {f"aux:{name}": x for name, x in states.items()}


def write_checkpoint(prefix: Path, epoch: int, text: str | None, arrays: Mapping[str, Any]) -> tuple[str, str]:
    """Write a graph's JSON and its arrays, and give their paths. Neither replaces a file until both are complete."""
    paths = (f"{os.fspath(prefix)}-symbol.json", params_path(prefix, epoch))
    with contextlib.ExitStack() as files:
        if text is not None:
            graph_file = files.enter_context(atomic_write(paths[0]))
            graph_file.write(text.encode())
            graph_file.flush()
        write_list(files.enter_context(atomic_write(paths[1])), arrays)
    return paths
