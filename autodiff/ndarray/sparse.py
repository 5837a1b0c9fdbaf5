"""`nd.sparse`. Every array is dense: type checks against these classes are false, and making one is refused."""

from __future__ import annotations

from typing import Annotated, Any, NoReturn, TypeAlias

from autodiff.core.errors import UnsupportedError
from autodiff.engine.attributes import Parsed
from autodiff.operators.unsupported import missing

__all__ = ["BaseSparseNDArray", "CSRNDArray", "RowSparseNDArray"]

_REFUSAL = "sparse storage is not supported. Use dense arrays, whose stype is 'default'."


def dense(stype: Any, asker: str | None = None) -> str:
    """The storage type "default", or an error if `stype` asks for another."""
    if stype in (None, "default"):
        return "default"
    raise UnsupportedError(f"got stype {stype!r}, but {_REFUSAL}").within(asker)


StorageType: TypeAlias = Annotated[str, Parsed(dense, "'default'")]


class BaseSparseNDArray:
    """MXNet's base class of sparse arrays. It has no instances."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise UnsupportedError(f"nd.sparse.{type(self).__name__}: {_REFUSAL}")


class CSRNDArray(BaseSparseNDArray):
    """MXNet's class of compressed sparse rows. It has no instances."""


class RowSparseNDArray(BaseSparseNDArray):
    """MXNet's class of arrays with few rows. It has no instances."""


def __getattr__(name: str) -> NoReturn:
    missing("nd", f"sparse.{name}")
