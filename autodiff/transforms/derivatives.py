"""Derivatives of functions. They use the tape, so they work on any code; in a trace, the graph is the tape."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from autodiff import numpy as np
from autodiff.core.dtypes import is_float
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError, UnsupportedError
from autodiff.core.modes import modes, switched
from autodiff.engine.array import LEGACY, NUMPY, Array
from autodiff.engine.assignments import unlink_assigned
from autodiff.engine.tape import is_live
from autodiff.engine.variables import gradient, temporary
from autodiff.tracing.own_gradients import own_gradient_behind
from autodiff.transforms import trees
from autodiff.transforms.arguments import as_array, wrapping
from autodiff.transforms.mapping import vmap

Function = Callable[..., Any]
Positions = int | Sequence[int]


class _Call:
    """A recorded call of a function, in which the arrays of some arguments are `variables`."""

    def __init__(
        self, caller: str, function: Function, args: Sequence[Any], kwargs: Any, argnums: Positions, has_aux: bool
    ) -> None:
        self.caller = caller
        self._is_single = isinstance(argnums, int)
        positions = _positions(caller, argnums, len(args))
        given = list(args)
        for at in positions:
            named = trees.named_leaves(args[at], f"argument {at}")
            given[at] = trees.with_leaves(args[at], [temporary(_real(x, title, caller)) for title, x in named])
        self._arguments = tuple([trees.mapped(lambda x: x, given[at]) for at in positions])
        self.variables = trees.leaves(self._arguments)
        with switched(recording=True):
            self.result = function(*given, **kwargs)
        if not modes.recording:  # its passes keep the tape, so none of them ends the step
            unlink_assigned()
        self.aux = None
        if has_aux:
            if not isinstance(self.result, tuple | list) or len(self.result) != 2:
                raise ArgumentTypeError(
                    f"{caller}: with has_aux the function must return a pair, got {type(self.result).__name__}."
                )
            self.result, self.aux = self.result
        named = trees.named_leaves(self.result, "the result")
        self.outputs = [_computed(x, title, caller) for title, x in named]

    def require_linear(self) -> None:
        """Raise unless its gradients follow their cotangents, as taking several or transposing them needs."""
        for output in self.outputs:
            if title := own_gradient_behind(output, {"_CustomFunction", "Custom"}):
                raise UnsupportedError(
                    f"{self.caller}: {title} gives its own gradient, whatever the cotangent. Use grad, or leave it out."
                )

    def as_arguments(self, leaves: Sequence[Any]) -> Any:
        """One item for each variable, nested as the arguments are."""
        nested = trees.with_leaves(self._arguments, leaves)
        return nested[0] if self._is_single else nested

    def pulled(self, outputs: Sequence[Array], seeds: Sequence[Any]) -> list[Any]:
        """The gradient of some outputs for each variable."""
        return _pulled(outputs, self.variables, seeds)


def _pulled(heads: Sequence[Array], variables: Sequence[Array], seeds: Sequence[Any]) -> list[Any]:
    """Gradients, with zeros for None. They are on the tape if this thread is recording."""
    live = [at for at, x in enumerate(heads) if is_live(x._link) and is_float(x._data.dtype)]
    found: list[Any] = [None] * len(variables)
    if live and variables:
        found = gradient([heads[at] for at in live], variables, [seeds[at] for at in live], True, modes.recording)
    return [_zeros_like(x) if grad is None else grad for grad, x in zip(found, variables, strict=True)]


def _zeros_like(x: Array) -> Any:
    with switched(np_shape=True):
        return _in_dialect(np.zeros(x.shape, x._data.dtype, device=x._device), x)


def _in_dialect(x: Array, like: Array) -> Any:
    return x.as_np_ndarray() if like.dialect is NUMPY else x.as_nd_ndarray()


def _positions(caller: str, argnums: Any, count: int) -> list[int]:
    listed = list(argnums) if isinstance(argnums, tuple | list) else [argnums]
    if not all(type(at) is int for at in listed):
        raise ArgumentTypeError(f"{caller}: argnums must be an integer or a tuple of them, got {argnums!r}.")
    if not all(-count <= at < count for at in listed) or len({at % count for at in listed}) < len(listed):
        raise ArgumentError(
            f"{caller}: argnums={argnums!r} does not fit a call with {count} positional argument(s). "
            "Name each at most once, and pass those by position."
        )
    return [at % count for at in listed]


def _computed(leaf: Any, title: str, caller: str) -> Array:
    if not isinstance(leaf, Array):
        raise ArgumentTypeError(
            f"{caller}: {title} is a {type(leaf).__name__}, which no derivative reaches. "
            "Return the array itself, without item() or asnumpy()."
        )
    return leaf


def _real(leaf: Any, title: str, caller: str) -> Array:
    array: Array = as_array(leaf, title, caller)
    if not is_float(array._data.dtype):
        raise ArgumentTypeError(
            f"{caller}: {title} holds {array._data.dtype}, which has no derivative. Cast it with astype('float32')."
        )
    return array


def _given(tree: Any) -> Any:
    """Results as the caller gets them: off the tape, unless it is recording."""
    return tree if modes.recording else trees.mapped(lambda x: x.detach() if isinstance(x, Array) else x, tree)


def _like(given: Any, tree: Any, title: str, role: str, caller: str) -> list[Array]:
    """The arrays of `given`, which must have the structure and the shapes of `tree`."""
    found = []
    pairs = zip(trees.paired(given, tree, title, f"{caller}: the {role}"), trees.named_leaves(tree, title), strict=True)
    for leaf, (place, like) in pairs:
        array = as_array(leaf, f"the {role} of {place}", caller)
        if array.shape != like.shape:
            raise ShapeError(f"{caller}: the {role} of {place} has shape {array.shape}, and must have {like.shape}.")
        found.append(array if array._data.dtype == like._data.dtype else array.astype(like._data.dtype))
    return found


def _scalar(call: _Call) -> Array:
    result = call.result
    shapes = [(), (1,)] if isinstance(result, Array) and result.dialect is LEGACY else [()]
    if not isinstance(result, Array) or result.shape not in shapes:
        got = f"has shape {result.shape}" if isinstance(result, Array) else f"is a {type(result).__name__}"
        raise ArgumentTypeError(
            f"{call.caller}: the result {got}, and must be a scalar. Sum it, or use has_aux, vjp or jacobian."
        )
    if not is_float(result._data.dtype):
        raise ArgumentTypeError(f"{call.caller}: the result holds {result._data.dtype}, and must be a float.")
    return result


def grad(f: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """The function that gives the gradient of `f`'s scalar result for argument `argnums`, or for a tuple of them.

    With `has_aux`, `f` returns `(result, aux)`, and the new function `(gradient, aux)`.

    >>> from autodiff import grad, np
    >>> grad(lambda x: (x**2).sum())(np.array([1, 2]))
    array([2., 4.])
    """

    @wrapping(f, "grad")
    def gradient_of(*args: Any, **kwargs: Any) -> Any:
        call = _Call("grad", f, args, kwargs, argnums, has_aux)
        grads = call.as_arguments(call.pulled([_scalar(call)], [None]))
        return (grads, _given(call.aux)) if has_aux else grads

    return gradient_of


def value_and_grad(f: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """As `grad`, but the new function gives `(result, gradient)`, or `((result, aux), gradient)`."""

    @wrapping(f, "value_and_grad")
    def both(*args: Any, **kwargs: Any) -> Any:
        call = _Call("value_and_grad", f, args, kwargs, argnums, has_aux)
        grads = call.as_arguments(call.pulled([_scalar(call)], [None]))
        return _given((call.result, call.aux) if has_aux else call.result), grads

    return both


def vjp(f: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)`, and a function from a cotangent of that result to a tuple of the gradients for `primals`.

    With `has_aux`, `f` returns `(result, aux)`, and `aux` comes third.
    """
    wrapping(f, "vjp")
    call = _Call("vjp", f, primals, {}, tuple(range(len(primals))), has_aux)

    def pullback(cotangent: Any) -> Any:
        return call.as_arguments(
            call.pulled(call.outputs, _like(cotangent, call.result, "the result", "cotangent", "vjp"))
        )

    return (_given(call.result), pullback, *[_given(call.aux)] * has_aux)


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> tuple[Any, ...]:
    """`f(*primals)`, and its derivative in the direction of `tangents`. With `has_aux`, `aux` comes third."""
    wrapping(f, "jvp")
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise ArgumentTypeError("jvp: primals and tangents must be tuples, with an item for each argument.")
    call = _Call("jvp", f, primals, {}, tuple(range(len(primals))), has_aux)
    call.require_linear()
    directions = _like(tangents, call.as_arguments(call.variables), "primals", "tangent", "jvp")
    # The gradient is linear in its cotangents, so its own gradient for them is the forward derivative.
    cotangents = [temporary(_zeros_like(x)) if is_float(x._data.dtype) else x for x in call.outputs]
    with switched(recording=True):
        grads = call.pulled(call.outputs, cotangents)
    slopes = iter(_pulled(grads, [x for x in cotangents if is_float(x._data.dtype)], directions))
    pushed = [next(slopes) if is_float(x._data.dtype) else _zeros_like(x) for x in call.outputs]
    return (_given(call.result), trees.with_leaves(call.result, pushed), *[_given(call.aux)] * has_aux)


