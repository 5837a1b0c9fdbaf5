"""Layers that move or repeat the elements of images, and have no parameters."""

from __future__ import annotations

from typing import Any, ClassVar

from autodiff.gluon.block import HybridBlock
from autodiff.gluon.dialects import of_kind
from autodiff.gluon.nn import options
from autodiff.gluon.nn.convolution import Sizes

__all__ = ["PixelShuffle1D", "PixelShuffle2D", "PixelShuffle3D", "ReflectionPad2D"]


class ReflectionPad2D(HybridBlock):
    """Pads "NCHW" images with their mirror image: by one width on all sides, or by the eight widths of `nd.pad`."""

    def __init__(self, padding: Sizes = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        widths = options.per_axis(self, "padding", padding, 8, 0)
        self._padding = widths if hasattr(padding, "__len__") else (0, 0, 0, 0, *widths[4:])

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        return of_kind(F.pad(x, mode="reflect", pad_width=self._padding), x)


class _PixelShuffle(HybridBlock):
    _axes: ClassVar[int]

    def __init__(self, factor: Sizes, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._factors = options.per_axis(self, "factor", factor, self._axes)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        y, factors, count = x, self._factors, self._axes
        for factor in reversed(factors):  # each takes an axis of its own out of the channels
            y = F.reshape(y, shape=(0, -4, -1, factor, -2))
        interleaved = [axis for spatial in range(2, 2 + count) for axis in (spatial + count, spatial)]
        return of_kind(F.reshape(F.transpose(y, axes=(0, 1, *interleaved)), shape=(0, 0, *[-3] * count)), x)

    def _repr_settings(self) -> str:
        return str(self._factors if self._axes > 1 else self._factors[0])


class PixelShuffle1D(_PixelShuffle):
    """Trades channels for length: `(N, C * f, W)` becomes `(N, C, W * f)`."""

    _axes = 1


class PixelShuffle2D(_PixelShuffle):
    """Trades channels for resolution: `(N, C * f * g, H, W)` becomes `(N, C, H * f, W * g)`."""

    _axes = 2


class PixelShuffle3D(_PixelShuffle):
    """Trades channels for resolution: `(N, C * f * g * h, D, H, W)` becomes `(N, C, D * f, H * g, W * h)`."""

    _axes = 3
