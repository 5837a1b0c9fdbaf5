"""Operators whose result has a shape that depends on values, and yet has a gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autodiff.core.devices import Device
from autodiff.core.dtypes import Data
from autodiff.engine.array import Dialect
from autodiff.engine.operator import Inputs, Operator, Traits, title_for
from autodiff.engine.signature import Attrs


class _DataDependent(Operator):
    def execute(self, inputs: Inputs, attrs: Attrs, device: Device | None, key: Data | None = None) -> Any:
        return self.signature.call(self.body, inputs, attrs)


def data_dependent(name: str, dialect: Dialect) -> Callable[[Any], Operator]:
    """Declare an operator whose body gets real arrays, reads their values and calls other operators.

    A graph has it as one node; the tape has the calls that it made.
    """
    return lambda body: _DataDependent(name, dialect, body, title_for(body), Traits(dynamic=True))
