"""`sym.X` for each `nd.X`, and likewise for `np`, `npx` and the spaces below them, from the one declaration."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from autodiff import ndarray
from autodiff.core.errors import ArgumentTypeError, MXNetError
from autodiff.core.modes import modes, switched
from autodiff.engine.array import Array, Operand
from autodiff.engine.elementwise import Binary
from autodiff.engine.flattening import leaves
from autodiff.engine.operator import Operator
from autodiff.numpy.declaration import Function
from autodiff.operators.unsupported import missing
from autodiff.symbol.attributes import as_text, take_annotations
from autodiff.symbol.composer import Composer, Request, current_composer
from autodiff.symbol.symbol import Symbol

SUBSPACES = ("contrib", "image", "linalg", "op", "random", "sparse", "_internal")

_ONLY_FOR_ARRAYS = (
    "NDArray", "ndarray", "from_dlpack", "from_numpy", "load", "load_frombuffer", "save", "savez",
    "BaseSparseNDArray", "CSRNDArray", "RowSparseNDArray", "csr_matrix", "row_sparse_array",
)  # fmt: skip
_NAMED_WITH_UNDERSCORE = ("arange", "eye", "full", "histogram", "linspace", "ones", "split_v2", "zeros")


def _means_arrays(operands: list[Operand]) -> bool:
    """Whether a call says `sym` for `F`, as one may in a block that MXNet only ever ran hybridized."""
    if isinstance(modes.tracer, Composer):
        return False
    if operands:
        return all(isinstance(x, Array) for x in operands)
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "hybrid_forward":
        frame = frame.f_back
    return frame is not None and any(value is ndarray for value in frame.f_locals.values())


def symbolic(function: Callable[..., Any], hint: str | None) -> Callable[..., Any]:
    """`function`, giving Symbols. It also takes a `name` and attributes, and makes variables for missing inputs."""

    @functools.wraps(function, updated=())
    def call(*args: Any, name: str | None = None, attr: Any = None, **kwargs: Any) -> Any:
        operands = [x for x in leaves((args, kwargs)) if isinstance(x, Operand)]
        if _means_arrays(operands):
            return function(*args, **kwargs)
        composer, request = current_composer(), Request(name, hint, as_text(attr) | take_annotations(kwargs))
        with switched(tracer=composer), composer.requesting(request):
            if isinstance(function, Operator) and not isinstance(function, Function):  # which binds for itself
                result = _apply(function, args, kwargs)
            else:
                result = function(*args, **kwargs)
        for count, step in enumerate(request.nodes[:-1] if name else ()):
            step.name = f"{step.name}_step{count}"
        return result

    return call


def _apply(operator: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    signature = operator.signature
    for key in ("ctx", "device", *(() if "num_args" in signature.parsers else ("num_args",))):
        kwargs.pop(key, None)  # binding chooses the device, and the inputs count themselves
    if signature.variadic:
        keys = [key for key, value in kwargs.items() if isinstance(value, Symbol) and key not in signature.inputs]
        args += tuple(map(kwargs.pop, keys))
    try:
        if kwargs.pop("out", None) is not None:
            raise ArgumentTypeError("a Symbol cannot be written to out. Use the result instead.")
        return operator.apply(*signature.bind(args, kwargs, partial=True))
    except MXNetError as error:
        raise error.within(operator.title) from None


def member(source: ModuleType, name: str, path: str) -> Any:
    """What the space `path` has under `name`, given the module of functions on arrays that it mirrors."""
    found = None if name in _ONLY_FOR_ARRAYS or name.startswith("__") else getattr(source, name, None)
    if isinstance(found, ModuleType) and name in SUBSPACES:
        return sys.modules.get(f"{path}.{name}") or Namespace(f"{path}.{name}", found)
    if isinstance(found, ModuleType) or (found is None and name != "newaxis"):
        missing(path, name)
    if not callable(found) or inspect.isclass(found):
        return found
    if path == "autodiff.symbol.random" or isinstance(found, Binary) or (path, name) == ("autodiff.symbol", "power"):
        return symbolic(found, None)
    return symbolic(found, f"_{name}" if path == "autodiff.symbol" and name in _NAMED_WITH_UNDERSCORE else name)


def public_names(source: ModuleType) -> list[str]:
    """The names of the functions that a space mirrors."""
    names = [name for name in dir(source) if not name.startswith("_") and name not in _ONLY_FOR_ARRAYS]
    return [name for name in names if callable(getattr(source, name))]


class Namespace(ModuleType):
    """A module such as `sym.contrib`."""

    def __init__(self, path: str, source: ModuleType) -> None:
        super().__init__(path, f"The functions of `{source.__name__}`, on Symbols.")
        self._source, sys.modules[path] = source, self
        # Programs look in `__dict__` to see which operators there are.
        vars(self).update({name: member(source, name, path) for name in public_names(source)})

    def __getattr__(self, name: str) -> Any:
        return member(self._source, name, self.__name__)
