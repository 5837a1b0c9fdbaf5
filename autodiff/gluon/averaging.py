"""A moving average of parameters, which often predicts better than their latest values."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from autodiff import ndarray, numpy
from autodiff.core import settings
from autodiff.core.dtypes import FLOAT32, is_float, promote
from autodiff.core.errors import ArgumentError, ArgumentTypeError, ShapeError
from autodiff.core.interrupts import uninterrupted
from autodiff.core.modes import switched
from autodiff.formats import kinds
from autodiff.formats.array_files import load_named_arrays
from autodiff.formats.atomic import Path
from autodiff.gluon.parameter import Parameter


class EMA:
    """The exponential moving average of `params`. Call `update` after each step of the Trainer.

    An update keeps a share `decay` of the average; the first one copies the parameters.
    Averages are at least float32, in which such small changes survive.
    """

    decay = settings.number(0, 1)

    def __init__(self, params: Mapping[str, Parameter] | Iterable[Parameter], decay: float = 0.999) -> None:
        named: dict[Any, Any] = dict(params) if isinstance(params, Mapping) else {}
        if not named and isinstance(params, Iterable):
            named = dict(enumerate(params))
        if not named or not all(isinstance(item, Parameter) for item in named.values()):
            raise ArgumentTypeError("EMA: params must be a dict or list of Parameters, such as net.collect_params().")
        self.decay = decay
        names = {item: str(name) for name, item in named.items() if is_float(item.dtype)}  # a shared one counts once
        self._params: dict[str, Parameter] = {name: item for item, name in names.items()}
        self.averages: dict[str, Any] = {}
        self._is_applied = False

    def update(self) -> None:
        """Move the averages towards the parameters' present values."""
        if self._is_applied:
            raise ArgumentError("EMA.update: the parameters hold the averages now. Call it outside applied().")
        with switched(recording=False):
            present = {name: parameter._merged().as_np_ndarray() for name, parameter in self._params.items()}
            if not self.averages:
                self.averages = {name: x.astype(promote(x.dtype, FLOAT32), copy=True) for name, x in present.items()}
                return
            with uninterrupted():
                for name, average in self.averages.items():
                    if average.device != present[name].device:  # the parameter has moved
                        average = self.averages[name] = average.to_device(present[name].device)
                    average += (present[name] - average) * (1 - self.decay)

    def apply(self) -> None:
        """Overwrite the parameters with their averages, for good."""
        self._set_parameters(self._require_averages())

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """A `with` block in which the parameters hold their averages, as for validating or saving."""
        with switched(recording=False):
            own = {name: [x.copy() for x in parameter.list_data()] for name, parameter in self._params.items()}
        was_applied = self._is_applied
        try:
            self._is_applied = True
            self.apply()
            yield
        finally:
            with uninterrupted(), switched(recording=False):
                self._is_applied = was_applied
                for name, copies in own.items():
                    for array, copy in zip(self._params[name].list_data(), copies, strict=True):
                        array[...] = copy

    def save(self, filename: Path) -> None:
        """Write the averages, so that training can resume."""
        ndarray.save(filename, self._require_averages())

    def load(self, filename: Path) -> None:
        """Resume from `save`. The parameters must have the same names and shapes."""
        stored = load_named_arrays(filename)
        with kinds.naming(filename):
            if strangers := sorted(stored.keys() ^ self._params.keys()):
                raise ArgumentError(f"only one of the file and this EMA has {strangers[0]!r}. Use the same parameters.")
            averages = {}
            for name, parameter in self._params.items():
                present = parameter.list_data()[0]
                if stored[name].shape != present.shape:
                    raise ShapeError(f"{name!r} has shape {stored[name].shape}, and its parameter {present.shape}.")
                averages[name] = numpy.array(stored[name], promote(present.dtype, FLOAT32), device=present.device)
        self.averages = averages

    def _require_averages(self) -> dict[str, Any]:
        if not self.averages:
            raise ArgumentError("EMA: there are no averages yet. Call update() first.")
        return self.averages

    def _set_parameters(self, values: Mapping[str, Any]) -> None:
        with uninterrupted(), switched(recording=False):
            for name, parameter in self._params.items():
                parameter.set_data(values[name])
