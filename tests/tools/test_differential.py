"""The differential runner finds what differs, and outlives a library that crashes."""

import os
import sys

import numpy as np
import pytest

from tools.differential.__main__ import ask
from tools.differential.comparison import differences
from tools.differential.worker import decode, encode

CRASHING = "import os\nfrom autodiff import autograd, np, npx, random\nnp.crash = os._exit\n"


def answer(*results, gradients=None):
    found = {"results": [encode(np.array(x)) for x in results], "inputs": []}
    return found if gradients is None else found | {"gradients": [encode(np.array(gradients))]}


def test_arguments_survive_the_journey():
    arguments = (1, [2.5, None], slice(1, None, -1), Ellipsis, "text", range(3))
    assert decode(encode(arguments)) == arguments


@pytest.mark.parametrize(
    ("ours", "aspects", "aspects_if_random"),
    [
        (answer([1.0, np.nan], gradients=[2.0]), [], []),
        ({"error": "no"}, ["refused"], ["refused"]),
        (answer([1.0, np.nan], [1.0]), ["count"], ["count"]),
        (answer([[1.0, np.nan]]), ["shape"], ["shape"]),
        (answer([1, 2]), ["dtype"], ["dtype"]),
        (answer([1.1, np.nan], gradients=[2.0]), ["values"], []),
        (answer([1.0, np.nan], gradients=[3.0]), ["gradients"], []),
        (answer([1.0, np.nan]), ["gradients"], ["gradients"]),
    ],
)
def test_each_kind_of_difference_is_found(ours, aspects, aspects_if_random):
    theirs = answer([1.0, np.nan], gradients=[2.0])
    for random, expected in (False, aspects), (True, aspects_if_random):
        assert [found.aspect for found in differences(ours, theirs, random)] == expected


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the worker forks")
def test_calls_after_a_crash_are_still_answered(tmp_path, monkeypatch):
    (tmp_path / "crashing.py").write_text(CRASHING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    calls = [("np.crash", ("no status",)), ("np.crash", (1,)), ("np.crash", ()), ("np.square", (np.array([3.0]),))]
    common = {"kwargs": {}, "training": False, "gradients": True}
    cases = [{"path": path, "args": encode(args), **common} for path, args in calls]
    before, crashed, after, square = ask(sys.executable, "crashing", cases)
    assert (list(before), crashed, list(after)) == (["error"], {}, ["error"])
    assert decode(square["results"][0]) == 9
    assert decode(square["gradients"][0]) == pytest.approx(6 * np.cos(0.5))
