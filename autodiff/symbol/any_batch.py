"""Calls whose attributes hold a formula of the batch size, in operators that read it from an input instead."""

from __future__ import annotations

import functools
import operator
from dataclasses import replace
from typing import Any

from autodiff.core.dtypes import FLOAT64, Shape, is_float
from autodiff.core.errors import UnsupportedError
from autodiff.core.formulas import Formula, is_free, same
from autodiff.engine.array import NUMPY
from autodiff.engine.elementwise import ScalarForm
from autodiff.engine.operator import OPERATORS
from autodiff.ir.value import Spec
from autodiff.tracing.graph import Node, Output

_RESHAPES = dict.fromkeys(["Reshape", "_reshape_view"], "shape")
_RESHAPES |= dict.fromkeys(["_np_reshape", "_npi_reshape_view", "_npx_reshape"], "newshape")
_REPEATS = ("zeros", "ones", "full", "broadcast_to")  # the ends of titles
_ARITHMETIC = {
    operator.add: "broadcast_add",
    operator.sub: "broadcast_sub",
    operator.mul: "broadcast_mul",
    operator.truediv: "broadcast_div",
    operator.pow: "broadcast_power",
}


def without_batch_size(node: Node, result: Spec, batch: Formula, data: Output) -> Output:
    """What `node` gives, which is like `result`, for any size on the first axis of `data`."""
    assert node.operator
    writer = _Writer(node, batch, data)
    free = [axis for axis, size in enumerate(result.shape) if is_free(size)]
    if node.operator.name in _RESHAPES and len(free) == 1:
        return writer.changed(**{_RESHAPES[node.operator.name]: _with(result.shape, free, -1)})
    is_batch = all(same(result.shape[axis], batch) for axis in free)
    if node.operator.title.endswith(_REPEATS) and is_batch and "shape" in node.attrs:
        return writer.repeated(result, free)
    if node.operator.title.endswith(".arange") and is_batch and free and node.attrs["repeat"] == 1:
        start = 0 if node.attrs["stop"] is None else node.attrs["start"]
        if not is_free((start, node.attrs["step"])):
            steps = writer.call(
                "_contrib_arange_like", writer.as_floats(), start=start, step=node.attrs["step"], axis=0
            )
            return writer.call("Cast", steps, dtype=result.dtype)
    if isinstance(node.operator, ScalarForm) and is_float(result.dtype):
        return writer.with_array(result)
    raise writer.refusal()


def _with(shape: Shape, axes: list[int], size: int) -> Shape:
    return tuple(size if axis in axes else old for axis, old in enumerate(shape))


class _Writer:
    """Makes the nodes that take the place of one."""

    def __init__(self, node: Node, batch: Formula, data: Output) -> None:
        self._node = node
        self._batch = batch
        self._data = data

    def refusal(self) -> UnsupportedError:
        return UnsupportedError(f"MXNet's operators cannot say how {self._node.title} uses the batch size")

    def call(self, name: str, *inputs: Output | None, **attrs: Any) -> Output:
        operation, old = OPERATORS[name], self._node
        given, attrs = operation.signature.bind(inputs, attrs)
        return Output(Node(operation, given, attrs, old.name, recorded=old.recorded, np_shape=old.np_shape))

    def changed(self, **attrs: Any) -> Output:
        assert self._node.operator
        attrs = self._node.attrs | attrs
        if is_free([*attrs.values()]):
            raise self.refusal()
        return Output(replace(self._node, attrs=attrs))

    def as_floats(self) -> Output:
        return self.call("Cast", self.call("BlockGrad", self._data), dtype=FLOAT64)

    def repeated(self, result: Spec, free: list[int]) -> Output:
        """An array that is made, or broadcast, with size 1 for the batch, and then repeated."""
        if self._node.inputs:  # whose first axis may be the batch already
            ones = self.call("_ones", shape=_with(result.shape, free, 1), dtype=result.dtype)
            return self.call("broadcast_mul", self._node.inputs[0], self._like_batch(ones, free))
        return self._like_batch(self.changed(shape=_with(result.shape, free, 1)), free)

    def _like_batch(self, x: Output, axes: list[int]) -> Output:
        for axis in axes:
            x = self.call("broadcast_like", x, self._data, lhs_axes=(axis,), rhs_axes=(0,))
        return x

    def with_array(self, result: Spec) -> Output:
        """An operator with a number as the one with two arrays."""
        form: Any = self._node.operator
        number = self.call("Cast", self._number(self._node.attrs["scalar"]), dtype=result.dtype)
        if form.dialect is NUMPY:
            number = self.call("_np_reshape", number, newshape=())
        operands = [self._node.inputs[0], number]
        return self.call(form.on_arrays, *operands[:: -1 if form.is_reflected else 1])

    def _number(self, number: Any) -> Output:
        """A float64 vector of one element."""
        if type(number) is not Formula:
            return self.call("_full", shape=(1,), value=number, dtype=FLOAT64)
        if number is self._batch:
            sizes = self.call("slice_axis", self.call("shape_array", self._data), axis=0, begin=0, end=1)
            return self.call("Cast", sizes, dtype=FLOAT64)
        if number.is_polynomial:
            formulas = number.scope.formulas
            terms = [[scale, *[formulas[at] for at in factors]] for factors, scale in number.terms.items()]
            products = [self._joined(operator.mul, *map(self._number, term)) for term in terms]
            return self._joined(operator.add, *products)
        if number.function is float:
            return self._number(number.operands[0])
        if number.function not in _ARITHMETIC:
            raise self.refusal()
        return self._joined(number.function, *map(self._number, number.operands))

    def _joined(self, function: Any, *operands: Output) -> Output:
        return functools.reduce(functools.partial(self.call, _ARITHMETIC[function]), operands)
