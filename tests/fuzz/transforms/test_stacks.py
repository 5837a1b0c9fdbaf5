"""A short seeded run of stacked transforms."""

import pytest

from autodiff.primitives import Kind, batching
from tests.fuzz.transforms.stacks import check


def test_stacks_agree():
    assert sum(map(check, range(50))) >= 15


def test_a_wrong_batching_rule_is_found(monkeypatch):
    right = batching._RULES[Kind.CONTRACTION]
    monkeypatch.setitem(batching._RULES, Kind.CONTRACTION, lambda step: right(step) * 1.001)
    with pytest.raises(AssertionError, match="seed"):
        sum(map(check, range(50)))
