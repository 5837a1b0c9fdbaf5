"""Choosing the range that a layer's bytes cover, from the inputs that it was seen to get."""

from __future__ import annotations

import math

import numpy as np

from autodiff.core.dtypes import FLOAT64, Data
from autodiff.core.errors import ArgumentError

_BINS = 4096  # of which the upper half may be empty
_BINS_BETWEEN_TRIALS = 16


class Extremes:
    """The lowest and the highest input of one layer: `calib_mode="naive"`."""

    def __init__(self, layer: str) -> None:
        self._layer = layer
        self._low = 0.0
        self._high = 0.0
        self.count = 0

    def add(self, values: Data) -> None:
        """Take a batch into account."""
        with np.errstate(invalid="ignore"):
            low, high = float(values.min(initial=0)), float(values.max(initial=0))
        if not (math.isfinite(low) and math.isfinite(high)):
            raise ArgumentError(
                f"calib_data gives {self._layer!r} an input with an infinity or a NaN. Calibrate on finite data."
            )
        self._low = min(self._low, low)
        self._high = max(self._high, high)
        self.count += values.size

    def range(self, is_symmetric: bool) -> tuple[float, float]:
        """What the bytes are to cover."""
        return self._low, self._high


class Histogram(Extremes):
    """The sizes of one layer's inputs, to leave outliers out by: `calib_mode="entropy"`."""

    def __init__(self, layer: str) -> None:
        super().__init__(layer)
        self._counts = np.zeros(_BINS)
        self._limit = 0.0

    def add(self, values: Data) -> None:
        """Take a batch into account. Zero is always exact, so it is not counted."""
        super().add(values)
        largest = max(-self._low, self._high)
        self._limit = self._limit or largest
        while self._limit < largest:
            self._counts = np.concatenate([self._counts.reshape(-1, 2).sum(axis=1), np.zeros(_BINS // 2)])
            self._limit *= 2
        if largest:
            self._counts += np.histogram(np.abs(values[values != 0].astype(FLOAT64)), _BINS, (0, self._limit))[0]

    def range(self, is_symmetric: bool) -> tuple[float, float]:
        """The extremes, cut at the size for which rounding and clipping lose the least information."""
        if not self._limit:
            return 0.0, 0.0
        levels = 128 if is_symmetric or (self._low < 0 < self._high) else 256
        used = int(np.flatnonzero(self._counts)[-1]) + 1
        trials = range(used, levels - 1, -_BINS_BETWEEN_TRIALS)
        kept = min(trials, key=lambda bins: _divergence(self._counts, bins, levels))
        size = kept * self._limit / _BINS
        return max(self._low, -size), min(self._high, size)


def _divergence(counts: Data, kept: int, levels: int) -> float:
    """Kullback and Leibler's, from a histogram whose tail is moved to bin `kept`, to its start in `levels` steps."""
    clipped = counts[:kept].copy()
    clipped[-1] += counts[kept:].sum()
    is_used = clipped > 0
    level = np.arange(kept) * levels // kept
    # The steps are not scaled up for the tail that they lack, or cutting at the first used bin would look free.
    steps = np.maximum(np.bincount(level, counts[:kept]), 0.5) / np.maximum(np.bincount(level, is_used), 1)
    return float(np.sum(clipped[is_used] * np.log(clipped[is_used] / steps[level[is_used]])))
