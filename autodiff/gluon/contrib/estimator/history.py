"""`History`: the losses and metrics of one training."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any

from autodiff.core.errors import ArgumentError
from autodiff.display.tables import Figure, Table, html_block, html_image
from autodiff.gluon.contrib.estimator import curves

__all__ = ["History"]

TRAINING_LOSS, VALIDATION_LOSS = "training loss", "validation loss"
_MOST_ROWS = 12


def _aligned(values: list[float | None]) -> list[Any]:
    """A column with four decimals throughout, unless some value needs an exponent."""
    if all(value is None or value == 0 or 1e-3 <= abs(value) < 1e4 for value in values):
        return [None if value is None else Figure(f"{value:.4f}") for value in values]
    return values


class History:
    """What `Estimator.fit` measured. It shows as a loss curve in a notebook, and prints as a table.

    `history["validation loss"]` has a value for each epoch, which is NaN where none was measured.
    `epochs` has a dict of those for each epoch, with the count of `batches` so far.
    `batch_losses` has each batch's mean loss.
    """

    def __init__(self) -> None:
        self.epochs: list[dict[str, float]] = []
        self.batch_losses: list[float] = []

    @classmethod
    def resumed(cls, epochs: list[dict[str, float]], batches: int) -> History:
        """The history behind a checkpoint, which does not hold the losses of single batches."""
        history = cls()
        history.epochs, history.batch_losses = epochs, [math.nan] * batches
        return history

    def add_epoch(self, values: Mapping[str, Any]) -> None:
        """End an epoch with those of `values` that are numbers."""
        measured = {name: float(value) for name, value in values.items() if isinstance(value, numbers.Real)}
        self.epochs.append({"batches": len(self.batch_losses)} | measured)

    def keys(self) -> list[str]:
        """The names of what was measured."""
        return list(dict.fromkeys(name for epoch in self.epochs for name in epoch if name != "batches"))

    def __len__(self) -> int:
        return len(self.epochs)

    def __iter__(self) -> Any:
        return iter(self.keys())

    def __getitem__(self, name: str) -> list[float]:
        if name not in self.keys():
            raise ArgumentError(f"History: nothing named {name!r} was measured. There are {self.keys()}.")
        return [epoch.get(name, math.nan) for epoch in self.epochs]

    def _points(self, name: str) -> list[curves.Point]:
        return [(epoch["batches"], epoch[name]) for epoch in self.epochs if name in epoch]

    def svg(self) -> str:
        """The loss curve as an SVG document."""
        batches = curves.Curve("each batch", list(enumerate(self.batch_losses, 1)), faint=True)
        epochs = [curves.Curve(name, self._points(name)) for name in (TRAINING_LOSS, VALIDATION_LOSS)]
        return curves.svg([*epochs, batches], "batches", "loss")

    def _table(self, notes: list[str]) -> Table:
        names, half = self.keys(), _MOST_ROWS // 2
        columns = [_aligned([epoch.get(name) for epoch in self.epochs]) for name in names]
        rows: list[Any] = list(zip(range(len(self)), *columns, strict=True))
        if len(rows) > _MOST_ROWS:
            notes = [f"Epochs {half} to {len(rows) - half - 1} are not shown.", *notes]
            rows[half:-half] = [[Figure("...")] * len(rows[0])]
        return Table(["epoch", *names], rows, notes=notes)

    def __repr__(self) -> str:
        losses = self[TRAINING_LOSS] if len(self) > 1 and TRAINING_LOSS in self.keys() else self.batch_losses
        return repr(self._table([f"loss: {curves.sparkline(losses)}"] if losses else []))

    def _repr_html_(self) -> str:
        return html_block(html_image(self.svg(), "The loss curve")) + self._table([])._repr_html_()

    def _repr_svg_(self) -> str:
        return self.svg()
