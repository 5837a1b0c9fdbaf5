"""`Block` and `HybridBlock`, for both generations of Gluon."""

from __future__ import annotations

import copy
import inspect
import itertools
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from autodiff import ndarray
from autodiff.core.devices import current_device
from autodiff.core.errors import ArgumentError, ArgumentTypeError, UnsupportedError
from autodiff.core.modes import modes, observation, switched
from autodiff.core.sources import Source, is_users
from autodiff.display.tables import show
from autodiff.engine.array import Array, Operand
from autodiff.engine.flattening import is_immutable
from autodiff.engine.unshaped import Unshaped
from autodiff.formats.atomic import Path
from autodiff.gluon import exporting, graph_shapes, on_symbols
from autodiff.gluon.block_tables import block_table
from autodiff.gluon.call_formats import _flatten, _regroup, format_of  # noqa: F401 (libraries import them from here)
from autodiff.gluon.hidden_blocks import warn_of_hidden_blocks
from autodiff.gluon.hooks import HookHandle
from autodiff.gluon.model_files import ModelFiles
from autodiff.gluon.naming import NameScope, new_scope
from autodiff.gluon.operator_hooks import OperatorHook, OperatorHooks
from autodiff.gluon.other_values import other_values
from autodiff.gluon.parameter import Parameter
from autodiff.gluon.parameter_dict import ParameterDict
from autodiff.gluon.parameter_files import BlockFiles
from autodiff.gluon.summary import summarize
from autodiff.gluon.watched_tables import WatchedTable
from autodiff.public_paths import submodule_importer as _submodule_importer
from autodiff.symbol import Symbol
from autodiff.tracing.call_paths import CallPath
from autodiff.tracing.free_axes import Declared, checked
from autodiff.tracing.object_kinds import used_by_our_code
from autodiff.tracing.state import Stateful
from autodiff.tracing.trace_cache import TraceCache
from autodiff.tracing.tracer import dry_run
from autodiff.tracing.watchers import Watchers

if TYPE_CHECKING:
    from autodiff.viz import Explanation

__all__ = ["Block", "HybridBlock"]

_MISSING = object()


