"""`x[key]` and `x[key] = value`: directly in NumPy where nothing is recorded, else as one of a dialect's operators."""

from __future__ import annotations

import operator
import types
from typing import Any

import numpy as np

from autodiff.core.device_arrays import DeviceArray
from autodiff.core.devices import CPU, Device
from autodiff.core.dtypes import BOOL, FLOAT32, FLOAT64, INT64, Data, Shape, is_float, kind_of
from autodiff.core.errors import ArgumentError, MXNetError, OutOfRangeError
from autodiff.core.modes import modes, observation, quiet, switched
from autodiff.core.storage import overwrite, write
from autodiff.engine.array import NUMPY, Array, Dialect, Operand, from_data
from autodiff.engine.differentiable_program import DifferentiableProgram
from autodiff.engine.index_keys import filled, is_index, mask_positions, replaced, selected
from autodiff.engine.lazy_copies import WITHHELD, LazyCopy, borrowing, copy_of
from autodiff.engine.lost_writes import origin_for
from autodiff.engine.operator import Operator, Traits
from autodiff.engine.operator_call import WORTH_FUSING
from autodiff.engine.signature import Attrs
from autodiff.engine.slice_entries import RowsEntry, SliceEntry

_BOUNDS = frozenset({int, types.NoneType})
_BASIC = _BOUNDS | {types.EllipsisType}
_FEW_ROWS = 1024  # the gradient of more is not worth sorting out in Python
_ROWS = {"key": ("array",)}


def is_basic(key: object) -> bool:
    """Whether a key holds only Python's integers, slices of them, None and `...`."""
    for item in key if type(key) is tuple else (key,):
        if type(item) is slice:
            if not (type(item.start) in _BOUNDS and type(item.stop) in _BOUNDS and type(item.step) in _BOUNDS):
                return False
        elif type(item) not in _BASIC:
            return False
    return True


def _stored(item: Any) -> Any:
    """An item of a basic key, in the form of `index_keys`."""
    if type(item) is slice:
        return (item.start, item.stop, item.step)
    return "..." if item is ... else item


class _IndexEntry(SliceEntry):
    """The entry of a basic index. It finds the operator's attributes and program only if they are asked for."""

    __slots__ = ()
    operator: Operator

    @property
    def attrs(self) -> Attrs:
        return {"key": tuple(map(_stored, self.key if type(self.key) is tuple else (self.key,)))}

    @property
    def differentiable(self) -> DifferentiableProgram:
        specs = ((self.shape, self.dtype),)
        return self.operator.specialize(specs, self.attrs, training=False, np_shape=True).differentiable


class Getter(Operator):
    """Only when a Symbol runs does it learn that an index is a mask, which must then become positions."""

    def apply(self, inputs: list[Any], attrs: Attrs, device: Device | None = None, name: str | None = None) -> Any:
        """Call with bound arguments."""
        masked = any(isinstance(x, Array) and x._held.dtype == BOOL for x in inputs[1:])
        if not (masked and all(isinstance(x, Array) for x in inputs)):
            return super().apply(inputs, attrs, device, name)
        indexes = iter(inputs[1:])
        key = attrs.get("key", ("array",))
        if key.count("array") != len(inputs) - 1:
            raise ArgumentError(f"{self.title}: the key {key} cannot take a mask that is a Symbol beside another mask.")
        data = inputs[0].as_np_ndarray() if self.dialect is NUMPY else inputs[0].as_nd_ndarray()
        return data[tuple(next(indexes) if item == "array" else _as_written(item) for item in key)]


def _as_written(item: Any) -> Any:
    if type(item) is tuple:
        return slice(*item)
    return ... if item == "..." else item


