"""A call of an ONNX operator as a `Value`, so that a translation can mix such calls with primitives."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeAlias

from autodiff import primitives as P
from autodiff.core.dtypes import FLOAT32, INT32, INT64, is_bfloat16, is_float
from autodiff.core.formulas import Formula
from autodiff.primitives import Kind, Primitive, Spec, Value

OPSET = 20

# Other operators lack bfloat16, in the standard or in ONNX Runtime.
_TAKE_BFLOAT16 = {"Cast", "Concat", "Gather", "Identity", "If", "Reshape", "Scan", "Shape", "Slice", "Transpose"}

# A primitive's translation: `rule(step, *inputs, **params)` gives an equal value, or a list of its results,
# that is nearer to ONNX.
Rule: TypeAlias = Callable[..., Value | list[Value]]


def _only_in_a_file(*inputs: Any, op: str, **_: Any) -> NoReturn:
    raise TypeError(f"ONNX's {op} can be written to a file, but not run")


CALL = Primitive("onnx", Kind.HOST, _only_in_a_file, lambda *inputs, spec, **_: spec)


def call(op: str, spec: Spec | list[Spec], *inputs: Value | None, **attributes: Any) -> Value:
    """ONNX's operator `op`, whose result is as `spec` says. An optional input that is left out is None."""
    if op not in _TAKE_BFLOAT16 and any(x is not None and is_bfloat16(x.dtype) for x in inputs):
        return _in_float32(op, spec, inputs, attributes)
    present = [x is not None for x in inputs]
    return CALL(*[x for x in inputs if x is not None], op=op, spec=spec, present=present, attributes=attributes)


def _in_float32(op: str, spec: Spec | list[Spec], inputs: Iterable[Value | None], attributes: dict[str, Any]) -> Value:
    wide = [P.cast(x, FLOAT32) if x is not None and is_bfloat16(x.dtype) else x for x in inputs]
    assert isinstance(spec, Spec)
    dtype = FLOAT32 if is_bfloat16(spec.dtype) else spec.dtype
    return P.cast(call(op, Spec(spec.shape, dtype), *wide, **attributes), spec.dtype)


def arithmetic(op: str, spec: Spec, *inputs: Value, **attributes: Any) -> Value:
    """As `call`, but bool and short integers, which few operators take, are computed in int32."""

    def wide(dtype: Any) -> Any:
        return INT32 if not is_float(dtype) and dtype.itemsize < INT32.itemsize else dtype

    operands = [P.cast(x, wide(x.dtype)) for x in inputs]
    return P.cast(call(op, Spec(spec.shape, wide(spec.dtype)), *operands, **attributes), spec.dtype)


def sizes(numbers: Iterable[int]) -> Value:
    """A shape, or a list of axes or bounds, as an input."""
    return P.vector(list(numbers), INT64)


def plain(attribute: Any) -> Any:
    """Attributes cannot be computed, so a formula among them is fixed."""
    if type(attribute) is dict:
        return {name: plain(value) for name, value in attribute.items()}
    if type(attribute) is list:
        return list(map(plain, attribute))
    return attribute.fixed() if type(attribute) is Formula else attribute


def window_attributes(moves: Iterable[P.Window]) -> dict[str, list[int]]:
    """How ONNX's convolutions and poolings say that a window moves."""
    size, stride, before, after, dilation = map(list, zip(*moves, strict=True))
    return {"kernel_shape": size, "strides": stride, "pads": before + after, "dilations": dilation}
