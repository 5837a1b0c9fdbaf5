"""Parameters, whose shapes may stay unknown until their first use."""

from __future__ import annotations

import operator
import os
import threading
import uuid
import warnings
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from autodiff import initializer
from autodiff.core.device_arrays import HOST, moved_to
from autodiff.core.devices import CPU, Device, as_devices, current_device, usable, usable_or_cpu
from autodiff.core.dtypes import FLOAT32, Data, DType, Shape, as_dtype, is_float
from autodiff.core.errors import (
    ArgumentError,
    ArgumentTypeError,
    AutogradError,
    DeferredInitializationError,
    MXNetError,
    ShapeError,
    UnsupportedError,
)
from autodiff.core.interrupts import uninterrupted
from autodiff.core.lazy import cached_property
from autodiff.core.modes import modes, switched
from autodiff.core.sparse_checks import index_vector
from autodiff.core.sparse_data import CSR, DENSE, RowSparse, distinct, storage_type
from autodiff.engine.array import GRAD_REQUESTS, Array, Dialect, Operand, default_dialect, from_data, mark_variable
from autodiff.engine.storage_types import sparse_array
from autodiff.engine.tape import is_live
from autodiff.engine.unshaped import Unshaped, unknown_shape
from autodiff.gluon.on_symbols import parameter_symbol
from autodiff.gluon.parameter_files import assign, without_roles
from autodiff.gluon.recorded_values import as_traced, link_values, set_traced_values
from autodiff.operators.row_access import read_rows
from autodiff.public_paths import submodule_importer as _submodule_importer
from autodiff.tracing.state import Variable
from autodiff.tracing.tracer import GraphTracer, outside_trace
from autodiff.tracing.watchers import Watchers

__all__ = ["Constant", "DeferredInitializationError", "Parameter"]

_UNKNOWN = -1

_initializing = threading.RLock()  # threads that share a block's first call must share its first values too
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_initializing.acquire, after_in_parent=_initializing.release, after_in_child=_initializing.release
    )

tensor_types = (Operand,)  # for `isinstance`: every array and Symbol

# What may change a parameter's values as soon as its initializer has made them. A copy of the parameter has no hook.
first_value_hooks: weakref.WeakKeyDictionary[Parameter, Callable[[Data], None]] = weakref.WeakKeyDictionary()