class Indexing:
    """The indexing operators of one dialect, and the methods that call them."""

    def __init__(self, dialect: Dialect, prefix: str, title: str) -> None:
        self.dialect = dialect
        self.title = title
        self.get = Getter(f"{prefix}getitem", dialect, selected, title, Traits(view=True, rearranges=True))
        self.set = Operator(f"{prefix}setitem", dialect, replaced, title, Traits())
        self.fill = Operator(f"{prefix}mask_fill", dialect, filled, title, Traits())
        self.positions = Operator(
            f"{prefix}mask_positions", dialect, mask_positions, "a boolean index", Traits(dynamic=True)
        )
        for each in (self.get, self.set, self.fill, self.positions):
            each.__name__ = each.name.removeprefix(prefix)  # which names its nodes

    def _split(self, key: Any, device: Device | None) -> tuple[tuple[Any, ...], list[Any]]:
        """A Python key as the form that `index_keys` stores, and its index arrays, which follow `device`."""
        items: list[Any] = []
        arrays: list[Any] = []
        for item in key if type(key) is tuple else (key,):
            if item is None or item is ...:
                items.append(item and "...")
            elif isinstance(item, slice):
                items.append(tuple(None if x is None else _integer(x) for x in (item.start, item.stop, item.step)))
            elif isinstance(item, int | np.integer) and not isinstance(item, bool):
                items.append(_integer(item))
            elif isinstance(item, Array) and item._data.dtype == BOOL:
                items.append(("mask", *item.shape))
                arrays += self.positions(item)
            elif isinstance(item, Operand):
                items.append("array")
                arrays.append(item)
            else:
                plain = _plain_index(item)
                if plain.dtype == BOOL:
                    items.append(("mask", *plain.shape))
                    arrays += [from_data(x, INT64, self.dialect, device) for x in np.nonzero(np.atleast_1d(plain))]
                else:
                    items.append("array")
                    arrays.append(from_data(plain, plain.dtype if plain.size else INT64, self.dialect, device))
        if device:
            arrays = [x._beside(device) if isinstance(x, Array) else x for x in arrays]
        return tuple(items), arrays

    def getitem(self, x: Any, key: Any) -> Any:
        """`x[key]`. One contiguous piece of `x` is a view; anything else is a copy."""
        try:
            items, arrays = self._split(key, x._device if isinstance(x, Array) else None)
        except MXNetError as error:
            raise error.within(self.title) from None
        return self.get.apply([x, *arrays], {"key": items})

    def sliced(self, x: Array, key: Any) -> Any:
        """`getitem` for a basic key, by a short way if NumPy can make the result."""
        held = x._held
        part = None
        if modes.tracer is None:
            if type(held) is np.ndarray:
                part = self._piece(x, key, held)
            elif type(held) is LazyCopy and held.saved[0].flags.c_contiguous:
                part = borrowing([held], lambda views: self._piece(x, key, views[0], is_lazy=True))
            elif type(held) in WITHHELD and type(held) is not LazyCopy and type(x._data) is np.ndarray:
                part = self._piece(x, key, x._data)
        return self.getitem(x, key) if part is None else part

    def _piece(self, x: Array, key: Any, data: Data, is_lazy: bool = False) -> Array | None:
        """`x[key]` from its contiguous `data`; None if the operator must make it, or explain why it cannot."""
        try:
            piece = data[key]
        except (IndexError, ValueError, OverflowError):
            return None
        if type(piece) is not np.ndarray or not piece.ndim:
            return None
        link = None
        if x._link is not None and modes.recording:
            if observation.observer is not None or modes.autocast is not None or not is_float(data.dtype):
                return None
            link = (_IndexEntry(self.get, (x._link,), data.shape, data.dtype, key), 0)
        if not (piece.flags.c_contiguous and piece.size):
            part = type(x)(copy_of(piece, x), x._device, link)
            part._origin = origin_for(x, data)
            return part
        part = type(x)(x._data[key] if is_lazy else piece, x._device, link)
        x._share_with(part)
        return part

    def taken(self, x: Array, index: Array) -> Any:
        """`getitem` for a key that is one array, by a short way if it holds integers and NumPy has both."""
        data, rows = x._held, index._held
        is_plain = modes.tracer is None and observation.observer is None and modes.autocast is None
        if not (is_plain and type(data) is type(rows) is np.ndarray and rows.dtype.kind == "i"):
            return self.getitem(x, index)
        is_degenerate = not (data.ndim and rows.ndim and data.size and rows.size)
        if is_degenerate or data.size // len(data) * max(rows.size, len(data)) >= WORTH_FUSING:
            return self.getitem(x, index)
        try:
            part = data.take(rows, 0)
        except IndexError:
            return self.getitem(x, index)
        if not (modes.recording and (x._link or index._link)):
            return type(x)(part, x._device)
        differentiable = self.get.specialize_call((x, index), _ROWS).differentiable
        if index._link is None and rows.size <= _FEW_ROWS and (data.dtype is FLOAT32 or data.dtype is FLOAT64):
            entry = RowsEntry(self.get, (x._link, None), data.shape, data.dtype, rows.copy())
            entry.attrs, entry.differentiable, entry.saved = _ROWS, differentiable, (None, entry.key, None)
            return type(x)(part, x._device, (entry, 0))
        whole = differentiable.entry(self.get, _ROWS, (data, rows, part), (x._link, index._link))
        return type(x)(part, x._device, (whole, 0))

    def setitem(self, x: Array, key: Any, value: Any) -> None:
        """`x[key] = value`."""
        try:
            if not isinstance(value, Array):
                value = from_data(value, x._data.dtype, NUMPY, x._device if modes.tracer else CPU)
            x._require_writable(modes.recording and value._link is not None)
            if _runs_plainly(x, value, np.ndarray) and _write_directly(x._data, key, value._read()):
                return
            if _runs_plainly(x, value, DeviceArray) and is_basic(key) and self._copy_to_piece(x, key, value):
                return
            value = value._beside(x._device)
            mask = _spread_mask(key, x.shape) if value.size == 1 else None
            if mask is not None:
                x._assign(self._whole(self.fill, [x, mask._beside(x._device), value], {}))
            else:
                items, arrays = self._split(key, x._device)
                x._assign(self._whole(self.set, [x, value, *arrays], {"key": items}))
        except MXNetError as error:
            raise error.within(self.title) from None

    def _copy_to_piece(self, x: Array, key: Any, value: Array) -> bool:
        """Write to a GPU's array with one copy or fill, if the key selects one contiguous piece that `value` fits."""
        items, _ = self._split(key, None)
        call = self.get.specialize_call([x], {"key": items})
        data = value._buffer()
        if call.offset is None:
            return False
        piece = call.viewed(x._data)
        if isinstance(data, DeviceArray) and (data.shape, data.dtype) != (piece.shape, piece.dtype):
            return False
        if data.shape not in ((), piece.shape):
            return False
        quiet().run(overwrite, piece, data)
        return True

    @staticmethod
    def _whole(operator: Operator, inputs: list[Any], attrs: dict[str, Any]) -> Any:
        with switched(np_shape=True):  # the result keeps the target's shape, even if that is ()
            return operator.apply(inputs, attrs)


