"""`np.fft`: discrete Fourier transforms, with gradients. `norm` is "backward", "ortho" or "forward", as in NumPy."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as onp

from autodiff import primitives as P
from autodiff.core.axes import normalize_axes, normalize_axis
from autodiff.core.dtypes import FLOAT32, promote
from autodiff.core.errors import ArgumentError, ArgumentTypeError, MXNetError, ShapeError
from autodiff.numpy.complex_array import ComplexArray, common_parts
from autodiff.numpy.creation import array
from autodiff.numpy.declaration import np_operator
from autodiff.numpy.manipulation import moveaxis, roll
from autodiff.numpy.standard import as_operand
from autodiff.primitives import Value, fourier

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift", "ihfft", "irfft",
    "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}  # of the length, by which a forward transform divides
_Axes = Sequence[int] | None


@np_operator(title="fft.fft", outputs=2)
def _spectrum(a: Value, n: int) -> list[Value]:
    """The two parts of the transform of the last axis, after that is cut or padded with zeros to `n` points."""
    if not a.ndim or n < 1:
        raise ShapeError(f"cannot transform {n} points of shape {a.shape}. Give an axis, and at least one point.")
    fitted = P.pad(P.cast(a, promote(a.dtype, FLOAT32)), [*[(0, 0)] * (a.ndim - 1), (0, n - a.shape[-1])])
    return P.unstack(P.reshape(fourier.spectrum(fitted), (*fitted.shape, 2)), -1)


def _forward(x: Any, n: int) -> ComplexArray:
    if not isinstance(x, ComplexArray):
        return ComplexArray(*_spectrum(x, n))
    of_real, of_imag = _forward(x.real, n), _forward(x.imag, n)
    return ComplexArray(of_real.real - of_imag.imag, of_real.imag + of_imag.real)


def _conjugate(x: Any) -> Any:
    return x.conj() if isinstance(x, ComplexArray) else x


def _backward(x: Any, n: int) -> ComplexArray:
    return _forward(_conjugate(x), n).conj()


def _forward_half(x: Any, n: int) -> ComplexArray:
    if isinstance(x, ComplexArray):
        raise ArgumentTypeError("it takes real arrays. Use fft or ifft, or the real part.")
    return _forward(x, n)[..., : n // 2 + 1]


def _forward_from_half(x: Any, n: int) -> Any:
    """The real transform of a Hermitian line. Its other half doubles each term that is not its own mirror image."""
    half = x[..., : n // 2 + 1]
    counts = onp.where(2 * onp.arange(half.shape[-1]) % n == 0, 1, 2)
    return _forward(half * array(counts, common_parts(x), x.device), n).real


def _along(
    title: str,
    transform: Callable[[Any, int], Any],
    inverse: bool,
    a: Any,
    n: Any,
    axis: int,
    norm: Any,
    from_half: bool = False,
) -> Any:
    try:
        x = as_operand(a)
        axis = normalize_axis(axis, x.ndim)
        if n is None:
            n = 2 * (x.shape[axis] - 1) if from_half else x.shape[axis]
        if not isinstance(n, numbers.Integral) or n < 1:
            raise ArgumentError(f"cannot transform {n} points. Give a whole number, at least 1.")
        if not isinstance(norm, str | None) or norm not in _POWERS:
            raise ArgumentError(f"norm must be 'backward', 'ortho' or 'forward', got {norm!r}.")
        result = moveaxis(transform(moveaxis(x, axis, -1), int(n)), -1, axis)
    except MXNetError as error:
        raise error.within(f"np.fft.{title}") from None
    power = 1 - _POWERS[norm] if inverse else _POWERS[norm]
    return result / int(n) ** power if power else result


def fft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    """The transform along `axis`, which is first cut or padded with zeros to `n` points."""
    return _along("fft", _forward, False, a, n, axis, norm)


def ifft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    """The inverse of `fft`."""
    return _along("ifft", _backward, True, a, n, axis, norm)


def rfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    """`fft` of a real array, at the `n // 2 + 1` frequencies that are not negative."""
    return _along("rfft", _forward_half, False, a, n, axis, norm)


def irfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    """The inverse of `rfft`: `n` real points, by default an even number."""
    return _along("irfft", lambda x, n: _forward_from_half(_conjugate(x), n), True, a, n, axis, norm, from_half=True)


def hfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    """The `n` real points of the transform of a Hermitian signal, from its first half."""
    return _along("hfft", _forward_from_half, False, a, n, axis, norm, from_half=True)


def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    """The inverse of `hfft`."""
    return _along("ihfft", lambda x, n: _forward_half(x, n).conj(), True, a, n, axis, norm)


def _steps(title: str, x: Any, s: _Axes, axes: _Axes) -> list[tuple[int | None, int]]:
    """The number of points and the axis of each one-dimensional transform."""
    if axes is None:
        axes = range(-(x.ndim if s is None else len(s)), 0)
    sizes = [None] * len(axes) if s is None else list(s)
    if len(sizes) != len(axes) or not axes:
        raise ShapeError(f"np.fft.{title}: got the sizes {s} for the axes {tuple(axes)}. Give one for each, 1 or more.")
    pairs = zip(sizes, axes, strict=True)
    return [(x.shape[normalize_axis(axis, x.ndim)] if n == -1 else n, axis) for n, axis in pairs]


def _in_turn(transform: Callable[..., Any], x: Any, steps: Sequence[tuple[int | None, int]], norm: str | None) -> Any:
    for n, axis in reversed(steps):
        x = transform(x, n, axis, norm)
    return x


def fftn(a: Any, s: _Axes = None, axes: _Axes = None, norm: str | None = None) -> Any:
    """`fft` along each of `axes`, by default all, with the numbers of points `s`."""
    x = as_operand(a)
    return _in_turn(fft, x, _steps("fftn", x, s, axes), norm)


def ifftn(a: Any, s: _Axes = None, axes: _Axes = None, norm: str | None = None) -> Any:
    """The inverse of `fftn`."""
    x = as_operand(a)
    return _in_turn(ifft, x, _steps("ifftn", x, s, axes), norm)


def rfftn(a: Any, s: _Axes = None, axes: _Axes = None, norm: str | None = None) -> Any:
    """`fftn` of a real array, with `rfft` along the last of `axes`."""
    x = as_operand(a)
    *others, last = _steps("rfftn", x, s, axes)
    return _in_turn(fft, rfft(x, *last, norm), others, norm)


def irfftn(a: Any, s: _Axes = None, axes: _Axes = None, norm: str | None = None) -> Any:
    """The inverse of `rfftn`."""
    x = as_operand(a)
    *others, last = _steps("irfftn", x, s, axes)
    return irfft(_in_turn(ifft, x, others, norm), *last, norm)


def _on_two_axes(transform: Callable[..., Any]) -> Callable[..., Any]:
    def function(a: Any, s: _Axes = None, axes: _Axes = (-2, -1), norm: str | None = None) -> Any:
        return transform(a, s, axes, norm)

    function.__name__ = function.__qualname__ = f"{transform.__name__[:-1]}2"
    function.__doc__ = f"`{transform.__name__}`, by default along the last two axes."
    return function


fft2, ifft2, rfft2, irfft2 = map(_on_two_axes, (fftn, ifftn, rfftn, irfftn))


def _frequencies(function: Callable[..., Any], n: int, d: float, dtype: Any, device: Any) -> Any:
    if not isinstance(n, numbers.Integral) or n < 1 or not d:
        raise ArgumentError(
            f"np.fft.{function.__name__}: got n={n} and d={d}. Give a count, and a spacing that is not 0."
        )
    return array(function(n, float(d)), dtype or FLOAT32, device)


def fftfreq(n: int, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> Any:
    """The frequencies of `fft`'s results, for `n` points that lie `d` apart."""
    return _frequencies(onp.fft.fftfreq, n, d, dtype, device)


def rfftfreq(n: int, d: float = 1.0, *, dtype: Any = None, device: Any = None) -> Any:
    """The frequencies of `rfft`'s results."""
    return _frequencies(onp.fft.rfftfreq, n, d, dtype, device)


def _shifted(a: Any, axes: Any, direction: int) -> Any:
    x = as_operand(a)
    axes = normalize_axes(axes, x.ndim)
    return roll(x, [direction * (x.shape[axis] // 2) for axis in axes], axes) if axes else x.copy()


def fftshift(x: Any, axes: int | _Axes = None) -> Any:
    """The frequency 0 moved to the middle of each of `axes`, by default all."""
    return _shifted(x, axes, 1)


def ifftshift(x: Any, axes: int | _Axes = None) -> Any:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
