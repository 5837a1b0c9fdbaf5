"""Exporting blocks and checkpoints to ONNX. It needs the `onnx` extra."""

from autodiff.onnx.blocks import export
from autodiff.onnx.checkpoints import export_model

__all__ = ["export", "export_model"]
