"""Checks of a Symbol's outputs and gradients. A `location` has its arguments' values, by name or in order."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autodiff import ndarray as nd
from autodiff.core.dtypes import Data, DType
from autodiff.core.errors import ArgumentError
from autodiff.core.random_keys import keys
from autodiff.symbol import Symbol
from autodiff.symbol.executor import Executor
from autodiff.symbol.nodes import walk
from autodiff.testing.comparisons import assert_almost_equal
from autodiff.testing.finite_differences import numeric_gradient

__all__ = [
    "check_numeric_gradient", "check_symbolic_backward", "check_symbolic_forward", "default_numeric_eps",
    "numeric_grad", "same_symbol_structure", "simple_forward",
]  # fmt: skip


def default_numeric_eps() -> dict[DType, float]:
    """The step of finite differences for each dtype."""
    return {np.dtype("float16"): 2.0**-6, np.dtype("float32"): 2.0**-9, np.dtype("float64"): 2.0**-14}


def _by_name(given: Any, names: Sequence[str], role: str) -> dict[str, Any]:
    if isinstance(given, str):
        return dict.fromkeys(names, given)
    if (set(given) - set(names)) if isinstance(given, Mapping) else len(given) > len(names):
        raise ArgumentError(f"{role} does not fit the symbol. Give a list for {list(names)}, or a dict by those names.")
    return dict(given) if isinstance(given, Mapping) else dict(zip(names, given, strict=False))


def _arrays(given: Any, names: Sequence[str], role: str, ctx: Any, dtype: Any) -> dict[str, Any]:
    """Copies of the values, in `dtype`; "asnumpy" keeps their own."""
    named = _by_name(given or (), names, role)
    values = {name: x if isinstance(x, nd.sparse.BaseSparseNDArray) else np.asarray(x) for name, x in named.items()}
    keeps = isinstance(dtype, str) and dtype == "asnumpy"
    return {name: nd.array(x, ctx, x.dtype if keeps else dtype) for name, x in values.items()}


def _bound(
    sym: Symbol, location: Any, aux_states: Any, ctx: Any, dtype: Any, grad_req: Any = "null", grad_stypes: Any = None
) -> Executor:
    """An executor whose gradients start at random values, so that a missing write or a lost sum shows."""
    arguments = _arrays(location, sym.list_arguments(), "location", ctx, dtype)
    states = _arrays(aux_states, sym.list_auxiliary_states(), "aux_states", ctx, dtype)
    requests = dict.fromkeys(arguments, "null") | _by_name(grad_req, sym.list_arguments(), "grad_req")
    wanted = {name: x for name, x in arguments.items() if requests[name] != "null"}
    grads = {name: nd.array(np.random.standard_normal(x.shape), ctx, x.dtype) for name, x in wanted.items()}
    stypes = _by_name(grad_stypes or (), sym.list_arguments(), "grad_stypes")
    grads = {name: grad.tostype(stypes.get(name) or "default") for name, grad in grads.items()}
    return sym.bind(ctx, arguments, grads, requests, states)


def simple_forward(sym: Symbol, ctx: Any = None, is_train: bool = False, **inputs: Any) -> Any:
    """The output for these arguments as a NumPy array, or a list if there are several."""
    outputs = [x.asnumpy() for x in _bound(sym, inputs, None, ctx, np.float32).forward(is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def check_symbolic_forward(
    sym: Symbol,
    location: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: Any = None,
    ctx: Any = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> list[Any]:
    """Assert that the outputs are `expected`, and return them."""
    executor = _bound(sym, location, aux_states, ctx, dtype)
    outputs = executor.forward()
    for name, values in _by_name(expected, list(executor.output_dict), "expected").items():
        assert_almost_equal(executor.output_dict[name], values, rtol, atol, (name, "its expected value"), equal_nan)
    return outputs


def check_symbolic_backward(
    sym: Symbol,
    location: Any,
    out_grads: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: Any = None,
    grad_req: Any = "write",
    ctx: Any = None,
    grad_stypes: Any = None,
    equal_nan: bool = False,
    dtype: Any = np.float32,
) -> dict[str, Any]:
    """Assert that the gradients for `out_grads` are `expected`, and return the gradient arrays by name."""
    executor = _bound(sym, location, aux_states, ctx, dtype, grad_req, grad_stypes)
    heads = _arrays(out_grads, list(executor.output_dict), "out_grads", ctx, dtype)
    gradients = _gradients(executor, heads, is_train=True)
    for name, values in _by_name(expected, sym.list_arguments(), "expected").items():
        if name in gradients:
            names = (f"the gradient of {name}", "its expected value")
            assert_almost_equal(gradients[name], values, rtol, atol, names, equal_nan)
    return {name: executor.grad_dict[name] for name in gradients}


def _gradients(executor: Executor, heads: Any, is_train: bool) -> dict[str, Data]:
    """What one forward and backward pass writes or adds to each gradient."""
    grads = {name: grad for name, grad in executor.grad_dict.items() if grad is not None}
    starts = {name: grad.asnumpy() * (executor._requests[name] == "add") for name, grad in grads.items()}
    executor.forward(is_train)
    executor.backward(heads, is_train)
    return {name: grad.asnumpy() - starts[name] for name, grad in grads.items()}


def _slopes(
    executor: Executor, names: Sequence[str], weights: Sequence[Any], eps: float, is_train: bool
) -> dict[str, Data]:
    """Central differences of the outputs' weighted sum. Each pass starts from the same states and random draws."""
    states, first_key = {name: x.copy() for name, x in executor.aux_dict.items()}, keys.state

    def restore() -> None:
        executor.copy_params_from({}, states)
        keys.state = first_key

    def terms(name: str, values: Data) -> Data:
        restore()
        pairs = zip(executor.forward(is_train, **{name: values}), weights, strict=False)
        return np.concatenate([np.ravel(x.asnumpy().astype(float) * weight) for x, weight in pairs])

    slopes = {}
    for name in names:
        centre = executor.arg_dict[name].asnumpy()
        slopes[name] = numeric_gradient(functools.partial(terms, name), centre, eps)
        executor.copy_params_from({name: centre})
    restore()
    return slopes


