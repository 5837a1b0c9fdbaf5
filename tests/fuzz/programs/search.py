"""One seeded Hypothesis search for a program that fails, which it then shrinks."""

import faulthandler
import gc
import time
import traceback
from dataclasses import dataclass, field

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity

from tests.fuzz.programs.checking import check
from tests.fuzz.programs.generation import cases


class _ShrunkEnough(BaseException):
    """Passes through Hypothesis, which would shrink for five minutes."""


@dataclass
class Findings:
    passed: set = field(default_factory=set)  # the texts of the programs that ran and agreed
    refused: int = 0  # those that raised the same error both ways
    failure: str = ""  # the smallest that failed, as a test, and its error


def prepare_worker():
    """Set up a process for a long run."""
    faulthandler.enable()
    gc.set_threshold(100_000)  # or a collection after each compile takes a tenth of the time


def search(seed, count, shrink_seconds=5, announce=lambda case: None):
    """Check up to `count` programs, and stop at the first that fails. `announce` is told of each before it runs."""
    findings, errors, deadline = Findings(), {}, []
    gc.collect()
    gc.freeze()  # or each collection would walk every module and every cache

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @hypothesis.given(cases())
    def agrees(case):
        text = repr(case)
        if deadline and time.process_time() > deadline[0]:
            raise _ShrunkEnough
        if text not in errors and text not in findings.passed:
            announce(text)
            try:
                ran = check(case.function(), case.inputs, **dict(case.options))
            except Exception:
                errors[text] = traceback.format_exc(limit=-4)
                deadline.append(time.process_time() + shrink_seconds)
            else:
                findings.passed |= {text} if ran and not errors else set()
                findings.refused += not ran and not errors
        if text in errors:
            findings.failure = f"{text}\n\n{errors[text]}"
            raise AssertionError

    try:
        agrees()
    except (AssertionError, _ShrunkEnough):
        assert findings.failure
    return findings
