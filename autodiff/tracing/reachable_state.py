"""`ReachableState`: the objects, variables, arrays and generators that a call of a `Stateful` can get at."""

from __future__ import annotations

import random
import types

from autodiff.core.device_arrays import COMPUTED
from autodiff.core.sources import is_users
from autodiff.engine.array import Array
from autodiff.tracing.bytecode import mentions, nested_code
from autodiff.tracing.state import Stateful, Variable
from autodiff.tracing.walker import DATA_AND_CODE, GENERATORS, walk


class ReachableState:
    """Follows children, attributes, containers, closures and the globals that the user's functions name."""

    def __init__(self, root: Stateful) -> None:
        self.owners: list[Stateful] = []
        self.variables: dict[Variable, str] = {}
        self.generators: list[object] = []
        self._captured: list[tuple[str, Array]] = []
        for name, variable in root._named_variables().items():
            self.variables.setdefault(variable, name)
        for name, item in walk([("", root)], DATA_AND_CODE):
            self._note(name, item)

    def _note(self, name: str, item: object) -> None:
        if isinstance(item, Stateful):
            self.owners.append(item)
        elif isinstance(item, Variable):
            self.variables.setdefault(item, name)
        elif isinstance(item, Array) and type(item._data) in COMPUTED:
            self._captured.append((name, item))
        elif isinstance(item, GENERATORS) and not isinstance(item, random.SystemRandom):
            self.generators.append(item)

    def arrays(self) -> dict[str, Array]:
        """The arrays that the variables have by now, then the captured ones, each under one name."""
        of_variables = [(name, x) for variable, name in self.variables.items() for x in variable._current_arrays()]
        found: dict[str, Array] = {}
        seen: set[int] = set()
        for name, array in of_variables + self._captured:
            if id(array) in seen:
                continue
            seen.add(id(array))
            if name in found:
                name = f"{name} #{len(found)}"
            found[name] = array
        return found


def arrays_compared_by(root: object) -> set[int]:
    """The ids of the arrays that `root` holds, if its code says `is`, and so could tell one from its stand-in."""
    if not isinstance(root, Stateful):
        return set()
    found = [item for _, item in walk([("", root)], DATA_AND_CODE)]
    functions = [x for x in found if isinstance(x, types.FunctionType) and is_users(x)]
    if not any(mentions(code).compares_identities for x in functions for code in nested_code(x.__code__)):
        return set()
    of_variables = [array for x in found if isinstance(x, Variable) for array in x._current_arrays()]
    return {id(x) for x in [*found, *of_variables] if isinstance(x, Array)}
