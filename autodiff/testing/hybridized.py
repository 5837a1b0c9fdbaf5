"""`check_hybridize`: whether a block gives the same answers hybridized as eagerly."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.core.dtypes import is_float
from autodiff.core.errors import ArgumentError
from autodiff.core.modes import switched
from autodiff.gluon.parameter import Parameter
from autodiff.testing.differences import (
    Difference,
    Results,
    allow_for_rounding,
    checked_tolerance,
    compare,
    excessive,
)
from autodiff.testing.divergence import first_divergence
from autodiff.testing.examples import Example, as_block, holds_floats
from autodiff.testing.reports import Culprit, Report
from autodiff.testing.runs import KINDS, OUTPUTS, Case, Replay, Runner
from autodiff.testing.staleness import first_stale_call
from autodiff.testing.traces import Trace, trace_afresh

__all__ = ["check_hybridize"]

_MODES = ("predict", "train")
_VAGUE = 0.1  # an allowance past which a comparison shows little


def check_hybridize(
    block: Any,
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    shapes: Iterable[Any] | None = (),
    modes: Sequence[str] = _MODES,
    gradients: bool = True,
    allow_fallback: bool = False,
    tolerance: float | None = None,
    raises: bool = True,
) -> Report:
    """Check that `block(*inputs, **kwargs)` gives the same outputs, gradients and statistics hybridized as eagerly.

    Both sides get the same random draws, in each of the `modes`, for the inputs and for each of the further `shapes`.
    It also fails if the block or a child runs eagerly, unless `allow_fallback`. `tolerance` replaces the one that
    follows from the dtypes. The block, its gradients and the generators are left as they were found.

    A failure raises `CheckFailed`, which names the first operator that diverges; with `raises=False` it is returned.
    """
    __tracebackhide__ = True
    block, subject = as_block("check_hybridize", block)
    examples = Example.given("check_hybridize", inputs, kwargs).and_resized(() if shapes is None else shapes)
    modes = [modes] if isinstance(modes, str) else list(modes or ())
    if not modes or not set(modes) <= set(_MODES):
        raise ArgumentError(f"check_hybridize: modes must hold 'predict', 'train' or both, got {modes!r}.")
    report = Report("check_hybridize", subject)
    check = _Check(Runner(block), report, allow_fallback, checked_tolerance(tolerance))
    with check.runner.start:
        check.run(examples, modes, gradients)
    return report.deliver(raises)


@dataclass
class _Check:
    runner: Runner
    report: Report
    allow_fallback: bool
    tolerance: float | None

    def run(self, examples: list[Example], modes: Sequence[str], gradients: bool) -> None:
        """Compare each case, up to the first that fails."""
        if any(isinstance(x, Parameter) and x._deferred_init for x in self.runner.reachable.variables):
            if not self._agree(Case("first call", training="predict" not in modes), examples[0]):
                return
            self.runner = self.runner.initialized("train" in modes, examples[0])
        with self.runner.start:
            for example in examples:
                for case in self._cases(example, modes, gradients):
                    if not self._agree(case, example):
                        return

    def _cases(self, example: Example, modes: Sequence[str], gradients: bool) -> Iterator[Case]:
        """Each compiles to other code. Those without input gradients are the ones that programs mostly run."""
        float_inputs = any(map(holds_floats, example.arrays().values()))
        if "predict" in modes:
            yield Case("predict")
            if gradients:
                yield Case("predict, recorded", recording=True, input_gradients=float_inputs)
        if "train" in modes:
            yield Case("train", training=True, recording=gradients)
            if gradients and float_inputs:
                yield Case("train, input gradients", training=True, recording=True, input_gradients=True)

    def _agree(self, case: Case, example: Example) -> bool:
        title = f"{case.title} ({example})"
        try:
            expected = self.runner.eager(case, example)
        except Exception as error:
            error.add_note(
                f"check_hybridize: eager code raised this in the case {title}. "
                "If the block does not serve that case, leave it out with modes=, shapes= or gradients=False."
            )
            raise
        if not any(name.kind == OUTPUTS and isinstance(data, np.ndarray) for name, data in expected.items()):
            raise ArgumentError(
                f"check_hybridize: {self.report.subject} returns no array in the case {title}, so there is nothing to "
                "compare. Return what it computes, as arrays or in lists, tuples and dicts."
            )
        try:
            found = self.runner.hybridized(case, example)
        except Exception as error:
            self.report.problem = f"in {title}, only hybridized code raises {type(error).__name__}: {error}"
            return False
        if problem := self._fallback():
            self.report.problem = f"in {title}, {problem}"
            return False
        differences = self._differences(case, example, found, expected)
        for kind in KINDS:
            arrays = [x for x in differences if x.name.kind == kind]
            self.report.add(title, kind, arrays, len({x.name.place for x in arrays}) - (kind == OUTPUTS))
        if blank := [name for name, data in expected.items() if _is_all_nan(data)]:
            self.report.note(f"Eager code gives only NaN for {blank[0]}, which would hide a fault. Try other inputs.")
        if wrong := excessive(differences):
            self.report.problem = f"in {title}, hybridized and eager differ in {wrong[0].name}: {wrong[0]}."
        elif any(x.figures[1] > _VAGUE for x in differences):
            self.report.note(
                f"Where more than {_VAGUE} is allowed, rounding alone moves eager's own results that far, as in a "
                "gradient that cancels to zero. A larger batch or a finer dtype may give a sharper check."
            )
        return not wrong

    def _fallback(self) -> str | None:
        reasons = self.runner.fallbacks
        if not reasons and not self.runner.replays:
            reasons = ["nothing is compiled, since no HybridBlock is called."]
        if reasons and not self.allow_fallback:
            return f"{reasons[0]} Change that, or pass allow_fallback=True."
        for reason in reasons:
            self.report.note(f"Allowed to run eagerly: {reason}")
        return None

    def _differences(self, case: Case, example: Example, found: Results, expected: Results) -> list[Difference]:
        """Compare, and if there is more than rounding between the two, look for the culprit."""
        tolerance = self.tolerance
        if tolerance is None:
            tolerance = self.runner.tolerance(example, [x for name, x in expected.items() if name.kind == OUTPUTS])
        differences = compare(found, expected, tolerance)
        if not excessive(differences):
            return differences

        traces = list(_traces(self.runner.replays))
        culprit = _first(traces, first_stale_call)
        otherwise = "each agrees when the graph is traced and compiled anew."
        if culprit is None and excessive(compare(self.runner.eager(case, example), expected, 0)):
            otherwise = "eager code does not repeat its own results, so forward reads state from outside the block."
        elif culprit is None:
            if self.tolerance is None:
                allow_for_rounding(differences, expected, functools.partial(self.runner.eager, case, example))
            if not excessive(differences):
                return differences
            culprit = _first(traces, lambda cached, _: first_divergence(cached, tolerance, self.tolerance is not None))
        self.report.blame(culprit, self.runner.block, otherwise)
        return differences


def _is_all_nan(data: Any) -> bool:
    return isinstance(data, np.ndarray) and is_float(data.dtype) and data.size > 0 and bool(np.isnan(data).all())


def _first(
    traces: Iterable[tuple[Replay, Trace, Trace]], search: Callable[[Trace, Trace], Culprit | None]
) -> Culprit | None:
    for replay, cached, fresh in traces:
        with switched(**replay.switches):
            if culprit := search(cached, fresh):
                return culprit
    return None


def _traces(replays: Iterable[Replay]) -> Iterator[tuple[Replay, Trace, Trace]]:
    """For each compiled call that was made, the trace that served it and the one that `forward` gives now."""
    seen = set()
    for replay in replays:
        with switched(**replay.switches):
            _, fresh = trace_afresh(replay.function, replay.example) or (None, None)
        cached = replay.trace
        if fresh and cached and cached not in seen:
            seen.add(cached)
            yield (
                replay,
                Trace.of(cached, replay.example, replay.key_state),
                Trace.of(fresh, replay.example, replay.key_state),
            )
