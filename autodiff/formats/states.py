"""The file of optimizer states: a tree of plain values and arrays, with no pickle in it.

It is an 8-byte magic, then little-endian u32 version, u32 CRC-32 of the rest and u64 length of the JSON tree,
then that tree, then the bytes of its arrays in the order in which it names them.
"""

from __future__ import annotations

import io
import json
import math
import struct
import zlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from autodiff.core.dtypes import Data, as_dtype, is_supported
from autodiff.core.errors import ArgumentTypeError, FormatError

Tagged: TypeAlias = tuple[Data, str]  # an array's data, and a word for the kind of array it was
Tagger: TypeAlias = Callable[[Any], Tagged | None]

_HEADER = struct.Struct("<8sIIQ")
_MAGIC, _VERSION = b"ADSTATES", 1


def _to_json(value: Any, tag: Tagger, arrays: list[Data]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list | tuple | dict):
        kind = "dict" if isinstance(value, dict) else "list" if isinstance(value, list) else "tuple"
        return {kind: [_to_json(item, tag, arrays) for item in (value.items() if isinstance(value, dict) else value)]}
    tagged = tag(value)
    if tagged is None or not is_supported(tagged[0].dtype):
        raise ArgumentTypeError(
            f"an optimizer state of type {type(value).__name__} cannot be saved. "
            "Make states of arrays, numbers, strings, tuples, lists and dicts."
        )
    arrays.append(tagged[0])
    return {"array": [tagged[0].dtype.name, tagged[0].shape, tagged[1]]}


def holds(value: Any, tag: Tagger) -> bool:
    """Whether `encode` can take `value`."""
    try:
        _to_json(value, tag, [])
    except ArgumentTypeError:
        return False
    return True


def encode(tree: Any, tag: Tagger) -> bytes:
    """The bytes of `tree`. `tag` gives the data of each leaf that is an array."""
    arrays: list[Data] = []
    text = json.dumps(_to_json(tree, tag, arrays)).encode()
    body = b"".join([text, *[data.astype(data.dtype.newbyteorder("<"), copy=False).tobytes() for data in arrays]])
    return _HEADER.pack(_MAGIC, _VERSION, zlib.crc32(body), len(text)) + body


def decode(content: bytes, untag: Callable[[Data, str], Any]) -> Any:
    """The tree that `encode` was given. `untag` makes each array from its data and its tag."""
    if content[:1] == b"\x80":
        raise FormatError(
            "these optimizer states are a pickle, as MXNet writes them, and loading one could run any code. "
            "Load the parameters alone, and let the optimizer start afresh."
        )
    if len(content) < _HEADER.size or not content.startswith(_MAGIC):
        raise FormatError("this is not a file of optimizer states. Give one that save_states wrote.")
    _, version, checksum, length = _HEADER.unpack_from(content)
    if version != _VERSION:
        raise FormatError(f"these optimizer states are in format {version}. Load them with a later autodiff.")
    if zlib.crc32(memoryview(content)[_HEADER.size :]) != checksum:
        raise FormatError("the optimizer states are cut short or damaged. Use another copy.")
    stream = io.BytesIO(content)
    stream.seek(_HEADER.size)

    def build(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        ((kind, items),) = node.items()
        if kind != "array":
            return {"dict": dict, "list": list, "tuple": tuple}[kind](map(build, items))
        dtype, shape = as_dtype(items[0]), items[1]
        data = np.frombuffer(stream.read(math.prod(shape) * dtype.itemsize), dtype.newbyteorder("<"))
        return untag(data.reshape(shape).astype(dtype), items[2])

    try:
        return build(json.loads(stream.read(length)))
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as cause:
        raise FormatError(f"the optimizer states are damaged ({cause!r}). Use another copy.") from None