def numeric_grad(
    executor: Executor,
    location: Mapping[str, Any],
    aux_states: Mapping[str, Any] | None = None,
    eps: float = 1e-4,
    use_forward_train: bool = True,
    dtype: Any = np.float32,
) -> dict[str, Data]:
    """The gradients of the first output's sum at `location`, by finite differences."""
    executor.copy_params_from(location, aux_states)
    slopes = _slopes(executor, list(location), [1], eps, use_forward_train)
    return {name: values.astype(dtype) for name, values in slopes.items()}


def check_numeric_gradient(
    sym: Symbol,
    location: Any,
    aux_states: Any = None,
    numeric_eps: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    grad_nodes: Any = None,
    use_forward_train: bool = True,
    ctx: Any = None,
    grad_stype_dict: Mapping[str, str] | None = None,
    dtype: Any = np.float32,
) -> None:
    """Assert that the gradients of `grad_nodes`, by default all arguments, agree with finite differences.

    The differences are taken in float64 where the graph allows it, so that their own rounding fails no check.
    """
    names = sym.list_arguments() if grad_nodes is None else grad_nodes
    requests = dict(names) if isinstance(names, Mapping) else dict.fromkeys(names, "write")
    executor = _bound(sym, location, aux_states, ctx, dtype, requests, grad_stype_dict)
    precise = _bound(sym, {name: x.asnumpy() for name, x in executor.arg_dict.items()}, aux_states, ctx, np.float64)
    coarsest = min((np.dtype(x.dtype) for x in precise.outputs), key=lambda kind: kind.itemsize)
    eps = numeric_eps or default_numeric_eps().get(coarsest, 1.0)
    weights = [np.random.uniform(0.1, 1.1, x.shape).astype(x.dtype) for x in executor.outputs]
    wanted = [name for name, request in requests.items() if request != "null"]
    expected = _slopes(precise, wanted, weights, eps, use_forward_train)
    found = _gradients(executor, [nd.array(x, ctx, x.dtype) for x in weights], use_forward_train)
    for name in wanted:
        assert_almost_equal(found[name], expected[name], rtol, atol, (f"the gradient of {name}", "finite differences"))


def same_symbol_structure(sym1: Symbol, sym2: Symbol) -> bool:
    """Whether two graphs have the same operators in the same order."""
    first, second = ([node.operator for node in walk(x._outputs)] for x in (sym1, sym2))
    return first == second
