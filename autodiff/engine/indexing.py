"""`x[key]` and `x[key] = value`, with NumPy's rules, as a pair of operators for each dialect.

A key is stored as a tuple of: integers; `(start, stop, step)`; None; "..."; "array", which takes the
next index input; and `("mask", *shape)`, which takes the positions where a boolean mask held.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from autodiff import primitives as P
from autodiff.core.dtypes import BOOL, INT64, Data, Shape
from autodiff.core.errors import ArgumentError, MXNetError, OutOfRangeError, ShapeError
from autodiff.core.modes import modes, quiet, switched
from autodiff.core.storage import note_write
from autodiff.engine.array import NUMPY, Array, Dialect, Operand, from_data
from autodiff.engine.attributes import Parsed, literal
from autodiff.engine.operator import Operator, Traits
from autodiff.engine.signature import Attrs
from autodiff.primitives import Value


def _parse_key(key: Any) -> tuple[Any, ...]:
    items = tuple(literal(key))
    for item in items:
        mask = type(item) is tuple and item[:1] == ("mask",) and all(type(size) is int for size in item[1:])
        span = type(item) is tuple and len(item) == 3 and all(x is None or type(x) is int for x in item)
        if not (mask or span or type(item) is int or item in (None, "...", "array")):
            raise ValueError(item)
    return items


IndexKey: TypeAlias = Annotated[tuple[Any, ...], Parsed(_parse_key, "an index key")]


class MaskedShapeError(ShapeError):
    """The shape of a result was asked for, and depends on the values of a mask."""


def _is_mask(item: Any) -> bool:
    return type(item) is tuple and item[0] == "mask"


class _Selection(NamedTuple):
    """A key resolved against a shape: slice, reshape, then gather along some axes."""

    slices: dict[int, slice]
    shape: list[int]
    gathered: dict[int, Value]
    position: int  # where the index arrays' axes go in the result


def _resolve(shape: Shape, key: tuple[Any, ...], indexes: Sequence[Value]) -> _Selection:
    used = sum(len(item) - 1 if _is_mask(item) else item not in (None, "...") for item in key)
    if used > len(shape) or key.count("...") > 1:
        raise OutOfRangeError(f"{used} indexes do not fit shape {shape}. Give at most {len(shape)}, and one `...`.")
    if len(indexes) != sum(max(len(item) - 1, 1) if _is_mask(item) else item == "array" for item in key):
        raise ArgumentError(f"the key {key} does not take {len(indexes)} index arrays.")
    if any(index.dtype == BOOL for index in indexes):  # arrays' masks have become positions by now
        raise MaskedShapeError("a boolean index selects a number of elements that depends on its values. Use where.")
    slices: dict[int, slice] = {}
    sizes: list[int] = []
    gathered: dict[int, Value] = {}
    advanced: list[tuple[int, int]] = []  # (place in the key, place in the result) of integers and arrays
    arrays, axis = iter(indexes), 0
    for place, item in enumerate(key if "..." in key else (*key, "...")):
        if item is None:
            sizes.append(1)
        elif item == "...":
            sizes += shape[axis : axis + len(shape) - used]
            axis += len(shape) - used
        elif type(item) is int:
            if not -shape[axis] <= item < shape[axis]:
                raise OutOfRangeError(f"index {item} is out of range for axis {axis} of shape {shape}.")
            advanced.append((place, len(sizes)))
            slices[axis] = slice(item, item + 1 or None)
            axis += 1
        elif item == "array" or _is_mask(item):
            covered = shape[axis : axis + (1 if item == "array" else len(item) - 1)]
            if item != "array" and item[1:] != covered:
                raise OutOfRangeError(f"a mask of shape {item[1:]} does not fit the axes {covered} of shape {shape}.")
            advanced.append((place, len(sizes)))
            for size in covered or (1,):
                gathered[len(sizes)] = P.as_index(next(arrays), size)
                sizes.append(size)
            axis += len(covered)
        else:
            if item[2] == 0:
                raise ArgumentError("a slice's step cannot be 0.")
            slices[axis] = slice(*item)
            sizes.append(len(range(shape[axis])[slices[axis]]))
            axis += 1
    adjacent = advanced and advanced[-1][0] - advanced[0][0] == len(advanced) - 1
    return _Selection(slices, sizes, gathered, advanced[0][1] if adjacent else 0)


def _gathered_first(selection: _Selection) -> list[int]:
    return [*selection.gathered, *[axis for axis in range(len(selection.shape)) if axis not in selection.gathered]]


def _result_order(selection: _Selection, ndim: int) -> list[int]:
    """The transpose that moves the index arrays' axes from the front to their place."""
    count, position = ndim - len(selection.shape) + len(selection.gathered), selection.position
    return [*range(count, count + position), *range(count), *range(count + position, ndim)]


