import sys
from types import SimpleNamespace

import pytest

import autodiff as mx
from autodiff.display.progress import Progress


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


@pytest.fixture
def watched_at_once(monkeypatch):
    monkeypatch.setenv("AUTODIFF_PROGRESS", "1")
    monkeypatch.setattr(Progress.__init__, "__defaults__", (None, "step", 0, True))


def test_a_compile_counts_its_steps(capsys, watched_at_once):
    net = mx.gluon.nn.Activation("relu")
    net.hybridize(strict=True)
    net(mx.np.ones(3))
    last = capsys.readouterr().err.split("\r")[-1]
    assert "compiling: 100%" in last and "generating kernels" in last


def test_a_download_counts_its_bytes(capsys, watched_at_once, server, tmp_path):
    server.replies = [(200, bytes(200_000), 0)]
    mx.gluon.utils.download(f"{server.url}/weights", tmp_path)
    last = capsys.readouterr().err.split("\r")[-1]
    assert "weights: 100%" in last and "200k/200k" in last


@pytest.mark.parametrize(("seconds", "rate"), [(2, "500.00"), (0, "?")])
def test_a_rate_is_set_apart_from_its_unit(seconds, rate, monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("autodiff.display.progress.time", clock)
    monkeypatch.setenv("AUTODIFF_PROGRESS", "1")
    with Progress("training", unit="batch", delay=0) as bar:
        clock.monotonic = lambda: seconds
        bar.advance(1000)
    assert f"1000 batch [00:0{seconds}, {rate} batch/s]" in capsys.readouterr().err
