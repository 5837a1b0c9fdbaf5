"""A sequence is one array with a time axis, or a list with an array for each step. These convert between the two."""

from __future__ import annotations

from typing import Any

from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.engine.array import Array
from autodiff.gluon.dialects import namespace_of, of_kind


class Timeline:
    """The length and layout of the sequences in one call of `unroll`, and the true length of each sample."""

    def __init__(self, cell: object, length: int, inputs: Any, layout: str, valid_length: Any) -> None:
        title = f"{type(cell).__name__}.unroll"
        if layout[:2] not in ("NT", "TN") or length < 1:
            raise ArgumentError(
                f"{title}: needs a positive length and layout 'NTC' or 'TNC', got {length}, {layout!r}."
            )
        self.length, self.axis, self.valid_length = length, layout.index("T"), valid_length
        if not is_merged(inputs) and len(inputs) != length:
            raise ShapeError(f"{title}: length is {length}, but the list has {len(inputs)} steps. Change one of them.")
        if isinstance(inputs, Array) and inputs.shape[self.axis : self.axis + 1] != (length,):
            raise ShapeError(f"{title}: an input of shape {inputs.shape}, laid out {layout}, has no {length} steps.")
        self.example = inputs if is_merged(inputs) else inputs[0]
        self.F = namespace_of(self.example)

    def steps(self, sequence: Any) -> list[Any]:
        """The sequence as a list."""
        if not is_merged(sequence):
            return list(sequence)
        parts = self.F.split(sequence, num_outputs=self.length, axis=self.axis, squeeze_axis=True)
        return of_kind([parts[step] for step in range(self.length)] if self.length > 1 else [parts], self.example)

    def merged(self, sequence: Any) -> Any:
        """The sequence as one array."""
        return sequence if is_merged(sequence) else of_kind(self.F.stack(*sequence, axis=self.axis), self.example)

    def shaped(self, sequence: Any, merge: bool | None) -> Any:
        """The sequence as one array, as a list, or for None as it is."""
        return sequence if merge is None else self.merged(sequence) if merge else self.steps(sequence)

    def reversed(self, sequence: Any) -> list[Any]:
        """The steps of each sample in reverse order; its padding stays at the end."""
        if self.valid_length is None:
            return self.steps(sequence)[::-1]
        turned = self.F.SequenceReverse(
            self.F.stack(*self.steps(sequence)), self.valid_length, use_sequence_length=True
        )
        return self.steps(self.F.swapaxes(turned, dim1=0, dim2=1) if self.axis else turned)

    def last(self, steps: list[Any]) -> Any:
        """Each sample's last true step."""
        if self.valid_length is None:
            return steps[-1]
        return of_kind(self.F.SequenceLast(self.F.stack(*steps), self.valid_length, use_sequence_length=True), steps[0])

    def result(self, sequence: Any, merge: bool | None) -> Any:
        """The sequence `shaped`, with zeros as its padding."""
        if self.valid_length is not None:
            sequence = self.F.SequenceMask(
                self.merged(sequence), self.valid_length, use_sequence_length=True, axis=self.axis
            )
        return of_kind(self.shaped(sequence, merge), self.example)


def is_merged(sequence: Any) -> bool:
    """Whether a sequence is one array rather than a list."""
    return not isinstance(sequence, list | tuple)
