"""Checks that two ways of computing something agree."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autodiff import ndarray as nd
from autodiff.core.errors import ArgumentError, HybridizeError
from autodiff.core.random_keys import keys
from autodiff.testing.comparisons import assert_almost_equal, compare_ndarray_tuple
from autodiff.testing.examples import Example
from autodiff.testing.runs import INPUT_GRADIENTS, OUTPUTS, Case, Runner

__all__ = ["check_consistency", "check_gluon_hybridize_consistency", "compare_optimizer"]


def check_consistency(
    sym: Any,
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: Any = "write",
    arg_params: Mapping[str, Any] | None = None,
    aux_params: Mapping[str, Any] | None = None,
    rtol: Any = None,
    atol: Any = None,
    raise_on_err: bool = True,
    ground_truth: Mapping[str, Any] | None = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: Any = np.float64,
) -> dict[str, Any]:
    """Assert that a Symbol, or each of a list, gives the same under each dict of `simple_bind`'s keywords.

    They are compared with `ground_truth`, or with the most precise of them, whose outputs and gradients are returned.
    Without `raise_on_err`, each difference is a warning.
    """
    symbols = sym if isinstance(sym, list | tuple) else [sym] * len(ctx_list)
    if len(ctx_list) < 2 or len(symbols) != len(ctx_list):
        raise ArgumentError("check_consistency: give two settings or more in ctx_list, and one symbol or one for each.")
    executors = [x.simple_bind(grad_req=grad_req, **options) for x, options in zip(symbols, ctx_list, strict=True)]
    best = max(executors, key=lambda executor: np.dtype(executor.outputs[0].dtype).itemsize)

    def drawn(like: Any) -> Any:
        values = np.random.uniform(-0.92, 0.92, like.shape) if use_uniform else np.random.standard_normal(like.shape)
        return np.asarray(values * scale, rand_type)

    arguments = {name: drawn(x) for name, x in best.arg_dict.items()} | dict(arg_params or {})
    seeds, first_key = [drawn(x) for x in best.outputs], keys.state
    for is_train in (False, True) if grad_req != "null" else (False,):
        results = []
        for executor in executors:
            executor.copy_params_from(arguments, aux_params)
            keys.state = first_key
            found = dict(zip(best.output_dict, executor.forward(is_train), strict=True))
            if is_train:
                executor.backward([nd.array(x, y.device, y.dtype) for x, y in zip(seeds, found.values(), strict=True)])
                found |= {name: grad for name, grad in executor.grad_dict.items() if grad is not None}
            results.append(found)
        truth = results[executors.index(best)] | dict(ground_truth or {})
        for position, found in enumerate(results):
            for name, values in found.items():
                names = f"{name} of setting {position}", "the best"
                try:
                    assert_almost_equal(values, truth[name], rtol, atol, names, equal_nan)
                except AssertionError as difference:
                    if raise_on_err:
                        raise
                    warnings.warn(str(difference), stacklevel=2)
    return truth


def check_gluon_hybridize_consistency(
    net_builder: Callable[[], Any],
    data_l: Sequence[Any],
    numpy_func: Callable[..., Any] | None = None,
    test_grad: bool = True,
    rtol: float = 1e-4,
    atol: float = 1e-4,
) -> None:
    """Assert that a block gives the same output and input gradients eagerly and compiled, and `numpy_func`'s output."""
    net, example = net_builder(), Example(tuple(data_l), {})
    net.initialize()
    runner = Runner(net).initialized(False, example)
    case = Case("", training=test_grad, recording=test_grad, input_gradients=test_grad)
    eager, hybridized = runner.eager(case, example), runner.hybridized(case, example)
    if runner.fallbacks:
        raise HybridizeError(runner.fallbacks[0])
    arrays = {name: x for name, x in eager.items() if isinstance(x, np.ndarray)}
    for name, values in arrays.items():
        if name.kind in (OUTPUTS, INPUT_GRADIENTS):
            assert_almost_equal(hybridized[name], values, rtol, atol, (f"{name}, hybridized,", "eager's"))
    if numpy_func is not None:
        outputs = [x for name, x in arrays.items() if name.kind == OUTPUTS and name.call == 0]
        expected = numpy_func(*[x.asnumpy() for x in data_l])
        assert_almost_equal(outputs[0] if len(outputs) == 1 else outputs, expected, rtol, atol)


def compare_optimizer(
    opt1: Any,
    opt2: Any,
    shape: Any,
    dtype: Any,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: float = 1e-4,
    atol: float = 1e-5,
    compare_states: bool = True,
) -> None:
    """Assert that one step of two optimizers gives the same weight and states; for a list of shapes, for each.

    The second one gets its weight and its gradient in the storages `w_stype` and `g_stype`.
    """
    shapes = shape if np.ndim(shape[0]) else [shape]
    for index, one in enumerate(shapes):
        start, grad = np.random.uniform(size=(2, *one))
        if g_stype != "default":
            grad[np.random.uniform(size=len(grad)) < 0.5] = 0
        results = []
        for optimizer, stypes in (opt1, ("default", "default")), (opt2, (w_stype, g_stype)):
            weight = nd.array(start, dtype=dtype).tostype(stypes[0])
            state = optimizer.create_state_multi_precision(index, weight)
            optimizer.update_multi_precision(index, weight, nd.array(grad, dtype=dtype).tostype(stypes[1]), state)
            results.append((weight, state if compare_states else None))
        compare_ndarray_tuple(results[0], results[1], rtol, atol)