def _get(data: Value, *indexes: Value, key: IndexKey) -> Value:
    """The elements that a key selects."""
    selection = _resolve(data.shape, key, indexes)
    picked = P.reshape(P.sliced(data, selection.slices), selection.shape)
    if list(selection.gathered) == [selection.position]:
        return P.take(picked, selection.gathered[selection.position], selection.position)
    if selection.gathered:
        picked = P.gather_nd(P.transpose(picked, _gathered_first(selection)), list(selection.gathered.values()))
        picked = P.transpose(picked, _result_order(selection, picked.ndim))
    return picked


def _fitted(value: Value, shape: Sequence[int]) -> Value:
    extra = value.ndim - len(shape)
    try:
        return P.broadcast_to(P.squeeze(value, range(max(extra, 0))), shape)
    except ShapeError:
        raise ShapeError(f"values of shape {value.shape} do not broadcast to the {tuple(shape)} selected.") from None


def _set(data: Value, value: Value, *indexes: Value, key: IndexKey) -> Value:
    """`data` with the elements that a key selects replaced."""
    selection = _resolve(data.shape, key, indexes)
    target = P.region(P.spans_of(data.shape, selection.slices))
    old = P.reshape(target.of(data), selection.shape)
    if selection.gathered:
        order, arrays = _gathered_first(selection), list(selection.gathered.values())
        front = P.transpose(old, order)
        read = P.gather_nd(front, arrays)
        moved = _result_order(selection, read.ndim)
        updates = P.transpose(_fitted(value, P.transpose(read, moved).shape), np.argsort(moved).tolist())
        value = P.transpose(P.scatter_nd(front, arrays, updates), np.argsort(order).tolist())
    return P.place(data, [(P.reshape(_fitted(value, selection.shape), target.of(data).shape), target)])


def _fill(data: Value, mask: Value, value: Value) -> Value:
    """`data` with one value wherever a mask over its first axes holds."""
    if mask.shape != data.shape[: mask.ndim]:
        raise OutOfRangeError(f"a mask of shape {mask.shape} does not fit the first axes of shape {data.shape}.")
    chosen = P.expand_dims(mask, range(mask.ndim, data.ndim))
    return P.where(chosen, P.cast(P.reshape(value, ()), data.dtype), data)


def _positions(mask: Value) -> Any:
    """Where a mask holds, as one index array for each axis."""
    return list(np.nonzero(np.atleast_1d(mask)))  # type: ignore[call-overload]


def _is_basic(key: Any) -> bool:
    if type(key) is tuple:
        return all(type(item) is not tuple and _is_basic(item) for item in key)
    if type(key) is slice:
        return all(part is None or type(part) is int for part in (key.start, key.stop, key.step))
    return type(key) is int or key is None or key is ...


def _get_rows(data: Value, indices: Value) -> Value:
    """`data[indices]`, for an array of indexes or a mask."""
    return _get(data, indices, key=("array",))


class _Getter(Operator):
    """Only when a Symbol runs does it learn that an index is a mask, which must then become positions."""

    def apply(self, inputs: list[Any], attrs: Attrs, device: Any = None, name: str | None = None) -> Any:
        masked = any(isinstance(x, Array) and x._data.dtype == BOOL for x in inputs[1:])
        if not (masked and all(isinstance(x, Array) for x in inputs)):
            return super().apply(inputs, attrs, device, name)
        indexes, key = iter(inputs[1:]), attrs.get("key", ("array",))
        if key.count("array") != len(inputs) - 1:
            raise ArgumentError(f"{self.title}: the key {key} cannot take a mask that is a Symbol beside another mask.")
        data = inputs[0].as_np_ndarray() if self.dialect is NUMPY else inputs[0].as_nd_ndarray()
        return data[tuple(next(indexes) if item == "array" else _as_written(item) for item in key)]


def _as_written(item: Any) -> Any:
    return slice(*item) if type(item) is tuple else ... if item == "..." else item


