"""`sym`: graphs that are built first and run later. Every function of `nd` is here under the same name."""

from typing import Any as _Any

from autodiff import ndarray as _ndarray
from autodiff import numpy as _numpy
from autodiff import numpy_extension as _numpy_extension
from autodiff.symbol import namespaces as _namespaces
from autodiff.symbol.symbol import *
from autodiff.symbol.symbol import _Symbol

np = numpy = _namespaces.Namespace("autodiff.symbol.numpy", _numpy)
npx = numpy_extension = _namespaces.Namespace("autodiff.symbol.numpy_extension", _numpy_extension)
contrib, image, linalg, random, sparse = (
    _namespaces.member(_ndarray, name, __name__) for name in ("contrib", "image", "linalg", "random", "sparse")
)
vars(np)["_Symbol"] = _Symbol
pow = _namespaces.member(_ndarray, "power", __name__)


def __getattr__(name: str) -> _Any:
    """The function of `nd` with this name, on Symbols."""
    return globals().setdefault(name, _namespaces.member(_ndarray, name, __name__))


def __dir__() -> list[str]:
    return sorted({*globals(), *_namespaces.public_names(_ndarray)})
