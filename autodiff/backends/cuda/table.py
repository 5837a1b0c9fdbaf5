"""`DeviceTable`: a Plan's steps on a GPU. Launches that recur on the same addresses become one CUDA graph."""

from __future__ import annotations

import functools
import itertools
import operator
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autodiff.backends.cuda.calls import DeviceCall, written_out
from autodiff.backends.cuda.driver import checked
from autodiff.backends.cuda.forms import ALIGNMENT
from autodiff.compiler.plan import FIRST_ARRAY
from autodiff.compiler.steps import NO_SLOT, Frame, HostCall
from autodiff.core.bindings import Binding
from autodiff.core.caches import remember
from autodiff.core.device_arrays import DeviceArray
from autodiff.core.dtypes import BOOL
from autodiff.core.errors import DeviceError
from autodiff.core.lazy import cached_property
from autodiff.core.modes import observation

if TYPE_CHECKING:
    from autodiff.backends.cuda.gpu import Gpu
    from autodiff.backends.cuda.streams import Graph, Stream

_WORTH_A_GRAPH = 3  # launches
_MOST_GRAPHS = 32  # sets of addresses that a run of launches remembers


class _Launches:
    """Calls with no return to the host between them."""

    def __init__(self, gpu: Gpu, calls: Sequence[DeviceCall]) -> None:
        self._gpu = gpu
        self._template = np.array([word for call in calls for word in call.words], np.int64)
        slots = [slot for call in calls for slot in call.slots]
        used, self._sources = np.unique([NO_SLOT, *slots], return_inverse=True)
        self._sources = self._sources[1:]
        self._pick = operator.itemgetter(*used.tolist(), NO_SLOT)  # always a tuple
        self._words = self._template.copy()
        edges = itertools.pairwise(itertools.accumulate((len(call.words) for call in calls), initial=0))
        parts = [self._words[start:stop] for start, stop in edges]
        self._sends = [call.bind(call.sizes, words) for call, words in zip(calls, parts, strict=True)]
        self._graphs: dict[tuple[int, ...], Graph | None] = {}  # None for addresses that were seen once
        self._captures = len(calls) >= _WORTH_A_GRAPH

    def run(self, frame: Frame, addresses: list[int]) -> None:
        self._gpu.within(self._launch, self._pick(addresses))

    def _launch(self, addresses: tuple[int, ...]) -> None:
        running = self._gpu.lowering.streams.running
        graph = self._graph_for(addresses) if self._captures else None
        if graph is None:
            self._send(addresses, running)
        else:
            checked(self._gpu.api.cuGraphLaunch(graph.handle, running.handle))

    def _send(self, addresses: tuple[int, ...], stream: Stream) -> None:
        np.add(self._template, np.array(addresses, np.int64).take(self._sources), self._words)
        for send in self._sends:
            send(stream)

    def _graph_for(self, addresses: tuple[int, ...]) -> Graph | None:
        is_known = addresses in self._graphs
        graph = self._graphs.pop(addresses, None)
        if is_known and graph is None:
            try:
                graph = self._gpu.lowering.streams.capture(functools.partial(self._send, addresses))
            except DeviceError:  # plain launches do the same work, and raise again if the GPU has failed
                self._captures = False
        return remember(self._graphs, addresses, graph, _MOST_GRAPHS)


class _OnHost:
    """A host step, or the reading of a check's verdict."""

    def __init__(self, gpu: Gpu, call: HostCall) -> None:
        self._gpu = gpu
        self._call = call

    def run(self, frame: Frame, addresses: list[int]) -> None:
        flag, gpu = self._call.unless, self._gpu
        if flag is None or not gpu.download(DeviceArray(gpu, addresses[flag.slot] + flag.offset, (), BOOL)):
            self._call.run(frame)


def _in_stages(gpu: Gpu, steps: Sequence[Any]) -> list[_OnHost | _Launches]:
    stages: list[_OnHost | _Launches] = []
    for on_host, group in itertools.groupby(steps, lambda step: isinstance(step, HostCall)):
        calls = list(group)
        stages += [_OnHost(gpu, call) for call in calls] if on_host else [_Launches(gpu, calls)]
    return stages


class DeviceTable:
    """Steps, ready to launch. They write to those of a frame's arrays that are `written`.

    If the steps hold formulas it is a template, which does not run: `refilled` takes the values of its `formulas`.
    """

    def __init__(self, gpu: Gpu, steps: Sequence[Any], written: Sequence[int]) -> None:
        self.steps = self.formulas = steps
        self._gpu = gpu
        self._written = written

    @cached_property
    def _stages(self) -> list[_OnHost | _Launches]:
        return _in_stages(self._gpu, self.steps)

    def refilled(self, values: Sequence[Any], binding: Binding) -> DeviceTable:
        """The table for a `binding`, in which its `formulas` have these `values`."""
        steps = [x._replace(run=binding(x.run)) if isinstance(x, HostCall) else x for x in values]
        return DeviceTable(self._gpu, list(written_out(steps)), self._written)

    def run(self, frame: Frame) -> None:
        """Launch every step on the arrays in `frame`."""
        if observation.observer is not None and observation.observer.takes_over(self, frame):
            return
        addresses = [0 if array is None else array.address for array in frame]
        if functools.reduce(operator.or_, addresses) % ALIGNMENT:
            self._run_aligned(frame)
            return
        addresses.append(0)  # for NO_SLOT
        for stage in self._stages:
            stage.run(frame, addresses)

    def _run_aligned(self, frame: Frame) -> None:
        """Run on copies of the views that start between two vectors."""
        copies = [x.copy() if x is not None and x.address % ALIGNMENT else x for x in frame]
        DeviceTable.run(self, tuple(copies))
        for slot in (FIRST_ARRAY + position for position in self._written):
            if copies[slot] is not frame[slot]:
                frame[slot][...] = copies[slot]

    def timed(self) -> TimedDeviceTable:
        """The same steps, with a timer on each."""
        return TimedDeviceTable(self._gpu, self.steps, self._written)


class TimedDeviceTable(DeviceTable):
    """A table that waits for the GPU after each step, and keeps the time of each in every run."""

    def __init__(self, gpu: Gpu, steps: Sequence[DeviceCall | HostCall], written: Sequence[int]) -> None:
        self.times: list[list[float]] = [[] for _ in steps]
        self._began = 0.0
        laps = [HostCall(functools.partial(self._lap, times)) for times in self.times]
        start = HostCall(functools.partial(self._lap, None))
        super().__init__(gpu, steps, written)
        self._stages = _in_stages(gpu, [start, *itertools.chain(*zip(steps, laps, strict=True))])

    def _lap(self, times: list[float] | None, frame: Frame) -> None:
        self._gpu.synchronize()
        if times is not None:
            times.append(time.perf_counter() - self._began)
        self._began = time.perf_counter()
