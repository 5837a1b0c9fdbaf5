import sys

import pytest

from autodiff.core.progress import Progress


@pytest.fixture(autouse=True)
def no_setting(monkeypatch):
    monkeypatch.delenv("AUTODIFF_PROGRESS", raising=False)


def count_to_four(**options):
    with Progress("counting", total=4, **options) as progress:
        for step in range(4):
            progress.advance(note=f"at {step}")


def test_silent_when_output_is_not_a_terminal(capsys):
    count_to_four(delay=0, keep=True)
    assert capsys.readouterr() == ("", "")


def test_a_terminal_sees_long_work_only(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    count_to_four(delay=600)
    assert capsys.readouterr().err == ""
    count_to_four(delay=0)
    *_, drawn, erased, rest = capsys.readouterr().err.split("\r")
    assert "counting" in drawn and erased == " " * len(drawn) and rest == ""
    count_to_four(delay=0, keep=True)
    last = capsys.readouterr().err.split("\r")[-1]
    assert "4/4" in last and "at 3" in last and last.endswith("\n")
    monkeypatch.setenv("AUTODIFF_PROGRESS", "0")
    count_to_four(delay=0, keep=True)
    assert capsys.readouterr().err == ""
