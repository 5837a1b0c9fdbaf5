"""`mx.operator`: operators written in Python on arrays, which `nd.Custom` and `sym.Custom` call by name."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from autodiff.core.dtypes import Shape, as_dtype
from autodiff.core.errors import ArgumentError, MXNetError, ShapeError
from autodiff.engine.array import LEGACY, Array, Operand
from autodiff.engine.operator import Operator, Traits, write_out
from autodiff.engine.signature import Training
from autodiff.ir.value import Spec, Value
from autodiff.ndarray.custom_steps import Recipe, run_forward

__all__ = ["Custom", "CustomOp", "CustomOpProp", "get_all_registered_operators", "register"]


class CustomOp:
    """The computation of a custom operator. Each call gets a new instance, which may keep state for its `backward`."""

    def forward(self, is_train: bool, req: list[str], in_data: list[Any], out_data: list[Any], aux: list[Any]) -> None:
        """Write the results into `out_data`, and any new auxiliary states into `aux`."""
        raise NotImplementedError(f"{type(self).__name__} must define forward.")

    def backward(
        self,
        req: list[str],
        out_grad: list[Any],
        in_data: list[Any],
        out_data: list[Any],
        in_grad: list[Any],
        aux: list[Any],
    ) -> None:
        """Write the gradients of the inputs into `in_grad`, which starts as zeros."""

    def assign(self, dst: Any, req: str, src: Any) -> None:
        """Write `src` to `dst` or add it there, as the request `req` says."""
        if req not in ("null", "write", "inplace", "add"):
            raise ArgumentError(f"assign: req must be 'null', 'write', 'inplace' or 'add', got {req!r}.")
        if req != "null":
            dst[:] = dst + src if req == "add" else src


class CustomOpProp:
    """The inputs, outputs and shapes of a custom operator. Its constructor gets the call's keywords as strings."""

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        """The names of the inputs."""
        return ["data"]

    def list_outputs(self) -> list[str]:
        """The names of the outputs."""
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        """The names of the inputs that `forward` may change, which come after the others."""
        return []

    def infer_shape(self, in_shape: list[list[int]]) -> Sequence[Sequence[Sequence[int]]]:
        """The shapes of the inputs, outputs and auxiliary states. An input of unknown shape is given as `[]`."""
        return in_shape, [in_shape[0]] * len(self.list_outputs()), []

    def infer_type(self, in_type: list[Any]) -> Sequence[Sequence[Any]]:
        """The dtypes of the inputs, outputs and auxiliary states."""
        return in_type, in_type[:1] * len(self.list_outputs()), in_type[:1] * len(self.list_auxiliary_states())

    def create_operator(self, ctx: Any, in_shapes: list[list[int]], in_dtypes: list[Any]) -> CustomOp:
        """The computation for inputs of these shapes and dtypes."""
        raise NotImplementedError(f"{type(self).__name__} must define create_operator.")


_Prop = TypeVar("_Prop", bound=type[CustomOpProp])
_REGISTERED: dict[str, Callable[..., CustomOpProp]] = {}


def register(reg_name: str) -> Callable[[_Prop], _Prop]:
    """A class decorator that makes a `CustomOpProp` callable as `Custom(..., op_type=reg_name)`."""

    def note(kind: _Prop) -> _Prop:
        _REGISTERED[reg_name] = kind
        return kind

    return note


def get_all_registered_operators() -> list[str]:
    """The names that `register` was given."""
    return list(_REGISTERED)


def _shapes(prop: CustomOpProp, given: Sequence[Shape]) -> tuple[dict[str, Shape], list[Shape]]:
    """The shapes that `prop` wants its inputs to have, by name, and those of its outputs."""
    inputs, outputs, states, *_ = *prop.infer_shape(list(map(list, given))), ()
    named = [
        *zip(prop.list_arguments(), inputs, strict=False),
        *zip(prop.list_auxiliary_states(), states, strict=False),
    ]
    return {name: tuple(map(int, shape)) for name, shape in named if shape}, [tuple(map(int, x)) for x in outputs]