def _jacobian(caller: str, f: Function, argnums: Positions, has_aux: bool) -> Function:
    @wrapping(f, caller)
    def jacobian_of(*args: Any, **kwargs: Any) -> Any:
        call = _Call(caller, f, args, kwargs, argnums, has_aux)
        call.require_linear()
        blocks = [call.as_arguments(_rows(call, output)) for output in call.outputs]
        whole = trees.with_leaves(call.result, blocks)
        return (whole, _given(call.aux)) if has_aux else whole

    return jacobian_of


def _rows(call: _Call, output: Array) -> list[Any]:
    """The derivatives of each element of an output, for each variable."""
    if not is_float(output._data.dtype):
        raise ArgumentTypeError(f"{call.caller}: the result holds {output._data.dtype}, and must hold floats.")
    size = math.prod(output.shape)
    with switched(np_shape=True):
        basis = np.eye(size, dtype=output._data.dtype, device=output._device).reshape((size, *output.shape))
        rows = vmap(lambda seed: call.pulled([output], [seed]))(basis)
        pairs = zip(rows, call.variables, strict=True)
        return [_in_dialect(row.as_np_ndarray().reshape(output.shape + x.shape), x) for row, x in pairs]


def jacobian(f: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """The function that gives every derivative of `f`, in arrays of the result's shape and then the argument's."""
    return _jacobian("jacobian", f, argnums, has_aux)


def hessian(f: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """The Jacobian of the Jacobian of `f`."""
    return _jacobian("hessian", _jacobian("hessian", f, argnums, has_aux), argnums, has_aux)
