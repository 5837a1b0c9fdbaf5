"""Pooling layers. `strides` defaults to `pool_size`, and `ceil_mode` keeps a last window that is only partly filled."""

from __future__ import annotations

from typing import Any, ClassVar

from autodiff.gluon.block import HybridBlock
from autodiff.gluon.nn import options
from autodiff.gluon.nn.convolution import Sizes

__all__ = [
    "AvgPool1D", "AvgPool2D", "AvgPool3D", "GlobalAvgPool1D", "GlobalAvgPool2D", "GlobalAvgPool3D",
    "GlobalMaxPool1D", "GlobalMaxPool2D", "GlobalMaxPool3D", "MaxPool1D", "MaxPool2D", "MaxPool3D",
]  # fmt: skip


class _Pooling(HybridBlock):
    _axes: ClassVar[int]
    _pool_type = "max"

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str | None = None,
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = self._new_settings(
            kernel=options.per_axis(self, "pool_size", pool_size, self._axes),
            stride=options.per_axis(self, "strides", pool_size if strides is None else strides, self._axes),
            pad=options.per_axis(self, "padding", padding, self._axes, 0),
            global_pool=False,
            pool_type=self._pool_type,
            layout=options.image_layout(self, layout, self._axes),
            pooling_convention="full" if ceil_mode else "valid",
        )

    def _alias(self) -> str:
        return "pool"

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """The layer's result."""
        return F.Pooling(x, name="fwd", **self._kwargs)

    def _repr_settings(self) -> str:
        return (
            "size={kernel}, stride={stride}, padding={pad}, ceil_mode={0}, global_pool={global_pool}, "
            "pool_type={pool_type}, layout={layout}"
        ).format(self._kwargs["pooling_convention"] == "full", **self._kwargs)


class _AvgPool(_Pooling):
    _pool_type = "avg"

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **kwargs)
        self._kwargs["count_include_pad"] = count_include_pad


class _GlobalPool(_Pooling):
    def __init__(self, layout: str | None = None, **kwargs: Any) -> None:
        super().__init__(1, None, 0, layout, True, **kwargs)
        self._kwargs["global_pool"] = True


class MaxPool1D(_Pooling):
    """The largest value in each window of a sequence."""

    _axes = 1


class MaxPool2D(_Pooling):
    """The largest value in each window of an image."""

    _axes = 2


class MaxPool3D(_Pooling):
    """The largest value in each window of a volume."""

    _axes = 3

    # MXNet's pooling layers do not agree on the order of `layout` and `ceil_mode`.
    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **kwargs)


class AvgPool1D(_AvgPool):
    """The mean of each window of a sequence; padding counts towards it with `count_include_pad`."""

    _axes = 1

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str | None = None,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, layout, count_include_pad, **kwargs)


class AvgPool2D(_AvgPool):
    """The mean of each window of an image; padding counts towards it with `count_include_pad`."""

    _axes = 2


class AvgPool3D(_AvgPool):
    """The mean of each window of a volume; padding counts towards it with `count_include_pad`."""

    _axes = 3


class GlobalMaxPool1D(_GlobalPool):
    """The largest value of each channel of a sequence. The pooled axis stays, with size 1."""

    _axes = 1


class GlobalMaxPool2D(_GlobalPool):
    """The largest value of each channel of an image. The pooled axes stay, with size 1."""

    _axes = 2


class GlobalMaxPool3D(_GlobalPool):
    """The largest value of each channel of a volume. The pooled axes stay, with size 1."""

    _axes = 3


class GlobalAvgPool1D(_GlobalPool):
    """The mean of each channel of a sequence. The pooled axis stays, with size 1."""

    _axes, _pool_type = 1, "avg"


class GlobalAvgPool2D(_GlobalPool):
    """The mean of each channel of an image. The pooled axes stay, with size 1."""

    _axes, _pool_type = 2, "avg"


class GlobalAvgPool3D(_GlobalPool):
    """The mean of each channel of a volume. The pooled axes stay, with size 1."""

    _axes, _pool_type = 3, "avg"