def _results(prop: CustomOpProp, op_type: str, training: bool, given: dict[str, Value]) -> list[Value]:
    """The outputs, the ticket that `backward` finds the call by, and the new auxiliary states."""
    arguments, states = (
        [given[name] for name in names] for names in (prop.list_arguments(), prop.list_auxiliary_states())
    )
    wanted, shapes = _shapes(prop, [x.shape for x in arguments])
    for name, shape in wanted.items():
        if given[name].shape != shape:
            raise ShapeError(f"{name} has shape {given[name].shape}, but infer_shape of {op_type!r} asks for {shape}.")
    dtypes = prop.infer_type([x.dtype.type for x in arguments])[1]
    if not len(shapes) == len(dtypes) == len(prop.list_outputs()):
        raise ArgumentError(
            f"{op_type!r} lists {len(prop.list_outputs())} output(s), but infers {len(shapes)} shape(s) and "
            f"{len(dtypes)} dtype(s). Give one of each for every output."
        )
    outputs = [Spec(shape, as_dtype(dtype)) for shape, dtype in zip(shapes, dtypes, strict=True)]
    recipe = Recipe(prop, op_type, [x.spec for x in arguments], outputs, training)
    return run_forward(*arguments, *states, recipe=recipe).parts()


@functools.lru_cache(maxsize=512)
def _declared(kind: Callable[..., CustomOpProp], op_type: str, options: tuple[tuple[str, str], ...]) -> Operator:
    prop = kind(**dict(options))
    count, states = len(prop.list_arguments()), tuple(prop.list_auxiliary_states())
    names = (*prop.list_arguments(), *states)

    def body(*inputs: Value, _training: bool, **attrs: str) -> list[Value]:
        """An operator that is written in Python."""
        return _results(prop, op_type, _training, dict(zip(names, inputs, strict=True)))

    def weights(first: Shape, **attrs: str) -> dict[str, Shape]:
        with contextlib.suppress(Exception):  # it may need the other shapes too, and the body asks again with all
            return _shapes(prop, [first, *[()] * (count - 1)])[0]
        return {}

    hints = dict.fromkeys(names, Value) | dict.fromkeys(["op_type", *dict(options)], str) | {"_training": Training}
    kinds = (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    body.__annotations__ = hints
    vars(body)["__signature__"] = inspect.Signature([inspect.Parameter(name, kinds[name in names]) for name in hints])
    traits = Traits(
        outputs=len(prop.list_outputs()),
        weights=weights,
        flexible=names,
        updates=states,
        is_loss=True,
        precision="full",
        registered=False,
    )
    return Operator("Custom", LEGACY, body, "nd.Custom", traits)


def custom_operator(attrs: dict[str, str]) -> Operator:
    """The operator that a `Custom` node with these attributes stands for."""
    options = dict(attrs)
    op_type = options.pop("op_type", None)
    if op_type is None or op_type not in _REGISTERED:
        raise ArgumentError(
            f"nd.Custom: op_type is {op_type!r}, and the registered ones are {sorted(_REGISTERED)}. "
            "Decorate its CustomOpProp with operator.register first."
        )
    return _declared(_REGISTERED[op_type], op_type, tuple(sorted(options.items())))


def Custom(*data: Any, name: str | None = None, out: Any = None, **kwargs: Any) -> Any:
    """Call the operator registered as `op_type`. Arrays go by position or by name, and other keywords as strings."""
    attrs = {key: str(value) for key, value in kwargs.items() if not isinstance(value, Operand)}
    operator = custom_operator(attrs)
    symbolic = any(isinstance(x, Operand) and not isinstance(x, Array) for x in (*data, *kwargs.values()))
    try:
        results = operator.apply(*operator.signature.bind(data, kwargs | attrs, partial=symbolic), name=name)
    except MXNetError as error:
        raise error.within(operator.title) from None
    if isinstance(results, list):
        results = results[0] if len(results) == 2 else results[:-1]  # the last is the ticket
    return results if out is None else write_out(out, results)
