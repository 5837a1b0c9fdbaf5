"""Tables of numbers in CSV files."""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import os
import re
from collections.abc import Iterator
from typing import TextIO

import numpy as np

from autodiff.core.dtypes import Data, DType, is_float
from autodiff.core.errors import FormatError
from autodiff.formats import kinds
from autodiff.formats.atomic import Path
from autodiff.formats.text_lines import whole_number


def load_table(path: Path, width: int, dtype: DType) -> Data:
    """The rows, of `width` numbers each, of a file or of every file in a folder."""
    if os.path.isdir(path) and (names := sorted(name for name in os.listdir(path) if not name.startswith("."))):
        return np.concatenate([load_table(os.path.join(path, name), width, dtype) for name in names])
    with kinds.reading(path) as file:
        encoding = "utf-16" if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"
        file.seek(0)
        with io.TextIOWrapper(file, encoding, errors="replace", newline="") as text:
            table = np.fromiter(_rows(text, width, dtype), np.dtype((dtype, (width,))))
        if not len(table):
            raise FormatError("it has no rows.")
        return table


def _rows(text: TextIO, width: int, dtype: DType) -> Iterator[Data]:
    start = []
    for line in text:
        start.append(line)
        if line.strip():
            break
    first_row = re.sub(r",\s+", ",", "".join(start).strip())  # a tab after a comma only aligns
    delimiter = next((mark for mark in ";\t|" if mark in first_row), ",")
    lines = (line if line.strip() or delimiter in line else "" for line in itertools.chain(start, text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    empty_row = None  # spreadsheets add some at the end; anywhere else, one is an example that lacks its values
    try:
        for cells in filter(None, reader):
            while cells and not cells[-1].strip():
                cells.pop()
            if not cells:
                empty_row = empty_row or reader.line_num
            elif empty_row:
                raise FormatError(f"line {empty_row} has only empty cells. Fill them, or remove it and its label.")
            else:
                yield _numbers(cells, width, dtype, reader.line_num)
    except csv.Error as cause:
        raise FormatError(f"line {reader.line_num} is not CSV: {cause}.") from None


def _numbers(cells: list[str], width: int, dtype: DType, line: int) -> Data:
    row = np.empty(len(cells), dtype)
    for column, cell in enumerate(cells):
        try:
            row[column] = float(cell) if is_float(dtype) else whole_number(cell)
        except (ValueError, OverflowError):
            raise FormatError(
                f"line {line}, column {column + 1} has {cell[:60]!r}, which is not a number of type {dtype}. "
                "Remove headers and comments, fill empty cells, and write numbers like -1234.5."
            ) from None
    if len(row) != width:
        raise FormatError(f"line {line} has {len(row)} numbers, and the shape given for a row needs {width}.")
    return row
