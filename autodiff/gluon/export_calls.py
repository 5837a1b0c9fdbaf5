"""What the exports to MXNet's files and to ONNX share: how they call a block, and how they name its inputs."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autodiff.core.errors import HybridizeError
from autodiff.core.modes import switched
from autodiff.core.random_keys import keys
from autodiff.engine.array import Array


@contextlib.contextmanager
def predicting(recording: bool) -> Iterator[None]:
    """Run in prediction mode, and leave the random generator where it was."""
    state = keys.state
    try:
        with switched(recording=recording, training=False):
            yield
    finally:
        keys.state = state


def made_up_inputs(kinds: Sequence[Any], more_rows: int = 0) -> list[Array]:
    """An array of each class, spec and device. Their numbers are small, so they also serve as indexes or lengths."""
    draw, arrays = np.random.default_rng(0).uniform, []
    for kind, (shape, dtype), device in kinds:
        sizes = (shape[0] + more_rows, *shape[1:]) if shape else ()
        arrays.append(kind(np.asarray(draw(1, 1.99, sizes), dtype), device))
    return arrays


def why_not_exported(error: HybridizeError) -> str:
    """What ended a dry trace, as said of an export."""
    return str(error).removesuffix(".").replace("cannot be compiled", "cannot be exported")
