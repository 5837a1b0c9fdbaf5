"""Where a loop keeps its states and what it emits, and which part of that each iteration sees."""

from __future__ import annotations

from autodiff import primitives as P
from autodiff.compiler import loop_ir as S
from autodiff.compiler.loop_ir import Access, Expr, Slab
from autodiff.primitives import Value


def _step_of(whole: Access, time: int) -> Access:
    return Access(whole.buffer, whole.offset + time * whole.strides[0], whole.strides[1:])


class ScanBuffers:
    """The memory of one loop. A state whose every value is emitted keeps them all; any other alternates between two."""

    def __init__(self, loop: P.Loop) -> None:
        self.repeat = S.Repeat(loop.length)
        self.first_states: list[Access] = []  # to be filled before the loop
        self.old_states: list[Expr] = []  # as the body reads them
        self.targets: list[tuple[Value, Access]] = []  # where the body's outputs go
        self.results: list[Expr] = []
        self._loop = loop
        self._stacks: dict[Value, Access] = {}
        for old, new in zip(loop.body.inputs[: loop.states], loop.body.outputs, strict=False):
            self._add_state(old, new)
        for emitted in loop.body.outputs[loop.states :]:
            self._add_emitted(emitted)

    def item(self, sequence: Expr) -> Expr:
        """The body's view of a whole sequence."""
        items = S.mapped([sequence], lambda x: self._slab(x.access) if x.access.strides[0] else _step_of(x.access, 0))
        assert items
        return items[0]

    def _slab(self, whole: Access, ahead: int = 0, period: int | None = None) -> Access:
        """Each step's part of `whole`, which is `ahead` of its time, among `period` that are used in turn."""
        length = self._loop.length
        first, direction = (length - 1, -1) if self._loop.reverse else (0, 1)
        walk = S.Walk(whole.strides[0], first + ahead, direction, period or length + 1)
        buffer = whole.buffer
        window = Slab(buffer.size, buffer.dtype, parent=buffer, repeat=self.repeat, start=whole.offset, walk=walk)
        return Access(window, 0, whole.strides[1:])

    def _add_state(self, old: Value, new: Value) -> None:
        loop = self._loop
        before, after = (1, 0) if loop.reverse else (0, 1)  # where in its history a step finds and leaves it
        is_emitted = {old, new}.intersection(loop.body.outputs[loop.states :])
        kept, end = (loop.length + 1, loop.length) if is_emitted else (2, loop.length % 2)
        history = S.roomy((kept, *old.shape), old.dtype)
        self._stacks[old] = history._replace(offset=before * history.strides[0])
        self._stacks[new] = history._replace(offset=after * history.strides[0])
        self.first_states.append(_step_of(history, before * end))
        self.old_states.append(S.load(self._slab(history, before, kept)))
        self.targets.append((new, self._slab(history, after, kept)))
        self.results.append(S.load(_step_of(history, after * end)))

    def _add_emitted(self, emitted: Value) -> None:
        if emitted not in self._stacks:
            if (number := P.uniform_value(emitted)) is not None:
                self.results.append(S.number(number, emitted.dtype))
                return
            self._stacks[emitted] = S.roomy((self._loop.length, *emitted.shape), emitted.dtype)
            self.targets.append((emitted, self._slab(self._stacks[emitted])))
        self.results.append(S.load(self._stacks[emitted]))
