"""MXNet's description of nested arguments and results, which libraries store beside an exported block.

A format is 0 for an array, -1 for anything else, n for a Symbol with n outputs, or a list of formats.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from autodiff.core.errors import ArgumentError
from autodiff.engine.array import Array, Operand


def format_of(value: Any) -> Any:
    """The format of a call's arguments or of its result."""
    if isinstance(value, list | tuple):
        return list(map(format_of, value))
    if not isinstance(value, Operand):
        return -1
    return 0 if isinstance(value, Array) or len(value) == 1 else len(value)  # type: ignore[arg-type]


def _flatten(args: Any, inout_str: str = "input") -> tuple[list[Any], Any]:
    """The arrays, Symbols and Nones in nested lists, and the format."""
    if isinstance(args, list | tuple):
        return [leaf for item in args for leaf in _flatten(item, inout_str)[0]], format_of(args)
    if not isinstance(args, Operand | None):
        raise ArgumentError(
            f"a block's {inout_str} holds a {type(args).__name__}. Use arrays, or nested lists of them."
        )
    return [args], format_of(args)


def _regroup(args: Sequence[Any], fmt: Any, *, with_nones: bool = True) -> Any:
    """The nested lists that `_flatten` was given. The outputs of an exported graph come without their Nones."""

    def take(count: int, leaves: Iterator[Any]) -> list[Any]:
        taken = list(itertools.islice(leaves, count))
        if len(taken) < count:
            raise ArgumentError(f"{len(args)} values are too few for the format {fmt}.")
        return taken

    def build(part: Any, leaves: Iterator[Any]) -> Any:
        if isinstance(part, list):
            return [build(item, leaves) for item in part]
        if part < 0 and not with_nones:
            return None
        return take(part, leaves) if part > 0 else take(1, leaves)[0]

    return build(fmt, iter(args))
