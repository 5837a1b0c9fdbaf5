"""An operator's calling convention, read from the annotations of its body."""

from __future__ import annotations

import difflib
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias

from autodiff.core.errors import ArgumentTypeError, UnsupportedError
from autodiff.core.pytorch_names import operator_advice
from autodiff.engine.attributes import Parsed, parser_for, refusal
from autodiff.ir.value import Value

Attrs: TypeAlias = dict[str, Any]

# Keyword-only parameters with these annotations are filled in by the engine, not by the caller.
Key: TypeAlias = Annotated[Value, "key"]  # a fresh random key
Training: TypeAlias = Annotated[bool, "training"]  # whether the call is in training mode


class Signature:
    """Which parameters are arrays and which are attributes.

    A parameter annotated `Value` or `Value | None` is an input, and so is `*name: Value`, which comes
    after the others. Inputs travel as a list in that order, with None for an absent one.
    """

    def __init__(self, body: Callable[..., Any]) -> None:
        hints = typing.get_type_hints(body, include_extras=True)
        declared = inspect.signature(body).parameters.values()
        self.key = next((p.name for p in declared if hints[p.name] == Key), None)
        self.training = next((p.name for p in declared if hints[p.name] == Training), None)
        self.public = [p for p in declared if p.name not in (self.key, self.training)]
        self.variadic = next((p.name for p in self.public if p.kind is p.VAR_POSITIONAL), None)
        self.positional = [p.name for p in self.public if p.kind is p.POSITIONAL_OR_KEYWORD]

        named = [p for p in self.public if p.name != self.variadic]
        inputs = [p for p in named if hints[p.name] in (Value, Value | None)]
        self.inputs = [p.name for p in inputs]
        self.required_inputs = [p.name for p in inputs if p.default is p.empty]
        self._slots = {name: position for position, name in enumerate(self.inputs)}

        attributes = [p for p in named if p.name not in self.inputs]
        self.parsers: dict[str, Parsed] = {p.name: parser_for(hints[p.name]) for p in attributes}
        self.required = [p.name for p in attributes if p.default is p.empty]
        self.defaults: Attrs = {p.name: self._default(p) for p in attributes}
        self._nullable = {p.name for p in attributes if type(None) in typing.get_args(hints[p.name])}

    def _default(self, attribute: inspect.Parameter) -> object:
        if attribute.default in (attribute.empty, None):
            return None
        return self.parsers[attribute.name].convert(attribute.default)

    def bind(self, args: Sequence[Any], kwargs: Attrs, partial: bool = False) -> tuple[list[Any], Attrs]:
        """Sort a call's arguments into inputs and checked attributes. With `partial`, inputs may be missing."""
        inputs: list[Any] = [None] * len(self.inputs)
        inputs += self._extra_inputs(args, kwargs)
        given = dict(zip(self.positional, args, strict=False))
        if twice := given.keys() & kwargs:
            raise ArgumentTypeError(f"{min(twice)} is given twice, by position and by name.")
        given.update(kwargs)

        attrs = self.defaults.copy()
        for name, value in given.items():
            if name in self._slots:
                inputs[self._slots[name]] = value
            elif value is not None or name in self._nullable or name not in attrs:  # else None means the default
                attrs[name] = self.convert(name, value)

        required = self.required if partial else self.required_inputs + self.required
        for name in required:
            if name not in given or (given[name] is None and name not in self._nullable):
                raise ArgumentTypeError(f"the argument {name} is missing.")
        return inputs, attrs

    def _extra_inputs(self, args: Sequence[Any], kwargs: Attrs) -> Sequence[Any]:
        """Those for `*name`, which may also come as one list. They are taken out of `kwargs`."""
        count = len(self.positional)
        if not self.variadic:
            if len(args) > count:
                raise ArgumentTypeError(
                    f"takes at most {count} positional arguments, got {len(args)}. Name the others."
                )
            return ()
        rest: Sequence[Any] = kwargs.pop(self.variadic, args[count:])
        if len(rest) == 1 and isinstance(rest[0], list | tuple):
            return rest[0]
        return rest

    def convert(self, name: str, value: object) -> Any:
        """The checked, hashable form of one attribute, which may be given as text."""
        parsed = self.parsers.get(name)
        if parsed is None:
            known = [*self.inputs, *self.parsers]
            close = difflib.get_close_matches(name, known, 1)
            remedy = f"Did you mean {close[0]}?" if close else f"It takes {', '.join(known) or 'only arrays'}."
            raise ArgumentTypeError(f"there is no argument {name!r}. {operator_advice(name, known) or remedy}")
        try:
            return parsed.convert(value)
        except UnsupportedError:
            raise
        except (TypeError, ValueError, KeyError, OverflowError) as cause:
            raise refusal(name, value, parsed, cause) from None

    def call(self, body: Callable[..., Any], inputs: Sequence[Any], attrs: Attrs) -> Any:
        """Call `body` with bound arguments."""
        arguments = dict(zip(self.inputs, inputs, strict=False)) | attrs
        leading = [arguments.pop(name) for name in self.positional]
        return body(*leading, *inputs[len(self.inputs) :], **arguments)
