"""The Fourier transform of a real last axis, and its transpose. Spectra hold real and imaginary parts in turn."""

from __future__ import annotations

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.ir.value import Primitive, Spec
from autodiff.primitives.host_steps import host


def _spectrum(x: Data) -> Data:
    return np.ascontiguousarray(np.fft.fft(x), np.result_type(x, np.complex64)).view(x.dtype)


def _signal(x: Data) -> Data:
    return np.array(np.fft.ifft(x[..., ::2] + 1j * x[..., 1::2], norm="forward").real, x.dtype, order="C")


spectrum: Primitive = host(
    "spectrum", _spectrum, lambda x: Spec((*x.shape[:-1], x.shape[-1] * 2), x.dtype), lambda g, out, x: [signal(g)]
)
signal: Primitive = host(
    "signal", _signal, lambda x: Spec((*x.shape[:-1], x.shape[-1] // 2), x.dtype), lambda g, out, x: [spectrum(g)]
)
