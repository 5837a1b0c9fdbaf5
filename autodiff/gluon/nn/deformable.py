"""Convolutions that learn where to look."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from autodiff.core.errors import ArgumentError
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.nn import options
from autodiff.gluon.nn.activations import following
from autodiff.gluon.nn.convolution import Sizes

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]


class DeformableConvolution(HybridBlock):
    """A `Conv2D` whose taps are moved by offsets that a second convolution computes from the same input.

    Each of `num_deformable_group` shares of the input's channels has offsets of its own. They start at zero.
    """

    _operator: ClassVar[str] = "DeformableConvolution"
    _numbers_per_tap: ClassVar[int] = 2

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes = (1, 1),
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        offset_weight_initializer: Any = "zeros",
        offset_bias_initializer: Any = "zeros",
        offset_use_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        kernel = options.per_axis(self, "kernel_size", kernel_size, 2)
        window = {
            "kernel": kernel,
            "stride": options.per_axis(self, "strides", strides, 2),
            "dilate": options.per_axis(self, "dilation", dilation, 2),
            "pad": options.per_axis(self, "padding", padding, 2, 0),
            "num_group": options.count(self, "groups", groups),
            "layout": options.choice(self, "layout", layout, ["NCHW"]),
        }
        channels = options.count(self, "channels", channels)
        in_channels = max(options.count(self, "in_channels", in_channels, -1), 0)
        self._taps = options.count(self, "num_deformable_group", num_deformable_group) * math.prod(kernel)
        offsets = self._numbers_per_tap * self._taps
        if channels % groups or in_channels % groups or offsets % groups:
            raise ArgumentError(
                f"{type(self).__name__}: groups={groups} must divide channels={channels}, "
                f"in_channels={in_channels} and the {offsets} channels of the offsets."
            )
        self._kwargs_offset = self._new_settings(**window, num_filter=offsets, no_bias=not offset_use_bias)
        self._kwargs_deformable_conv = self._new_settings(
            **window, num_filter=channels, num_deformable_group=num_deformable_group, no_bias=not use_bias
        )
        filter_shape = (in_channels // groups, *kernel)
        self._add_filters("offset", (offsets, *filter_shape), offset_weight_initializer)
        self._add_bias("offset", offset_use_bias, offsets, offset_bias_initializer)
        self._add_filters("deformable_conv", (channels, *filter_shape), weight_initializer)
        self._add_bias("deformable_conv", use_bias, channels, bias_initializer)
        self.act = following(self, activation)

    def _add_filters(self, role: str, shape: tuple[int, ...], init: Any) -> None:
        setattr(self, f"{role}_weight", self._new_parameter(f"{role}_weight", shape, init))

    def _add_bias(self, role: str, is_used: bool, size: int, init: Any) -> None:
        setattr(self, f"{role}_bias", self._new_parameter(f"{role}_bias", (size,), init) if is_used else None)

    def _alias(self) -> str:
        return "deformable_conv"

    def _deformation(self, F: Any, predicted: Any) -> list[Any]:
        """The operator's inputs between the data and the weight."""
        return [predicted]

    def hybrid_forward(
        self,
        F: Any,
        x: Any,
        offset_weight: Any,
        deformable_conv_weight: Any,
        offset_bias: Any = None,
        deformable_conv_bias: Any = None,
    ) -> Any:
        """The layer's result."""
        predicted = F.Convolution(x, offset_weight, offset_bias, **self._kwargs_offset)
        inputs = [x, *self._deformation(F, predicted), deformable_conv_weight, deformable_conv_bias]
        y = getattr(F.contrib, self._operator)(*inputs, name="fwd", **self._kwargs_deformable_conv)
        return y if self.act is None else self.act(y)

    def _repr_settings(self) -> str:
        settings = self._kwargs_deformable_conv
        in_channels = max(self._reg_params["offset_weight"].shape[1], 0) * settings["num_group"]
        parts = [f"{in_channels or None} -> {settings['num_filter']}"]
        parts += [f"kernel_size={settings['kernel']}", f"stride={settings['stride']}", f"padding={settings['pad']}"]
        return ", ".join(parts if self.act is None else [*parts, repr(self.act)])


class ModulatedDeformableConvolution(DeformableConvolution):
    """A `DeformableConvolution` that also computes a gain for each tap, between 0 and 2. It starts at 1."""

    _operator = "ModulatedDeformableConvolution"
    _numbers_per_tap = 3

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _deformation(self, F: Any, predicted: Any) -> list[Any]:
        offset = F.slice_axis(predicted, axis=1, begin=0, end=2 * self._taps)
        logits = F.slice_axis(predicted, axis=1, begin=2 * self._taps, end=None)
        return [offset, F.sigmoid(logits) * 2]
