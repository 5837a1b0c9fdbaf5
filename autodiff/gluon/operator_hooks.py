"""`Block.register_op_hook`."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

from autodiff.core.errors import ArgumentTypeError, HybridizeError
from autodiff.engine.flattening import Opaque
from autodiff.gluon.hooks import HookHandle
from autodiff.symbol.monitoring import report_values
from autodiff.symbol.nodes import family
from autodiff.tracing.dry_trace import dry_trace
from autodiff.tracing.graph import Node
from autodiff.tracing.reachable_state import ReachableState
from autodiff.tracing.snapshot import Snapshot
from autodiff.tracing.trace import Arguments
from autodiff.tracing.trace_cache import signature_of
from autodiff.tracing.tracer import dry_run, outside_trace

Callback = Callable[[str, str, Any], object]


class OperatorHook:
    """A hook before `forward`, which traces the call and shows each operator's values to a callback."""

    def __init__(self, callback: Callback, monitor_all: bool) -> None:
        self._callback = callback
        self._monitor_all = monitor_all

    def __call__(self, block: Any, args: tuple[Any, ...], /, **kwargs: Any) -> None:
        """Report the values of the call that is about to be made."""
        title = type(block).__name__
        with outside_trace():
            try:
                _, arrays = signature_of(args, kwargs)
            except Opaque as opaque:
                raise HybridizeError(f"register_op_hook: {title} got a {opaque}. Pass only arrays.") from None
            if any(parameter._deferred_init for parameter in block.collect_params().values()):
                with dry_run():
                    block._run_forward(*args, **kwargs)
            with Snapshot(ReachableState(block), variables=False):
                traced = dry_trace(block._run_forward, Arguments(args, kwargs), title, minds_effects=False)
            report_values(traced.graph, [*arrays, *traced.captured], self._report, self._monitor_all, _namer())

    def _report(self, name: str, node: Node, array: Any) -> None:
        assert node.operator
        self._callback(name, family(node.operator), array)


def _namer() -> Callable[[Node], str]:
    """Names calls as Gluon 1.x does: after their block, and by their own name or their operator's and a count."""
    counts: collections.Counter[str] = collections.Counter()

    def name_of(node: Node) -> str:
        assert node.operator
        block = node.path.rpartition("/")[2]
        if node.name:
            return f"{block}_{node.name}"
        stem = f"{block}_{node.operator.__name__.lower()}"
        counts[stem] += 1
        return f"{stem}{counts[stem] - 1}"

    return name_of


class _Handles(list[HookHandle]):
    def detach(self) -> None:
        for handle in self:
            handle.detach()


class OperatorHooks:
    """The method of `Block` that watches its operators."""

    def register_op_hook(self: Any, callback: Callback, monitor_all: bool = False) -> Any:
        """Call `callback(name, operator, array)` for the results of each operator of each HybridBlock in this block.

        With `monitor_all` it gets the inputs too. Each call then also runs once uncompiled, so it must be one that
        can be traced. The result has `detach()`, which stops it.
        """
        if not callable(callback):
            raise ArgumentTypeError(f"register_op_hook: expected a function, got {type(callback).__name__}.")
        if hasattr(self, "hybrid_forward"):
            return self.register_forward_pre_hook(OperatorHook(callback, monitor_all))
        return _Handles(child.register_op_hook(callback, monitor_all) for child in self._children.values())
