"""`random.seed`, which every namespace shares."""

from __future__ import annotations

import numbers
from typing import Any

from autodiff.core.devices import usable
from autodiff.core.errors import ArgumentTypeError
from autodiff.core.modes import modes
from autodiff.core.random_keys import keys


def seed(seed_state: int, ctx: Any = "all", *, device: Any = "all") -> None:
    """Make what follows repeatable, eagerly and hybridized alike. All devices share one generator."""
    if not isinstance(seed_state, numbers.Integral):
        raise ArgumentTypeError(f"random.seed: the seed must be an integer, got {seed_state!r}.")
    for given in {ctx, device} - {"all"}:
        usable(given)
    if modes.tracer is not None:
        modes.tracer.materialize("seeds the generator")
    keys.seed(int(seed_state))
