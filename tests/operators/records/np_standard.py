import numpy as np

import autodiff as mx
from tests.operators.record import Call, Record
from tests.support import values

M = values(3, 4)

for name in ("cumulative_sum", "cumulative_prod"):
    samples = [Call(values(4)), Call(M, axis=-1, include_initial=True), Call(np.array([100, 100], "int8"))]
    Record(f"np.{name}", getattr(np, name), samples, [(Call(M), "several axes"), (Call(M, axis=2), "axis 2")])
Record("np.unstack", np.unstack, [Call(M, axis=1)], [(Call(M, axis=2), "axis 2")])
Record(
    "np.array_api.searchsorted",
    np.searchsorted,
    [Call(np.sort(M[0]), M, side="right")],
    [(Call(M, M), "Give a sorted vector")],
    derivatives=0,
)


def through_spectrum(fft):
    """Real numbers that depend on a complex transform each way, and on a real one."""

    def function(x, y, n=None, axis=-1):
        spectrum = fft.fft(x + 1j * y, n, axis) * fft.ifft(y, n, axis, "ortho")
        return [spectrum.real, fft.irfft(spectrum, 5, axis)]

    return function


Record(
    "np.fft.fft",
    through_spectrum(np.fft),
    [Call(M, values(3, 4, seed=1), 5, 0)],
    [(Call(M, M, 0), "cannot transform 0 points"), (Call(M, M, axis=2), "axis 2")],
    function=through_spectrum(mx.np.fft),
)
