"""Compare every operator's sample calls, with each keyword varied, and small programs with real MXNet.

    python -m tools.differential --mxnet PYTHON_WITH_1.9.1 --mxnet PYTHON_WITH_2.0 [PATTERN ...]

A call agrees if it matches any MXNet that accepts it; api.py has the rules for programs.
The status is 1 if a difference is not in accepted.toml.
"""

import argparse
import collections
import fnmatch
import itertools
import json
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from tests.operators import records  # noqa: F401
from tests.operators.record import RECORDS
from tools.differential.api import judges, program_cases, program_differences
from tools.differential.cases import cases_of, is_reachable, with_twins
from tools.differential.comparison import differences
from tools.differential.signatures import signature_differences

HERE = Path(__file__).parent


def ask(python, package, cases):
    """Each case's answer from a library in its own interpreter; an empty one if the call crashed it."""
    with tempfile.TemporaryDirectory() as folder:
        requests, replies = Path(folder, "requests.json"), Path(folder, "answers.jsonl")
        requests.write_text(json.dumps([case | {"number": number} for number, case in enumerate(cases)]))
        command = [python, "-m", "tools.differential.worker", package, requests, replies]
        finished = subprocess.run(command, cwd=HERE.parent.parent, capture_output=True, text=True, errors="replace")
        if finished.returncode:
            sys.exit(f"{python} could not run {package}:\n{finished.stderr[-2000:]}")
        answers = [{} for _ in cases]
        for number, part in map(json.loads, replies.read_text().splitlines()):
            answers[number] |= part
        return answers


def matches(path, patterns):
    return any(fnmatch.fnmatchcase(path, pattern) for pattern in patterns)


def reason_for(case, difference, accepted):
    """The first entry of accepted.toml that covers a difference."""
    for entry in accepted:
        applies = matches(case["path"], entry["paths"].split()) and difference.aspect in entry["aspects"].split()
        if applies and re.search(entry.get("when", ""), f"{case['text']} {difference.detail}"):
            return entry["reason"]
    return None


def verdict_on(case, options, accepted):
    """The case, its best verdict for the differences from each MXNet, and those differences with their reasons."""
    options = [[(found, reason_for(case, found, accepted)) for found in option] for option in options]
    if not all(options):
        return case, "agree", []
    closest = min(options, key=lambda option: sum(reason is None for _, reason in option))
    return case, "accepted" if all(reason for _, reason in closest) else "DIFFERENT", closest


def verdicts(cases, oracles, accepted):
    """Yield each case, its verdict, and the differences that led to it, each with its reason or None."""
    both = ask(
        sys.executable, "autodiff", [x for case in cases for x in (case, case | {"seed": 2, "gradients": False})]
    )
    replies = [ask(python, "mxnet", cases) for python in oracles]
    for case, ours, reseeded, *theirs in zip(cases, both[::2], both[1::2], *replies, strict=True):
        random = case["random"] or any(repr(ours.get(x)) != repr(reseeded.get(x)) for x in ("results", "inputs"))
        options = [differences(ours, answer, random) for answer in theirs if "results" in answer]
        if options:
            yield verdict_on(case, options, accepted)
        else:
            yield case, "only here" if "results" in ours else "refused by all", []


def program_verdicts(cases, oracles, accepted):
    """As `verdicts`, for programs."""
    replies = [ask(sys.executable, "autodiff", cases), *[ask(python, "mxnet", cases) for python in oracles]]
    for case, ours, *theirs in zip(cases, *replies, strict=True):
        options = [program_differences(ours, answer) for answer in judges(case, ours, theirs)]
        if options:
            yield verdict_on(case, options, accepted)
        else:
            yield case, "only here" if "parts" in ours else "refused by all", []


def signature_verdicts(patterns, accepted):
    """As `verdicts`, for each function whose parameters are not those recorded from MXNet."""
    for path, difference in signature_differences():
        if matches(path, patterns):
            yield verdict_on({"path": path, "text": path}, [[difference]], accepted)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--mxnet", action="append", required=True, metavar="PYTHON", help="an interpreter with MXNet")
    parser.add_argument("--show", action="append", default=["DIFFERENT"], metavar="VERDICT", help="list these too")
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="PATTERN", help="such as 'np.*' or 'api.*'")
    options = parser.parse_args()

    accepted = tomllib.loads((HERE / "accepted.toml").read_text())["difference"]
    chosen = [record for record in with_twins(RECORDS) if matches(record.path, options.patterns)]
    cases = [case for record in chosen if is_reachable(record) for case in cases_of(record)]
    counts, used, compared = collections.Counter(), set(), set()
    programs = [case for case in program_cases() if matches(case["path"], options.patterns)]
    judged = itertools.chain(
        verdicts(cases, options.mxnet, accepted),
        signature_verdicts(options.patterns, accepted),
        program_verdicts(programs, options.mxnet, accepted),
    )
    for case, verdict, found in judged:
        counts[verdict] += 1
        compared.update([case["path"]] if verdict in ("agree", "accepted", "DIFFERENT") else [])
        used.update(reason for _, reason in found)
        if verdict in options.show:
            shown = [difference for difference, reason in found if verdict == "accepted" or not reason]
            print(verdict, case["text"], *[f"| {aspect}: {detail}" for aspect, detail in shown])
    if options.patterns == ["*"]:
        for reason in {entry["reason"] for entry in accepted} - used:
            print("no longer seen:", reason)
    sent = {case["path"] for case in cases}
    print("not sent:", ", ".join(sorted({record.path for record in chosen} - sent)) or "none")
    print("no MXNet accepts any call of:", ", ".join(sorted(sent - compared)) or "none")
    totals = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    print(f"{len(cases)} calls of {len(sent)} functions, and {len(programs)} programs: {totals}")
    return bool(counts["DIFFERENT"])


if __name__ == "__main__":
    sys.exit(main())