class Block(BlockFiles, ModelFiles, OperatorHooks, Stateful):
    """A layer or a model. Subclass it, assign children and parameters as attributes, and define `forward`.

    `prefix` and `params` are Gluon 1.x's ways to name parameters and to share them.
    """

    # Subclasses have private names of their own, so avoid plain ones, such as `_cache`, that MXNet left free.
    _scope: NameScope
    _prefix: str
    _name: str
    _children: dict[str, Block]
    _reg_params: dict[str, Parameter]
    _params: ParameterDict
    _forward_pre_hooks: Mapping[object, Callable[..., Any]] = {}
    _forward_hooks: Mapping[object, Callable[..., Any]] = {}

    def __init__(self, prefix: str | None = None, params: Mapping[str, Parameter] | None = None) -> None:
        scope, watchers = new_scope(prefix, params, self._alias()), Watchers()
        vars(self).update(
            _scope=scope, _children=WatchedTable(watchers, "children"), _reg_params={}, _watchers=watchers
        )
        vars(self).update(_prefix=scope.prefix, _name=scope.prefix.removesuffix("_"), _params=scope.params)

    def _alias(self) -> str:
        return type(self).__name__.lower()

    @property
    def prefix(self) -> str:
        """What the names of its parameters and children start with."""
        return self._prefix

    @property
    def name(self) -> str:
        """Its prefix without the final underscore."""
        return self._name

    @property
    def params(self) -> ParameterDict:
        """Its own parameters, without its children's."""
        own = self._scope.params
        own._other_names.update(self._reg_params)
        for parameter in self._reg_params.values():
            if parameter not in own.values():
                own.add(parameter.name, parameter)
        return _watched(own)

    def name_scope(self) -> NameScope:
        """A `with` block in which new children and parameters get this block's prefix."""
        return self._scope

    def _new_parameter(self, name: str, shape: tuple[int, ...], init: Any, **options: Any) -> Parameter:
        """A built-in layer's parameter, shared if the layer was made with `params`; its shape may have gaps."""
        return self._scope.params._shared_or_new(name, shape=shape, init=init, allow_deferred_init=True, **options)

    def _new_settings(self, /, **settings: Any) -> dict[str, Any]:
        """A built-in layer's `_kwargs`."""
        return WatchedTable(self._watchers, "settings", settings)

    def __setattr__(self, name: str, value: Any) -> None:
        if "_children" not in vars(self):
            if isinstance(value, Block | Parameter):
                raise ArgumentError(f"{type(self).__name__}: call super().__init__() before assigning {name!r}.")
            object.__setattr__(self, name, value)
            return
        if name == "_children":
            value = WatchedTable(self._watchers, "children", value)
        old = vars(self).get(name, _MISSING)
        self._check_replacement(name, old, value)
        object.__setattr__(self, name, value)
        # `block.table += 1` assigns the same object back, changed.
        if (old is value and isinstance(value, Array | Block | Parameter)) or (
            is_immutable(value) and is_immutable(old) and repr(old) == repr(value)
        ):
            return
        if not self._is_guarded_number(name, old, value):
            self._register_attribute(name, old, value)

    def _is_guarded_number(self, name: str, old: object, value: object) -> bool:
        """Whether only the user's code can read this number. Guards see it change, and it may then become free."""
        is_number = type(old) is type(value) and type(value) in (int, float)
        return is_number and modes.tracer is None and is_users(type(self)) and name not in used_by_our_code(type(self))

    def _check_replacement(self, name: str, old: Any, value: Any) -> None:
        """Refuse a value that would take a parameter or a child out of training by mistake."""
        if isinstance(old, Parameter) and not isinstance(value, Parameter | None):
            remedy = f"To change its values, call {name}.set_data(values)"
        elif isinstance(old, Block) and not (value is None or callable(value)):
            remedy = "Assign another block"
        else:
            return
        raise ArgumentTypeError(
            f"{type(self).__name__}.{name} is a {type(old).__name__}, so it cannot become {type(value).__name__}. "
            f"{remedy}; to remove it, assign None."
        )

    def __copy__(self) -> Self:
        """A block with the same children and parameters, and traces of its own."""
        twin, watchers = object.__new__(type(self)), Watchers()
        vars(twin).update(vars(self), _watchers=watchers, _reg_params=dict(self._reg_params))
        vars(twin).update({name: copy.copy(x) for name, x in vars(self).items() if isinstance(x, TraceCache)})
        twin._children = self._children
        twin._hold_parameters()
        return twin

    def __setstate__(self, state: Any) -> None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        vars(self).update(attributes)
        for name, value in slots.items():
            object.__setattr__(self, name, value)
        self._hold_parameters()

    def _hold_parameters(self) -> None:
        """Count this block as a holder of the parameters that it got without assigning them."""
        for parameter in self._reg_params.values():
            parameter._holders += 1

    def __delattr__(self, name: str) -> None:
        old = getattr(self, name)
        object.__delattr__(self, name)
        self._register_attribute(name, old, None)

    def _register_attribute(self, name: str, old: Any, value: Any) -> None:
        if isinstance(old, Block) and not isinstance(value, Block):
            self._children.pop(name, None)
        if isinstance(old, Parameter):
            own = self._scope.params
            for key in [key for key, parameter in own.items() if parameter is old]:
                del own[key]
            own._other_names.pop(name, None)
            old._holders -= 1
            if not isinstance(value, Parameter):
                del self._reg_params[name]
        if isinstance(value, Block):
            self.register_child(value, name)
        elif isinstance(value, Parameter):
            self._reg_params[name] = value
            value._holders += 1
        is_plain = not any(isinstance(x, Block | Parameter) for x in (old, value))
        is_replayed = is_plain and modes.tracer is not None and modes.tracer.note_store(self, name)
        self._watchers.notify(f"sets the attribute {name!r} of {type(self).__name__}", is_replayed)

    def register_child(self, block: Block, name: str | None = None) -> None:
        """Make `block` a child without assigning it to an attribute."""
        if not isinstance(block, Block):
            raise ArgumentTypeError(f"{type(self).__name__}: a child must be a Block, got {type(block).__name__}.")
        numbers = map(str, itertools.count(len(self._children)))
        self._children[name or next(number for number in numbers if number not in self._children)] = block

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(block, inputs)` before each forward pass."""
        return HookHandle(self, "_forward_pre_hooks", hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call `hook(block, inputs, output)` after each forward pass."""
        return HookHandle(self, "_forward_hooks", hook)

    def _descendants(self, path: str = "") -> Iterator[tuple[str, Block]]:
        """This block and all below it, each with the start of its structural names."""
        yield path, self
        for name, child in self._children.items():
            yield from child._descendants(f"{path}{name}.")

    def named_blocks(self) -> Iterator[tuple[str, Block]]:
        """This block, named "", and each below it with its structural name, such as `layers.0`; a shared one once."""
        found: dict[int, tuple[str, Block]] = {}
        for path, block in self._descendants():
            found.setdefault(id(block), (path.removesuffix("."), block))
        return iter(found.values())

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """Every parameter by the structural name that files have for it, such as `0.weight`."""
        path = prefix and f"{prefix}."
        found = {path + self._name_in_files(name): parameter for name, parameter in self._reg_params.items()}
        for name, child in self._children.items():
            found |= child._collect_params_with_prefix(path + name)  # which libraries override to rename theirs
        return found

    def _named_children(self) -> Mapping[str, Block]:
        return self._children

    def _named_variables(self) -> Mapping[str, Parameter]:
        return self._collect_params_with_prefix()

    def _members(self) -> Mapping[str, object]:
        return {**self._children, **self._reg_params, **self._scope.params, **vars(self)}

    def _entry_points(self) -> list[Callable[..., object]]:
        return [type(self).forward]

    def _forward_source(self) -> Source | None:
        """Where the user's `forward` starts."""
        for method in reversed(self._entry_points()):
            code = getattr(inspect.unwrap(method), "__code__", None)
            if code and is_users(method):
                return Source(code.co_filename, code.co_firstlineno)
        return None

    def _name_in_files(self, attribute: str) -> str:
        return attribute

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """The parameters of this block and all below it, or those with a name that matches the regex `select`.

        Keys are prefixed names under legacy semantics and structural ones under NumPy's; lookups take either.
        """
        try:
            matches = re.compile("" if select is None else select).match
        except (re.error, TypeError) as cause:
            raise ArgumentError(
                f"collect_params: select must be a regular expression, got {select!r}: {cause}."
            ) from None
        found, blocks = ParameterDict(self._scope.params.prefix), list(self._descendants())
        warn_of_hidden_blocks([block for _, block in blocks])
        for path, block in blocks:
            attributes = {parameter: path + name for name, parameter in block._reg_params.items()}
            for parameter in dict.fromkeys([*block._scope.params.values(), *attributes]):
                structural = attributes.get(parameter, parameter.name)
                if matches(structural) or matches(parameter.name):
                    prefixed = parameter.name if parameter._is_prefixed else structural
                    found.add(structural if modes.np_array else prefixed, parameter)
                    found._other_names |= {prefixed: parameter, structural: parameter}
        return _watched(found)

    def initialize(
        self,
        init: Any = None,
        ctx: Any = None,
        verbose: bool = False,
        force_reinit: bool = False,
        *,
        device: Any = None,
    ) -> None:
        """Initialise every parameter, now or when its shape is known; `init` defaults to `Uniform()`."""
        self.collect_params().initialize(init, ctx or device, verbose, force_reinit)

    def share_parameters(self, shared: Mapping[str, Parameter] | None) -> Self:
        """Use the parameters in `shared`, such as another block's `collect_params()`, by their structural names."""
        if not isinstance(shared, Mapping | None):
            raise ArgumentTypeError(f"share_parameters: expected a dict of Parameters, got {type(shared).__name__}.")
        shared = shared or {}
        matches = [
            (block, name, shared[path + name])
            for path, block in self._descendants()
            for name in block._reg_params
            if path + name in shared
        ]
        for block, name, parameter in matches:
            if block._reg_params[name].shape is not None:
                parameter.shape = block._reg_params[name].shape
        for block, name, parameter in matches:
            setattr(block, name, parameter)
        taken = {parameter for *_, parameter in matches}
        if unused := [name for name, parameter in shared.items() if parameter not in taken]:
            warnings.warn(f"share_parameters: {type(self).__name__} has no place for {unused}.", stacklevel=2)
        return self

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute, such as `grad_req` or `lr_mult`, on every parameter."""
        self.collect_params().setattr(name, value)

    def zero_grad(self) -> None:
        """Set every parameter's gradient to zero."""
        self.collect_params().zero_grad()

    def reset_ctx(self, ctx: Any = None, *, device: Any = None) -> None:
        """Move every parameter to a device, or copy it to each of a list."""
        self.collect_params().reset_ctx(ctx or device)

    reset_device = reset_ctx

    def summary(self, *inputs: Any) -> None:
        """Run the block on `inputs`, and print each layer's output shape and number of parameters."""
        show(summarize(self, inputs))

    def explain(self, *inputs: Any, **kwargs: Any) -> Explanation:
        """What hybridize does with this call, in the current modes: its graph and kernels, or why it stays eager.

        It also says why the block was traced each time. Parameters, statistics and generators stay as they were.
        """
        from autodiff.viz import Explanation

        return Explanation(self, inputs, kwargs)

    def apply(self, fn: Callable[[Block], Any]) -> Self:
        """Call `fn` on every block below this one, children first, and then on this one."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    def cast(self, dtype: Any) -> None:
        """Convert every parameter to `dtype`."""
        for child in self._children.values():
            child.cast(dtype)
        for parameter in self.params.unique():
            parameter.cast(dtype)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Compile every HybridBlock below this one. See `HybridBlock.hybridize`."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the block's result. Call the block itself, not this method."""
        raise NotImplementedError(f"{type(self).__name__} must define forward.")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, with the hooks."""
        call = self._call_with_hooks if self._forward_pre_hooks or self._forward_hooks else self._dispatch_call
        if observation.observer is None or modes.tracer is not None:
            return call(args, kwargs)
        with observation.observer.block(self):
            return call(args, kwargs)

    def call_with(self, values: Mapping[str, Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call the block with other arrays for some of its parameters, named as in `collect_params`.

        Gradients reach those arrays, so this serves per-example gradients, ensembles and meta-learning.
        """
        cache = vars(self).get("_trace_cache")
        if cache is None or modes.tracer is not None or modes.parameter_values or not isinstance(values, Mapping):
            return self._call_with(values, args, kwargs)
        return cache.with_values.call(self._call_with, (dict(values), args, kwargs), {})

    def _call_with(self, values: Mapping[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = other_values(self, values, first_operand(args))
        with switched(parameter_values={**(modes.parameter_values or {}), **given}):
            return self(*args, **kwargs)

    def _call_with_hooks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if modes.tracer is not None:
            modes.tracer.materialize(f"calls a hook of {type(self).__name__}")
        for hook in self._forward_pre_hooks.values():
            hook(self, args, **kwargs if isinstance(hook, OperatorHook) else {})
        output = self._dispatch_call(args, kwargs)
        for hook in self._forward_hooks.values():
            hook(self, args, output)
        return output

    def _dispatch_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._run_forward(*args, **kwargs)

    def _run_forward(self, *args: Any, **kwargs: Any) -> Any:
        """Run `forward` itself, eagerly or under a tracer."""
        if self._reg_params:
            self._prepare_parameters(args)
        tracer = modes.tracer
        forward = self._own_forward()
        if tracer is None:
            return forward(*args, **kwargs)
        tracer.watch(self)
        outer, tracer.path = tracer.path, CallPath.into(self, tracer.path)
        try:
            return forward(*args, **kwargs)
        finally:
            tracer.path = outer

    def _own_forward(self) -> Callable[..., Any]:
        return self.forward

    def _prepare_parameters(self, args: tuple[Any, ...]) -> None:
        first = first_operand(args)
        for parameter in self._reg_params.values() if isinstance(first, Array) else ():
            if parameter._dialect is not first.dialect:
                parameter._follow(first.dialect)

    def _repr_settings(self) -> str:
        """What its repr shows between the brackets, if it has no children."""
        return ""

    def __repr__(self) -> str:
        rows = "".join(f"({name}): {child!r}\n" for name, child in self._children.items())
        inside = "\n" + textwrap.indent(rows, "  ") if rows and not self._repr_settings() else self._repr_settings()
        return f"{type(self).__name__}({inside})"

    def _repr_html_(self) -> str:
        return block_table(self)._repr_html_()


class HybridBlock(Block):
    """A block that can be compiled. It defines `forward(x)`, or Gluon 1.x's `hybrid_forward(F, x, **params)`."""

    _trace_cache: TraceCache | None = None
    _in_format: Any = None  # how the arguments and results of the latest traced call were nested
    _out_format: Any = None

    def hybridize(
        self,
        active: bool = True,
        *,
        strict: bool = False,
        free_axes: Mapping[str, Mapping[int, str]] | None = None,
        static_alloc: bool = False,
        static_shape: bool = False,
        inline_limit: int = 2,
        forward_bulk_size: int | None = None,
        backward_bulk_size: int | None = None,
        partition_if_dynamic: bool = True,
        backend: str | None = None,
        clear: bool = True,
    ) -> None:
        """From now on, trace `forward` once for each kind of call and replay it as compiled code.

        A `forward` that cannot be replayed faithfully runs eagerly, with a warning; with `strict` it raises.
        An axis that changes becomes free by itself, so that one trace serves all its sizes. `free_axes` says so in
        advance, as in `{"data": {1: "time"}}`; the array arguments are `data`, or `data0`, `data1` and so on.
        The other options are MXNet's requests for static memory and fused CPU kernels, which always apply here.
        """
        if backend not in (None, "MKLDNN", "ONEDNN"):
            raise UnsupportedError(f"hybridize: there is no backend {backend!r}. Leave it out to use the compiler.")
        self._trace_cache = self._new_cache(strict, checked(free_axes, "hybridize")) if active else None
        super().hybridize(active, strict=strict)

    def _new_cache(self, strict: bool, free_axes: Declared | None = None) -> TraceCache:
        code = getattr(inspect.unwrap(type(self).forward), "__code__", None)
        has_inner = type(self).hybrid_forward is not HybridBlock.hybrid_forward
        wraps_inner = has_inner and is_users(type(self).forward) and code is not None and "forward" in code.co_names
        return TraceCache(type(self).__name__, strict, self._forward_source(), wraps_inner, free_axes)

    def optimize_for(self, x: Any, *args: Any, **options: Any) -> None:
        """Hybridize with `options`, and compile the call for these inputs now by making it once."""
        self.hybridize(**options)
        self(x, *args)

    def export(self, path: Path, epoch: int = 0, remove_amp_cast: bool = True) -> tuple[str, str]:
        """Write `path-symbol.json` and `path-0000.params` for `SymbolBlock.imports` or MXNet, and give both paths.

        Hybridize and call the block first. Its array arguments are named `data`, or `data0`, `data1` and so on.
        """
        return exporting.export(self, path, epoch, remove_amp_cast)

    def _entry_points(self) -> list[Callable[..., object]]:
        return [type(self).forward, type(self).hybrid_forward]

    @property
    def _active(self) -> bool:
        return self._trace_cache is not None

    def _clear_cached_op(self) -> None:
        self._watchers.notify("drops its graphs")

    def _dispatch_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not (args and isinstance(args[0], Array)) and isinstance(first_operand(args), Symbol):
            return on_symbols.call_on_symbols(self, args, kwargs)
        if self._trace_cache is None or modes.parameter_values:
            return self._run_forward(*args, **kwargs)
        if modes.tracer is not None:
            self._trace_cache.note_inlined(args, kwargs)
            return self._run_forward(*args, **kwargs)
        return self._trace_cache.call(self._run_noting_formats, args, kwargs)

    def _run_noting_formats(self, *args: Any, **kwargs: Any) -> Any:
        output = self._run_forward(*args, **kwargs)
        vars(self).update(_in_format=format_of(args), _out_format=format_of(output))
        return output

    def _run_forward(self, *args: Any, **kwargs: Any) -> Any:
        first = first_operand(args)
        if isinstance(first, Symbol):
            with self.name_scope():
                return super()._run_forward(*args, **kwargs)
        if first is not None and first._device is not current_device():
            with first._device:  # so that `param.data()` and `F.zeros` go with the input
                return super()._run_forward(*args, **kwargs)
        return super()._run_forward(*args, **kwargs)

    def _prepare_parameters(self, args: tuple[Any, ...]) -> None:
        super()._prepare_parameters(args)
        waiting = [parameter for parameter in self._reg_params.values() if parameter._deferred_init]
        if waiting and isinstance(first_operand(args), Array):
            if inspect.unwrap(type(self).infer_shape) is not HybridBlock.infer_shape:
                self.infer_shape(*args)
            for parameter in waiting:
                if parameter._shape_is_known:
                    parameter._finish_deferred_init()

    def infer_shape(self, *args: Any) -> None:
        """Give the deferred parameters their shapes for these inputs.

        Override it to set `self.weight.shape` and the like. Otherwise the operators that use them say what they need.
        """
        with dry_run():
            self._run_forward(*args)

    def forward(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the block's result; by default with `hybrid_forward`.

        As in Gluon 1.x, that is compiled even if it is called directly, or from a subclass's `forward` that is not.
        """
        cache = self._trace_cache
        is_plain = modes.tracer is not None or modes.parameter_values
        if cache is None or is_plain or not isinstance(first_operand((x, *args)), Array):
            return self._run_hybrid_forward(x, *args, **kwargs)
        if self._own_forward() == self._run_hybrid_forward:
            return self._dispatch_call((x, *args), kwargs)
        return cache.inner.call(self._run_inner, (x, *args), kwargs)

    def _own_forward(self) -> Callable[..., Any]:
        if type(self).forward is HybridBlock.forward and "forward" not in vars(self):
            return self._run_hybrid_forward
        return self.forward

    def _run_inner(self, *args: Any, **kwargs: Any) -> Any:
        self._prepare_parameters(args)
        return self._run_hybrid_forward(*args, **kwargs)

    def _run_hybrid_forward(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        first = first_operand((x, *args))
        if isinstance(first, Symbol):
            return on_symbols.hybrid_forward_on_symbols(self, first, (x, *args), kwargs)
        device = first._device if isinstance(first, Array) else None
        params = {name: parameter._argument(device) for name, parameter in self._reg_params.items()}
        for array in params.values():
            if type(array._held) is Unshaped:
                graph_shapes.infer_when_needed(self, params, (x, *args), kwargs)
                break
        return self.hybrid_forward(ndarray, x, *args, **kwargs, **params)

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the block's result with the operators of `F`. Its own parameters arrive by keyword."""
        raise NotImplementedError(f"{type(self).__name__} must define forward or hybrid_forward.")


def _watched(parameters: ParameterDict) -> ParameterDict:
    """Have a trace guard these parameters, which the running code reaches without naming them."""
    if modes.tracer is not None:
        for parameter in parameters.values():
            modes.tracer.watch(parameter)
    return parameters


def first_operand(args: Any) -> Any:
    """The first array or Symbol among nested arguments, or None."""
    for item in args:
        found = first_operand(item) if isinstance(item, list | tuple) else item
        if isinstance(found, Operand):
            return found
    return None


__getattr__ = _submodule_importer(__name__)
