"""Arrays and Symbols that MXNet pickled. Each is made blank, and then given its bytes or its JSON as a `handle`."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

from autodiff import ndarray, numpy, symbol
from autodiff.core.devices import CPU
from autodiff.core.errors import FormatError
from autodiff.core.modes import switched
from autodiff.engine.array import NUMPY, Array

_LIST_OF_ONE = struct.pack("<3Q", 0x112, 0, 1)
_NO_NAMES = struct.pack("<Q", 0)
_VERSION_2, _VERSION_3 = (struct.pack("<I", magic) for magic in (0xF993FAC9, 0xF993FACA))


def _handle(blank: object, state: Any) -> Any:
    if not isinstance(state, Mapping) or not isinstance(state.get("handle"), bytes | bytearray | str):
        raise FormatError(f"this pickled {type(blank).__name__} has no contents. Save it again with MXNet.")
    return state["handle"]


def _fill_array(array: Array, state: Any) -> None:
    record = bytes(_handle(array, state))
    if array.dialect is NUMPY and record.startswith(_VERSION_2):  # in which a 0-d array would read as none
        record = _VERSION_3 + record[len(_VERSION_2) :]
    with switched(tracer=None):
        (stored,) = ndarray.load_frombuffer(_LIST_OF_ONE + record + _NO_NAMES, keep_bfloat16=True)
    Array.__init__(array, stored._buffer(), stored._device)


def _fill_symbol(blank: symbol.Symbol, state: Any) -> None:
    blank._outputs = symbol.load_json(_handle(blank, state))._outputs


def accept_mxnet_pickles() -> None:
    """Let `pickle` restore them. Our own pickles never set a state."""
    Array.__init__.__defaults__ = (CPU, None)  # a blank is made as `NDArray(None)`
    fillers = {ndarray.NDArray: _fill_array, numpy.ndarray: _fill_array, symbol.Symbol: _fill_symbol}
    for kind, fill in fillers.items():
        kind.__setstate__ = fill  # type: ignore[attr-defined]
