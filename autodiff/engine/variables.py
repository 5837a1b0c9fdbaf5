"""Gradients as results, on the tape or in a trace, and variables that need no buffer for them."""

from __future__ import annotations

from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from autodiff.core.devices import CPU
from autodiff.core.errors import AutogradError
from autodiff.core.modes import modes, switched
from autodiff.core.sparse_data import DENSE, as_dense
from autodiff.engine.array import Array, start_backward, traced_tape
from autodiff.engine.tape import ZERO, Cotangent, Cotangents, Entry, Label, Leaf, is_live


class _Identity(Entry):
    """Passes a gradient on to its first source. Any other gets zero, and so counts as reached."""

    __slots__ = ()

    def pull(self, cotangents: Cotangents, own: Set[Leaf], create_graph: bool) -> Cotangents:
        return dict.fromkeys(range(len(self.sources)), ZERO) | {0: cotangents[0]}


def temporary(array: Array) -> Any:
    """The same values at a new place on the tape. While recording, a gradient that reaches it goes on to `array`."""
    if tape := traced_tape():
        return tape.temporary(array)
    node: Entry | Leaf
    if modes.recording and is_live(array._link):
        node = _Identity(Label("_alias", array.dialect), {}, [array._link], ())
    else:
        node = Leaf(array.dialect.array_type(np.zeros(()), CPU), "null")
    made = type(array)(array._buffer(), array._device, (node, 0))
    made._aliased = True
    return made


def gradient(
    heads: Sequence[Array],
    variables: Sequence[Array],
    seeds: Sequence[Any],
    retain_graph: bool,
    create_graph: bool,
    train_mode: bool = True,
) -> list[Any]:
    """The gradient of `heads` for each variable, or None if they were not computed from it."""
    if (tape := traced_tape()) and (traced := tape.gradient(heads, variables, seeds, retain_graph, create_graph)):
        return traced
    sweep = start_backward(heads, seeds, create_graph)
    links = [x._link for x in variables if x._link is not None]
    if len(links) < len(variables):
        raise AutogradError("autograd.grad: a variable is not on the tape. Call attach_grad() on it before recording.")
    with switched(recording=False, training=train_mode):
        found = sweep.towards(links, retain_graph)
    return [x and _as_array(x, variable, create_graph) for x, variable in zip(found, variables, strict=True)]


def _as_array(cotangent: Cotangent, variable: Array, create_graph: bool) -> Array:
    data, link = (variable._zeros()._data, None) if cotangent is ZERO else cotangent
    result = type(variable)((data if variable.stype != DENSE else as_dense(data)).copy(), variable._device, link)
    if create_graph:  # linked to its variable, so that if it does not change with it, the next derivative is zero
        result._link = (_Identity(Label("_gradient", variable.dialect), {}, [link, variable._link], ()), 0)
    return result
