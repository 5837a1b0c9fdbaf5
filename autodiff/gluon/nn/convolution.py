"""Convolution layers. A size is one integer for every spatial axis, or one for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

from autodiff.core.errors import ArgumentError
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.nn import options
from autodiff.gluon.nn.activations import following

__all__ = ["Conv1D", "Conv1DTranspose", "Conv2D", "Conv2DTranspose", "Conv3D", "Conv3DTranspose"]

Sizes: TypeAlias = int | Sequence[int]


def filter_shape(first: int, second: int, kernel: Sequence[int], layout: str) -> tuple[int, ...]:
    """The shape of a convolution's weight, whose second channel axis lies where `layout` has the channels."""
    return (first, *kernel, second) if layout.endswith("C") else (first, second, *kernel)


class _Conv(HybridBlock):
    _axes: ClassVar[int]
    _op_name = "Convolution"

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._channels = options.count(self, "channels", channels)
        self._in_channels = max(options.count(self, "in_channels", in_channels, -1), 0)
        self._kwargs = self._new_settings(
            kernel=options.per_axis(self, "kernel_size", kernel_size, self._axes),
            stride=options.per_axis(self, "strides", strides, self._axes),
            dilate=options.per_axis(self, "dilation", dilation, self._axes),
            pad=options.per_axis(self, "padding", padding, self._axes, 0),
            num_filter=self._channels,
            num_group=options.count(self, "groups", groups),
            no_bias=not use_bias,
            layout=options.image_layout(self, layout, self._axes),
        )
        if channels % groups or self._in_channels % groups:
            raise ArgumentError(
                f"{type(self).__name__}: groups={groups} must divide channels={channels} and in_channels={in_channels}."
            )
        whole, grouped = self._weight_channels()
        shape = filter_shape(whole, grouped // groups, self._kwargs["kernel"], self._kwargs["layout"])
        self.weight = self._new_parameter("weight", shape, weight_initializer)
        self.bias = self._new_parameter("bias", (channels,), bias_initializer) if use_bias else None
        self.act = following(self, activation)

    def _alias(self) -> str:
        return "conv"

    def _weight_channels(self) -> tuple[int, int]:
        return self._channels, self._in_channels

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        """The layer's result."""
        y = getattr(F, self._op_name)(x, weight, bias, name="fwd", **self._kwargs)
        return y if self.act is None else self.act(y)

    def _known_in_channels(self) -> int:
        return self.weight.shape[self._kwargs["layout"].index("C")] * self._kwargs["num_group"]

    def _repr_settings(self) -> str:
        settings = self._kwargs
        parts = [f"{max(self._known_in_channels(), 0) or None} -> {self._channels}"]
        parts += [f"kernel_size={settings['kernel']}", f"stride={settings['stride']}"]
        for name, key, usual in (("padding", "pad", 0), ("dilation", "dilate", 1), ("output_padding", "adj", 0)):
            parts += [f"{name}={settings[key]}"] if set(settings.get(key, ())) - {usual} else []
        parts += [f"groups={settings['num_group']}"] * (settings["num_group"] != 1)
        return ", ".join(parts + ["bias=False"] * settings["no_bias"] + [repr(self.act)] * (self.act is not None))


class _ConvTranspose(_Conv):
    _op_name = "Deconvolution"

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(channels, kernel_size, strides, padding, *args, **kwargs)
        self._kwargs["adj"] = options.per_axis(self, "output_padding", output_padding, self._axes, 0)

    def _weight_channels(self) -> tuple[int, int]:
        return self._in_channels, self._channels

    def _known_in_channels(self) -> int:
        return self.weight.shape[0]


class Conv1D(_Conv):
    """Correlates sequences, laid out "NCW" or "NWC", with `channels` learned filters."""

    _axes = 1


class Conv2D(_Conv):
    """Correlates images, laid out "NCHW" or "NHWC", with `channels` learned filters."""

    _axes = 2


class Conv3D(_Conv):
    """Correlates volumes, laid out "NCDHW" or "NDHWC", with `channels` learned filters."""

    _axes = 3


class Conv1DTranspose(_ConvTranspose):
    """The transpose of `Conv1D`. `output_padding` lengthens the result; the later arguments are `Conv1D`'s."""

    _axes = 1


class Conv2DTranspose(_ConvTranspose):
    """The transpose of `Conv2D`. `output_padding` enlarges the result; the later arguments are `Conv2D`'s."""

    _axes = 2


class Conv3DTranspose(_ConvTranspose):
    """The transpose of `Conv3D`. `output_padding` enlarges the result; the later arguments are `Conv3D`'s."""

    _axes = 3
