"""LibSVM files. A line is `label column:value column:value ...`, with columns counted from 0, as in MXNet."""

from __future__ import annotations

import array
import codecs
import io
import itertools
import math
import os

import numpy as np

from autodiff.core.dtypes import FLOAT32, Data
from autodiff.core.errors import FormatError
from autodiff.core.sparse_checks import checked_csr
from autodiff.core.sparse_data import CSR
from autodiff.formats import kinds
from autodiff.formats.atomic import Path

_LARGEST = float(np.finfo(FLOAT32).max)


class _Table:
    """The examples that were read so far, in 12 bytes for each value."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.labels = array.array("f")
        self.values = array.array("f")
        self.columns = array.array("q")
        self.ends = array.array("q", [0])

    def read(self, path: Path) -> None:
        with kinds.reading(path) as file:
            encoding = "utf-16" if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
            file.seek(0)
            with io.TextIOWrapper(file, encoding, errors="replace") as text:
                for number, line in enumerate(text, 1):
                    if fields := line.partition("#")[0].split():
                        self._add(fields, number)

    def _add(self, fields: list[str], line: int) -> None:
        label, has_weight, weight = fields[0].partition(":")
        self.labels.append(_number(label, fields[0], line, "a label"))
        if has_weight:
            _number(weight, fields[0], line, "a label")
        pairs = [_pair(field, line) for field in fields[1:] if not field.startswith("qid:")]
        columns = [column for column, _ in pairs]
        self._check(columns, line)
        self.columns.extend(columns)
        self.values.extend([value for _, value in pairs])
        self.ends.append(len(self.columns))

    def _check(self, columns: list[int], line: int) -> None:
        if columns and max(columns) >= self.width:
            raise FormatError(
                f"line {line} has the column {max(columns)}, and the shape given has columns 0 to {self.width - 1}. "
                "Give a wider shape; a file that counts from 1 needs one more than its number of features."
            )
        if len(set(columns)) < len(columns):
            ordered = sorted(columns)
            repeat = next(a for a, b in itertools.pairwise(ordered) if a == b)
            raise FormatError(f"line {line} has the column {repeat} twice. Keep one value for it.")


def _number(text: str, field: str, line: int, expected: str) -> float:
    try:
        number = float(text)
    except ValueError:
        raise _bad_field(field, line, expected) from None
    if _LARGEST < abs(number) < math.inf:
        raise FormatError(f"line {line} has {field[:60]!r}, which is too large for float32. Scale the values down.")
    return number


def _pair(field: str, line: int) -> tuple[int, float]:
    """A column and its value, which is 1 if the field has none."""
    column, has_value, value = field.partition(":")
    if not (column.isascii() and column.isdigit() and len(column) < 19):
        raise _bad_field(field, line, "column:value")
    return int(column), _number(value, field, line, "column:value") if has_value else 1.0


def _bad_field(field: str, line: int, expected: str) -> FormatError:
    return FormatError(
        f"line {line} has {field[:60]!r} where {expected} belongs. "
        "Write lines like `1 0:0.5 7:-1234.5`, and start headers and comments with #."
    )


def _files(path: Path) -> list[Path]:
    if os.path.isdir(path) and (names := sorted(name for name in os.listdir(path) if not name.startswith("."))):
        return [os.path.join(path, name) for name in names]
    return [path]


def load_libsvm(path: Path, width: int) -> tuple[CSR, Data]:
    """The examples, of `width` columns each, and their labels, from a file or from every file in a folder."""
    table = _Table(width)
    for file in _files(path):
        table.read(file)
    with kinds.naming(path):
        if not table.labels:
            raise FormatError("it has no examples.")
    matrix = checked_csr((len(table.labels), width), np.array(table.values), table.columns, table.ends)
    return matrix, np.array(table.labels)
