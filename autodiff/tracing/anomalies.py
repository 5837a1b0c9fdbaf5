"""`detect_anomaly`: finding the first operator that makes a NaN or an infinity."""

from __future__ import annotations

import contextlib
import functools
import math
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.device_arrays import COMPUTED, HOST, moved_to
from autodiff.core.dtypes import Data, is_float
from autodiff.core.errors import AnomalyError
from autodiff.core.modes import observation
from autodiff.core.sources import Source, users_line
from autodiff.engine.array import Array
from autodiff.engine.operator import Operator
from autodiff.engine.signature import Attrs
from autodiff.engine.tape import NO_LEAVES, ZERO, Cotangents, Entry, is_live
from autodiff.ir.program import Program
from autodiff.ir.value import Kind
from autodiff.tracing.call_paths import name_within
from autodiff.tracing.state import Stateful

_FINITE, _INFINITY, _NAN = range(3)
_NOUNS = {_INFINITY: "an infinity", _NAN: "a NaN"}


def _worst(values: Iterable[Any]) -> int:
    """Whether any of the data holds a NaN, or else an infinity."""
    worst = _FINITE
    for data in values:
        if type(data) in COMPUTED and is_float(data.dtype):
            elements = moved_to(HOST, data)
            if not np.isfinite(elements).all():
                worst = max(worst, _NAN if np.isnan(elements).any() else _INFINITY)
    return worst


def _has_new_infinity(program: Program, inputs: Sequence[Array], results: Sequence[Array]) -> bool:
    """Whether an elementwise call made one where its operands were finite, and not just beside those of a mask."""
    if any(step.primitive.kind not in (Kind.ELEMENTWISE, Kind.SOURCE, Kind.MARK) for step in program.steps):
        return False
    was_finite = functools.reduce(np.logical_and, [np.isfinite(x._read()) for x in inputs])
    return any((np.isinf(x._read()) & was_finite).any() for x in results)


def _asked_for(operator: Operator, attrs: Attrs) -> int:
    """What a call makes on purpose: a number that it was given, or the logarithm of a masked probability."""
    numbers = [x for x in attrs.values() if isinstance(x, float)]
    if any(map(math.isnan, numbers)):
        return _NAN
    is_masked = "masked_log_softmax" in operator.name or ("log_softmax" in operator.name and attrs["use_length"])
    is_bound = operator.name.endswith("clip")  # whose infinite bounds stand for none
    return _INFINITY if is_masked or (any(map(math.isinf, numbers)) and not is_bound) else _FINITE


class _Place(NamedTuple):
    """Where a call was made."""

    source: Source | None
    block: str

    def __str__(self) -> str:
        inside = f" in {self.block}" if self.block else ""
        line = self.source and self.source.text()
        return inside + (f" at {self.source}" if self.source else "") + (f" ({line})" if line else "")


class _Blocks(threading.local):
    """The blocks whose calls this thread is in."""

    entered: tuple[Stateful, ...] = ()

    def title(self) -> str:
        if not self.entered:
            return ""
        names = [name_within(*pair).key for pair in zip(self.entered, self.entered[1:], strict=False)]
        return ".".join([type(self.entered[0]).__name__, *names])


class AnomalyDetector:
    """Checks each eager call and each backward step. As an `Observer` it keeps them off their short paths."""

    def __init__(self, allow_nan_inputs: bool) -> None:
        self._allow_nan_inputs = allow_nan_inputs
        self._blocks = _Blocks()
        self._places: weakref.WeakKeyDictionary[Entry, _Place] = weakref.WeakKeyDictionary()

    def check_call(
        self, operator: Operator, attrs: Attrs, inputs: Sequence[Array], results: Any, program: Program
    ) -> None:
        """Raise if an operator's `results` are worse than what it was given."""
        results = results if isinstance(results, list) else [results]
        place = _Place(users_line(), self._blocks.title())
        for result in results:
            if result._link and isinstance(result._link[0], Entry):
                self._places[result._link[0]] = place
        found = _worst(x._data for x in results)
        if found > _asked_for(operator, attrs):
            given = _worst(x._data for x in inputs)
            if found == given == _INFINITY and _has_new_infinity(program, inputs, results):
                given = _FINITE
            self._judge(found, given, operator.title, place)

    def check_sum(self, total: Data, parts: Sequence[Data]) -> None:
        """Raise if the gradients of one array overflowed as they were added."""
        if found := _worst([total]):
            self._judge(found, _worst(parts), "the sum of an array's gradients", "")

    def pull(self, entry: Entry, cotangents: Cotangents, create_graph: bool) -> Cotangents:
        """The backward step of `entry`, checked."""
        grads = entry.pull(cotangents, NO_LEAVES, create_graph)
        found = _worst(x[0] for at, x in grads.items() if x is not ZERO and is_live(entry.sources[at]))
        if found:
            given = _worst(x[0] for x in cotangents.values() if x is not ZERO)
            self._judge(found, given, f"the gradient of {entry.operator.title}", self._places.get(entry, ""))
        return grads

    def _judge(self, found: int, given: int, title: str, place: _Place | str) -> None:
        if found > given:
            cause = "from an infinity that it was given" if given else "from finite values"
            raise AnomalyError(f"{title} made {_NOUNS[found]} {cause}{place}.")
        if found == _NAN and not self._allow_nan_inputs:
            raise AnomalyError(
                f"{title} was given a NaN{place}. It comes from the data, a parameter, or work outside detect_anomaly. "
                "If it is meant, pass allow_nan_inputs=True."
            )

    @contextlib.contextmanager
    def block(self, block: Stateful) -> Iterator[None]:
        """Note the call of a block."""
        outer = self._blocks.entered
        self._blocks.entered = (*outer, block)
        try:
            yield
        finally:
            self._blocks.entered = outer

    def _unobserved(self, *subject: Any) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    operator = gradient = update = compilation = _unobserved

    def takes_over(self, table: Any, frame: Any) -> bool:
        """It runs no kernels itself."""
        return False


_switching = threading.Lock()
_detectors: list[AnomalyDetector] = []  # threads may leave their `with` blocks in any order


def _use_latest() -> None:
    observation.checker = _detectors[-1] if _detectors else None
    if isinstance(observation.observer, AnomalyDetector | None):  # a profiler does as well
        observation.observer = observation.checker


@contextlib.contextmanager
def detect_anomaly(allow_nan_inputs: bool = False) -> Iterator[None]:
    """A `with` block that raises at the first operator or gradient to make a NaN or an infinity, and names its line.

    An infinity that was asked for, as in a mask, is let through; so is a NaN in the data, with `allow_nan_inputs`.
    Meanwhile every thread is checked, and hybridized blocks run eagerly. Put `backward` inside it too.
    """
    detector = AnomalyDetector(allow_nan_inputs)
    with _switching:
        _detectors.append(detector)
        _use_latest()
    try:
        yield
    finally:
        with _switching:
            _detectors.remove(detector)
            _use_latest()
