"""Calling blocks on Symbols."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from autodiff import symbol
from autodiff.core.modes import modes, switched
from autodiff.engine.array import Array, Dialect
from autodiff.symbol.composer import SYMBOL_TYPES, Composer
from autodiff.tracing.graph import Node, Output

if TYPE_CHECKING:
    from autodiff.gluon.parameter import Parameter


def new_variable(parameter: Parameter, name: str) -> Any:
    """A variable whose attributes describe `parameter`."""
    init = parameter.init if isinstance(parameter.init, str) or parameter.grad_req != "null" else None
    mults: dict[str, Any] = {"lr_mult": parameter.lr_mult, "wd_mult": parameter.wd_mult}
    if parameter._stype != "default":
        mults["stype"] = parameter._stype
    return symbol.var(name, shape=parameter._shape, dtype=parameter.dtype, init=_spelled(init), **mults)


def _spelled(init: Any) -> str | None:
    """An initializer as text, unless it is one that no text can make again."""
    try:
        text = init if init is None or isinstance(init, str) else init.dumps()
    except (AttributeError, TypeError):
        return None
    return text if text and len(text) < 1000 else None


class BlockComposer(Composer):
    """Builds the graph of a block, in which a parameter is one variable however it is reached."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.names: dict[Parameter, str] = {}
        for _, member in block._descendants():
            for attribute, parameter in member._reg_params.items():
                self.names.setdefault(
                    parameter, parameter.name if parameter._is_prefixed else member.prefix + attribute
                )
        for parameter in block.collect_params().values():
            self.names.setdefault(parameter, parameter.name)
        self._owners = {id(array): parameter for parameter in self.names for array in parameter._data or ()}

    def variable(self, parameter: Parameter) -> Node:
        """The variable of a parameter."""
        return variable_of(parameter, self.names.get(parameter))._outputs[0].node

    def variable_for(self, array: Array) -> Node:
        """The variable of the parameter that has this array."""
        return self.variable(self._owners[id(array)]) if id(array) in self._owners else super().variable_for(array)


def variable_of(parameter: Parameter, name: str | None = None) -> Any:
    """The one variable that stands for a parameter, with its attributes as they are now."""
    fresh = new_variable(parameter, name or parameter.name)
    parameter._var = fresh if parameter._var is None else parameter._var
    parameter._var._outputs[0].node.annotations |= fresh._outputs[0].node.annotations
    return parameter._var


def call_on_symbols(block: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a block's `forward` so that it builds a graph."""
    with switched(tracer=modes.tracer if isinstance(modes.tracer, BlockComposer) else BlockComposer(block)):
        return block._run_forward(*args, **kwargs)


def parameter_symbol(parameter: Parameter, dialect: Dialect) -> Any:
    """A parameter's variable in the graph that is being built."""
    if isinstance(modes.tracer, BlockComposer):
        return SYMBOL_TYPES[dialect]([Output(modes.tracer.variable(parameter))])
    variable = variable_of(parameter)
    if variable.dialect is not dialect:
        parameter._var = SYMBOL_TYPES[dialect](variable._outputs)
    return parameter._var


def hybrid_forward_on_symbols(block: Any, like: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call `hybrid_forward` with `F = sym`."""
    params = {name: parameter_symbol(parameter, like.dialect) for name, parameter in block._reg_params.items()}
    return block.hybrid_forward(symbol, *args, **kwargs, **params)
