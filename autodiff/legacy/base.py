"""The small names that programs import from MXNet's `base`."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.errors import MXNetError, NotImplementedForSymbol
from autodiff.gluon.downloads import data_dir

__all__ = [
    "MXNetError",
    "NotImplementedForSymbol",
    "data_dir",
    "integer_types",
    "mx_real_t",
    "numeric_types",
    "py_str",
    "string_types",
]

string_types = (str,)
integer_types = (int, np.int32, np.int64)
numeric_types = (float, int, np.generic)
mx_real_t = np.float32


def py_str(text: bytes) -> str:
    """Bytes decoded as UTF-8."""
    return text.decode()


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]
