"""Normalisation layers. Each standardises its input, multiplies by `gamma` and adds `beta`.

Without `scale`, gamma is not trained, and without `center`, beta is not.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autodiff.core.dtypes import as_dtype, computed_in
from autodiff.core.modes import modes
from autodiff.distributed import launcher
from autodiff.engine.array import NUMPY, Array
from autodiff.gluon.block import HybridBlock
from autodiff.gluon.dialects import of_kind
from autodiff.gluon.nn import options
from autodiff.ndarray.contrib.normalization import require_one_device_per_rank

__all__ = ["BatchNorm", "BatchNormReLU", "GroupNorm", "InstanceNorm", "LayerNorm", "RMSNorm", "SyncBatchNorm"]


class _Norm(HybridBlock):
    _kwargs: dict[str, Any]

    def _add_affine(self, size: int, center: bool, scale: bool, beta_init: Any, gamma_init: Any) -> None:
        self._center, self._scale = center, scale
        self.gamma = self._new_parameter("gamma", (size,), gamma_init, grad_req="write" if scale else "null")
        self.beta = self._new_parameter("beta", (size,), beta_init, grad_req="write" if center else "null")

    def _settings(self) -> dict[str, Any]:
        return self._kwargs | {"center": self._center, "scale": self._scale, "in_channels": self.gamma.shape[0]}

    def _repr_settings(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._settings().items())


class BatchNorm(_Norm):
    """Standardises each channel on `axis`: over the batch in training, and otherwise by running statistics.

    Each training pass keeps a share `momentum` of those. With `use_global_stats` training uses them too.
    """

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._axis = axis
        self._kwargs = self._new_settings(
            axis=axis,
            eps=epsilon,
            momentum=options.share(self, "momentum", momentum),
            fix_gamma=not scale,
            use_global_stats=use_global_stats,
        )
        self._add_affine(in_channels, center, scale, beta_initializer, gamma_initializer)
        self.gamma._differentiable, self.beta._differentiable = scale, center
        for name, init in (("running_mean", running_mean_initializer), ("running_var", running_variance_initializer)):
            setattr(self, name, self._new_parameter(name, (in_channels,), init, differentiable=False))

    def cast(self, dtype: Any) -> None:
        """Convert the parameters; for a 16-bit float they stay float32, which the statistics need."""
        super().cast(computed_in(as_dtype(dtype)))

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        """The layer's result."""
        return F.BatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)

    def _settings(self) -> dict[str, Any]:
        return self._kwargs | {"in_channels": max(self.gamma.shape[0], 0) or None}


class BatchNormReLU(BatchNorm):
    """`BatchNorm`, then a rectifier."""

    def hybrid_forward(self, F: Any, x: Any, **params: Any) -> Any:
        """The layer's result."""
        return F.Activation(super().hybrid_forward(F, x, **params), act_type="relu")


class SyncBatchNorm(BatchNorm):
    """`BatchNorm` with the statistics of the batches of every rank of an MPI job.

    `num_devices`, if above 1, must be the number of ranks. The later arguments are those of `BatchNorm` after `axis`.
    """

    def __init__(self, in_channels: int = 0, num_devices: int | None = None, *args: Any, **kwargs: Any) -> None:
        require_one_device_per_rank("num_devices", 1 if num_devices is None else num_devices, "SyncBatchNorm")
        kwargs["in_channels"] = in_channels
        super().__init__(kwargs.pop("axis", 1), *args, **kwargs)

    def hybrid_forward(self, F: Any, x: Any, **params: Any) -> Any:
        """The layer's result."""
        if not launcher.is_launched() or (isinstance(x, Array) and not modes.training):
            return super().hybrid_forward(F, x, **params)
        inputs = [params[name] for name in ("gamma", "beta", "running_mean", "running_var")]
        settings = {name: value for name, value in self._kwargs.items() if name != "axis"}
        return _with_channels_second(
            F, x, self._axis, lambda y: F.contrib.SyncBatchNorm(y, *inputs, key=self.name, name="fwd", **settings)
        )


def _with_channels_second(F: Any, x: Any, axis: int, normalize: Callable[[Any], Any]) -> Any:
    def swapped(y: Any) -> Any:
        return y if axis == 1 else F.swapaxes(y, dim1=1, dim2=axis)

    return of_kind(swapped(normalize(swapped(x))), x)


class _AxisNorm(_Norm):
    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._axis, self._epsilon = axis, epsilon
        self._kwargs = self._new_settings(eps=epsilon, axis=axis)
        self._add_affine(in_channels, center, scale, beta_initializer, gamma_initializer)


class LayerNorm(_AxisNorm):
    """Standardises each line along `axis`."""

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        """The layer's result."""
        return F.LayerNorm(x, gamma, beta, axis=self._axis, eps=self._epsilon)


class RMSNorm(HybridBlock):
    """Divides each line along `axis` by its root mean square, and multiplies by `gamma`. It has no `beta`."""

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-6,
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = self._new_settings(eps=epsilon, axis=axis)
        self.gamma = self._new_parameter("gamma", (in_channels,), gamma_initializer)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any) -> Any:
        """The layer's result."""
        return of_kind(F.npx.rms_norm(x, gamma, name="fwd", **self._kwargs), x)

    def _repr_settings(self) -> str:
        return "eps={eps}, axis={axis}, in_channels={0}".format(self.gamma.shape[0], **self._kwargs)


class InstanceNorm(_AxisNorm):
    """Standardises each channel, on `axis`, of each sample. The later arguments are those of `LayerNorm`."""

    def __init__(
        self, axis: int = 1, epsilon: float = 1e-5, center: bool = True, scale: bool = False, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(axis, epsilon, center, scale, *args, **kwargs)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        """The layer's result."""
        return _with_channels_second(
            F, x, self._axis, lambda y: F.InstanceNorm(y, gamma, beta, eps=self._epsilon, name="fwd")
        )


class GroupNorm(_Norm):
    """Standardises each of `num_groups` groups of channels, on axis 1, of each sample.

    Gamma and beta have one entry for each channel if `in_channels` is given or the first input is an `np` array,
    as in Gluon 2.0, and otherwise one for each group, as in 1.x. A loaded file decides for itself.
    """

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = self._new_settings(eps=epsilon, num_groups=options.count(self, "num_groups", num_groups))
        self._add_affine(in_channels, center, scale, beta_initializer, gamma_initializer)

    def infer_shape(self, x: Any) -> None:
        """Give gamma and beta the length that goes with the kind of `x`."""
        per_channel = x.dialect is NUMPY and x.ndim > 1
        self.gamma.shape = self.beta.shape = (x.shape[1] if per_channel else self._kwargs["num_groups"],)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        """The layer's result."""
        return F.GroupNorm(x, gamma, beta, **self._kwargs)
