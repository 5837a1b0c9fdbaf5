"""One step of an optimizer for several weights: a loop over the operators of `updates`.

Each function returns the new weights, or writes them to the list `out`. Its other keywords go to every step.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from autodiff.core.errors import ArgumentError, MXNetError
from autodiff.engine.operator import Operator, write_out
from autodiff.ndarray import updates
from autodiff.ndarray.update_operator import mixed_precision
from autodiff.operators import update_rules as rules

__all__ = [
    "multi_mp_sgd_mom_update", "multi_mp_sgd_update", "multi_sgd_mom_update", "multi_sgd_update",
    "preloaded_multi_mp_sgd_mom_update", "preloaded_multi_mp_sgd_update", "preloaded_multi_sgd_mom_update",
    "preloaded_multi_sgd_update", "reset_arrays",
]  # fmt: skip


def _each(
    title: str, step: Callable[..., Any], arrays: Sequence[Any], settings: dict[str, Any], count: int, out: Any
) -> Any:
    """Call `step` for each weight. `arrays` and `settings` hold lists with an entry for each of `count` weights."""
    try:
        settings = {name: x.tolist() if hasattr(x, "tolist") else x for name, x in settings.items()}
        lengths = [len(x) if isinstance(x, Sequence) else None for x in (*arrays, *settings.values())]
        if not count or set(lengths) != {count} or (isinstance(out, Sequence) and len(out) != count):
            raise ArgumentError(
                f"there are {count} weights, but the lists of arrays and of {', '.join(settings)} have the lengths "
                f"{lengths}. Give them, and out, one entry for each weight."
            )
        results: Any = []
        for at in range(count):
            options = {name: x[at] for name, x in settings.items()}
            results.append(step(*[x[at] for x in arrays], **options))
        results = results if out is None else write_out(out, results)
        return results[0] if count == 1 and isinstance(results, Sequence) else results
    except MXNetError as error:
        raise error.within(title) from None


def _named(function: Callable[..., Any], name: str, doc: str) -> Callable[..., Any]:
    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


def _interleaved(update: Operator, width: int) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The `multi_` and `preloaded_multi_` forms of `update`, which takes `width` arrays."""
    name = f"multi_{update.name}"

    def multi(*data: Any, lrs: Any, wds: Any, num_weights: int = 1, out: Any = None, **shared: Any) -> Any:
        arrays = [data[at::width] for at in range(width)]
        return _each(f"nd.{name}", partial(update, **shared), arrays, {"lr": lrs, "wd": wds}, num_weights, out)

    def preloaded(*data: Any, **kwargs: Any) -> Any:
        if len(data) < width + 2:
            raise ArgumentError(
                f"nd.preloaded_{name}: got {len(data)} arrays. Give {width} a weight, then lrs and wds."
            )
        return multi(*data[:-2], lrs=data[-2], wds=data[-1], **kwargs)

    return (
        _named(multi, name, f"`{update.name}` for `num_weights` weights, with the arrays of each given in turn."),
        _named(preloaded, f"preloaded_{name}", f"`{name}` with `lrs` and `wds` as two more arrays, given last."),
    )


multi_sgd_update, preloaded_multi_sgd_update = _interleaved(updates.sgd_update, 2)
multi_sgd_mom_update, preloaded_multi_sgd_mom_update = _interleaved(updates.sgd_mom_update, 3)
multi_mp_sgd_update, preloaded_multi_mp_sgd_update = _interleaved(updates.mp_sgd_update, 3)
multi_mp_sgd_mom_update, preloaded_multi_mp_sgd_mom_update = _interleaved(updates.mp_sgd_mom_update, 4)


def _scaled(update: Operator, mixed: Operator) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The `multi_` and `multi_mp_` forms of AdamW or AdaBelief."""

    def run(step: Operator, arrays: list[Any], lists: list[Any], out: Any, size: int, **shared: Any) -> Any:
        settings = dict(zip(("lr", "wd", "eta"), lists, strict=True))
        title = f"nd.contrib.multi_{step.__name__}"
        return _each(title, partial(step, **shared), arrays, settings, size or len(arrays[0]), out)

    def multi(
        weights: Any, grads: Any, mean: Any, var: Any, rescale_grad: Any, lrs: Any, wds: Any, etas: Any,
        out: Any = None, name: str | None = None, size: int = 0, **shared: Any,
    ) -> Any:  # fmt: skip
        arrays = [weights, grads, mean, var, [rescale_grad] * len(weights)]
        return run(update, arrays, [lrs, wds, etas], out, size, name=name, **shared)

    def multi_mp(
        weights: Any, grads: Any, mean: Any, var: Any, weights32: Any, rescale_grad: Any, lrs: Any, wds: Any, etas: Any,
        out: Any = None, name: str | None = None, size: int = 0, **shared: Any,
    ) -> Any:  # fmt: skip
        arrays = [weights, grads, mean, var, weights32, [rescale_grad] * len(weights)]
        return run(mixed, arrays, [lrs, wds, etas], out, size, name=name, **shared)

    return (
        _named(multi, f"multi_{update.__name__}", f"`{update.__name__}` for lists of weights, gradients and states."),
        _named(multi_mp, f"multi_{mixed.__name__}", f"`{mixed.__name__}` for lists of weights, gradients and states."),
    )


multi_adamw_update, multi_mp_adamw_update = _scaled(updates.adamw_update, updates.mp_adamw_update)
multi_adabelief_update, multi_mp_adabelief_update = _scaled(updates.adabelief_update, updates.mp_adabelief_update)


def _layerwise(name: str, rule: rules.Rule) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The `multi_` and `multi_mp_` forms of LAMB or LANS."""
    update = updates.layerwise_update(name, rule)
    mixed = mixed_precision(update)

    def run(step: Operator, arrays: list[Any], lists: list[Any], out: Any, count: int, **shared: Any) -> Any:
        settings = dict(zip(("t", "lr", "wd"), lists, strict=True))
        return _each(step.title, partial(step, **shared), arrays, settings, count or len(arrays[0]), out)

    def multi(
        weights: Any, grads: Any, mean: Any, var: Any, step_count: Any, lrs: Any, wds: Any,
        out: Any = None, num_tensors: int = 0, **shared: Any,
    ) -> Any:  # fmt: skip
        return run(update, [weights, grads, mean, var], [step_count, lrs, wds], out, num_tensors, **shared)

    def multi_mp(
        weights: Any, grads: Any, mean: Any, var: Any, weights32: Any, step_count: Any, lrs: Any, wds: Any,
        out: Any = None, num_tensors: int = 0, **shared: Any,
    ) -> Any:  # fmt: skip
        arrays = [weights, grads, mean, var, weights32]
        return run(mixed, arrays, [step_count, lrs, wds], out, num_tensors, **shared)

    doc = f"A step of {name.upper()} for lists of weights, gradients and states"
    return (
        _named(multi, f"multi_{name}_update", f"{doc}."),
        _named(multi_mp, f"multi_mp_{name}_update", f"{doc}, computed on the float32 copies `weights32`."),
    )


multi_lamb_update, multi_mp_lamb_update = _layerwise("lamb", rules.lamb)
multi_lans_update, multi_mp_lans_update = _layerwise("lans", rules.lans)


def reset_arrays(*data: Any, num_arrays: int) -> list[Any]:
    """Fill each array with zeros."""
    if num_arrays != len(data):
        raise ArgumentError(f"nd.reset_arrays: got {len(data)} arrays, but num_arrays is {num_arrays}.")
    for array in data:
        array[...] = 0
    return []
