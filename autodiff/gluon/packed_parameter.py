"""Gluon 2.0's `rnn_param`: all the matrices of a recurrent layer, seen as one vector."""

from __future__ import annotations

import itertools
import math
import re
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

from autodiff import ndarray
from autodiff.core.dtypes import Shape
from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.core.modes import modes, switched
from autodiff.engine.array import Array, default_dialect, from_data
from autodiff.engine.flattening import same_items
from autodiff.gluon.dialects import of_kind
from autodiff.gluon.parameter import Parameter
from autodiff.operators.recurrent import parameter_layout

MODES = ("rnn_relu", "rnn_tanh", "lstm", "gru")

# For a layer's first matrix, and then for each role and device: the flat vector, and every matrix's part of it.
_homes: weakref.WeakKeyDictionary[Parameter, dict[object, tuple[Any, list[Any]]]] = weakref.WeakKeyDictionary()


def split_rnn_params(
    param: Any,
    mode: Any,
    num_layers: int,
    input_size: int,
    hidden_size: int,
    bidirectional: bool = False,
    projection_size: int | None = None,
) -> dict[str, Any]:
    """The matrices in the flat parameters of a recurrent layer, under names such as `l0_i2h_weight`."""
    if mode not in MODES:
        raise ArgumentError(f"split_rnn_params: mode must be one of {MODES}, got {mode!r}.")
    sides = "lr" if bidirectional else "l"
    layout = parameter_layout(input_size, mode, hidden_size, num_layers, len(sides), projection_size)
    names = [f"{sides[cell % len(sides)]}{cell // len(sides)}_{role}" for cell, role in layout]
    return pieces_of(param, dict(zip(names, layout.values(), strict=True)))


def pieces_of(flat: Any, shapes: Mapping[str, Shape]) -> dict[str, Any]:
    """A vector cut into arrays of these shapes."""
    edges = list(itertools.accumulate(map(math.prod, shapes.values()), initial=0))
    if flat.shape != (edges[-1],):
        raise ShapeError(f"the recurrent layer has {edges[-1]} parameters, got an array of shape {flat.shape}.")
    spans = zip(shapes.items(), itertools.pairwise(edges), strict=True)
    return {name: flat[start:stop].reshape(shape) for (name, shape), (start, stop) in spans}


def _joined(arrays: list[Any]) -> Any:
    flat = ndarray.concat(*[ndarray.reshape(x, shape=(-1,)) for x in arrays], dim=0)
    return of_kind(flat, arrays[0])


def _of_every_matrix(name: str) -> Any:
    def read(self: PackedParameter) -> Any:
        return getattr(self._first, name)

    def write(self: PackedParameter, value: Any) -> None:
        for matrix in self._matrices.values():
            setattr(matrix, name, value)

    return property(read, write, doc=f"As `Parameter.{name}`; setting it sets that of every matrix.")


