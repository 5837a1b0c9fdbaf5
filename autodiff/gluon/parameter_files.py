"""Saving and loading parameters. A load checks everything first, so one that fails changes nothing."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from autodiff import ndarray
from autodiff.core.devices import as_devices
from autodiff.core.dtypes import FLOAT32, Data, DType, Shape, is_bfloat16
from autodiff.core.errors import (
    ArgumentError,
    ParameterDtypeError,
    ParameterMismatchError,
    ParameterShapeError,
    ShapeError,
)
from autodiff.engine.array import NUMPY, Array
from autodiff.formats import kinds
from autodiff.formats.array_files import load_named_arrays
from autodiff.formats.atomic import Path
from autodiff.gluon.hidden_blocks import hidden_parameters

if TYPE_CHECKING:
    from autodiff.gluon.parameter import Parameter

DtypeSource = Literal["current", "saved"]


def without_roles(stored: Mapping[str, Any]) -> dict[str, Data]:
    """Values by name, without the `arg:` and `aux:` that an export puts before them."""
    values = (x._read() if isinstance(x, Array) else np.asarray(x) for x in stored.values())
    return {re.sub("^(arg|aux):", "", name): data for name, data in zip(stored, values, strict=True)}


def _listed(names: Iterable[str]) -> str:
    listed = list(map(repr, names))
    return ", ".join(listed[:8]) + (f" and {len(listed) - 8} more" if len(listed) > 8 else "")


def _fits(parameter: Parameter, shape: Shape) -> bool:
    known = parameter._shape
    return known is None or (len(known) == len(shape) and all(a in (b, -1) for a, b in zip(known, shape, strict=True)))


def assign(
    targets: Mapping[str, Parameter],
    stored: dict[str, Data],
    ctx: Any,
    allow_missing: bool,
    ignore_extra: bool,
    cast_dtype: bool = False,
    dtype_source: DtypeSource = "current",
    other_shapes: Mapping[Parameter, Iterable[Shape]] | None = None,
) -> None:
    """Give parameters the values stored under any one of their names. `stored` is emptied on the way."""
    if dtype_source not in ("current", "saved"):
        raise ArgumentError(f"dtype_source must be 'current' or 'saved', got {dtype_source!r}.")
    devices = None if ctx is None else as_devices(ctx)
    chosen = {parameter: name for name, parameter in targets.items() if name in stored}
    missing = {parameter: name for name, parameter in reversed(list(targets.items())) if parameter not in chosen}
    extra = [name for name in stored if name not in targets]
    if missing and not allow_missing:
        instead = f"; it has {_listed(extra)}" if extra else ""
        raise ParameterMismatchError(
            f"there are no values for {_listed(reversed(missing.values()))}{instead}. "
            "Build the network that was saved, or pass allow_missing=True."
        )
    if extra and not ignore_extra:
        raise ParameterMismatchError(
            f"there is no parameter for {_listed(extra)}. Pass ignore_extra=True to skip them."
        )
    for name, parameter in targets.items():
        if name in stored and name != chosen[parameter] and not _is_same(stored[name], stored[chosen[parameter]]):
            raise ParameterMismatchError(
                f"{name!r} and {chosen[parameter]!r} have different values, and are one shared parameter here. "
                "Build the network without that sharing, as it was saved."
            )
    for parameter, name in chosen.items():
        shape, dtype = stored[name].shape, stored[name].dtype
        if not _fits(parameter, shape) and shape not in (other_shapes or {}).get(parameter, ()):
            raise ParameterShapeError(
                f"{name!r} has shape {shape}, and its parameter {parameter.shape}. Build the network that was saved."
            )
        if dtype != parameter.dtype and not cast_dtype and not _was_widened(stored[name], parameter.dtype):
            raise ParameterDtypeError(
                f"{name!r} has dtype {dtype}, and its parameter has {parameter.dtype}. Pass cast_dtype=True."
            )
    for parameter, name in chosen.items():
        _load(parameter, stored.pop(name), devices, keep_dtype=dtype_source == "current" or not cast_dtype)


def _is_same(first: Data, second: Data) -> bool:
    return first is second or np.array_equal(first, second) or np.array_equal(first, second, equal_nan=True)


def _was_widened(values: Data, dtype: DType) -> bool:
    """Whether they are what a file's bfloat16 is read as, for a parameter of that dtype."""
    return is_bfloat16(dtype) and values.dtype == FLOAT32 and not (values.view("uint32") & 0xFFFF).any()


def _load(parameter: Parameter, values: Data, devices: Any, keep_dtype: bool) -> None:
    layout = (values.shape, parameter.dtype if keep_dtype else values.dtype, devices or parameter._ctx_list)
    if parameter._data is not None and layout == (parameter._shape, parameter.dtype, parameter._ctx_list):
        parameter.set_data(values)  # its arrays stay the same objects
        return
    _, dtype, devices = layout
    parameter._install(values, devices or as_devices(None), dtype)


def _namings(block: Any) -> list[dict[str, Parameter]]:
    """Each way in which files name a block's parameters."""
    by_name = {parameter.name: parameter for parameter in block.collect_params().values()}
    attributes = {path + name: x for path, member in block._descendants() for name, x in member._reg_params.items()}
    graphs = [(path, member) for path, member in block._descendants() if hasattr(member, "_variables")]
    in_graphs = {path + name: parameter for path, member in graphs for name, parameter in member._variables.items()}
    return [
        block._collect_params_with_prefix() | attributes | in_graphs,
        dict(block.collect_params()),
        by_name,
        {name.removeprefix(block.prefix): parameter for name, parameter in by_name.items()},
    ]