class Parameter(Variable):
    """A trainable array of a block, with a copy and a gradient on each of its devices.

    A size of 0 or -1 in `shape` is unknown; with `allow_deferred_init` the first forward pass fills it in.
    `init` is its own initializer, which wins over the one given to `Block.initialize`.
    `grad_stype` is the storage of its gradient. With `stype="row_sparse"`, it is read with `row_sparse_data`.
    """

    _is_prefixed = False  # whether a `ParameterDict` named it after its block
    _holders = 0  # how many attributes of blocks it is
    _trainer: Any = None
    _var: Any = None

    _generation = 0  # counts changes to any parameter's arrays or gradients, so a Trainer need not look at each

    def __init__(
        self,
        name: str = "weight",
        grad_req: str = "write",
        shape: int | Iterable[int] | None = None,
        dtype: Any = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Any = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        if isinstance(name, Array | np.ndarray | list | tuple):
            raise ArgumentTypeError(
                f"Parameter: the first argument is its name, got a {type(name).__name__}. For first values, write "
                "Parameter(shape=values.shape, init=mx.init.Constant(values))."
            )
        stype, grad_stype = (storage_type(given, f"Parameter {name!r}") for given in (stype, grad_stype))
        if stype == CSR.stype:
            raise UnsupportedError(f"Parameter {name!r}: a csr parameter cannot be read or trained. Use 'row_sparse'.")
        self.name, self.lr_mult, self.wd_mult, self.init = name, lr_mult, wd_mult, init
        self._allow_deferred_init, self._differentiable = allow_deferred_init, differentiable
        self._stype, self._grad_stype = stype, grad_stype
        self._watchers = Watchers()
        self._data: list[Any] | None = None  # one array for each device
        self._ctx_list: list[Device] = []
        self._deferred_init: tuple[Any, ...] = ()  # the initializer or the values that wait for a shape
        self._dialect: Dialect | None = None  # that of its block's latest input
        self._dtype = FLOAT32 if dtype is None else as_dtype(dtype)
        self._shape: Shape | None = None
        self._grad_req = "null"
        self.grad_req = grad_req
        if shape is not None:
            self.shape = shape

    def _settings(self) -> dict[str, object]:
        return {"grad_req": self._grad_req, "lr_mult": self.lr_mult, "wd_mult": self.wd_mult, "name": self.name}

    def _current_arrays(self) -> list[Array]:
        return self._data or []

    def __repr__(self) -> str:
        return f"{type(self).__name__} {self.name} (shape={self.shape}, dtype={self._dtype})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_holders"}  # the blocks that come along count

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        devices = [*map(usable_or_cpu, self._ctx_list)]  # as its arrays were loaded
        self._ctx_list = list(dict.fromkeys(devices))
        self._data = self._data and [self._data[devices.index(device)] for device in self._ctx_list]
        self._attach_gradients()  # arrays are copied and pickled without their place on the tape

    @property
    def shape(self) -> Any:
        """Its sizes. Unknown ones show as 0, or as -1 under NumPy semantics; setting it can only fill those in."""
        if self._shape is None or modes.np_shape:
            return self._shape
        return tuple(max(size, 0) for size in self._shape)

    @shape.setter
    def shape(self, shape: Any) -> None:
        try:
            sizes = [*map(operator.index, shape if isinstance(shape, Iterable) else [shape])]
        except TypeError:
            raise ArgumentTypeError(
                f"Parameter {self.name!r}: shape must hold integers, got {shape!r}. Use -1 for an unknown size."
            ) from None
        self._learn_shape(tuple(size or _UNKNOWN for size in sizes))

    def _learn_shape(self, shape: Shape) -> None:
        known = self._shape if self._shape is not None else (_UNKNOWN,) * len(shape)
        clash = len(known) != len(shape) or any(
            _UNKNOWN not in pair and pair[0] != pair[1] for pair in zip(known, shape, strict=True)
        )
        if clash or min(shape, default=0) < _UNKNOWN:
            raise ShapeError(f"Parameter {self.name!r} has shape {self.shape}, so it cannot take shape {shape}.")
        self._shape = tuple(map(max, known, shape))

    @property
    def _shape_is_known(self) -> bool:
        return self._shape is not None and _UNKNOWN not in self._shape

    @property
    def dtype(self) -> Any:
        """The type of its elements; setting it is the same as `cast`."""
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self.cast(dtype)

    @property
    def grad_req(self) -> str:
        """Whether a backward pass will "write" its gradient, "add" to it, or skip it ("null")."""
        return self._grad_req

    @grad_req.setter
    def grad_req(self, request: str) -> None:
        if request not in GRAD_REQUESTS:
            raise ArgumentError(f"Parameter {self.name!r}: grad_req must be 'write', 'add' or 'null', got {request!r}.")
        request = request if self._differentiable else "null"
        if request != self._grad_req:
            if self._data and isinstance(tracer := modes.tracer, GraphTracer) and tracer.minds_effects:
                tracer.materialize(f"changes the grad_req of {self.name!r}")
            with uninterrupted():
                self._grad_req = request
                self._attach_gradients()

    def _attach_gradients(self) -> None:
        Parameter._generation += 1
        self._mark_variables(self._data or [])

    def _mark_variables(self, arrays: list[Array]) -> None:
        with outside_trace():
            for array in arrays:
                if self._grad_req == "null" or not is_float(array._data.dtype):
                    array._link = None
                elif array._leaf:
                    fresh = array._leaf.fresh
                    mark_variable(array, array._leaf.grad, self._grad_req)
                    array._leaf.fresh = fresh
                else:
                    mark_variable(array, array._zeros(self._grad_stype), self._grad_req)

    def initialize(
        self,
        init: Any = None,
        ctx: Any = None,
        default_init: Any = None,
        force_reinit: bool = False,
        *,
        device: Any = None,
    ) -> None:
        """Give it values on each device, now or once its shape is known. If it has some, only with `force_reinit`."""
        if self._data is not None and not force_reinit:
            warnings.warn(
                f"Parameter {self.name!r} keeps its values. Pass force_reinit=True for new ones.", stacklevel=2
            )
            return
        own = init if init is not None else self.init
        own, overall = own and initializer.create(own), initializer.create(default_init or initializer.Uniform())
        devices = as_devices(ctx or device)
        if not (self._shape_is_known or self._allow_deferred_init):
            raise ShapeError(
                f"Parameter {self.name!r} cannot be initialised with the unknown shape {self.shape}. "
                "Give its whole shape, or create it with allow_deferred_init=True."
            )
        if modes.tracer is not None:  # a replay would not draw new values
            self._watchers.note_use()
            self._watchers.notify(f"initialises the parameter {self.name!r}")
        if self._shape_is_known:
            with _initializing:
                self._install(self._first_values(own or overall, overall, devices[0]), devices)
        else:
            self._ctx_list, self._deferred_init = devices, (own or overall, overall)

    def _finish_deferred_init(self) -> None:
        if not self._deferred_init:
            return
        if self._shape is None or not self._shape_is_known:
            raise unknown_shape(self.name)
        with _initializing:
            if self._deferred_init:
                own, overall = self._deferred_init
                self._install(self._first_values(own, overall, self._ctx_list[0]))

    def _first_values(self, own: Any, overall: Any, device: Device) -> Data:
        """What its initializer makes: on the host, so that a seed gives the same values on every device."""
        assert self._shape is not None
        host = device if device._backend is HOST else CPU
        array = (self._dialect or default_dialect()).array_type(np.zeros(self._shape, self._dtype), host)
        with outside_trace():
            with switched(device=host):
                own(initializer.InitDesc(self.name, {"__init__": own}, overall), array)
            if self in first_value_hooks:
                first_value_hooks[self](array._buffer())
            return array._buffer()

    def _install(self, values: Any, devices: list[Device] | None = None, dtype: DType | None = None) -> None:
        """Replace its arrays by copies of the NumPy array `values`. Nothing changes until they are all ready."""
        dialect = self._dialect or default_dialect()
        devices = devices or self._ctx_list
        dtype = self._dtype if dtype is None else dtype
        with outside_trace():
            arrays = [from_data(values, dtype, dialect, device) for device in devices]
        self._mark_variables(arrays)
        with uninterrupted():
            self._data, self._ctx_list, self._dtype = arrays, devices, dtype
            self._shape, self._deferred_init = values.shape, ()
            Parameter._generation += 1
            self._watchers.notify(f"replaces the arrays of parameter {self.name!r}")

    def _placeholder(self, device: Device | None = None) -> Array:
        """An array that gets its shape, and this parameter its values, from the first operator that uses it."""

        def resolve(shape: Shape) -> Array:
            self._learn_shape(shape)
            self._finish_deferred_init()
            array: Array = self.data(device)
            return array

        kind = (self._dialect or default_dialect()).array_type
        return kind(Unshaped(self.name, self._dtype, resolve), device or current_device())

    def _argument(self, device: Device | None) -> Any:
        """What `hybrid_forward` gets for it."""
        return self._placeholder(device) if self._deferred_init else self.data(device)

    def _follow(self, dialect: Dialect) -> None:
        """Take the kind of array that its block was just given."""
        for array in self._data or ():
            array.__class__ = dialect.array_type
        self._dialect = dialect

    def _require_values(self) -> list[Any]:
        if self._data is not None:
            return self._data
        if self._deferred_init:
            raise DeferredInitializationError(
                f"Parameter {self.name!r} has no values yet, because its shape {self.shape} is not known. "
                "Pass one batch through the network first, or give the layer its input size."
            )
        raise MXNetError(f"Parameter {self.name!r} is not initialised. Call initialize() on its block first.")

    def list_data(self) -> list[Any]:
        """Its array on each device."""
        if modes.parameter_values and self in modes.parameter_values:
            return [modes.parameter_values[self]]
        self._require_dense()
        return list(map(as_traced, self._arrays()))

    def _require_dense(self) -> None:
        if self._stype != DENSE:
            raise MXNetError(f"Parameter {self.name!r} is {self._stype}. Read its rows with row_sparse_data(row_id).")

    def row_sparse_data(self, row_id: Any) -> Any:
        """A `RowSparseNDArray` with a copy of the rows `row_id`, from their device. Gradients pass through it."""
        rows = self._checked_rows(row_id)
        return _with_rows(self._entry_for(self._arrays(), row_id.device), rows)

    def list_row_sparse_data(self, row_id: Any) -> list[Any]:
        """`row_sparse_data` on each device."""
        rows = self._checked_rows(row_id)
        return [_with_rows(array, rows) for array in self._arrays()]

    def _checked_rows(self, row_id: Any) -> Data:
        shape = self._arrays()[0].shape
        try:
            if not isinstance(row_id, Array):
                raise ArgumentTypeError(f"row_id must be an array, got a {type(row_id).__name__}. Use nd.array.")
            RowSparse.check_shape(shape)
            return distinct(index_vector(row_id._read().reshape(-1), "row_id", shape[0]))
        except MXNetError as error:
            raise error.within(f"Parameter {self.name!r}") from None

    def _arrays(self) -> list[Any]:
        """The arrays themselves, whatever a subclass makes `data` and `list_data` give."""
        arrays = self._require_values()
        if self._dialect is None and arrays[0].dialect is not default_dialect():
            for array in arrays:
                array.__class__ = default_dialect().array_type
        self._watchers.note_use()
        return list(arrays)

    def data(self, ctx: Any = None, *, device: Any = None) -> Any:
        """Its array on one device: the same object each time."""
        if modes.parameter_values and self in modes.parameter_values:
            return modes.parameter_values[self]
        self._require_dense()
        array = self._entry_for(self._arrays(), ctx or device)
        return array if modes.tracer is None else as_traced(array)

    def _entry_for(self, arrays: list[Any], wanted: Any) -> Any:
        """The one for a device, of a list that has one for each of its devices."""
        if wanted is None and len(arrays) == 1:
            return arrays[0]
        wanted = usable(wanted)
        # Loaders give batches in pinned or shared memory, which belongs to the CPU device of the same number.
        for device, array in zip(self._ctx_list, arrays, strict=True):
            is_twin = device.device_id == wanted.device_id and device._backend is wanted._backend
            if device is wanted or (wanted not in self._ctx_list and is_twin):
                return array
        raise ArgumentError(
            f"Parameter {self.name!r} is on {self._ctx_list}, not on {wanted}. Use reset_ctx to move it."
        )

    def _gradient_of(self, array: Array) -> Any:
        if array._leaf is None:
            raise MXNetError(f"Parameter {self.name!r} has no gradient, because its grad_req is 'null'.")
        if array._leaf.grad.stype == DENSE:
            array._leaf.grad.__class__ = type(array)
        return array.grad

    def grad(self, ctx: Any = None, *, device: Any = None) -> Any:
        """Its gradient on one device."""
        return self._gradient_of(self._entry_for(self._arrays(), ctx or device))

    def list_grad(self) -> list[Any]:
        """Its gradient on each device."""
        return list(map(self._gradient_of, self._arrays()))

    def list_ctx(self) -> list[Device]:
        """Its devices."""
        if not self._deferred_init:
            self._require_values()
        return list(self._ctx_list)

    list_device = list_ctx

    def var(self) -> Any:
        """The Symbol that stands for it: the same variable each time."""
        return parameter_symbol(self, default_dialect())

    def set_data(self, data: Any) -> None:
        """Overwrite its values on every device.

        With `grad_req="null"`, gradients pass through it to a recorded `data` until the next backward pass ends.
        """
        recorded = modes.recording and isinstance(data, Array) and is_live(data._link) and is_float(self._dtype)
        if modes.tracer and isinstance(data, Array) and self._set_in_trace(data, recorded):
            return
        values = data._read("sets a parameter") if isinstance(data, Array) else np.asarray(data)
        if not self._deferred_init:
            self._require_values()
        self._learn_shape(values.shape)
        if self._data is None:
            self._install(values)
        else:
            self._overwrite(self._data, values, recorded)
        for array in self._data or ():
            if not array._leaf:
                if recorded:
                    link_values(array, data)
                else:
                    array._link = None

    def _overwrite(self, arrays: list[Any], values: Data, recorded: bool) -> None:
        arrays[0]._buffer("sets a parameter")
        if recorded and arrays[0]._leaf:
            raise AutogradError(
                f"Parameter {self.name!r} cannot be set from a recorded array, since no gradient would pass through. "
                "Compute with that array instead, or set it under autograd.pause()."
            )
        with uninterrupted(), outside_trace():
            for array in arrays:
                array[...] = values

    def _set_in_trace(self, data: Array, recorded: bool) -> bool:
        """Make the write a part of the trace, if it can be one."""
        if not self._data or len(self._data) > 1 or data.shape != self.shape:
            return False
        self._watchers.note_use()
        array, tracer = self._data[0], modes.tracer
        if recorded and isinstance(tracer, GraphTracer):
            return not array._leaf and set_traced_values(tracer, array, data)
        with switched(recording=False):
            array[...] = data
        return True

    def zero_grad(self) -> None:
        """Set its gradient to zero, as `grad_req="add"` needs between steps."""
        for array in self._data or ():
            if array._leaf:
                array.grad[...] = 0

    def _merged(self) -> Any:
        """Its first array; or the mean of them all if they differ, as running statistics do between devices."""
        first, *others = arrays = self._arrays()
        if all(np.array_equal(first._read(), other._read()) for other in others):
            return first
        return from_data(np.mean([x._read() for x in arrays], 0), first.dtype, first.dialect, first.device)

    def reset_ctx(self, ctx: Any = None, *, device: Any = None) -> None:
        """Move it to a device, or copy it to each of a list."""
        if self._data is not None:
            self._install(self._merged()._read(), as_devices(ctx or device))
        elif self._deferred_init:
            self._ctx_list = as_devices(ctx or device)
        else:
            raise ArgumentError(
                f"Parameter {self.name!r} is not initialised, so it cannot move. Call initialize(ctx=)."
            )

    reset_device = reset_ctx

    def cast(self, dtype: Any) -> None:
        """Convert its values to another dtype."""
        if self._data is None:
            self._dtype = as_dtype(dtype)
        elif as_dtype(dtype) != self._dtype:
            self._install(self._merged()._read(), dtype=as_dtype(dtype))

    # The rest are private in MXNet, but the libraries that are built on it use them. See docs/development.md.

    @cached_property
    def _uuid(self) -> str:
        return str(uuid.uuid4())

    @property
    def _grad(self) -> list[Any] | None:
        return self.list_grad() if self._data and self._data[0]._leaf else None

    @_grad.setter
    def _grad(self, grads: list[Any] | None) -> None:
        Parameter._generation += 1
        for position, array in enumerate(self._data or ()):
            if grads is None:
                array._link = None
            elif not array._leaf or array._leaf.grad._data is not grads[position]._data:
                mark_variable(array, grads[position], self._grad_req)

    @property
    def _ctx_map(self) -> list[list[int | None]] | None:
        """Where each device is in `_ctx_list`: a list for GPUs and one for CPUs, both indexed by its number."""
        if self._data is None:
            return None
        table: list[list[int | None]] = [[], []]
        for position, device in enumerate(self._ctx_list):
            row = table[device.device_typeid % 2]
            row += [None] * (device.device_id + 1 - len(row))
            row[device.device_id] = position
        return table

    @_ctx_map.setter
    def _ctx_map(self, table: object) -> None:
        """It follows from `_ctx_list`, which is copied with it."""

    def _check_and_get(self, arr_list: list[Any] | None, ctx: Any) -> Any:
        """The entry of `arr_list` for a device, or all of them if `ctx` is the class `list`."""
        self._arrays()
        if arr_list is None:
            raise MXNetError(f"Parameter {self.name!r} has no such arrays. Check its grad_req.")
        return arr_list if ctx is list else self._entry_for(arr_list, ctx)

    def _load_init(self, data: Any, ctx: Any, cast_dtype: bool = False, dtype_source: Any = "current") -> None:
        """Take loaded values, whether or not it was initialised."""
        assign({self.name: self}, without_roles({self.name: data}), ctx, False, False, cast_dtype, dtype_source)

    def _reduce(self) -> Any:
        """The mean of its copies, on the first CPU device."""
        merged = self._merged()
        if self._stype != DENSE:
            return sparse_array(RowSparse.of(merged._read()), CPU)
        return from_data(merged._read(), self._dtype, merged.dialect, CPU)


def _with_rows(array: Array, rows: Data) -> Any:
    part = sparse_array(RowSparse(array.shape, moved_to(HOST, read_rows(array, rows)._data), rows), array._device)
    part._link = array._link
    return part


class Constant(Parameter):
    """A parameter that is never trained: `Constant(value)`, or `Constant(name, value)` as in Gluon 1.x."""

    def __init__(self, *arguments: Any, name: str = "const", value: Any = None) -> None:
        if len(arguments) + (value is not None) not in (1, 2):
            raise ArgumentTypeError("Constant takes a value, or a name and a value.")
        *names, value = arguments if value is None else (*arguments, value)
        own_dtype = value._data.dtype if isinstance(value, Array) else FLOAT32
        if modes.np_array and isinstance(value, np.ndarray):
            own_dtype = value.dtype
        with outside_trace():
            self.value = from_data(value, own_dtype, default_dialect())
        init = initializer.Constant(self.value)
        super().__init__(names[0] if names else name, dtype=own_dtype, init=init, differentiable=False)
        self._learn_shape(self.value.shape)


__getattr__ = _submodule_importer(__name__)
