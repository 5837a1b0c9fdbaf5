"""What the readers of tables, image lists and indexes share: lines of fields, which a spreadsheet may have saved."""

from __future__ import annotations

import contextlib
import decimal
from collections.abc import Iterator

from autodiff.core.errors import FormatError
from autodiff.formats.atomic import Path
from autodiff.formats.kinds import opened


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped. Bytes that are not UTF-8 survive, since a file's name may have them."""
    with opened(path, "r", encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if stripped := line.strip():
                yield number, stripped


def unquoted(field: str) -> str:
    """A field without the quotes that a spreadsheet puts round it."""
    if len(field) > 1 and field[0] == field[-1] == '"':
        return field[1:-1].replace('""', '"')
    return field


def whole_number(field: str) -> int:
    """The exact value of `12`, `12.0` or `1.2e+01`. Anything else raises ValueError."""
    with contextlib.suppress(ValueError):
        return int(field)
    with contextlib.suppress(ArithmeticError):
        number = decimal.Decimal(field)
        if -(2**64) < number < 2**64 and number == int(number):  # in this order, since an exponent may be huge
            return int(number)
    raise ValueError(f"{field!r} is not a whole number")


def bad_line(path: Path, number: int, line: str, expected: str) -> FormatError:
    """The error for a line that does not hold what is `expected`."""
    return FormatError(
        f"{path}, line {number}: expected {expected}, got {line[:60]!r}. "
        "Save the file as UTF-8, with no header or comments, and numbers like 1234.5."
    )
