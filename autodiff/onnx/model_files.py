"""Writing a draft as an ONNX file, through the `onnx` library."""

from __future__ import annotations

import contextlib
import os
from typing import Any

import numpy as np

from autodiff import __version__
from autodiff.core.errors import UnsupportedError
from autodiff.core.extras import import_extra
from autodiff.formats.atomic import Path, atomic_write
from autodiff.onnx.calls import OPSET
from autodiff.onnx.drafts import Draft, Node, Port

_MOST_INLINE_BYTES = 2**31 - 2**26  # protobuf's limit, less room for the graph
_SMALL = 1024  # bytes in a constant that may be a shape, and so stays with the graph


def onnx_library() -> Any:
    """The `onnx` module."""
    return import_extra("onnx", "onnx", "Exporting to ONNX")


def _value_info(port: Port) -> Any:
    helper = onnx_library().helper
    return helper.make_tensor_value_info(port.name, helper.np_dtype_to_tensor_dtype(port.dtype), port.shape)


def _attribute(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return onnx_library().helper.np_dtype_to_tensor_dtype(value)
    return _graph(value, "body") if isinstance(value, Draft) else value


def _node(node: Node) -> Any:
    name = f"{node.origin.path if node.origin else ''}/{node.outputs[0].lstrip('/')}"
    attributes = {key: _attribute(value) for key, value in node.attributes.items()}
    return onnx_library().helper.make_node(node.op, node.inputs, node.outputs, name, **attributes)


def _graph(draft: Draft, name: str) -> Any:
    inputs, outputs = list(map(_value_info, draft.inputs)), list(map(_value_info, draft.outputs))
    return onnx_library().helper.make_graph(list(map(_node, draft.nodes)), name, inputs, outputs)


def _checked_without_weights(draft: Draft, name: str, with_shapes: bool) -> Any:
    """The model with its small constants. The check copies it, so the large ones stand in as inputs meanwhile."""
    onnx = onnx_library()
    opsets = [onnx.helper.make_opsetid("", OPSET)]
    model = onnx.helper.make_model(_graph(draft, name), opset_imports=opsets, producer_name="autodiff")
    model.ir_version, model.producer_version = onnx.helper.find_min_ir_version_for(opsets), __version__
    for key, data in draft.constants.items():
        if data.nbytes <= _SMALL:
            model.graph.initializer.append(onnx.numpy_helper.from_array(data, key))
        else:
            model.graph.input.append(_value_info(Port(key, data.dtype, data.shape)))
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as cause:
        raise UnsupportedError(f"{name} cannot be exported, because ONNX refuses it: {cause}") from None
    model = onnx.shape_inference.infer_shapes(model) if with_shapes else model
    del model.graph.input[len(draft.inputs) :]
    return model


def write_model(draft: Draft, path: Path, name: str, with_shapes: bool = False, external: bool = False) -> None:
    """Write the file. With `external`, or past protobuf's limit, the weights go into `path.data` beside it."""
    onnx, model = onnx_library(), _checked_without_weights(draft, name, with_shapes)
    weights = {key: data for key, data in draft.constants.items() if data.nbytes > _SMALL}
    external = external or sum(data.nbytes for data in weights.values()) > _MOST_INLINE_BYTES
    with contextlib.ExitStack() as files:
        file = files.enter_context(atomic_write(path))
        beside = files.enter_context(atomic_write(f"{os.fspath(path)}.data")) if external else None
        for key, data in weights.items():
            kind = onnx.helper.np_dtype_to_tensor_dtype(data.dtype)
            tensor = model.graph.initializer.add(name=key, dims=data.shape, data_type=kind)
            content = data.astype(data.dtype.newbyteorder("<"), copy=False).tobytes()
            if beside is None:
                tensor.raw_data = content
                continue
            tensor.data_location = onnx.TensorProto.EXTERNAL
            place = {"location": f"{os.path.basename(path)}.data", "offset": beside.tell(), "length": len(content)}
            for field, value in place.items():
                tensor.external_data.add(key=field, value=str(value))
            beside.write(content)
        file.write(model.SerializeToString())
