"""Copies that are put off. `x.T`, a reshape or a strided slice keeps a view of `x` until either of them is written.

An array holds a `LazyCopy` in place of its data. Code that asks for `_data` gets a real copy, so only the paths that
know of this module ever see a view with strides.
"""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from autodiff.core import storage
from autodiff.core.dtypes import Data, DType, Shape

T = TypeVar("T")

WORTH_DEFERRING = 2**13  # elements; fewer are copied sooner than they are kept track of
WITHHELD: set[type] = set()  # the subclasses of Withheld


class Withheld:
    """Takes the place of an array's data until something asks for that."""

    __slots__ = ("dtype", "shape")
    shape: Shape
    dtype: DType

    def __init_subclass__(cls) -> None:
        WITHHELD.add(cls)

    def take(self) -> Data:
        """The data, which the array keeps from now on."""
        raise NotImplementedError


class LazyCopy(Withheld):
    """Values that never change. It is a `storage.Reader`, so a write to their memory first gives it a copy."""

    __slots__ = ("__weakref__", "_watch", "holder", "saved")

    def __init__(self, view: Data, holder: object) -> None:
        """`holder` is the array that the memory belongs to, or None if that is gone."""
        self.shape = view.shape
        self.dtype = view.dtype
        self.saved: Any = [view]
        self.holder: Callable[[], object] = weakref.ref(holder) if holder is not None else type(None)
        if is_small_part(view):
            # Lest it keep the rest alive, it is copied when the holder goes. The callback is not Python's, in which a
            # Ctrl-C would be lost.
            copying = map(self.saved.__setitem__, [0], map(np.ndarray.copy, self.saved))
            self._watch = weakref.ref(holder, functools.partial(next, copying))
        storage.lend(view, self)

    def take(self) -> Data:
        """A copy for its array to write to. Tape entries may share the one that a write gave it."""
        return borrowing([self], lambda views: views[0].copy())


def is_small_part(view: Data) -> bool:
    """Whether `view` covers less than half of the memory that it keeps alive."""
    return 2 * view.nbytes < storage.owner_of(view).nbytes


def copy_of(view: Data, source: Any) -> Data | LazyCopy:
    """The values of `view`, which lies in the memory of the array `source`, such that no write reaches both."""
    if view.size < WORTH_DEFERRING:
        return view.copy()
    owner = storage.owner_of(view)
    holder = source._held.holder() if type(source._held) is LazyCopy else source
    if not owner.flags.owndata or storage.is_exposed(owner) or (holder is None and is_small_part(view)):
        return view.copy()
    return LazyCopy(view, holder)


def borrowing(held: Sequence[Any], compute: Callable[[list[Any]], T]) -> T:
    """`compute` of what some arrays hold, with a view for each lazy copy.

    A writer in another thread hands out copies before it changes anything. If one did meanwhile, it is done again.
    """
    while True:
        views = _views(held)
        result = compute(views)
        with storage.no_copies_given():  # so what `compute` recorded is known to any later writer
            if all(map(operator.is_, views, _views(held))):
                return result


def _views(held: Sequence[Any]) -> list[Any]:
    return [x.saved[0] if type(x) is LazyCopy else x for x in held]


def has_dense_rows(view: Data) -> bool:
    """Whether NumPy's inner loops run along it as they would along a copy: as fast, and with the same bits."""
    return bool(view.strides[-1] == view.itemsize and min(view.strides) >= 0)


def memory_order(view: Data) -> Shape | None:
    """The order of its axes in which `view` is contiguous, if there is one."""
    order = tuple(sorted(range(view.ndim), key=view.strides.__getitem__, reverse=True))
    return order if view.transpose(order).flags.c_contiguous else None
