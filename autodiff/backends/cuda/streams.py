"""Where a GPU's launches go: straight to its one stream, or into a graph that is launched there later."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from autodiff.backends.cuda import cublas
from autodiff.backends.cuda.driver import STREAM, checked
from autodiff.core.dtypes import UINT8

if TYPE_CHECKING:
    from autodiff.backends.cuda.gpu import Gpu


class Stream(NamedTuple):
    """A stream, and a handle of cuBLAS that is bound to it."""

    handle: Any
    blas: ctypes.c_void_p


class Graph:
    """Captured launches."""

    def __init__(self, gpu: Gpu, handle: Any) -> None:
        self.handle = handle
        destroy = gpu.api.cuGraphExecDestroy
        weakref.finalize(self, gpu.retired.append, lambda: destroy(handle)).atexit = False


class Streams:
    """The stream that runs work, and one that only records it. Make and use them in the GPU's context."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        api = gpu.api
        self._workspace = gpu.empty((cublas.WORKSPACE,), UINT8)  # all work is in order, so one serves both
        recording = checked(api.cuStreamCreate(api.CUstream_flags.CU_STREAM_NON_BLOCKING.value))
        self.running = Stream(api.CUstream(STREAM), cublas.create_handle(STREAM, self._workspace))
        self._recording = Stream(recording, cublas.create_handle(int(recording), self._workspace))

    def capture(self, launch: Callable[[Stream], None]) -> Graph:
        """What `launch` gives to a stream, as a graph. None of it runs."""
        api, stream = self._gpu.api, self._recording
        try:
            checked(api.cuStreamBeginCapture(stream.handle, api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
            launch(stream)
        finally:
            ended = api.cuStreamEndCapture(stream.handle)
        draft = checked(ended)
        try:
            return Graph(self._gpu, checked(api.cuGraphInstantiate(draft, 0)))
        finally:
            api.cuGraphDestroy(draft)