class Indexing:
    """The indexing operators of one dialect, and the methods that call them."""

    def __init__(self, dialect: Dialect, prefix: str, title: str) -> None:
        self.dialect, self.title = dialect, title
        self.get = _Getter(f"{prefix}getitem", dialect, _get, title, Traits(view=True))
        self.set = Operator(f"{prefix}setitem", dialect, _set, title, Traits())
        self.fill = Operator(f"{prefix}mask_fill", dialect, _fill, title, Traits())
        self.positions = Operator(
            f"{prefix}mask_positions", dialect, _positions, "a boolean index", Traits(dynamic=True)
        )
        for each in (self.get, self.set, self.fill, self.positions):
            each.__name__ = each.name.removeprefix(prefix)  # which names its nodes

    def _split(self, key: Any) -> tuple[tuple[Any, ...], list[Any]]:
        """A Python key as the stored form and its index arrays."""
        items: list[Any] = []
        arrays: list[Any] = []
        for item in key if type(key) is tuple else (key,):
            if item is None or item is ...:
                items.append(item and "...")
            elif isinstance(item, slice):
                items.append(tuple(None if x is None else _integer(x) for x in (item.start, item.stop, item.step)))
            elif isinstance(item, int | np.integer) and not isinstance(item, bool):
                items.append(int(item))
            elif isinstance(item, Array) and item._data.dtype == BOOL:
                items.append(("mask", *item.shape))
                arrays += self.positions(item)
            elif isinstance(item, Operand):
                items.append("array")
                arrays.append(item)
            else:
                plain = _plain_index(item)
                items.append(("mask", *plain.shape) if plain.dtype == BOOL else "array")
                parts = np.nonzero(np.atleast_1d(plain)) if plain.dtype == BOOL else [plain]
                arrays += [from_data(part, part.dtype if part.size else INT64, self.dialect) for part in parts]
        return tuple(items), arrays

    def getitem(self, x: Any, key: Any) -> Any:
        """`x[key]`. One contiguous piece of `x` is a view; anything else is a copy."""
        if _runs_plainly(x, None) and _is_basic(key):
            try:
                data = x._data[key]
                if type(data) is np.ndarray and data.ndim:
                    if not (data.flags.c_contiguous and data.size):
                        return type(x)(data.copy(), x._device)
                    view = type(x)(data, x._device)
                    view._aliased = x._aliased = True
                    return view
            except (IndexError, ValueError, OverflowError):
                pass  # the operator explains it
        try:
            items, arrays = self._split(key)
        except MXNetError as error:
            raise error.within(self.title) from None
        return self.get.apply([x, *arrays], {"key": items})

    def setitem(self, x: Array, key: Any, value: Any) -> None:
        """`x[key] = value`."""
        try:
            if not isinstance(value, Array):
                value = from_data(value, x._data.dtype, NUMPY)
            x._require_writable(modes.recording and value._link is not None)
            if _runs_plainly(x, value) and _write_directly(x._data, key, value._read()):
                return
            if isinstance(key, Array) and key._data.dtype == BOOL and value.size == 1:
                x._assign(self._whole(self.fill, [x, key, value], {}))
            else:
                items, arrays = self._split(key)
                x._assign(self._whole(self.set, [x, value, *arrays], {"key": items}))
        except MXNetError as error:
            raise error.within(self.title) from None

    @staticmethod
    def _whole(operator: Operator, inputs: list[Any], attrs: dict[str, Any]) -> Any:
        with switched(np_shape=True):  # the result keeps the target's shape, even if that is ()
            return operator.apply(inputs, attrs)


# MXNet 2.0's name for an index that is one array.
_Getter("_npi_advanced_indexing", NUMPY, _get_rows, "np.ndarray[...]", Traits())


def _runs_plainly(x: Any, value: Array | None) -> bool:
    """Whether nothing needs to be recorded or traced."""
    if modes.tracer is not None or not isinstance(x, Array) or type(x._data) is not np.ndarray:
        return False
    return not modes.recording or (x._link is None and (value is None or value._link is None))


def _write_directly(data: Data, key: Any, value: Data) -> bool:
    """Let NumPy write in place, sparing a copy of `data`; it checks the key before it writes."""
    items = key if type(key) is tuple else (key,)
    if any(isinstance(item, Array) and item._data.dtype.kind not in "bi" for item in items):
        return False
    try:
        quiet().run(data.__setitem__, tuple(x._read() if isinstance(x, Array) else x for x in items), value)
    except (IndexError, ValueError, TypeError, OverflowError):
        return False
    note_write(data)
    return True


def _integer(bound: Any) -> int:
    try:
        return int(bound) if isinstance(bound, Array) else operator.index(bound)
    except TypeError:
        raise OutOfRangeError(f"a slice's bounds must be integers or None, got {bound!r}.") from None


def _plain_index(item: Any) -> Data:
    try:
        plain = np.asarray(item)
    except ValueError:
        plain = np.asarray(None)
    if plain.dtype.kind not in ("biuf" if plain.ndim else "biu"):
        raise OutOfRangeError(f"cannot index with {item!r}. Use integers, slices, None, `...`, or arrays of indexes.")
    return plain
