"""The one test record of an operator, which drives every check in `test_operators.py`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

import autodiff as mx

RECORDS = []


def _mapped(function, item):
    # Not a closure: its cycle would hold traced arrays, and each trace would then run the garbage collector.
    if isinstance(item, np.ndarray):
        return function(item)
    return type(item)(_mapped(function, x) for x in item) if type(item) in (list, tuple) else item


class Call:
    """Arguments. NumPy arrays among them, also in lists, become our arrays; the rest pass as they are."""

    def __init__(self, *args, **kwargs):
        self.args, self.kwargs = args, kwargs

    def map(self, function):
        return list(_mapped(function, self.args)), {name: _mapped(function, x) for name, x in self.kwargs.items()}

    @property
    def arrays(self):
        found = []
        self.map(found.append)
        return found

    def on(self, function, arrays):
        """Call `function` with `arrays` in place of this call's own."""
        supply = iter(arrays)
        args, kwargs = self.map(lambda _: next(supply))
        return function(*args, **kwargs)


@dataclass
class Record:
    """`path` names the public function, such as "np.sum"; `function` stands in where no path reaches it.

    `reference` takes the same arguments, with float arrays as float64. It is None only for random
    operators, which have statistical tests instead. Each of `bad` pairs a call with a regex for its error.
    """

    path: str
    reference: Callable | None
    samples: Sequence[Call]
    bad: Sequence[tuple[Call, str]] = ()
    function: Callable | None = None
    dtype: str | None = None  # of the results; by default the reference's, with float64 read as float32
    derivatives: int = 2  # orders to check against finite differences
    compiles: bool = True  # False if the result's shape depends on values
    training: bool = False
    tolerance: float | None = None
    legacy: bool = field(init=False)

    def __post_init__(self):
        self.legacy = self.path.startswith("nd.")
        if self.function is None:
            self.function = mx
            for name in self.path.split("."):
                self.function = getattr(self.function, name)
        RECORDS.append(self)

    def array(self, data):
        return (mx.nd if self.legacy else mx.np).array(data, dtype=data.dtype)
