"""What a check found, as text for pytest and as HTML for a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from autodiff.core.sources import Source
from autodiff.display.tables import MONOSPACE, Figure, Table, escaped, html_block, printable
from autodiff.gluon.block import Block
from autodiff.testing.differences import Difference
from autodiff.tracing.call_paths import CallPath, name_within
from autodiff.tracing.graph import Node

__all__ = ["CheckFailed", "Report"]

_PASSED, _FAILED = "#2da44e", "#e5534b"  # for a rule only, so that text keeps the page's colour


@dataclass(frozen=True)
class Culprit:
    """The first operator that goes wrong: in which `direction`, in which block, on which line, and by how much."""

    operator: str
    direction: str  # "forward" or "backward"
    path: str
    source: Source | None
    error: str
    cause: str

    @classmethod
    def at(cls, node: Node, direction: str, error: object, cause: str) -> Self:
        """Blame a traced call."""
        # A graph spells both of these as an alias.
        title = {"forward": "constant array", "backward": "detach"}[direction] if node.title == "alias" else node.title
        return cls(str(title), direction, node.path, node.source, str(error), cause)

    def facts(self) -> list[tuple[str, str]]:
        """Labelled lines for a report."""
        facts = {
            "operator": f"{self.operator}, {self.direction}",
            "block": self.path,
            "line": str(self.source or ""),
            "": self.source.text() if self.source else "",
            "size": self.error,
            "cause": self.cause,
        }
        return [(label, text) for label, text in facts.items() if text]


class Row(NamedTuple):
    """The worst of one kind of result in one case."""

    case: str
    compared: str
    arrays: int
    error: float
    allowed: float
    passed: bool


@dataclass(repr=False)
class Report:
    """The outcome of a check, which is true if it passed.

    `problem` says what failed, `culprit` where, if an operator could be blamed, and `rows` what was compared.
    """

    check: str
    subject: str
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problem: str | None = None
    culprit: Culprit | None = None

    def __bool__(self) -> bool:
        return self.problem is None

    def add(self, case: str, compared: str, differences: Sequence[Difference], arrays: int | None = None) -> None:
        """Sum up in one row the differences of some `arrays`, by default one each."""
        if differences:
            worst = max(differences, key=lambda x: (x.excessive, x.figures))
            self.rows.append(Row(case, compared, arrays or len(differences), *worst.figures, not worst.excessive))

    def blame(self, culprit: Culprit | None, block: Block, otherwise: str) -> None:
        """Name the culprit, with its path spelt as attributes of `block`, or else note why there is none."""
        if culprit is None:
            self.note(f"No operator is named: {otherwise}")
            return
        inner = culprit.path.owner if isinstance(culprit.path, CallPath) else block
        path = self.subject if inner is block else str(culprit.path)
        if inner is not block and inner is not None:
            path = "{}.{} ({})".format(self.subject, *name_within(block, inner))
        self.culprit = replace(culprit, path=path)

    def note(self, text: str) -> None:
        """Add a remark, once."""
        if text not in self.notes:
            self.notes.append(text)

    def deliver(self, raises: bool) -> Self:
        """Raise it if it is a failure and `raises`; otherwise return it."""
        __tracebackhide__ = True
        if raises and not self:
            raise CheckFailed(self)
        return self

    def _heading(self) -> str:
        return f"{self._verdict()} {self.problem or ''}".rstrip()

    def _verdict(self) -> str:
        return f"{self.check}({self.subject}) {'passed.' if self else 'failed:'}"

    def _table(self) -> Table:
        rows = [
            [*row[:3], Figure(f"{row.error:.1e}"), Figure(f"{row.allowed:.1e}"), "ok" if row.passed else "FAILED"]
            for row in self.rows
        ]
        return Table(["case", "compared", "arrays", "error", "allowed", ""], rows)

    def __repr__(self) -> str:
        facts = [f"  {label:9} {printable(text)}" for label, text in (self.culprit.facts() if self.culprit else ())]
        table = ["", repr(self._table())] if self.rows else []
        return "\n".join([printable(self._heading()), *facts, *table, *map(printable, self.notes)])

    def _repr_html_(self) -> str:
        verdict = f'<span style="font-weight:600">{escaped(self._verdict())}</span>'
        parts = [f'<div style="margin-bottom:6px">{verdict} {escaped(self.problem or "")}</div>']
        for label, text in self.culprit.facts() if self.culprit else ():
            font = "inherit" if label in ("size", "cause") else MONOSPACE
            parts.append(
                f'<div style="display:flex;font-size:13px;margin-top:2px"><span style="flex:0 0 6em;opacity:.75">'
                f'{label}</span><span style="font-family:{font};overflow-wrap:anywhere">{escaped(text)}</span></div>'
            )
        parts += [self._table()._repr_html_()] if self.rows else []
        parts += [f'<div style="font-size:13px">{escaped(note)}</div>' for note in self.notes]
        rule = f"border-left:4px solid {_PASSED if self else _FAILED};padding:2px 0 2px 12px"
        return html_block(f'<div style="{rule}">{"".join(parts)}</div>')


class CheckFailed(AssertionError):
    """A check found a fault. `report` has the details."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def _repr_html_(self) -> str:
        return self.report._repr_html_()
