"""By default these tests run eagerly just past 2^24 elements, which finds hidden copies; `-m large` runs the rest."""

import tracemalloc

import numpy
import pytest

import autodiff as mx
from autodiff.backends.cpu.runtime import arenas
from tests.support import compiled

_OVERHEAD = 6 << 20  # bytes, for compiling and for a host step's blocks


@pytest.fixture(
    scope="module", params=[pytest.param(2**24, id="2^24"), pytest.param(2**31, id="2^31", marks=pytest.mark.large)]
)
def edge(request):
    """The index that arrays reach past; those of one-byte elements reach past twice this."""
    compiled(lambda x: x * x + x)(mx.np.ones(3))  # loads the compiler, so that no test counts its memory
    return request.param


@pytest.fixture(params=["eager", pytest.param("hybridized", marks=pytest.mark.large)])
def call(request):
    """Calls a function, and fails if that takes more memory than its results, `spare` bytes and a little more."""

    def measured(function, *inputs, spare=0):
        arenas.release()
        tracemalloc.start()
        try:
            result = (function if request.param == "eager" else compiled(function))(*inputs)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            arenas.release()
        results = result if isinstance(result, list) else [result]
        arena = spare and arenas.arena_pool(int(spare) + 4096, scratch=True).size  # rounded up, in pages never touched
        allowed = _bytes(results) + arena + _OVERHEAD
        assert peak <= allowed, f"{peak >> 20} MiB at the peak, for results of {_bytes(results) >> 20} MiB"
        return result

    return measured


def _bytes(arrays):
    return sum(array.size * numpy.dtype(array.dtype).itemsize for array in arrays)
