"""The connectionist temporal classification loss."""

from __future__ import annotations

from typing import Literal

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT64, floating
from autodiff.core.errors import OutOfRangeError, ShapeError
from autodiff.engine.array import LEGACY
from autodiff.engine.operator import operator
from autodiff.operators.sequences import checked_lengths, lengths_in_use
from autodiff.primitives import Value

__all__ = ["CTCLoss", "ctc_loss"]

_NEVER = -1e30  # the logarithm of probability 0, kept finite so that gradients are never NaN


def _log_sum(terms: list[Value]) -> Value:
    largest = terms[0]
    for term in terms[1:]:
        largest = P.maximum(largest, term)
    largest = P.stop_gradient(largest)
    powers = [P.exp(term - largest) for term in terms]
    return largest + P.log(sum(powers[1:], powers[0]))


def _shifted(lines: Value, by: int, fill: float) -> Value:
    return P.slice_axis(P.pad(lines, [(0, 0), (by, 0)], fill), 1, 0, lines.shape[1])


def _path(label: Value, lengths: Value | None, steps: int, classes: int, blank: int) -> tuple[Value, Value]:
    """Each sequence's classes with a blank around each, and how many classes it has."""
    batch, longest = label.shape
    label, places = P.cast(label, FLOAT64), P.positions(label.shape, 1)
    if lengths is None:
        is_padding = P.pad(P.equal(label, -1 if blank else 0), [(0, 0), (0, 1)], True)
        counts = P.argmax(is_padding, 1, keepdims=True)
    else:
        counts = P.expand_dims(checked_lengths(lengths, batch, 0, longest, "label_lengths"), 1)
    too_many = f"a sequence has {{}} labels, but data has only {steps} steps. Check the layout, or give more steps."
    counts = P.require(counts, counts <= steps, too_many)
    first = 0 if blank else 1
    message = f"a label is {{:g}}, but the blank is {blank}. Use classes from {first} to {first + classes - 2}."
    fine = (places >= counts) | (label >= first) & (label < first + classes - 1)
    label = P.as_index(P.where(places < counts, P.require(label, fine, message, OutOfRangeError), blank), classes)
    pairs = P.reshape(P.pad(P.expand_dims(label, 2), [(0, 0), (0, 0), (1, 0)], blank), (batch, 2 * longest))
    return P.pad(pairs, [(0, 0), (0, 1)], blank), counts


@operator(
    "CTCLoss",
    LEGACY,
    aliases=("ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss"),
    optional_inputs=lambda use_data_lengths, use_label_lengths, **_: (
        ["data_lengths"] * use_data_lengths + ["label_lengths"] * use_label_lengths
    ),
    heavy=True,
    precision="full",
)
def CTCLoss(
    data: Value,
    label: Value,
    data_lengths: Value | None = None,
    label_lengths: Value | None = None,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: Literal["first", "last"] = "first",
) -> Value:
    """For each sequence, minus the log-probability of its labels, summed over all alignments.

    `data` holds scores before softmax, `(steps, batch, classes)`, and `label` is `(batch, longest)`.
    Without `label_lengths`, labels end at the first 0, or at the first -1 if the blank is "last".
    More labels than `steps` are refused. Any other sequence that has no alignment has loss 0 and no gradient.
    """
    if data.ndim != 3 or label.ndim != 2 or label.shape[0] != data.shape[1] or data.shape[2] < 2:
        raise ShapeError(
            f"data and label have shapes {data.shape} and {label.shape}. "
            "Give them (steps, batch, classes), with 2 classes or more, and (batch, longest)."
        )
    steps, batch, classes = data.shape
    label_lengths = lengths_in_use(label_lengths, use_label_lengths, "use_label_lengths")
    path, counts = _path(label, label_lengths, steps, classes, 0 if blank_label == "first" else classes - 1)
    may_skip = P.not_equal(path, _shifted(path, 2, -1))  # over a blank, between unequal classes
    live = []
    if (lengths := lengths_in_use(data_lengths, use_data_lengths, "use_data_lengths")) is not None:
        ends = checked_lengths(lengths, batch, 0, steps, "data_lengths")
        live.append(P.positions(data.shape, 0) < P.along(ends, 1, 3))
        data = P.where(live[0], data, 0)  # NaN in the padding would have a NaN gradient
    emissions = P.maximum(P.gather(P.log_softmax(P.widened(data), 2), P.expand_dims(path, 0), 2), _NEVER)

    def step(states: list[Value], items: list[Value]) -> tuple[list[Value], list[Value]]:
        (before,) = states
        skipped = P.where(may_skip, _shifted(before, 2, _NEVER), _NEVER)
        after = _log_sum([before, _shifted(before, 1, _NEVER), skipped]) + items[0]
        return [P.where(items[1], after, before) if live else after], []

    start = P.where(P.positions(path.shape, 1) < 1, P.full(path.shape, 0, emissions.dtype), _NEVER)
    (reached,), _ = P.scan(step, [start], [emissions, *live])
    total = _log_sum([P.gather(ending, 2 * counts, 1) for ending in (reached, _shifted(reached, 1, _NEVER))])
    return P.cast(P.squeeze(P.where(total < _NEVER / 2, 0, -total), 1), floating(data.dtype))


ctc_loss = CTCLoss