def _spread_mask(key: object, shape: Shape) -> Array | None:
    """A mask over the first axes that selects what `key` does, if that is one mask among whole slices."""
    items = key if type(key) is tuple else (key,)
    masks = [at for at, item in enumerate(items) if not (item is ... or (type(item) is slice and item == slice(None)))]
    mask: Any = items[masks[0]] if len(masks) == 1 else None
    if not isinstance(mask, Array) or mask._data.dtype != BOOL:
        return None
    if len(items) == 1:
        return mask
    start = masks[0]
    spare = len(shape) - mask.ndim - (len(items) - 1)
    ellipses = [at for at, item in enumerate(items) if item is ...]
    if len(ellipses) > 1 or spare + len(ellipses) < 0:
        return None
    if ellipses and ellipses[0] < start:
        start += spare
    if mask.shape != shape[start : start + mask.ndim]:
        return None
    spread: Any = mask.as_np_ndarray()
    return spread.reshape((1,) * start + mask.shape).broadcast_to(shape[: start + mask.ndim])


def _runs_plainly(x: object, value: Array, kind: type) -> bool:
    """Whether `x` holds that `kind` of data, and nothing needs to be recorded or traced."""
    if modes.tracer is not None or not isinstance(x, Array) or type(x._data) is not kind:
        return False
    return not modes.recording or (x._link is None and value._link is None)


def _write_directly(data: Data, key: Any, value: Data) -> bool:
    """Let NumPy write in place, sparing a copy of `data`; it checks the key before it writes."""
    items = key if type(key) is tuple else (key,)
    if any(isinstance(item, Array) and item._data.dtype.kind not in "bi" for item in items):
        return False
    try:
        plain = tuple(x._read() if isinstance(x, Array) else x for x in items)
        write(data, quiet().run, data.__setitem__, plain, value)
    except (IndexError, ValueError, TypeError, OverflowError):
        return False
    return True


def _integer(bound: Any) -> int:
    if is_index(bound):
        return bound
    try:
        return int(bound) if isinstance(bound, Array) else operator.index(bound)
    except TypeError:
        raise OutOfRangeError(f"a slice's bounds must be integers or None, got {bound!r}.") from None


def _plain_index(item: object) -> Data:
    try:
        plain = np.asarray(item)
    except ValueError:
        plain = np.asarray(None)
    if kind_of(plain.dtype) not in ("biuf" if plain.ndim else "biu"):
        raise OutOfRangeError(f"cannot index with {item!r}. Use integers, slices, None, `...`, or arrays of indexes.")
    return plain
