"""Importing the libraries that only some features need."""

from __future__ import annotations

import importlib
from typing import Any

from autodiff.core.errors import MissingExtraError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """The module of an optional library, or an error that says how to install the `extra` that has it.

    `purpose` opens the message, as in "Reading and writing images".
    """
    try:
        return importlib.import_module(module)
    except ImportError as cause:
        raise MissingExtraError(
            f"{purpose} needs {module.partition('.')[0]}, which cannot be imported ({cause}). "
            f'In a clone of autodiff, run: python -m pip install ".[{extra}]"'
        ) from cause
