"""`Array`: the storage, gradient and value access that both dialects' array classes share."""

from __future__ import annotations

import inspect
import math
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from autodiff.core import dtypes
from autodiff.core.device_arrays import HOST, DeviceArray, moved_to, window
from autodiff.core.devices import Device, require_same_memory, usable, usable_or_cpu
from autodiff.core.dtypes import Data, Shape, is_float
from autodiff.core.errors import (
    ArgumentError,
    ArgumentTypeError,
    AutogradError,
    MXNetError,
    NotScalarError,
    OutOfRangeError,
    ShapeError,
)
from autodiff.core.modes import modes, quiet
from autodiff.core.sparse_data import DENSE, STORAGES, SparseData, storage_type
from autodiff.core.storage import expose, no_copies_given, overwrite
from autodiff.engine.backward import BackwardPass
from autodiff.engine.lazy_copies import WITHHELD, LazyCopy, Withheld
from autodiff.engine.lost_writes import Origin, note_view
from autodiff.engine.signature import Attrs
from autodiff.engine.tape import Cotangent, Entry, Label, Leaf, Link, Retained, is_live
from autodiff.engine.transfers import Transfer
from autodiff.ir.value import Spec

if TYPE_CHECKING:
    from autodiff.engine.operator import Operator
    from autodiff.tracing.traced_tape import TracedTape

GRAD_REQUESTS = ("write", "add", "null")
ARRAY_TYPES: set[type] = set()  # the subclasses of Array
SPARSE_TYPES: dict[str, type[Array]] = {}  # those of each sparse storage, whose data is `SparseData`
_HELD = operator.attrgetter("_held")
_READS = "reads an array's value"


class Dialect:
    """A family of operators, and the array class of their results."""

    array_type: type[Array]
    addition: Label  # the operator that sums gradients
    array: Callable[..., Any]  # its `array` function, through which gradients reach the arrays in a list

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.name.upper()  # dialects are compared by identity, so a copy must be the same object


NUMPY, LEGACY = Dialect("numpy"), Dialect("legacy")


def default_dialect() -> Dialect:
    """The dialect of arrays that are made from no input, which `npx.set_np` chooses."""
    return NUMPY if modes.np_array else LEGACY


def traced_tape() -> TracedTape | None:
    """What stands for the tape, if this thread is tracing a graph."""
    return getattr(modes.tracer, "tape", None)


class StandIn:
    """Takes the place of an array's data, and has no values."""

    __slots__ = ()

    def unavailable(self) -> MXNetError:
        """The error for a use that needs them."""
        raise NotImplementedError

    def compute(self) -> Data:
        """Give its array real data, and return that. Only one that is merely put off can."""
        raise self.unavailable()


class Operand:
    """What operators take: an `Array`, or something symbolic that composes them instead."""

    __slots__ = ()
    __array_priority__ = 1000.0  # so that NumPy leaves `its_array + ours` to us
    dialect: ClassVar[Dialect]

    def _compose(self, operator: Operator, inputs: list[Any], attrs: Attrs, name: str | None) -> Any:
        raise NotImplementedError


