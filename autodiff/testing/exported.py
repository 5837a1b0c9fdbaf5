"""`check_export`: whether a block's exported files give its answers, at more than one batch size."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from typing import Any

from autodiff.core.errors import ArgumentError, ArgumentTypeError, HybridizeWarning, MXNetError
from autodiff.core.modes import switched
from autodiff.core.random_keys import keys
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.eager import eagerly
from autodiff.gluon.symbol_block import SymbolBlock
from autodiff.testing.differences import (
    Difference,
    Nudge,
    Results,
    allow_for_rounding,
    checked_tolerance,
    compare,
    excessive,
    untouched,
)
from autodiff.testing.examples import Example, arrays_in, as_block
from autodiff.testing.reports import Culprit, Report
from autodiff.testing.runs import Runner, collected_warnings
from autodiff.testing.traces import Trace, trace_afresh
from autodiff.tracing.free_axes import numbered
from autodiff.tracing.graph import Node, Output

__all__ = ["check_export"]


def check_export(
    block: Any,
    *inputs: Any,
    shapes: Iterable[Any] | None = None,
    tolerance: float | None = None,
    raises: bool = True,
) -> Report:
    """Export a block for `inputs`, import the files, and check their predictions against the block's eager ones.

    They are compared on the inputs, and on each of `shapes`. By default that is a larger batch: a longer first axis
    in each array that has the first one's. With `shapes=[]` the files need serve only the inputs' shapes.
    The block and the generators are left as they were found, and the files are removed.

    A failure raises `CheckFailed`, which names the first operator that diverges; with `raises=False` it is returned.
    """
    __tracebackhide__ = True
    block, subject = as_block("check_export", block)
    if not isinstance(block, HybridBlock):
        raise ArgumentTypeError(f"check_export: {subject} cannot be exported. Make it a HybridBlock.")
    first, tolerance = Example.given("check_export", inputs, None), checked_tolerance(tolerance)
    examples = first.and_resized(_larger_batch(first) if shapes is None else shapes)
    report, runner = Report("check_export", subject), Runner(block)
    with runner.start, switched(recording=False, training=False):
        runner = runner.initialized(False, first)
        try:
            with collected_warnings(UserWarning) as report.notes:
                imported = _round_trip(runner, block, first)
        except MXNetError as error:
            report.problem = f"the round trip raises {type(error).__name__}: {error}"
        else:
            for example in examples:
                if not _agree(runner, imported, example, tolerance, report):
                    break
    return report.deliver(raises)


def _larger_batch(example: Example) -> list[Any]:
    shapes = [array.shape for array in example.arrays().values()]
    batch = shapes[0][:1]
    if batch in ((), (0,)):
        raise ArgumentError(f"check_export: an input of shape {shapes[0]} has no batch to enlarge. Pass shapes=[].")
    # A size that no other axis has, so that nothing broadcasts or fits by accident.
    size = next(n for n in range(batch[0] + 1, batch[0] + 1000) if all(n not in shape for shape in shapes))
    return [[(size, *shape[1:]) if shape[:1] == batch else None for shape in shapes]]


def _round_trip(runner: Runner, block: HybridBlock, example: Example) -> SymbolBlock:
    with eagerly(runner.reachable), tempfile.TemporaryDirectory() as folder:
        vars(block)["_trace_cache"] = block._new_cache(strict=False)
        with collected_warnings(HybridizeWarning):  # if that matters to the export, it says so itself
            example.copy().call(block)
        graph, parameters = block.export(os.path.join(folder, "model"))
        arrays = list(example.arrays().values())
        names = block._input_names if isinstance(block, SymbolBlock) else numbered("data", len(arrays))
        return SymbolBlock.imports(graph, names, parameters, arrays[0].device)


def _flat(example: Example) -> Example:
    return Example(tuple(example.arrays().values()), {})


def _outputs(result: Any) -> Results:
    """A file keeps the order of the results, and not their nesting."""
    return {f"output {at}": array.asnumpy() for at, array in enumerate(arrays_in(result).values())}


def _agree(runner: Runner, imported: SymbolBlock, example: Example, tolerance: float | None, report: Report) -> bool:
    def eager(nudge: Nudge) -> Results:
        with runner.nudged(nudge):
            return _outputs(example.copy(lambda array: nudge(array._read())).call(runner.block))

    title = f"predict ({example})"
    try:
        expected = eager(untouched)
    except Exception as error:
        error.add_note(f"check_export: eager code raised this in {title}. List the shapes that it takes in shapes=.")
        raise
    runner.start.restore()
    try:
        with collected_warnings(HybridizeWarning):
            found = _outputs(_flat(example.copy()).call(imported))
    except MXNetError as error:
        report.problem = f"in {title}, only the imported model raises {type(error).__name__}: {error}"
        return False
    allowed = runner.tolerance(example, expected.values()) if tolerance is None else tolerance
    differences = compare(found, expected, allowed)
    if tolerance is None and excessive(differences) and not excessive(compare(eager(untouched), expected, 0)):
        allow_for_rounding(differences, expected, eager)
    report.add(title, "outputs", differences)
    if wrong := excessive(differences):
        report.problem = f"in {title}, the imported model and the block differ in {wrong[0].name}: {wrong[0]}."
        runner.start.restore()
        culprit = _culprit(runner, imported, example, allowed)
        report.blame(culprit, runner.block, "the file's graph agrees, or cannot be traced. Try check_hybridize.")
    return not wrong


def _culprit(runner: Runner, imported: SymbolBlock, example: Example, tolerance: float) -> Culprit | None:
    """The earliest call on an unbroken chain of values that the file's graph lacks, ending at an output.

    Values are matched, not calls, since a file spells some operators with others.
    """
    key_state = keys.state
    ours, theirs = trace_afresh(runner.block, example), trace_afresh(imported, _flat(example))
    if ours is None or theirs is None:
        return None
    trace = Trace.of(ours[1], example, key_state)
    expected = trace.values()
    found = [x._read() for x in Trace.of(theirs[1], _flat(example), key_state).values().values()]

    def nearest(output: Output) -> Difference:
        data = expected[output]._read()
        alike = [x for x in found if (x.shape, x.dtype) == (data.shape, data.dtype)] or [None]
        return min((compare({0: x}, {0: data}, tolerance)[0] for x in alike), key=lambda x: x.errors[1])

    missing: dict[Node, Difference] = {}
    pending = list(trace.graph.outputs)
    while pending:
        output = pending.pop()
        if output.node.operator and output.node not in missing and (difference := nearest(output)).excessive:
            missing[output.node] = difference
            pending += filter(None, output.node.inputs)
    if not missing:
        return None
    node = min(missing, key=lambda node: node.serial)
    cause = "the file computes something else here, as when forward does other things on Symbols than on arrays."
    return Culprit.at(node, "forward", missing[node], cause)
