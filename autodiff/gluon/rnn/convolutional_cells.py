"""Recurrent cells whose inputs and states are sequences, images or volumes, and whose maps are convolutions.

`input_shape` is that of one sample. The state's convolution keeps its size, so `h2h_kernel` must be odd.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from autodiff.core.errors import ArgumentError, ShapeError
from autodiff.gluon.nn import options
from autodiff.gluon.nn.convolution import Sizes, filter_shape
from autodiff.gluon.rnn.cells import ElmanRule, GatedCell, GRURule, LSTMRule
from autodiff.gluon.rnn.states import StateInfo

__all__ = [
    "Conv1DGRUCell", "Conv1DLSTMCell", "Conv1DRNNCell", "Conv2DGRUCell", "Conv2DLSTMCell", "Conv2DRNNCell",
    "Conv3DGRUCell", "Conv3DLSTMCell", "Conv3DRNNCell",
]  # fmt: skip


class _ConvCell(GatedCell):
    _axes: ClassVar[int]

    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: Sizes,
        h2h_kernel: Sizes,
        i2h_pad: Sizes = 0,
        i2h_dilate: Sizes = 1,
        h2h_dilate: Sizes = 1,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        conv_layout: str | None = None,
        activation: Any = "tanh",
        prefix: str | None = None,
        params: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(prefix, params, **kwargs)
        layout = self._conv_layout = options.image_layout(self, conv_layout, self._axes)
        self._hidden_size = options.count(self, "hidden_channels", hidden_channels)
        self._activation, self._channel_axis = activation, layout.index("C")
        i2h, h2h = self._window("i2h", i2h_kernel, i2h_dilate), self._window("h2h", h2h_kernel, h2h_dilate)
        if not all(size % 2 for size in h2h["kernel"]):
            raise ArgumentError(f"{type(self).__name__}: h2h_kernel must be odd, got {h2h_kernel}.")
        i2h["pad"] = options.per_axis(self, "i2h_pad", i2h_pad, self._axes, 0)
        h2h["pad"] = tuple(reach // 2 for reach in _reaches(h2h))
        self._windows = {"i2h": i2h, "h2h": h2h}

        sizes = list(options.per_axis(self, "input_shape", tuple(input_shape), self._axes + 1))
        self._in_channels = sizes.pop(self._channel_axis - 1)
        sizes = [size + 2 * pad - reach for size, pad, reach in zip(sizes, i2h["pad"], _reaches(i2h), strict=True)]
        if min(sizes) < 1:
            raise ShapeError(f"{type(self).__name__}: i2h_kernel={i2h_kernel} does not fit input_shape={input_shape}.")
        sizes.insert(self._channel_axis - 1, hidden_channels)
        self._state_shape = tuple(sizes)
        filters = self._gates * hidden_channels
        self._add_parameters(
            filter_shape(filters, self._in_channels, i2h["kernel"], layout),
            filter_shape(filters, hidden_channels, h2h["kernel"], layout),
            (i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer),
        )

    def _alias(self) -> str:
        return f"conv_{self._kind}"

    def _window(self, role: str, kernel: Sizes, dilate: Sizes) -> dict[str, tuple[int, ...]]:
        given = {"kernel": kernel, "dilate": dilate}
        return {key: options.per_axis(self, f"{role}_{key}", value, self._axes) for key, value in given.items()}

    def state_info(self, batch_size: int = 0) -> list[StateInfo]:
        """The shape and layout of each state."""
        return [
            {"shape": (batch_size, *self._state_shape), "__layout__": self._conv_layout} for _ in range(self._states)
        ]

    def _map(self, F: Any, role: str, x: Any, weight: Any, bias: Any) -> Any:
        filters = self._gates * self._hidden_size
        settings = {**self._windows[role], **self._named(F, role)}
        return F.Convolution(x, weight, bias, num_filter=filters, layout=self._conv_layout, **settings)

    def _output_width(self, input_width: int | None) -> int | None:
        return None

    def _repr_settings(self) -> str:
        return f"{self._in_channels} -> {self._gates * self._hidden_size}, {self._activation}, {self._conv_layout}"


def _reaches(window: dict[str, tuple[int, ...]]) -> list[int]:
    """How far a window's last tap lies from its first, on each axis."""
    return [(size - 1) * step for size, step in zip(window["kernel"], window["dilate"], strict=True)]


class Conv1DRNNCell(_ConvCell, ElmanRule):
    """An Elman cell over sequences."""

    _axes = 1


class Conv2DRNNCell(_ConvCell, ElmanRule):
    """An Elman cell over images."""

    _axes = 2


class Conv3DRNNCell(_ConvCell, ElmanRule):
    """An Elman cell over volumes."""

    _axes = 3


class Conv1DLSTMCell(_ConvCell, LSTMRule):
    """An LSTM cell over sequences."""

    _axes = 1


class Conv2DLSTMCell(_ConvCell, LSTMRule):
    """An LSTM cell over images."""

    _axes = 2


class Conv3DLSTMCell(_ConvCell, LSTMRule):
    """An LSTM cell over volumes."""

    _axes = 3


class Conv1DGRUCell(_ConvCell, GRURule):
    """A GRU cell over sequences."""

    _axes = 1


class Conv2DGRUCell(_ConvCell, GRURule):
    """A GRU cell over images."""

    _axes = 2


class Conv3DGRUCell(_ConvCell, GRURule):
    """A GRU cell over volumes."""

    _axes = 3
