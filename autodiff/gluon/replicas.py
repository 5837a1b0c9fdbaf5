"""`Replicas`, which keeps a Trainer's parameters the same on every rank of an MPI job."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from autodiff.core import storage
from autodiff.core.dtypes import Data
from autodiff.core.errors import MXNetError, ShapeError
from autodiff.core.modes import switched
from autodiff.distributed.job import world
from autodiff.engine.array import Array
from autodiff.gluon.parameter import Parameter, first_value_hooks
from autodiff.kvstore.distributed import exchanged, same_update
from autodiff.kvstore.local import total
from autodiff.optimizer import Optimizer

_SPREADS = "spreads the model's parameters"


class Replicas:
    """Gives every rank the values of rank 0, and then the same gradients. Every rank must make the same calls."""

    def __init__(self, named: Mapping[str, Parameter]) -> None:
        self._named = _paired_with_rank_0(named)
        self._layout: tuple[int, list[str]] = (-1, [])
        self._agreed: tuple[int, list[Any]] = (0, [None] * len(named))  # when the ranks were last equal, and in what
        self._summed: list[Any] | None = None  # the leaves whose sums wait for an update
        self._take_missing_shapes()
        self._spread_changed()
        self._note_agreement()
        for name, parameter in self._named.items():
            first_value_hooks[parameter] = functools.partial(_spread_first_values, name)

    def _described(self) -> list[str]:
        if self._layout[0] != Parameter._generation:
            each = [_describe(*pair) for pair in self._named.items()]
            self._layout = (Parameter._generation, [f"{len(each)} parameters", *each])
        return self._layout[1]

    def _take_missing_shapes(self) -> None:
        """Finish the deferred parameters that rank 0 has values for, as it has after loading a file."""
        own = {name: x._shape for name, x in self._named.items() if x._data}
        for name, shape in json.loads(world().spread_bytes(_SPREADS, json.dumps(own).encode())).items():
            if name in self._named and self._named[name]._data is None and self._named[name]._deferred_init:
                with contextlib.suppress(ShapeError):  # the comparison of the models reports it, on every rank
                    self._named[name].set_data(np.zeros(shape, self._named[name].dtype))

    def _on_any_rank(self, action: str, flags: list[bool]) -> list[Parameter]:
        """The parameters whose flag some rank has set. The ranks compare their models on the way."""
        anywhere = np.array(flags, bool)
        world().sum(action, [anywhere], self._described())
        return [x for x, flag in zip(self._named.values(), anywhere, strict=True) if flag]

    def _spread_changed(self) -> None:
        """Spread whatever a rank has written by itself, such as running statistics."""
        time, arrays = self._agreed
        flags = [_has_changed(x, old, time) for x, old in zip(self._named.values(), arrays, strict=True)]
        changed = [x._data for x in self._on_any_rank(_SPREADS, flags) if x._data]
        if changed:
            with exchanged([copies[0] for copies in changed]) as values:
                world().spread(_SPREADS, values)
            _copy_first_to_others(changed)

    def _note_agreement(self) -> None:
        self._agreed = (storage.tick(), [x._data for x in self._named.values()])

    def sum_gradients(self) -> None:
        """Give every device of every rank the sum of each gradient that a backward pass reached on any of them."""
        flags = [any(leaf.fresh for leaf in _leaves(x)) for x in self._named.values()]
        reached = [_leaves(x) for x in self._on_any_rank("sums gradients", flags)]
        if not reached and self._summed is not None:
            return  # no backward pass has run since they were summed
        buffers = [[leaf.grad for leaf in leaves] for leaves in reached]
        for leaves, grads in zip(reached, buffers, strict=True):
            for leaf in leaves:
                if not leaf.fresh and leaf.request == "write":
                    _overwrite(leaf.grad, 0)  # it is left from an earlier step
                leaf.fresh = False  # until the update, so that another backward pass shows
            if len(grads) > 1:
                _overwrite(grads[0], total(grads))
        with exchanged([grads[0] for grads in buffers]) as values:
            world().sum("sums gradients", values)
        _copy_first_to_others(buffers)
        self._summed = [leaf for leaves in reached for leaf in leaves]

    @contextlib.contextmanager
    def updating(self, optimizer: Optimizer) -> Iterator[None]:
        """Surrounds an update from summed gradients, which leaves the ranks equal."""
        if self._summed is None or any(leaf.fresh for leaf in self._summed):
            raise MXNetError("Trainer: the ranks would drift apart. Call allreduce_grads before update, or use step.")
        for leaf in self._summed:
            leaf.fresh = True
        self._summed = None
        self._spread_changed()
        indexes = {parameter: index for index, parameter in optimizer.param_dict.items()}
        with same_update(optimizer, {name: indexes[x] for name, x in self._named.items() if x in indexes}):
            yield
        self._note_agreement()
        # An accumulated sum stays on one device alone, so that it counts once if the program goes on adding to it.
        for parameter in self._named.values():
            if parameter._grad_req == "add":
                for leaf in _leaves(parameter)[world().rank == 0 :]:
                    _overwrite(leaf.grad, 0)


def _paired_with_rank_0(named: Mapping[str, Parameter]) -> dict[str, Parameter]:
    """The parameters under rank 0's names and in its order. Automatic names may differ; then position pairs them."""
    names = json.loads(world().spread_bytes(_SPREADS, json.dumps(list(named)).encode()))
    if set(names) == set(named):
        return {name: named[name] for name in names}
    return dict(zip(names if len(names) == len(named) else named, named.values(), strict=True))


def _describe(name: str, parameter: Parameter) -> str:
    values = f"of {parameter.dtype} {parameter._shape}" if parameter._data else "without values"
    return f"parameter {name!r} {values} with grad_req={parameter._grad_req!r}"


def _leaves(parameter: Parameter) -> list[Any]:
    return [copy._leaf for copy in parameter._data or () if copy._leaf]


def _has_changed(parameter: Parameter, old_copies: Any, time: int) -> bool:
    copies = [copy._data for copy in parameter._data or ()]
    written = any(storage.storage_of(data).written_at > time or storage.is_exposed(data) for data in copies)
    return bool(copies) and (written or parameter._data is not old_copies)


def _overwrite(array: Any, value: Array | int) -> None:
    with switched(recording=False):
        array[...] = value


def _copy_first_to_others(groups: list[list[Array]]) -> None:
    for first, *others in groups:
        for other in others:
            _overwrite(other, first)


def _spread_first_values(name: str, values: Data) -> None:
    """Runs as a deferred parameter is initialised, so that even the first forward pass uses rank 0's values."""
    world().spread("initialises a parameter", [values], [f"parameter {name!r} of {values.dtype} {values.shape}"])