class PackedParameter:
    """The weights and then the biases of a recurrent layer, as one flat `Parameter`.

    `data()` and `grad()` share their memory with the matrices, which are what a Trainer gets.
    """

    name = "rnn_param"
    grad_req = _of_every_matrix("grad_req")
    lr_mult = _of_every_matrix("lr_mult")
    wd_mult = _of_every_matrix("wd_mult")
    dtype = _of_every_matrix("dtype")

    def __init__(self, matrices: Mapping[str, Parameter]) -> None:
        self._matrices = dict(matrices)
        self._first = next(iter(matrices.values()))

    @property
    def shape(self) -> Shape:
        """Its length, which is unknown until the layer knows its input's width."""
        if not self._first._shape_is_known:
            return (-1 if modes.np_shape else 0,)
        return (sum(math.prod(matrix.shape) for matrix in self._matrices.values()),)

    def data(self, ctx: Any = None, *, device: Any = None) -> Any:
        """Its values on one device. While recording it is a copy, which passes gradients on to the matrices."""
        arrays = [matrix.data(ctx or device) for matrix in self._matrices.values()]
        return _joined(arrays) if modes.recording or modes.tracer is not None else self._sharing("data", arrays)

    def grad(self, ctx: Any = None, *, device: Any = None) -> Any:
        """Its gradient on one device."""
        return self._sharing("grad", [matrix.grad(ctx or device) for matrix in self._matrices.values()])

    def _sharing(self, role: str, arrays: list[Any]) -> Any:
        """The arrays as one vector, after moving them into its memory if they are not there yet."""
        homes, key = _homes.setdefault(self._first, {}), (role, arrays[0].device)
        flat, parts = homes.get(key, (None, []))
        if not same_items(parts, [x._data for x in arrays]):
            with switched(recording=False):
                flat = _joined(arrays).as_nd_ndarray()
                views = pieces_of(flat, {name: x.shape for name, x in zip(self._matrices, arrays, strict=True)})
            for matrix, array, view in zip(self._matrices.values(), arrays, views.values(), strict=True):
                array._data = view._data
                matrix._attach_gradients()
                matrix._watchers.notify(f"moves the arrays of parameter {matrix.name!r}")
            homes[key] = flat, [x._data for x in arrays]
        return of_kind(flat, arrays[0])

    def list_data(self) -> list[Any]:
        """Its values on each device."""
        return [self.data(device) for device in self.list_ctx()]

    def list_grad(self) -> list[Any]:
        """Its gradient on each device."""
        return [self.grad(device) for device in self.list_ctx()]

    def list_ctx(self) -> list[Any]:
        """Its devices."""
        return self._first.list_ctx()

    list_device = list_ctx

    def set_data(self, data: Any) -> None:
        """Overwrite every matrix. The length tells a layer that does not know it yet how wide its input is."""
        if not isinstance(data, Array):
            data = from_data(data, self.dtype, default_dialect())
        for name, piece in pieces_of(data, self.shapes_for(data.size)).items():
            self._matrices[name].set_data(piece)

    def shapes_for(self, size: int) -> dict[str, Shape]:
        """The shapes that the matrices have, or will have if there are `size` values in all."""
        shapes: dict[str, Any] = {name: matrix._shape for name, matrix in self._matrices.items()}
        open_rows = sum(shape[0] for shape in shapes.values() if -1 in shape)  # whose width is the input's
        known = sum(math.prod(shape) for shape in shapes.values() if -1 not in shape)
        width = max((size - known) // (open_rows or 1), 1)
        return {name: (shape[0], width) if -1 in shape else shape for name, shape in shapes.items()}

    def zero_grad(self) -> None:
        """Set every matrix's gradient to zero."""
        for matrix in self._matrices.values():
            matrix.zero_grad()

    def _merged(self) -> Any:
        with switched(recording=False):
            return _joined([matrix._merged() for matrix in self._matrices.values()])

    def __repr__(self) -> str:
        return f"Parameter {self.name} (shape={self.shape}, dtype={self.dtype})"


def in_packing_order(names: Iterable[str]) -> list[str]:
    """Those of a layer's attributes that are its matrices: all weights, then all biases."""
    matrices = [name for name in names if re.fullmatch(r"[lr]\d+_[ih]2[hr]_(weight|bias)", name)]
    return sorted(matrices, key=lambda name: name.endswith("bias"))


def packed_among(parameters: Mapping[str, Parameter], key: object) -> Any:
    """What a key such as `encoder.rnn_param` names, among parameters by structural name; else a `KeyError`."""
    path, is_packed, rest = str(key).rpartition("rnn_param")
    own = {name.removeprefix(path): x for name, x in parameters.items() if name.startswith(path)}
    if not is_packed or rest or not own.keys() >= {"l0_i2h_weight", "l0_h2h_bias"}:
        raise KeyError(key)
    return PackedParameter({name: own[name] for name in in_packing_order(own)})
