"""`DeviceTable`: a Plan's steps on a GPU. Launches that recur on the same addresses become one CUDA graph."""

from __future__ import annotations

import functools
import itertools
import operator
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autodiff.backends.cuda.calls import Cursors, DeviceCall, DeviceLoop, calls_in, launch_count, nested
from autodiff.backends.cuda.driver import checked
from autodiff.backends.cuda.forms import ALIGNMENT
from autodiff.compiler.plan import FIRST_ARRAY
from autodiff.compiler.steps import NO_SLOT, Frame, HostCall
from autodiff.core.bindings import Binding
from autodiff.core.caches import remember
from autodiff.core.device_arrays import DeviceArray
from autodiff.core.dtypes import BOOL, Data
from autodiff.core.errors import DeviceError
from autodiff.core.lazy import cached_property
from autodiff.core.modes import observation

if TYPE_CHECKING:
    from autodiff.backends.cuda.gpu import Gpu
    from autodiff.backends.cuda.streams import Graph, Stream

_WORTH_A_GRAPH = 3  # launches
_MOST_GRAPHS = 32  # sets of addresses that a run of launches remembers
_BYTES_PER_STEP, _BYTES_PER_GRAPH_NODE = 2048, 512


class _Calls:
    """Launches with no loop between them. `slots` are those whose addresses they will be given."""

    def __init__(self, calls: Sequence[DeviceCall], slots: Sequence[int]) -> None:
        self._template = np.array([word for call in calls for word in call.words], np.int64)
        self._sources = np.searchsorted(slots, [slot for call in calls for slot in call.slots])
        self._cursors = [number for call in calls for number in call.cursors]
        self._words = self._template.copy()
        edges = itertools.pairwise(itertools.accumulate((len(call.words) for call in calls), initial=0))
        parts = [self._words[start:stop] for start, stop in edges]
        self._sends = [call.bind(call.sizes, words) for call, words in zip(calls, parts, strict=True)]

    def send(self, addresses: Data, cursors: Cursors, stream: Stream) -> None:
        np.add(self._template, addresses.take(self._sources), self._words)
        if cursors:
            self._words += [cursors[number] for number in self._cursors]
        for send in self._sends:
            send(stream)


class _CallsInLoop:
    """A loop of launches. It is not written out, so a new length costs no memory."""

    def __init__(self, loop: DeviceLoop, slots: Sequence[int]) -> None:
        self._loop = loop
        self._parts = _in_parts(loop.body, slots)

    def send(self, addresses: Data, cursors: Cursors, stream: Stream) -> None:
        for inner in self._loop.iterations(cursors):
            for part in self._parts:
                part.send(addresses, inner, stream)


def _in_parts(steps: Sequence[Any], slots: Sequence[int]) -> list[_Calls | _CallsInLoop]:
    parts: list[_Calls | _CallsInLoop] = []
    for is_loop, group in itertools.groupby(steps, lambda step: isinstance(step, DeviceLoop)):
        alike = list(group)
        parts += [_CallsInLoop(loop, slots) for loop in alike] if is_loop else [_Calls(alike, slots)]
    return parts


class _Launches:
    """Calls and loops with no return to the host between them."""

    def __init__(self, gpu: Gpu, steps: Sequence[DeviceCall | DeviceLoop]) -> None:
        self._gpu = gpu
        slots = sorted({NO_SLOT, *[slot for call in calls_in(steps) for slot in call.slots]})
        self._pick = operator.itemgetter(*slots, NO_SLOT)  # always a tuple
        self._parts = _in_parts(steps, slots)
        self._graphs: dict[tuple[int, ...], Graph | None] = {}  # None for addresses that were seen once
        self._captures = launch_count(steps) >= _WORTH_A_GRAPH

    def run(self, frame: Frame, addresses: list[int], cursors: Cursors) -> None:
        self._gpu.within(self._launch, self._pick(addresses), cursors)

    def _launch(self, addresses: tuple[int, ...], cursors: Cursors) -> None:
        running = self._gpu.lowering.streams.running
        graph = self._graph_for(addresses) if self._captures and not cursors else None
        if graph is None:
            self._send(addresses, cursors, running)
        else:
            checked(self._gpu.api.cuGraphLaunch(graph.handle, running.handle))

    def _send(self, addresses: tuple[int, ...], cursors: Cursors, stream: Stream) -> None:
        numbers = np.array(addresses, np.int64)
        for part in self._parts:
            part.send(numbers, cursors, stream)

    def _graph_for(self, addresses: tuple[int, ...]) -> Graph | None:
        is_known = addresses in self._graphs
        graph = self._graphs.pop(addresses, None)
        if is_known and graph is None:
            try:
                graph = self._gpu.lowering.streams.capture(functools.partial(self._send, addresses, {}))
            except DeviceError:  # plain launches do the same work, and raise again if the GPU has failed
                self._captures = False
        return remember(self._graphs, addresses, graph, _MOST_GRAPHS)


class _OnHost:
    """A host step, or the reading of a check's verdict."""

    def __init__(self, gpu: Gpu, call: HostCall) -> None:
        self._gpu = gpu
        self._call = call

    def run(self, frame: Frame, addresses: list[int], cursors: Cursors) -> None:
        flag, gpu = self._call.unless, self._gpu
        if flag is None or not gpu.download(DeviceArray(gpu, addresses[flag.slot] + flag.offset, (), BOOL)):
            self._call.run((*frame, cursors) if cursors else frame)


class _LoopOnHost:
    """A loop that returns to the host in each iteration."""

    def __init__(self, gpu: Gpu, loop: DeviceLoop) -> None:
        self._loop = loop
        self._stages = _in_stages(gpu, loop.body)

    def run(self, frame: Frame, addresses: list[int], cursors: Cursors) -> None:
        for inner in self._loop.iterations(cursors):
            for stage in self._stages:
                stage.run(frame, addresses, inner)


_Stage = _Launches | _OnHost | _LoopOnHost


def _needs_host(step: object) -> bool:
    return any(isinstance(call, HostCall) for call in calls_in([step]))


def _in_stages(gpu: Gpu, steps: Sequence[Any]) -> list[_Stage]:
    stages: list[_Stage] = []
    for on_host, group in itertools.groupby(steps, _needs_host):
        if on_host:
            stages += [_OnHost(gpu, x) if isinstance(x, HostCall) else _LoopOnHost(gpu, x) for x in group]
        else:
            stages.append(_Launches(gpu, list(group)))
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
    def _stages(self) -> list[_Stage]:
        return _in_stages(self._gpu, nested(self.steps))

    @property
    def refilled_bytes(self) -> int:
        """About the memory that it takes beside its template, with a graph of its launches."""
        return _BYTES_PER_STEP * len(self.steps) + _BYTES_PER_GRAPH_NODE * launch_count(nested(self.steps))

    def refilled(self, values: Sequence[Any], binding: Binding) -> DeviceTable:
        """The table for a `binding`, in which its `formulas` have these `values`."""
        steps = [x._replace(run=binding(x.run)) if isinstance(x, HostCall) else x for x in values]
        return DeviceTable(self._gpu, steps, self._written)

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
            stage.run(frame, addresses, {})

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
        self._stages = _in_stages(gpu, nested([start, *itertools.chain(*zip(steps, laps, strict=True))]))

    def _lap(self, times: list[float] | None, frame: Frame) -> None:
        self._gpu.synchronize()
        if times is not None:
            times.append(time.perf_counter() - self._began)
        self._began = time.perf_counter()
