"""`Symbol`: the outputs of a graph of operator calls on named variables."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, Self

from autodiff import ndarray
from autodiff.core.devices import Device, current_device
from autodiff.core.dtypes import as_dtype
from autodiff.core.errors import (
    ArgumentError,
    ArgumentTypeError,
    NotImplementedForSymbol,
    OutOfRangeError,
    UnsupportedError,
)
from autodiff.core.modes import modes
from autodiff.core.sparse_data import STYPES, storage_type
from autodiff.engine.array import LEGACY, NUMPY, Array, Operand
from autodiff.engine.attributes import OptionalInts, parser_for
from autodiff.engine.flattening import leaves
from autodiff.formats import kinds
from autodiff.formats.atomic import Path, atomic_write
from autodiff.formats.params import dtype_code
from autodiff.formats.symbol_json import format_graph, parse_graph
from autodiff.ir.value import Spec
from autodiff.ndarray import methods as legacy_methods
from autodiff.numpy import indexing as numpy_indexing
from autodiff.numpy import methods as numpy_methods
from autodiff.symbol import attributes, nodes
from autodiff.symbol.composer import SYMBOL_TYPES, current_composer
from autodiff.symbol.dtype_inference import infer_dtypes
from autodiff.symbol.executor import Executor, allocate, can_compile
from autodiff.symbol.inference import Shapes
from autodiff.symbol.partial_shapes import UNKNOWN
from autodiff.symbol.reading import from_record
from autodiff.symbol.writing import portable_json, to_record
from autodiff.tracing.graph import Graph, Node, Output

__all__ = ["Group", "Symbol", "Variable", "fromjson", "load", "load_json", "var"]


def _only_for_arrays(name: str) -> Callable[..., NoReturn]:
    def refuse(self: Symbol, *args: Any, **kwargs: Any) -> NoReturn:
        """Raise `NotImplementedForSymbol`, since only an array has values."""
        raise NotImplementedForSymbol(name)

    return refuse


class Symbol(legacy_methods.LegacyMethods):
    """One or more results of a computation that has no values yet. Start from `sym.var`.

    >>> from autodiff import nd, sym
    >>> net = sym.FullyConnected(sym.var("data"), num_hidden=3, name="fc")
    >>> net.list_arguments()
    ['data', 'fc_weight', 'fc_bias']
    >>> net.infer_shape(data=(5, 2))
    ([(5, 2), (3, 2), (3,)], [(5, 3)], [])
    >>> (sym.var("x") * 2).eval(x=nd.ones(2))[0].tolist()
    [2.0, 2.0]
    """

    __slots__ = ("_outputs",)
    __array_ufunc__ = None

    def __init__(self, outputs: Iterable[Output] | None) -> None:
        self._outputs = list(outputs or ())  # MXNet's pickles start from None

    def _compose(self, operator: Any, inputs: list[Any], attrs: dict[str, Any], name: str | None) -> Any:
        return current_composer().record(operator, inputs, attrs, None, name)

    @property
    def _node(self) -> Node | None:
        first = self._outputs[0].node
        return first if all(output.node is first for output in self._outputs) else None

    @property
    def name(self) -> str | None:
        """The name of its node, or None for a group."""
        return self._node.name if self._node else None

    def __repr__(self) -> str:
        members = ", ".join(str(output.node.name) for output in self._outputs)
        return f"<{type(self).__name__} {self.name or f'group [{members}]'}>"

    def __len__(self) -> int:
        if len(self._outputs) == 1 and getattr(modes.tracer, "stands_for_arrays", False):
            raise ArgumentTypeError("len: this Symbol stands for an array, whose length it does not know.")
        return len(self._outputs)

    def __iter__(self) -> Iterator[Self]:
        return (type(self)([output]) for output in self._outputs)

    def __getitem__(self, key: Any) -> Any:
        """Outputs by position, slice or name. Any other key indexes the value, as it would an array."""
        if isinstance(key, str):
            matches = [output for output in self._outputs if nodes.output_name(output) == key]
            if len(matches) != 1:
                raise ArgumentError(f"{len(matches)} outputs are named {key!r}. Choose one from list_outputs().")
            return type(self)(matches)
        if isinstance(key, float):
            raise ArgumentTypeError(f"{self} cannot be indexed with {key}. Use an integer, a slice or a name.")
        if not (isinstance(key, slice) or hasattr(key, "__index__")):
            return legacy_methods.INDEXING.getitem(self, key)
        if isinstance(key, slice):
            chosen = self._outputs[key]
        else:
            chosen = [self._outputs[key]] if -len(self) <= key < len(self) else []
        if not chosen:
            raise OutOfRangeError(
                f"{self} has {len(self)} output(s), and {key} selects none. For rows, use slice_axis."
            )
        return type(self)(chosen)

    def __bool__(self) -> bool:
        raise NotImplementedForSymbol("__bool__", "bool")

    asnumpy, asscalar, backward, wait_to_read = map(
        _only_for_arrays, ("asnumpy", "asscalar", "backward", "wait_to_read")
    )

    def __copy__(self) -> Self:
        return type(self)(self._outputs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), format_graph(to_record(self._outputs)))

    def __call__(self, *args: Any, name: str | None = None, **kwargs: Any) -> Self:
        """A copy with other Symbols in place of arguments, which are given by name or in order."""
        arguments, states = nodes.variables_of(self._outputs)
        given = _by_variable(arguments, states, args, kwargs, "compose")
        for variable, value in given.items():
            if not isinstance(value, Operand):
                raise ArgumentTypeError(
                    f"compose: {variable.name!r} must be a Symbol, got {type(value).__name__}. "
                    "For a constant use sym.full; give values to bind or eval."
                )
        output = current_composer().output
        result = type(self)(nodes.substituted(self._outputs, {x: output(y, self.dialect) for x, y in given.items()}))
        if name and result._node and self._node and self._node.operator:
            result._node.name = name
        return result

    def _example(self, what: str) -> Spec:
        spec = current_composer().spec(self._outputs[0])
        if spec is None:
            raise AttributeError(f"a Symbol has no {what}. Use infer_shape or infer_type.")
        return spec

    @property
    def ndim(self) -> int:
        """The number of axes, which is known only while a block is exported."""
        return len(self._example("ndim").shape)

    @property
    def dtype(self) -> Any:
        """The type of the elements, which is known only while a block is exported."""
        return self._example("dtype").dtype

    @property
    def device(self) -> Device:
        """The default device, since a Symbol is on none."""
        return current_device()

    ctx = context = device

    def to_device(self, device: Device) -> Self:
        """The same Symbol: the device is chosen when it is bound."""
        return self

    as_in_context = as_in_ctx = to_device

    def reshape(self, *sizes: Any, shape: Any = None, **kwargs: Any) -> Any:
        """The same elements in another shape, which may use the codes of `nd.reshape`."""
        return ndarray.reshape(self, sizes[0] if len(sizes) == 1 else sizes or shape, **kwargs)

    def detach(self) -> Self:
        """The same value, through which no gradient flows."""
        return type(self)(ndarray.BlockGrad(self.as_nd_ndarray())._outputs)

    def as_np_ndarray(self) -> _Symbol:
        """The same outputs, with NumPy's operators and methods."""
        return _Symbol(self._outputs)

    def as_nd_ndarray(self) -> Symbol:
        """The same outputs, with the legacy operators and methods."""
        return Symbol(self._outputs)

    def list_arguments(self) -> list[str]:
        """The names of the variables, but for auxiliary states."""
        return _names(nodes.variables_of(self._outputs)[0])

    def list_auxiliary_states(self) -> list[str]:
        """The names of the variables that operators update themselves, such as running statistics."""
        return _names(nodes.variables_of(self._outputs)[1])

    def list_inputs(self) -> list[str]:
        """The names of all variables."""
        return self.get_inputs().list_outputs()

    def get_inputs(self) -> Self:
        """A group of all variables."""
        return type(self)(x for node in nodes.walk(self._outputs) if not node.operator for x in nodes.outputs_of(node))

    def list_outputs(self) -> list[str]:
        """The names of the outputs."""
        return list(map(nodes.output_name, self._outputs))

    def get_internals(self) -> Self:
        """A group of every value in the graph, from which to pick one by name."""
        return type(self)(output for node in nodes.walk(self._outputs) for output in nodes.outputs_of(node))

    def get_children(self) -> Self | None:
        """A group of the direct inputs, or None for a variable."""
        children = [x for node in dict.fromkeys(output.node for output in self._outputs) for x in node.inputs if x]
        return type(self)(children) if children else None

    def list_attr(self, recursive: bool = False) -> dict[str, str]:
        """The attributes of its node. `recursive` is refused, as in MXNet."""
        if recursive:
            raise UnsupportedError("list_attr: recursive=True is not supported. Use attr_dict().")
        return _attributes(self._node) if self._node else {}

    def attr(self, key: str) -> str | None:
        """One attribute of its node, or None."""
        return self.list_attr().get(key)

    def attr_dict(self) -> dict[str, dict[str, str]]:
        """The attributes of every node that has some, by its name."""
        return {str(node.name): found for node in nodes.walk(self._outputs) if (found := _attributes(node))}

    def _set_attr(self, **kwargs: str) -> None:
        for output in self._outputs:
            output.node.annotations = output.node.annotations | attributes.checked(kwargs)

    def debug_str(self) -> str:
        """The graph as text, one call a line."""
        return str(Graph(self._outputs))

    def infer_shape_partial(self, *args: Any, **kwargs: Any) -> Any:
        """As `infer_shape`, but an unknown size shows as 0 and an unknown shape as `()`; in NumPy mode, -1 and None."""
        found = self._shapes(args, kwargs, partial=True)
        if modes.np_shape:
            return found
        return tuple([tuple(max(size, 0) for size in shape or ()) for shape in part] for part in found)

    def infer_shape(self, *args: Any, **kwargs: Any) -> Any:
        """The shapes of the arguments, the outputs and the auxiliary states, from those of some arguments.

        If they are too few, it warns and gives three Nones.
        """
        return self._if_complete("shape", self._shapes(args, kwargs))

    def infer_type_partial(self, *args: Any, **kwargs: Any) -> Any:
        """As `infer_type`, with None for each dtype that is unknown."""
        given = _by_variable(*nodes.variables_of(self._outputs), args, kwargs, "infer_type")
        found = infer_dtypes(self._outputs, {node: as_dtype(dtype) for node, dtype in given.items()})
        return tuple([found[x].type if x in found else None for x in part] for part in self._interface())

    def infer_type(self, *args: Any, **kwargs: Any) -> Any:
        """As `infer_shape`, for dtypes."""
        return self._if_complete("dtype", self.infer_type_partial(*args, **kwargs))

    def _interface(self) -> tuple[list[Output], ...]:
        arguments, states = nodes.variables_of(self._outputs)
        return list(map(Output, arguments)), self._outputs, list(map(Output, states))

    def _inferred(
        self, args: Sequence[Any], shapes: Mapping[str, Any], dtypes: Mapping[str, Any], partial: bool = False
    ) -> Shapes:
        variables = nodes.variables_of(self._outputs)
        return Shapes(
            self._outputs,
            {node: _sizes(shape) for node, shape in _by_variable(*variables, args, shapes, "infer_shape").items()},
            {node: as_dtype(dtype) for node, dtype in _by_variable(*variables, (), dtypes, "type_dict").items()},
            partial,
        )

    def _shapes(self, args: Sequence[Any], kwargs: Mapping[str, Any], partial: bool = False) -> tuple[list[Any], ...]:
        found = self._inferred(args, kwargs, {}, partial)
        return tuple(list(map(found.shape, part)) for part in self._interface())

    def _if_complete(self, what: str, found: tuple[list[Any], ...]) -> Any:
        unknown = [
            nodes.output_name(output)
            for outputs, part in zip(self._interface(), found, strict=True)
            for output, value in zip(outputs, part, strict=True)
            if value is None or (what == "shape" and UNKNOWN in value)
        ]
        if unknown:
            warnings.warn(
                f"the {what} of {', '.join(unknown[:10])} cannot be inferred. Give more of them.", stacklevel=3
            )
        return (None, None, None) if unknown else found

    def bind(
        self,
        ctx: Any,
        args: Any,
        args_grad: Any = None,
        grad_req: Any = "write",
        aux_states: Any = None,
        group2ctx: Any = None,
        shared_exec: Executor | None = None,
        static_alloc: bool = False,
    ) -> Executor:
        """An Executor over your arrays, each given as a dict by name or as a list in the order of `list_arguments`.

        `grad_req` is "write", "add" or "null", for all of `args_grad` or for each. The later options say where
        MXNet should put intermediate values, which is planned automatically here.
        """
        return Executor(self, ctx, args, args_grad, grad_req, aux_states, group2ctx)

    def simple_bind(
        self,
        ctx: Any,
        grad_req: Any = "write",
        type_dict: Mapping[str, Any] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Any = None,
        shared_arg_names: Iterable[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> Executor:
        """An Executor over new arrays of zeros, whose shapes follow from those given by keyword.

        It takes the auxiliary states and the `shared_arg_names` of `shared_exec` instead of making them.
        Other arguments and gradients come from `shared_buffer` where their shape and dtype fit, and new ones join it.
        """
        shapes = self._inferred((), kwargs, type_dict or {})
        shared = [*(shared_arg_names or ()), *shared_exec.aux_dict] if shared_exec else []
        return allocate(self, ctx, shapes, grad_req, shared_exec, shared, group2ctx, shared_buffer, stype_dict)

    def _bind(self, ctx: Any, args: Any, *others: Any, **options: Any) -> Executor:
        """MXNet 2.0's `bind`, whose Executor has None for each gradient that is not requested."""
        executor = self.bind(ctx, args, *others, **options)
        executor.grad_dict |= {name: None for name, request in executor._requests.items() if request == "null"}
        return executor

    _simple_bind = simple_bind

    def has_dynamic_shape_op(self) -> bool:
        """Whether it calls an operator whose result has a shape that depends on values."""
        return not can_compile(Graph(self._outputs))

    def eval(self, ctx: Any = None, **kwargs: Any) -> list[Any]:
        """The outputs, for an array for each variable."""
        return self.bind(ctx, kwargs, aux_states=kwargs).forward()

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """The graph in MXNet's JSON format."""
        return portable_json(self._outputs, remove_amp_cast)

    def save(self, fname: Path, remove_amp_cast: bool = True) -> None:
        """Write the graph to a JSON file."""
        text = self.tojson(remove_amp_cast)
        with atomic_write(fname) as file:
            file.write(text.encode())


class _Symbol(numpy_methods.NumpyMethods, Symbol):  # type: ignore[misc]
    """A Symbol with NumPy's operators and methods. Make one with `as_np_ndarray`."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        """Outputs of a group, or else elements of the value."""
        is_group = len(self) > 1 or isinstance(key, str)
        return super().__getitem__(key) if is_group else numpy_indexing.INDEXING.getitem(self, key)


SYMBOL_TYPES.update({LEGACY: Symbol, NUMPY: _Symbol})


def _restore(kind: type[Symbol], text: str) -> Symbol:
    return kind(from_record(parse_graph(text)))


def _names(variables: Iterable[Node]) -> list[str]:
    return [str(node.name) for node in variables]


def _attributes(node: Node) -> dict[str, str]:
    notes = node.annotations
    short = {key: notes[f"__{key}__"] for key in attributes.SHORT_KEYS if f"__{key}__" in notes}
    return nodes.chosen_attrs(node) | notes | short


def _sizes(shape: Any) -> tuple[int, ...]:
    try:
        sizes = parser_for(OptionalInts).convert(shape)
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"a shape is a tuple of integers, got {shape!r}.") from None
    smallest = 0 if modes.np_shape else 1
    return tuple(UNKNOWN if size is None or size < smallest else size for size in sizes)


def _by_variable(
    arguments: list[Node], states: list[Node], args: Sequence[Any], kwargs: Mapping[str, Any], caller: str
) -> dict[Node, Any]:
    """What was given, in order or by name, for some variables."""
    known = _names(arguments + states)
    unknown = sorted(kwargs.keys() - set(known))
    if unknown or len(args) > len(arguments):
        problem = f"there is no variable {unknown[0]!r}" if unknown else f"got {len(args)} values"
        raise ArgumentError(
            f"{caller}: {problem}. The variables are {', '.join(known[:20])}{', ...' * (len(known) > 20)}."
        )
    for node, value in zip(arguments, args, strict=False):
        if value is not None and node.name in kwargs:
            raise ArgumentError(f"{caller}: {node.name!r} is given both in order and by name. Give it once.")
    given = dict(zip(arguments, args, strict=False)) | {
        x: kwargs[str(x.name)] for x in arguments + states if x.name in kwargs
    }
    return {node: value for node, value in given.items() if value is not None}


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Any = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: Any = None,
    init: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """A named input. The other arguments become its attributes; further ones must be named like `__this__`."""
    if not isinstance(name, str):
        raise ArgumentTypeError(f"sym.var: the name must be a string, got {name!r}.")
    kwargs |= {
        "lr_mult": lr_mult,
        "wd_mult": wd_mult,
        "__shape__": None if shape is None else tuple(n if modes.np_shape else max(n, 0) for n in _sizes(shape)),
        "__dtype__": None if dtype is None else dtype_code(as_dtype(dtype)),
        "__init__": init.dumps() if hasattr(init, "dumps") else init,
        "__storage_type__": stype and STYPES.index(storage_type(stype, "sym.var")),
    }
    annotations = attributes.checked(attr) | attributes.take_annotations(kwargs)
    if kwargs:
        key = next(iter(kwargs))
        raise ArgumentTypeError(f"sym.var: there is no argument {key!r}. Name an attribute of your own __{key}__.")
    return Symbol([Output(Node(None, name=name, annotations=attributes.scoped(annotations)))])


Variable = var


def Group(symbols: Iterable[Any]) -> Any:
    """One Symbol with the outputs of several. Of arrays, as in a `hybrid_forward`, it is a flat list."""
    members = list(symbols)
    if (flat := list(leaves(members))) and all(isinstance(x, Array) for x in flat):
        return flat
    if not members or not all(isinstance(member, Symbol) for member in members):
        raise ArgumentTypeError(f"sym.Group: expected a list of Symbols, got {[type(x).__name__ for x in members]}.")
    return type(members[0])(output for member in members for output in member._outputs)


def load_json(json_str: str | bytes) -> Symbol:
    """The Symbol that JSON text from any version of MXNet describes."""
    if not isinstance(json_str, str | bytes):
        raise ArgumentTypeError(f"sym.load_json: expected text, got {type(json_str).__name__}. For a file, use load.")
    return Symbol(from_record(parse_graph(json_str)))


fromjson = load_json


def load(fname: Path) -> Symbol:
    """The Symbol in a `-symbol.json` file."""
    with kinds.reading(fname) as file:
        if (kind := kinds.peek_kind(file)) != kinds.JSON:
            raise kinds.wrong_kind(kind, "a symbol's JSON")
        return load_json(file.read())
