"""The text files of GloVe, fastText and word2vec: on each line, a token and then its numbers."""

from __future__ import annotations

import io
import warnings
from typing import IO

import numpy as np

from autodiff.core.dtypes import FLOAT32, Data
from autodiff.core.errors import FormatError


def read_word_vectors(file: IO[bytes], delimiter: str, encoding: str) -> dict[str, Data]:
    """Each token's vector. A first line of two counts is checked and skipped. Of a repeated token, the first stays."""
    vectors: dict[str, Data] = {}
    rows = width = 0
    promised = None
    text = io.TextIOWrapper(file, encoding)
    try:
        for number, line in enumerate(text, 1):
            token, *cells = line.removeprefix("\ufeff" if number == 1 else "").rstrip().split(delimiter)
            if not (token or cells):
                continue
            if not rows and promised is None and len(cells) == 1 and _is_count(token) and _is_count(cells[0]):
                promised, width = int(token), int(cells[0])
                continue
            width = width or len(cells)
            vectors.setdefault(token, _vector(cells, width, number, line))
            rows += 1
    except UnicodeError as cause:
        raise FormatError(f"it is not {encoding} text ({cause}). Give its encoding.") from None
    if not rows or promised not in (None, rows):
        raise FormatError(f"it has {rows} vectors, and should have {promised or 'some'}. Fetch it again.")
    if rows > len(vectors):
        warnings.warn(f"{rows - len(vectors)} tokens are repeated. Each keeps its first vector.", stacklevel=4)
    return vectors


def _is_count(text: str) -> bool:
    return text.isdecimal() and len(text) < 19


def _vector(cells: list[str], width: int, number: int, line: str) -> Data:
    try:
        if cells and len(cells) == width:
            return np.array(cells, FLOAT32)
    except ValueError:
        pass
    raise FormatError(
        f"line {number} is not a token and {width or 'some'} numbers: {line[:60]!r}. "
        "Remove headers and comments, write numbers like -1234.5, and give what lies between them as elem_delim."
    )
