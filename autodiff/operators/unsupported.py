"""The families of MXNet's operators that are left out, so that asking for one says why it is missing."""

from __future__ import annotations

import re
from typing import NoReturn

from autodiff.core.errors import UnsupportedError

_FAMILIES = {
    "quantize|calibrate_entropy|intgemm": "MXNet's own int8 operators are not supported. Use contrib.quantization.",
    "^dgl_|edge_id": "graph sampling is not supported. Use DGL's own samplers.",
    "^imdecode$": "it is not supported, and fails in MXNet too. Use image.imdecode.",
    "^(mirr|npv|p?pmt|pv|rate)$": "it is not supported, since NumPy dropped it. Use numpy-financial.",
}


class _AbsentError(UnsupportedError, AttributeError):
    """A name that MXNet has, which `hasattr` reports as missing."""


def missing(namespace: str, name: str) -> NoReturn:
    """Raise the error for a name that `namespace` lacks."""
    for pattern, reason in _FAMILIES.items():
        if re.search(pattern, name, re.IGNORECASE):
            raise _AbsentError(f"{namespace}.{name}: {reason}")
    raise AttributeError(f"{namespace} has no attribute {name!r}")