def _split_fused(block: Any, stored: dict[str, Data]) -> None:
    """Cut the one vector in which Gluon 2.0 saves a recurrent layer into that layer's matrices."""
    for path, member in block._descendants():
        if hasattr(member, "_packing_order") and f"{path}rnn_param" in stored:
            flat = stored.pop(f"{path}rnn_param")
            shapes = member.rnn_param.shapes_for(flat.size)
            edges = list(itertools.accumulate(map(math.prod, shapes.values()), initial=0))
            if flat.shape != (edges[-1],):
                raise ShapeError(f"'{path}rnn_param' has shape {flat.shape}, which does not fit {member!r}.")
            for (name, shape), (start, stop) in zip(shapes.items(), itertools.pairwise(edges), strict=True):
                stored[path + name] = flat[start:stop].reshape(shape)


def _with_fused(block: Any, named: dict[str, Any]) -> dict[str, Any]:
    """`named`, where a recurrent layer of `np` arrays is one vector, which is what Gluon 2.0 loads."""
    fused: dict[Any, Any] = {}
    for path, member in block._descendants():
        if hasattr(member, "_packing_order") and member.rnn_param._first._arrays()[0].dialect is NUMPY:
            matrices = tuple(named.pop(path + member._name_in_files(name)) for name in member._packing_order())
            named[f"{path}rnn_param"] = fused.setdefault(matrices, member.rnn_param)
    return named


def _group_shapes(block: Any, stored: Mapping[str, Data]) -> dict[Parameter, list[Shape]]:
    """A GroupNorm has a scale for each group in Gluon 1.x and for each channel in 2.0, and takes either."""
    found: dict[Parameter, list[Shape]] = {}
    for _, member in block._descendants():
        if groups := getattr(member, "_kwargs", {}).get("num_groups"):
            any_width = [x.shape for x in stored.values() if x.ndim == 1 and not x.size % groups]
            found |= {x: any_width if x._shape == (groups,) else [(groups,)] for x in member._reg_params.values()}
    return found


class BlockFiles:
    """The methods of `Block` that save and load its parameters."""

    def save_parameters(self: Any, filename: Path, deduplicate: bool = False) -> None:
        """Save the values under structural names such as `0.weight`; with `deduplicate`, a shared one only once.

        The file is MXNet's, unless its name ends in `.safetensors`.
        It also has the initialised parameters that lie in a plain list, tuple or dict, under their paths.
        """
        named = _with_fused(self, self._collect_params_with_prefix())
        named |= {name: x for name, x in hidden_parameters(self).items() if x._data and name not in named}
        if deduplicate:
            named = {name: parameter for parameter, name in {x: name for name, x in named.items()}.items()}
        ndarray.save(filename, {name: parameter._merged() for name, parameter in named.items()})

    def load_parameters(
        self,
        filename: Path,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: DtypeSource = "current",
        *,
        device: Any = None,
    ) -> None:
        """Load what `save_parameters` or `export` wrote, in either generation of Gluon.

        With `cast_dtype`, values of another dtype take the parameter's, or with `dtype_source="saved"` it takes theirs.
        """
        stored = load_named_arrays(filename)
        with kinds.naming(filename):
            self._load_values(stored, ctx or device, allow_missing, ignore_extra, cast_dtype, dtype_source)

    def load_dict(
        self,
        param_dict: Mapping[str, Any],
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: DtypeSource = "current",
        *,
        device: Any = None,
    ) -> None:
        """As `load_parameters`, from a dict of arrays."""
        self._load_values(dict(param_dict), ctx or device, allow_missing, ignore_extra, cast_dtype, dtype_source)

    def _load_values(self, given: dict[str, Any], *options: Any) -> None:
        stored = without_roles(given)
        given.clear()
        _split_fused(self, stored)
        targets = max(_namings(self), key=lambda naming: len(naming.keys() & stored.keys()))
        if stored.keys() - targets.keys():
            targets = {name: x for name, x in hidden_parameters(self).items() if name in stored} | targets
        assign(targets, stored, *options, other_shapes=_group_shapes(self, stored))  # type: ignore[misc]

    def save_params(self: Any, filename: Path) -> None:
        """Save under prefixed names, as Gluon did before `save_parameters`."""
        self.collect_params().save(filename, strip_prefix=self.prefix)

    load_params = load_parameters


class DictFiles:
    """The methods of `ParameterDict` that save and load it."""

    def save(self: Any, filename: Path, strip_prefix: str = "") -> None:
        """Save the values under their keys, less `strip_prefix`."""
        if strangers := [name for name in self if not name.startswith(strip_prefix)]:
            raise ArgumentError(f"ParameterDict.save: {_listed(strangers)} do not start with {strip_prefix!r}.")
        ndarray.save(filename, {name.removeprefix(strip_prefix): x._merged() for name, x in self.items()})

    def load(
        self,
        filename: Path,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: DtypeSource = "current",
    ) -> None:
        """Load values whose names, after `restore_prefix`, are its keys. See `Block.load_parameters`."""
        stored = load_named_arrays(filename)
        self.load_dict(stored, ctx, allow_missing, ignore_extra, restore_prefix, filename, cast_dtype, dtype_source)

    def load_dict(
        self: Any,
        param_dict: Mapping[str, Any],
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: Path | None = None,
        cast_dtype: bool = False,
        dtype_source: DtypeSource = "current",
    ) -> None:
        """As `load`, from a dict of arrays. `filename` is for error messages."""
        stored = {restore_prefix + name: values for name, values in without_roles(param_dict).items()}
        targets = dict(self) | {name: self[name] for name in stored if name in self}
        with kinds.naming(filename):
            assign(targets, stored, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)