class Array(Operand):
    """C-contiguous data, its device, and its place on the tape.

    `_data` is a NumPy array on the CPU and a `DeviceArray` on a GPU, where NumPy data that it is given is uploaded.
    In a trace it is a `StandIn`. Both have as much of NumPy's interface as the engine uses, and so share its type.
    `_held` is the same, or something `Withheld` that has its shape and dtype and gives it on request.
    """

    __slots__ = ("__weakref__", "_aliased", "_device", "_held", "_link", "_origin", "_remake")
    _remake: Callable[[Shape], Array]  # set if it was made with sizes of 0, which MXNet 1.x takes for unknown

    def __init__(
        self, data: Data | DeviceArray | SparseData | StandIn | Withheld, device: Device, link: Link | None = None
    ) -> None:
        if device._backend is not HOST and isinstance(data, np.ndarray):
            data = moved_to(device._backend, data)
        self._held: Any = data
        self._device = device
        self._link = link
        self._aliased = False  # whether it is a view or has had one
        self._origin: Origin | None = None  # set if it is a copy of what NumPy would have shared

    def __init_subclass__(cls) -> None:
        ARRAY_TYPES.add(cls)

    @property
    def _data(self) -> Data:
        held: Data = self._held
        return self._settle() if type(held) in WITHHELD else held

    @_data.setter
    def _data(self, data: Data) -> None:
        self._held = data

    def _settle(self) -> Data:
        """Take the data that was withheld. Threads that do so together all get the same."""
        while type(held := self._held) in WITHHELD:
            data = held.take()
            with no_copies_given():
                if self._held is held:
                    self._held = data
        return held

    @property
    def shape(self) -> Shape:
        """The size of each axis."""
        return self._held.shape

    @property
    def _spec(self) -> Spec:
        return Spec(self._held.shape, self._held.dtype)

    @property
    def dtype(self) -> Any:
        """The type of the elements."""
        return self._held.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._held.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._held.shape)

    @property
    def device(self) -> Device:
        """Where the array lives."""
        return self._device

    ctx = context = device

    @property
    def stype(self) -> str:
        """The storage type: "default" for a dense array."""
        return DENSE

    def _apply_sparsely(self, operator: Operator, inputs: list[Any], attrs: Attrs, device: Device | None) -> Any:
        """Make a call that has this array, a sparse one, among its inputs."""
        raise NotImplementedError

    def _buffer(self, action: str = _READS) -> Data:
        """The data itself, wherever it lies. A trace cannot know values, so it ends here."""
        if modes.tracer is not None:
            modes.tracer.materialize(action)
        data = self._data
        if isinstance(data, StandIn):
            return data.compute()
        return data

    def _read(self, action: str = _READS) -> Data:
        """The values on the host. Those of a GPU are a copy, which refuses writes since they would be lost."""
        data = self._buffer(action)
        if type(data) is not np.ndarray:
            data = moved_to(HOST, data)
            data.flags.writeable = False
        return data

    def _beside(self, device: Device) -> Self:
        """This array if `device` can compute with it, or else a recorded copy there."""
        if self._device._backend is device._backend:
            return self
        data = moved_to(device._backend, self._buffer(f"copies an array from {self._device} to {device}"))
        if not modes.recording or self._link is None:
            return type(self)(data, device)
        entry = Transfer(Label("_copyto", self.dialect, "copyto"), self._link, self._device._backend)
        return type(self)(data, device, (entry, 0))

    def asnumpy(self) -> Data:
        """A copy, as a NumPy array."""
        if modes.tracer is None:
            held = self._held
            if type(held) is np.ndarray:
                return held.copy()
            if type(held) is LazyCopy:
                return held.take()
        data = self._buffer()
        return data.copy() if type(data) is np.ndarray else moved_to(HOST, data)

    def item(self, *index: Any) -> Any:
        """One element as a Python number; the only one by default."""
        try:
            return self._read().item(*index) if index else self._only("item").item()
        except IndexError:
            raise OutOfRangeError(f"item: index {index} is out of range for shape {self.shape}.") from None

    def asscalar(self) -> Any:
        """The only element, as a NumPy scalar."""
        return self._only("asscalar")

    def tolist(self) -> Any:
        """The elements as nested lists."""
        return self._read().tolist()

    def wait_to_read(self) -> None:
        """Wait until it is computed, which on the CPU it is already."""
        if isinstance(self._held, DeviceArray):
            self._held.backend.synchronize()

    def _only(self, asker: str) -> Any:
        if self.size != 1:
            raise NotScalarError(f"{asker}: an array of shape {self.shape} is not one value. Index or reduce it first.")
        return self._read().reshape(-1)[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Data:
        if modes.recording and is_live(self._link):
            self._refuse_scipy()
        if copy is False:
            if self._device._backend is not HOST:
                raise ArgumentError(f"NumPy cannot share memory on {self._device}. Leave copy=False out.")
            expose(self._read())
            return np.asarray(self._data, dtype, copy=False)
        return np.array(self._read(), dtype)

    def _refuse_scipy(self) -> None:
        """SciPy converts its arguments itself, so unlike NumPy it gives us no result to guard."""
        frame = inspect.currentframe()
        caller = frame and frame.f_back and frame.f_back.f_back
        if caller and is_float(self._held.dtype) and str(caller.f_globals.get("__name__")).startswith("scipy."):
            raise AutogradError(
                "SciPy computes from this recorded array's values, so no gradient can pass through its result. "
                "Write that step with operators, or pass x.detach() if none is wanted."
            )

    def __bool__(self) -> bool:
        return self.size != 0 and bool(self._only("bool"))

    def __float__(self) -> float:
        return float(self._only("float"))

    def __int__(self) -> int:
        return int(self._only("int"))

    def __index__(self) -> int:
        if self._data.dtype.kind not in "iu" or self.size != 1:
            raise ArgumentTypeError(f"an array of shape {self.shape} and dtype {self._data.dtype} is not one integer.")
        return int(self)

    def __format__(self, spec: str) -> str:
        return format(self._only("format"), spec) if spec else str(self)

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentTypeError("len: a 0-d array has no length. Use size.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self._read(), self._device)

    @property
    def _leaf(self) -> Leaf | None:
        if self._link and isinstance(self._link[0], Leaf):
            return self._link[0]
        return None

    def _retaining_leaf(self) -> Leaf | None:
        if self._link is None:
            return None
        entry, position = self._link
        if isinstance(entry, Entry) and entry.retained and position in entry.retained:
            return entry.retained[position].leaf
        return None

    @property
    def grad(self) -> Any:
        """The gradient buffer that `attach_grad` made, or None."""
        if modes.tracer is not None:
            if (tape := traced_tape()) and self.stype == DENSE:
                return tape.buffer_of(self)
            self._read("reads a gradient")
        leaf = self._leaf or self._retaining_leaf()
        if leaf is None or (leaf.request == "null" and self.dialect is NUMPY):
            return None
        if type(leaf.grad) is type(self) or leaf.grad.stype != DENSE:
            return leaf.grad
        return self.dialect.array_type(leaf.grad._data, self._device)

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Make this array a variable, whose `grad` each backward pass overwrites ("write") or adds to ("add").

        A recorded `nd` array is cut off from what it was computed from. An `np` array passes its gradient on too.
        The gradient has the storage `stype`, by default this array's.
        """
        if (tape := traced_tape()) and self.stype == DENSE and tape.attach(self, grad_req, stype):
            return
        self._buffer("attaches a gradient")
        link = self._link
        mark_variable(self, self._zeros(stype and storage_type(stype, "attach_grad")), grad_req)
        if self.dialect is NUMPY and link and isinstance(entry := link[0], Entry) and is_live(link):
            assert self._leaf
            entry.retained = {**(entry.retained or {}), link[1]: Retained(self._leaf, weakref.ref(self))}
            self._link = link

    def _is_copied_slice(self) -> bool:
        """Whether it is a slice of a live array that NumPy would share with it, and we had to copy."""
        return False

    def _zeros(self, stype: str | None = None) -> Array:
        """A new array like this one, perhaps in another storage, that is no part of a tape or a trace."""
        if (stype := stype or self.stype) != DENSE:
            return SPARSE_TYPES[stype](STORAGES[stype].zeros(self.shape, self._data.dtype), self._device)
        return self.dialect.array_type(self._device._full(self.shape, self._data.dtype, 0), self._device)

    def backward(self, out_grad: Any = None, retain_graph: bool = False, train_mode: bool = True) -> None:
        """Compute the gradients of the variables this array depends on; `out_grad` defaults to ones."""
        backward([self], [out_grad], retain_graph, train_mode)

    def _alias(self, dialect: Dialect, linked: bool) -> Any:
        """Another array over the same memory, with or without this one's place on the tape."""
        if modes.tracer is not None:
            return modes.tracer.alias(self, dialect, linked)
        alias = dialect.array_type(self._buffer(), self._device, self._link if linked else None)
        self._share_with(alias)
        return alias

    def _share_with(self, view: Array) -> None:
        """Note that `view` lies in this array's memory."""
        if self._origin is not None:
            note_view(self, view)
        view._aliased = self._aliased = True

    def detach(self) -> Any:
        """The same memory, cut off from the tape."""
        return self._alias(self.dialect, linked=False)

    def as_np_ndarray(self) -> Any:
        """The same memory as an `np.ndarray`."""
        return self if self.dialect is NUMPY else self._alias(NUMPY, linked=True)

    def as_nd_ndarray(self) -> Any:
        """The same memory as a legacy `NDArray`."""
        return self if self.dialect is LEGACY else self._alias(LEGACY, linked=True)

    def _require_writable(self, recorded: bool) -> None:
        """Refuse a write that a gradient would miss. `recorded` says whether the new values are on the tape."""
        if modes.written is not None:
            modes.written.append(weakref.ref(self))
        if not modes.recording:
            return
        if self._leaf:
            raise AutogradError(
                f"an array of shape {self.shape} is a variable, so it cannot be changed in place while recording. "
                "Write `x = x + y` for `x += y`, or write under autograd.pause()."
            )
        if self._aliased and (recorded or is_live(self._link)):
            raise AutogradError(
                f"an array of shape {self.shape} shares its memory with another, so it cannot be changed in place "
                "while recording. Write `x = x + y` for `x += y`, or write to a copy."
            )

    def _assign(self, value: Array) -> None:
        """Overwrite the elements with those of `value`, which has the same shape and dtype."""
        recorded = modes.recording and value._link is not None
        self._require_writable(recorded)
        value = value._beside(self._device)
        if modes.tracer is None or not modes.tracer.write(self, value):
            self._require_writable(recorded)  # a stand-in has become the real array by now
            overwrite(self._buffer(), value._buffer())
        if modes.recording:
            self._link = value._link


def data_of(arrays: Sequence[Array]) -> list[Data]:
    """The `_data` of each array, at less cost."""
    held = [*map(_HELD, arrays)]
    return held if WITHHELD.isdisjoint(map(type, held)) else [x._data for x in arrays]


def _restore(kind: type[Array], data: Data, device: Device) -> Array:
    return kind(np.array(data, order="C"), usable_or_cpu(device))


def from_data(source: Any, dtype: object, dialect: Dialect, device: Device | None = None) -> Any:
    """A new array of `dtype` with a copy of `source`: numbers, nested lists or a NumPy array."""
    dtype = dtypes.as_dtype(dtype)
    try:
        if source is None or isinstance(source, str | bytes) or np.iscomplexobj(source):
            raise TypeError("it holds no real numbers")
        data = quiet().run(np.array, source, dtype, order="C")
    except MXNetError:
        raise
    except (TypeError, ValueError, OverflowError) as cause:
        kind = ArgumentTypeError if isinstance(cause, TypeError) else ArgumentError
        raise kind(f"cannot make a {dtype} array from this {type(source).__name__}: {cause}") from None
    array = dialect.array_type(data, usable(device))
    if modes.tracer is not None:
        return modes.tracer.constant(array)
    return array


def mark_variable(variable: Array, grad: Array, request: str) -> None:
    """Make `variable` a leaf of the tape whose gradient goes to `grad`."""
    data = variable._buffer("attaches a gradient")
    buffer = grad._buffer()
    require_same_memory(variable._device, grad._device)
    if request not in GRAD_REQUESTS:
        raise ArgumentError(f"grad_req must be one of {', '.join(map(repr, GRAD_REQUESTS))}, got {request!r}.")
    if not is_float(data.dtype) and request != "null":
        raise ArgumentTypeError(f"an array of {data.dtype} has no gradient. Cast it with astype('float32') first.")
    if (data.shape, data.dtype) != (buffer.shape, buffer.dtype):
        raise ShapeError(
            f"a gradient of {buffer.dtype} {buffer.shape} does not fit a variable of {data.dtype} {data.shape}. "
            "Make it with zeros_like."
        )
    variable._link = (Leaf(grad, request), 0)


def start_backward(heads: Sequence[Array], head_grads: Sequence[object], create_graph: bool) -> BackwardPass:
    """Check the heads of a backward pass and their cotangents, which default to ones."""
    seeds: list[tuple[Link, Cotangent]] = []
    for head, given in zip(heads, head_grads, strict=True):
        head._buffer("computes gradients")
        if head._link is None:
            raise AutogradError(
                "backward: this array is not on the tape. Call attach_grad() on the variables, "
                "and compute it from them inside `with autograd.record():`."
            )
        seeds.append((head._link, _seed(head, given, create_graph)))
    return BackwardPass(seeds, heads[0].dialect.addition, create_graph)


def _seed(head: Array, given: object, create_graph: bool) -> Cotangent:
    """The cotangent of a head, in memory of its own, since the pass may overwrite what was given."""
    shape, dtype = head._held.shape, head._held.dtype
    if given is None:
        return head._device._full(shape, dtype, 1), None
    if isinstance(given, Array) and given.stype == DENSE and given._spec == head._spec:
        given = given._beside(head._device)
        return given._buffer().copy(), given._link if create_graph else None
    seed = from_data(given, dtype, NUMPY, head._device)._data
    if seed.shape != shape and not seed.size == head.size == 1:
        raise ShapeError(f"backward: a head gradient of shape {seed.shape} needs its head's shape, {shape}.")
    return window(seed, 0, shape, dtype), None


def backward(heads: Sequence[Array], head_grads: Sequence[object], retain_graph: bool, train_mode: bool) -> None:
    """Fill the gradient buffers of the variables that `heads` depend on."""
    if modes.tracer and (tape := traced_tape()) and tape.backward(heads, head_grads, retain_graph, train_mode):
        return
    sweep = start_backward(heads, head_grads, create_graph=False)
    before = modes.recording, modes.training
    modes.recording = False
    modes.training = train_mode
    try:
        sweep.into_leaves(retain_graph)
    finally:
        modes.recording, modes.training = before
