"""`ParameterDict`, which serves as Gluon 1.x's class of that name and as 2.0's plain dict."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from autodiff import initializer
from autodiff.core.dtypes import as_dtype
from autodiff.core.errors import ArgumentError
from autodiff.gluon.block_tables import parameters_table
from autodiff.gluon.packed_parameter import packed_among
from autodiff.gluon.parameter import Constant, Parameter
from autodiff.gluon.parameter_files import DictFiles

__all__ = ["ParameterDict"]


def _fit_layout(parameter: Parameter, options: Mapping[str, Any]) -> None:
    """Check the dtype that `options` ask for, and fill in the shape."""
    if options.get("dtype") is not None and as_dtype(options["dtype"]) != parameter.dtype:
        raise ArgumentError(
            f"Parameter {parameter.name!r} is {parameter.dtype}, not {options['dtype']}. Ask for that dtype."
        )
    if options.get("shape") is not None:
        parameter.shape = options["shape"]


def _is_same_initializer(first: Any, second: Any) -> bool:
    first, second = (initializer.create(x) if isinstance(x, str) else x for x in (first, second))
    settings = [repr(getattr(x, "_kwargs", x)) for x in (first, second)]
    return type(first) is type(second) and settings[0] == settings[1]


def _require_options(parameter: Parameter, options: Mapping[str, Any]) -> None:
    """Refuse options that differ from those with which `parameter` was made."""
    for key in ("grad_req", "lr_mult", "wd_mult", "init"):
        wanted, own = options.get(key), getattr(parameter, key)
        if wanted is None or own is None or (key == "grad_req" and not parameter._differentiable):
            continue
        if not (_is_same_initializer(wanted, own) if key == "init" else wanted == own):
            raise ArgumentError(
                f"Parameter {parameter.name!r} exists with {key}={own!r}, not {wanted!r}. "
                f"Leave {key} out, or set it on the parameter."
            )


def _holds(parameter: Parameter, value: Any) -> bool:
    """Whether `parameter` is a constant of this value."""
    if not isinstance(parameter, Constant):
        return False
    own = parameter.value.asnumpy()
    return np.array_equal(own, np.asarray(value, own.dtype), equal_nan=True)


class ParameterDict(dict[str, Parameter], DictFiles):
    """Parameters by name. Lookups take prefixed names (`dense0_weight`) and structural ones (`0.weight`) alike."""

    def __init__(self, prefix: str = "", shared: Mapping[str, Parameter] | None = None) -> None:
        super().__init__()
        self._prefix, self._shared = prefix, shared
        self._other_names: dict[Any, Parameter] = {}

    @property
    def prefix(self) -> str:
        """What `get` puts before each name."""
        return self._prefix

    @property
    def _params(self) -> ParameterDict:
        return self  # Gluon 1.x wraps a dict of this name, which libraries write to

    def __missing__(self, name: str) -> Parameter:
        if name not in self:
            return packed_among(self._other_names, name)
        return self._other_names[name]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or (name in self._other_names and self._other_names[name] in self.values())

    def __repr__(self) -> str:
        rows = "".join(f"  {key}: {value}\n" if key != value.name else f"  {value}\n" for key, value in self.items())
        return f"{self._prefix}{' ' if self._prefix else ''}(\n{rows})"

    def _repr_html_(self) -> str:
        return parameters_table(self)._repr_html_()

    def _existing(self, name: str) -> Parameter | None:
        if name not in self and self._shared is not None and name in self._shared:
            self[name] = self._shared[name]
        return self[name] if name in self else None  # noqa: SIM401 (`get` creates)

    def get(self, name: str, default: Any = None, **kwargs: Any) -> Parameter:
        """The parameter `prefix + name`, created from `kwargs` unless it is here or shared already.

        One that exists must agree with `kwargs`, which may fill in its shape and its initializer.
        """
        found = self._existing(self._prefix + name) or (None if kwargs else self._existing(name))
        if found is None:
            return self._shared_or_new(name, **kwargs) if default is None else default
        _require_options(found, kwargs)
        _fit_layout(found, kwargs)
        if found.init is None:
            found.init = kwargs.get("init")
        return found

    def _shared_or_new(self, name: str, **kwargs: Any) -> Parameter:
        """As `get` for a built-in layer, whose default options yield to those of a shared parameter."""
        found = self._existing(self._prefix + name)
        if found is None:
            return self._adopt(Parameter(self._prefix + name, **kwargs))
        _fit_layout(found, kwargs)
        return found

    def _adopt(self, parameter: Parameter) -> Parameter:
        self[parameter.name], parameter._is_prefixed = parameter, True
        return parameter

    def get_constant(self, name: str, value: Any = None) -> Parameter:
        """The constant `prefix + name`, created from `value` unless it is here or shared already."""
        found = self._existing(self._prefix + name)
        if found is None:
            if value is None:
                raise ArgumentError(f"there is no constant {self._prefix + name!r}. Give a value to create it.")
            found = self._adopt(Constant(self._prefix + name, value))
        elif value is not None and not _holds(found, value):
            raise ArgumentError(
                f"{found.name!r} exists, and is not a constant of that value. Leave the value out, or use another name."
            )
        return found

    def add(self, key: str, parameter: Parameter) -> None:
        """Insert a parameter; if another one has that key, under a numbered variant of it."""
        unique, count = key, 0
        while dict.get(self, unique, parameter) is not parameter:
            count += 1
            unique = f"{key}_{count}"
        self[unique] = parameter

    def update(self, other: Any = (), **more: Parameter) -> None:
        """Add the parameters of another dictionary, never dropping a different one that has the same key."""
        for key, parameter in dict(other, **more).items():
            self.add(key, parameter)
        self._other_names = getattr(other, "_other_names", {}) | self._other_names

    def unique(self) -> list[Parameter]:
        """Each parameter once, however many names it has."""
        return list(dict.fromkeys(self.values()))

    def initialize(
        self,
        init: Any = None,
        ctx: Any = None,
        verbose: bool = False,
        force_reinit: bool = False,
        *,
        device: Any = None,
    ) -> None:
        """Initialise every parameter; `init` serves those with no initializer of their own."""
        for parameter in self.unique():
            parameter.initialize(None, ctx or device, init, force_reinit)
            if verbose:
                used = initializer.create(parameter.init or init or "uniform")
                print(f"Initialized {parameter.name} as {type(used).__name__}")

    def zero_grad(self) -> None:
        """Set every gradient to zero."""
        for parameter in self.unique():
            parameter.zero_grad()

    def reset_ctx(self, ctx: Any = None, *, device: Any = None) -> None:
        """Move every parameter to a device, or copy it to each of a list."""
        for parameter in self.unique():
            parameter.reset_ctx(ctx or device)

    reset_device = reset_ctx

    def list_ctx(self) -> list[Any]:
        """Every device that holds one of the parameters."""
        return list(dict.fromkeys(device for parameter in self.values() for device in parameter.list_ctx()))

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute, such as `grad_req` or `lr_mult`, on every parameter."""
        for parameter in self.unique():
            setattr(parameter, name, value)
