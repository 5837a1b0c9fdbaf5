"""`Backend`, what the engine asks of a device; `HOST`, the CPU's; and `DeviceArray`, the data of any other."""

from __future__ import annotations

import importlib
import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

import numpy as np

from autodiff.core.dtypes import Data, DType, Scalar, Shape
from autodiff.core.errors import ArgumentTypeError, ShapeError

if TYPE_CHECKING:
    from autodiff.compiler.plan import InPlace, Plan
    from autodiff.ir.program import Program
    from autodiff.ir.value import Value


class Backend(Hashable, Protocol):
    """A memory, and a way to run Programs on the data in it."""

    def empty(self, shape: Shape, dtype: DType, /) -> Any:
        """New data."""

    def compile(
        self,
        program: Program,
        seeds: Sequence[Value] = (),
        grads: Mapping[int, Value] | None = None,
        steady: Collection[int] = (),
    ) -> Plan:
        """The Plan of `program`.

        With `grads`, values computed from the program's and from `seeds`, it has a backward half too.
        Work that depends only on the `steady` inputs need be redone only after one of them was written.
        """

    def compile_update(self, program: Program) -> Plan:
        """The Plan that writes each output of `program` over the input in the same position."""

    def compile_in_place(self, program: Program, in_place: InPlace, steady: Collection[int], /) -> Plan:
        """The Plan whose second table writes the last outputs of `program` over inputs."""


class DeviceBackend(Backend, Protocol):
    """A back end whose data is `DeviceArray`s. It works in the order of the calls, but they may return first."""

    def copy(self, target: DeviceArray, source: Data | DeviceArray) -> None:
        """Overwrite `target` with as many contiguous bytes from any device."""

    def fill(self, target: DeviceArray, number: Scalar) -> None:
        """Set every element."""

    def download(self, source: DeviceArray) -> Data:
        """A copy on the host, once the work before it is done."""

    def synchronize(self) -> None:
        """Wait for all work."""

    def to_dlpack(self, data: DeviceArray, **options: Any) -> object:
        """A capsule for another library."""


class _Host:
    """The CPU, whose data is NumPy's arrays. Its compiler loads when a program first needs it."""

    empty: Any = staticmethod(np.empty)

    def compile(self, *args: Any, **kwargs: Any) -> Plan:
        return importlib.import_module("autodiff.backends.cpu.backend").CPU_BACKEND.compile(*args, **kwargs)

    def compile_update(self, program: Program) -> Plan:
        return importlib.import_module("autodiff.backends.cpu.backend").CPU_BACKEND.compile_update(program)

    def compile_in_place(self, *args: Any) -> Plan:
        return importlib.import_module("autodiff.backends.cpu.backend").CPU_BACKEND.compile_in_place(*args)

    def __reduce__(self) -> str:
        return "HOST"


HOST: Backend = _Host()


class DeviceArray:
    """C-contiguous elements at an `address` that the host cannot read. They last as long as their `keeper`.

    A view's keeper is its `base`. It has the few methods of NumPy's arrays that the engine uses on any data, but NumPy
    itself refuses it.
    """

    __slots__ = ("__weakref__", "address", "backend", "base", "dtype", "keeper", "shape")
    __array_ufunc__ = None

    def __init__(self, backend: DeviceBackend, address: int, shape: Shape, dtype: DType, keeper: object = None) -> None:
        self.backend = backend
        self.address = address
        self.shape = shape
        self.dtype = dtype
        self.keeper = keeper
        self.base = keeper if type(keeper) is DeviceArray else None

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The number of bytes."""
        return math.prod(self.shape) * self.dtype.itemsize

    def window(self, start: int, shape: Shape, dtype: DType) -> DeviceArray:
        """A view that begins `start` bytes in."""
        if not 0 <= start <= self.nbytes - math.prod(shape) * dtype.itemsize:
            raise ShapeError(f"{dtype} {shape} at byte {start} does not lie within {self.nbytes} bytes.")
        return DeviceArray(self.backend, self.address + start, shape, dtype, self.base or self)

    def overlaps(self, other: DeviceArray) -> bool:
        """Whether the two have a byte in common."""
        return max(self.address, other.address) < min(self.address + self.nbytes, other.address + other.nbytes)

    def copy(self) -> DeviceArray:
        """The same elements in new memory."""
        copy: DeviceArray = self.backend.empty(self.shape, self.dtype)
        self.backend.copy(copy, self)
        return copy

    def tobytes(self) -> bytes:
        """The elements' bytes."""
        return self.backend.download(self).tobytes()

    def __setitem__(self, everything: Any, value: Scalar | Data | DeviceArray) -> None:
        assert everything is ..., "only a whole array is written; take a window first"
        if isinstance(value, DeviceArray):
            assert (value.size, value.dtype) == (self.size, self.dtype)
            self.backend.copy(self, value)
        elif np.size(value) == 1:
            self.backend.fill(self, np.asarray(value).astype(self.dtype).item())
        else:
            self.backend.copy(self, np.ascontiguousarray(np.broadcast_to(value, self.shape), self.dtype))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise ArgumentTypeError(f"this works only on the CPU. Copy the array there from {self.backend} first.")

    def __deepcopy__(self, memo: dict[int, Any]) -> DeviceArray:
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise ArgumentTypeError(f"memory on {self.backend} cannot be pickled. Pickle the array that holds it.")

    def __repr__(self) -> str:
        return f"<{self.dtype}{list(self.shape)} on {self.backend}>"


COMPUTED = frozenset({np.ndarray, DeviceArray})  # the types of data that has values, unlike a trace's stand-ins


def backend_of(data: Data | DeviceArray) -> Backend:
    """Where `data` lies."""
    return data.backend if isinstance(data, DeviceArray) else HOST


def moved_to(backend: Backend, data: Any) -> Any:
    """`data` itself if it lies there already, or else a copy there."""
    if backend_of(data) is backend:
        return data
    if backend is HOST:
        return data.backend.download(data)
    copy = backend.empty(data.shape, data.dtype)
    copy.backend.copy(copy, contiguous(data))
    return copy


def contiguous(data: Any) -> Any:
    """`data` in C order, copied only if need be."""
    return data if type(data) is DeviceArray else np.asarray(data, order="C")


def window(data: Any, start: int, shape: Shape, dtype: DType) -> Any:
    """A view of contiguous `data` that begins `start` bytes in."""
    if type(data) is DeviceArray:
        return data.window(start, shape, dtype)
    return np.ndarray(shape, dtype, data, start)
