"""List each public name of MXNet 1.9.1 and 2.0 that is absent here, under its reason: `python -m tools.list_missing`.

It writes docs/absent.md. A name without a reason in tools/missing.toml makes the status 1.
"""

import dis
import fnmatch
import functools
import inspect
import json
import sys
import tomllib
from pathlib import Path

from tests.support.mxnet_names import MXNET_NAMES, find

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/absent.md"
REASONS = tomllib.loads((ROOT / "tools/missing.toml").read_text("utf-8"))["absent"]

INTRODUCTION = """\
# MXNet's names that are absent

Every other public class, method and function of MXNet 1.9.1 and 2.0.0b1 is here, at the shortest path that MXNet has
for it. An absent class stands for its methods. `python -m tools.list_missing` writes this page, and with `--all` prints
each name in full.

| Names | Why | Instead |
|---|---|---|
"""


@functools.cache
def instance_attributes(cls):
    """What a class declares or its methods assign, which may stand for one of MXNet's properties."""
    functions = [x for base in cls.__mro__ for x in vars(base).values() if inspect.isfunction(x)]
    stored = {step.argval for x in functions for step in dis.get_instructions(x) if step.opname == "STORE_ATTR"}
    return stored.union(*map(inspect.get_annotations, cls.__mro__))


def has_member(owner, member):
    return hasattr(owner, member) or (inspect.isclass(owner) and member in instance_attributes(owner))


def absent_from(path, names):
    for name in names:
        stem, _, member = name.partition(".")
        owner = find(f"{path}.{stem}")
        if (owner is None and not member) or (owner is not None and member and not has_member(owner, member)):
            yield f"{path}.{name}"


def absent_names():
    modules = json.loads((ROOT / "tests/fixtures/mxnet_api.json").read_text())
    defined = [name for path, names in modules.items() for name in absent_from(path, names.split())]
    return defined + [path for path in MXNET_NAMES if find(path) is None]


def explained(names):
    """For each pattern of each reason, the names that it is the first to match; and the names that none does."""
    matches = {pattern: [] for reason in REASONS for pattern in reason["names"].split()}
    unexplained = []
    for name in names:
        pattern = next((pattern for pattern in matches if fnmatch.fnmatchcase(name, pattern)), None)
        (unexplained if pattern is None else matches[pattern]).append(name)
    return matches, unexplained


def page(matches):
    rows = []
    for reason in REASONS:
        if patterns := [pattern for pattern in reason["names"].split() if matches[pattern]]:
            shown = ", ".join(f"`{pattern}`" for pattern in patterns)
            rows.append(f"| {shown} | {reason['why']} | {reason.get('instead', '')} |\n")
    return INTRODUCTION + "".join(rows)


def main():
    matches, unexplained = explained(absent_names())
    PAGE.write_text(page(matches), "utf-8")
    for reason in REASONS:
        names = [name for pattern in reason["names"].split() for name in matches[pattern]]
        print(f"{len(names):4} {reason['why']}", *(names if "--all" in sys.argv else ()), sep="\n       ")
    for pattern in [pattern for pattern, names in matches.items() if not names]:
        print(f"nothing that is absent matches {pattern}")
    for name in unexplained:
        print(f"no reason for {name}")
    return bool(unexplained)


if __name__ == "__main__":
    sys.exit(main())
