"""`.lst` files, whose lines hold an index, one or more labels and an image's path, with tabs between."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from autodiff.core.dtypes import Data
from autodiff.core.errors import ArgumentError, FormatError
from autodiff.formats.atomic import Path


def read_image_list(path: Path) -> dict[int, tuple[Data, str]]:
    """The float32 labels and the path under each index."""
    entries = {}
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                index, first, *others, name = line.strip().split("\t")
                key, labels = int(index), np.array([first, *others], np.float32)
            except ValueError:
                raise FormatError(
                    f"{path}, line {number}: expected an index, labels and a path between tabs, got {line[:60]!r}."
                ) from None
            if key in entries:
                raise FormatError(f"{path}, line {number}: the index {key} is taken. Give each line one of its own.")
            entries[key] = (labels, name)
    return entries


def parse_image_rows(rows: Iterable[Any]) -> dict[int, tuple[Data, str]]:
    """The same from Python rows, each of which holds a label, a list of them or several, and then a path."""
    entries = {}
    for index, (*labels, name) in enumerate(rows):
        if not labels or not isinstance(name, str | os.PathLike):
            raise ArgumentError(f"row {index} of imglist must hold labels and then a path, got {[*labels, name]}.")
        entries[index] = (np.array(labels, np.float32).ravel(), os.fspath(name))
    return entries
