"""Comparing the API round the operators, by the small programs in the folder `programs`.

Each file there has a setup, a line `---`, and then one program on each line, which ends in an expression.
`<<a | b>>` stands for a program with each choice. A program runs with `F` as `nd`, and in NumPy mode with `F` as `np`,
unless it follows a line `--- nd` or `--- np`. It can use `mx`, `onp`, and the helpers of observing.py.
"""

import itertools
import re
from pathlib import Path

import numpy as np

from tools.differential.comparison import TOLERANCES, Difference

FOLDER = Path(__file__).with_name("programs")


def expanded(line):
    """The programs that a line stands for."""
    pieces = re.split(r"<<(.*?)>>", line)
    choices = [piece.split(" | ") if position % 2 else [piece] for position, piece in enumerate(pieces)]
    return map("".join, itertools.product(*choices))


def program_cases(folder=FOLDER):
    """What the worker needs to run each program. Its path is such as `api.trainer.nd`."""
    for file, dialect in itertools.product(sorted(folder.glob("*.txt")), ("nd", "np")):
        setup, *sections = re.split(r"^---", file.read_text("utf-8"), flags=re.M)
        path = f"api.{file.stem}.{dialect}"
        for only, *lines in map(str.splitlines, sections):
            if only.strip() in ("", dialect):
                for program in itertools.chain.from_iterable(map(expanded, filter(None, lines))):
                    yield {"path": path, "text": f"{path}: {program}", "setup": setup, "program": program}


def _is_same(ours, theirs):
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    if ours.shape == theirs.shape and ours.dtype.kind in "fi" and theirs.dtype.kind == "f":
        return np.allclose(ours, theirs, rtol=TOLERANCES["float32"], atol=1e-12, equal_nan=True)
    return ours.tolist() == theirs.tolist()


def program_differences(ours, theirs):
    """Yield how our answer differs from MXNet's. Of an error, what counts is that the same `except` catches it."""
    if "classes" in theirs:
        if theirs["classes"][0] not in ours.get("classes", ()):
            yield Difference("error", f"{ours.get('error', 'crashed')} here, {theirs['error']} there")
        return
    if "parts" not in ours:
        yield Difference("refused", ours.get("error", "crashed"))
        return
    mine = {place: (kind, content) for place, kind, content in ours["parts"]}
    absent = ()
    for place, kind, content in theirs["parts"]:
        if place not in mine:
            if not place.startswith(absent):
                yield Difference("absent", place)
            absent += (place,)
            continue
        our_kind, our_content = mine[place]
        if our_kind != kind:
            yield Difference("type", f"{place} is {our_kind} here, {kind} there")
        excused = our_kind != kind and None in (our_content, content)  # the types have said it all
        if not excused and not _is_same(our_content, content):
            yield Difference("values", f"{place} is {our_content!r:.200} here, {content!r:.200} there")


def judges(case, ours, theirs):
    """Those of MXNet's answers that ours may match: its results, or its errors if it has none and we have none.

    In legacy mode, the first interpreter that gives a result decides.
    """
    results = [answer for answer in theirs if "parts" in answer]
    if results:
        return results[:1] if case["path"].endswith(".nd") else results
    return [] if "parts" in ours else [answer for answer in theirs if "classes" in answer]
