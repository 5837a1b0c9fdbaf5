"""The small names that programs import from MXNet's `base`."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from autodiff.core.errors import MXNetError

__all__ = ["MXNetError", "data_dir", "integer_types", "mx_real_t", "numeric_types", "py_str", "string_types"]

string_types = (str,)
integer_types = (int, np.int32, np.int64)
numeric_types = (float, int, np.generic)
mx_real_t = np.float32


def py_str(text: bytes) -> str:
    """Bytes decoded as UTF-8."""
    return text.decode()


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def data_dir() -> str:
    """Where downloads are kept: `$MXNET_HOME`, or `~/.mxnet`, so that what MXNet fetched is found."""
    return os.environ.get("MXNET_HOME") or os.path.join(os.path.expanduser("~"), ".mxnet")
