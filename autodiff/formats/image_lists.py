"""`.lst` files, whose lines hold an index, one or more labels and an image's path, with tabs between."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError, FormatError
from autodiff.formats.atomic import Path
from autodiff.formats.text_lines import bad_line, numbered_lines, unquoted, whole_number


def read_image_list(path: Path) -> dict[int, tuple[Data, str]]:
    """The float32 labels and the path under each index."""

    def parse(line: str) -> tuple[str, list[str], str]:
        index, first, *others, name = (unquoted(field.strip()) for field in line.split("\t"))
        return index, [first, *others], name

    return _entries(path, parse, "an index, labels and a path between tabs")


def read_label_list(path: Path, width: int) -> dict[int, tuple[Data, str]]:
    """The same for images that are in records: `width` labels, after tabs or spaces, and no need of a path."""

    def parse(line: str) -> tuple[str, list[str], str]:
        index, *labels = map(unquoted, line.split()[: 1 + width])
        if len(labels) < width:
            raise ValueError
        return index, labels, ""

    return _entries(path, parse, f"an index and label_width={width} labels")


def _entries(
    path: Path, parse: Callable[[str], tuple[str, list[str], str]], expected: str
) -> dict[int, tuple[Data, str]]:
    entries = {}
    for number, line in numbered_lines(path):
        try:
            index, labels, name = parse(line)
            key, values = whole_number(index), np.array(labels, np.float32)
        except ValueError:
            raise bad_line(path, number, line, expected) from None
        if key in entries:
            raise FormatError(f"{path}, line {number}: the index {key} is taken. Give each line one of its own.")
        entries[key] = (values, name)
    return entries


def parse_image_rows(rows: Iterable[Any]) -> dict[int, tuple[Data, str]]:
    """The same from Python rows, each of which holds a label, a list of them or several, and then a path."""
    entries = {}
    for index, (*labels, name) in enumerate(rows):
        if not labels or not isinstance(name, str | os.PathLike):
            raise ArgumentError(f"row {index} of imglist must hold labels and then a path, got {[*labels, name]}.")
        entries[index] = (np.array(labels, np.float32).ravel(), os.fspath(name))
    return entries


def header_and_objects(label: Any, reader: str) -> tuple[Data, Data]:
    """The two parts of a stored label for detection. The second has a row for each object."""
    numbers = np.asarray(label, np.float32).ravel()
    header, width = numbers[:2].tolist() if numbers.size >= 2 else (0, 0)
    if not (2 <= header <= numbers.size and width >= 5) or header % 1 or width % 1 or (numbers.size - header) % width:
        raise FormatError(
            f"{reader}: a label of {numbers.size} numbers starts with {numbers[:2].tolist()}. It must hold its "
            "header's length (2 or more), an object's length (5 or more), the rest of the header, and whole objects."
        )
    return numbers[: int(header)], numbers[int(header) :].reshape(-1, int(width))
